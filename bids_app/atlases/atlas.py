"""An atlas: a label image in one space, and the table that names its parcels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from bids_app.atlases.label_images import DenseLabels, read_labels
from bids_app.errors import InputError
from bids_app.formats.numbers import HASH
from bids_app.formats.text_tables import find_column, is_missing, read_text, read_user_table

GRAYORDINATE_SPACE = "fsLR"
MIN_PARCELS = 3
MAX_PARCELS = 2000
COLOUR_ENDINGS = ("_LUT.txt", ".txt", ".lut", ".ctab")
TABLE_ENDINGS = (".tsv", ".csv", *COLOUR_ENDINGS)
NAME_COLUMNS = ("name", "label")
SCHAEFER_NAME = re.compile(r"(?:\d+[Nn]etworks_)?[LR]H_([A-Za-z]+)_(?:\w+_)?\d+")

Parcels = dict[int, tuple[str, str]]  # by index: the name, and the network or ""


@dataclass(frozen=True)
class Atlas:
    """Parcels in the order of their `indices`, which are the values in the image at `path`."""

    name: str
    space: str
    path: Path
    indices: tuple[int, ...]
    names: tuple[str, ...]
    networks: tuple[str, ...]


def read_atlas(
    path: Path, name: str, space: str, name_columns: Sequence[str] = NAME_COLUMNS
) -> Atlas:
    """Read a label image with the table beside it. Without one, its parcels are numbered."""
    table = _table_beside(path)
    states = [file.stat() for file in (path, table) if file and file.exists()]
    versions = tuple((state.st_ino, state.st_size, state.st_ctime_ns) for state in states)
    return _read_atlas(path.absolute(), table, name, space, tuple(name_columns), versions)


@lru_cache(maxsize=2)  # each step of each run asks for it
def _read_atlas(
    path: Path,
    source: Path | None,
    name: str,
    space: str,
    name_columns: Sequence[str],
    versions: object,
) -> Atlas:
    image = read_labels(path)
    present = [int(index) for index in np.unique(image.labels) if index]
    if source and (colours := _read_colour_table(source)):
        parcels = {index: colours[index] for index in present if index in colours}
    elif source:
        parcels = _read_parcels(source, name_columns)
    elif isinstance(image, DenseLabels):
        source = path
        parcels = {index: (image.names[index], "") for index in present if index in image.names}
    else:
        source, parcels = path, {index: (str(index), "") for index in present}
    if unnamed := [index for index in present if index not in parcels]:
        raise InputError(
            f"{path} has {len(unnamed)} labels that {source.name} does not name, such as "
            f"{unnamed[0]}. Each value in the image, other than 0, needs a row with that index."
        )
    if len(present) < MIN_PARCELS or len(parcels) > MAX_PARCELS:
        raise InputError(
            f"{path} has {len(present)} parcels, and {len(parcels)} are named. Give an atlas "
            f"with {MIN_PARCELS} to {MAX_PARCELS}."
        )
    indices = tuple(sorted(parcels))
    names = tuple(" ".join(parcels[index][0].split()) for index in indices)
    _check_names(indices, names, source)
    networks = tuple(
        parcels[index][1] or from_name
        for index, from_name in zip(indices, networks_from_names(names), strict=True)
    )
    return Atlas(name, space, path, indices, names, networks)


def networks_from_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return the network in each Schaefer-style name, and "" for other names.

    >>> networks_from_names(["17Networks_LH_DefaultA_PFCm_2", "RH_Vis_1", "mAmyg_L"])
    ('DefaultA', 'Vis', '')
    """
    return tuple(match[1] if (match := SCHAEFER_NAME.fullmatch(name)) else "" for name in names)


def image_stem(path: Path) -> str:
    return re.sub(r"(\.dlabel)?\.\w+?(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def beside(path: Path, extension: str) -> Path:
    return path.with_name(image_stem(path) + extension)


def _table_beside(path: Path) -> Path | None:
    # TemplateFlow keeps one table for all resolutions, and XCP-D for all spaces.
    stems = [image_stem(path), path.stem]
    stems += [
        re.sub(rf"(^|_)({keys})-[^_]+", "", stems[0]).lstrip("_")
        for keys in ("res|den", "res|den|space|cohort")
    ]
    # Atlas_2mm.nii.gz goes with Atlas_LUT.txt, or with Atlas.txt.
    words = stems[0].split("_")
    names = [stem + ending for stem in stems for ending in TABLE_ENDINGS]
    names += [
        "_".join(words[:n]) + ending
        for n in range(len(words) - 1, 0, -1)
        for ending in COLOUR_ENDINGS
    ]
    tables = (path.with_name(name) for name in names)
    return next((table for table in tables if table.exists() or table.is_symlink()), None)


def _read_colour_table(path: Path) -> Parcels:
    """Read FreeSurfer's lines of index, name and four colour values. Other tables give nothing."""
    lines = [
        line for line in read_text(path).splitlines() if line.strip() and line.lstrip()[0] != "#"
    ]
    rows = [re.fullmatch(r"\s*(\d{1,9})\s+(\S+)(\s+\d+){4}\s*", line) for line in lines]
    return {int(row[1]): (row[2], "") for row in rows if row} if all(rows) else {}


def _read_parcels(path: Path, name_columns: Sequence[str]) -> Parcels:
    table = read_user_table(path, ("index", *NAME_COLUMNS, "network"), all_used=False)
    index_column, name_column = find_column(table, "index"), find_column(table, *name_columns)
    if index_column is None or name_column is None:
        raise InputError(
            f"{path} needs a header with the columns index and name, but its columns are "
            f"{', '.join(table.columns[:8])}."
        )
    network_column = find_column(table, "network", "network_label")
    networks = table[network_column] if network_column else [""] * len(table)
    parcels: Parcels = {}
    rows = zip(table.index, table[index_column], table[name_column], networks, strict=True)
    for line, cell, name, network in rows:
        number = re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", cell)
        if not number or int(number[1]) in parcels:
            raise InputError(
                f"{path}, line {line}, has the index {cell!r}. Each row needs a whole number of "
                "its own: the parcel's value in the image."
            )
        parcels[int(number[1])] = (
            HASH.sub("", name),
            "" if is_missing(network) else " ".join(network.split()),
        )
    parcels.pop(0, None)  # the background
    return parcels


def _check_names(indices: tuple[int, ...], names: tuple[str, ...], source: Path) -> None:
    counts = Counter(names)
    for index, name in zip(indices, names, strict=True):
        if is_missing(name):
            raise InputError(f"{source} gives parcel {index} no name ({name!r}). Give it one.")
        if counts[name] > 1:
            raise InputError(
                f"{source} names {counts[name]} parcels {name!r}. Results are listed by name, so "
                "make each one different, for example with its hemisphere."
            )
