"""The saved-model file: a ZIP of one JSON header and plain NumPy arrays. Nothing in it is code."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bids_app import __version__
from bids_app.errors import InputError, MissingInput
from bids_app.formats.files import atomic

EXTENSION = ".npz"
FORMAT_VERSION = 2
_FORMAT = "parcelwise-model"
_HEADER = "model.json"
_UNIX = 3


def write_model(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write the same bytes for the same content. ZIP keeps a CRC-32 of every member."""
    content = {
        **header,
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "arrays": sorted(arrays),
    }
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(_undated(_HEADER), json.dumps(content, indent=1, sort_keys=True))
        for name in sorted(arrays):
            with archive.open(_undated(f"{name}.npy"), "w", force_zip64=True) as member:
                array = np.asarray(arrays[name], order="C")
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return a model file's header and arrays, or say why it cannot be used."""
    if not path.is_file():
        raise MissingInput(
            f"{path} is not a file. Give a saved model, such as "
            f"group/main/models/model-whole-brain_train-all{EXTENSION}."
        )
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive, path)
                return header, {name: _read_array(archive, name) for name in header["arrays"]}
        except InputError:
            raise
        # What zipfile, json and NumPy raise depends on which byte is wrong.
        except Exception as error:
            if isinstance(error, MemoryError):
                raise
            raise damaged(path, str(error)) from error


def damaged(path: Path, detail: str) -> InputError:
    return InputError(
        f"{path} is cut short, damaged or not a parcelwise model ({detail}). "
        "Copy or download the model again."
    )


def _undated(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.create_system = _UNIX
    member.external_attr = 0o644 << 16
    return member


def _stored(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Refuse compressed members, so that a small file cannot ask for much memory."""
    member = archive.getinfo(name)
    if member.compress_type != zipfile.ZIP_STORED or member.file_size > archive.start_dir:
        raise ValueError(f"{name} was repacked")
    return member


def _read_header(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    header = json.loads(archive.read(_stored(archive, _HEADER)))
    if header["format"] != _FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format version {header['format_version']}, but parcelwise "
            f"{__version__} reads only up to version {FORMAT_VERSION}. Upgrade parcelwise to "
            f"{header.get('written_by', 'the release that wrote it')} or later."
        )
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    member = _stored(archive, f"{name}.npy")
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        # An array that ends where its member ends is also read far enough for the CRC check.
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{name} does not have the size that it states")
    with archive.open(member) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)
