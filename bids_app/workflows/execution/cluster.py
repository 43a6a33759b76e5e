"""Running the same tasks on a Dask cluster."""

import logging
import sys
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker
from threadpoolctl import threadpool_limits

from bids_app.errors import ExitCode, InputError, UsageError
from bids_app.learning.fingerprints import is_users_code
from bids_app.learning.runner import Arrays, Runner, Share, Task
from bids_app.workflows.execution.resuming import code_digest

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 30
AHEAD = 4


class _Shared(WorkerPlugin):
    """A value that the scheduler hands to each worker once, also to those that join later.

    Scattered data would be lost with the last worker that held it, as at a Slurm time limit.
    """

    def __init__(self, value: Any) -> None:
        self.name = f"parcelwise-{uuid.uuid4().hex}"
        self.value = value

    def setup(self, worker: Any) -> None:
        threadpool_limits(1)


class Cluster(Runner):
    """Sends each task with its own share of the features, a few ahead of the workers."""

    def __init__(self, client: Client, local_threads: int) -> None:
        super().__init__(local_threads)
        self._client = client

    def completed(
        self, task: Task, items: Sequence[int], share: Share
    ) -> Iterator[tuple[int, Arrays]]:
        client, shared, waiting = (
            self._client,
            _Shared((_pickled(task), code_digest())),
            list(items)[::-1],
        )
        client.register_plugin(shared)
        running = as_completed(loop=client.loop)
        try:
            while waiting or running.count():
                while waiting and running.count() < AHEAD + sum(client.nthreads().values()):
                    item = waiting.pop()
                    with warnings.catch_warnings(action="ignore"):  # that a task is large
                        running.add(client.submit(_run, item, share(item), shared.name, pure=False))
                yield next(running).result()
        except KilledWorker as error:
            raise InputError(
                "Dask workers keep dying on one task. Check their logs, give them more memory and "
                "run the same command again: finished tasks are kept.",
                ExitCode.IO,
            ) from error
        finally:
            client.cancel(list(running.futures))
            client.unregister_worker_plugin(shared.name)


@contextmanager
def connect(address: str, local_threads: int) -> Iterator[Cluster]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: {error}. Check --dask-scheduler, which "
            "looks like tcp://HOST:8786.",
            ExitCode.IO,
        ) from error
    with client:
        if not client.nthreads():
            logger.info("The scheduler at %s has no workers yet; tasks will wait for one.", address)
        yield Cluster(client, local_threads)


def _pickled(task: Task) -> bytes:
    """Send a user's own code along, as workers may not see its files."""
    with ExitStack() as undo:  # the registry also governs the user's joblib and Dask calls
        for module in list(sys.modules.values()):
            if (
                isinstance(module, ModuleType)
                and is_users_code(module)
                and module.__name__ in sys.modules
                and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(task)


_unpickled = lru_cache(maxsize=1)(cloudpickle.loads)


def _run(item: int, share: np.ndarray, plugin: str) -> tuple[int, Arrays]:
    plugins: dict[str, Any] = get_worker().plugins
    task, expected_code = plugins[plugin].value
    if code_digest() != expected_code:
        raise UsageError(
            "A Dask worker has other versions of parcelwise or its libraries than this command. "
            "Start the workers from the same image or environment."
        )
    # A copy, as what was received is read-only.
    return item, _unpickled(task)(item, np.array(share))
