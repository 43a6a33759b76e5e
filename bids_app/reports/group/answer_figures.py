"""The two figures of the answer: the unseen samples' forest plot, and the learning curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

from bids_app.reports.drawing.figures import (
    BLUE,
    INK,
    ORANGE,
    POINTS,
    QUIET,
    RULE,
    new_figure,
    text_width,
    wrap,
)
from bids_app.reports.group.layout import CV, Layout
from bids_app.reports.page import counted
from bids_app.study.inference.baselines import ALWAYS_TRIED
from bids_app.study.results import FEWEST_TO_QUOTE

PLOT_WIDTH, COUNT_WIDTH, NAME_WIDTH = 230, 52, 190
BAND = "#cfe5f3"


@dataclass(frozen=True)
class Line:
    name: str
    style: str = "heading"  # or sample, pooled, range or plain
    n: float = np.nan
    score: float = np.nan
    low: float = np.nan
    high: float = np.nan
    weight: float = 0.0

    @classmethod
    def of(cls, name: str, style: str, row: Any, weight: float = 0) -> Line:
        return cls(name, style, row.n, row.score, row.ci_low, row.ci_high, weight)


def forest(results: Layout) -> list[Figure]:
    lines = _lines(results)
    if not any(np.isfinite(line.score) for line in lines):
        return []
    metric, chance = results.metric, results.target.chance
    pitch, size = (22, 12) if len(lines) <= 22 else (13.5, 10.5)
    names = [
        wrap(line.name, 2.4 * NAME_WIDTH if line.style == "heading" else NAME_WIDTH, 1)
        for line in lines
    ]
    texts = [_numbers(line, results) for line in lines]
    left = (
        COUNT_WIDTH
        + 24
        + max(
            text_width(name, True)
            for name, line in zip(names, lines, strict=True)
            if line.style != "heading"
        )
    )
    width = left + PLOT_WIDTH + 16 + max(map(text_width, [*texts, "Score (95% CI)"]))
    top, bottom = 26, 46
    height = top + pitch * len(lines) + bottom
    figure = new_figure(width, height)
    plot = figure.add_axes(
        (left / width, bottom / height, PLOT_WIDTH / width, 1 - (top + bottom) / height)
    )
    values = [chance, *(value for line in lines for value in (line.score, line.low, line.high))]
    limits = metric.factor * np.array([np.nanmin(values) - 0.02, np.nanmax(values) + 0.02])
    plot.set(xlim=limits, ylim=(len(lines) - 0.5, -0.5), yticks=[], xlabel=metric.label)
    plot.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    plot.spines["left"].set_visible(False)
    plot.axvline(metric.factor * chance, color=QUIET, linewidth=0.8, linestyle="--")

    def write(x: float, row: float, text: str, **style: Any) -> None:
        y = 1 - (top + pitch * (row + 0.5)) / height
        figure.text(x / width, y, text, va="center", size=size * POINTS, **style)

    above = -0.5 - 12 / pitch
    write(left - 14, above, "People", ha="right", color=QUIET)
    write(left + PLOT_WIDTH + 10, above, "Score (95% CI)", color=QUIET)
    at_chance = left + PLOT_WIDTH * (metric.factor * chance - limits[0]) / np.ptp(limits)
    write(
        np.clip(at_chance, left + 20, left + PLOT_WIDTH - 20),
        above,
        "chance",
        ha="center",
        color=QUIET,
    )
    heaviest = max(line.weight for line in lines) or 1
    for row, (line, name, text) in enumerate(zip(lines, names, texts, strict=True)):
        score, low, high = metric.factor * np.array([line.score, line.low, line.high])
        if line.style == "heading":
            write(2, row, name, style="italic", color=QUIET, bbox={"color": "white", "pad": 0})
            continue
        write(10, row, name, weight="bold" if line.style == "pooled" else "normal")
        write(left - 14, row, "" if np.isnan(line.n) else f"{line.n:,.0f}", ha="right")
        write(left + PLOT_WIDTH + 10, row, text)
        if line.style == "pooled" and np.isfinite(low):
            plot.fill(
                [low, score, high, score], row + np.array([0, -0.36, 0, 0.36]), BLUE, linewidth=0
            )
        elif line.style == "range":
            plot.fill_betweenx(
                [row - 0.22, row + 0.22], low, high, facecolor=BAND, edgecolor=BLUE, linewidth=0.8
            )
        else:
            colour = QUIET if line.style == "plain" else INK
            plot.plot([low, high], [row, row], colour, linewidth=1)
            side = (
                pitch
                * POINTS
                * (0.2 + 0.3 * np.sqrt(line.weight / heaviest if line.weight else 0.3))
            )
            plot.plot(score, row, "s", color=colour, markersize=side, markeredgewidth=0)
    return [figure]


def _lines(results: Layout) -> list[Line]:
    """The lead model on each unseen sample, then every model's pooled score or own test."""
    headlines = results.headlines[results.headlines["n"] >= FEWEST_TO_QUOTE]
    pooled, lines = headlines[headlines["samples"] > 0], []
    for number, row in enumerate(pooled.itertuples()):
        tests = (
            results.scores[results.scores["model"] == row.model]
            .dropna(subset="weight")
            .sort_values("column")
        )
        where = (
            "new people"
            if results.applied
            else "unseen samples"
            if row.samples > 1
            else "an unseen sample"
        )
        lines.append(Line(f"{_model(row)}, on {where}"))
        if number == 0 or len(tests) <= 2:
            quoted = tests[tests["n"] >= FEWEST_TO_QUOTE]
            # Weights compare only within one model, so only the first model's size the squares.
            lines += [
                Line.of(test.title, "sample", test, 0 if number else test.weight)
                for test in quoted.itertuples()
            ]
            if len(few := tests.drop(quoted.index)):
                lines.append(
                    Line(
                        f"{counted(len(few), 'sample')} under {FEWEST_TO_QUOTE}",
                        "plain",
                        few["n"].sum(),
                    )
                )
        if row.samples > 1:
            lines.append(Line.of("Pooled", "pooled", row))
        if np.isfinite(row.new_low):
            lines.append(Line("At a new site", "range", low=row.new_low, high=row.new_high))
    if len(pooled) and pooled["samples"].max() > 1:
        return lines
    # With so little unseen, the scores on new people of the same samples matter too.
    own = results.scores[
        results.scores["test"].isin([CV, "holdout"]) & (results.scores["n"] >= FEWEST_TO_QUOTE)
    ]
    if len(own):
        train = results.featured(own["train"])
        own = own[own["train"] == train]
        test = "holdout" if "holdout" in set(own["test"]) else CV
        lines.append(
            Line(f"{'Held out from' if test != CV else 'Cross-validation within'} {train}")
        )
        rows = results.in_answer_order(own[own["test"] == test])
        lines += [Line.of(row.model, "sample", row) for row in rows.itertuples()]
        baselines = results.baselines
        baselines = baselines[(baselines["train"] == train) & (baselines["test"] == test)]
        if test == CV:
            # In matched people, a fold leans against the others, and so scores under chance.
            match = results.record["settings"]["match"] or ()
            matched = [ALWAYS_TRIED.get(name, name) for name in match]
            baselines = baselines[~baselines["baseline"].isin(matched)]
        lines += [Line.of(f"{row.name} alone", "plain", row) for row in baselines.itertuples()]
    return lines


