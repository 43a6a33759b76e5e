"""What the cells of a grid can show: tiles, brains, overlap and ROC curves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cbook import boxplot_stats
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from bids_app.reports.drawing.brain import Brain
from bids_app.reports.drawing.figures import BLUE, INK, ORANGE, QUIET, RULE
from bids_app.reports.drawing.grid import Cell, Grid
from bids_app.reports.group.layout import CV
from bids_app.reports.page import number

CHANCE = 0.5  # the overlap of maps is only drawn for two classes
SMALL = 10.5
SEEN = "\N{DAGGER}"
Legend = tuple[ScalarMappable, str]


def train_by_test(scores: pd.DataFrame, content: Callable[[Any], Any]) -> Grid:
    """Place `content(score)` of each of a model's scores."""
    rows = list(scores["row"].unique())
    tests = list(scores.sort_values("column", kind="stable")["test"].unique())
    cells = {
        (rows.index(score.row), tests.index(score.test)): content(score)
        for score in scores.itertuples()
    }
    titles = dict(zip(scores["test"], scores["title"], strict=True))
    return Grid(rows, [titles[test] for test in tests], cells, "Trained on", "Tested on")


def seen_mark(score: Any) -> str:
    """Flag a test on new people from a sample that the training set draws on."""
    return SEEN if score.seen else ""


def colour_scale(low: float, high: float, colours: str = "viridis") -> ScalarMappable:
    return ScalarMappable(Normalize(low, high), colours)


def tiles(grid: Grid, legend: Legend, size: tuple[float, float] = (72, 42)) -> list[Figure]:
    """Cells are a value, its text and a second, smaller line."""

    def paint(cell: Cell, content: tuple[float, str, str]) -> None:
        value, text, remark = content
        colour = legend[0].to_rgba(np.array(value))
        ink = INK if np.dot(colour[:3], (0.3, 0.6, 0.1)) > 0.5 else "white"
        cell.inset(1, 1, 1, 1).box((0, 1), (0, 1), colour)
        cell.text(0.5, 0.64 if remark else 0.48, text, color=ink, weight="bold")
        cell.text(0.5, 0.26, remark, SMALL, color=ink)

    return grid.draw(paint, (size[0], size[0]), lambda _: size[1], legend)


def brains(grid: Grid, brain: Brain, legend: Legend) -> list[Figure]:
    """Cells are a value for each parcel, NaN to leave it grey, and a remark."""
    aspect = np.divide(*brain.view.shade.shape)

    def paint(cell: Cell, content: tuple[np.ndarray, str]) -> None:
        values, remark = content
        colours = legend[0].to_rgba(values)[:, :3]
        colours[np.isnan(values)] = np.nan
        cell.inset(6, 16, 6, cell.height - 16 - aspect * (cell.width - 12)).image(
            brain.paint(colours)
        )
        label = cell.inset(6, 2, 6, cell.height - 14)
        label.text(0, 0.5, "L", SMALL, ha="left", color=QUIET)
        label.text(0.5, 0.5, remark, SMALL)
        label.text(1, 0.5, "R", SMALL, ha="right", color=QUIET)

    widest = 360 if len(grid.rows) <= 2 else 210
    return grid.draw(paint, (138, widest), lambda width: 26 + aspect * (width - 12), legend)


def overlaps(grid: Grid, accuracies: np.ndarray) -> list[Figure]:
    """Cells are rows of dice.tsv, the parcels' cv and test accuracies, and a heading."""
    low = min(np.floor(10 * np.nanmin(accuracies)) / 10, 0.4)
    high = max(np.ceil(10 * np.nanmax(accuracies)) / 10, 0.7)

    def paint(cell: Cell, content: tuple[pd.DataFrame, dict[str, np.ndarray], str]) -> None:
        dice, spreads, heading = content
        cell.inset(0, 6, 0, cell.height - 20).text(0.5, 0.5, heading, weight="bold")
        _dice_bars(cell.inset(20, 28, 0.44 * cell.width, 24), dice)
        _boxes(cell.inset(0.6 * cell.width, 28, 30, 24), spreads, low, high)

    return grid.draw(paint, (190, 280), lambda width: 0.68 * width)


def _dice_bars(plot: Cell, dice: pd.DataFrame) -> None:
    edges = np.linspace(0, 1, len(dice) + 1)[:-1, None] + np.array([0, 0, 0.8, 0.8]) / len(dice)
    plot.fill(edges.ravel(), np.outer(dice["dice"], [0, 1, 1, 0]).ravel(), BLUE)
    plot.line([-0.02, -0.02, 1], [1, 0, 0])
    for value in (0, 1):
        plot.text(-0.06, value, str(value), SMALL, ha="right", color=QUIET)
    for x, threshold in ((0.06, dice["threshold"].min()), (0.92, dice["threshold"].max())):
        plot.text(x, -10 / plot.height, f"{threshold:.0%}", SMALL, color=QUIET)


def _boxes(plot: Cell, spreads: dict[str, np.ndarray], low: float, high: float) -> None:
    def y(accuracy: Any) -> Any:
        return (np.asarray(accuracy) - low) / (high - low)

    plot.line([0, 1, 1, 1], [y(CHANCE), y(CHANCE), 0, 1], RULE, zorder=0)
    for value in {low, CHANCE, high}:
        if value == CHANCE or abs(y(value) - y(CHANCE)) * plot.height > SMALL:
            plot.text(1.06, y(value), f"{100 * value:.0f}", SMALL, ha="left", color=QUIET)
    for name, values in spreads.items():
        x, colour = (0.25, "#b4bdc6") if name == CV else (0.72, ORANGE)
        box = boxplot_stats(values, whis=(0, 100))[0]
        plot.box((x - 0.17, x + 0.17), (y(box["q1"]), y(box["q3"])), colour)
        levels = [box[key] for key in ("whislo", "q1", "med", "med", "q3", "whishi")]
        across = x + np.array([0, 0, np.nan, -0.17, 0.17, np.nan, 0, 0])
        plot.line(across, np.insert(y(levels), [2, 4], np.nan), INK)
        plot.text(x, -10 / plot.height, name, SMALL, color=QUIET)


def roc_curves(grid: Grid) -> list[Figure]:
    """Cells are rows of roc.tsv and their score."""

    def paint(cell: Cell, content: tuple[pd.DataFrame, Any]) -> None:
        curve, score = content
        roomy = cell.width > 200
        plot = cell.inset(36, 20, 10, 40) if roomy else cell.inset(4, 18, 4, 4)
        plot.line([0, 0, 1, 1, 0, 1], [0, 1, 1, 0, 0, 1], RULE)
        plot.line(curve["false_positive_rate"], curve["true_positive_rate"], BLUE, linewidth=1.4)
        area = f"AUC {number(score.mean_auc)}{seen_mark(score)}"
        plot.text(0.5, 1.01, area, 12 if roomy else SMALL, va="bottom")
        if roomy:
            for x, y in ((0, -0.05), (1, -0.05), (-0.05, 1)):
                plot.text(x, y, str(int(max(x, y))), SMALL, color=QUIET)
            plot.text(0.5, -0.09, "False positive rate")
            plot.text(-0.09, 0.5, "True positive rate", rotation=90)

    is_small = max(len(grid.rows), len(grid.columns)) <= 2
    return grid.draw(paint, (72, 280 if is_small else 80), lambda width: width + 14)
