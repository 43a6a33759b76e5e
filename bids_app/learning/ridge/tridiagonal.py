"""A symmetric matrix in tridiagonal form, in which every penalty costs next to nothing.

That is the first step of an eigendecomposition, and all that ridge needs of it. LAPACK's routine
reads the matrix twice a step and holds the GIL; this one reads it once.
"""

import numpy as np

from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.lanes import WIDTH, load, spread, store, total
from bids_app.learning.compiled.matrices import aligned_buffer, padded


class Tridiagonal:
    """Holds one matrix after another, as Q T Q'. Use one for each thread."""

    def __init__(self, most_rows: int) -> None:
        self._buffer = aligned_buffer((2 * padded(most_rows) + 8) * padded(most_rows))

    def matrix(self, size: int) -> np.ndarray:
        """Return the (size, size) to fill before `reduce`."""
        self._size, width = size, padded(size)
        rows = self._buffer[: (2 * width + 8) * width].reshape(-1, width)
        self._matrix, self._reflectors, self._vectors = rows[:width], rows[width:-8], rows[-8:]
        self._matrix[size:] = self._matrix[:, size:] = 0
        return self._matrix[:size, :size]

    def reduce(self) -> None:
        self._bands = np.zeros((2, self._size))
        _reduce(self._matrix, self._size, self._reflectors, self._vectors, self._bands)

    def rotate(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Return (vectors, size) rows in the basis of T, or `back` from it."""
        rotated = np.zeros((len(rows), self._matrix.shape[1]), np.float32)
        rotated[:, : self._size] = rows
        _reflect(self._reflectors, self._size, rotated, back)
        return rotated[:, : self._size]

    def solve(self, rotated: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (T + alpha I)^-1 times each row, as (rows, size, alphas), and its traces."""
        solutions, traces = np.empty((*rotated.shape, len(alphas))), np.zeros(len(alphas))
        _solve(self._bands, np.ascontiguousarray(rotated), alphas, solutions, traces)
        return solutions, traces


@compiled
def _reduce(
    matrix: np.ndarray, size: int, reflectors: np.ndarray, vectors: np.ndarray, bands: np.ndarray
) -> None:
    """Householder's reduction, from the last row up, on the blocks on and under the diagonal.

    A reflector v has length sqrt(2), and turns A into A - v w' - w v'. One pass applies that, and
    multiplies the result by the next reflector, which gives the next w.
    """
    v, w, product = vectors[0], vectors[1], vectors[2]
    v[:] = 0
    w[:] = 0
    for last in range(size - 1, -1, -1):
        following, length = reflectors[last], spread(0.0)
        for k in range(0, last + 1, WIDTH):
            store(following, k, load(matrix[last], k) - load(w, k) * v[last] - load(v, k) * w[last])
        bands[0, last] = following[last]
        following[last:] = 0
        for k in range(0, last, WIDTH):
            length = length + load(following, k) * load(following, k)
        norm, pivot = np.sqrt(np.float64(total(length))), np.float64(following[max(last - 1, 0)])
        norm = (norm if pivot > 0 else -norm) if norm > 1e-15 else 0.0
        bands[1, last] = -norm  # beside the diagonal, between this row and the one above
        following[max(last - 1, 0)] += norm
        scale = 1 / np.sqrt(norm * (norm + pivot)) if norm else 0.0
        for k in range(0, last + 1, WIDTH):
            store(following, k, load(following, k) * scale)
        product[:] = 0
        for row in range(0, last, 4):
            _update_four_rows(matrix, row, v, w, following, product)
        product[last:] = 0
        overlap = spread(0.0)
        for k in range(0, last, WIDTH):
            overlap = overlap + load(product, k) * load(following, k)
        half = total(overlap) / 2
        for k in range(0, last + 1, WIDTH):
            store(w, k, load(product, k) - load(following, k) * half)
            store(v, k, load(following, k))


@compiled
def _update_four_rows(
    matrix: np.ndarray, row: int, v: np.ndarray, w: np.ndarray, u: np.ndarray, product: np.ndarray
) -> None:
    """Subtract v w' + w v' from four rows, and add their part of matrix times u to `product`."""
    width, diagonal = matrix.shape[1], row // WIDTH * WIDTH
    v0, v1, v2, v3 = spread(v[row]), spread(v[row + 1]), spread(v[row + 2]), spread(v[row + 3])
    w0, w1, w2, w3 = spread(w[row]), spread(w[row + 1]), spread(w[row + 2]), spread(w[row + 3])
    u0, u1, u2, u3 = spread(u[row]), spread(u[row + 1]), spread(u[row + 2]), spread(u[row + 3])
    sum0 = sum1 = sum2 = sum3 = spread(0.0)
    for k in range(0, diagonal + 1, WIDTH):
        at, vs, ws = row * width + k, load(v, k), load(w, k)
        a0 = load(matrix, at) - vs * w0 - ws * v0
        a1 = load(matrix, at + width) - vs * w1 - ws * v1
        a2 = load(matrix, at + 2 * width) - vs * w2 - ws * v2
        a3 = load(matrix, at + 3 * width) - vs * w3 - ws * v3
        store(matrix, at, a0)
        store(matrix, at + width, a1)
        store(matrix, at + 2 * width, a2)
        store(matrix, at + 3 * width, a3)
        store(product, k, load(product, k) + a0 * u0 + a1 * u1 + a2 * u2 + a3 * u3)
        if k < diagonal:  # a block under the diagonal also stands for its mirror image
            us = load(u, k)
            sum0, sum1, sum2, sum3 = sum0 + a0 * us, sum1 + a1 * us, sum2 + a2 * us, sum3 + a3 * us
    product[row] += total(sum0)
    product[row + 1] += total(sum1)
    product[row + 2] += total(sum2)
    product[row + 3] += total(sum3)


@compiled
def _reflect(reflectors: np.ndarray, size: int, rows: np.ndarray, back: bool) -> None:
    for row in rows:
        for step in range(1, size):
            last = step if back else size - step
            v, overlap = reflectors[last], spread(0.0)
            for k in range(0, last, WIDTH):
                overlap = overlap + load(v, k) * load(row, k)
            share = total(overlap)
            for k in range(0, last, WIDTH):
                store(row, k, load(row, k) - load(v, k) * share)


@compiled
def _solve(
    bands: np.ndarray,
    rows: np.ndarray,
    alphas: np.ndarray,
    solutions: np.ndarray,
    traces: np.ndarray,
) -> None:
    """Gaussian elimination. An inverse's trace is the slope in alpha of the log determinant."""
    size, n_alphas = bands.shape[1], len(alphas)
    inverse_pivots, slopes = np.zeros((size, n_alphas)), np.zeros(n_alphas)
    for i in range(size):
        for a in range(n_alphas):
            ratio = bands[1, i] * inverse_pivots[i - 1, a]  # the first row has no neighbour: 0
            inverse_pivots[i, a] = 1 / (bands[0, i] + alphas[a] - bands[1, i] * ratio)
            slopes[a] = 1 + ratio * ratio * slopes[a]
            traces[a] += slopes[a] * inverse_pivots[i, a]
    for number in range(len(rows)):
        x = solutions[number]
        for a in range(n_alphas):
            x[0, a] = rows[number, 0] * inverse_pivots[0, a]
        for i in range(1, size):
            for a in range(n_alphas):
                x[i, a] = (rows[number, i] - bands[1, i] * x[i - 1, a]) * inverse_pivots[i, a]
        for i in range(size - 2, -1, -1):
            for a in range(n_alphas):
                x[i, a] -= bands[1, i + 1] * inverse_pivots[i, a] * x[i + 1, a]
