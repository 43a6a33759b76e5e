"""The look that all of the group report's figures share, and the folder that they go to."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from bids_app.formats.files import write_text
from bids_app.reports.page import pieces

PAGE_WIDTH = 1150  # all sizes are in the page's pixels
DPI = 96
POINTS = 72 / DPI
FONT = 12
LINE = 14.5
ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
PIXELATED = "image-rendering:crisp-edges;image-rendering:pixelated"
INK, QUIET, RULE = "#1c2530", "#55616e", "#d9dee4"
# Okabe and Ito's colours, which people with any common colour blindness tell apart.
BLUE, ORANGE = "#0072b2", "#e69f00"
COLOURS = BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
STYLE = {
    "font.size": FONT * POINTS,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "text.color": INK,
    "text.parse_math": False,  # a $ in a sample's name is a $
    "svg.fonttype": "none",  # text stays editable, and the browser supplies any script
    "svg.hashsalt": "parcelwise",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": QUIET,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Picture:
    file: str  # relative to the page
    uri: str
    width: int


class Gallery:
    """Saves each figure for a manuscript, and hands it back for the page."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, name: str, figures: list[Figure]) -> list[Picture]:
        """A figure too wide for a page comes in parts, which are numbered."""
        pictures = []
        for part, figure in enumerate(figures, 1):
            suffix = f"_part-{part}" if len(figures) > 1 else ""
            path = self.folder / f"{name}{suffix}.svg"
            buffer = io.StringIO()
            figure.savefig(buffer, format="svg", metadata={"Date": None})
            # matplotlib embeds a picture at full resolution only with this, which makes it jagged.
            svg = buffer.getvalue().replace(PIXELATED, "")
            write_text(path, svg)
            # Base64 would make the brain pictures, which already are, a third larger again.
            uri = "data:image/svg+xml," + quote(svg, safe="/+=:;,() ")
            pictures.append(
                Picture(f"{self.folder.name}/{path.name}", uri, round(figure.bbox.width))
            )
        return pictures


@contextmanager
def open_gallery(folder: Path) -> Iterator[Gallery]:
    """Draw in the report's style, whatever the user's matplotlibrc says."""
    gallery = Gallery(folder)
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield gallery


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width / DPI, height / DPI), dpi=DPI)


def panels(
    titles: Sequence[str],
    widths: tuple[float, float],
    height: float,
    left: float = 60,
    top: float = 0,
) -> tuple[Figure, list[Axes]]:
    """Lay out titled plots in rows, within `widths`, with `left` and `top` pixels to spare.

    By hand, as matplotlib's layout engines draw everything twice more.
    """
    gap, below = 40, 48
    per_row = max(1, int((PAGE_WIDTH - left) // (widths[0] + gap)))
    rows = -(-len(titles) // per_row)
    per_row = -(-len(titles) // rows)
    size = min(widths[1], (PAGE_WIDTH - left) / per_row - gap), height
    titles = [wrap(title, size[0] + gap / 2, bold=True) for title in titles]
    above = 14 + text_height(titles)
    pitch = np.array([size[0] + gap, above + size[1] + below])
    whole = np.array([left - gap / 2 + 2, top]) + pitch * [per_row, rows]
    figure, axes = new_figure(*whole), []
    for position, title in enumerate(titles):
        row, column = divmod(position, per_row)
        corner = np.array([left, below]) + pitch * [column, rows - 1 - row]
        axes.append(figure.add_axes((*corner / whole, *size / whole)))
        axes[-1].set_title(title, y=1)
    return figure, axes


@cache
def text_width(text: str, bold: bool = False) -> float:
    font = FontProperties(size=FONT, weight="bold" if bold else "normal")
    return text_to_path.get_text_width_height_descent(_printable(text), font, ismath=False)[0]


def text_height(texts: Sequence[str]) -> float:
    return LINE * max(text.count("\n") + 1 for text in texts)


def wrap(text: str, width: float, lines: int = 3, bold: bool = False) -> str:
    """Break text to fit a width. What is too long loses its middle: names differ at the end."""

    def fits(line: str) -> bool:
        return text_width(line.strip(), bold) <= width

    broken = []
    for paragraph in text.split("\n"):
        broken.append("")
        for piece in pieces(_printable(paragraph)):
            for part in [piece] if fits(piece) else piece:
                if not fits(broken[-1] + part):
                    broken.append("")
                broken[-1] += part
    if len(broken) > lines:
        rest = "".join(broken[lines - 1 :])
        endings = (ELLIPSIS + rest[start:] for start in range(max(len(rest) - 60, 0), len(rest)))
        broken[lines - 1 :] = [next(filter(fits, endings), ELLIPSIS)]
    return "\n".join(line.strip() for line in broken)


def _printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
