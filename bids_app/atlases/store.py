"""Atlases as BIDS lays them out: `tpl-T/` and `atlas-A_description.json`."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from bids_app.atlases.atlas import Atlas, beside, read_atlas
from bids_app.atlases.label_images import (
    DLABEL,
    DenseLabels,
    LabelVolume,
    is_dlabel,
    read_label_volume,
    read_labels,
)
from bids_app.atlases.resampling import label_volume
from bids_app.errors import CannotCreate
from bids_app.formats.files import atomic, read_json_object, write_json, write_text
from bids_app.formats.volumes import label_centres, write_volume

VOLUME = ".nii.gz"
# Where an atlas was written in several spaces, pictures use the first of these.
STANDARD_SPACES = ("MNI152NLin6Asym", "MNI152NLin2009cAsym")
PROVENANCE = "PreparedFrom"


def stored_path(folder: Path, name: str, space: str, extension: str = VOLUME) -> Path:
    return folder / f"tpl-{space}" / f"tpl-{space}_atlas-{name}_dseg{extension}"


def write_atlas(atlas: Atlas, output_dir: Path) -> Path:
    """Record the atlas as used, with its terms and origin if it has them. Return the image."""
    description_name = _description_path(output_dir, atlas.name).name
    description = read_json_object(atlas.path.parent.parent / description_name)
    provenance = read_json_object(beside(atlas.path, ".json")).get(PROVENANCE)
    return store_atlas(atlas, output_dir, description, provenance)


def store_atlas(
    atlas: Atlas, folder: Path, description: Mapping[str, Any], provenance: object = None
) -> Path:
    """Write an atlas unless it is there already. Refuse if another one has its name."""
    extension = DLABEL if is_dlabel(atlas.path) else VOLUME
    path = stored_path(folder, atlas.name, atlas.space, extension)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".atlas.lock"):
        for other in _stored_atlases(folder, atlas.name):
            if not _agree(atlas, other):
                raise CannotCreate(
                    f"{other.path} is a different atlas that is also named {atlas.name}. Use "
                    "another folder, or give the new file another name after atlas-."
                )
        if path.exists():
            return path
        defaults = {"Name": atlas.name, "License": f"As for its source, {atlas.path.name}"}
        write_json(_description_path(folder, atlas.name), {**defaults, **description})
        write_json(
            beside(path, ".json"),
            {
                PROVENANCE: provenance or [{"File": atlas.path.name}],
                "network": {"Description": "The network that the parcel belongs to"},
                **{
                    axis: {"Description": f"The {axis} of its centre of mass", "Units": "mm"}
                    for axis in ("xyz" if extension == VOLUME else "")
                },
            },
        )
        write_parcel_table(beside(path, ".tsv"), atlas)
        _write_image(atlas, path)  # last, because it marks the atlas as complete
    return path


def written_atlas(folder: Path, name: str) -> Atlas | None:
    """Return the atlas of this name in a derivatives folder, as a volume if there is one."""
    return next(iter(_stored_atlases(folder, name)), None)


def write_parcel_table(path: Path, atlas: Atlas) -> None:
    networks = [network or "n/a" for network in atlas.networks]
    table = pd.DataFrame({"index": atlas.indices, "name": atlas.names, "network": networks})
    if volume := label_volume(atlas):
        table[["x", "y", "z"]] = label_centres(*volume, len(table)).round(1)
    write_text(path, table.to_csv(sep="\t", index=False, lineterminator="\n", na_rep="n/a"))


def _description_path(folder: Path, name: str) -> Path:
    return folder / f"atlas-{name}_description.json"


def _stored_atlases(folder: Path, name: str) -> list[Atlas]:
    found = sorted(path.name.removeprefix("tpl-") for path in folder.glob("tpl-*"))
    return [
        read_atlas(path, name, space)
        for extension in (VOLUME, DLABEL)
        for space in dict.fromkeys([*STANDARD_SPACES, *found])
        if (path := stored_path(folder, name, space, extension)).exists()
    ]


def _agree(atlas: Atlas, other: Atlas) -> bool:
    if (atlas.indices, atlas.names) != (other.indices, other.names):
        return False
    if atlas.space != other.space:
        return True
    match read_labels(atlas.path), read_labels(other.path):
        case LabelVolume() as new, LabelVolume() as old:
            same_grid = np.allclose(new.affine, old.affine, atol=1e-4)
        case DenseLabels() as new, DenseLabels() as old:
            same_grid = new.grayordinates == old.grayordinates
        case _:
            return False
    return same_grid and np.array_equal(new.labels, old.labels)


def _write_image(atlas: Atlas, path: Path) -> None:
    if is_dlabel(atlas.path):
        with atomic(path) as partial:
            shutil.copyfile(atlas.path, partial)
    else:
        volume = read_label_volume(atlas.path)
        write_volume(path, volume.labels, volume.affine)
