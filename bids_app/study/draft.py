"""Collecting a study's results as its fits finish."""

import logging
import platform
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from bids_app import __version__
from bids_app.formats import analysis
from bids_app.formats.tables import Rows, complete, gather_rows, stack
from bids_app.learning.estimator import Estimator
from bids_app.learning.split import Split
from bids_app.progress import progress
from bids_app.study.answering import answers, summary_verdicts, with_verdicts
from bids_app.study.cohort.quality import class_balance, motion_tables, parcel_table
from bids_app.study.cohort.roster import duplicate_table, members, small_samples
from bids_app.study.evaluation import Evaluation, Trained
from bids_app.study.fitting import Fit
from bids_app.study.results import Results
from bids_app.study.score_tables import prediction_rows, score_tables
from bids_app.study.sharing import revealing_sets
from bids_app.study.study import Study

logger = logging.getLogger(__name__)

REASONS_SHOWN = 5
LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "scikit-optimize", "nibabel")


class Draft:
    def __init__(
        self, study: Study, roster: pd.DataFrame, notes: Sequence[str], splits: Sequence[Split] = ()
    ) -> None:
        self._cohort, self._settings, self._roster = study.cohort, study.settings, roster
        self._notes: list[str] = []
        self._grids: dict[str, list[dict[str, Any]]] = {}
        self._methods: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self._models: dict[tuple[str, str], Estimator] = {}
        self._patterns: dict[tuple[str, str], np.ndarray] = {}
        self._private: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._revealing = revealing_sets(splits, len(roster))
        self._own, self._study = study.own, study
        self.samples = list(members(roster[roster["status"] != "external"]))  # those trained on
        self._failed: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._seconds: dict[str, float] = defaultdict(float)
        self.tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self.predictions: list[Rows] = []
        self.trained: dict[str, analysis.TrainingRecord] = {}
        self.evaluations: list[Evaluation] = []
        reasons = roster["reason"][roster["status"] == "excluded"]
        logger.info("People: %d included, %d left out.", len(roster) - len(reasons), len(reasons))
        if unmatched := (roster["status"] == "unmatched").sum():
            logger.info(
                "  %d of the included are unmatched, and only in the sets that take everyone.",
                unmatched,
            )
        for reason, count in reasons.value_counts().head(REASONS_SHOWN).items():
            logger.info("  %d: %s", count, reason)
        for warning in study.cohort.warnings:
            logger.warning("%s", warning)
        self.note(
            [*study.cohort.notes, *notes, *small_samples(roster, study.cohort.target.classes)]
        )

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._seconds[step] += time.monotonic() - start

    def note(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self._notes:
                self._notes.append(note)
                logger.info("Note: %s", note)

    def add(self, fit: Fit, trained: Trained, evaluations: Sequence[Evaluation]) -> None:
        model, split, key = fit.model, fit.split, {"model": trained.model, "train": trained.train}
        samples = sorted(set(split.samples))
        self.trained[split.name] = {
            "name": split.name,
            "kind": split.kind,
            "n": len(split),
            "samples": samples,
        }
        if evaluations or isinstance(model, Estimator):  # a user's is fitted only to be tested
            self._methods[model.name].setdefault(model.methods(split), []).append(split.name)
        if candidates := model.candidates():
            self._grids[split.name] = candidates
        if isinstance(model, Estimator) and model.name not in self._own:
            model.set_params(n_jobs=None)
            held = model.holds_people_
            if not held and split.name in self._revealing:
                held = "they differ from other models, or sums of them, by under five people"
                model.keep_private()
            if held:
                self._private[model.name, held].append(split.name)
            if not held or self._settings.save_training_data:
                model.description_ = fit.describe(trained)
                self._models[model.name, split.name] = model
        for name, table in model.tables().items():
            self.tables[name].append(table.assign(parcel=trained.parcels or None, **key))
        if (pattern := model.pattern()) is not None:
            if parcels := self._cohort.space.parcels:
                self.tables["patterns"].append(_pattern_by_parcel(pattern, parcels).assign(**key))
                pattern = self.tables["patterns"][-1]["strength"].to_numpy()
            elif columns := self._cohort.space.columns:
                rows = pd.DataFrame({"parcel": columns, "strength": abs(pattern), "mean": pattern})
                self.tables["patterns"].append(rows.assign(**key))
                pattern = abs(pattern)
            self._patterns[model.name, split.name] = pattern
        for result in evaluations:
            outputs = result.scores.by_person["output"]
            rows = prediction_rows(self._cohort, result.people.index, outputs, result.probability)
            self.predictions.append(rows | result.key)
        self.evaluations += evaluations

    def fail(self, fit: Fit, cause: str) -> None:
        if (fit.model.name, cause) not in self._failed:
            logger.warning("The model %s failed on %s: %s", fit.model.name, fit.split.name, cause)
        self._failed[fit.model.name, cause].append(fit.split.name)

    def failures(self, *, causes: bool = True) -> list[str]:
        """A cause may quote people's values, so it stays out of the report."""
        return [
            f"The model {model} failed on {', '.join(trains)}" + (f": {cause}" if causes else ".")
            for (model, cause), trains in self._failed.items()
        ]

    def finish(self) -> Results:
        cohort, roster = self._cohort, self._roster
        for (model, why), trains in self._private.items():
            fate = "were not saved. --save-training-data saves them, to private/."
            if self._settings.save_training_data:
                fate = "are in private/. Share them only with those who may see the data."
            models = f"The {model} models of {', '.join(trains)}"
            self.note([f"{models} hold people's data, as {why}, and {fate}"])
        tables = {name: stack(self.tables.pop(name)) for name in list(self.tables)}
        with (
            self.timing("inference"),
            progress("Testing against confounds", len(self.evaluations)) as advance,
        ):
            evaluations = with_verdicts(self.evaluations, self._study, advance)
            tables |= score_tables(evaluations) | answers(evaluations, self.samples, self._study)
        if len(summary := tables["summary"]):
            summary["above_chance"] = summary_verdicts(
                summary, evaluations, tables["weights"], self._settings.permutations
            )
            tables["summary"] = summary.merge(
                tables["weights"], "left", ["model", "train", "test"]
            ).astype({"n_outside_range": "Int64"})
        tables |= motion_tables(roster, cohort) if cohort.space.parcels else {}
        tables |= {
            "predictions": gather_rows(self.predictions),
            "participants": roster,
            "parcels": parcel_table(roster, cohort),
            "balance": class_balance(roster, cohort),
            "duplicates": duplicate_table(cohort),
        }
        return Results(
            self._record(),
            complete(tables, cohort.target.classes),
            cohort.space,
            self._models,
            self._patterns,
            [*cohort.failures, *self.failures()],
        )

    def _record(self) -> analysis.Record:
        cohort, settings, roster, space = (
            self._cohort,
            self._settings,
            self._roster,
            self._cohort.space,
        )
        return {
            "format_version": analysis.FORMAT_VERSION,
            "command": list(settings.command),
            "versions": {"parcelwise": __version__, "python": platform.python_version()}
            | {library: version(library) for library in LIBRARIES},
            "design": str(settings.design),
            "target": cohort.target.name,
            "target_type": cohort.target.kind,
            "classes": list(cohort.target.classes),
            "features": {"kind": space.kind, "name": space.name, "template": space.template}
            | ({"columns": space.columns} if space.columns else {}),
            "models": list(settings.models or ()),
            "methods": self._methods,
            "training_sets": sorted(self.trained.values(), key=lambda one: one["kind"] == "all"),
            "samples": self.samples,
            "external": list(members(roster, "external")),
            "datasets": cohort.datasets,
            "grids": self._grids,
            "families": not roster.loc[roster["status"] != "excluded", "family"].is_unique,
            "warnings": [*cohort.warnings, *self.failures(causes=False)],
            "notes": self._notes,
            "settings": asdict(settings),
            "seconds": {step: round(seconds, 2) for step, seconds in self._seconds.items()},
        }


def _pattern_by_parcel(edges: np.ndarray, parcels: tuple[str, ...]) -> pd.DataFrame:
    matrix, others = squareform(edges.astype(float), checks=False), len(parcels) - 1
    strength = np.sqrt(np.square(matrix).sum(axis=1) / others)
    return pd.DataFrame(
        {"parcel": parcels, "strength": strength, "mean": matrix.sum(axis=1) / others}
    )
