"""The group level: from features to tables, maps, models and a report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bids_app.errors import CannotCreate, InputError
from bids_app.formats.analysis import RECORD, read_record
from bids_app.formats.derivatives import SourceLink, write_dataset_description
from bids_app.formats.publishing import reserving
from bids_app.formats.scraps import writing_to
from bids_app.settings import GroupSettings
from bids_app.study.results import Results
from bids_app.workflows.loading.folders import load_study
from bids_app.workflows.loading.own_models import load_models
from bids_app.workflows.loading.saved_model import load_for_model
from bids_app.workflows.study import carry_out

FAILURES_SHOWN = 20


def run_group(settings: GroupSettings, show: Callable[[Results, Path], None]) -> None:
    """Write `group/<analysis>/`. Unreadable people and failed models are raised at the end."""
    folder = settings.output_dir / "group" / settings.analysis
    _refuse_to_replace_other_work(folder, settings)
    names, own = load_models(settings.models or ())
    settings = replace(settings, models=names or None)
    write_dataset_description(settings.output_dir, SourceLink(settings.bids_dir), relink=False)
    with writing_to([settings.work_dir, settings.output_dir]), reserving(folder):
        study = load_for_model(settings, load_study) if settings.apply else load_study(settings)
        results = carry_out(replace(study, own=own))
        results.save(folder)
    show(results, folder)
    unread, failed = study.cohort.failures, results.failures[len(study.cohort.failures) :]
    lines = [f"The results in {folder} lack what failed. Mend it and run again:", *failed] * bool(
        failed
    )
    if unread:
        lines += [
            f"{len(unread)} could not be read and were left out of the results in {folder}; "
            "participants.tsv lists them:",
            *unread[:FAILURES_SHOWN],
        ]
    if lines:
        raise InputError("\n  ".join(lines))


def _refuse_to_replace_other_work(folder: Path, settings: GroupSettings) -> None:
    """A rerun replaces its own results, but never the models that it applies, say."""
    try:
        record = read_record(folder)
        applied, kind = record["design"] == "apply", record["features"]["kind"]
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return
    if not applied and (settings.apply or kind != settings.features):
        raise CannotCreate(
            f"{folder / RECORD} describes models trained on {kind} features, which this run would "
            "replace. Give it a folder of its own with --analysis LABEL."
        )
