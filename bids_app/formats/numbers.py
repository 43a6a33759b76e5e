"""A rectangle of numbers, as tools and people save them: text, NumPy, MATLAB or CIFTI."""

import csv
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
import simdjson

from bids_app.errors import InputError, MissingInput
from bids_app.formats.text_tables import MISSING, read_text
from bids_app.formats.volumes import reading_image

MAX_FILE_MB = 256
MAX_VALUES = 40_000_000
ROW_NAME_HEADERS = ("node", "", "unnamed: 0", "row", "roi", "parcel", "region", "name", "label")
NUMBER = re.compile(r"[+\u2212-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
HASH = re.compile(r"_hash-[^_]+$")  # XCP-D's multiverse layout adds it to every name
# JSON has no words for these, so they pass through its parser as numbers that no data hold.
STAND_INS = {"1e308": ("n/a", "nan", "NaN", "NA"), "1e307": ("inf", "Inf")}


@dataclass(frozen=True, eq=False)
class NumberTable:
    columns: tuple[str, ...]  # numbered from 1 if the file has no header
    rows: tuple[str, ...]  # empty if the rows have no names
    values: np.ndarray

    @property
    def transposed(self) -> NumberTable:
        return NumberTable(self.rows or numbered(len(self.values)), self.columns, self.values.T)


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def read_numbers(path: Path) -> NumberTable:
    if not path.is_file():
        raise MissingInput(
            f"{path} is a link to a file that is not there. In a DataLad clone, fetch it first."
        )
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(f"{path} is over the limit of {MAX_FILE_MB} MB. Use a coarser atlas.")
    readers = {".npy": _read_numpy, ".mat": _read_matlab, ".nii": _read_cifti}
    return readers.get(path.suffix.lower(), _read_text)(path)


def _read_numpy(path: Path) -> NumberTable:
    try:
        return _from_array(np.lib.format.open_memmap(path, "r"), path)  # which never unpickles
    except InputError:
        raise
    except (ValueError, EOFError, SyntaxError) as error:
        raise InputError(
            f"{path} is not a whole .npy file of numbers ({error}). Save one array with numpy.save."
        ) from error


def _read_matlab(path: Path) -> NumberTable:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    def only_matrix(shapes: dict[str, tuple[int, ...]]) -> str:
        names = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) == 2]
        if len(names) != 1:
            raise InputError(
                f"{path} holds {len(names)} matrices of numbers "
                f"({', '.join(names) or 'none outside a cell or struct'}). Save the time "
                "series or the connectome alone."
            )
        _require_size(shapes[names[0]], path)
        return names[0]

    try:
        if h5py.is_hdf5(path):  # MATLAB's -v7.3
            with h5py.File(path) as file:
                floats = {
                    k: v for k, v in file.items() if type(v) is h5py.Dataset and v.dtype.kind == "f"
                }
                return _from_array(
                    floats[only_matrix({k: v.shape for k, v in floats.items()})][()].T, path
                )
        name = only_matrix(
            {name: shape for name, shape, kind in whosmat(path) if kind in ("double", "single")}
        )
        return _from_array(loadmat(path, variable_names=[name])[name], path)
    except InputError:
        raise
    except (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read as a MATLAB file ({error}). Save it again."
        ) from error


def _read_cifti(path: Path) -> NumberTable:
    with reading_image(path):
        image = nib.load(path)
        axes = (
            [image.header.get_axis(n) for n in (0, 1)] if isinstance(image, nib.Cifti2Image) else []
        )
        if not axes or not isinstance(axes[1], nib.cifti2.ParcelsAxis):
            raise InputError(
                f"{path} is an image, not a .ptseries.nii or .pconn.nii file. Run the "
                "participant level on BOLD images, or give --features gray-matter for maps."
            )
        assert isinstance(image, nib.Cifti2Image)
        _require_size(image.shape, path)
        return NumberTable(_names(axes[1].name.tolist(), path), (), image.get_fdata())


def _from_array(values: np.ndarray, path: Path) -> NumberTable:
    values = values.squeeze()
    if values.ndim != 2 or values.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {values.dtype} values of the shape {values.shape}. Each file "
            "needs one person's time series or whole matrix, as numbers in two dimensions."
        )
    _require_size(values.shape, path)
    return NumberTable(numbered(values.shape[1]), (), np.array(values, float))


def _require_size(shape: Sequence[int], path: Path) -> None:
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise InputError(f"{path} has over {MAX_VALUES:,} values, the limit. Use a coarser atlas.")


