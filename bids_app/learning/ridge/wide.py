"""Ridge on more features than can be copied at once: they are read in blocks of columns."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from bids_app.learning.cleaning import centre
from bids_app.learning.split import Split

VALUES_AT_ONCE = 2**24


class CentredFeatures:
    """A training set's features, less the mean of each group whose mean the fits remove.

    A missing value then is 0, and no value depends on the people of another sample.
    """

    def __init__(self, features: np.ndarray, split: Split) -> None:
        codes = split.site_codes
        self._features, self._order = features, np.argsort(codes, kind="stable")
        self._rows, self._ends = split.rows[self._order], np.bincount(codes).cumsum()
        self._back = np.argsort(self._order)
        self.means = np.empty((len(self._ends), features.shape[1]), np.float32)  # once it is read

    def whole(self) -> np.ndarray:
        return np.hstack(list(self._blocks()))[self._back]

    def gram(self) -> np.ndarray:
        """Return the (people, people) inner products."""
        gram = np.zeros((len(self._rows), len(self._rows)), np.float32, order="F")
        for block in self._blocks():
            blas.ssyrk(1, block[self._back].T, 1, gram, trans=True, overwrite_c=True)
        for row in range(len(gram)):  # only one triangle was filled
            gram[row, :row] = gram[:row, row]
        return gram.T

    def weighted_sums(self, coefficients: np.ndarray) -> np.ndarray:
        """Turn (rows, people) coefficients into (rows, features) weights."""
        ordered = coefficients[:, self._order].astype(np.float32)
        return np.hstack([ordered @ block for block in self._blocks()])

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Turn (features, columns) weights into (people, columns) values."""
        values, start = np.zeros((len(self._rows), weights.shape[1])), 0
        for block in self._blocks():
            values += block @ weights[start : start + block.shape[1]]
            start += block.shape[1]
        return values[self._back]

    def _blocks(self) -> Iterator[np.ndarray]:
        width = max(VALUES_AT_ONCE // len(self._rows), 1024)
        for start in range(0, self._features.shape[1], width):
            columns = slice(start, start + width)
            block = self._features[self._rows, columns].astype(np.float32, copy=False)
            for group, rows in enumerate(np.split(block, self._ends[:-1])):
                self.means[group, columns] = centre(rows)
            yield block


def inverse_spreads(centred: np.ndarray) -> np.ndarray:
    """Return what standardises each column, or 0 for one that does not vary."""
    spread = centred.std(axis=0, dtype=float)
    is_flat = spread <= 1e-6 * np.abs(centred).max(axis=0)
    return (1 / np.where(is_flat, np.inf, spread)).astype(np.float32)
