"""The participant level: from scans to features."""

import logging
from collections.abc import Sequence

from bids_app.errors import ExitCode, InputError, UsageError
from bids_app.formats.derivatives import write_dataset_description
from bids_app.formats.scraps import writing_to
from bids_app.progress import progress
from bids_app.registry import FEATURE_KINDS, resolve
from bids_app.settings import CommonSettings, ParticipantSettings
from bids_app.workflows.participant.jobs import Job, Ledger, Plan

logger = logging.getLogger(__name__)


def run_participant(settings: ParticipantSettings) -> None:
    """Finish every good scan, then raise one InputError that lists the others."""
    if not (extraction := resolve(FEATURE_KINDS[settings.features]).extraction):
        raise UsageError(f"--features {settings.features} needs no participant level. Run group.")
    plan: Plan = resolve(extraction)(settings)
    write_dataset_description(settings.output_dir, plan.source)
    everyone = not settings.scans.participant_label
    with writing_to([settings.work_dir, settings.output_dir], search=everyone):
        if plan.prepare:
            plan.prepare()
        run_jobs(plan.jobs, settings)
    logger.info("Done. The features are in %s, ready for the group level.", settings.output_dir)


def run_jobs(jobs: Sequence[Job], settings: CommonSettings) -> None:
    """Run the jobs that are not done yet, within --nprocs and --mem-mb."""
    ledger = Ledger.of(settings)
    changed = {job.name for job in jobs if not ledger.is_done(job)}
    due = [job for job in jobs if job.name in changed or changed.intersection(job.after)]
    if len(due) < len(jobs):
        logger.info("%d of %d steps are up to date.", len(jobs) - len(due), len(jobs))
    if not due:
        return
    workers = _count_workers(due, settings)
    from bids_app.workflows.participant.engine import run_workflow

    failures: dict[str, InputError] = {}
    with progress("Extracting", len(due)) as advance:

        def finished(job: Job, failure: InputError | None) -> None:
            if failure:
                failures[job.name] = failure
                logger.warning("%s failed. The reason follows at the end.", job.name)
            advance(1)

        run_workflow(due, ledger, workers, finished)
    if failures:
        lines = [f"- {name}: {failure}" for name, failure in sorted(failures.items())]
        heading = f"{len(failures)} failed and kept any earlier result; the rest is finished."
        codes = {failure.exit_code for failure in failures.values()}
        raise InputError(
            "\n".join([heading, *lines]),
            codes.pop() if len(codes) == 1 else ExitCode.BAD_DATA,
        )


def _count_workers(jobs: Sequence[Job], settings: CommonSettings) -> int:
    largest = max(jobs, key=lambda job: job.mem_mb)
    if largest.mem_mb > settings.mem_mb:
        raise UsageError(
            f"{largest.name} needs about {largest.mem_mb} MB, and {settings.mem_mb} MB are "
            "allowed. Raise --mem-mb."
        )
    independent = sum(not job.after for job in jobs)
    return min(settings.nprocs, settings.mem_mb // largest.mem_mb, independent or len(jobs))
