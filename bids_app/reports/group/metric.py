"""How a target's scores are written and drawn: accuracies in percent, correlations as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bids_app.reports.page import number
from bids_app.targets.target import Target


@dataclass(frozen=True)
class Metric:
    target: Target

    @property
    def factor(self) -> int:
        """From a table's value to the one on an axis."""
        return 100 if self._in_percent else 1

    @property
    def label(self) -> str:
        title = self.target.title
        return title[0].upper() + title[1:] + (" (%)" if self._in_percent else "")

    @property
    def spec(self) -> str:
        return ".1%" if self._in_percent else ".2f"

    @property
    def chance(self) -> str:
        return number(self.target.chance, ".0%" if self._in_percent else "g")

    def bare(self, value: float, sign: str = "") -> str:
        """Without its unit, as in a figure."""
        return number(self.factor * value, sign + (".1f" if self._in_percent else ".2f"))

    def text(self, value: float) -> str:
        return number(value, self.spec) if self._in_percent else f"r = {self.bare(value)}"

    def named(self, value: float) -> str:
        return (
            f"a {self.target.title} of {self.text(value)}" if self._in_percent else self.text(value)
        )

    def span(self, low: float, high: float) -> str:
        if self._in_percent:
            return f"{100 * low:.0f} to {100 * high:.0f}%"
        return f"an r of {self.bare(low)} to {self.bare(high)}"

    def interval(self, low: float, high: float, sign: str = "") -> str:
        return "" if pd.isna(low) else f"95% CI {self.bare(low, sign)} to {self.bare(high, sign)}"

    def change(self, value: float, low: float, high: float) -> str:
        text, interval = (
            self.bare(value, "+") + " points" * self._in_percent,
            self.interval(low, high, "+"),
        )
        return f"{text} ({interval})" if interval else text

    def colour_limits(self, scores: Any, percentile: float = 100) -> tuple[float, float]:
        """From chance up, and never so short that a poor score looks bright."""
        chance, highest = self.target.chance, np.nanpercentile(scores, percentile)
        top = max(chance + 0.4 * (1 - chance), np.ceil(20 * highest) / 20)
        return self.factor * chance, self.factor * top

    @property
    def _in_percent(self) -> bool:
        return self.target.lowest == 0
