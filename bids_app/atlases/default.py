"""The paper's 436 parcels: Schaefer's 400 in the cortex, then Brainnetome's 211 to 246."""

import csv
import logging
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nibabel.affines import apply_affine

from bids_app.atlases.atlas import Atlas, networks_from_names
from bids_app.atlases.choice import DEFAULT_ATLAS, space_in_name
from bids_app.atlases.download import Published, download, in_templateflow_home, md5
from bids_app.atlases.label_images import LabelVolume, read_label_volume
from bids_app.atlases.resampling import resample_labels, warp_labels
from bids_app.atlases.store import STANDARD_SPACES, store_atlas, stored_path
from bids_app.errors import InputError, MissingInput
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

TEMPLATEFLOW = "https://templateflow.s3.amazonaws.com"
SCHAEFER = "atlas-Schaefer2018_desc-400Parcels17Networks_dseg"
SOURCES = {
    "schaefer": Published(
        TEMPLATEFLOW,
        f"tpl-{NATIVE_SPACE}/tpl-{NATIVE_SPACE}_res-02_{SCHAEFER}.nii.gz",
        "--schaefer",
    ),
    "brainnetome": Published(
        "https://neurovault.org",
        "media/images/1625/BNA-maxprob-thr25-2mm.nii.gz",
        "--brainnetome",
        md5="b812867aa0108e8f2daf22ecfa441de1",
    ),
    "schaefer_2009c": Published(
        TEMPLATEFLOW,
        f"tpl-{WARPED_SPACE}/tpl-{WARPED_SPACE}_res-02_{SCHAEFER}.nii.gz",
        "--schaefer-2009c",
    ),
    "transform": Published(
        TEMPLATEFLOW,
        f"tpl-{WARPED_SPACE}/tpl-{WARPED_SPACE}_from-{NATIVE_SPACE}_mode-image_xfm.h5",
        "--transform",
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


@dataclass
class Supply:
    """The files that the atlas is made from: the user's, TemplateFlow's cache, or downloads."""

    files: dict[str, Path]
    scratch: Path
    offline: bool
    downloaded: set[str] = field(default_factory=set)

    def get(self, role: str) -> Path:
        if role not in self.files:
            self.files[role] = in_templateflow_home(SOURCES[role]) or self._download(role)
        return self.files[role]

    def record(self, role: str) -> dict[str, str]:
        address = {"URL": SOURCES[role].url} if role in self.downloaded else {}
        return {"File": self.files[role].name, "MD5": md5(self.files[role]), **address}

    def _download(self, role: str) -> Path:
        source = SOURCES[role]
        if self.offline:
            raise MissingInput(
                f"{Path(source.name).name} is needed, and --offline forbids downloading it. "
                f"Fetch {source.url} elsewhere and give it with {source.option} FILE."
            )
        self.downloaded.add(role)
        return download(source, self.scratch)


def prepare_default_atlas(
    folder: Path, spaces: Sequence[str], files: Mapping[str, Path], *, offline: bool = False
) -> list[Path]:
    """Build the atlas in each space and return its images. `files` stand in for `SOURCES`."""
    folder.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary folder: the transform is too large for a container's.
    with TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        supply = Supply(dict(files), Path(scratch), offline)
        for space in spaces:
            done = stored_path(folder, DEFAULT_ATLAS, space).exists()
            if not done or files.keys() & RECIPES[space]:
                _prepare(folder, space, supply)
            logger.info("%s is ready in %s.", DEFAULT_ATLAS, space)
    return [stored_path(folder, DEFAULT_ATLAS, space) for space in spaces]


def _prepare(folder: Path, space: str, supply: Supply) -> None:
    sources = [supply.get(role) for role in RECIPES[space]]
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
    image = supply.scratch / "combined.nii"
    write_volume(image, labels, cortex.affine)
    cortical = _schaefer_names()
    subcortical = [f"{region}_{side}" for region in SUBCORTICAL_REGIONS for side in "LR"]
    networks = (*networks_from_names(cortical), *["Subcortex"] * len(subcortical))
    atlas = Atlas(DEFAULT_ATLAS, space, image, INDICES, (*cortical, *subcortical), networks)
    store_atlas(atlas, folder, DESCRIPTION, [supply.record(role) for role in RECIPES[space]])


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


def _schaefer_names() -> list[str]:
    """Read the table that comes with TemplateFlow's client, so that every copy has one naming."""
    skeleton = distribution("templateflow").locate_file("templateflow/conf/templateflow-skel.zip")
    with zipfile.ZipFile(str(skeleton)) as archive:
        table = archive.read(f"tpl-{NATIVE_SPACE}/tpl-{NATIVE_SPACE}_{SCHAEFER}.tsv").decode()
    return [row["name"] for row in csv.DictReader(table.splitlines(), delimiter="\t")]
