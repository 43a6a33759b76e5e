"""Fill in missing features and regress out confounds, as estimated on a training set."""

from dataclasses import dataclass, replace

import numpy as np

from bids_app.learning.compiled.matrices import confound_basis
from bids_app.learning.runner import Arrays
from bids_app.learning.split import Split
from bids_app.learning.validation import stored

_COLUMNS_AT_ONCE = 1024
_MOST_LEVERAGE = 0.49


def gather(features: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a float32 copy of some rows and some ascending columns."""
    if columns[-1] - columns[0] == len(columns) - 1:  # ascending, so a slice: far faster to copy
        return features[rows, columns[0] : columns[-1] + 1].astype(np.float32, copy=False)
    return features[np.ix_(rows, columns)].astype(np.float32, copy=False)


def centre(block: np.ndarray) -> np.ndarray:
    """Subtract the columns' means in place, with 0 for a missing value, and return the means."""
    sums = block.sum(axis=0, dtype=np.float64)
    if len(block) > 1 and not np.isnan(sums).any():
        block -= (complete := (sums / len(block)).astype(np.float32))
        return complete
    missing = np.isnan(block)
    block[missing] = 0
    known = len(block) - missing.sum(axis=0)
    # The mean of one person is their own value, and as useless as that of nobody.
    means = block.sum(axis=0, dtype=np.float64) / np.where(known > 1, known, np.nan)
    block -= means.astype(np.float32)
    block[missing | (known <= 1)] = 0
    return means.astype(np.float32)


def stored_means(arrays: Arrays, *shape: int) -> np.ndarray:
    """Return a saved model's means, of which some may be unknown."""
    means = arrays["means"]
    unknown = np.isnan(means)
    stored({"means": np.where(unknown & ~unknown.all(), 0, means)}, "means", *shape)
    return means


def singles_out(confounds: np.ndarray) -> bool:
    """Whether the regression on (people, confounds) would hold much of some person's features.

    The fit at a person's confounds gives back their own features with a weight of their leverage.
    For the one person from a site that is 1.
    """
    basis, _ = confound_basis(np.array(confounds, np.float64, order="C"), len(confounds), False)
    return bool(np.square(basis).sum(axis=0).max() > _MOST_LEVERAGE)


@dataclass(frozen=True)
class Cleaning:
    """The regression of some columns of a feature matrix on the confounds."""

    columns: np.ndarray  # (columns,), ascending
    means: np.ndarray  # (columns,): NaN where fewer than two training people had a value
    slopes: np.ndarray  # (confounds, columns)
    confound_means: np.ndarray  # (confounds,)

    @classmethod
    def fit(cls, features: np.ndarray, training: Split, columns: np.ndarray) -> Cleaning:
        """Estimate it a few columns at a time, so that the training set is never copied."""
        confounds = np.array(training.confounds, dtype=np.float64, order="C")
        basis, transform = confound_basis(confounds, len(confounds), False)
        solution = (transform.T @ basis)[1:].astype(np.float32)
        means = np.empty(len(columns), dtype=np.float32)
        slopes = np.empty((len(solution), len(columns)), dtype=np.float32)
        for start in range(0, len(columns), _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            block = gather(features, training.rows, columns[part])
            means[part] = centre(block)
            slopes[:, part] = np.einsum("cp,pf->cf", solution, block)
        return cls(columns, means, slopes, confounds.mean(axis=0))

    def apply(
        self, features: np.ndarray, rows: np.ndarray, confounds: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return float32 residuals (rows, columns), each row computed on its own."""
        at = np.searchsorted(self.columns, columns)
        block = gather(features, rows, columns)
        block -= self.means[at]
        block[np.isnan(block)] = 0
        offsets = (confounds - self.confound_means).astype(np.float32)
        for offset, slope in zip(offsets.T, self.slopes[:, at], strict=True):
            block -= offset[:, None] * slope
        return block

    def of_first(self, n_confounds: int) -> Cleaning:
        """Forget the later confounds, as if new people always had their training means."""
        return replace(
            self,
            slopes=self.slopes[:n_confounds].copy(),
            confound_means=self.confound_means[:n_confounds],
        )

    def to_arrays(self) -> Arrays:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Cleaning:
        n_features, n_confounds = int(arrays["n_features"]), arrays["confound_range"].shape[1]
        columns = stored(arrays, "columns", None, below=n_features)
        means = stored_means(arrays, len(columns))
        if (np.diff(columns) < 0).any():
            raise ValueError("its columns are not in order")
        slopes = stored(arrays, "slopes", n_confounds, len(columns))
        return cls(columns, means, slopes, stored(arrays, "confound_means", n_confounds))
