"""An analysis as the report sees it: training sets in rows and tests in columns."""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from bids_app.reports.drawing.brain import Brain, draw_brain
from bids_app.reports.group.metric import Metric
from bids_app.study.evaluation import CV
from bids_app.study.results import Results

LEFT_OUT = "compound without the tested sample"
TITLES = {CV: "cross-validation", "holdout": "hold-out"}
# Pixels across, from this many brains in a figure on. That keeps the page's size in bounds.
BRAIN_WIDTHS = {0: 640, 5: 400, 50: 260, 100: 180}
BASELINES = {
    "motion": "head motion",
    "tiv": "head size (TIV)",
    "sample": "the sample",
    "confounds": "the set of confounds",
}


def title_of(test: str) -> str:
    return TITLES.get(test, test)


@dataclass(frozen=True)
class ModelScores:
    """One kind of model, with its rows of `Layout.scores`."""

    name: str
    by_parcel: bool  # a classifier for each parcel, rather than one for the brain
    scores: pd.DataFrame

    @property
    def cells(self) -> pd.DataFrame:
        """The scores that have a place in the train-by-test figures."""
        return self.scores.dropna(subset="row")

    @property
    def tested(self) -> pd.DataFrame:
        return self.cells[self.cells["test"] != CV]


class Layout:
    """The results in the order of the page, with what several parts of it need."""

    def __init__(self, results: Results) -> None:
        self.record, self.tables, self.space = results.record, results.tables, results.space
        self.patterns, self.comparisons, self.kind = (
            results.patterns,
            results.comparisons,
            results.kind,
        )
        self._results, self.target, self.metric = results, results.target, Metric(results.target)
        self.applied = self.record["design"] == "apply"
        self.trainings = {training["name"]: training for training in self.record["training_sets"]}
        self.tests = [CV, *self.record["samples"], "holdout", *self.record["external"]]
        self._draw_brain = cache(partial(draw_brain, self.space))

    def brain(self, maps: int) -> Brain | None:
        return self._draw_brain(min(width for n, width in BRAIN_WIDTHS.items() if maps >= n))

    def of(self, table: str, model: ModelScores) -> pd.DataFrame:
        return self.tables[table][self.tables[table]["model"] == model.name]

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._place(self._results.scores)

    @cached_property
    def baselines(self) -> pd.DataFrame:
        table = self._results.baselines
        return self._place(table.assign(name=table["baseline"].replace(BASELINES)))

    @cached_property
    def models(self) -> list[ModelScores]:
        """The models that have any score."""
        by_parcel = set(self.tables["accuracy"].dropna(subset="parcel")["model"])
        return [
            ModelScores(name, name in by_parcel, scores)
            for name in self.record["models"]
            if len(scores := self.scores[self.scores["model"] == name])
        ]

    def by_parcel(self, table: str, column: str, model: ModelScores) -> pd.DataFrame:
        """Return a row for each parcel of the atlas and a column for each (train, test)."""
        values = self.of(table, model).pivot(
            index="parcel", columns=["train", "test"], values=column
        )
        return values.reindex(self.space.parcels).astype(float)

    def featured(self, trains: pd.Series) -> str:
        """Choose the training set to show where there is room for one: the largest."""
        usual = [name for name in trains.unique() if self.kind(name) != "leave-one-out"]
        return max(
            usual or trains.unique(),
            key=lambda name: self.trainings[name]["n"] if self.kind(name) else 0,
        )

    def _place(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort scores as the study was planned, and give each its row in the figures.

        The compounds that leave out a sample share one row, as each is made for one column.
        """
        table = table.dropna(subset="score")
        ranks = {
            "train": {name: rank for rank, name in enumerate(self.trainings)},
            "test": {name: rank for rank, name in enumerate(self.tests)},
        }
        table = table.sort_values(list(ranks), key=lambda names: names.map(ranks[names.name]))
        kind = table["train"].map(self.kind)
        shared = np.where(table["test"].isin(self.record["samples"]), LEFT_OUT, pd.NA)
        return table.assign(
            kind=kind,
            row=table["train"].where(kind != "leave-one-out", shared),
            column=table["test"].map(ranks["test"]).fillna(len(self.tests)),
        )
