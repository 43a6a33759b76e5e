"""The paper's 436 parcels: Schaefer's 400 in the cortex, then Brainnetome's 211 to 246."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from bids_app.atlases.atlas import Atlas, networks_from_names
from bids_app.atlases.choice import DEFAULT_ATLAS, space_in_name
from bids_app.atlases.download import Downloads, Published
from bids_app.atlases.label_images import LabelVolume, read_label_volume
from bids_app.atlases.resampling import resample_labels, warp_labels
from bids_app.atlases.store import STANDARD_SPACES, store_atlas, stored_path
from bids_app.errors import InputError
from bids_app.formats.volumes import write_volume

logger = logging.getLogger(__name__)

NATIVE_SPACE, WARPED_SPACE = STANDARD_SPACES
CORTICAL = 400
FIRST_SUBCORTICAL, LAST_SUBCORTICAL = 211, 246
# Brainnetome's abbreviations; each is a left parcel and then a right one.
SUBCORTICAL_REGIONS = (
    *("mAmyg", "lAmyg", "rHipp", "cHipp"),
    *("vCa", "GP", "NAC", "vmPu", "dCa", "dlPu"),
    *("mPFtha", "mPMtha", "Stha", "rTtha", "PPtha", "Otha", "cTtha", "lPFtha"),
)
INDICES = tuple(range(1, CORTICAL + 2 * len(SUBCORTICAL_REGIONS) + 1))

SCHAEFER = {"atlas": "Schaefer2018", "desc": "400Parcels17Networks", "suffix": "dseg"}
SOURCES = {
    "schaefer": Published(
        option="--schaefer",
        query={"template": NATIVE_SPACE, "resolution": 2, **SCHAEFER},
        md5="279c12faf6ee0c6cb2656b9aea059ce2",
    ),
    "brainnetome": Published(
        option="--brainnetome",
        url="https://neurovault.org/media/images/1625/BNA-maxprob-thr25-2mm.nii.gz",
        md5="b812867aa0108e8f2daf22ecfa441de1",
    ),
    "schaefer_2009c": Published(
        option="--schaefer-2009c",
        query={"template": WARPED_SPACE, "resolution": 2, **SCHAEFER},
        md5="78bae9f87e3adf05dea9751471048280",
    ),
    "transform": Published(
        option="--transform",
        query={"template": WARPED_SPACE, "from": NATIVE_SPACE, "suffix": "xfm"},
        md5="1f9b29f2d5cb898cc97243fe92ee9304",
    ),
}
# For each space: the cortex, the subcortex, and the transform that brings the subcortex there.
RECIPES = {
    NATIVE_SPACE: ("schaefer", "brainnetome"),
    WARPED_SPACE: ("schaefer_2009c", "brainnetome", "transform"),
}
TERMS = (
    "Parcels 401-436 are from the Brainnetome Atlas (Fan et al. 2016), which is for "
    "non-commercial use only, with attribution, and is shared on the same terms: see "
    "atlas.brainnetome.org. Parcels 1-400 (Schaefer et al. 2018) are under the MIT licence."
)
DESCRIPTION = {
    "Name": DEFAULT_ATLAS,
    "Description": (
        "Schaefer 400 in its 17-network order, then Brainnetome's regions 211-246. "
        "Voxels in both belong to the cortex."
    ),
    "License": TERMS,
}


def prepare_default_atlas(
    folder: Path, spaces: Sequence[str], files: Mapping[str, Path], *, offline: bool = False
) -> list[Path]:
    """Build the atlas in each space and return its images. `files` stand in for `SOURCES`."""
    folder.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary folder: the transform is too large for a container's.
    with TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        downloads, found = Downloads(Path(scratch), offline=offline), dict(files)
        for space in spaces:
            done = stored_path(folder, DEFAULT_ATLAS, space).exists()
            if not done or files.keys() & RECIPES[space]:
                for role in RECIPES[space]:
                    found[role] = found.get(role) or downloads.get(SOURCES[role])
                _prepare(folder, space, [found[role] for role in RECIPES[space]], downloads)
            logger.info("%s is ready in %s.", DEFAULT_ATLAS, space)
    return [stored_path(folder, DEFAULT_ATLAS, space) for space in spaces]


def _prepare(folder: Path, space: str, sources: Sequence[Path], downloads: Downloads) -> None:
    schaefer, brainnetome, *transform = sources
    cortex, subcortex = _read_schaefer(schaefer, space), _read_brainnetome(brainnetome)
    grid = cortex.labels.shape, cortex.affine
    if transform:
        _check_space(transform[0], space)
        logger.info("Warping the subcortex to %s.", space)
        below = warp_labels(subcortex, transform[0], *grid)
    else:
        below = resample_labels(subcortex, *grid)
    labels = np.where(cortex.labels > 0, cortex.labels, below)
    if lost := sorted(set(INDICES) - set(np.unique(labels))):
        raise InputError(
            f"{len(lost)} parcels, such as {lost[0]}, have no voxel once "
            f"{', '.join(map(str, sources))} are combined. Check that each is the file that "
            "`parcelwise-atlas --help` describes."
        )
    image = downloads.scratch / "combined.nii"
    write_volume(image, labels, cortex.affine)
    cortical = _schaefer_names(downloads)
    subcortical = [f"{region}_{side}" for region in SUBCORTICAL_REGIONS for side in "LR"]
    networks = (*networks_from_names(cortical), *["Subcortex"] * len(subcortical))
    atlas = Atlas(DEFAULT_ATLAS, space, image, INDICES, (*cortical, *subcortical), networks)
    store_atlas(atlas, folder, DESCRIPTION, list(map(downloads.describe, sources)))


def _read_schaefer(path: Path, space: str) -> LabelVolume:
    _check_space(path, space)
    volume = read_label_volume(path)
    # In the 17-network order each hemisphere ends far to the side; in the 7-network order, at
    # the midline. A mirrored image fails here too.
    if not (
        np.array_equal(np.unique(volume.labels), np.arange(CORTICAL + 1))
        and _mean_x(volume, [CORTICAL // 2]) < -30
        and _mean_x(volume, [CORTICAL]) > 30
    ):
        raise InputError(
            f"{path} is not Schaefer's 400 parcels in the 17-network order, in MNI space. "
            "Give the image whose name has 400Parcels and 17Networks."
        )
    return volume


def _read_brainnetome(path: Path) -> LabelVolume:
    _check_space(path, NATIVE_SPACE)
    volume = read_label_volume(path)
    wanted = np.arange(FIRST_SUBCORTICAL, LAST_SUBCORTICAL + 1)
    present = np.unique(volume.labels)
    if not (
        np.array_equal(present[present >= FIRST_SUBCORTICAL], wanted)
        and _mean_x(volume, wanted[::2]) < 0 < _mean_x(volume, wanted[1::2])
    ):
        raise InputError(
            f"{path} is not the Brainnetome Atlas in MNI space: its last labels must be "
            f"{FIRST_SUBCORTICAL} to {LAST_SUBCORTICAL}, the odd ones on the left. "
            "Give BN_Atlas_246_2mm.nii.gz."
        )
    renumbered = volume.labels - FIRST_SUBCORTICAL + CORTICAL + 1
    return LabelVolume(np.where(renumbered > CORTICAL, renumbered, 0), volume.affine)


def _check_space(path: Path, space: str) -> None:
    mentioned = [other for other in STANDARD_SPACES if other in path.name]
    named = space_in_name(path) or (mentioned[0] if len(mentioned) == 1 else space)
    if named != space:
        raise InputError(f"By its name, {path} is for {named}. Give the file for {space}.")


def _mean_x(volume: LabelVolume, labels: Sequence[int] | np.ndarray) -> float:
    return apply_affine(volume.affine, np.argwhere(np.isin(volume.labels, labels)).mean(0))[0]


def _schaefer_names(downloads: Downloads) -> list[str]:
    """Take TemplateFlow's names, whichever image is used. The table comes with its client."""
    (table,) = downloads.templateflow.ls(NATIVE_SPACE, extension=".tsv", **SCHAEFER)
    return pd.read_csv(table, sep="\t")["name"].tolist()
