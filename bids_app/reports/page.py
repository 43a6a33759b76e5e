"""Filling the templates. Whatever they are given is escaped, so users' text stays text."""

import base64
import math
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bids_app import __version__
from bids_app.formats.files import write_text

UNKNOWN = "n/a"


def write_page(path: Path, template: str, **content: Any) -> None:
    write_text(path, _environment().get_template(template).render(version=__version__, **content))


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def number(value: float | None, spec: str = ".2f") -> str:
    """Format a number that may be missing.

    >>> number(-0.25, "+.1%"), number(float("nan"))
    ('\N{MINUS SIGN}25.0%', 'n/a')
    """
    if value is None or math.isnan(value):
        return UNKNOWN
    text = format(value, spec)
    return text.replace("-", "\N{MINUS SIGN}", 1) if text.startswith("-") else text


def percent(value: float | None) -> str:
    return number(value, ".1%")


def listing(items: Iterable[str]) -> str:
    """Join words as a sentence does.

    >>> listing("abc")
    'a, b and c'
    """
    words = list(items)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,.0f} {singular if count == 1 else plural or singular + 's'}"


def pieces(name: str) -> list[str]:
    """Split a name where a line may break.

    >>> pieces("OldTown_a wave-2")
    ['Old', 'Town_', 'a ', 'wave-', '2']
    """
    return re.split(r"(?<=[ _-])(?=.)|(?<=\w[a-z]{2})(?=[A-Z][a-z])", name)


def phrases(text: str) -> list[str]:
    """Split prose so that every second part is one that no line should break.

    >>> phrases("See --mem-mb (p < 0.001).")
    ['See ', '--mem-mb', ' (', 'p < 0.001', ').']
    """
    return re.split(r"(--[a-z-]+|\b[pr] [<=] \N{MINUS SIGN}?\d\.\d+)", text)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bids_app.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    for helper in (number, percent, listing, counted, pieces, phrases):
        environment.filters[helper.__name__] = helper
    return environment


def places(centres: np.ndarray) -> list[str]:
    """Word (parcels, 3) coordinates to the millimetre. An unknown one is empty."""
    rounded = (
        ",\N{NO-BREAK SPACE}".join(number(value, "z.0f") for value in point) for point in centres
    )
    return [
        text if is_known else ""
        for text, is_known in zip(rounded, np.isfinite(centres[:, 0]), strict=True)
    ]
