"""Two ways to one answer: ridge for every penalty and every fit on a training set.

`Reduced` decomposes each fit's own matrix, people by people or features by features, whichever is
smaller. `Hat` inverts one matrix for each penalty, and takes each fit's people out of that. It is
for when both sides are too large to decompose for every fold.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bids_app.learning.ridge.problems import Path, Problem, penalties
from bids_app.learning.ridge.tridiagonal import Tridiagonal

# For each fit: its path, and a function from a penalty's position to its (columns, ...) solution.
Paths = Iterator[tuple[Path, Callable[[int], np.ndarray]]]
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

    def paths(self, problems: Sequence[Problem], alphas: Sequence[float] | None = None) -> Paths:
        """Yield each fit's path, over the usual penalties or at its one given."""
        features = self._features
        n_people, n_features = features.shape
        by_features = n_features <= min(problem.size for problem in problems)
        products = features.T @ features if by_features else features @ features.T
        form, whole = Tridiagonal(len(products)), float(products.trace())
        if by_features:
            sides = np.vstack(
                [part for one in problems for part in (one.basis, one.columns)], dtype=np.float32
            )
            loadings = (sides @ features).reshape(len(problems), -1, n_features)
        for number, problem in enumerate(problems):
            if by_features:
                on_confounds, right = np.split(loadings[number], [len(problem.basis)])
                removed, matrix = (
                    np.vstack([features[problem.held], on_confounds]),
                    form.matrix(n_features),
                )
                np.subtract(products, removed.T @ removed, out=matrix)
            else:
                rows = np.delete(np.arange(n_people), problem.held)
                right, matrix = problem.columns[:, rows], form.matrix(len(rows))
                own = products.take(rows, axis=0).take(rows, axis=1)
                _without_confounds(own, problem.basis[:, rows].astype(np.float32), out=matrix)
            variance = max(float(matrix.trace()), _NOTHING_LEFT * whole) * self._scale**2
            tried = (
                penalties(variance / problem.size) if alphas is None else np.array([alphas[number]])
            )
            scaled = tried / self._scale**2
            form.reduce()
            right = form.rotate(right)
            solutions, traces = form.solve(right, scaled)
            along, length = (
                np.einsum("cs,csa->ca", right, solutions),
                np.einsum("csa,csa->ca", solutions, solutions),
            )
            freedom = problem.size - problem.rank - len(matrix) + scaled * traces
            y_e = problem.y_y[:, None] - along if by_features else scaled * along
            e_e = y_e - scaled * length if by_features else scaled**2 * length

            def weights(position: int) -> np.ndarray:
                """Call it before the next fit, which takes over the matrix."""
                solution = form.rotate(solutions[..., position], back=True)  # noqa: B023
                if not by_features:
                    basis = problem.basis[:, rows].astype(np.float32)  # noqa: B023
                    solution = (solution - (solution @ basis.T) @ basis) @ features[rows]  # noqa: B023
                return solution / self._scale

            yield Path(tried, y_e, e_e, freedom), weights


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

    def paths(self, problems: Sequence[Problem], alphas: Sequence[float] | None = None) -> Paths:
        """The first of `problems` must be the one on everyone."""
        grids = (
            [self._penalties(one) for one in problems]
            if alphas is None
            else np.array(alphas)[:, None]
        )
        found: list[list[tuple[np.ndarray, float]]] = [[] for _ in problems]
        everyone, maker = problems[0].basis, np.empty(self._gram.shape)
        for alpha in np.unique(grids):
            self._residual_maker(everyone, alpha, out=maker)
            for problem, grid, results in zip(problems, grids, found, strict=True):
                if alpha in grid:
                    results.append(_leave_out(maker, everyone, problem))
        for problem, grid, results in zip(problems, grids, found, strict=True):
            residuals = np.array([own for own, _ in results])
            y_e = np.einsum("cp,acp->ca", problem.columns, residuals)
            e_e = np.einsum("acp,acp->ca", residuals, residuals)
            residuals /= grid[:, None, None]
            yield (
                Path(grid, y_e, e_e, np.array([freedom for _, freedom in results])),
                residuals.__getitem__,
            )

    def _penalties(self, problem: Problem) -> np.ndarray:
        whole = np.delete(self._gram.diagonal(), problem.held).sum(dtype=float)
        basis = problem.basis.astype(np.float32)
        left = whole - np.vdot(basis @ self._gram, basis)
        return penalties(max(left, 100 * _NOTHING_LEFT * whole) / problem.size)

    def _residual_maker(self, basis: np.ndarray, alpha: float, out: np.ndarray) -> None:
        """Fill `out` with I - H, which turns labels into the residuals of the fit on everyone."""
        out[:] = self._gram
        _without_confounds(out, basis, out=out)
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


def _without_confounds(gram: np.ndarray, basis: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the Gram matrix of the features' residuals."""
    products = basis @ gram
    products -= (products @ basis.T / 2) @ basis
    left, right = np.vstack([basis, products]).T, np.vstack([products, basis])
    for start in range(0, len(gram), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        np.subtract(gram[rows], left[rows] @ right, out=out[rows])


def _leave_out(maker: np.ndarray, basis: np.ndarray, problem: Problem) -> tuple[np.ndarray, float]:
    """Return a fit's residuals and their degrees of freedom: a Schur complement of `maker`."""
    residuals, held = problem.columns @ maker, problem.held
    if not len(held):
        return residuals, maker.trace()
    rows = maker[held]
    # A confound that only the held-out people have, such as their sample, makes the block singular.
    directions, shares, _ = np.linalg.svd(basis[:, held].T, full_matrices=False)
    only_theirs = directions[:, shares > 1 - 1e-9]
    inverse = linalg.inv(
        rows[:, held] + only_theirs @ only_theirs.T, overwrite_a=True, check_finite=False
    )
    residuals -= residuals[:, held] @ inverse @ rows
    residuals[:, held] = 0
    return residuals, maker.trace() - np.vdot(inverse, rows @ rows.T)
