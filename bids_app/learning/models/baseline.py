"""What a few columns of the table predict without the brain."""

import numpy as np

from bids_app.learning.model import Model
from bids_app.learning.split import People, Split


class Baseline(Model):
    """Least squares. With classes, each weighted equally, that is LDA at equal priors.

    A study has thousands of these fits, on which scikit-learn's checks would take seconds.
    """

    name = "baseline"

    def fit_rows(self, features: np.ndarray, training: Split) -> None:
        values, target = features[training.rows], training.target
        weights = 1 / target.counts(training.labels)[target.strata(training.labels)]
        weights /= weights.sum()
        columns, root = target.design(training.labels), np.sqrt(weights)[:, None]
        self._centre, means = weights @ values, columns @ weights
        centred = values - self._centre
        slopes = np.linalg.lstsq(centred * root, (columns.T - means) * root)[0]
        variance = weights @ np.square(centred @ slopes)
        gain, self._offset, _ = target.readout(means, variance, variance)
        self._slopes, self._target = slopes * gain, target

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        outputs = (features[people.rows] - self._centre) @ self._slopes + self._offset
        return self._target.as_outputs(outputs.T[None].round(12))  # so rounding predicts nothing
