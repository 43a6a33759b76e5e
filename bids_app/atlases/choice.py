"""From `--atlas` and `--atlas-space` to an atlas."""

import os
import re
from pathlib import Path

from platformdirs import user_cache_path

from bids_app.atlases.atlas import GRAYORDINATE_SPACE, Atlas, image_stem, read_atlas
from bids_app.atlases.label_images import is_dlabel
from bids_app.atlases.store import STANDARD_SPACES, stored_path
from bids_app.errors import MissingInput, UsageError

DEFAULT_ATLAS = "Schaefer400Brainnetome36"
FOLDER_VARIABLE = "PARCELWISE_ATLAS_DIR"


def prepared_folder() -> Path:
    """Return where runs look for the default atlas."""
    return Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("parcelwise") / "atlases")


def atlas_name(atlas: str | None) -> str:
    """Return the label that follows `atlas-` in file names.

    >>> atlas_name("tpl-MNI152NLin6Asym_atlas-AAL_dseg.nii.gz"), atlas_name("my parcels.nii")
    ('AAL', 'myparcels')
    """
    if atlas is None:
        return DEFAULT_ATLAS
    path = Path(atlas)
    plain = re.sub(r"(^|_)((tpl|space|res|den)-[^_]+|dseg$)|[^A-Za-z0-9]", "", image_stem(path))
    return (_entity(path, "atlas") or _entity(path, "seg") or plain or "custom")[:64]


def atlas_spaces(atlas: str | None, atlas_space: str | None = None) -> tuple[str, ...]:
    """Return the spaces in which an atlas can be had, the preferred one first."""
    path = _atlas_file(atlas)
    if path is None:
        known: tuple[str, ...] = STANDARD_SPACES
    elif is_dlabel(path):
        known = (GRAYORDINATE_SPACE,)
    else:
        known = tuple(filter(None, [space_in_name(path)]))
    if atlas_space is None:
        if not known:
            raise UsageError(
                f"The name of {path} has no tpl- or space-, so its space is unknown. State it, "
                f"for example with --atlas-space {STANDARD_SPACES[0]}."
            )
        return known
    atlas_space = space_label(atlas_space)
    if not re.fullmatch(r"[A-Za-z0-9+]+", atlas_space):
        raise UsageError(
            f"{atlas_space!r} is not the name of a space. Give --atlas-space a label such as "
            f"{STANDARD_SPACES[0]}."
        )
    if known and not {atlas_space, atlas_space.partition("+")[0]}.intersection(known):
        raise UsageError(
            f"The atlas {path or DEFAULT_ATLAS} is in {' and '.join(known)}, not in "
            f"{atlas_space}. Give --atlas a label image in that space."
        )
    return (atlas_space,)


def load_atlas(atlas: str | None, space: str) -> Atlas:
    """Read the atlas in one of its `atlas_spaces`. This never uses the network."""
    atlas_spaces(atlas, space)
    path = _atlas_file(atlas) or _prepared_image(space)
    return read_atlas(path, atlas_name(atlas), space)


def space_in_name(path: Path) -> str | None:
    space = _entity(path, "space") or _entity(path, "tpl")
    return space and space_label(space, _entity(path, "cohort"))


def space_label(space: str, cohort: str | None = None) -> str:
    """Spell a space with its cohort as BIDS does, however it was given.

    >>> space_label("MNIInfant:cohort-02"), space_label("MNIInfant", "2"), space_label("fsLR")
    ('MNIInfant+2', 'MNIInfant+2', 'fsLR')
    """
    return re.sub(r"(?:[:_]cohort-|\+)0*(?=.)", "+", f"{space}+{cohort}" if cohort else space)


def _entity(path: Path, key: str) -> str | None:
    match = re.search(rf"(?:^|_){key}-([A-Za-z0-9+]+)", path.name)
    return match[1] if match else None


def _atlas_file(atlas: str | None) -> Path | None:
    if atlas is None or atlas == DEFAULT_ATLAS:
        return None
    path = Path(atlas)
    if not path.is_file():
        raise MissingInput(
            f"--atlas {atlas} is neither a file nor the built-in atlas, {DEFAULT_ATLAS}. "
            "Give the path of a label image."
        )
    return path


def _prepared_image(space: str) -> Path:
    folder = prepared_folder()
    path = stored_path(folder, DEFAULT_ATLAS, space)
    if not path.exists():
        raise MissingInput(
            f"The default atlas has not been prepared for {space} in {folder}, and each space "
            f"needs its own. Run `parcelwise-atlas --space {space}` once: it downloads the atlas "
            "and shows its terms of use. Without a network, run `parcelwise-atlas DIR` "
            f"elsewhere and set {FOLDER_VARIABLE}=DIR here. Or give your own atlas with "
            "--atlas FILE."
        )
    return path
