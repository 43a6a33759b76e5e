"""How a target's scores are written and drawn: accuracies in percent, correlations as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bids_app.reports.page import counted, number
from bids_app.targets.target import Target

NO_BREAK = "\N{NO-BREAK SPACE}"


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
        return (
            number(value, self.spec)
            if self._in_percent
            else f"r{NO_BREAK}={NO_BREAK}{self.bare(value)}"
        )

    def bounds(self, low: float, high: float, sign: str = "") -> str:
        return f"[{self.bare(low, sign)},{NO_BREAK}{self.bare(high, sign)}]"

    def with_interval(self, row: Any) -> str:
        if pd.isna(row.ci_low):
            return f"{self.text(row.score)} [only {counted(row.n, 'person', 'people')}]"
        return f"{self.text(row.score)}{NO_BREAK}{self.bounds(row.ci_low, row.ci_high)}"

    def difference(self, row: Any) -> str:
        text = self.bare(row.difference, "+") + (" points" if self._in_percent else " in r")
        if pd.isna(row.ci_low):
            return text
        return f"{text}{NO_BREAK}{self.bounds(row.ci_low, row.ci_high, '+')}"

    def colour_limits(self, scores: Any, percentile: float = 100) -> tuple[float, float]:
        """From chance up, and never so short that a poor score looks bright."""
        chance, highest = self.target.chance, np.nanpercentile(scores, percentile)
        top = max(chance + 0.4 * (1 - chance), np.ceil(20 * highest) / 20)
        return self.factor * chance, self.factor * top

    @property
    def _in_percent(self) -> bool:
        return self.target.lowest == 0
