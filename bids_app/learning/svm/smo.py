"""Sequential minimal optimisation (SMO), at one pass over the kernel's rows for each step."""

import numpy as np

from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.lanes import (
    WIDTH,
    if_greater,
    larger,
    largest,
    load,
    position_of_largest,
    spread,
    store,
)

N_VECTORS = 4  # rows of scratch space that `descend` needs

_LEAST_CURVATURE = 1e-12  # as in LIBSVM
_LEAST_SLOPE = 2e-4  # below this, rounding would send a step to and fro between duplicates
_ROUNDING = 1e-11
# Steps overshoot, and more so the longer a problem takes. Any factor under 2 still descends.
_FIRST_OVERSHOOT, _OVERSHOOT_PER_SWEEP, _LAST_OVERSHOOT = 1.1, 0.15, 1.5


@compiled
def descend(
    kernel: np.ndarray,
    people: np.ndarray,
    coefficients: np.ndarray,
    bounds: np.ndarray,
    residuals: np.ndarray,
    target_gap: float,
    steps_before: int,
    most_steps: int,
    vectors: np.ndarray,
) -> int:
    """Improve the coefficients of `people`, whose rows and columns `kernel` holds. Count the steps.

    A step raises coefficient i and lowers coefficient j by as much. It stops when no residual of
    a coefficient that can rise exceeds by `target_gap` that of one that can fall.

    As in LIBSVM, i has the largest residual and j gives the largest second-order gain. Here i is
    chosen one step early, so that a single pass applies a step and makes both choices.
    """
    n, width = len(people), kernel.shape[1]
    # The outputs' change is kept apart from the residuals, where float32 would round it away.
    change, rising, falling, diagonal = vectors[0], vectors[1], vectors[2], vectors[3]
    for k in range(n + -n % WIDTH):
        p = people[min(k, n - 1)]
        change[k] = 0
        rising[k] = residuals[p] if k < n and coefficients[p] < max(bounds[p], 0.0) else -np.inf
        falling[k] = residuals[p] if k < n and coefficients[p] > min(bounds[p], 0.0) else np.inf
        diagonal[k] = kernel[k, k] if k < n else 0
    i = j = upcoming = 0
    step, growth = 0.0, _OVERSHOOT_PER_SWEEP / len(bounds)
    for steps in range(most_steps):
        raised, lowered, i = i, j, upcoming
        rising_i, diagonal_i = rising[i], diagonal[i]
        residual = (
            rising_i - change[i] - (kernel[raised, i] - kernel[lowered, i]) * np.float32(step)
        )
        rising[i] = -np.inf
        top = spread(-np.inf)
        top_at = best = best_at = at = spread(0.0)
        for k in range(0, n, WIDTH):
            difference = load(kernel, raised * width + k) - load(kernel, lowered * width + k)
            moved = load(change, k) + difference * step
            store(change, k, moved)
            up = load(rising, k) - moved
            top_at, top = if_greater(up, top, at, top_at), larger(up, top)
            slopes = larger(moved - load(falling, k) + (residual - _LEAST_SLOPE), 0.0)
            curvatures = load(diagonal, k) + diagonal_i - load(kernel, i * width + k) * 2.0
            gains = slopes * slopes / larger(curvatures, _LEAST_CURVATURE)
            best_at, best = if_greater(gains, best, at, best_at), larger(gains, best)
            at = at + float(WIDTH)
        upcoming, j = position_of_largest(top, top_at), position_of_largest(best, best_at)
        rising[i] = rising_i
        slope = residual - (falling[j] - change[j])
        if slope < target_gap:
            depth = spread(-np.inf)
            for k in range(0, n, WIDTH):
                depth = larger(load(change, k) - load(falling, k), depth)
            if max(residual, largest(top)) + largest(depth) < target_gap:
                return steps
        if slope < _LEAST_SLOPE / 2 or i == j:
            step = 0.0
            continue

        p, q = people[i], people[j]
        ceiling, floor = max(bounds[p], 0.0), min(bounds[q], 0.0)
        overshoot = min(_FIRST_OVERSHOOT + (steps_before + steps) * growth, _LAST_OVERSHOOT)
        curvature = max(diagonal_i + diagonal[j] - 2.0 * kernel[i, j], _LEAST_CURVATURE)
        room = min(ceiling - coefficients[p], coefficients[q] - floor)
        step = min(overshoot * slope / curvature, room)
        coefficients[p] += step
        coefficients[q] -= step
        falling[i], rising[j] = rising_i, falling[j]
        if ceiling - coefficients[p] < _ROUNDING * (ceiling + step):
            coefficients[p], rising[i] = ceiling, -np.inf
        if coefficients[q] - floor < _ROUNDING * (step - floor):
            coefficients[q], falling[j] = floor, np.inf
    return most_steps
