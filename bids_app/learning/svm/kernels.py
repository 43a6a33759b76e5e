"""Linear and RBF kernels of confound-free features, from their raw Gram matrix alone.

With U an orthonormal basis of the confounds in the training rows, and A = U G over those rows,
the residuals' Gram matrix is G - U'V - V'U, where V = A - (A U') U / 2.
"""

import numpy as np

from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.lanes import WIDTH, larger, load, shift_to_exponent, spread, store
from bids_app.learning.compiled.matrices import add_rows, aligned_buffer, carve

_LOG2_E = 1.4426950408889634
# Adding this to a float32 rounds it, and leaves the exponent of that power of 2 in its last bits.
_ROUNDER = 1.5 * 2**23 + 127
_BATCH = 4 * WIDTH


@compiled
def to_linear(
    kernel: np.ndarray, norms: np.ndarray, basis: np.ndarray, normalize: bool, buffer: np.ndarray
) -> float:
    """Turn a raw Gram matrix and its diagonal `norms` into those of the residuals, in place.

    `kernel` is (training people, all people), with the training people first. Returns the number
    by which the residuals were divided.
    """
    (n_train, width), (n_terms, n_people) = kernel.shape, basis.shape
    u, buffer = carve(buffer, n_terms, n_people)
    v, buffer = carve(buffer, n_terms, n_people)
    products = np.empty(n_people)
    before = after = 0.0
    for person in range(n_train):
        before += norms[person]
    for term in range(n_terms):
        for person in range(n_people):
            products[person] = 0
        add_rows(kernel, basis[term], products)
        for other in range(n_terms):
            overlap = 0.0
            for person in range(n_train):
                overlap += products[person] * basis[other, person]
            for person in range(n_people):
                products[person] -= overlap / 2 * basis[other, person]
        for person in range(width):
            u[term, person] = basis[term, person] if person < n_people else 0
            v[term, person] = products[person] if person < n_people else 0
            norms[person] -= 2 * u[term, person] * v[term, person]
    for person in range(n_train):
        after += norms[person]
    # Residuals that are nothing but rounding error must not be blown up.
    factor = n_train / after if normalize and after > 1e-6 * before else 1.0
    for person in range(width):
        norms[person] *= factor
    for row in range(n_train):
        for term in range(n_terms):
            u_row, v_row = u[term, row], v[term, row]
            scale = spread(factor if term == n_terms - 1 else 1.0)
            for k in range(0, width, WIDTH):
                at, column = row * width + k, term * width + k
                shared = load(u, column) * v_row + load(v, column) * u_row
                store(kernel, at, (load(kernel, at) - shared) * scale)
    return 1 / np.sqrt(factor)


@compiled
def to_rbf(kernel: np.ndarray, row_norms: np.ndarray, norms: np.ndarray, gamma: float) -> None:
    """Turn a linear kernel, given its rows' and columns' squared norms, into RBF minus 1.

    An SVM cannot tell it from the RBF kernel, and a small gamma keeps its precision.
    """
    width = kernel.shape[1]
    for row in range(len(kernel)):
        own = row_norms[row]
        for k in range(0, width, WIDTH):
            distance = larger(load(norms, k) + own - load(kernel, row * width + k) * 2, 0)
            exponent = larger(distance * (-gamma * _LOG2_E), -100)
            rounded = exponent + _ROUNDER
            x, power = exponent - (rounded - _ROUNDER), shift_to_exponent(rounded)
            # 2**x - 1 for |x| <= 1/2, by a Chebyshev fit that is exact to float32.
            series = ((x * 0.000154531629 + 0.00133908634) * x + 0.00961808256) * x + 0.0555035711
            series = ((series * x + 0.240226508) * x + 0.693147188) * x
            store(kernel, row * width + k, series * power + (power - 1))


@compiled
def multiply_gamma_by_ten(kernel: np.ndarray) -> None:
    """Raise an RBF kernel, held minus 1, to the tenth power in place."""
    for k in range(0, kernel.size, WIDTH):
        first = load(kernel, k)
        second = first * (first + 2)
        fourth = second * (second + 2)
        fifth = fourth * first + (fourth + first)
        store(kernel, k, fifth * (fifth + 2))


def rbf_outputs(
    points: np.ndarray, support: np.ndarray, coefficients: np.ndarray, gamma: float
) -> np.ndarray:
    """Return each point's kernel values with `support`, weighted by coefficients that sum to 0."""
    padded = np.pad(points, ((0, -len(points) % _BATCH), (0, 0)))
    norms, support_norms = np.square(padded).sum(axis=1), np.square(support).sum(axis=1)
    batch = aligned_buffer(points.shape[1] * _BATCH).reshape(-1, _BATCH)
    kernel = aligned_buffer(len(support) * _BATCH).reshape(-1, _BATCH)
    outputs = np.zeros(len(padded))
    for start in range(0, len(padded), _BATCH):
        some = slice(start, start + _BATCH)
        batch[:] = padded[some].T
        _multiply(support, batch, kernel)
        to_rbf(kernel, support_norms, norms[some], gamma)
        add_rows(kernel, coefficients, outputs[some])
    return outputs[: len(points)]


@compiled
def _multiply(support: np.ndarray, batch: np.ndarray, product: np.ndarray) -> None:
    """Compute `support @ batch`. BLAS would round a person's column according to its position."""
    for row in range(len(support)):
        a = b = c = d = spread(0.0)
        for edge in range(len(batch)):
            value, at = support[row, edge], edge * _BATCH
            a, b = a + load(batch, at) * value, b + load(batch, at + WIDTH) * value
            c, d = c + load(batch, at + 2 * WIDTH) * value, d + load(batch, at + 3 * WIDTH) * value
        for part, sums in enumerate((a, b, c, d)):
            store(product, row * _BATCH + part * WIDTH, sums)
