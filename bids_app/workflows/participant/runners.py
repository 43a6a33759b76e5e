"""Running jobs under nipype's plugins, and telling how each ended."""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import format_exception

from nipype import Node, Workflow
from nipype.pipeline import plugins

from bids_app.errors import ExitCode, InputError, UsageError, as_input_error
from bids_app.formats.derivatives import SourceLink
from bids_app.settings import Plugin
from bids_app.workflows.participant.ledger import Entry
from bids_app.workflows.participant.steps import FAILURE_FILE, WRITE_NODE
from bids_app.workflows.participant.workers import SurvivingMultiProcPlugin, quieten_nipype

KILLED = InputError(
    "Its worker was killed, most often for lack of memory. Lower --nprocs or ask for more memory, "
    "and run again.",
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
    quieten_nipype()
    pending = {f"job{number}": job for number, job in enumerate(jobs)}
    is_local = plugin.name == "MultiProc"
    runner = SurvivingMultiProcPlugin if is_local else getattr(plugins, f"{plugin.name}Plugin")

    unexplained: list[Job] = []

    def follow(node: Node, status: str) -> None:
        name, left = node.fullname.split(".")[1], Path(node.output_dir(), FAILURE_FILE)
        if name in pending and status == "exception" and left.exists():
            if isinstance(failure := pickle.loads(left.read_bytes()), KeyboardInterrupt):
                raise failure
            finished(pending.pop(name), as_input_error(failure))
        elif name in pending and status == "exception":
            unexplained.append(pending.pop(name))
        elif name in pending and status == "end" and node.name == WRITE_NODE:
            finished(pending.pop(name), None)

    cause = KILLED
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        graph = Workflow("participant", folder)
        graph.config["execution"].update(
            create_report=False,
            remove_unnecessary_outputs=False,
            crashdump_dir=folder,
            poll_sleep_duration=0.1 if is_local else 2,
        )
        parts = {name: job.build(name=name) for name, job in pending.items()}
        for name, part in parts.items():
            part.get_node(WRITE_NODE).inputs.entry = pending[name].entry.started()
        graph.add_nodes(list(parts.values()))
        try:
            graph.run(runner(plugin_args={**plugin.arguments, "status_callback": follow}))
        except Exception as error:  # nipype also raises for the failures that `follow` has seen
            cause = _full_disk(error, scratch.parent) or KILLED
            if pending and cause is KILLED:
                said = " ".join(str(error).split())[-500:].rstrip(".")
                message = f"nipype's {plugin.name} plugin stopped: {said}. Check --use-plugin."
                raise UsageError(message) from error
    for job in [*unexplained, *pending.values()]:
        finished(job, cause)


def run_alone(job: Job, scratch: Path) -> InputError | None:
    """Build and run one job's workflow. That spares the main process all polling and graphs."""
    failures: list[InputError | None] = []
    try:
        run_in_plugin([job], Plugin("Linear"), scratch, lambda _, found: failures.append(found))
    except Exception as error:
        return as_input_error(error)
    return failures[0]


def _full_disk(error: Exception, folder: Path) -> InputError | None:
    story = "".join(format_exception(error))  # nipype passes most errors on as text
    code = next((code for code in (ENOSPC, EDQUOT) if os.strerror(code) in story), None)
    return as_input_error(OSError(code, os.strerror(code), str(folder))) if code else None
