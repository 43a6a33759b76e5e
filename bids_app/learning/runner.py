"""Running a model's tasks. Threads share the features, and the solver releases the GIL."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from bids_app.errors import UsageError
from bids_app.learning.split import People
from bids_app.resources import allowed_cpus

Arrays = dict[str, np.ndarray]
Task = Callable[[int, np.ndarray], Arrays]  # of an item, and its share of the features
Share = Callable[[int], np.ndarray]

_thread_pools = cache(ThreadpoolController)  # finding the loaded libraries takes milliseconds


def no_features(item: int) -> np.ndarray:
    return np.empty(0)


class Runner:
    """Runs tasks on `n_jobs` threads: None or -1 for every allowed CPU, -2 for all but one."""

    def __init__(self, n_jobs: int | None = None) -> None:
        n_jobs = -1 if n_jobs is None else n_jobs
        if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
            raise UsageError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}.")
        self.n_jobs: int = n_jobs if n_jobs > 0 else max(1, allowed_cpus() + 1 + n_jobs)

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
        """Return `task(item, share(item))` for each item.

        A study's runner stores the results, and may send the tasks to a cluster. So a task is a
        `partial` of a module's function, whose result depends only on the item, the model, the
        training people and what is `given`. `progress` is this call's part of the whole step.
        Tasks that must stay `here` can be any function. They run in the calling thread, from which
        alone the BLAS threads can be raised, and set those themselves.
        """
        results = dict((InOrder(1) if here else self).completed(task, items, share))
        return [results[item] for item in items]

    def completed(
        self, task: Task, items: Sequence[int], share: Share
    ) -> Iterator[tuple[int, Arrays]]:
        """Yield each item with its result as it finishes. An error drops the queued items."""
        # One BLAS thread also keeps sums in one order, whatever the number of workers.
        with _thread_pools().limit(limits=1):
            pool = ThreadPoolExecutor(self.n_jobs)
            try:
                futures = {pool.submit(lambda i: task(i, share(i)), item): item for item in items}
                for future in as_completed(futures):
                    yield futures.pop(future), future.result()
            finally:
                pool.shutdown(wait=False, cancel_futures=True)


class InOrder(Runner):
    """Runs tasks that are too small to be worth a thread."""

    def completed(
        self, task: Task, items: Sequence[int], share: Share
    ) -> Iterator[tuple[int, Arrays]]:
        return ((item, task(item, share(item))) for item in items)
