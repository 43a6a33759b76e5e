"""Figures laid out as a table, such as training sets by tests.

A study has hundreds of cells, and an Axes for each would take most of a minute. So one Axes
covers the figure, in pixels from the top left, and each cell draws on it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from bids_app.reports.drawing import figures
from bids_app.reports.drawing.figures import FONT, LINE, PAGE_WIDTH, POINTS, QUIET, text_width, wrap
from bids_app.reports.page import pieces

LABEL_WIDTHS = (112, 200)  # for rows with and without room for a second line
LONGEST_WORD = 110
LEGEND_WIDTH = 240


@dataclass(frozen=True)
class Cell:
    """A box to draw in. Positions are fractions of it, from its bottom left."""

    axes: Axes
    left: float
    top: float
    width: float
    height: float

    def inset(self, left: float, top: float, right: float, bottom: float) -> Cell:
        width, height = self.width - left - right, self.height - top - bottom
        return Cell(self.axes, self.left + left, self.top + top, width, height)

    def text(self, x: float, y: float, text: str, size: float = FONT, **style: Any) -> None:
        style = {"ha": "center", "va": "center", "size": size * POINTS, **style}
        self.axes.text(*self._pixels(x, y), text, **style)

    def line(self, x: Any, y: Any, colour: str = QUIET, **style: Any) -> None:
        style = {"linewidth": 0.8, "clip_on": False, **style}
        self.axes.add_artist(Line2D(*self._pixels(x, y), color=colour, **style))

    def fill(self, x: Any, y: Any, colour: Any) -> None:
        corners = np.column_stack(self._pixels(x, y))
        self.axes.add_artist(Polygon(corners, facecolor=colour, clip_on=False))

    def box(self, x: tuple[float, float], y: tuple[float, float], colour: Any) -> None:
        self.fill([x[0], x[1], x[1], x[0]], [y[0], y[0], y[1], y[1]], colour)

    def image(self, picture: np.ndarray) -> None:
        extent = (self.left, self.left + self.width, self.top + self.height, self.top)
        self.axes.imshow(picture, extent=extent, interpolation="none", aspect="auto")

    def _pixels(self, x: Any, y: Any) -> tuple[Any, Any]:
        return self.left + np.asarray(x) * self.width, self.top + (1 - np.asarray(y)) * self.height


@dataclass(frozen=True)
class Grid:
    """What goes where. A cell's content is handed to the function that draws it."""

    rows: Sequence[str]
    columns: Sequence[str]
    cells: Mapping[tuple[int, int], Any]
    row_title: str = ""
    column_title: str = ""

    def draw(
        self,
        paint: Callable[[Cell, Any], None],
        widths: tuple[float, float],
        height: Callable[[float], float],
        legend: tuple[ScalarMappable, str] | None = None,
    ) -> list[Figure]:
        """Make cells as wide as `widths` and the page allow, in several figures if need be."""
        if not self.cells:
            return []
        room = LABEL_WIDTHS[bool(height(widths[0]) < 2 * LINE)]
        labels = [wrap(row, room) for row in self.rows]
        left = 14 + max(map(text_width, [self.row_title, *"\n".join(labels).split("\n")]))
        words = [word.strip() for word in pieces(" ".join(self.columns).replace("\n", " "))]
        least = max(widths[0], min(8 + max(map(text_width, words), default=0), LONGEST_WORD))
        parts = -(-len(self.columns) // int((PAGE_WIDTH - left) // least))
        blocks = np.array_split(np.arange(len(self.columns)), parts)
        width = min(max(widths[1], least), (PAGE_WIDTH - left) / len(blocks[0]))
        size = width, max(height(width), figures.text_height(labels) + 4)
        return [self._block(block, labels, left, size, paint, legend) for block in blocks]

    def _block(
        self,
        columns: np.ndarray,
        labels: list[str],
        left: float,
        size: tuple[float, float],
        paint: Callable[[Cell, Any], None],
        legend: tuple[ScalarMappable, str] | None,
    ) -> Figure:
        headings = [wrap(self.columns[column], size[0] - 6, lines=4) for column in columns]
        rows = sorted({row for row, column in self.cells if column in columns})
        top = 8 + figures.text_height(headings) + 1.4 * LINE * bool(self.column_title)
        body = size[0] * len(columns), size[1] * len(rows)
        foot = max(LEGEND_WIDTH + 20, text_width(legend[1])) if legend else 0
        span = max(body[0], text_width(self.column_title, bold=True) + 4)
        width, height = left + max(span, foot) + 2, top + body[1] + (62 if legend else 4)
        figure = figures.new_figure(width, height)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        axes.text(left + span / 2, LINE, self.column_title, ha="center", weight="bold")
        axes.text(left - 6, top - 6, self.row_title, ha="right", va="bottom", color=QUIET)
        for across, heading in enumerate(headings):
            axes.text(left + (across + 0.5) * size[0], top - 6, heading, ha="center", va="bottom")
        for down, row in enumerate(rows):
            axes.text(left - 6, top + (down + 0.5) * size[1], labels[row], ha="right", va="center")
            for across, column in enumerate(columns):
                if (row, column) in self.cells:
                    cell = Cell(axes, left + across * size[0], top + down * size[1], *size)
                    paint(cell, self.cells[row, column])
        if legend:
            bar = figure.add_axes(
                ((left + 8) / width, 24 / height, LEGEND_WIDTH / width, 10 / height)
            )
            colorbar = figure.colorbar(legend[0], cax=bar, orientation="horizontal")
            colorbar.outline.set_visible(False)
            colorbar.locator = MaxNLocator(5, steps=[1, 2, 5, 10])
            axes.text(left, height - 40, legend[1], color=QUIET)
        return figure
