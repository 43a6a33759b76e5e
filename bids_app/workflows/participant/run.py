"""The participant level: from scans to features."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from bids_app.errors import ExitCode, InputError, UsageError
from bids_app.formats.derivatives import write_dataset_description
from bids_app.formats.files import partial_name
from bids_app.formats.scraps import writing_to
from bids_app.progress import progress
from bids_app.registry import FEATURE_KINDS, resolve
from bids_app.settings import ParticipantSettings
from bids_app.workflows.participant.runners import KILLED, Job, Plan, run_alone, run_in_plugin
from bids_app.workflows.participant.workers import Workers

logger = logging.getLogger(__name__)

# nipype holds a whole graph in memory, and finishes its jobs only near the end.
JOBS_PER_GRAPH = 250


def run_participant(settings: ParticipantSettings) -> None:
    """Finish every good scan, then raise one InputError that lists the others."""
    if not (extraction := resolve(FEATURE_KINDS[settings.features]).extraction):
        raise UsageError(f"--features {settings.features} needs no participant level. Run group.")
    folders = settings.work_dir.resolve(), settings.output_dir.resolve()
    settings = replace(settings, work_dir=folders[0], output_dir=folders[1])
    plan: Plan = resolve(extraction)(settings)
    write_dataset_description(settings.output_dir, plan.source)
    with (
        writing_to(folders, search=not settings.scans.participant_label),
        TemporaryDirectory(
            "", partial_name(), settings.work_dir, ignore_cleanup_errors=True
        ) as own,
        Workers(count_workers(plan.jobs, settings), lambda *_: KILLED) as workers,
    ):
        plan.prepare()
        failures = plan.refused | run_jobs("Extracting", plan.jobs, settings, workers, Path(own))
        failures |= run_jobs("Writing pages", plan.page_jobs(), settings, workers, Path(own))
    if failures:
        lines = [f"- {name}: {failure}" for name, failure in sorted(failures.items())]
        heading = f"{len(failures)} failed and kept any earlier result; the rest is finished."
        codes = {failure.exit_code for failure in failures.values()}
        code = codes.pop() if len(codes) == 1 else ExitCode.BAD_DATA
        raise InputError("\n".join([heading, *lines]), code)
    logger.info("Done. The features are in %s, ready for the group level.", settings.output_dir)


def run_jobs(
    label: str, jobs: Sequence[Job], settings: ParticipantSettings, workers: Workers, scratch: Path
) -> dict[str, InputError]:
    """Run the jobs that are not done yet, and return the failures by name."""
    due = [job for job in jobs if not job.entry.is_done()]
    if len(due) < len(jobs):
        logger.info("%s: %d of %d are up to date.", label, len(jobs) - len(due), len(jobs))
    failures: dict[str, InputError] = {}
    with progress(label, len(due)) as advance:

        def finished(job: Job, failure: InputError | None) -> None:
            if failure:
                failures[job.entry.name] = failure
                logger.warning("%s failed. The reason follows at the end.", job.entry.name)
            advance(1)

        if settings.plugin:
            for start in range(0, len(due), JOBS_PER_GRAPH):
                some = due[start : start + JOBS_PER_GRAPH]
                run_in_plugin(some, settings.plugin, scratch, finished)
        else:
            each = workers.map if min(workers.count, len(due)) > 1 else map
            for job, failure in zip(due, each(run_alone, due, repeat(scratch)), strict=True):
                finished(job, failure)
    return failures


def count_workers(jobs: Sequence[Job], settings: ParticipantSettings) -> int:
    largest = max(jobs, key=lambda job: job.mem_mb)
    if largest.mem_mb > settings.mem_mb and not settings.plugin:
        raise UsageError(
            f"{largest.entry.name} needs about {largest.mem_mb} MB, and {settings.mem_mb} MB are "
            "allowed. Raise --mem-mb."
        )
    return min(settings.nprocs, settings.mem_mb // largest.mem_mb or 1)
