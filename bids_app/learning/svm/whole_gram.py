"""An SVM on all of the features, from their Gram matrix. The gray-matter model tunes it."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from bids_app.learning.cleaning import Cleaning, centre, gather
from bids_app.learning.model import CrossValidation
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.learning.svm.calibration import calibrated
from bids_app.learning.svm.classifier import SupportVectorClassifier
from bids_app.learning.svm.components import residual_gram
from bids_app.learning.svm.grid import from_table
from bids_app.learning.validation import stored

# All fixed, so that sums keep their order whatever the number of workers.
_GRAM_TASKS = 4
COLUMNS_AT_ONCE = 2048
PEOPLE_AT_ONCE = 96
_PERMUTATIONS_A_TASK = 25


class WholeGramSVC(SupportVectorClassifier):
    """An SVM on all features, tuned from their Gram matrix, with probabilities and a pattern."""

    @abstractmethod
    def tune(self, gram: np.ndarray, training: Split, folds: np.ndarray) -> Arrays:
        """Search on `folds`, refit the winner on those people, and decide on the ones with -1.

        Returns `winner` (C and gamma), its inner `score`, the calibration `slope`, the
        `intercept`, and `coefficients` and `decisions` with one value for each person.
        """

    @abstractmethod
    def score_labels(self, gram: np.ndarray, training: Split, labels: np.ndarray) -> np.ndarray:
        """Return a cross-validated score for each of the (P, people) label vectors."""

    def train(self, features: np.ndarray, training: Split, runner: Runner) -> CrossValidation:
        gram = self._gram(features, training, runner)
        repeats, folds, people = training.folds.inner.shape
        task = partial(tune_fold, clone(self), gram, training.alone)
        final, *outer = runner.map(task, range(1 + repeats * folds))
        self.hyperparameters_ = from_table(final["winner"][None])
        self._slope, self._intercept = float(final["slope"]), float(final["intercept"])
        self._cleaning = Cleaning.fit(features, training, np.arange(features.shape[1]))
        products = residual_gram(gram, training.confounds, people, extrapolate=False)
        self._keep(features, training, products, final)
        fitted = np.einsum("pq,q->p", self._kernel(products), final["coefficients"])
        self.pattern_ = self._pattern(features, training, fitted)
        self._record_fit(features, training)
        # Folds with different winners decide on different scales. On the final model's scale they
        # can be pooled, and `probabilities` gives each person their own fold's calibration.
        decisions = np.array([fit["decisions"] * fit["slope"] / self._slope for fit in outer])
        scores = np.array([fit["score"] for fit in outer])
        return CrossValidation(
            decisions.reshape(1, repeats, folds, people).sum(axis=2),
            scores.reshape(1, repeats, folds),
        )

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        task = partial(self._decide_block, features, people)
        results = Runner(self.n_jobs).map(task, range(0, len(people), PEOPLE_AT_ONCE))
        return np.concatenate([np.empty(0), *(block["decisions"] for block in results)])[None]

    def permutation_scores(
        self, features: np.ndarray, split: Split, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        task = partial(
            score_permutations, clone(self), self._gram(features, split, runner), split, labels
        )
        results = runner.map(task, range(0, len(labels), _PERMUTATIONS_A_TASK), given=[labels])
        return np.concatenate([result["scores"] for result in results])[None]

    def pattern(self) -> np.ndarray:
        return self.pattern_

    def probabilities(self, decisions: np.ndarray) -> np.ndarray:
        """Turn decision values into probabilities of `classes_[1]`, at equal class priors."""
        check_is_fitted(self)
        return calibrated(decisions, self._slope)

    def predict_proba(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return (people, 2) probabilities of `classes_`, were both equally common."""
        second = self.probabilities(self.decision_function(X, confounds))
        return np.column_stack([1 - second, second])

    def to_arrays(self) -> Arrays:
        return {
            **super().to_arrays(),
            "weights": self._weights,
            "intercept": np.array(self._intercept),
            "calibration_slope": np.array(self._slope),
            "pattern": self.pattern_,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        model = super().from_arrays(arrays)
        n_features, is_rbf = model.n_features_in_, model.hyperparameters_[0].gamma
        stored(arrays, "columns", n_features)
        model._weights = stored(arrays, "weights", 0 if is_rbf else n_features)
        model.pattern_ = stored(arrays, "pattern", n_features)
        model._intercept = float(stored(arrays, "intercept"))
        model._slope = float(stored(arrays, "calibration_slope"))
        return model

    def _gram(self, features: np.ndarray, training: Split, runner: Runner) -> np.ndarray:
        """On this machine's threads, as the parts would be too large to send or to store."""
        shares = np.array_split(np.arange(features.shape[1]), _GRAM_TASKS)
        task = partial(gram_part, features, training.rows, shares)
        return np.asarray(
            sum(part["gram"] for part in Runner(runner.n_jobs).map(task, range(_GRAM_TASKS)))
        )

    def _keep(
        self, features: np.ndarray, training: Split, products: np.ndarray, final: Arrays
    ) -> None:
        """Keep what `_evaluate` needs. For a linear kernel, that is one weight a feature."""
        self._weights = self._weighted_sum(features, training, final["coefficients"])

    def _kernel(self, products: np.ndarray) -> np.ndarray:
        """Return the training people's kernel, from the inner products of their residuals."""
        return products

    def _evaluate(self, cleaned: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding would depend on who else is in the block.
        return np.array([np.sum(person * self._weights) for person in cleaned])

    def _decide_block(
        self, features: np.ndarray, people: People, start: int, _: np.ndarray
    ) -> Arrays:
        some = people.take(slice(start, start + PEOPLE_AT_ONCE))
        confounds = self._limit_confounds(some.confounds)
        cleaned = self._cleaning.apply(features, some.rows, confounds, self._cleaning.columns)
        return {"decisions": self._evaluate(cleaned) + self._intercept}

    def _cleaned_blocks(
        self, features: np.ndarray, training: Split
    ) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(training.rows), PEOPLE_AT_ONCE):
            part = slice(start, start + PEOPLE_AT_ONCE)
            people = training.rows[part], training.confounds[part]
            yield part, self._cleaning.apply(features, *people, self._cleaning.columns)

    def _weighted_sum(
        self, features: np.ndarray, training: Split, weights: np.ndarray
    ) -> np.ndarray:
        total = np.zeros(features.shape[1])
        for part, cleaned in self._cleaned_blocks(features, training):
            total += np.einsum("p,pf->f", weights[part], cleaned)
        return total

    def _pattern(self, features: np.ndarray, training: Split, fitted: np.ndarray) -> np.ndarray:
        """Regress each feature on the training decisions (Haufe et al. 2014)."""
        decisions = fitted - fitted.mean()
        weights = decisions / (np.sum(decisions**2) or 1.0)
        return self._weighted_sum(features, training, weights).astype(np.float32)


def gram_part(
    features: np.ndarray, rows: np.ndarray, shares: list[np.ndarray], part: int, _: np.ndarray
) -> Arrays:
    """Return the inner products of the centred rows over one share of the columns."""
    gram = np.zeros((len(rows), len(rows)))  # in float64, as the projection inverts it
    for start in range(0, len(shares[part]), COLUMNS_AT_ONCE):
        block = gather(features, rows, shares[part][start : start + COLUMNS_AT_ONCE])
        centre(block)
        block = block.astype(float)
        gram += block @ block.T
    return {"gram": gram}


def tune_fold(
    model: WholeGramSVC, gram: np.ndarray, training: Split, item: int, _: np.ndarray
) -> Arrays:
    """Tune the final model (item 0), or the model of one outer fold."""
    plan = training.folds
    return model.tune(
        gram, training, plan.inner.reshape(-1, len(gram))[item - 1] if item else plan.final
    )


def score_permutations(
    model: WholeGramSVC,
    gram: np.ndarray,
    training: Split,
    labels: np.ndarray,
    start: int,
    _: np.ndarray,
) -> Arrays:
    return {
        "scores": model.score_labels(gram, training, labels[start : start + _PERMUTATIONS_A_TASK])
    }
