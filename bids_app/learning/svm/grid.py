"""The hyperparameters that a search chooses among."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bids_app.errors import InputError, UsageError

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]

DEFAULT_GRID: Grid = (
    {"kernel": ["linear"], "C": [0.01, 0.1, 1, 10]},
    {"kernel": ["rbf"], "gamma": [0.01, 0.1, 1], "C": [0.1, 1, 10, 100]},
)
_EXAMPLE = '[{"kernel": ["linear"], "C": [1, 10]}, {"kernel": ["rbf"], "gamma": [0.1], "C": [1]}]'


class Candidate(NamedTuple):
    kernel: str  # "linear" or "rbf"
    C: float
    gamma: float | None = None


def candidates(grid: Grid | None = None) -> list[Candidate]:
    """List a scikit-learn `param_grid` in the order that breaks ties: kernel, gamma, then C.

    >>> candidates({"kernel": "linear", "C": [1]})
    [Candidate(kernel='linear', C=1.0, gamma=None)]
    """
    blocks = DEFAULT_GRID if grid is None else [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(blocks, list | tuple) or not blocks:
        raise _bad_grid(f"expected a list of tables, got {grid!r}")
    return list(dict.fromkeys(candidate for block in blocks for candidate in _expand(block)))


def describe(grid: Grid | None) -> str:
    """Word a grid for the methods text."""
    choices, parts = candidates(grid), []
    for kernel in sorted({choice.kernel for choice in choices}):
        _, costs, gammas = zip(
            *(choice for choice in choices if choice.kernel == kernel), strict=True
        )
        values = "C: " + ", ".join(f"{C:g}" for C in dict.fromkeys(costs))
        if kernel == "rbf":
            values += "; gamma: " + ", ".join(f"{gamma:g}" for gamma in dict.fromkeys(gammas))
        parts.append(f"{kernel.replace('rbf', 'RBF')} kernels ({values})")
    return f"A grid search chose among {' and '.join(parts)}."


def to_table(choices: Sequence[Candidate]) -> np.ndarray:
    """Return (candidates, 2): C and gamma, which is 0 for the linear kernel."""
    return np.array([(choice.C, choice.gamma or 0.0) for choice in choices], dtype=np.float64)


def from_table(table: np.ndarray) -> list[Candidate]:
    """Undo `to_table`."""
    return [
        Candidate("rbf" if gamma else "linear", C, gamma or None) for C, gamma in table.tolist()
    ]


def _expand(block: Mapping[str, Any]) -> list[Candidate]:
    if not isinstance(block, Mapping):
        raise _bad_grid(f"expected a table of kernel, C and gamma, got {block!r}")
    if unknown := [key for key in block if key not in ("kernel", "C", "gamma")]:
        raise _bad_grid(f"unknown key {unknown[0]!r}; the keys are kernel, C and gamma")
    found = []
    for kernel in _values(block, "kernel"):
        if kernel not in ("linear", "rbf"):
            raise _bad_grid(f"kernel must be 'linear' or 'rbf', got {kernel!r}")
        gammas = _positive(block, "gamma") if kernel == "rbf" else [None]
        found += [Candidate(kernel, C, gamma) for gamma in gammas for C in _positive(block, "C")]
    return found


def _values(block: Mapping[str, Any], key: str) -> list[Any]:
    values = block.get(key, [])
    values = list(values) if isinstance(values, list | tuple | range | np.ndarray) else [values]
    if not values:
        raise _bad_grid(f"{dict(block)!r} gives no {key}")
    return values


def _positive(block: Mapping[str, Any], key: str) -> list[float]:
    values = _values(block, key)
    for value in values:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and 1e-20 <= value <= 1e20):  # what float32 can work with
            raise _bad_grid(f"{key} must be a number from 1e-20 to 1e20, got {value!r}")
    return [float(value) for value in values]


def _bad_grid(cause: str) -> InputError:
    return UsageError(f"Cannot use the grid: {cause}. Write it like {_EXAMPLE}.")
