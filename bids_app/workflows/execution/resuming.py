"""Keeping each finished task, so that a killed or repeated run does only what is left."""

import json
import logging
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np

from bids_app.errors import UsageError
from bids_app.formats import checksums
from bids_app.formats.files import atomic
from bids_app.learning.runner import Arrays, InOrder, Runner, Share, Task, no_features
from bids_app.learning.split import People
from bids_app.progress import Advance, progress
from bids_app.study.fitting import Fit
from bids_app.study.study import Study
from bids_app.workflows.execution.memory import within_memory

logger = logging.getLogger(__name__)


@contextmanager
def execution(study: Study, fits: Sequence[Fit]) -> Iterator[Callable[[Fit, str], Runner]]:
    """Check the memory, connect to the workers and show the progress of all these fits."""
    settings = study.settings
    workers = Runner(within_memory(study, fits))
    with ExitStack() as stack:
        if settings.dask_scheduler:
            if not find_spec("distributed"):
                raise UsageError(
                    "--dask-scheduler needs Dask. Install parcelwise with its [dask] extra."
                )
            from bids_app.workflows.execution.cluster import connect

            workers = stack.enter_context(connect(settings.dask_scheduler, workers.n_jobs))
        else:
            _warn_of_long_run(fits, workers.n_jobs)
        advance = stack.enter_context(progress("Training", sum(map(_seconds, fits))))
        yield lambda fit, step: ResumingRunner(fit, workers, advance, _costs(fit)[step])


class ResumingRunner(Runner):
    """Runs one step of one fit, whose `cost` is its share of the progress bar."""

    def __init__(self, fit: Fit, workers: Runner, advance: Advance, cost: float) -> None:
        super().__init__(workers.n_jobs)
        self._fit, self._workers, self._advance, self._cost = fit, workers, advance, cost

    def map(
        self,
        task: Task,
        items: Sequence[int],
        share: Share = no_features,
        *,
        given: Sequence[People | np.ndarray] = (),
        progress: float = 1,
        here: bool = False,
    ) -> list[Arrays]:
        work_dir, name = self._fit.study.settings.work_dir, getattr(task, "func", task).__name__
        folder = work_dir and work_dir / "fits" / self._key(given)
        paths = {item: folder / f"{name}-{item}.npz" for item in items} if folder else {}
        results = {item: result for item in paths if (result := _stored(paths[item])) is not None}
        amount = progress * self._cost / max(len(items), 1)
        self._advance(amount * len(results), reused=True)
        if pending := [item for item in items if item not in results]:
            workers = InOrder(1) if here else self._workers
            for item, result in workers.completed(task, pending, share):
                if paths:
                    with atomic(paths[item]) as file:
                        np.savez(file, allow_pickle=False, **result)
                results[item] = result
                self._advance(amount)
        return [results[item] for item in items]

    def _key(self, given: Sequence[People | np.ndarray]) -> str:
        """Hash everything that a task's result depends on. Digests stand for the features."""
        model, split = self._fit.model, self._fit.split
        digests = self._fit.study.cohort.people["digest"].to_numpy()

        def content(part: People | np.ndarray) -> object:
            if isinstance(part, np.ndarray):
                return part
            return (
                " ".join(digests[part.index]),
                part.labels,
                part.confounds,
                part.families,
                " ".join(part.sites),
            )

        described = json.dumps(
            [
                code_digest(),
                model.name,
                model.fingerprint(),
                len(split.target.classes),
                split.n_site_terms,
            ],
            default=str,
        )
        return joblib.hash(
            [described, list(vars(split.folds).values()), *map(content, (split, *given))]
        )


@cache
def code_digest() -> str:
    """Changes with the code that tasks run, even between releases."""
    libraries = map(version, ("numba", "numpy", "scikit-learn", "scikit-optimize"))
    return " ".join([checksums.code_digest("learning", "targets"), *libraries])


def _costs(fit: Fit) -> dict[str, float]:
    """The estimated CPU seconds of a fit's steps."""
    seconds = partial(fit.model.seconds, fit.split, fit.study.cohort.features.shape[1])
    permutations = fit.study.settings.permutations if fit.split.cross_validated else 0
    return {"training": seconds(), "permuting": seconds(permutations) if permutations else 0}


def _seconds(fit: Fit) -> float:
    return sum(_costs(fit).values())


def _warn_of_long_run(fits: Sequence[Fit], threads: int) -> None:
    if (hours := sum(map(_seconds, fits)) / threads / 3600) <= 1:
        return
    slowest, settings = max(fits, key=_seconds).model, fits[0].study.settings
    quick = "parcelwise-ridge whole-brain" if fits[0].study.cohort.space.parcels else "whole-brain"
    faster = "--repeats 1" if slowest.is_quick else f"--models {quick}"
    logger.warning(
        "This may take about %.1f hours on %d CPUs, less any finished work, mostly for %s. "
        "%s%s is much faster.",
        hours,
        threads,
        slowest.name,
        faster,
        ", or fewer --permutations," if settings.permutations else "",
    )


def _stored(path: Path) -> Arrays | None:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return dict(archive)
    except FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile:
        return None  # not done yet, or cut by a power failure
