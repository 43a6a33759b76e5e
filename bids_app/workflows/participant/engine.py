"""Jobs as a nipype workflow, and the plugin that runs it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from graphlib import TopologicalSorter
from logging import ERROR, getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from bids_app.errors import ExitCode, InputError
from bids_app.formats.files import partial_name
from bids_app.workflows.participant.jobs import Job, Ledger, as_input_error

# Without these, nipype asks a server for its latest version.
os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")

from nipype import Function, Node, Workflow
from nipype.pipeline.plugins.base import PluginBase

getLogger("nipype.workflow").setLevel(ERROR)

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
_IDLE_SECONDS = 20  # after which a worker leaves, as it must if the main process was killed

Finished = Callable[[Job, InputError | None], None]


def run_workflow(jobs: Sequence[Job], ledger: Ledger, workers: int, finished: Finished) -> None:
    """Run every job, and call `finished` with each and its failure, if any."""
    ledger.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(
        prefix=partial_name("nipype"), dir=ledger.folder, ignore_cleanup_errors=True
    ) as private:
        workflow = build_workflow(jobs, ledger)
        workflow.base_dir = private
        workflow.run(plugin=_EagerPlugin({"workers": workers, "finished": finished}))


def build_workflow(jobs: Sequence[Job], ledger: Ledger) -> Workflow:
    """Make a node of each job. Its output is `failure`, and its edges lead to those that wait."""
    workflow = Workflow("participant")
    workflow.config["execution"].update(create_report=False, remove_unnecessary_outputs=False)
    names = {job.name: f"job{number}" for number, job in enumerate(jobs)}
    awaited = {job.name: [names[name] for name in job.after if name in names] for job in jobs}
    nodes = {}
    for job in jobs:
        inputs = ["job", "ledger", "cwd", *awaited[job.name]]
        node = Node(Function(inputs, ["failure"], _do), names[job.name], mem_gb=job.mem_mb / 1024)
        node.inputs.trait_set(job=job, ledger=ledger, cwd=Path.cwd())
        nodes[node.name] = node
    workflow.add_nodes(list(nodes.values()))
    workflow.connect(
        [
            (nodes[earlier], nodes[names[name]], [("failure", earlier)])
            for name, earlier_ones in awaited.items()
            for earlier in earlier_ones
        ]
    )
    return workflow


def _do(job: "Job", ledger: "Ledger", cwd: "Path", **awaited: object) -> object:
    # nipype runs this from its source, in the node's folder, where relative paths would break.
    from contextlib import chdir

    with chdir(cwd):
        return ledger.do(job)


def _run_node(node: Node) -> InputError | None:
    node.input_source = {}  # edges only order the jobs, and a killed one has no result to pass on
    try:
        return node.run().outputs.failure
    except Exception as error:  # nipype could not keep its own files, or it wrapped a Ctrl-C
        if str(error).rstrip().endswith("KeyboardInterrupt"):
            raise KeyboardInterrupt from error
        return as_input_error(error)


class _EagerPlugin(PluginBase):
    """Start a node the moment a worker is free.

    nipype's MultiProc polls, collects garbage at each poll, and waits forever for a killed worker.
    """

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        order = TopologicalSorter({node: list(graph.predecessors(node)) for node in graph})
        if self.plugin_args["workers"] > 1:
            self._run_in_workers(order)
            return
        with threadpool_limits(1):
            for node in order.static_order():
                self.plugin_args["finished"](node.inputs.job, _run_node(node))

    def _run_in_workers(self, order: TopologicalSorter) -> None:
        order.prepare()
        # A pool for each worker, so that one's death costs no other its job.
        pools = [_new_pool() for _ in range(self.plugin_args["workers"])]
        ready: list[Node] = []
        running: dict[Future, tuple[Node, int]] = {}
        try:
            while order.is_active():
                ready += reversed(order.get_ready())
                for free in set(range(len(pools))) - {busy for _, busy in running.values()}:
                    if ready:
                        node = ready.pop()
                        running[pools[free].submit(_run_node, node)] = node, free
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    node, worker = running.pop(future)
                    try:
                        failure = future.result()
                    except BrokenExecutor:
                        pools[worker] = _new_pool()
                        failure = InputError(
                            "Its worker was killed, most often for lack of memory. "
                            "Lower --nprocs or ask for more memory, and run again.",
                            ExitCode.IO,
                        )
                    self.plugin_args["finished"](node.inputs.job, failure)
                    order.done(node)
        finally:
            for pool in pools:
                pool.shutdown(kill_workers=bool(running))


def _new_pool() -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
