"""Dense float32 matrices with rows padded to whole vectors, and the basis of the confounds."""

import numpy as np

from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.lanes import WIDTH


def aligned_buffer(size: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line."""
    buffer = np.zeros(size + WIDTH, dtype=np.float32)
    return buffer[-buffer.ctypes.data // 4 % WIDTH :][:size]


@compiled
def padded(length: int) -> int:
    return (length + WIDTH - 1) // WIDTH * WIDTH


@compiled
def carve(buffer: np.ndarray, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix with padded rows from the start of a buffer, and the rest of the buffer."""
    size = n_rows * padded(n_columns)
    return buffer[:size].reshape((n_rows, padded(n_columns))), buffer[size:]


@compiled
def gather(source: np.ndarray, people: np.ndarray, target: np.ndarray) -> None:
    """Copy the columns `people` of as many of the rows `people` as `target` has."""
    for row in range(len(target)):
        old, new = source[people[row]], target[row]
        for column in range(len(people)):
            new[column] = old[people[column]]
        for column in range(len(people), len(new)):
            new[column] = 0


@compiled
def add_rows(matrix: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add `weights @ matrix` to `sums` in float64, reading only rows with a weight."""
    rows = np.empty(len(matrix) + 3, dtype=np.uint32)
    count = 0
    for row in range(len(matrix)):
        rows[count] = row
        count += weights[row] != 0
    for first in range(0, count, 4):  # four rows share each load and store of the sums
        last = count - 1
        a, b = rows[first], rows[min(first + 1, last)]
        c, d = rows[min(first + 2, last)], rows[min(first + 3, last)]
        wa, wb, wc, wd = (
            weights[a],
            weights[b] * (b != a),
            weights[c] * (c != b),
            weights[d] * (d != c),
        )
        for k in range(len(sums)):
            sums[k] += wa * matrix[a, k] + wb * matrix[b, k] + wc * matrix[c, k] + wd * matrix[d, k]


@compiled
def confound_basis(
    confounds: np.ndarray, n_train: int, extrapolate: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Make an intercept and the confounds orthonormal over the first `n_train` people.

    Returns the basis (1 + confounds, people), and the matrix that makes it from the intercept and
    the confounds. A confound that the earlier ones explain in the training rows gets zeros.
    """
    n_people, n_terms = confounds.shape[0], confounds.shape[1] + 1
    basis = np.empty((n_terms, n_people))
    transform = np.empty((n_terms, n_terms))
    for term in range(n_terms):
        low, high, size = np.inf, -np.inf, 0.0
        for person in range(n_people):
            value = confounds[person, term - 1] if term else 1.0
            if person < n_train:
                low, high, size = min(low, value), max(high, value), size + value * value
            basis[term, person] = value if extrapolate else min(max(value, low), high)
        for other in range(n_terms):
            transform[term, other] = other == term
        for other in range(term + 1):
            overlap = 0.0
            for person in range(n_train):
                overlap += basis[term, person] * basis[other, person]
            # Taking a share of a vector from itself scales it: to length 1, or to nothing.
            if other == term:
                overlap = 1 - 1 / np.sqrt(overlap) if overlap > 1e-20 * size else 1.0
            for person in range(n_people):
                basis[term, person] -= overlap * basis[other, person]
            for column in range(n_terms):
                transform[term, column] -= overlap * transform[other, column]
    return basis, transform
