"""The group level: from features to tables, maps, models and a report."""

import logging
from collections.abc import Callable
from pathlib import Path

from bids_app.errors import ExitCode, InputError
from bids_app.formats.analysis import RECORD, read_record
from bids_app.formats.derivatives import SourceLink, write_dataset_description
from bids_app.formats.publishing import drafting
from bids_app.formats.scraps import writing_to
from bids_app.settings import GroupSettings
from bids_app.workflows.group_apply import apply_model
from bids_app.workflows.group_training import train_models

logger = logging.getLogger(__name__)

FAILURES_SHOWN = 20


def run_group(settings: GroupSettings, on_results: Callable[[Path], None] | None = None) -> None:
    """Write `group/<analysis>/`. Unreadable people are left out, and raised at the end."""
    folder = settings.output_dir / "group" / settings.analysis
    _refuse_to_replace_other_work(folder, settings)
    write_dataset_description(settings.output_dir, SourceLink(settings.bids_dir), relink=False)
    report_error = None
    with writing_to([settings.work_dir, settings.output_dir]), drafting(folder) as draft:
        failures = (apply_model if settings.apply else train_models)(settings, draft)
        try:
            _write_report(draft, settings)
        except Exception as error:  # hours of results must not go down with a figure
            report_error = error
    if on_results:
        on_results(folder)
    if report_error:
        raise report_error
    if failures:
        raise InputError(
            f"{len(failures)} could not be read and were left out of the results in {folder}; "
            "participants.tsv lists them:\n  " + "\n  ".join(failures[:FAILURES_SHOWN])
        )


def _write_report(folder: Path, settings: GroupSettings) -> None:
    if not settings.skip_reports:
        from bids_app.reports.group import write_group_report  # matplotlib is slow to import

        logger.info("Writing the report.")
        write_group_report(folder)


def _refuse_to_replace_other_work(folder: Path, settings: GroupSettings) -> None:
    """A rerun replaces its own results, but never the models that it applies, say."""
    try:
        record = read_record(folder)
        applied, kind = record["design"] == "apply", record["features"]["kind"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return
    if not applied and (settings.apply or kind != settings.features):
        raise InputError(
            f"{folder / RECORD} describes models trained on {kind} features, which this run would "
            "replace. Give it a folder of its own with --analysis LABEL.",
            ExitCode.CANNOT_CREATE,
        )
