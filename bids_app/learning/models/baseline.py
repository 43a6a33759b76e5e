"""What a few columns of the table predict without the brain."""

import numpy as np

from bids_app.learning.model import Model
from bids_app.learning.split import People, Split


class Baseline(Model):
    """Least squares with the classes weighted equally, which is LDA at equal priors.

    A study has thousands of these fits, on which scikit-learn's checks would take seconds.
    """

    name = "baseline"

    def fit_rows(self, features: np.ndarray, training: Split) -> None:
        values, labels = features[training.rows], training.labels
        weights = 1 / training.target.counts(labels)[training.target.strata(labels)]
        self._centre, root = np.average(values, axis=0, weights=weights), np.sqrt(weights)
        weighted = (values - self._centre) * root[:, None]
        self._slopes = np.linalg.lstsq(weighted, np.where(labels, root, -root))[0]

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        # Rounded, so that rounding error predicts nothing.
        return ((features[people.rows] - self._centre) @ self._slopes).round(12)[None]
