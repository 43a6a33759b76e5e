"""One SVM for each parcel, on that parcel's correlations with all the others."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.cleaning import Cleaning, centre
from bids_app.learning.model import CrossValidation, Memory
from bids_app.learning.parcels import PerParcel, edges_of, parcel_edges
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.learning.svm.classifier import SupportVectorClassifier
from bids_app.learning.svm.grid import Candidate, Grid, candidates, describe, from_table, to_table
from bids_app.learning.svm.kernels import rbf_outputs
from bids_app.learning.svm.search import GramSearch
from bids_app.learning.validation import count_parcels, stored
from bids_app.settings import StudySettings

_PEOPLE_AT_ONCE = 32


class ParcelwiseSVC(PerParcel, SupportVectorClassifier):
    """A support vector classifier for each parcel of a connectome, tuned by grid search.

    Each fit regresses the confounds out of the parcel's edges, scales them to a mean squared norm
    of 1 and weights the classes equally. Missing edges (NaN) take the training mean.

    Parameters
    ----------
    parcels : 0-based positions of the parcels to fit, or None for all.
    inner_folds : folds of the grid search.
    n_jobs : threads, or None for every CPU that this process is allowed.
    random_state : seed of the folds.
    grid : a scikit-learn `param_grid` over kernel ("linear", "rbf"), C and gamma.
    extrapolate_confounds : do not hold new people's confounds to the training range.

    Attributes
    ----------
    classes_ : the two classes, sorted.
    parcels_ : positions of the fitted parcels, which are the columns of a prediction.
    hyperparameters_ : each fitted parcel's kernel, C and gamma.
    confound_range_ : (2, confounds), the least and greatest training values.
    """

    name = "parcelwise"

    def __init__(
        self,
        parcels: Sequence[int] | np.ndarray | None = None,
        inner_folds: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        grid: Grid | None = None,
        extrapolate_confounds: bool = False,
    ) -> None:
        self.parcels = parcels
        self.inner_folds = inner_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.grid = grid
        self.extrapolate_confounds = extrapolate_confounds

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Self:
        model = super().for_study(settings, space, split)
        return model.set_params(parcels=space.positions(settings.parcels))

    def train(self, features: np.ndarray, training: Split, runner: Runner) -> CrossValidation:
        parcels = self._chosen(features.shape[1])
        task = partial(
            train_parcel, training.alone, candidates(self.grid), self.extrapolate_confounds
        )
        results = runner.map(task, parcels.tolist(), partial(edges_of, features, training.rows))
        found = {name: np.stack([result[name] for result in results]) for name in results[0]}
        self.hyperparameters_, self.search_scores_ = from_table(found["winner"]), found["score"]
        self.parcels_ = parcels
        self._keep(features, training, found)
        self._record_fit(features, training)
        return CrossValidation(found["decisions"], found["inner_scores"])

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        task = partial(self._decide, features, people.rows, self._limit_confounds(people.confounds))
        results = Runner(self.n_jobs).map(task, range(len(self.parcels_)))
        return np.stack([result["decisions"] for result in results])

    def permutation_scores(
        self, features: np.ndarray, split: Split, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        task = partial(
            permute_parcel,
            replace(split.alone, tests={}),
            candidates(self.grid),
            self.extrapolate_confounds,
            labels,
        )
        parcels, share = self._chosen(features.shape[1]), partial(edges_of, features, split.rows)
        results = runner.map(task, parcels.tolist(), share, given=[labels])
        return np.stack([result["scores"] for result in results])

    def seconds(self, split: Split, n_features: int, permutations: int = 0) -> float:
        # Searches share the kernel's Gram matrix, and permutations the kernels too.
        search = 7e-10 * len(candidates(self.grid)) * (len(split) + 80) ** 2
        return len(self._chosen(n_features)) * (
            1e-3 + search * (0.7 * permutations or split.folds.n_fits + 1)
        )

    def memory(self, split: Split, n_features: int) -> Memory:
        n_people, n_units, n_parcels = (
            len(split),
            len(self._chosen(n_features)),
            count_parcels(n_features),
        )
        n_edges = min(n_features, n_units * n_parcels)
        has_rbf = any(choice.gamma for choice in candidates(self.grid))
        fitted = 4 * has_rbf * n_people * (n_edges + 2 * n_units) + 40 * n_edges
        n_tested = sum(map(len, split.tests.values()))
        task = GramSearch.peak_bytes(n_people) + 24 * (n_people + n_tested) * n_parcels
        return Memory(task, held=400 * n_edges + 80 * n_people * n_units, fitted=fitted)

    def candidates(self) -> list[dict[str, Any]]:
        return [choice._asdict() for choice in candidates(self.grid)]

    def methods(self, split: Split) -> str:
        return (
            "A support vector machine (SVM) with balanced class weights was trained on each "
            f"parcel's correlations with all others (Wiersch et al., 2024). {describe(self.grid)}"
        )

    def to_arrays(self) -> Arrays:
        shared = super().to_arrays()
        return {**shared, "parcels": self.parcels_, **self._svms}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        model = super().from_arrays(arrays)
        n_units, n_edges = len(model.hyperparameters_), model.n_features_in_
        n_parcels = count_parcels(n_edges)
        model.parcels = model.parcels_ = stored(arrays, "parcels", n_units, below=n_parcels)
        columns = stored(arrays, "support_edges", None, below=n_edges)
        support = stored(arrays, "support", None, len(columns))
        model._svms = {
            "intercepts": stored(arrays, "intercepts", n_units),
            "scales": stored(arrays, "scales", n_units),
            "weights": stored(arrays, "weights", n_units, n_parcels - 1),
            "coefficients": stored(arrays, "coefficients", n_units, len(support)),
            "support": support,
            "support_edges": columns,
        }
        edges = np.stack([parcel_edges(parcel, n_edges) for parcel in model.parcels_])
        is_rbf = to_table(model.hyperparameters_)[:, 1] > 0
        if not (
            np.isin(edges, model._cleaning.columns).all()
            and np.isin(edges[is_rbf], columns).all()
            and (np.diff(columns) > 0).all()
            and (model._svms["scales"] > 0).all()
        ):
            raise ValueError("its edges or scales are not those of its parcels")
        return model

    def _keep(self, features: np.ndarray, training: Split, found: Arrays) -> None:
        """Keep weights for linear parcels, and one copy of the edges that RBF parcels need."""
        edges = np.stack([parcel_edges(parcel, features.shape[1]) for parcel in self.parcels_])
        self._cleaning = cleaning = Cleaning.fit(features, training, np.unique(edges))
        coefficients, is_rbf = found["coefficients"], found["winner"][:, 1] > 0
        weights = np.zeros(edges.shape)
        for unit in np.flatnonzero(~is_rbf):
            cleaned = cleaning.apply(features, training.rows, training.confounds, edges[unit])
            weights[unit] = np.einsum("p,pf->f", coefficients[unit], cleaned)
        coefficients[~is_rbf] = 0
        people, columns = np.flatnonzero(coefficients.any(axis=0)), np.unique(edges[is_rbf])
        support = np.empty((len(people), len(columns)), dtype=np.float32)
        for start in range(0, len(people), _PEOPLE_AT_ONCE):
            some = people[start : start + _PEOPLE_AT_ONCE]
            support[start : start + len(some)] = cleaning.apply(
                features, training.rows[some], training.confounds[some], columns
            )
        self._svms = {
            "intercepts": found["intercept"],
            "scales": found["scale"],
            "weights": weights,
            "coefficients": coefficients[:, people],
            "support": support,
            "support_edges": columns,
        }

    def _decide(
        self,
        features: np.ndarray,
        rows: np.ndarray,
        confounds: np.ndarray,
        unit: int,
        _: np.ndarray,
    ) -> Arrays:
        svms, gamma = self._svms, self.hyperparameters_[unit].gamma
        edges = parcel_edges(self.parcels_[unit], features.shape[1])
        cleaned = self._cleaning.apply(features, rows, confounds, edges)
        squared_scale = float(svms["scales"][unit]) ** 2
        if gamma is None:
            values = (cleaned * svms["weights"][unit]).sum(axis=1) / squared_scale
        else:
            used = np.flatnonzero(svms["coefficients"][unit])
            support = svms["support"][np.ix_(used, np.searchsorted(svms["support_edges"], edges))]
            coefficients = svms["coefficients"][unit, used]
            values = rbf_outputs(cleaned, support, coefficients, gamma / squared_scale)
        return {"decisions": values + svms["intercepts"][unit]}


def _search(training: Split, extrapolate: bool, edges: np.ndarray) -> GramSearch:
    centre(edges)
    return GramSearch(edges @ edges.T, training.labels, training.confounds, extrapolate=extrapolate)


def train_parcel(
    training: Split, choices: list[Candidate], extrapolate: bool, parcel: int, edges: np.ndarray
) -> Arrays:
    """Cross-validate one parcel and fit its final model: the unit of parallel work."""
    search = _search(training, extrapolate, edges)
    decisions, inner_scores = search.cross_validate(training.folds, choices)
    winner, score = search.best(training.folds.final, choices)
    fit = search.fit(winner)
    return {
        "decisions": decisions,
        "inner_scores": inner_scores,
        "winner": to_table([winner])[0],
        "score": np.array(score),
        "coefficients": fit.coefficients,
        "intercept": np.array(fit.intercept),
        "scale": np.array(fit.scale),
    }


def permute_parcel(
    training: Split,
    choices: list[Candidate],
    extrapolate: bool,
    labels: np.ndarray,
    parcel: int,
    edges: np.ndarray,
) -> Arrays:
    """Repeat one parcel's search for each vector of labels."""
    search = _search(training, extrapolate, edges)
    return {"scores": search.permutation_scores(labels, training.folds.final, choices)}
