"""One image of a BOLD run, with the files that go with it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path

from bids_app.inputs.entities import Entities, full_space

FIX = "ICA-FIX"
AROMA = "ICA-AROMA"

# Images that differ only in these show the same run.
_VARIANTS = {"space", "cohort", "res", "den", "desc", "variant", "echo", "part"}


@dataclass(frozen=True, kw_only=True)
class RunInputs:
    """The files of a run that extraction reads."""

    image: Path
    mask: Path | None = None
    confounds: Path | None = None  # fMRIPrep's table
    motion: Path | None = None  # the realignment parameters of SPM, FSL or HCP
    white_matter: Path | None = None  # a map of its probability
    csf: Path | None = None
    segmentation: Path | None = None  # FreeSurfer's wmparc, which gives both
    # A CIFTI file has no white matter or CSF. This is the same run as a volume in MNI space,
    # which has. The mask and the tissues are then that volume's.
    volume: Path | None = None

    @property
    def sidecar(self) -> Path:
        return self.image.with_name(self.image.name.partition(".")[0] + ".json")

    @property
    def files(self) -> tuple[Path, ...]:
        """Everything that a result can depend on, whether or not it exists."""
        paths = [getattr(self, file.name) for file in fields(RunInputs)]
        paths += [self.sidecar, self.confounds and self.confounds.with_suffix(".json")]
        return tuple(filter(None, paths))


@dataclass(frozen=True, kw_only=True)
class BoldRun(RunInputs):
    """What a layout knows of an image. Among a run's images in one space, the lowest rank wins."""

    name: str  # the entities that name the outputs, such as sub-01_task-rest
    entities: Entities = field(hash=False)
    rank: tuple[int, ...] = ()
    space_is_assumed: bool = False
    cleaned: str | None = None  # FIX or AROMA

    @property
    def space(self) -> str | None:
        return full_space(self.entities)


def identity(entities: Entities) -> tuple[tuple[str, str], ...]:
    """Return what all the files of one run have in common."""
    ignored = _VARIANTS | {"suffix", "extension"}
    return tuple(sorted(item for item in entities.items() if item[0] not in ignored))


def first_present(paths: Iterable[Path]) -> Path | None:
    """A dangling link counts: it is to be fetched, not replaced by something else in silence."""
    return next((path for path in paths if os.path.lexists(path)), None)
