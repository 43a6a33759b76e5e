"""What nipype's MultiProc cannot do: outlive a worker that is killed. It would wait forever."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from logging import getLogger
from typing import Any

from nipype.pipeline.plugins import MultiProcPlugin

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
_IDLE_SECONDS = 20  # after which a worker leaves, as it must if the main process was killed


class Workers(ThreadPoolExecutor):
    """Each thread has a process of its own, so that one's death costs no other its task."""

    def __init__(self, count: int, if_killed: Callable[..., object]) -> None:
        super().__init__(count)
        self.count, self._if_killed, self._own = count, if_killed, threading.local()

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future:
        return super().submit(self._in_own_process, task, *arguments)

    def __exit__(self, *_: object) -> None:
        self.shutdown(cancel_futures=True)

    def _in_own_process(self, task: Callable[..., Any], *arguments: Any) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        if not hasattr(self._own, "process"):
            self._own.process = ProcessPoolExecutor(
                1, timeout=_IDLE_SECONDS, env=_ONE_THREAD, initializer=quieten_nipype
            )
        try:
            return self._own.process.submit(task, *arguments).result()
        except BrokenExecutor:
            del self._own.process
            return self._if_killed(*arguments)


class SurvivingMultiProcPlugin(MultiProcPlugin):
    def __init__(self, plugin_args: dict[str, Any]) -> None:
        super().__init__(plugin_args)
        crash = {"result": None, "traceback": ["Killed"]}
        self.pool = Workers(self.processors, lambda _, __, taskid: crash | {"taskid": taskid})


def quieten_nipype() -> None:
    for name in ("workflow", "interface", "utils"):
        getLogger(f"nipype.{name}").disabled = True
