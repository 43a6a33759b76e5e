"""The group report, made from an analysis folder alone."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from bids_app.formats.analysis import read_analysis
from bids_app.reports import cells, charts, hyperparameters, methods, people
from bids_app.reports.figures import Gallery, Picture, open_gallery
from bids_app.reports.finding import state_finding
from bids_app.reports.grid import Grid
from bids_app.reports.model_view import ACCURACY, ModelView
from bids_app.reports.page import write_page
from bids_app.reports.results import CHANCE, CV, Results, title_of


def write_group_report(folder: Path) -> Path:
    """Write `report.html` and `figures/`, and return the page's path."""
    results = Results(read_analysis(folder))
    record, path = results.record, folder / "report.html"
    with open_gallery(folder / "figures") as gallery:
        write_page(
            path,
            "group.html",
            title=f"Predicting {record['target']}",
            folder=folder,
            results=results,
            record=record,
            tables=results.tables,
            finding=state_finding(results),
            notes=[people.anonymous(note) for note in record["notes"]],
            command=shlex.join(record["command"]),
            study=StudyView(results, gallery),
            views=[ModelView(results, model, gallery) for model in results.models],
            people=people,
            edge_notes=hyperparameters.edge_notes(results),
            title_of=title_of,
            fixed=methods.FIXED,
            describe_denoising=methods.describe_denoising,
        )
    return path


class StudyView:
    """The figures that belong to no one model. Each is saved as the template asks for it."""

    def __init__(self, results: Results, gallery: Gallery) -> None:
        self._results, self._gallery = results, gallery

    def overview(self) -> list[Picture]:
        scores = self._results.scores
        return self._accuracies("overview", scores.assign(series=scores.model, hollow=scores.seen))

    def baselines(self) -> list[Picture]:
        scores = self._results.baselines
        return self._accuracies("baselines", scores.assign(series=scores["name"], hollow=False))

    def comparisons(self) -> list[Picture]:
        """Each compound against the average single sample, and the compound against its subset."""
        table = self._results.comparisons
        mean, overall = table["scope"] == "mean", table["scope"] == "overall"
        kind, unseen = table["kind"], table["unseen"]
        panels = {
            "unseen samples: compound vs single": mean & table["decisive"] | overall,
            "seen samples: compound vs single": mean & (kind == "compound") & ~unseen,
            "compound-matched vs single": mean & (kind == "compound-matched"),
            "compound vs compound-matched": table["reference"] == "compound-matched",
        }
        table = table.assign(
            value=table["difference"],
            panel=np.select(list(panels.values()), list(panels), ""),
            row=table["test"].fillna("all unseen samples"),
            series=table["model"],
            hollow=~unseen,
        )
        table = table[table["panel"] != ""].sort_values("test", kind="stable")
        titles = [title for title, rows in panels.items() if rows.any()]
        figures = charts.forest(table, "Difference (points)", 0, titles) if titles else []
        return self._gallery.add("comparisons", figures)

    def ages(self) -> list[Picture]:
        everyone, classes = self._results.tables["participants"], self._results.record["classes"]
        return self._gallery.add("ages", charts.ages(everyone, classes))

    def motion(self) -> list[Picture]:
        return self._gallery.add("qcfc", charts.motion_correlations(self._results.tables["qcfc"]))

    def coverage(self) -> list[Picture]:
        lacking = 100 * self._results.tables["parcels"]["missing_fraction"].to_numpy(float)
        if not lacking.any() or not (brain := self._results.brain(1)):
            return []
        grid = Grid([""], [""], {(0, 0): (np.where(lacking > 0, lacking, np.nan), "")})
        legend = cells.colour_scale(0, lacking.max(), "plasma_r"), "People who lack the parcel (%)"
        return self._gallery.add("coverage", cells.brains(grid, brain, legend))

    def hyperparameters(self) -> list[Picture]:
        return self._gallery.add("hyperparameters", hyperparameters.choices_figure(self._results))

    def _accuracies(self, name: str, scores: pd.DataFrame) -> list[Picture]:
        scores = scores.dropna(subset="row")
        if scores.empty:
            return []
        tests = scores.sort_values("column")["test"].unique()
        titles = [title_of(test) if test in (CV, "holdout") else f"on {test}" for test in tests]
        panel = scores["test"].map(dict(zip(tests, titles, strict=True)))
        table = scores.assign(value=scores["accuracy"], panel=panel)
        return self._gallery.add(name, charts.forest(table, ACCURACY, CHANCE, titles))
