"""One image of a BOLD run, with the files that go with it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bids_app.inputs.entities import Entities, full_space

FIX = "ICA-FIX"
AROMA = "ICA-AROMA"

# Images that differ only in these show the same run.
_VARIANTS = {"space", "cohort", "res", "den", "desc", "variant", "echo", "part"}


@dataclass(frozen=True)
class MotionFile:
    """Realignment parameters without a header. The first six columns are these."""

    path: Path
    columns: tuple[str, ...] = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
    degrees: bool = False


@dataclass(frozen=True)
class TissueMap:
    """A person's probability map of one tissue, or a segmentation and that tissue's labels."""

    path: Path
    labels: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BoldRun:
    """What a layout knows of an image. Among a run's images in one space, the lowest rank wins."""

    image: Path
    name: str  # the entities that name the outputs, such as sub-01_task-rest
    entities: Entities = field(hash=False)
    rank: tuple[int, ...] = ()
    space_is_assumed: bool = False
    cleaned: str | None = None  # FIX or AROMA
    mask: Path | None = None
    confounds: Path | None = None  # fMRIPrep's table
    motion: MotionFile | None = None
    white_matter: TissueMap | None = None
    csf: TissueMap | None = None
    # A CIFTI file has no white matter or CSF. This is the same run as a volume, which has.
    volume: "BoldRun | None" = None

    @property
    def space(self) -> str | None:
        return full_space(self.entities)

    @property
    def sidecar(self) -> Path:
        return self.image.with_name(self.image.name.partition(".")[0] + ".json")

    @property
    def files(self) -> tuple[Path, ...]:
        """Everything that a result can depend on, whether or not it exists."""
        parts = (self.motion, self.white_matter, self.csf)
        paths = [self.image, self.sidecar, self.mask, *(part.path for part in parts if part)]
        if self.confounds:
            paths += [self.confounds, self.confounds.with_suffix(".json")]
        paths += self.volume.files if self.volume else ()
        return tuple(dict.fromkeys(filter(None, paths)))


def identity(entities: Entities) -> tuple[tuple[str, str], ...]:
    """Return what all the files of one run have in common."""
    ignored = _VARIANTS | {"suffix", "extension"}
    return tuple(sorted(item for item in entities.items() if item[0] not in ignored))


def first_present(paths: Iterable[Path]) -> Path | None:
    """A dangling link counts: it is to be fetched, not replaced by something else in silence."""
    return next((path for path in paths if os.path.lexists(path)), None)
