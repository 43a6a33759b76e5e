"""Three ways to one answer: ridge for every penalty and every fit on a training set.

`ByFeatures` and `ByPeople` decompose each fit's own matrix of products. `Hat` inverts one matrix
for each penalty, and takes each fit's people out of that. It is for when both sides are too large
to decompose for every fold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bids_app.learning.compiled.matrices import gather
from bids_app.learning.ridge.problems import Fits, Path, Problems, penalties
from bids_app.learning.ridge.tridiagonal import Tridiagonal

Solve = Callable[[np.ndarray], np.ndarray]  # from a penalty's position for each fit to its solution
Paths = Iterator[tuple[Fits, Path, Solve]]
MOST_TO_DECOMPOSE = 500  # people; with more, `Hat` is faster
_VALUES_AT_ONCE = 2**19  # of the matrices in a batch, which should stay in the CPU's cache
_NOTHING_LEFT = 1e-6  # of the features' variance, after the confounds: the rest is rounding
_ROWS_AT_ONCE = 512


class Form(ABC):
    """A matrix with a row for each person: their centred features, or their inner products."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix

    def subset(self, people: np.ndarray) -> Form:
        return type(self)(self.matrix[np.ix_(people, people)])

    def fitted(self, solutions: np.ndarray) -> np.ndarray:
        """Turn (rows, columns of the matrix) solutions into (rows, people) values."""
        return solutions.astype(np.float32) @ self.matrix.T

    @abstractmethod
    def paths(self, fits: Fits, alphas: np.ndarray | None = None) -> Paths:
        """Go over the usual penalties, or each fit's one given. Solve a batch before the next."""


class ByFeatures(Form):
    """Its matrix holds float32 features, and its solutions are their weights."""

    def subset(self, people: np.ndarray) -> Form:
        return ByFeatures(self.matrix[people])

    def paths(self, fits: Fits, alphas: np.ndarray | None = None) -> Paths:
        features, n_terms = self.matrix, fits.basis.shape[1]
        products = features.T @ features
        sides = np.tensordot(fits.sides, features, 1)
        for batch, form in _batches(len(fits), len(products)):
            some, (on_confounds, right) = fits[batch], np.split(sides[batch], [n_terms], axis=1)
            matrices = form.matrices(np.full(len(some), len(products)))
            for matrix, trains, own in zip(matrices, some.trains, on_confounds, strict=True):
                removed = np.vstack([features[~trains], own])
                np.subtract(products, removed.T @ removed, out=matrix)
            tried = (
                _tried(matrices, products.trace(), some) if alphas is None else alphas[batch, None]
            )
            solve, along, length, freedom = _decompose(form, right, tried, some)
            y_e = some.y_y[..., None] - along
            yield some, Path(tried, y_e, y_e - tried[:, None] * length, freedom), solve


