"""The classifier of Flint et al. (2020): PCA and an SVM on gray-matter maps."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bids_app.errors import InputError, UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.model import Memory
from bids_app.learning.runner import Arrays
from bids_app.learning.split import Split
from bids_app.learning.svm.bayesian import C_RANGE, GAMMA_RANGE, maximise
from bids_app.learning.svm.calibration import accuracy_error, calibration_slope, midpoint
from bids_app.learning.svm.components import ComponentSplit, kernel, projected_norms, span_factor
from bids_app.learning.svm.grid import Candidate, Grid, candidates, describe, from_table, to_table
from bids_app.learning.svm.search import GramSearch, balanced_accuracies
from bids_app.learning.svm.whole_gram import COLUMNS_AT_ONCE, PEOPLE_AT_ONCE, WholeGramSVC
from bids_app.learning.validation import finite, stored
from bids_app.settings import StudySettings

# A Bayesian search for each of many permutations would take days. This spans the same ranges.
_PERMUTATION_GRID = {
    "C": np.geomspace(*C_RANGE, 3),
    "gamma": np.geomspace(*GAMMA_RANGE, 8),
}


class GrayMatterSVC(WholeGramSVC):
    """PCA with every component, then an SVM tuned by Bayesian optimisation of its ROC AUC.

    X is (people, voxels). Voxels are centred and never scaled; missing ones take the training mean.

    Parameters
    ----------
    search_steps : points tried among kernels (linear, RBF), C (1e-2 to 1e2), gamma (1e-6 to 10).
        With confounds, only the linear kernel is tried.
    inner_folds : folds of the search. The PCA is fitted within each.
    n_jobs : threads, or None for every CPU that this process is allowed.
    random_state : seed of the folds and of the search.
    extrapolate_confounds : do not hold new people's confounds to the training range.
    grid : a scikit-learn `param_grid` to try instead of the search. One point, such as
        `{"kernel": "rbf", "C": 27.3, "gamma": 2.4e-5}`, fixes the hyperparameters.

    Attributes
    ----------
    classes_ : the two classes, sorted.
    trace_ : `step`, `kernel`, `C`, `gamma` and `inner_auc` of the search. Its best AUC was picked
        for being the best, so it overstates the model's.
    pattern_ : (voxels,), each voxel's change for one unit of the decision value.
    hyperparameters_ : a list of the one chosen kernel, C and gamma.
    confound_range_ : (2, confounds), the least and greatest training values.
    """

    name = "gray-matter"
    feature_kinds = ("gray-matter",)

    def __init__(
        self,
        search_steps: int = 100,
        inner_folds: int = 10,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        extrapolate_confounds: bool = False,
        grid: Grid | None = None,
    ) -> None:
        self.search_steps = search_steps
        self.inner_folds = inner_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.extrapolate_confounds = extrapolate_confounds
        self.grid = grid

    @property
    def trace_(self) -> pd.DataFrame:
        table = pd.DataFrame(from_table(self._trace[:, :2])).astype({"gamma": float})
        table.insert(0, "step", table.index + 1)
        return table.assign(inner_auc=self._trace[:, 2])

    def tune(self, gram: np.ndarray, training: Split, folds: np.ndarray) -> Arrays:
        labels, seen = training.labels, folds >= 0
        splits = self._splits(gram, training, folds)
        tried, aucs = self._search(splits, labels, _kernels(training))
        best = int(aucs.round(12).argmax())
        held_out = np.sum([split.fit(labels, tried[best]).decisions for split in splits], axis=0)
        threshold = _threshold(held_out, labels, folds) if self.grid is None else 0.0
        extrapolate = bool(self.extrapolate_confounds)
        split = ComponentSplit.of(gram, training.confounds, seen, ~seen, extrapolate)
        fit = split.fit(labels, tried[best])
        return {
            "winner": to_table(tried)[best],
            "score": aucs[best],
            "slope": np.array(calibration_slope(held_out[seen] - threshold, labels[seen])),
            "intercept": np.array(fit.intercept - threshold),
            "coefficients": fit.coefficients,
            "decisions": np.where(seen, 0.0, fit.decisions - threshold),
            "variance": gram.trace(),
            "trace": np.column_stack([to_table(tried), aucs]),
        }

    def score_labels(self, gram: np.ndarray, training: Split, labels: np.ndarray) -> np.ndarray:
        usual = {**_PERMUTATION_GRID, "kernel": _kernels(training)}
        choices = candidates(usual if self.grid is None else self.grid)
        splits = self._splits(gram, training, training.folds.final)
        return np.mean([split.aucs(labels, choices) for split in splits], axis=0).max(axis=-1)

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Self:
        model = super().for_study(settings, space, split)
        return model.set_params(search_steps=settings.search_steps)

    def read(self, X: ArrayLike, *, fitting: bool) -> np.ndarray:
        if getattr(X, "ndim", 2) > 2:
            raise InputError(f"Expected X of shape (people, voxels), got {np.shape(X)}.")
        return finite(super().read(X, fitting=fitting))

    def seconds(self, split: Split, n_features: int, permutations: int = 0) -> float:
        n, inner_folds = len(split), split.folds.final.max() + 1
        steps = (
            len(candidates(self.grid)) if self.grid else 27 if permutations else self.search_steps
        )
        fits = inner_folds * steps * (3e-4 + 1.2e-9 * n**2)
        search = fits + inner_folds * 2e-11 * n**3 + (0 if self.grid else 0.02 * steps)
        return n * n_features * (3e-8 + 2.5e-11 * n) + (
            permutations * fits or split.folds.n_fits * search
        )

    def memory(self, split: Split, n_features: int) -> Memory:
        n = len(split)
        has_rbf = (
            any(one.gamma for one in candidates(self.grid))
            if self.grid
            else "rbf" in _kernels(split)
        )
        task = GramSearch.peak_bytes(n) + (4 * (int(split.folds.final.max()) + 1) + 40) * n**2
        task += 2**11 * n_features + 2**15 * n
        # A single search is one task, beside which the Gram matrix's four parts are no larger.
        task, once = (
            (task, 40 * n**2)
            if split.cross_validated
            else (8 * n**2 + 2**11 * n_features + 2**15 * n, task)
        )
        return Memory(
            task, held=once, fitted=has_rbf * (4 * n * n_features + 8 * n**2) + 40 * n_features
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"search": self.trace_}

    def candidates(self) -> list[dict[str, Any]]:
        return [choice._asdict() for choice in candidates(self.grid)] if self.grid else []

    def methods(self, split: Split) -> str:
        kernels = "linear and RBF kernels, gamma from {:g} to {:g}".format(*GAMMA_RANGE)
        search = (
            f"{self.search_steps} steps of Bayesian optimisation chose among "
            f"{kernels if 'rbf' in _kernels(split) else 'linear kernels'} and C from "
            f"{C_RANGE[0]:g} to {C_RANGE[1]:g}."
        )
        return (
            "The gray-matter model projected the maps on all their principal components, and "
            "classified them with a support vector machine (Flint et al., 2020). "
            f"{describe(self.grid) if self.grid else search} "
            f"The criterion was ROC AUC in {split.folds.final.max() + 1}-fold cross-validation."
        )

    def to_arrays(self) -> Arrays:
        return {**super().to_arrays(), "trace": self._trace, **self._rbf}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        model = super().from_arrays(arrays)
        model._trace, model._rbf = stored(arrays, "trace", None, 3), {}
        if model.hyperparameters_[0].gamma:
            maps = stored(arrays, "maps", None, model.n_features_in_)
            model._rbf = {
                "maps": maps,
                "norms": stored(arrays, "norms", len(maps)),
                "coefficients": stored(arrays, "coefficients", len(maps)),
                "span": stored(arrays, "span", len(maps), len(maps)),
            }
        return model

    def _search(
        self, splits: list[ComponentSplit], labels: np.ndarray, kernels: list[str]
    ) -> tuple[list[Candidate], np.ndarray]:
        """Return each step's candidate and its mean AUC over the folds."""
        tried, aucs = [], []

        def score(kind: str, C: float, gamma: float | None) -> float:
            tried.append(Candidate(kind, C, gamma if kind == "rbf" else None))
            aucs.append(float(np.mean([split.aucs(labels[None], tried[-1:]) for split in splits])))
            return aucs[-1]

        if self.grid is not None:
            for choice in candidates(self.grid):
                score(*choice)
        elif isinstance(self.search_steps, Integral) and self.search_steps > 0:
            maximise(score, kernels, self.search_steps, self.random_state)
        else:
            raise UsageError(
                f"search_steps must be a whole number of at least 1, got {self.search_steps!r}."
            )
        return tried, np.array(aucs)

    def _splits(self, gram: np.ndarray, training: Split, folds: np.ndarray) -> list[ComponentSplit]:
        seen, extrapolate = folds >= 0, bool(self.extrapolate_confounds)
        return [
            ComponentSplit.of(gram, training.confounds, seen & ~test, test, extrapolate)
            for test in folds == np.arange(folds.max() + 1)[:, None]
        ]

    def _keep(
        self, features: np.ndarray, training: Split, products: np.ndarray, final: Arrays
    ) -> None:
        self._trace, self._rbf = final["trace"], {}
        if not self.hyperparameters_[0].gamma:
            super()._keep(features, training, products, final)
            return
        # The projection needs every training map. Sorted by norm, they cannot be told by position.
        order = np.argsort(products.diagonal(), kind="stable")
        maps = np.empty((len(order), features.shape[1]), dtype=np.float32)
        for part, cleaned in self._cleaned_blocks(features, training):
            maps[np.argsort(order)[part]] = cleaned
        self._weights = np.empty(0)
        self._rbf = {
            "maps": maps,
            "norms": products.diagonal()[order],
            "coefficients": final["coefficients"][order],
            "span": span_factor(products[np.ix_(order, order)], float(final["variance"])),
        }

    def _kernel(self, products: np.ndarray) -> np.ndarray:
        norms = products.diagonal()
        return kernel(products, norms, norms, self.hyperparameters_[0].gamma)

    def _evaluate(self, cleaned: np.ndarray) -> np.ndarray:
        gamma, rbf = self.hyperparameters_[0].gamma, self._rbf
        if not gamma:
            return super()._evaluate(cleaned)
        # A full block of float64: otherwise BLAS rounds by a person's position among the others.
        block = np.pad(cleaned, ((0, PEOPLE_AT_ONCE - len(cleaned)), (0, 0)))
        products = np.zeros((len(block), len(rbf["maps"])))
        for start in range(0, block.shape[1], COLUMNS_AT_ONCE):
            voxels = slice(start, start + COLUMNS_AT_ONCE)
            products += block[:, voxels].astype(float) @ rbf["maps"][:, voxels].astype(float).T
        values = kernel(products, projected_norms(rbf["span"], products), rbf["norms"], gamma)
        return (values * rbf["coefficients"]).sum(axis=1)[: len(cleaned)]


def _kernels(training: Split) -> list[str]:
    """An RBF kernel can read a confound from the spread that its regression leaves."""
    return ["linear"] if training.confounds.shape[1] else ["linear", "rbf"]


def _threshold(held_out: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> float:
    """Keep the SVM's own threshold, unless it is clearly worse than the classes' midpoint.

    AUC is blind to the threshold, so its winner can rank well and put everyone in one class.
    """
    seen = folds >= 0
    middle = float(midpoint(held_out[seen], labels[seen]))
    own, moved = balanced_accuracies(held_out - [[0], [middle]], labels, folds).mean(axis=-1)
    return middle if moved > own + accuracy_error(labels[seen]) else 0.0
