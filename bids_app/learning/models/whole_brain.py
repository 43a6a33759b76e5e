"""One linear SVM on all the edges of a connectome."""

from dataclasses import replace

import numpy as np

from bids_app.learning.models.single_unit import SingleUnitClassifier
from bids_app.learning.runner import Arrays
from bids_app.learning.split import Split
from bids_app.learning.svm.calibration import accuracy_error, calibration_slope, midpoint
from bids_app.learning.svm.grid import Candidate, to_table
from bids_app.learning.svm.search import GramSearch, balanced_accuracies
from bids_app.learning.tangent import log_connectomes

# With far more edges than people the last is all but a hard margin, which travels best.
_CHOICES = [Candidate("linear", C) for C in (0.1, 1.0, 10.0)]


class WholeBrainClassifier(SingleUnitClassifier):
    """A linear SVM on the matrix logarithm of each person's shrunk correlation matrix.

    Confounds, missing edges, scaling and class weights are handled as in `ParcelwiseSVC`. The
    threshold and the probabilities come from out-of-fold decisions on the training set.

    Parameters
    ----------
    inner_folds : folds that choose C, place the threshold and calibrate the probabilities.
    n_jobs : threads, or None for every CPU that this process is allowed.
    random_state : seed of the folds.
    extrapolate_confounds : do not hold new people's confounds to the training range.

    Attributes
    ----------
    classes_ : the two classes, sorted.
    pattern_ : (edges,), each transformed edge's change for one unit of the decision value.
    hyperparameters_ : a list of the one chosen kernel and C.
    confound_range_ : (2, confounds), the least and greatest training values.
    """

    name = "whole-brain"
    feature_kinds = ("connectome",)
    gram_type = np.float32

    def __init__(
        self,
        inner_folds: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        extrapolate_confounds: bool = False,
    ) -> None:
        self.inner_folds = inner_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.extrapolate_confounds = extrapolate_confounds

    def embed(self, features: np.ndarray, threads: int | None = None) -> np.ndarray:
        return log_connectomes(features, n_jobs=threads)

    def tune(self, gram: np.ndarray, training: Split, folds: np.ndarray) -> Arrays:
        search, seen = self._search(gram, training), folds >= 0
        winner, score, threshold, held_out = _choose(search, folds)
        fit = search.fit(winner, seen)
        return {
            "winner": to_table([winner])[0],
            "score": np.array(score),
            "slope": np.array(calibration_slope(held_out[seen], training.labels[seen])),
            "intercept": np.array(fit.intercept - threshold),
            "coefficients": fit.coefficients / fit.scale**2,
            "decisions": np.where(seen, 0.0, fit.decisions - threshold),
        }

    def score_labels(self, gram: np.ndarray, training: Split, labels: np.ndarray) -> np.ndarray:
        searches = (self._search(gram, replace(training, labels=vector)) for vector in labels)
        return np.array([_choose(search, training.folds.final)[1] for search in searches])

    def memory(self, n_people: int, n_features: int) -> tuple[int, int]:
        task = GramSearch.peak_bytes(n_people) + 8 * n_people**2 + 2**11 * n_features
        return (4 * n_people + 64) * n_features, task

    def methods(self, split: Split) -> str:
        return (
            "The whole-brain model was a linear support vector machine on the matrix logarithm of "
            "each person's shrunk correlation matrix, with C and the threshold chosen in inner "
            "folds."
        )

    def _search(self, gram: np.ndarray, training: Split) -> GramSearch:
        return GramSearch(
            gram, training.labels, training.confounds, extrapolate=self.extrapolate_confounds
        )


def _choose(search: GramSearch, folds: np.ndarray) -> tuple[Candidate, float, float, np.ndarray]:
    """Return the winner, its score, its threshold and its held-out decisions less that threshold.

    Class weights do nothing to a hard margin, which then leans to the larger class. So the
    threshold lies halfway between the classes' mean held-out decisions.
    """
    labels, seen = search.labels, folds >= 0
    decisions = search.held_out_decisions(folds, _CHOICES).astype(np.float64)
    thresholds = midpoint(decisions[:, seen], labels[seen])
    decisions -= thresholds[:, None]
    scores = balanced_accuracies(decisions, labels, folds).mean(axis=-1)
    # A smaller C must win by over a standard error, as in a small sample it often wins by luck.
    best = int(np.flatnonzero(scores >= scores.max() - accuracy_error(labels[seen]))[-1])
    return _CHOICES[best], float(scores[best]), float(thresholds[best]), decisions[best]
