"""An atlas for connectomes that were made elsewhere. It only names their parcels and draws them."""

import glob
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from bids_app.atlases.atlas import GRAYORDINATE_SPACE, NAME_COLUMNS, Atlas, read_atlas
from bids_app.atlases.choice import atlas_name, atlas_spaces, load_atlas, space_in_name
from bids_app.atlases.identity import only_numbered, parcel_positions
from bids_app.atlases.label_images import is_dlabel, read_label_volume
from bids_app.errors import InputError

logger = logging.getLogger(__name__)

ANY_MNI = "MNI152"
# In mm: no label of an atlas in MNI coordinates lies outside, and the origin is among the labels.
MNI_BOX = np.array([[-82, -118, -78], [82, 84, 92]])


def atlas_for_drawing(atlas: str, atlas_space: str | None) -> Atlas:
    """The two MNI templates differ too much to extract with the wrong one, but not to draw."""
    path = Path(atlas)
    if path.is_file() and not (atlas_space or is_dlabel(path) or space_in_name(path)):
        volume = read_label_volume(path)
        points = apply_affine(volume.affine, np.argwhere(volume.labels))
        low, high = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
        if ((MNI_BOX[0] <= low) & (low < 0) & (high > 0) & (high <= MNI_BOX[1])).all():
            return read_atlas(path, atlas_name(atlas), ANY_MNI)
    return load_atlas(atlas, atlas_spaces(atlas, atlas_space)[0])


def atlas_of_pipeline(
    folder: Path, name: str, space: str | None, header: Sequence[str]
) -> Atlas | None:
    """Find the copy that XCP-D or giga_connectome left, if it fits the connectomes."""
    places = ("atlases/**", "sourcedata/atlases/**", "../atlases/**")
    images = [
        path
        for place in places
        for key in ("atlas", "seg")
        for path in sorted(folder.glob(f"{place}/*{key}-{glob.escape(name)}_*dseg*.nii*"))
    ]
    for path in sorted(images, key=lambda path: (is_dlabel(path), space_in_name(path) != space)):
        own_space = (
            GRAYORDINATE_SPACE if is_dlabel(path) else space_in_name(path) or space or ANY_MNI
        )
        try:
            # XCP-D's matrices carry the names of the column `label`.
            atlas = read_atlas(path, name, own_space, NAME_COLUMNS[::-1])
        except InputError as error:
            logger.warning("There will be no brain maps: %s", error)
            continue
        by_position = len(header) == len(atlas.names) and (
            only_numbered(header) or only_numbered(atlas.names)
        )
        if by_position or parcel_positions(tuple(header), atlas.names) is not None:
            return atlas
    return None
