"""The columns that hold head motion and head size, by the names that tools give them."""

import re
from collections.abc import Iterable

MEASURES = {
    "mean_fd": ("meanfd", "fdmean", "funcmeanfd", "meanframewisedisplacement", "avgfd"),
    "tiv": ("tiv", "etiv", "icv", "estimatedtotalintracranialvol", "intracranialvolume"),
}


def find_measure(columns: Iterable[str], measure: str) -> str | None:
    """Return the column with the first of a measure's names.

    >>> find_measure(["func_perc_fd", "func_mean_fd"], "mean_fd")
    'func_mean_fd'
    """
    by_name = {re.sub(r"[\W_]", "", column.casefold()): column for column in columns}
    return next((by_name[name] for name in MEASURES[measure] if name in by_name), None)
