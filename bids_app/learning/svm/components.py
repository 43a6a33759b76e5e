"""Principal component analysis with every component, from a Gram matrix alone.

Keeping every component only rotates the training people, so their inner products stay as they
are, with each other and with anyone new. But a new person loses whatever lies outside the span of
the training set. That shortens their norm, and with it all of their RBF distances.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.stats import rankdata

from bids_app.learning.compiled.matrices import confound_basis
from bids_app.learning.svm.grid import Candidate
from bids_app.learning.svm.search import GramSearch, Solution

# Directions with less than this share of the variance are rounding, not components.
_NEGLIGIBLE = 1e-10


def residual_gram(
    gram: np.ndarray, confounds: np.ndarray, n_train: int, extrapolate: bool
) -> np.ndarray:
    """Centre and remove the confounds, as estimated on the first `n_train` people."""
    basis, _ = confound_basis(np.array(confounds, np.float64, order="C"), n_train, extrapolate)
    fitted = basis[:, :n_train]
    half = gram - basis.T @ (fitted @ gram[:n_train])
    return half - (half[:, :n_train] @ fitted.T) @ basis


def span_factor(residuals: np.ndarray, total_variance: float) -> np.ndarray:
    """Factorise the training people's residual Gram matrix, for `projected_norms`."""
    ridge = _NEGLIGIBLE * (total_variance or 1.0)
    factor = cholesky(residuals + ridge * np.eye(len(residuals)), lower=True, check_finite=False)
    return np.ascontiguousarray(factor)  # as a saved model holds it, so that both round alike


def projected_norms(factor: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Return squared norms within the span, from (new, training) inner products."""
    coordinates = solve_triangular(factor, products.T, lower=True, check_finite=False)
    return np.square(coordinates).sum(axis=0)


def component_gram(
    gram: np.ndarray, confounds: np.ndarray, n_train: int, extrapolate: bool
) -> np.ndarray:
    """Return the Gram matrix of the scores of a PCA fitted on the first `n_train` people.

    Products between two of the other people are left as they were: no SVM reads them.
    """
    scores = residual_gram(gram, confounds, n_train, extrapolate)
    others = np.arange(n_train, len(gram))
    if len(others):
        factor = span_factor(scores[:n_train, :n_train], gram.diagonal()[:n_train].sum())
        scores[others, others] = projected_norms(factor, scores[n_train:, :n_train])
    return scores


@dataclass(frozen=True)
class ComponentSplit:
    """Labels and results cover the whole training set, of which a split may use a part."""

    trained: np.ndarray  # positions in the training set
    tested: np.ndarray
    gram: np.ndarray  # of `trained` and then `tested`

    @classmethod
    def of(
        cls,
        gram: np.ndarray,
        confounds: np.ndarray,
        train: np.ndarray,
        test: np.ndarray,
        extrapolate: bool,
    ) -> Self:
        """Fit the PCA on the people in the mask `train`, and project those in `test`."""
        trained, tested = np.flatnonzero(train), np.flatnonzero(test)
        people = np.r_[trained, tested]
        scores = component_gram(
            gram[np.ix_(people, people)], confounds[people], len(trained), extrapolate
        )
        return cls(trained, tested, scores.astype(np.float32))

    def aucs(self, labels: np.ndarray, choices: list[Candidate]) -> np.ndarray:
        """Return (P, candidates) test AUCs for (P, people) labels; 0.5 if a class is absent."""
        decisions = self._solve(labels, choices)[0][..., len(self.trained) :]
        # scikit-learn's metric would take longer than the fits that it scores.
        ranks = rankdata(decisions, axis=-1) - (len(self.tested) + 1) / 2
        positive = labels[:, None, self.tested]
        pairs = positive.sum(axis=-1) * (~positive).sum(axis=-1)
        return 0.5 + (ranks * positive).sum(axis=-1) / np.maximum(pairs, 1)

    def fit(self, labels: np.ndarray, choice: Candidate) -> Solution:
        n_train, positive = len(self.trained), labels[self.trained]
        _, (solution,), (intercept,), _ = self._solve(labels[None], [choice])
        products, norms = self.gram[:, :n_train].astype(float), self.gram.diagonal().astype(float)
        values = kernel(products, norms, norms[:n_train], choice.gamma) @ solution[:n_train]
        # With everyone at their bound, a wide range of intercepts is optimal. For unequal classes
        # LIBSVM's rule takes one end, which puts everyone in one class. This is the middle.
        if np.isclose(np.abs(solution).sum(), choice.C * n_train, rtol=1e-9, atol=0):
            intercept = -(values[:n_train][positive].max() + values[:n_train][~positive].min()) / 2
        coefficients, decisions = np.zeros((2, len(labels)))
        coefficients[self.trained] = solution[:n_train]
        decisions[self.tested] = values[n_train:] + intercept
        return Solution(coefficients, float(intercept), 1.0, decisions)

    def _solve(
        self, labels: np.ndarray, choices: list[Candidate]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        ordered = labels[:, np.r_[self.trained, self.tested]]
        is_trained = np.arange(len(self.gram)) < len(self.trained)
        search = GramSearch(self.gram, ordered[0], normalize=False)
        return search.fit_splits(ordered, is_trained, 1, choices)


def kernel(
    products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray, gamma: float | None
) -> np.ndarray:
    """Return the linear kernel, or the RBF kernel minus 1, which the solver uses too."""
    if not gamma:
        return products
    return np.expm1(-gamma * np.maximum(row_norms[:, None] + column_norms - 2 * products, 0))
