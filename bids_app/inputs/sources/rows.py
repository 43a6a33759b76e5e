"""Reading many people's features: in parallel, and from a cache where nothing has changed."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor

from bids_app.errors import InputError
from bids_app.formats.checksums import code_digest
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.files import atomic
from bids_app.inputs.sources.source import FeatureSource, PersonFeatures

PEOPLE_PER_TASK = 32
# Parsing holds the GIL, so workers are processes. Each is worth starting for this much input.
BYTES_PER_WORKER = 200 * 2**20
MB_PER_WORKER = 1000
MEASURES = [field.name for field in fields(PersonFeatures) if field.name != "values"]

Reader = Callable[[Sequence[Path], FeatureSpace], PersonFeatures]
Result = tuple[int, PersonFeatures | InputError]


def read_rows(
    people: Sequence[tuple[FeatureSource, str]], space: FeatureSpace, folder: Path, workers: int
) -> Iterator[tuple[int, PersonFeatures | InputError, bool]]:
    """Yield each person's position, their features or what is wrong, and if they were cached."""
    describe_folder = cache(_folder_state)
    order = cache(lambda source: pd.Index(source.space.columns).get_indexer(space.columns))
    context = _space_state(space)
    tasks: dict[FeatureSource, list[tuple[int, list[Path]]]] = {}
    entries = {}
    for position, (source, person) in enumerate(people):
        if source.rows is not None:
            own = source.rows[person]
            yield position, replace(own, values=own.values[order(source)]), True
            continue
        files = [path.absolute() for path in source.files[person]]
        entry = folder / f"{_digest([space.kind, space.name, *map(str, files)])[:32]}.npz"
        states = [describe_folder(parent) for parent in sorted({path.parent for path in files})]
        entries[position] = entry, _digest([context, *states])
        if cached := _load(*entries[position]):
            yield position, cached, True
        else:
            tasks.setdefault(source, []).append((position, files))
    paths = (path for group in tasks.values() for _, files in group for path in files)
    size = sum(path.stat().st_size for path in paths if path.exists())
    parallel = Parallel(min(workers, 1 + size // BYTES_PER_WORKER), return_as="generator_unordered")
    for results in parallel(
        delayed(_read_some)(source.read, space, group[start : start + PEOPLE_PER_TASK])
        for source, group in tasks.items()
        for start in range(0, len(group), PEOPLE_PER_TASK)
    ):
        for position, result in results:
            if isinstance(result, PersonFeatures):
                _store(result, *entries[position])
            yield position, result, False
    if parallel.n_jobs > 1:
        # Idle workers would keep their memory for minutes.
        get_reusable_executor(reuse=True).shutdown()


def _read_some(
    read: Reader, space: FeatureSpace, tasks: Sequence[tuple[int, list[Path]]]
) -> list[Result]:
    results: list[Result] = []
    for position, files in tasks:
        try:
            person = read(files, space)
        except InputError as error:
            results.append((position, error))
        except OSError as error:
            cause = f"{error.filename or files[0]} cannot be read: {error.strerror or error}."
            results.append((position, InputError(f"{cause} Check that you have access to it.")))
        else:
            values = person.values.astype(np.float32, copy=False)
            results.append((position, replace(person, values=values)))
    return results


def _store(person: PersonFeatures, entry: Path, fingerprint: str) -> None:
    about = {name: np.asarray(getattr(person, name)).item() for name in MEASURES}
    with atomic(entry) as partial:
        np.savez(partial, values=person.values, about=json.dumps([fingerprint, about]))


def _load(entry: Path, fingerprint: str) -> PersonFeatures | None:
    damaged = (OSError, ValueError, KeyError, EOFError, BadZipFile)
    with suppress(*damaged), entry.open("rb") as file, np.load(file) as stored:
        stored_for, about = json.loads(stored["about"].item())
        if stored_for == fingerprint:
            return PersonFeatures(values=stored["values"], **about)
    return None


def _folder_state(folder: Path) -> str:
    """Sidecars count too. The change time catches a copy that keeps the modification time."""
    states = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # a dangling link
            stat = entry.stat()
            states.append(f"{entry.name} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}")
    return _digest(sorted(states))


def _space_state(space: FeatureSpace) -> str:
    image = b"" if space.image is None else space.image.tobytes()
    return _digest(
        [code_digest("inputs", "formats"), hashlib.sha256(image).hexdigest(), *space.parcels]
    )


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
