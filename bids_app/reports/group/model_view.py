"""The figures and tables of one kind of model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from bids_app.reports.drawing.figures import Gallery, Picture
from bids_app.reports.drawing.grid import Grid
from bids_app.reports.group import cells, charts
from bids_app.reports.group.cells import seen_mark, train_by_test
from bids_app.reports.group.layout import CV, Layout, ModelScores, title_of
from bids_app.reports.page import counted, number
from bids_app.study.inference.permutations import ALPHA


class ModelView:
    """Each method that returns pictures also saves them. An empty list is nothing to show."""

    def __init__(self, results: Layout, model: ModelScores, gallery: Gallery) -> None:
        self.results, self.model, self._gallery = results, model, gallery
        self._metric, self._factor = results.metric, results.metric.factor

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        return self.results.by_parcel("accuracy", self.results.target.metric, self.model)

    @cached_property
    def significant(self) -> pd.DataFrame:
        """Has a column only where there was a permutation test."""
        return self.results.by_parcel("significance", "p_fwe", self.model) < ALPHA

    def scores(self) -> pd.DataFrame:
        """The summary, with the recalls of a model that has just one pair of them."""
        if self.model.by_parcel:
            return self.model.scores
        recalls = self.results.of("accuracy", self.model).set_index(["train", "test"])
        return self.model.scores.join(recalls.filter(regex="^recall_"), on=["train", "test"])

    def maps(self) -> list[Picture]:
        def content(score: Any) -> tuple[np.ndarray, str]:
            return self._factor * self.accuracy[score.train, score.test].to_numpy(), seen_mark(
                score
            )

        return self._brains("accuracy-maps", train_by_test(self.model.cells, content))

    def significant_counts(self) -> list[Picture]:
        counts = self.significant.sum()
        if not counts.any():
            return []

        def content(score: Any) -> tuple[float, str, str]:
            count = counts[score.train, score.test]
            return count, f"{count}{seen_mark(score)}", ""

        grid = train_by_test(self._scores_in(counts.index), content)
        legend = cells.colour_scale(0, max(counts.max(), 5), "Blues"), "Significant parcels"
        return self._add("significant-parcels", cells.tiles(grid, legend, (72, 32)))

    def significant_maps(self) -> list[Picture]:
        """Only the maps that have a significant parcel."""

        def content(score: Any) -> tuple[np.ndarray, str]:
            key = score.train, score.test
            values = self._factor * self.accuracy[key].where(self.significant[key]).to_numpy()
            return values, counted(self.significant[key].sum(), "parcel") + seen_mark(score)

        scores = self._scores_in(self.significant.columns[self.significant.any()])
        return self._brains("significance-maps", train_by_test(scores, content))

    def tiles(self, optimistic: bool = False) -> list[Picture]:
        def content(score: Any) -> tuple[float, str, str]:
            value, bare = score.top10_optimistic if optimistic else score.score, self._metric.bare
            interval = f"{bare(score.ci_low)} to {bare(score.ci_high)}"
            remark = "" if optimistic or np.isnan(score.ci_low) else interval
            return self._factor * value, bare(value) + seen_mark(score), remark

        grid = train_by_test(self.model.cells, content)
        name, label = "accuracy", f"{self._metric.label}, 95% CI"
        if self.model.by_parcel:
            name, label = "top10", f"Top 10% in training: {label}"
        if optimistic:
            name, label = "top10-optimistic", "OPTIMISTIC: top 10% on the test itself"
            grid = replace(grid, column_title="Optimistic: chosen and tested on")
        scale = self._scale(self.model.cells[["score", "top10_optimistic"]].astype(float))
        return self._add(name, cells.tiles(grid, (scale, label), (82, 42)))

    def overlap(self) -> list[Picture]:
        scores = self.model.cells.dropna(subset="wmdice")
        if scores.empty:
            return []
        dice = self.results.of("dice", self.model).groupby(["train", "test"])

        def content(score: Any) -> tuple[pd.DataFrame, dict[str, np.ndarray], str]:
            keys = {CV: (score.train, CV), "test": (score.train, score.test)}
            spreads = {
                name: self.accuracy[key].dropna().to_numpy()
                for name, key in keys.items()
                if key in self.accuracy
            }
            heading = f"wmDice {number(score.wmdice)}{seen_mark(score)}"
            return dice.get_group(keys["test"]), spreads, heading

        grid = train_by_test(scores, content)
        return self._add("dice", cells.overlaps(grid, self.accuracy.to_numpy()))

    def networks(self) -> list[list[Picture]]:
        """Mean accuracy by network and training set: in cross-validation, and over the tests."""
        names = np.array([name or "Other" for name in self.results.space.networks])
        means = self.accuracy.groupby(names, sort=False).mean().dropna(how="all")
        if len(set(names)) < 2:
            return []
        legend = self._scale(means), f"{self._metric.label}, mean over parcels"
        pictures = []
        for tested, scores in self.model.cells.groupby(self.model.cells["test"] != CV):
            rows = scores.groupby("row", sort=False)
            table = np.column_stack(
                [means[list(zip(own.train, own.test, strict=True))].mean(axis=1) for _, own in rows]
            )
            content = {
                (row, column): (self._factor * value, self._metric.bare(value), "")
                for (row, column), value in np.ndenumerate(table)
            }
            name, title = ("tests", "On tests") if tested else (CV, "In cross-validation")
            grid = Grid(
                list(means.index),
                [row for row, _ in rows],
                content,
                "Network",
                f"{title}, trained on",
            )
            pictures.append(self._add(f"networks-{name}", cells.tiles(grid, legend, (56, 22))))
        return pictures

    def parcel_tables(self) -> Iterator[tuple[str, list[str], list[tuple[Any, list[Any]]]]]:
        """For each training set: its tests, and each parcel's accuracy and significance in them."""
        parcels = self.results.tables["parcels"].fillna({"network": ""})
        featured = self.results.featured(self.model.scores["train"])
        groups = self.model.scores.groupby("train", sort=False)
        for train, scores in sorted(groups, key=lambda group: group[0] != featured):
            keys = [(train, test) for test in scores["test"]]
            values = self.accuracy[keys].to_numpy()
            flags = self.significant.reindex(columns=keys, fill_value=False).to_numpy()
            rows = [
                (parcel, list(zip(values[row], flags[row], strict=True)))
                for row, parcel in enumerate(parcels.to_dict("records"))
                if not np.isnan(values[row]).all()
            ]
            yield train, [title_of(s.test) + seen_mark(s) for s in scores.itertuples()], rows

    def roc(self) -> list[Picture]:
        if not self.results.target.is_binary:
            return []
        curves = self.results.of("roc", self.model).groupby(["train", "test"])
        grid = train_by_test(self.model.cells, lambda s: (curves.get_group((s.train, s.test)), s))
        return self._add("roc", cells.roc_curves(grid))

    def pattern(self) -> list[Picture]:
        """What drives the model of the largest training set."""
        patterns = {
            train: own
            for (name, train), own in self.results.patterns.items()
            if name == self.model.name
        }
        space = self.results.space
        if not patterns or space.image is None:
            return []
        train, target = self.results.featured(pd.Series(list(patterns))), self.results.target
        if brain := self.results.brain(1):
            strength = patterns[train]
            strength = strength / (strength.max() or 1)
            scale = cells.colour_scale(strength.min() - 1e-6, 1, "magma")
            grid = Grid([train], [""], {(0, 0): (strength, "")}, "Trained on")
            legend = scale, "Pattern strength, relative to the greatest"
            return self._add("pattern", cells.brains(grid, brain, legend))
        image = nib.Nifti1Image(
            space.rules.paint(space, space.image, patterns[train]), space.affine
        )
        sign = (
            "its size, over the classes"
            if target.classes
            else f"positive where it rises with {target.name}"
        )
        sign = f"positive where {target.classes[1]} has more" if target.is_binary else sign
        label = f"Pattern of {train} (relative): {sign}"
        return self._add("pattern", charts.voxel_pattern(image, label))

    def search(self) -> list[Picture]:
        return self._add("search", charts.search_progress(self.results.of("search", self.model)))

    def _scores_in(self, keys: pd.Index) -> pd.DataFrame:
        scores = self.model.cells
        return scores[scores.set_index(["train", "test"]).index.isin(keys)]

    def _brains(self, name: str, grid: Grid) -> list[Picture]:
        if not grid.cells or not (brain := self.results.brain(len(grid.cells))):
            return []
        # A few lucky parcels in a small test should not darken every other map.
        legend = self._scale(self.accuracy, 99.5), f"{self._metric.label}, clipped at both ends"
        return self._add(name, cells.brains(grid, brain, legend))

    def _scale(self, scores: Any, percentile: float = 100) -> Any:
        return cells.colour_scale(*self._metric.colour_limits(scores, percentile))

    def _add(self, name: str, figures: list[Any]) -> list[Picture]:
        return self._gallery.add(f"{self.model.name}_{name}", figures)
