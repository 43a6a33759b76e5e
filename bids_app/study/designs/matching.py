"""Balancing the two classes of one sample."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

MAX_STANDARDIZED_DIFFERENCE = 0.1
CALIPER_IN_SD = 0.25  # for every numeric column but age
TIE_BREAK = 1e-6
NUDGED_SHARES = (0.5, 0.75, 1)  # of the ties, broken against the lean; the rest go with it
ROUNDING = 1e-9  # 22.1 - 20.1 is within a caliper of 2


def standardized_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Mean of `second` minus mean of `first`, over the pooled SD, for each column."""
    difference = second.mean(axis=0) - first.mean(axis=0)
    variances = [part.var(axis=0, ddof=min(1, len(part) - 1)) for part in (first, second)]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = difference / np.sqrt(np.mean(variances, axis=0))
    return np.where(np.abs(difference) < ROUNDING, 0.0, ratio)


def match(
    labels: np.ndarray, columns: pd.DataFrame, age_caliper: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (pairs, 2) positions: the most pairs within the calipers, then the closest.

    Text columns must be equal within a pair. Pairs within a caliper can still all lean one way,
    so pairs are then dropped until every standardized difference is under 0.1.
    """
    # Shuffled, so that among equally good partners the id does not decide.
    first, second = (rng.permutation(np.flatnonzero(labels == side)) for side in (False, True))
    cost = np.zeros((len(first), len(second)))
    allowed = np.ones(cost.shape, bool)
    numeric = columns.select_dtypes("number")
    for name, column in columns.items():
        if name in numeric:
            values = column.to_numpy(float)
            caliper = age_caliper if name == "age" else CALIPER_IN_SD * values.std()
        else:
            values, caliper = pd.factorize(column)[0], 0.0
        distance = np.abs(values[first, None] - values[second])
        allowed &= distance <= caliper + ROUNDING
        cost += distance / (caliper or 1)
    # One more pair outweighs any saving in distance, which is at most 1 per column and pair.
    cost[~allowed] = (min(cost.shape) + 1) * (columns.shape[1] + 1)
    values = numeric.to_numpy(float)

    def assign(cost: np.ndarray) -> np.ndarray:
        rows, partners = linear_sum_assignment(cost)
        return np.column_stack([first[rows], second[partners]])[allowed[rows, partners]]

    closest = assign(cost)
    outcomes = [_drop_leaning(closest, values)]
    if len(outcomes[0]) < len(closest):
        # With ages in whole years many assignments are equally close, and some lean less.
        lean = _lean(closest, values)
        nudge = TIE_BREAK * (lean[second] - lean[first, None]) * allowed / np.ptp(lean)
        for share in NUDGED_SHARES:
            signs = np.where(np.arange(len(first))[:, None] < share * len(first), 1, -1)
            outcomes.append(_drop_leaning(assign(cost + nudge * signs), values))
    return max(outcomes, key=len)


def _drop_leaning(pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    while len(pairs) and (lean := _lean(pairs, values)).any():
        pairs = np.delete(pairs, np.diff(lean[pairs]).argmax(), axis=0)
    return pairs


def _lean(pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The column that differs most, signed to be greater in the second class; 0 if none differs."""
    differences = standardized_difference(values[pairs[:, 0]], values[pairs[:, 1]])
    if np.abs(differences).max(initial=0) < MAX_STANDARDIZED_DIFFERENCE:
        return np.zeros(len(values))
    worst = np.abs(differences).argmax()
    return np.sign(differences[worst]) * values[:, worst]


def undersample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (pairs, 2) positions: all of the smaller class, and as many of the larger."""
    sides = [rng.permutation(np.flatnonzero(labels == side)) for side in (False, True)]
    size = min(len(side) for side in sides)
    return np.column_stack([side[:size] for side in sides])
