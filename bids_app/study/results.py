"""Everything that a study found. The report and the terminal only show it."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_app.formats.analysis import Record
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.estimator import Estimator
from bids_app.study.evaluation import CV
from bids_app.study.inference.comparisons import is_decisive
from bids_app.study.inference.intervals import above_chance
from bids_app.targets.choice import recorded_target
from bids_app.targets.target import Target

FEWEST_TO_QUOTE = 10  # a test on fewer people is pooled, but never quoted alone


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """A study's results.

    Attributes
    ----------
    record : what settings.json holds: the design, the training sets, the notes and the options.
    tables : every table of the manual's page on outputs, by name. One that does not apply is empty.
    space : what the features were.
    models : the fitted models that are saved, by (model, training set).
    patterns : the values of each pattern map, by the same.
    failures : a message for each person who could not be read, and each model that failed.
    """

    record: Record
    tables: dict[str, pd.DataFrame]
    space: FeatureSpace
    models: dict[tuple[str, str], Estimator] = field(default_factory=dict)
    patterns: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that the command writes. An earlier analysis in it is moved aside."""
        from bids_app.workflows.saving import save_results

        save_results(self, Path(folder).absolute())

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> Results:
        """Read a folder that `save` or any release of the command wrote."""
        from bids_app.workflows.saving import load_results

        return load_results(Path(folder))

    @cached_property
    def target(self) -> Target:
        return recorded_target(
            self.record["target"], self.record["classes"], self.record["target_type"]
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The summary. `seen` marks a test on new people from a sample that was trained on."""
        summary = self.tables["summary"].astype({"n_outside_range": float})
        # A saved model does not say whom it saw, so its tests are neither seen nor unseen.
        return summary.assign(
            seen=summary["unseen"].eq(False) & ~summary["test"].isin([CV, "holdout"]),
            unseen=summary["unseen"].eq(True),
            above_chance=summary["above_chance"].eq(True),
        )

    @cached_property
    def headlines(self) -> pd.DataFrame:
        """A row for each model: its pooled score, or without one, that within its own samples.

        Pooled ones come first, and then models of the whole brain before those of parcels.
        """
        scores, rows = self.scores.dropna(subset="score"), []
        pooled = self.tables["generalization"].dropna(subset="score").set_index("model")
        for model, own in scores.groupby("model", sort=False):
            by_parcel = own["top10_accuracy"].notna().any()
            if model in pooled.index:
                row = {**own.dropna(subset="weight").iloc[0], **pooled.loc[model]}
            elif len(own := own[own["test"].isin([CV, "holdout"])]):
                widest = max(own.to_dict("records"), key=self._breadth)
                row = widest | {"samples": 0, "auc": np.nan if by_parcel else widest["mean_auc"]}
            else:
                continue
            rows.append(row | {"by_parcel": by_parcel})
        table = pd.DataFrame(rows).reindex(
            columns=[*scores.columns.union(pooled.columns), "by_parcel"]
        )
        return table.iloc[np.lexsort([table["by_parcel"].eq(True), table["samples"] == 0])]

    def _breadth(self, row: dict[str, Any]) -> tuple[bool, int, int]:
        training = next(one for one in self.record["training_sets"] if one["name"] == row["train"])
        return row["test"] != CV, len(training["samples"]), training["n"]

    @cached_property
    def baselines(self) -> pd.DataFrame:
        table = self.tables["baselines"].rename(columns={self.target.metric: "score"})
        return table.assign(above_chance=above_chance(table, self.target.chance))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The comparisons. `decisive` marks an unseen sample met by its largest compound."""
        table = self.tables["comparisons"]
        kinds = table["train"].map(self.kind)
        is_external = table["test"].isin(self.record["external"])
        decisive = map(is_decisive, kinds, is_external, strict=True)
        return table.assign(
            kind=kinds, decisive=np.fromiter(decisive, bool), unseen=table["unseen"].eq(True)
        )

    def kind(self, train: str) -> str:
        """Return a training set's kind, such as single or compound."""
        return next(
            (one["kind"] for one in self.record["training_sets"] if one["name"] == train), ""
        )
