"""The figures and tables of one kind of model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from bids_app.reports.drawing.figures import Gallery, Picture
from bids_app.reports.drawing.grid import Grid
from bids_app.reports.group import cells, charts, explorer
from bids_app.reports.group.cells import seen_mark, train_by_test
from bids_app.reports.group.layout import CV, Layout, ModelScores
from bids_app.reports.page import counted, number
from bids_app.study.inference.permutations import ALPHA
from bids_app.targets.classes import ROC_POINTS

MATRIX_COLUMNS = 18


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

    @cached_property
    def pooled_map(self) -> np.ndarray | None:
        return _pooled(self.accuracy, self.model.pooled)

    def pooled_maps(self) -> list[Picture]:
        if self.pooled_map is None:
            return []
        grid = Grid(
            [""],
            [self.model.pooled_title.capitalize()],
            {(0, 0): (self._factor * self.pooled_map, "")},
        )
        brain = self.results.brain(1)
        return (
            self._add(
                "pooled-map",
                cells.brains(grid, brain, (self._scale(self.pooled_map), self._metric.label)),
            )
            if brain
            else []
        )

    def parcel_data(self) -> str:
        limits = self._metric.colour_limits(self._shown_accuracy(), 99.5)
        return explorer.pairs_data(
            self.results,
            self.model,
            self.accuracy,
            self.pooled_map,
            self.significant,
            limits=limits,
        )

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A column of true-positive rates for each (train, test)."""
        roc = self.results.of("roc", self.model)
        roc = roc.assign(point=roc.groupby(["train", "test"]).cumcount())
        return roc.pivot(index="point", columns=["train", "test"], values="true_positive_rate")

    def curve_data(self) -> str:
        return explorer.pairs_data(self.results, self.model, self.curves, None)

    def pooled_roc(self) -> list[Picture]:
        tests = self.model.pooled
        if not self.results.target.is_binary or (rates := _pooled(self.curves, tests)) is None:
            return []
        curve = pd.DataFrame(
            {"false_positive_rate": np.append(0, ROC_POINTS), "true_positive_rate": rates}
        )
        score = SimpleNamespace(mean_auc=tests["mean_auc"] @ tests["weight"], seen=False)
        return self._add(
            "pooled-roc",
            cells.roc_curves(
                Grid([""], [self.model.pooled_title.capitalize()], {(0, 0): (curve, score)})
            ),
        )

    def by_sample(self) -> pd.DataFrame:
        """A row for each tested sample, and a column for each way of training."""
        scores = self.model.cells
        singles = scores[scores["kind"] == "single"]
        table = scores[(scores["kind"] != "single") & (scores["test"] != CV)].pivot(
            index="test", columns="row", values="score"
        )
        others = (
            singles[singles["test"] != CV].groupby("test")["score"].agg(["median", "min", "max"])
        )
        own = singles[singles["test"] == CV].set_index("train")["score"].rename("own")
        table = pd.concat([table, others, own], axis=1)
        table = table.reindex([test for test in self.results.tests if test in table.index])
        return table.assign(sample=table.index.map(self.results.title))

    def matrix(self) -> Iterator[tuple[list[str], list[tuple[str, list[tuple[str, str, bool]]]]]]:
        """Every score with its colour, in blocks of columns that fit a printed page."""
        scores = self.model.cells
        scale = self._scale(scores["score"], 99)
        colours = scale.to_rgba(self._factor * scores["score"].to_numpy(float), bytes=True)[:, :3]
        content = {
            (row.row, row.title): (
                f"{100 * row.score:z.0f}{seen_mark(row)}",
                bytes(colour).hex(),
                colour @ (0.3, 0.6, 0.1) < 128,
            )
            for row, colour in zip(scores.itertuples(), colours, strict=True)
        }
        tests = list(scores.sort_values("column", kind="stable")["title"].unique())
        for block in np.array_split(np.array(tests, object), -(-len(tests) // MATRIX_COLUMNS)):
            yield (
                list(block),
                [
                    (row, [content.get((row, test), ("", "", False)) for test in block])
                    for row in scores["row"].unique()
                ],
            )

    def scores(self) -> pd.DataFrame:
        """The summary, with the recalls of a model that has just one set of them."""
        scores = self.model.scores
        if self.results.is_large:
            scores = scores[scores["weight"].notna() | (scores["test"] == CV)]
        if self.model.by_parcel:
            return scores
        recalls = self.results.of("accuracy", self.model).set_index(["train", "test"])
        return scores.join(recalls.filter(regex="^recall_"), on=["train", "test"])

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
        if self.model.cells.empty:
            return []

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
        if len(set(names)) < 2 or self.model.cells.empty:
            return []
        if self.results.is_large:
            return [self._pooled_networks(names)] if self.pooled_map is not None else []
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

    def _pooled_networks(self, names: np.ndarray) -> list[Picture]:
        means = pd.Series(self.pooled_map).groupby(names, sort=False).mean().dropna()
        content = {
            (row, 0): (self._factor * value, self._metric.bare(value), "")
            for row, value in enumerate(means)
        }
        grid = Grid(list(means.index), ["Pooled"], content, "Network")
        return self._add(
            "networks", cells.tiles(grid, (self._scale(means), self._metric.label), (56, 22))
        )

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

    def columns(self) -> pd.DataFrame:
        """For a table of features: the pattern of the largest training set, strongest first."""
        rows = self.results.of("patterns", self.model)
        if not self.results.space.columns or rows.empty:
            return pd.DataFrame()
        rows = rows[rows["train"] == self.results.featured(rows["train"])]
        return rows.sort_values("strength", ascending=False).assign(
            relative=lambda own: own["mean"] / own["strength"].max()
        )

    def search(self) -> list[Picture]:
        return self._add("search", charts.search_progress(self.results.of("search", self.model)))

    def _scores_in(self, keys: pd.Index) -> pd.DataFrame:
        scores = self.model.cells
        return scores[scores.set_index(["train", "test"]).index.isin(keys)]

    def _brains(self, name: str, grid: Grid) -> list[Picture]:
        if not grid.cells or not (brain := self.results.brain(len(grid.cells))):
            return []
        # A few lucky parcels in a small test should not darken every other map.
        legend = (
            self._scale(self._shown_accuracy(), 99.5),
            f"{self._metric.label}, clipped at both ends",
        )
        return self._add(name, cells.brains(grid, brain, legend))

    def _shown_accuracy(self) -> np.ndarray:
        shown = self.model.cells if len(self.model.cells) else self.model.scores
        return self.accuracy[list(zip(shown["train"], shown["test"], strict=True))].to_numpy()

    def _scale(self, scores: Any, percentile: float = 100) -> Any:
        return cells.colour_scale(*self._metric.colour_limits(scores, percentile))

    def _add(self, name: str, figures: list[Any]) -> list[Picture]:
        return self._gallery.add(f"{self.model.name}_{name}", figures)


def _pooled(values: pd.DataFrame, tests: pd.DataFrame) -> np.ndarray | None:
    """Average the tests' columns by their weights, if there are several."""
    if len(tests) < 2:
        return None
    own = values[list(zip(tests["train"], tests["test"], strict=True))].to_numpy(float)
    weights = tests["weight"].to_numpy(float)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(own) @ weights / (np.isfinite(own) @ weights)
