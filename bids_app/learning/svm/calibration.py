"""From out-of-fold decision values to a threshold and to probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit


def midpoint(decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the value halfway between the classes' means of (..., people) decisions."""
    return (decisions[..., labels].mean(axis=-1) + decisions[..., ~labels].mean(axis=-1)) / 2


def accuracy_error(labels: np.ndarray) -> float:
    """Return the standard error of a balanced accuracy near chance, on these people."""
    return float(np.sqrt(1 / labels.sum() + 1 / (~labels).sum()) / 4)


def calibration_slope(decisions: np.ndarray, labels: np.ndarray) -> float:
    """Fit Platt's sigmoid to out-of-fold decisions, (people,), with equal weight on each class.

    The sigmoid has no offset and a positive slope, so that the likelier class is always the
    predicted one. Decisions that tell nothing give probabilities of one half.
    """
    spread = float(np.sqrt(np.mean(decisions**2)))
    if spread == 0:
        return 1.0
    margins = np.where(labels, decisions, -decisions) / spread
    class_size = np.where(labels, labels.sum(), (~labels).sum())
    # Platt's soft targets keep the slope finite when no training person is misclassified.
    doubt = 1 / (class_size + 2)

    def loss(slope: float) -> float:
        likelihood = (1 - doubt) * log_expit(slope * margins) + doubt * log_expit(-slope * margins)
        return -float(np.sum(likelihood / class_size))

    return float(minimize_scalar(loss, bounds=(1e-3, 100), method="bounded").x) / spread


def calibrated(decisions: np.ndarray, slope: float) -> np.ndarray:
    """Return the probability of the positive class, were both classes equally common."""
    return expit(slope * np.asarray(decisions, dtype=np.float64))
