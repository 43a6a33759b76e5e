"""Grid search and nested cross-validation of an SVM, from one Gram matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bids_app.errors import InputError
from bids_app.learning.compiled.compiling import compiled
from bids_app.learning.compiled.lanes import WIDTH
from bids_app.learning.compiled.matrices import aligned_buffer, carve, confound_basis, gather
from bids_app.learning.split import FoldPlan
from bids_app.learning.svm import grid
from bids_app.learning.svm.grid import Candidate
from bids_app.learning.svm.kernels import multiply_gamma_by_ten, to_linear, to_rbf
from bids_app.learning.svm.smo import N_VECTORS
from bids_app.learning.svm.solver import WORKING_SHARE, solve_path

_PERMUTATIONS_AT_ONCE = 32  # bounds the decision values held in memory
_LARGEST_NORM = 1e30


@dataclass(frozen=True)
class Solution:
    """An SVM: decision(x) = sum of coefficient * kernel(x, person), plus the intercept.

    Kernels are on features with the confounds removed and then divided by `scale`.
    """

    coefficients: np.ndarray  # (people,): signed; 0 outside the training rows; they sum to 0
    intercept: float
    scale: float
    decisions: np.ndarray  # (people,): for those outside the training rows, else 0


class GramSearch:
    """Fits SVMs with balanced class weights to subsets of people. Use one for each thread.

    `gram` is (people, people), best made from centred features, as it is held in float32. Every
    fit centres the features and regresses out `confounds` on its own training rows. With
    `normalize`, it then scales them to a mean squared norm of 1.

    In a vector of `folds`, people with -1 take no part.
    """

    def __init__(
        self,
        gram: np.ndarray,
        labels: np.ndarray,
        confounds: np.ndarray | None = None,
        *,
        normalize: bool = True,
        extrapolate: bool = False,
    ) -> None:
        self.gram = np.require(gram, np.float32, ["C", "W"])
        self.labels = np.asarray(labels, dtype=bool)
        known = np.empty((len(gram), 0)) if confounds is None else confounds
        self.confounds = np.array(known, dtype=np.float64, order="C")
        self.normalize = bool(normalize)
        self.extrapolate = bool(extrapolate)
        if not self.gram.diagonal().max() < _LARGEST_NORM:
            raise InputError("The features are infinite or too large for float32. Rescale them.")
        self._buffer = aligned_buffer(buffer_size(*self.confounds.shape))

    @staticmethod
    def peak_bytes(n_people: int) -> int:
        """Estimate the memory of a search, its Gram matrix included."""
        return 4 * (n_people**2 + buffer_size(n_people, 0)) + 2**13 * n_people

    def held_out_decisions(self, folds: np.ndarray, choices: Sequence[Candidate]) -> np.ndarray:
        """Return (candidates, people): each person's value from the fit without their fold."""
        return self.fit_splits(self.labels[None], folds, folds.max() + 1, choices)[0][0]

    def scores(self, folds: np.ndarray, choices: Sequence[Candidate]) -> np.ndarray:
        """Return each candidate's mean balanced accuracy over the folds."""
        decisions = self.held_out_decisions(folds, choices)
        return balanced_accuracies(decisions, self.labels, folds).mean(axis=-1)

    def best(self, folds: np.ndarray, choices: Sequence[Candidate]) -> tuple[Candidate, float]:
        """Return the winner and its score. Ties go to the first, whatever the rounding."""
        scores = self.scores(folds, choices)
        winner = int(np.argmax(scores >= scores.max() - 1e-12))
        return choices[winner], float(scores[winner])

    def fit(self, choice: Candidate, train: np.ndarray | None = None) -> Solution:
        """Fit on the people in the mask `train` (everyone), and decide on the others."""
        folds = np.ones(len(self.labels), dtype=bool) if train is None else train
        decisions, coefficients, intercepts, scale = self.fit_splits(
            self.labels[None], folds, 1, [choice]
        )
        return Solution(coefficients[0], float(intercepts[0]), scale, decisions[0, 0])

    def cross_validate(
        self, plan: FoldPlan, choices: Sequence[Candidate]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return outer decisions (repeats, people) and winners' inner scores (repeats, folds)."""
        decisions = np.zeros(plan.outer.shape, dtype=np.float32)
        inner_scores = np.zeros(plan.inner.shape[:2])
        for repeat, fold in np.ndindex(inner_scores.shape):
            inner = plan.inner[repeat, fold]
            winner, inner_scores[repeat, fold] = self.best(inner, choices)
            decisions[repeat] += self.fit(winner, inner >= 0).decisions
        return decisions, inner_scores

    def permutation_scores(
        self, labels: np.ndarray, folds: np.ndarray, choices: Sequence[Candidate]
    ) -> np.ndarray:
        """Return the best score of a search for each of the (P, people) label vectors."""
        best = []
        for start in range(0, len(labels), _PERMUTATIONS_AT_ONCE):
            batch = labels[start : start + _PERMUTATIONS_AT_ONCE]
            decisions = self.fit_splits(batch, folds, folds.max() + 1, choices)[0]
            scores = balanced_accuracies(decisions, batch[:, None], folds)
            best.append(scores.mean(axis=-1).max(axis=-1))
        return np.concatenate(best)

    def fit_splits(
        self, labels: np.ndarray, folds: np.ndarray, n_splits: int, choices: Sequence[Candidate]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Hold out each of the first `n_splits` folds, for each of the (P, people) label vectors.

        Returns the held-out decisions (P, candidates, people), and of the last split and label
        vector the coefficients (candidates, people), the intercepts and the scale.
        """
        table = grid.to_table(choices)
        order = np.lexsort(table.T)
        costs, gammas = table[order].T.copy()
        decisions = np.zeros((len(labels), len(choices), len(self.gram)), dtype=np.float32)
        coefficients, intercepts = np.zeros(decisions.shape[1:]), np.zeros(len(choices))
        scale = fit_every_split(
            self.gram,
            self.confounds,
            np.array(labels, dtype=bool, order="C"),
            np.array(folds, dtype=np.int32),
            int(n_splits),
            costs,
            gammas,
            self.normalize,
            self.extrapolate,
            self._buffer,
            decisions,
            coefficients,
            intercepts,
        )
        if np.isnan(scale):
            raise InputError(
                f"The SVM did not converge with C = {costs[np.isnan(intercepts).argmax()]:g}, as "
                f"the classes overlap too much for so large a value. Take it out of the grid."
            )
        back = np.argsort(order)
        return decisions[:, back], coefficients[back], intercepts[back], scale


def balanced_accuracies(decisions: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Score (..., people) decision values within each fold, giving (..., folds).

    scikit-learn's metric would take longer than the fits that it scores. As there, a class that
    is absent from a fold is left out of its mean.
    """
    members = (folds[:, None] == np.arange(folds.max() + 1)).astype(np.float32)
    correct = (decisions > 0) == labels
    recalls, classes = 0.0, 0
    for in_class in (labels, ~labels):
        size = (in_class @ members).astype(np.float64)
        recalls = recalls + (correct & in_class) @ members / np.maximum(size, 1)
        classes = classes + (size > 0)
    return np.asarray(recalls / classes)


def buffer_size(n_people: int, n_confounds: int) -> int:
    """Count the float32 values of scratch space: a kernel, a working set and some vectors."""
    n_rows = n_people + int(WORKING_SHARE**2 * n_people) + 2 * (n_confounds + 1) + N_VECTORS + 2
    return n_rows * (n_people + 2 * WIDTH)


@compiled
def fit_every_split(
    gram: np.ndarray,
    confounds: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    n_splits: int,
    costs: np.ndarray,
    gammas: np.ndarray,
    normalize: bool,
    extrapolate: bool,
    buffer: np.ndarray,
    decisions: np.ndarray,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
) -> float:
    """Hold out each of the first `n_splits` folds, and fit each candidate to each row of `labels`.

    Candidates are sorted by gamma (0 for linear) and then by C. Fills the held-out `decisions`
    (label vectors, candidates, people). `coefficients` (candidates, people), `intercepts` and the
    returned scale are those of the last split. The scale is NaN if a fit did not converge.
    """
    scale = np.nan
    for fold in range(n_splits):
        people, n_train = _training_first(folds, fold)
        n_people = len(people)
        kernel, rest = carve(buffer, n_train, n_people)
        norms, rest = carve(rest, 1, n_people)
        known = np.empty((n_people, confounds.shape[1]))
        for p in range(n_people):
            for column in range(confounds.shape[1]):
                known[p, column] = confounds[people[p], column]
        basis, _ = confound_basis(known, n_train, extrapolate)
        signs = np.empty(n_train)
        solutions, values = np.empty((len(costs), n_train)), np.empty((len(costs), n_people))

        first, held = 0, -1.0  # the gamma of the kernel that is held
        while first < len(costs):
            gamma, end = gammas[first], first + 1
            while end < len(costs) and gammas[end] == gamma:
                end += 1
            # Each kernel overwrites the last, so that one matrix stays in the CPU's cache.
            if abs(gamma - 10 * held) < 1e-9 * gamma:
                multiply_gamma_by_ten(kernel)
            else:
                if held != 0:
                    gather(gram, people, kernel)
                    for p in range(norms.shape[1]):
                        norms[0, p] = gram[people[p], people[p]] if p < n_people else 0
                    scale = to_linear(kernel, norms[0], basis, normalize, rest)
                if gamma > 0:
                    to_rbf(kernel, norms[0], norms[0], gamma)
            for row in range(len(labels)):
                for p in range(n_train):
                    signs[p] = 1.0 if labels[row, people[p]] else -1.0
                path = slice(first, end)
                solve_path(
                    kernel,
                    signs,
                    costs[path],
                    rest,
                    solutions[path],
                    values[path],
                    intercepts[path],
                )
                for candidate in range(first, end):
                    if np.isnan(intercepts[candidate]):
                        return np.nan
                    for p in range(n_train):
                        coefficients[candidate, people[p]] = solutions[candidate, p]
                    for p in range(n_train, n_people):
                        decisions[row, candidate, people[p]] = values[candidate, p]
            first, held = end, gamma
    return scale


@compiled
def _training_first(folds: np.ndarray, fold: int) -> tuple[np.ndarray, int]:
    """List those outside a fold and then those in it, and count the former."""
    people = np.empty(len(folds), dtype=np.uint32)
    count = n_train = 0
    for held_out in (False, True):
        n_train = count
        for person in range(len(folds)):
            if folds[person] >= 0 and (folds[person] == fold) == held_out:
                people[count] = person
                count += 1
    return people[:count], n_train
