"""A symmetric matrix in tridiagonal form, in which every penalty costs next to nothing.

That is the first step of an eigendecomposition, and all that ridge needs of it. LAPACK's routine
reads the matrix twice a step and holds the GIL; this one reads it once.
"""

import numpy as np

from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.lanes import WIDTH, load, spread, store, total
from bids_app.learning.compiled.matrices import aligned_buffer, padded


class Tridiagonal:
    """Holds one batch of matrices after another, each as Q T Q'. Use one for each thread."""

    def __init__(self, most_matrices: int, most_rows: int) -> None:
        self._rows, width = most_rows, padded(most_rows)
        buffer = aligned_buffer(most_matrices * (2 * width + 3) * width)
        # For each: the matrix, its reflectors and three vectors.
        self._stack = buffer.reshape(most_matrices, -1, width)

    def matrices(self, sizes: np.ndarray) -> np.ndarray:
        """Return (matrices, most rows, most rows) zeros. Fill their corners of these `sizes`."""
        self.sizes = sizes
        self._stack[:, : self._stack.shape[2]] = 0
        return self._stack[: len(sizes), : self._rows, : self._rows]

    def reduce(self) -> None:
        self._bands = np.zeros((len(self.sizes), 2, self._rows))
        _reduce_each(self._stack, self.sizes, self._bands)

    def rotate(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Return (matrices, vectors, most rows) in the basis of each T, or `back` from it."""
        rotated = np.zeros((*rows.shape[:2], self._stack.shape[2]), np.float32)
        rotated[..., : self._rows] = rows
        _reflect_each(self._stack, self.sizes, rotated, back)
        return rotated[..., : self._rows]

    def solve(self, rotated: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, ...]:
        """Solve (T + alpha I) x = b for each vector b, and each of (matrices, alphas).

        Returns x as (matrices, vectors, most rows, alphas), b'x, x'x, and the inverses' traces.
        """
        solutions, traces = np.zeros((*rotated.shape, alphas.shape[1])), np.zeros(alphas.shape)
        sums = np.zeros((*rotated.shape[:2], 2, alphas.shape[1]))
        _solve_each(
            self._bands, self.sizes, rotated.astype(float, "C"), alphas, solutions, sums, traces
        )
        return solutions, sums[:, :, 0], sums[:, :, 1], traces


@compiled
def _reduce_each(stack: np.ndarray, sizes: np.ndarray, bands: np.ndarray) -> None:
    width = stack.shape[2]
    for number, size in enumerate(sizes):
        own = stack[number]
        _reduce(own[:width], size, own[width:-3], own[-3:], bands[number])


@compiled
def _reduce(
    matrix: np.ndarray, size: int, reflectors: np.ndarray, vectors: np.ndarray, bands: np.ndarray
) -> None:
    """Householder's reduction, from the last row up, on the blocks on and under the diagonal.

    A reflector v has length sqrt(2), and turns A into A - v w' - w v'. One pass applies that, and
    multiplies the result by the next reflector, which gives the next w.
    """
    v, w, product = vectors[0], vectors[1], vectors[2]
    unit = 1e-30  # the largest entry, by which all are divided so that their squares fit float32
    for row in range(size):
        unit = max(unit, matrix[row, row])
    for row in range(size):
        for k in range(0, row + 1, WIDTH):
            store(matrix[row], k, load(matrix[row], k) * (1 / unit))
    v[:] = 0
    w[:] = 0
    for last in range(size - 1, -1, -1):
        following, length = reflectors[last], spread(0.0)
        for k in range(0, last + 1, WIDTH):
            store(following, k, load(matrix[last], k) - load(w, k) * v[last] - load(v, k) * w[last])
        bands[0, last] = following[last] * unit
        following[last:] = 0
        for k in range(0, last, WIDTH):
            length = length + load(following, k) * load(following, k)
        norm, pivot = np.sqrt(np.float64(total(length))), np.float64(following[max(last - 1, 0)])
        norm = (norm if pivot > 0 else -norm) if norm > 1e-15 else 0.0
        bands[1, last] = -norm * unit  # beside the diagonal, between this row and the one above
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
def _reflect_each(stack: np.ndarray, sizes: np.ndarray, rows: np.ndarray, back: bool) -> None:
    for number, size in enumerate(sizes):
        _reflect(stack[number][stack.shape[2] :], size, rows[number], back)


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
def _solve_each(
    bands: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    alphas: np.ndarray,
    solutions: np.ndarray,
    sums: np.ndarray,
    traces: np.ndarray,
) -> None:
    for m, size in enumerate(sizes):
        _solve(bands[m], size, rows[m], alphas[m], solutions[m], sums[m], traces[m])


@compiled
def _solve(
    bands: np.ndarray,
    size: int,
    rows: np.ndarray,
    alphas: np.ndarray,
    solutions: np.ndarray,
    sums: np.ndarray,
    traces: np.ndarray,
) -> None:
    """Gaussian elimination. An inverse's trace is the slope in alpha of the log determinant."""
    n_alphas = len(alphas)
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
        for i in range(size):
            for a in range(n_alphas):
                sums[number, 0, a] += rows[number, i] * x[i, a]
                sums[number, 1, a] += x[i, a] * x[i, a]