class ByPeople(Form):
    """Its matrix is a float32 Gram matrix, and its solutions are each person's coefficient."""

    def paths(self, fits: Fits, alphas: np.ndarray | None = None) -> Paths:
        n_terms, most = fits.basis.shape[1], fits.size.max()
        for batch, form in _batches(len(fits), most):
            some = fits[batch]
            # Each fit's own people come first, and the rest is 0.
            order, matrices = (
                np.argsort(~some.trains, kind="stable")[:, :most],
                form.matrices(some.size),
            )
            for matrix, people, size in zip(
                matrices, order.astype(np.uint32), some.size, strict=True
            ):
                gather(self.matrix, people[:size], matrix[:size])
            sides = np.take_along_axis(fits.sides[batch], order[:, None], axis=2)
            (basis, right), whole = np.split(sides, [n_terms], axis=1), matrices.trace(0, 1, 2)
            _without_confounds(matrices, basis)
            tried = _tried(matrices, whole, some) if alphas is None else alphas[batch, None]
            solve, along, length, freedom = _decompose(form, right, tried, some)
            path = Path(tried, tried[:, None] * along, tried[:, None] ** 2 * length, freedom)
            yield some, path, partial(self._coefficients, solve, basis, order)

    def _coefficients(
        self, solve: Solve, basis: np.ndarray, order: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        own = solve(positions)
        coefficients = np.zeros((*own.shape[:2], len(self.matrix)), np.float32)
        np.put_along_axis(coefficients, order[:, None], own - own @ basis.mT @ basis, axis=2)
        return coefficients


def form_of_features(features: np.ndarray, problems: Problems) -> Form:
    """Return the form with the smaller matrices."""
    if features.shape[1] <= problems.searches.size.min():
        return ByFeatures(features)
    return ByPeople(features @ features.T)


def as_weights(form: Form, features: np.ndarray, solution: np.ndarray) -> np.ndarray:
    return solution if isinstance(form, ByFeatures) else solution.astype(np.float32) @ features


def form_of_gram(gram: np.ndarray) -> Form:
    return ByPeople(gram) if len(gram) <= MOST_TO_DECOMPOSE else Hat(gram)


def _batches(n_fits: int, size: int) -> Iterator[tuple[slice, Tridiagonal]]:
    count = min(max(_VALUES_AT_ONCE // size**2, 1), n_fits)
    form = Tridiagonal(count, size)
    return ((slice(start, start + count), form) for start in range(0, n_fits, count))


def _tried(matrices: np.ndarray, whole: np.ndarray, fits: Fits) -> np.ndarray:
    left = np.maximum(matrices.trace(0, 1, 2, float), _NOTHING_LEFT * whole)
    return penalties(left / fits.size)


def _decompose(
    form: Tridiagonal, right: np.ndarray, alphas: np.ndarray, fits: Fits
) -> tuple[Solve, np.ndarray, np.ndarray, np.ndarray]:
    """Solve (matrix + alpha I) x = right. Return a source of x, right'x, x'x and the freedom."""
    form.reduce()
    solutions, along, length, traces = form.solve(form.rotate(right), alphas)

    def solve(positions: np.ndarray) -> np.ndarray:
        return form.rotate(solutions[np.arange(len(positions)), ..., positions], back=True)

    return solve, along, length, (fits.size - fits.rank - form.sizes)[:, None] + alphas * traces


class Hat(Form):
    """Its matrix is a Gram matrix, and its solutions are each person's coefficient."""

    def fitted(self, solutions: np.ndarray) -> np.ndarray:
        blocks = np.split(self.matrix, range(_ROWS_AT_ONCE, len(self.matrix), _ROWS_AT_ONCE))
        return np.hstack([solutions @ block.T.astype(float) for block in blocks])

    def paths(self, fits: Fits, alphas: np.ndarray | None = None) -> Paths:
        """The first of `fits` must be the one on everyone."""
        grids = self._penalties(fits) if alphas is None else alphas[:, None]
        residuals, freedom = (
            np.empty((*grids.shape, *fits.columns.shape[1:])),
            np.empty(grids.shape),
        )
        maker, held = np.empty(self.matrix.shape), [np.flatnonzero(~own) for own in fits.trains]
        only_theirs = [_only_theirs(fits.basis[0][:, people]) for people in held]
        for alpha in np.unique(grids):
            self._residual_maker(fits.basis[0], alpha, out=maker)
            of_everyone, trace = np.tensordot(fits.columns, maker, 1), maker.trace()
            for fit, position in np.argwhere(grids == alpha):
                residuals[fit, position], lost = _leave_out(
                    maker, of_everyone[fit], held[fit], only_theirs[fit]
                )
                freedom[fit, position] = trace - lost
        y_e, e_e = (
            np.vecdot(fits.columns[:, None], residuals).mT,
            np.vecdot(residuals, residuals).mT,
        )
        residuals /= grids[..., None, None]
        yield fits, Path(grids, y_e, e_e, freedom), lambda at: residuals[np.arange(len(fits)), at]

    def _penalties(self, fits: Fits) -> np.ndarray:
        whole, basis = (
            fits.trains @ self.matrix.diagonal().astype(float),
            fits.basis.astype(np.float32),
        )
        left = whole - np.vecdot(np.tensordot(basis, self.matrix, 1), basis).sum(axis=1)
        return penalties(np.maximum(left, 100 * _NOTHING_LEFT * whole) / fits.size)

    def _residual_maker(self, basis: np.ndarray, alpha: float, out: np.ndarray) -> None:
        """Fill `out` with I - H, which turns labels into the residuals of the fit on everyone."""
        out[:] = self.matrix
        _without_confounds(out, basis)
        out.flat[:: len(out) + 1] += alpha
        factor = linalg.cholesky(out.T, overwrite_a=True, check_finite=False)
        lapack.dpotri(factor, overwrite_c=True)  # in place, and only one triangle
        for start in range(0, len(out), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            lower = np.tril(out[rows, : rows.stop], start) * alpha - np.tril(
                basis.T[rows] @ basis[:, : rows.stop], start
            )
            lower[:, rows] += np.tril(lower[:, rows], -1).T
            out[rows, : rows.stop], out[: rows.stop, rows] = lower, lower.T


def _without_confounds(gram: np.ndarray, basis: np.ndarray) -> None:
    """Turn a Gram matrix, or a stack of them, into that of the features' residuals."""
    products = basis @ gram
    products -= (products @ basis.mT / 2) @ basis
    left, right = np.concatenate([basis, products], -2).mT, np.concatenate([products, basis], -2)
    for start in range(0, gram.shape[-1], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        gram[..., rows, :] -= left[..., rows, :] @ right


def _only_theirs(basis: np.ndarray) -> np.ndarray:
    """Return the directions of confounds that nobody else has, such as the people's sample."""
    directions, shares, _ = np.linalg.svd(basis.T, full_matrices=False)
    return directions[:, shares > 1 - 1e-9]


def _leave_out(
    maker: np.ndarray, residuals: np.ndarray, held: np.ndarray, only_theirs: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the residuals of a fit without some people, and the degrees of freedom that it loses.

    That is a Schur complement of `maker`, whose block would be singular in `only_theirs`.
    """
    rows = maker[held]
    inverse = np.linalg.inv(rows[:, held] + only_theirs @ only_theirs.T)
    residuals = residuals - residuals[:, held] @ inverse @ rows
    residuals[:, held] = 0
    return residuals, float(np.vdot(inverse, rows @ rows.T))
