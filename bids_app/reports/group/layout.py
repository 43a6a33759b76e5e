"""An analysis as the report sees it: training sets in rows and tests in columns."""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from bids_app.reports.drawing.brain import Brain, draw_brain
from bids_app.reports.group.metric import Metric
from bids_app.study.evaluation import CV
from bids_app.study.inference.between_maps import MOST_SAMPLES
from bids_app.study.results import FEWEST_TO_QUOTE, Results

LEFT_OUT = "all other samples"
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
        return self.scores[self.scores["n"] >= FEWEST_TO_QUOTE].dropna(subset="row")

    @property
    def pooled(self) -> pd.DataFrame:
        """The tests of its pooled map or curve, with a `weight`: those on unseen samples, if it has
        any, and otherwise those of each single sample on the others."""
        if len(unseen := self.scores.dropna(subset="weight")):
            return unseen
        pairs = self.scores[self.scores["unseen"] & (self.scores["kind"] == "single")]
        return pairs.assign(weight=pairs["n"] / pairs["n"].sum())

    @property
    def pooled_title(self) -> str:
        return (
            "unseen samples, pooled"
            if self.scores["weight"].notna().any()
            else "single samples on each other"
        )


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
        self.shares_all = any(
            train == "all" and not model.holds_people_
            for (_, train), model in results.models.items()
        )
        self.applied = self.record["design"] == "apply"
        self.trainings = {training["name"]: training for training in self.record["training_sets"]}
        self.tests = [CV, *self.record["external"], *self.record["samples"], "holdout"]
        # With more, a figure of every training set on every test shows nothing.
        self.is_large = len(self.record["samples"]) + len(self.record["external"]) > MOST_SAMPLES
        self.headlines = results.headlines
        self._draw_brain = cache(partial(draw_brain, self.space))

    def brain(self, maps: int) -> Brain | None:
        return self._draw_brain(min(width for n, width in BRAIN_WIDTHS.items() if maps >= n))

    def of(self, table: str, model: ModelScores) -> pd.DataFrame:
        return self.tables[table][self.tables[table]["model"].to_numpy() == model.name]

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._place(self._results.scores)

    @cached_property
    def baselines(self) -> pd.DataFrame:
        table = self._results.baselines
        return self._place(table.assign(name=table["baseline"].replace(BASELINES)))

    @cached_property
    def models(self) -> list[ModelScores]:
        """The models that have any score, in the order of the answer."""
        by_parcel = set(self.tables["accuracy"].dropna(subset="parcel")["model"])
        return [
            ModelScores(name, name in by_parcel, scores)
            for name in dict.fromkeys([*self.headlines["model"], *self.record["models"]])
            if len(scores := self.scores[self.scores["model"] == name])
        ]

    def in_answer_order(self, table: pd.DataFrame) -> pd.DataFrame:
        ranks = {model.name: rank for rank, model in enumerate(self.models)}
        return table.sort_values("model", key=lambda names: names.map(ranks), kind="stable")

    @cached_property
    def untested(self) -> int:
        """Count those left out of the lead model's unseen samples, as a relative trained it."""
        lead = self.scores[self.scores["model"].isin(self.headlines["model"][:1])]
        return int(lead.dropna(subset="weight")["n_related"].sum())

    def by_parcel(self, table: str, column: str, model: ModelScores) -> pd.DataFrame:
        """Return a row for each parcel of the atlas and a column for each (train, test)."""
        rows = self.of(table, model)
        pairs = rows.groupby(["train", "test"], sort=False)
        values = np.full((len(self.space.parcels), pairs.ngroups), np.nan)
        values[pd.Index(self.space.parcels).get_indexer(rows["parcel"]), pairs.ngroup()] = rows[
            column
        ]
        return pd.DataFrame(values, list(self.space.parcels), pairs.size().index, copy=False)

    def title(self, test: str) -> str:
        return (
            f"{test} (external)"
            if test in self.record["external"] and not self.applied
            else title_of(test)
        )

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
            title=table["test"].map(self.title),
            row=table["train"].where(kind != "leave-one-out", shared),
            column=table["test"].map(ranks["test"]).fillna(len(self.tests)),
        )
