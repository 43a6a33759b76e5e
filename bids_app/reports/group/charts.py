"""Figures with ordinary axes."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bids_app.reports.drawing import figures
from bids_app.reports.drawing.figures import (
    BLUE,
    COLOURS,
    ORANGE,
    QUIET,
    RULE,
    panels,
    text_width,
    wrap,
)
from bids_app.reports.drawing.grid import Cell, Grid
from bids_app.reports.group.cells import colour_scale
from bids_app.study.cohort.quality import FEWEST_TO_DESCRIBE

MARKERS = "osD^vP"
LEGEND_HEIGHT = 30


def forest(
    table: pd.DataFrame, label: str, null: float, titles: Sequence[str], factor: int
) -> list[Figure]:
    """Plot `value` from `ci_low` to `ci_high`, times `factor`, by `panel`, `row` and `series`.

    Rows that are `hollow` get an open marker. `titles` puts the panels in order.
    """
    rows, series = (list(table[key].unique()) for key in ("row", "series"))
    names = [wrap(row, 150, lines=2) for row in rows]
    left = 20 + max(map(text_width, "\n".join(names).split("\n")))
    pitch = max(figures.text_height(names) + 6, 8 * len(series) + 8, 50 / len(rows))
    figure, plots = panels(titles, (96, 420), pitch * len(rows), left, LEGEND_HEIGHT)
    values = table[["value", "ci_low", "ci_high"]].astype(float)
    limits = (
        factor * (min(values.min().min(), null) - 0.03),
        factor * (max(values.max().max(), null) + 0.03),
    )
    for plot, title in zip(plots, titles, strict=True):
        for position, name in enumerate(series):
            own = table[(table["panel"] == title) & (table["series"] == name)]
            y = own["row"].map(rows.index) + (position - (len(series) - 1) / 2) * 8 / pitch
            colour, marker = _look(position)
            plot.hlines(y, factor * own["ci_low"], factor * own["ci_high"], colour, linewidth=1.2)
            faces = ["white" if hollow else colour for hollow in own["hollow"]]
            plot.scatter(
                factor * own["value"], y, 18, faces, marker=marker, edgecolors=colour, zorder=3
            )
        plot.axvline(factor * null, color=QUIET, linewidth=0.8, linestyle="--")
        plot.hlines(np.arange(len(rows)) - 0.5, *limits, RULE, linewidth=0.6)
        plot.set(xlim=limits, ylim=(len(rows) - 0.5, -0.5), yticks=[])
        plot.xaxis.set_major_locator(
            MaxNLocator(
                max(4, int(plot.bbox.width // 40)), steps=[1, 2, 2.5, 5, 10], integer=factor > 1
            )
        )
        plot.spines["left"].set_visible(False)
        if _starts_row(plot, plots):
            plot.set_yticks(range(len(rows)), names)
            plot.tick_params(axis="y", length=0)
            plot.set_xlabel(label, loc="left")
    _legend(figure, {name: _look(position) for position, name in enumerate(series)})
    return [figure]


def ages(people: pd.DataFrame, classes: list[str]) -> list[Figure]:
    """Mirror the classes' ages in each sample: everyone eligible, and over them those included."""
    people = people[people["eligible"].eq(True)].dropna(subset="age")
    people = (
        people.fillna({"label": "no label"})
        if len(classes) == 2
        else people.assign(label="everyone")
    )
    people = people[
        people.groupby(["sample", "label"])["age"].transform("size") >= FEWEST_TO_DESCRIBE
    ]
    if people.empty:
        return []
    samples = people.groupby("sample")
    figure, plots = panels(list(samples.groups), (170, 320), 130, top=LEGEND_HEIGHT)
    groups = {"no label": (QUIET, 1), "everyone": (BLUE, 1)}
    if len(classes) == 2:
        groups = {classes[0]: (ORANGE, 1), classes[1]: (BLUE, -1), "no label": (QUIET, 1)}
    for plot, (_, sample) in zip(plots, samples, strict=True):
        step = max(1, np.ceil(np.ptp(sample["age"]) / 20))
        # From and to round ages, which are nobody's own.
        low, high = 5 * (sample["age"].min() // 5), 5 * (sample["age"].max() // 5 + 1)
        bins = np.arange(low, high + step, step)
        for label, group in sample.groupby("label"):
            colour, sign = groups[str(label)]
            for shown, alpha in (
                (group, 0.3),
                (group[~group["status"].isin(["excluded", "unmatched"])], 1),
            ):
                heights = sign * _pooled_counts(shown["age"].to_numpy(), bins)
                plot.stairs(heights, bins, fill=True, color=colour, alpha=alpha, linewidth=0)
        plot.set_xlabel("Age (years)")
        plot.locator_params(nbins=5, integer=True)
        plot.yaxis.set_major_formatter(lambda count, _: f"{abs(count):g}")
        plot.set_ylabel("People" if _starts_row(plot, plots) else "")
    present = set(people["label"])
    _legend(figure, {name: (groups[name][0], "s") for name in groups if name in present})
    return [figure]


def _pooled_counts(ages: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Count people by bin, with neighbours sharing their mean until they hold enough to hide in."""
    counts = np.histogram(ages, bins)[0]
    heights, start = np.zeros(len(counts)), 0
    for end in range(1, len(counts) + 1):
        pooled, rest = counts[start:end].sum(), counts[end:].sum()
        if pooled >= FEWEST_TO_DESCRIBE and (rest >= FEWEST_TO_DESCRIBE or end == len(counts)):
            heights[start:end], start = pooled / (end - start), end
    return heights


def motion_correlations(qcfc: pd.DataFrame) -> list[Figure]:
    if qcfc.empty:
        return []
    samples = qcfc.groupby("sample")
    figure, plots = panels(list(samples.groups), (140, 240), 90, left=30)
    reach = qcfc["r"][qcfc["edges"] > 0].abs().max() + 0.05
    for plot, (_, bins) in zip(plots, samples, strict=True):
        plot.fill_between(bins["r"], bins["edges"], step="mid", color=BLUE, linewidth=0)
        plot.axvline(0, color=figures.INK, linewidth=0.8, linestyle="--")
        plot.set(xlim=(-reach, reach), ylim=(0, None), yticks=[], xlabel="QC-FC (r)")
        plot.locator_params(axis="x", nbins=4)
        plot.spines["left"].set_visible(False)
    return [figure]


def search_progress(search: pd.DataFrame) -> list[Figure]:
    if search.empty:
        return []
    trains = search.groupby("train", sort=False)
    figure, plots = panels(list(trains.groups), (230, 420), 150, top=LEGEND_HEIGHT)
    looks = {"linear": _look(0), "rbf": _look(1)}
    for plot, (_, steps) in zip(plots, trains, strict=True):
        for kernel, own in steps.groupby("kernel"):
            colour, marker = looks[str(kernel)]
            plot.scatter(own["step"], own["inner_auc"], 10, colour, marker=marker)
        plot.step(steps["step"], steps["inner_auc"].cummax(), QUIET, where="post", linewidth=1)
        plot.set(xlabel="Step", ylabel="Inner AUC (optimistic)" if _starts_row(plot, plots) else "")
        plot.locator_params(axis="x", integer=True)
    _legend(figure, looks)
    return [figure]


def voxel_pattern(image: nib.Nifti1Image, label: str) -> list[Figure]:
    """Cut a map at six heights, with the left of the brain on the left."""
    image = nib.as_closest_canonical(image)
    volume = image.get_fdata()
    if not volume.any():
        return []
    x, y, z = np.nonzero(volume)
    volume = np.ma.masked_equal(volume, 0)[x.min() : x.max() + 1, y.min() : y.max() + 1]
    scale = colour_scale(-1, 1, "RdBu_r")
    volume = volume / np.percentile(np.abs(volume.compressed()), 99.5)
    levels = np.unique(np.percentile(z, np.linspace(8, 92, 6)).astype(int))
    extent = nib.affines.voxel_sizes(image.affine) * volume.shape

    def paint(cell: Cell, level: int) -> None:
        cell.inset(4, 4, 4, 4).image(scale.to_rgba(volume[:, ::-1, level].T, bytes=True))
        cell.text(0.06, 0.94, "L", color=QUIET)
        cell.text(0.94, 0.94, "R", color=QUIET)

    heights = [f"z = {image.affine[2, 2] * level + image.affine[2, 3]:.0f}" for level in levels]
    grid = Grid([""], heights, {(0, column): level for column, level in enumerate(levels)})
    return grid.draw(paint, (150, 185), lambda width: width * extent[1] / extent[0], (scale, label))


def _look(position: int) -> tuple[str, str]:
    return COLOURS[position % len(COLOURS)], MARKERS[(position + position // 6) % len(MARKERS)]


def _starts_row(plot: Axes, plots: list[Axes]) -> bool:
    return bool(np.isclose(plot.get_position().x0, plots[0].get_position().x0))


def _legend(figure: Figure, looks: dict[str, tuple[str, str]]) -> None:
    handles = [Line2D([], [], color=look[0], marker=look[1], ls="") for look in looks.values()]
    room = figure.bbox.width / len(looks) - 36
    names = [wrap(name, room, lines=2) for name in looks]
    spacing = {"handletextpad": 0.1, "columnspacing": 0.8, "borderaxespad": 0}
    figure.legend(handles, names, loc="upper left", ncols=len(looks), **spacing)
