"""One ridge model on all features: the model to share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from bids_app.errors import UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning import validation
from bids_app.learning.cleaning import Cleaning, stored_means
from bids_app.learning.estimator import Classifier, Estimator, Regressor
from bids_app.learning.model import CrossValidation, Memory
from bids_app.learning.ridge import fitting
from bids_app.learning.ridge.draws import Draws
from bids_app.learning.ridge.forms import Form, as_weights, form_of_features, form_of_gram
from bids_app.learning.ridge.problems import Problems
from bids_app.learning.ridge.wide import VALUES_AT_ONCE, CentredFeatures, inverse_spreads
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.learning.tangent import log_connectomes
from bids_app.learning.validation import stored
from bids_app.registry import FEATURE_KINDS, resolve
from bids_app.settings import StudySettings

_PEOPLE_A_TASK = 64
_PERMUTATIONS_AT_ONCE = 250
_FEWEST_EDGES = 15  # fewer columns, not all correlations, are a table whatever their number
_PEOPLE_FOR_THREADS = 4000  # from here on BLAS gets all threads, which can change a last digit


class WholeBrainBase(Estimator):
    """Ridge regression on all features, tuned by generalised cross-validation.

    Each fit regresses the confounds out of every feature. Missing features (NaN) take the training
    mean. A fitted model is linear, and holds nothing about any one person.

    Parameters
    ----------
    inner_folds : not used, as the search needs no folds.
    n_jobs : threads, or None for every CPU that this process is allowed.
    random_state : seed of the folds of `nested_cv`. A fit itself draws nothing.
    extrapolate_confounds : do not hold new people's confounds to the training range.
    features : "connectome" takes each matrix's logarithm, "gray-matter" takes maps as they are,
        and "table" standardises each column. With "auto", square matrices and arrays with as many
        columns as an upper triangle are connectomes, and anything else is a table.

    Attributes
    ----------
    features_ : what X was taken for.
    alpha_ : the chosen penalty.
    pattern_ : (features,), each one's change for one unit of the output; of a connectome, that of
        its logarithm's edges, and of a table, in standard deviations.
        With over two classes, it is (classes, features).
    confound_range_ : (2, confounds), the least and greatest training values.
    """

    name = "whole-brain"
    is_quick = has_learning_curve = True

    def __init__(
        self,
        inner_folds: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        extrapolate_confounds: bool = False,
        features: str = "auto",
    ) -> None:
        self.inner_folds = inner_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.extrapolate_confounds = extrapolate_confounds
        self.features = features

    @classmethod
    def variant(cls, has_classes: bool) -> type[Estimator]:
        return WholeBrainClassifier if has_classes else WholeBrainRegressor

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Any:
        if self.features not in ("auto", space.kind):
            raise UsageError(
                f"A whole-brain model has features={self.features!r}, but those of the study are "
                f"of the kind {space.kind}. Leave that parameter out, or put the model in a "
                "Pipeline."
            )
        model = super().for_study(settings, space, split).set_params(features=space.kind)
        model.features_ = space.kind
        return model

    def read(self, X: ArrayLike, *, fitting: bool) -> np.ndarray:
        features = validation.as_features(X, self, fitting=fitting)
        if fitting:
            self.features_ = _guess_kind(X, features) if self.features == "auto" else self.features
            if self.features_ not in FEATURE_KINDS:
                raise UsageError(
                    f"features must be auto, {', '.join(FEATURE_KINDS)}; got {self.features!r}."
                )
        return self.embed(
            validation.finite(features, correlations=self._kind.holds_correlations), self.n_jobs
        )

    def embed(self, features: np.ndarray, threads: int | None = None) -> np.ndarray:
        return (
            log_connectomes(features, n_jobs=threads) if self._kind.holds_correlations else features
        )

    def train(self, features: np.ndarray, training: Split, runner: Runner) -> CrossValidation:
        def solve(item: int, _: np.ndarray) -> Arrays:
            return self._solve(features, training)

        with _blas_threads(training, runner):
            (found,) = runner.map(solve, [0], here=True)
        self._record_fit(features, training)
        self.alpha_, self._slope = float(found["alpha"]), 1.0
        self._means, self._weights, self._on_terms = (
            found["means"],
            found["weights"],
            found["on_terms"],
        )
        self.pattern_ = found["pattern"].squeeze(0) if len(self._weights) == 1 else found["pattern"]
        return CrossValidation(found["outputs"][None], found["inner_scores"][None])

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        def predict(start: int, _: np.ndarray) -> Arrays:
            values = []
            # One at a time: a matrix product would round by who else is in it.
            for row in people.rows[start : start + _PEOPLE_A_TASK]:
                centred = features[row].astype(np.float32, copy=False) - self._means
                centred[np.isnan(centred)] = 0
                values.append((self._weights * centred).sum(axis=1, dtype=float))
            return {"values": np.array(values).T}

        parts = Runner(self.n_jobs).map(predict, range(0, len(people), _PEOPLE_A_TASK))
        terms = np.column_stack([np.ones(len(people)), self._limit_confounds(people.confounds)])
        values = np.hstack([part["values"] for part in parts]) + (
            self._on_terms[:, None] * terms
        ).sum(axis=2)
        return self._target.as_outputs(values[None])

    def permutation_scores(
        self, features: np.ndarray, split: Split, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        def permute(item: int, _: np.ndarray) -> Arrays:
            centred = CentredFeatures(features, split)
            form: Form
            if self._takes_gram(split, features.shape[1]):
                form = form_of_gram(centred.gram())
            else:
                whole = centred.whole()
                form = form_of_features(whole * self._scales(whole), Problems.of(split, [], False))
            batches = np.split(
                labels, range(_PERMUTATIONS_AT_ONCE, len(labels), _PERMUTATIONS_AT_ONCE)
            )
            scores = [
                fitting.permutation_scores(form, Problems.of(split, [], False, b), len(b))
                for b in batches
            ]
            return {"scores": np.concatenate(scores)}

        with _blas_threads(split, runner):
            return runner.map(permute, [0], given=[labels], here=True)[0]["scores"][None]

    def draws(self, features: np.ndarray, everyone: Split) -> Callable[..., np.ndarray]:
        return Draws(features, everyone, self._kind.has_mixed_units).outputs

    def seconds(self, split: Split, n_features: int, permutations: int = 0) -> float:
        n, fits = len(split), split.folds.n_fits
        if not self._takes_gram(split, n_features):
            return 0.01 + fits * (1e-3 + 3e-11 * n * n_features * min(n, n_features))
        if split.shared and split.whole:
            return 1e-3  # the whole's estimate has it
        inversions = 2.5e-10 * n**3 * (-(-permutations // _PERMUTATIONS_AT_ONCE) or 1 + fits / 50)
        return 0.02 + 3e-3 * fits + inversions + n * n_features * (1e-8 + 1.1e-11 * n)

    def memory(self, split: Split, n_features: int) -> Memory:
        n, columns = len(split.whole or split), len(split.target.classes) or 1
        n_fits = max(split.folds.n_fits, 1 + split.n_site_terms)
        held = (
            8 * n_fits * n * (16 * columns + 2 * split.confounds.shape[1])
            + 64 * _PERMUTATIONS_AT_ONCE * n
        )
        held += (
            20 * min(n * n_features, max(VALUES_AT_ONCE, 1024 * n))
            + 16 * n_fits * columns * n_features
        )
        if self._takes_gram(split, n_features):
            held += 18 * n**2
        else:
            held += 20 * n * n_features + 24 * min(n, n_features) ** 2
        return Memory(40 * n_features, held=held, fitted=4 * (1 + 2 * columns) * n_features)

    def embedding_bytes(self, features: np.ndarray) -> int:
        return 4 * features.size if self._kind.holds_correlations else 0

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"hyperparameters": pd.DataFrame({"alpha": [self.alpha_]})}

    def pattern(self) -> np.ndarray:
        """Many classes have no one direction, so theirs is the root mean square."""
        return (
            self.pattern_
            if self.pattern_.ndim == 1
            else np.sqrt(np.square(self.pattern_).mean(axis=0))
        )

    def methods(self, split: Split) -> str:
        taken = "all features"
        if self._kind.holds_correlations:
            taken = "the matrix logarithm of each person's shrunk correlation matrix"
        return (
            f"The {self.name} model was a ridge model on {taken}"
            f"{', each standardised' if self._kind.has_mixed_units else ''}, with the penalty "
            "chosen by generalised cross-validation."
        )

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | {
            "kind": np.array(self.features_),
            "alpha": np.array(self.alpha_),
            "means": self._means,
            "weights": self._weights,
            "on_terms": self._on_terms,
            "calibration_slope": np.array(self._slope),
            "pattern": self.pattern_,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Any:
        model = super().from_arrays(arrays)
        arrays = arrays if "kind" in arrays else _from_format_1(arrays)
        n_features, n_columns = model.n_features_in_, len(model._target.design(np.zeros(1)))
        model.features_, model.alpha_ = str(arrays["kind"]), float(stored(arrays, "alpha"))
        if model._kind.holds_correlations:
            validation.count_parcels(n_features)
        model._means = stored_means(arrays, n_features)
        model._weights = stored(arrays, "weights", n_columns, n_features)
        model._on_terms = stored(arrays, "on_terms", n_columns, 1 + model.confound_range_.shape[1])
        model._slope = float(stored(arrays, "calibration_slope"))
        model.pattern_ = stored(arrays, "pattern", *[n_columns] * (n_columns > 1), n_features)
        return model

    @property
    def _kind(self) -> Any:
        return resolve(FEATURE_KINDS[self.features_])

    def _takes_gram(self, split: Split, n_features: int) -> bool:
        return not self._kind.has_mixed_units and 2 * n_features > len(split.whole or split)

    def _scales(self, centred: np.ndarray) -> np.ndarray:
        return inverse_spreads(centred) if self._kind.has_mixed_units else np.ones(1, np.float32)

    def _solve(self, features: np.ndarray, split: Split) -> Arrays:
        if not self._takes_gram(split, features.shape[1]):
            return self._solve_narrow(features, split)
        if not split.shared:
            return self._solve_wide(features, split, [])[split.name]
        # The fits that each leave out a sample are all taken from the one on everyone.
        whole, key = split.whole or split, f"{self.name} {self.fingerprint()}"
        solved = split.shared.get(key) or self._solve_wide(features, whole, split.shared["parts"])
        split.shared[key] = solved
        return solved.pop(split.name)

    def _solve_wide(
        self, features: np.ndarray, whole: Split, parts: list[Split]
    ) -> dict[str, Arrays]:
        subsets = [np.isin(whole.index, part.index) for part in parts]
        extrapolate, centred = self.extrapolate_confounds, CentredFeatures(features, whole)
        problems = (
            Problems.of(whole, subsets, extrapolate)
            if parts
            else Problems.nested(whole, extrapolate)
        )
        solved, n_final = (
            fitting.fit_all(form_of_gram(centred.gram()), problems, whole.target),
            1 + len(parts),
        )
        rows = np.hstack([solved.solution, _haufe(solved, problems)])[:n_final]
        sums = centred.weighted_sums(rows.reshape(-1, len(whole))).reshape(
            n_final, 2, -1, features.shape[1]
        )
        found = {}
        for fit, split in enumerate([whole, *parts]):
            trains = problems.fits.trains[fit]
            own = replace(whole, **vars(whole.take(trains)))
            sizes = np.bincount(whole.site_codes[trains], minlength=len(centred.means))
            found[split.name] = _arrays(solved, fit, own, centred.means, sizes, *sums[fit])
            found[split.name] |= fitting.cross_validation(solved, split)
        return found

    def _solve_narrow(self, features: np.ndarray, split: Split) -> Arrays:
        centred = CentredFeatures(features, split)
        values, problems = centred.whole(), Problems.nested(split, self.extrapolate_confounds)
        # A table has scales of its own in each fold.
        parts = (
            map(problems.only, range(len(problems.fits)))
            if self._kind.has_mixed_units
            else [problems]
        )
        each = []
        for part in parts:
            scales = self._scales(values[part.fits.trains[0]])
            form = form_of_features(values * scales, part)
            own = fitting.fit_all(form, part, split.target)
            each.append(
                own._replace(solution=as_weights(form, values * scales, own.solution) * scales)
            )
        solved = fitting.Solved(*map(np.concatenate, zip(*each, strict=True)))
        weights, pattern = (
            solved.solution[0],
            _haufe(solved, problems)[0] @ values * self._scales(values),
        )
        sizes = np.bincount(split.site_codes)
        arrays = _arrays(solved, 0, split, centred.means, sizes, weights, pattern)
        return arrays | fitting.cross_validation(solved, split)


class WholeBrainRegressor(Regressor, WholeBrainBase):
    __doc__ = WholeBrainBase.__doc__


class WholeBrainClassifier(Classifier, WholeBrainBase):
    __doc__ = WholeBrainBase.__doc__

    def predict_proba(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return (people, classes) probabilities of `classes_`, were all equally common."""
        odds = self.decision_function(X, confounds) * self._slope
        return softmax(np.column_stack([0 * odds, odds]) if odds.ndim == 1 else odds, axis=1)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Of the second of two classes, or else of the class that is predicted."""
        return (
            expit(self._slope * outputs)
            if outputs.ndim == 1
            else softmax(outputs, axis=1).max(axis=1)
        )


def _haufe(solved: fitting.Solved, problems: Problems) -> np.ndarray:
    """Return the people's weights that regress each feature on the output (Haufe et al. 2014)."""
    outputs = (solved.outputs - solved.offset) * problems.fits.trains[:, None]
    return outputs / (np.square(outputs).sum(axis=2, keepdims=True) + 1e-300)