def _model(row: Any) -> str:
    return f"The {row.model} model" + " (top 10% of parcels)" * row.by_parcel


def _numbers(line: Line, results: Layout) -> str:
    bare = results.metric.bare
    bounds = f"{bare(line.low)} to {bare(line.high)}" if np.isfinite(line.low) else ""
    if np.isnan(line.score):
        return bounds or "only pooled" * (line.style == "plain")
    return f"{bare(line.score)} ({bounds})" if bounds else bare(line.score)


def learning_curve(results: Layout) -> list[Figure]:
    curve, metric = results.tables["learning_curve"].dropna(subset="score"), results.metric
    if curve["n"].nunique() < 2:
        return []
    figure = new_figure(560, 300)
    plot = figure.add_axes(
        (0.12, 0.16, 0.85, 0.73), xscale="log", xlabel="People trained on", ylabel=metric.label
    )
    looks = {
        "mixed": (BLUE, "o", "from several samples"),
        "single": (ORANGE, "s", "from one sample"),
    }
    for source, own in curve.groupby("source"):
        colour, marker, label = looks[str(source)]
        values = metric.factor * own[["score", "ci_low", "ci_high"]].astype(float)
        plot.fill_between(
            own["n"], values["ci_low"], values["ci_high"], color=colour, alpha=0.15, linewidth=0
        )
        plot.plot(own["n"], values["score"], color=colour, marker=marker, markersize=4, label=label)
    plot.axhline(metric.factor * results.target.chance, color=QUIET, linewidth=0.8, linestyle="--")
    ticks = pd.Series(sorted(set(curve["n"])))
    plot.set_xticks(ticks[~(ticks.shift(-1) < 1.35 * ticks)])
    plot.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    plot.grid(axis="y", color=RULE, linewidth=0.6)
    figure.legend(loc="upper right", ncols=2)
    return [figure]
