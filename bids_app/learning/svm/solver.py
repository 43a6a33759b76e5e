"""The C-SVM with balanced class weights, solved for one C after another.

A coefficient is a multiplier with its class's sign. It lies between 0 and its signed bound, and
all sum to 0. Outputs are coefficients @ kernel, for every column, so held-out people get theirs
too. A residual is the class's sign minus the output.
"""

import numpy as np

from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.matrices import add_rows, carve, gather
from bids_app.learning.svm.smo import N_VECTORS, descend

TOLERANCE = 1e-3  # LIBSVM's stopping rule and scikit-learn's default
WORKING_SHARE = 0.75  # a working set larger than this is not worth copying

_COARSE_GAP = 0.2  # by now it is clear who will stay at a bound
_SWEEPS_PER_ROUND = 50
_MOST_STEPS = 2_000_000_000  # minutes; C = 1e4 needs a hundredth of that


@compiled
def solve_path(
    kernel: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    buffer: np.ndarray,
    solutions: np.ndarray,
    decisions: np.ndarray,
    intercepts: np.ndarray,
) -> None:
    """Fill a row of coefficients, a row of decision values and an intercept for each ascending C.

    `kernel` is (training people, all people). An intercept is NaN if its fit did not converge.
    """
    n = len(kernel)
    weights, bounds, coefficients = np.empty(n), np.empty(n), np.empty(n)
    outputs = np.empty(kernel.shape[1])
    positives = 0
    for p in range(n):
        positives += signs[p] > 0
    for p in range(n):
        weights[p] = n / (2 * positives) if signs[p] > 0 else -n / (2 * (n - positives))
    for p in range(len(outputs)):
        outputs[p] = 0
    add_rows(kernel, weights, outputs)

    # Balanced weights allow everyone to be at their bound, which is optimal up to a known C.
    highest, lowest = -np.inf, np.inf
    for p in range(n):
        highest = max(highest, outputs[p] if signs[p] > 0 else -np.inf)
        lowest = min(lowest, np.inf if signs[p] > 0 else outputs[p])
    cost = min(costs[0], 2 / max(highest - lowest, 1e-300))
    for p in range(n):
        bounds[p] = coefficients[p] = cost * weights[p]
    for p in range(len(outputs)):
        outputs[p] *= cost

    for index, wanted in enumerate(costs):
        while True:  # climb by factors of ten, solving the rungs between only roughly
            rung = wanted
            while rung > 10.001 * cost:
                rung /= 10
            _warm_start(coefficients, bounds, outputs, weights, rung, rung / cost)
            cost = rung
            tolerance = TOLERANCE if cost == wanted else _COARSE_GAP
            intercept = _solve(kernel, coefficients, bounds, outputs, tolerance, buffer)
            if cost == wanted or np.isnan(intercept):
                break
        intercepts[index] = intercept
        for p in range(n):
            solutions[index, p] = coefficients[p]
        for p in range(decisions.shape[1]):
            decisions[index, p] = outputs[p] + intercept


@compiled
def _warm_start(
    coefficients: np.ndarray,
    bounds: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    cost: float,
    ratio: float,
) -> None:
    """Raise the bounds by `ratio` to those of `cost`, and scale the solution to suit."""
    at_bound, linear, quadratic = 0, 0.0, 1e-300
    for p in range(len(bounds)):
        at_bound += coefficients[p] == bounds[p]
        linear += abs(coefficients[p])
        quadratic += coefficients[p] * outputs[p]
    if at_bound > 0.7 * len(bounds):
        scale = ratio  # most will stay at their bound
    else:
        scale = min(ratio, max(1.0, linear / quadratic)) if at_bound else 1.0
    for p in range(len(bounds)):
        follows = scale == ratio and coefficients[p] == bounds[p]
        bounds[p] = cost * weights[p]
        coefficients[p] = bounds[p] if follows else coefficients[p] * scale
    for p in range(len(outputs)):
        outputs[p] *= scale


@compiled
def _solve(
    kernel: np.ndarray,
    coefficients: np.ndarray,
    bounds: np.ndarray,
    outputs: np.ndarray,
    tolerance: float,
    buffer: np.ndarray,
) -> float:
    """Run rounds of float32 SMO until the float64 outputs of everyone pass the stopping rule."""
    n = len(kernel)
    vectors, buffer = carve(buffer, N_VECTORS, n)
    residuals, changes, people = np.empty(n), np.empty(n), np.empty(n, dtype=np.uint32)
    steps = 0
    while steps < _MOST_STEPS:
        top, bottom = -np.inf, np.inf
        for p in range(n):
            residuals[p] = (1.0 if bounds[p] > 0 else -1.0) - outputs[p]
            top = max(top, residuals[p] if coefficients[p] < max(bounds[p], 0.0) else -np.inf)
            bottom = min(bottom, residuals[p] if coefficients[p] > min(bounds[p], 0.0) else np.inf)
        gap = top - bottom
        if not gap >= tolerance:
            return _intercept(coefficients, bounds, residuals, top, bottom)

        # Shrink to those who are off their bounds or might soon leave them.
        count, margin = 0, gap / 4 + 0.02
        for p in range(n):
            residuals[p] -= (top + bottom) / 2
            changes[p] = coefficients[p]
            people[count] = p
            may_rise = (coefficients[p] < max(bounds[p], 0.0)) & (residuals[p] > -margin)
            may_fall = (coefficients[p] > min(bounds[p], 0.0)) & (residuals[p] < margin)
            count += may_rise | may_fall
        target, block = 0.98 * tolerance, kernel
        if steps and count <= WORKING_SHARE * n:
            block, _ = carve(buffer, count, count)
            gather(kernel, people[:count], block)
        else:
            count = n
            for p in range(n):
                people[p] = p
            target = 0.98 * _COARSE_GAP if gap > _COARSE_GAP else target

        limit = _SWEEPS_PER_ROUND * n
        working = people[:count]
        steps += 100 + descend(
            block, working, coefficients, bounds, residuals, target, steps, limit, vectors
        )
        for p in range(n):
            changes[p] = coefficients[p] - changes[p]
        add_rows(kernel, changes, outputs)
    return np.nan


@compiled
def _intercept(
    coefficients: np.ndarray, bounds: np.ndarray, residuals: np.ndarray, top: float, bottom: float
) -> float:
    """Return LIBSVM's intercept: the mean residual of the coefficients between their bounds.

    Without any, every value from `top` to `bottom` is optimal. LIBSVM then takes the middle only
    if the two classes' bounds, as rounded, cancel exactly. Otherwise the heavier class keeps one
    coefficient a last bit under its bound, which puts the intercept at that class's end.
    """
    free, total, leading, trailing = 0, 0.0, 0.0, 0.0
    for p in range(len(bounds)):
        if coefficients[p] == bounds[p]:  # summed in two halves, each of which is exact
            half = np.float64(np.float32(bounds[p]))
            leading, trailing = leading + half, trailing + (bounds[p] - half)
        elif coefficients[p] != 0:
            free, total = free + 1, total + residuals[p]
    if free:
        return total / free
    excess = leading + trailing
    return bottom if excess > 0 else top if excess < 0 else (top + bottom) / 2
