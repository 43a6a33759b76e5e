"""Running jobs under a plugin of nipype's, or in workers that each run theirs under `Linear`."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nipype import Node, Workflow
from nipype.pipeline import plugins

from bids_app.errors import ExitCode, InputError, UsageError, as_input_error
from bids_app.formats.derivatives import SourceLink
from bids_app.settings import Plugin
from bids_app.workflows.participant.ledger import Entry
from bids_app.workflows.participant.steps import FAILURE_FILE, WRITE_NODE

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
_IDLE_SECONDS = 20  # after which a worker leaves, as it must if the main process was killed
_KILLED = InputError(
    "Its worker was killed, most often for lack of memory. Lower --nprocs or ask for more memory, "
    "check the free space in the work folder, and run again.",
    ExitCode.IO,
)


@dataclass(frozen=True)
class Job:
    """A workflow yet to be built, and the result that it ends in."""

    entry: Entry
    build: Callable[..., Workflow]  # picklable; it takes the workflow's `name`
    mem_mb: int = 400


@dataclass(frozen=True)
class Plan:
    """What a feature kind has to do, and the dataset that the output then links to."""

    source: SourceLink
    jobs: list[Job]
    refused: dict[str, InputError]  # by name, the scans that cannot be used
    prepare: Callable[[], object] = tuple  # writes what the jobs share, such as the atlas
    page_jobs: Callable[[], list[Job]] = list  # asked for once the others have ended


Finished = Callable[[Job, InputError | None], object]


def run_in_plugin(jobs: Sequence[Job], plugin: Plugin, scratch: Path, finished: Finished) -> None:
    """Run jobs as one graph, and call `finished` with each and its failure, if any."""
    _quieten_nipype()
    pending = {f"job{number}": job for number, job in enumerate(jobs)}
    is_multiproc = plugin.name == "MultiProc"

    def follow(node: Node, status: str) -> None:
        name = node.fullname.split(".")[1]
        if name in pending and status == "exception":
            finished(pending.pop(name), _failure(node))
        elif name in pending and status == "end" and node.name == WRITE_NODE:
            finished(pending.pop(name), None)

    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        graph = Workflow("participant", folder)
        graph.config["execution"].update(
            create_report=False,
            remove_unnecessary_outputs=False,
            crashdump_dir=folder,
            poll_sleep_duration=0.1 if is_multiproc else 2,
        )
        parts = {name: job.build(name=name) for name, job in pending.items()}
        for name, part in parts.items():
            part.get_node(WRITE_NODE).inputs.entry = pending[name].entry.started()
        graph.add_nodes(list(parts.values()))
        runner = _MultiProc if is_multiproc else getattr(plugins, f"{plugin.name}Plugin")
        try:
            graph.run(runner(plugin_args={**plugin.arguments, "status_callback": follow}))
        except Exception as error:  # nipype also raises for the failures that `follow` has seen
            if pending and isinstance(error, OSError):
                raise
            if pending:
                cause = " ".join(str(error).split())[-500:]
                message = f"nipype's {plugin.name} plugin stopped: {cause} Check --use-plugin."
                raise UsageError(message) from error


class Workers(ExitStack):
    """Processes that each build one job's workflow at a time, and run it.

    MultiProc polls, sends every node through the main process, and holds the whole graph there.
    """

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self.scratch = scratch
        # A pool for each worker, so that one's death costs no other its job.
        self._pools: dict[int, Any] = defaultdict(self._new_pool)

    def run(self, jobs: Sequence[Job], count: int, finished: Finished) -> None:
        if count == 1:
            for job in jobs:
                finished(job, _run_alone(job, self.scratch))
            return
        waiting, free = list(reversed(jobs)), list(range(count))
        running: dict[Future, tuple[Job, int]] = {}
        while waiting or running:
            while waiting and free:
                job, worker = waiting.pop(), free.pop()
                running[self._pools[worker].submit(_run_alone, job, self.scratch)] = job, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                if was_killed := isinstance(future.exception(), BrokenExecutor):
                    del self._pools[worker]
                finished(job, _KILLED if was_killed else future.result())
                free.append(worker)

    def _new_pool(self) -> Any:
        pool = _pool(1)
        self.push(lambda failed, *_: pool.shutdown(kill_workers=bool(failed)))
        return pool


def _run_alone(job: Job, scratch: Path) -> InputError | None:
    failures: list[InputError | None] = []
    try:
        run_in_plugin([job], Plugin("Linear"), scratch, lambda _, found: failures.append(found))
    except Exception as error:
        return as_input_error(error)
    return failures[0]


def _failure(node: Node) -> InputError:
    left = Path(node.output_dir(), FAILURE_FILE)
    if not left.exists():  # nipype could not keep its own files, or the process is gone
        return as_input_error(error) if isinstance(error := sys.exception(), OSError) else _KILLED
    if isinstance(failure := pickle.loads(left.read_bytes()), KeyboardInterrupt):
        raise failure
    return as_input_error(failure)


def _pool(workers: int) -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        workers, timeout=_IDLE_SECONDS, env=_ONE_THREAD, initializer=_quieten_nipype
    )


def _quieten_nipype() -> None:
    for name in ("workflow", "interface", "utils"):
        getLogger(f"nipype.{name}").disabled = True


class _MultiProc(plugins.MultiProcPlugin):
    """nipype's own waits forever for a worker that was killed."""

    def _prerun_check(self, graph: Any) -> None:
        super()._prerun_check(graph)
        self.pool = _pool(self.processors)

    def _async_callback(self, future: Future) -> None:
        pass

    def _get_result(self, taskid: int) -> Any:
        future = self._task_obj[taskid]
        if not future.done():
            return None
        return {"result": None, "traceback": ["Killed"]} if future.exception() else future.result()

    def _submit_job(self, node: Node, updatehash: bool = False) -> int:
        try:
            return super()._submit_job(node, updatehash)
        except BrokenExecutor:
            self.pool = _pool(self.processors)
            return super()._submit_job(node, updatehash)
