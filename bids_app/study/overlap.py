"""How far two accuracy maps agree."""

import numpy as np
import pandas as pd

from bids_app.study.scoring import top_tenth

THRESHOLDS = np.arange(50, 71, 2) / 100


def dice_by_threshold(cv: np.ndarray, test: np.ndarray) -> pd.DataFrame:
    """One row for each threshold, from two maps of balanced accuracy."""
    # Rounded, as the mean of 0.6 and 0.8 falls just short of 0.7.
    in_cv, in_test = (accuracy.round(9) >= THRESHOLDS[:, None] for accuracy in _in_both(cv, test))
    n_cv, n_test, n_common = in_cv.sum(axis=1), in_test.sum(axis=1), (in_cv & in_test).sum(axis=1)
    return pd.DataFrame(
        {
            "threshold": THRESHOLDS,
            "dice": 2 * n_common / np.maximum(n_cv + n_test, 1),
            "n_cv": n_cv,
            "n_test": n_test,
            "n_common": n_common,
        }
    )


def weighted_mean_dice(cv: np.ndarray, test: np.ndarray) -> float:
    """The paper's wmDice, whose ceiling is 0.6."""
    return float(np.mean(THRESHOLDS * dice_by_threshold(cv, test)["dice"]))


def top_tenth_dice(cv: np.ndarray, test: np.ndarray) -> float:
    cv, test = _in_both(cv, test)
    return float(np.isin(top_tenth(cv), top_tenth(test)).mean())


def _in_both(cv: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.array([cv, test])[:, np.isfinite(cv + test)]