def _arrays(
    solved: fitting.Solved,
    fit: int,
    split: Split,
    means: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    pattern: np.ndarray,
) -> Arrays:
    """`means` and `sizes` are those of the groups that were centred."""
    counted = sizes[:, None] * ~np.isnan(means)
    with np.errstate(invalid="ignore"):
        overall = (np.nan_to_num(means) * counted).sum(axis=0) / counted.sum(axis=0)
    return {
        "alpha": np.array(solved.alpha[fit]),
        "means": overall.astype(np.float32),
        "weights": weights.astype(np.float32),
        "on_terms": fitting.for_new_people(solved.on_terms[fit], split),
        "pattern": pattern.astype(np.float32),
    }


def _guess_kind(X: ArrayLike, features: np.ndarray) -> str:
    n_columns = features.shape[1]
    if (
        isinstance(X, pd.DataFrame)
        and not validation.largest_value(features)[1] <= validation.LARGEST_R
    ):
        return "table"
    is_triangle = round((1 + 8 * n_columns) ** 0.5) ** 2 == 1 + 8 * n_columns and n_columns > 1
    is_in_doubt = np.asarray(X).ndim == 2 and n_columns < _FEWEST_EDGES
    if not is_triangle or (
        is_in_doubt and validation.largest_value(features)[1] > validation.LARGEST_R
    ):
        return "table"
    return "connectome"


def _from_format_1(arrays: Arrays) -> Arrays:
    """Those held a linear SVM, with the confounds' slopes for each edge. It has no alpha."""
    cleaning = Cleaning.from_arrays(arrays)
    weights = stored(arrays, "weights", len(cleaning.columns))
    on_confounds = -cleaning.slopes @ weights
    intercept = stored(arrays, "intercept") - on_confounds @ cleaning.confound_means
    own = {"weights": weights[None], "on_terms": np.append(intercept, on_confounds)[None]}
    return arrays | own | {"kind": np.array("connectome"), "alpha": np.array(0.0)}


def _blas_threads(split: Split, runner: Runner) -> threadpool_limits:
    return threadpool_limits(runner.n_jobs if len(split) >= _PEOPLE_FOR_THREADS else 1)
