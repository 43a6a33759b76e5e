"""The group report, made from `Results` alone."""

import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bids_app.features.connectome import denoising
from bids_app.reports.drawing.figures import Gallery, Picture, open_gallery
from bids_app.reports.drawing.grid import Grid
from bids_app.reports.group import answer_figures, cells, charts, explorer, hyperparameters, people
from bids_app.reports.group.answer import CONFOUNDS, Answer
from bids_app.reports.group.comparisons import compound_sentences
from bids_app.reports.group.layout import CV, Layout, title_of
from bids_app.reports.group.model_view import ModelView
from bids_app.reports.page import listing, write_page
from bids_app.study.designs import matching
from bids_app.study.inference import beyond, intervals, permutations
from bids_app.study.results import FEWEST_TO_QUOTE, Results

FIXED = {
    "test_permutations": permutations.TEST_PERMUTATIONS,
    "beyond_permutations": beyond.PERMUTATIONS,
    "high_mean_fd": people.HIGH_MEAN_FD,
    "many_missing": people.MANY_MISSING,
    "fewest_to_quote": FEWEST_TO_QUOTE,
    "max_difference": matching.MAX_STANDARDIZED_DIFFERENCE,
    "cv_variance_factor": intervals.CV_VARIANCE_FACTOR,
    "top_parcels_factor": intervals.TOP_PARCELS_CV_VARIANCE_FACTOR,
}
WORDS = {
    "white_matter": "white-matter",
    "csf": "CSF",
    denoising.GLOBAL_SIGNAL: "global",
    denoising.DISPLACEMENT: "framewise displacement (mm)",
    "std_dvars": "standardized DVARS",
}


def write_group_report(found: Results, folder: Path) -> None:
    """Write `report.html` and `figures/`, and `people.html`, which alone names anybody."""
    results = Layout(found)
    record, path = results.record, folder / "report.html"
    with open_gallery(folder / "figures") as gallery:
        write_page(
            path,
            "group.html",
            title=f"Predicting {record['target']}",
            results=results,
            record=record,
            metric=results.metric,
            tables=results.tables,
            answer=Answer(found),
            compound_sentences=compound_sentences(results),
            atlas_data=partial(explorer.atlas_data, results),
            notes=[people.anonymous(note) for note in record["notes"]],
            command=shlex.join(record["command"]),
            study=StudyView(results, gallery),
            views=[ModelView(results, model, gallery) for model in results.models],
            people=people,
            edge_notes=hyperparameters.edge_notes(results),
            title_of=title_of,
            fixed=FIXED,
            describe_denoising=describe_denoising,
        )
    write_page(
        folder / "people.html",
        "people.html",
        title="People to look at",
        rows=people.listed_rows(results, folder),
        fixed=FIXED,
    )


class StudyView:
    """The parts that belong to no one model. A figure is saved as the template asks for it."""

    def __init__(self, results: Layout, gallery: Gallery) -> None:
        self._results, self._gallery = results, gallery

    def forest(self) -> list[Picture]:
        return self._gallery.add("new-site", answer_figures.forest(self._results))

    def learning_curve(self) -> list[Picture]:
        return self._gallery.add("learning-curve", answer_figures.learning_curve(self._results))

    def confound_rows(self) -> pd.DataFrame:
        """With two classes, each row is turned towards the one that has more of the confound."""
        table, target = self._results.tables["confounds"], self._results.target
        rows = self._results.in_answer_order(table[table["test"].isna()])
        rows = rows.replace({"confound": CONFOUNDS})
        if not target.is_binary:
            return rows
        in_first = rows["auc"] < 0.5
        higher = in_first.map({True: target.classes[0], False: target.classes[1]})
        return rows.assign(
            higher=higher.where(rows["auc"].notna()),
            auc=rows["auc"].mask(in_first, 1 - rows["auc"]),
            r_prediction=rows["r_prediction"].mask(in_first, -rows["r_prediction"]),
        )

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
        table = table[(table["panel"] != "") & (table["n"] >= FEWEST_TO_QUOTE)].sort_values(
            "test", kind="stable"
        )
        titles = [title for title in panels if any(table["panel"] == title)]
        factor = self._results.metric.factor
        figures = (
            charts.forest(
                table, f"Difference ({'points' if factor > 1 else 'r'})", 0, titles, factor
            )
            if titles
            else []
        )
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
        scores = scores[scores["n"] >= FEWEST_TO_QUOTE].dropna(subset="row")
        if scores.empty:
            return []
        tests = scores.sort_values("column")["test"].unique()
        titles = [
            title_of(test) if test in (CV, "holdout") else f"on {self._results.title(test)}"
            for test in tests
        ]
        panel = scores["test"].map(dict(zip(tests, titles, strict=True)))
        table = scores.assign(value=scores["score"], panel=panel)
        metric = self._results.metric
        return self._gallery.add(
            name, charts.forest(table, metric.label, metric.target.chance, titles, metric.factor)
        )


def describe_denoising(name: str) -> str:
    """Say what a strategy did, or name it if it was another tool's.

    >>> describe_denoising("wm-csf")
    'the mean white-matter and CSF signals were regressed out'
    """
    if (strategy := denoising.STRATEGIES.get(name)) is None:
        return f"the denoising was recorded as “{name}”"
    regressors = []
    if strategy.motion:
        regressors += ["24 motion terms", "cosine drifts"]
    if strategy.compcor:
        regressors.append(f"up to {denoising.COMPCOR_COMPONENTS} aCompCor components")
    if strategy.means:
        regressors.append(f"the mean {listing(WORDS[mean] for mean in strategy.means)} signals")
    text = f"{listing(regressors) or 'no nuisance signals'} were regressed out"
    if strategy.censor:
        limits = [f"{WORDS[key]} over {limit}" for key, limit in denoising.CENSOR_ABOVE.items()]
        text += f", after censoring volumes with {' or '.join(limits)}"
    return text
