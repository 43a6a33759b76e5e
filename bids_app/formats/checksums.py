"""Telling whether a file is still the one that a result was made from."""

import hashlib
from functools import cache
from pathlib import Path
from typing import TypedDict

from isal import isal_zlib

ALWAYS_READ_BYTES = 16 * 2**20  # a larger file of the same size and date is not read again
_BLOCK_BYTES = 2**20


class Checksum(TypedDict):
    CRC32: str  # of the content, unpacked
    Size: int
    Modified: int  # in seconds


def checksum(path: Path) -> Checksum:
    status = path.stat()
    return {"CRC32": crc32(path), "Size": status.st_size, "Modified": int(status.st_mtime)}


def matches(path: Path, recorded: Checksum) -> bool:
    status = path.stat()
    untouched = (status.st_size, int(status.st_mtime)) == (recorded["Size"], recorded["Modified"])
    if untouched and status.st_size > ALWAYS_READ_BYTES and path.suffix != ".gz":
        return True
    return crc32(path) == recorded["CRC32"]


def crc32(path: Path) -> str:
    """A gzip file ends with its content's checksum, so a scan of any size costs eight bytes."""
    if path.suffix == ".gz" and path.stat().st_size >= 8:
        with path.open("rb") as file:
            file.seek(-8, 2)
            if any(trailer := file.read()):  # bgzip ends with an empty member
                return trailer[3::-1].hex()
    total = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            total = isal_zlib.crc32(block, total)
    return f"{total:08x}"


@cache
def code_digest(*packages: str) -> str:
    """Hash the source of some of our packages, so that what it computed goes stale with it."""
    digest = hashlib.sha256()
    for package in packages:
        for path in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
