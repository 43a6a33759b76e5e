"""Keeping each finished task, so that a killed or repeated run does only what is left."""

import hashlib
import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

import numpy as np

from bids_app.formats import checksums
from bids_app.formats.files import atomic
from bids_app.learning.estimator import Classifier
from bids_app.learning.training import Arrays, Context, Task, TrainingSet
from bids_app.progress import Advance

NO_EFFECT_ON_A_TASK = ("parcels", "n_jobs")


class Workers(Protocol):
    """Threads, or a Dask cluster."""

    def completed(
        self, task: Task[Context], features: np.ndarray, context: Context, items: Sequence[int]
    ) -> Iterator[tuple[int, Arrays]]:
        """Yield each item with its result as it finishes."""


@dataclass(frozen=True)
class ResumingRunner:
    """A `Runner` for one step of one fit, whose inputs are named by `folder`."""

    workers: Workers
    folder: Path
    advance: Advance
    cost: float  # this step's share of the progress bar

    def map(
        self,
        task: Task[Context],
        features: np.ndarray,
        context: Context,
        items: Sequence[int],
        *,
        preparing: bool = False,
    ) -> list[Arrays]:
        paths = {item: self.folder / f"{task.__name__}-{item}.npz" for item in items}
        results = {item: result for item in items if (result := _stored(paths[item])) is not None}
        share = 0 if preparing else self.cost / len(items)
        self.advance(share * len(results), reused=True)
        if pending := [item for item in items if item not in results]:
            for item, result in self.workers.completed(task, features, context, pending):
                with atomic(paths[item]) as partial:
                    np.savez(partial, allow_pickle=False, **result)
                results[item] = result
                self.advance(share)
        return [results[item] for item in items]


def fit_key(
    estimator: Classifier, training: TrainingSet, digests: Sequence[str], *more: object
) -> str:
    """Hash everything that a task's result depends on. `digests` stand for the training rows."""
    parameters = {
        name: value
        for name, value in estimator.get_params().items()
        if name not in NO_EFFECT_ON_A_TASK
    }
    described = [code_digest(), estimator.name, parameters, list(digests), more]
    digest = hashlib.sha256(json.dumps(described, default=str).encode())
    for array in (training.labels, training.confounds, *vars(training.folds).values()):
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:32]


@cache
def code_digest() -> str:
    """Changes with the code that tasks run, even between releases."""
    libraries = map(version, ("numba", "numpy", "scikit-learn", "scikit-optimize"))
    return " ".join([checksums.code_digest("learning"), *libraries])


def _stored(path: Path) -> Arrays | None:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return dict(archive)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        return None  # not done yet, or cut by a power failure
