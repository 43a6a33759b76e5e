"""Two ways to one answer: ridge for every penalty and every fit on a training set.

`Reduced` decomposes each fit's own matrix, people by people or features by features, whichever is
smaller. `Hat` inverts one matrix for each penalty, and takes each fit's people out of that. It is
for when both sides are too large to decompose for every fold.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bids_app.learning.compiled.matrices import gather
from bids_app.learning.ridge.problems import Fits, Path, penalties
from bids_app.learning.ridge.tridiagonal import Tridiagonal

# Some fits, their path, and a function from a penalty's position for each to their solutions.
Paths = Iterator[tuple[Fits, Path, Callable[[np.ndarray], np.ndarray]]]
_VALUES_AT_ONCE = 2**19  # of the matrices in a batch, which should stay in the CPU's cache
_NOTHING_LEFT = 1e-6  # of the features' variance, after the confounds: the rest is rounding
_ROWS_AT_ONCE = 512


class Reduced:
    """`features` is (people, features), centred and float32. Solutions are weights."""

    def __init__(self, features: np.ndarray) -> None:
        self._scale = (
            float(np.sqrt(np.einsum("pf,pf->", features, features) / len(features))) or 1.0
        )
        self._features = features / np.float32(self._scale)  # which keeps float32 within its range

    def subset(self, people: np.ndarray) -> "Reduced":
        return Reduced(self._features[people] * np.float32(self._scale))

    def fitted(self, solutions: np.ndarray) -> np.ndarray:
        """Turn (rows, features) weights into (rows, people) values."""
        return (solutions * self._scale).astype(np.float32) @ self._features.T

    def paths(self, fits: Fits, alphas: np.ndarray | None = None) -> Paths:
        """Go over the usual penalties, or each fit's one given. Solve a batch before the next."""
        features, n_terms = self._features, fits.basis.shape[1]
        by_features = features.shape[1] <= fits.size.min()
        products = features.T @ features if by_features else features @ features.T
        sides = fits.sides
        if by_features:
            sides = (sides.reshape(-1, len(features)) @ features).reshape(*sides.shape[:2], -1)
        count = min(max(_VALUES_AT_ONCE // products.size, 1), len(fits))
        form = Tridiagonal(count, len(products))
        for start in range(0, len(fits), count):
            batch = slice(start, start + count)
            some, (basis, right) = fits[batch], np.split(sides[batch], [n_terms], axis=1)
            if by_features:
                matrices = form.matrices(np.full(len(some), len(products)))
                for matrix, trains, on_confounds in zip(matrices, some.trains, basis, strict=True):
                    removed = np.vstack([features[~trains], on_confounds])
                    np.subtract(products, removed.T @ removed, out=matrix)
                order = None
            else:
                # Each fit's own people come first, and the rest is 0.
                order, matrices = np.argsort(~some.trains, kind="stable"), form.matrices(some.size)
                for matrix, people, size in zip(matrices, order, some.size, strict=True):
                    gather(products, people[:size].astype(np.uint32), matrix[:size])
                ordered, right = (np.take_along_axis(s, order[:, None], 2) for s in (basis, right))
                _without_confounds(matrices, ordered)
            left = np.maximum(matrices.trace(axis1=1, axis2=2), _NOTHING_LEFT * products.trace())
            tried = (
                penalties(left.astype(float) * self._scale**2 / some.size)
                if alphas is None
                else alphas[batch, None]
            )
            scaled = tried / self._scale**2
            form.reduce()
            right = form.rotate(right)
            solutions, along, length, traces = form.solve(right, scaled)
            freedom = (some.size - some.rank - form.sizes)[:, None] + scaled * traces
            scaled = scaled[:, None]
            y_e = some.y_y[..., None] - along if by_features else scaled * along
            e_e = y_e - scaled * length if by_features else scaled**2 * length
            yield (
                some,
                Path(tried, y_e, e_e, freedom),
                partial(self._weights, form, solutions, basis, order),
            )

    def _weights(
        self,
        form: Tridiagonal,
        solutions: np.ndarray,
        basis: np.ndarray,
        order: np.ndarray | None,
        positions: np.ndarray,
    ) -> np.ndarray:
        solution = form.rotate(solutions[np.arange(len(positions)), ..., positions], back=True)
        if order is not None:  # then it has a coefficient for each person
            solution = np.take_along_axis(solution, np.argsort(order)[:, None], 2)
            solution -= solution @ basis.mT @ basis
            solution = np.tensordot(solution, self._features, 1)
        return solution / self._scale


class Hat:
    """`gram` is (people, people), of centred features. Solutions are each person's coefficient."""

    def __init__(self, gram: np.ndarray) -> None:
        self._gram = gram

    def subset(self, people: np.ndarray) -> "Hat":
        return Hat(self._gram[np.ix_(people, people)])

    def fitted(self, solutions: np.ndarray) -> np.ndarray:
        """Turn (rows, people) coefficients into (rows, people) values."""
        blocks = np.split(self._gram, range(_ROWS_AT_ONCE, len(self._gram), _ROWS_AT_ONCE))
        return np.hstack([solutions @ block.T.astype(float) for block in blocks])

    def paths(self, fits: Fits, alphas: np.ndarray | None = None) -> Paths:
        """The first of `fits` must be the one on everyone."""
        grids = self._penalties(fits) if alphas is None else alphas[:, None]
        residuals, freedom = (
            np.empty((*grids.shape, *fits.columns.shape[1:])),
            np.empty(grids.shape),
        )
        maker, held = np.empty(self._gram.shape), [np.flatnonzero(~own) for own in fits.trains]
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
            fits.trains @ self._gram.diagonal().astype(float),
            fits.basis.astype(np.float32),
        )
        left = whole - np.vecdot(np.tensordot(basis, self._gram, 1), basis).sum(axis=1)
        return penalties(np.maximum(left, 100 * _NOTHING_LEFT * whole) / fits.size)

    def _residual_maker(self, basis: np.ndarray, alpha: float, out: np.ndarray) -> None:
        """Fill `out` with I - H, which turns labels into the residuals of the fit on everyone."""
        out[:] = self._gram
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
