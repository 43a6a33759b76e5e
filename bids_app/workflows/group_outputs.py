"""Collecting an analysis's results, and writing them to its folder."""

import logging
import platform
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_app import __version__
from bids_app.formats import analysis
from bids_app.formats.models import EXTENSION
from bids_app.formats.names import entity_name
from bids_app.formats.tables import write_table
from bids_app.learning.grid import candidates
from bids_app.learning.saving import save_model
from bids_app.settings import GroupSettings
from bids_app.study import model_tables
from bids_app.study.cohort import Cohort
from bids_app.study.evaluation import Classifiers, Evaluation
from bids_app.study.fitting import Fit
from bids_app.study.permutations import ALPHA
from bids_app.study.quality import class_balance, motion_tables, parcel_table
from bids_app.study.roster import duplicate_table, members, small_samples
from bids_app.study.score_tables import prediction_rows, score_tables, stack

logger = logging.getLogger(__name__)

REASONS_SHOWN = 5
LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "scikit-optimize", "nibabel")


class Outputs:
    """Models and maps are written as they come, and the tables at the end."""

    def __init__(
        self,
        folder: Path,
        cohort: Cohort,
        roster: pd.DataFrame,
        settings: GroupSettings,
        notes: Sequence[str],
    ) -> None:
        self._folder, self._cohort, self._roster, self._settings = folder, cohort, roster, settings
        self._notes: list[str] = []
        self._tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self._grids: dict[str, list[dict[str, Any]]] = {}
        self._private: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.trained: dict[str, analysis.TrainingRecord] = {}
        self.evaluations: list[Evaluation] = []
        self.seconds: dict[str, float] = defaultdict(float)
        reasons = roster["reason"][roster["status"] == "excluded"]
        logger.info("People: %d included, %d left out.", len(roster) - len(reasons), len(reasons))
        for reason, count in reasons.value_counts().head(REASONS_SHOWN).items():
            logger.info("  %d: %s", count, reason)
        for warning in cohort.warnings:
            logger.warning("%s", warning)
        self.note([*cohort.notes, *notes, *small_samples(roster, cohort.classes)])

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[step] += time.monotonic() - start

    def add(self, name: str, table: pd.DataFrame) -> None:
        self._tables[name].append(table)

    def add_fit(
        self, fit: Fit, classifiers: Classifiers, evaluations: Sequence[Evaluation]
    ) -> None:
        estimator, plan, space = fit.estimator, fit.training.plan, self._cohort.space
        key = {"model": classifiers.model, "train": classifiers.train}
        samples = list(members(self._roster.loc[plan.people]))
        self.trained[plan.name] = {
            "name": plan.name,
            "kind": plan.kind,
            "n": len(plan.people),
            "samples": samples,
        }
        grid = estimator.get_params().get("grid")
        if grid or classifiers.parcels:
            self._grids[plan.name] = [choice._asdict() for choice in candidates(grid)]
        if held := estimator.holds_people_:
            self._private[classifiers.model, held].append(classifiers.train)
        if not held or self._settings.save_training_data:
            path = self._folder / ("private" if held else "models") / entity_name(**key)
            description = model_tables.describe(fit, classifiers)
            save_model(estimator, path.with_name(path.name + EXTENSION), description)
        for name, table in model_tables.model_tables(estimator, classifiers, space).items():
            self.add(name, table.assign(**key))
        if (pattern := model_tables.pattern_map(estimator, space)) is not None:
            self._write_map(classifiers, None, "pattern", pattern)
        for evaluation in evaluations:
            self.add_evaluation(evaluation)
            decision, probability = evaluation.scores.decision, evaluation.probability
            rows = prediction_rows(self._cohort, evaluation.people, decision, probability)
            self.add("predictions", rows.assign(**evaluation.key))

    def add_evaluation(self, evaluation: Evaluation) -> None:
        self.evaluations.append(evaluation)
        classifiers, parcels = evaluation.classifiers, self._cohort.space.parcels
        if not classifiers.parcels:
            return
        maps = {"accuracy": evaluation.scores.accuracy}
        if tested := evaluation.significance:
            maps["significant"] = np.where(tested.p_fwe < ALPHA, maps["accuracy"], 0)
        for stat, values in maps.items():
            everywhere = pd.Series(values, classifiers.parcels).reindex(parcels).to_numpy()
            self._write_map(classifiers, evaluation.test, stat, everywhere)

    def finish(self, start: float) -> None:
        cohort, roster = self._cohort, self._roster
        for (model, why), trains in self._private.items():
            fate = "were not saved. --save-training-data saves them, to private/."
            if self._settings.save_training_data:
                fate = "are in private/. Share them only with those who may see the data."
            names = ", ".join(trains)
            self.note([f"The {model} models of {names} hold people's data, as {why}, and {fate}"])
        tables = {name: stack(parts) for name, parts in self._tables.items()}
        tables |= score_tables(self.evaluations)
        tables |= motion_tables(roster, cohort) if cohort.space.parcels else {}
        tables |= {
            "participants": roster,
            "parcels": parcel_table(roster, cohort),
            "balance": class_balance(roster, cohort),
            "duplicates": duplicate_table(cohort),
        }
        for name, table in tables.items():
            write_table(self._folder, name, table, cohort.classes)
        analysis.write_space_image(self._folder, cohort.space)
        self.seconds["before_report"] = time.monotonic() - start
        analysis.write_record(self._folder, self._record())

    def note(self, notes: Sequence[str]) -> None:
        for note in notes:
            if note not in self._notes:
                self._notes.append(note)
                logger.info("Note: %s", note)

    def _write_map(
        self, classifiers: Classifiers, test: str | None, stat: str, values: np.ndarray
    ) -> None:
        path = analysis.map_path(self._folder, classifiers.model, classifiers.train, test, stat)
        analysis.write_map(path, self._cohort.space, values)

    def _record(self) -> analysis.Record:
        cohort, settings, roster = self._cohort, self._settings, self._roster
        space = cohort.space
        return {
            "format_version": analysis.FORMAT_VERSION,
            "command": list(settings.command),
            "versions": {"parcelwise": __version__, "python": platform.python_version()}
            | {library: version(library) for library in LIBRARIES},
            "design": str(settings.design),
            "target": cohort.target,
            "classes": list(cohort.classes),
            "features": {"kind": space.kind, "name": space.name, "template": space.template},
            "models": list(settings.models or ()),
            "training_sets": list(self.trained.values()),
            "samples": list(members(roster, "matched")),
            "external": list(members(roster, "external")),
            "datasets": cohort.datasets,
            "grids": self._grids,
            "families": not roster.loc[roster["status"] != "excluded", "family"].is_unique,
            "warnings": cohort.warnings,
            "notes": self._notes,
            "settings": asdict(settings),
            "seconds": {step: round(seconds, 2) for step, seconds in self.seconds.items()},
        }