def _read_text(path: Path) -> NumberTable:
    numbered_lines = enumerate(read_text(path, MAX_FILE_MB).split("\n"), 1)
    lines = {number: line.rstrip() for number, line in numbered_lines if line.strip('\t;,| "')}
    if not lines:
        raise InputError(f"{path} is empty. Copy or compute it again.")
    texts = list(lines.values())
    typical = texts[len(texts) // 2]
    separator = _separator(typical)

    def cells(line: str) -> list[str]:
        line = " ".join(line.split()) if separator == " " else line
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]

    # Titles and comments are narrower than the table, or are no table at all.
    width = len(cells(typical.rstrip(separator)))
    widths = (len(list(filter(None, cells(text.removeprefix("# "))))) for text in texts)
    filled = len(list(filter(None, cells(typical))))
    start = next(
        number
        for number, own in enumerate(widths)
        if own >= max(filled - 1, min(filled, 2)) or own > max(0.8 * filled, 20)
    )
    first = cells(texts[start].removeprefix("# ").rstrip(separator))
    has_header = not _is_data(first, has_name := not _is_value(cells(typical)[0]))
    lacks_corner = has_header and len(first) == width - 1  # as R writes it
    has_name |= lacks_corner or (has_header and first[0].casefold() in ROW_NAME_HEADERS)
    columns = (
        _names(first[has_name and not lacks_corner :], path)
        if has_header
        else numbered(width - has_name)
    )
    body = [
        (number, line)
        for number, line in list(lines.items())[start + has_header :]
        if not (has_header and line == texts[start])
    ]
    if not body:
        raise InputError(f"{path} has no numbers below its header. Copy or compute it again.")
    values = _parse_plain([line for _, line in body], separator, has_name, len(columns))
    if values is None:
        values = _parse_cells(
            [(number, cells(line)[has_name:]) for number, line in body], len(columns), path
        )

    def row_name(line: str) -> str:
        bare = line.lstrip(" ").partition(separator)[0].strip()
        return cells(line[:300])[0] if '"' in bare else bare

    names = (row_name(line) for _, line in body) if has_name else ()
    return NumberTable(columns, tuple(HASH.sub("", name) for name in names), values)


def _separator(line: str) -> str:
    # Commas between digits, in values that spaces part, are decimal commas.
    marks = "\t;|" if re.fullmatch(r"\s*(-?\d+,\d+\s+){2}.*", line[:200]) else "\t;|,"
    return next((mark for mark in marks if mark in line), " ")


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.casefold() in MISSING


def _is_data(cells: Sequence[str], has_name: bool) -> bool:
    """Tell a first row of values from a header, which may number the parcels."""
    if not all(map(_is_value, cells[has_name:])):
        return False
    labels = [cell for cell in cells[1:] if re.fullmatch(r"\d+(\.0)?", cell)]
    return len(set(labels)) < len(cells) - 1


def _names(cells: Sequence[str], path: Path) -> tuple[str, ...]:
    names = tuple(HASH.sub("", cell) for cell in cells)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    return names


def _parse_plain(lines: list[str], separator: str, has_name: bool, width: int) -> np.ndarray | None:
    """Parse numbers as programs write them. simdjson takes a third of pandas' time for that."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    if has_name:
        lines = [line.partition(separator)[2] for line in lines]
    text = "],[".join(lines)
    if separator != ",":
        if any("," in line for line in lines):  # decimal commas
            text = "],[".join(line.replace(",", ".") for line in lines)
        text = text.replace(separator, ",")
    if has_words := any(letter in text for letter in "nN"):
        for number, words in STAND_INS.items():
            for word in words:
                text = text.replace(word, number)
    with suppress(ValueError, TypeError, RuntimeError):
        rows: Any = simdjson.Parser().parse(f"[[{text}]]")
        if {len(row) for row in rows} == {width}:
            values = np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(lines), width).copy()
            if has_words:
                values[abs(values) == 1e308] = np.nan
                values[abs(values) == 1e307] *= np.inf
            return values
    return None


def _parse_cells(rows: list[tuple[int, list[str]]], width: int, path: Path) -> np.ndarray:
    """Parse them as people and spreadsheets leave them, or say where that fails."""
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line}, has {len(cells)} values, where {width} are expected. "
                "Give every row the same columns, under at most one header."
            )
    cells = pd.Series(
        [cell for _, own in rows for cell in (own + [""] * width)[:width]], dtype=object
    )
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True)
    for position, cell in cells[np.isnan(values)].items():
        if not _is_value(cell):
            raise InputError(
                f"{path}, line {rows[position // width][0]}, has {cell[:40]!r} where a "
                "number or n/a belongs. Only the header and the first column may hold names."
            )
        if cell.casefold() not in MISSING:
            values[position] = float(cell.replace(",", ".").replace("\u2212", "-"))
    return values.reshape(len(rows), width)
