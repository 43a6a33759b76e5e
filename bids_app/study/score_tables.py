"""The tables that follow from each evaluation alone."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bids_app.study.cohort import Cohort
from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.overlap import dice_by_threshold, top_tenth_dice, weighted_mean_dice
from bids_app.study.scoring import ROC_POINTS, known_mean, top_tenth


def score_tables(evaluations: Sequence[Evaluation]) -> dict[str, pd.DataFrame]:
    return {
        name: stack([rows(evaluation).assign(**evaluation.key) for evaluation in evaluations])
        for name, rows in _TABLES.items()
    }


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def prediction_rows(
    cohort: Cohort, people: pd.Index, decision: np.ndarray, probability: np.ndarray | None
) -> pd.DataFrame:
    # As categories, since --apply repeats each person for every parcel.
    rows = cohort.people[["participant_id", "dataset", "sample", "label"]].astype("category")
    predicted = np.where(np.isnan(decision), -1, decision > 0).astype(np.int8)
    return (
        rows.loc[people]
        .rename(columns={"label": "observed"})
        .assign(
            predicted=pd.Categorical.from_codes(predicted, cohort.classes),
            decision=decision,
            probability=np.nan if probability is None else probability,
        )
    )


def _accuracy(evaluation: Evaluation) -> pd.DataFrame:
    scores = evaluation.scores
    columns = {
        "parcel": evaluation.classifiers.parcels or None,
        "balanced_accuracy": scores.accuracy,
        "auc": scores.auc,
        "recall_{0}": scores.recalls[0],
        "recall_{1}": scores.recalls[1],
        "n": len(evaluation.people),
    }
    return pd.DataFrame(columns)


def _summary(evaluation: Evaluation) -> pd.DataFrame:
    scores, classifiers = evaluation.scores, evaluation.classifiers
    accuracy = scores.accuracy
    row = {
        "n": len(evaluation.people),
        "mean_accuracy": known_mean(accuracy),
        "mean_auc": known_mean(scores.auc),
        "p": evaluation.significance.headline_p if evaluation.significance else np.nan,
        "unseen": evaluation.unseen,
        "n_outside_range": evaluation.n_outside_range,
        "n_related": evaluation.n_related,
    }
    row["ci_low"], row["ci_high"] = evaluation.interval(scores.headline, scores.credit)
    if classifiers.parcels:
        row["top10_accuracy"] = scores.headline
        row["top10_optimistic"] = known_mean(accuracy[top_tenth(accuracy)])
    else:
        interval = evaluation.interval(scores.auc[0], scores.placement, (1, 1))
        row["auc_ci_low"], row["auc_ci_high"] = interval
    if (cv := _map_to_compare_with(evaluation)) is not None:
        row["wmdice"] = weighted_mean_dice(cv, accuracy)
        row["top10_dice"] = top_tenth_dice(cv, accuracy)
    return pd.DataFrame([row]).astype({"n_outside_range": "Int64"})


def _dice(evaluation: Evaluation) -> pd.DataFrame:
    cv = _map_to_compare_with(evaluation)
    return pd.DataFrame() if cv is None else dice_by_threshold(cv, evaluation.scores.accuracy)


def _map_to_compare_with(evaluation: Evaluation) -> np.ndarray | None:
    has_map = evaluation.classifiers.parcels and np.isfinite(evaluation.scores.headline)
    return evaluation.classifiers.cv_accuracy if has_map and evaluation.test != CV else None


def _significance(evaluation: Evaluation) -> pd.DataFrame:
    if (tested := evaluation.significance) is None:
        return pd.DataFrame()
    return pd.DataFrame({"parcel": evaluation.classifiers.parcels or None, **vars(tested)})


def _roc(evaluation: Evaluation) -> pd.DataFrame:
    if evaluation.classifiers.parcels or np.isnan(evaluation.scores.headline):
        return pd.DataFrame()
    return pd.DataFrame(
        {
            "false_positive_rate": np.append(0, ROC_POINTS),
            "true_positive_rate": np.append(0, evaluation.scores.roc),
        }
    )


_TABLES: dict[str, Callable[[Evaluation], pd.DataFrame]] = {
    "accuracy": _accuracy,
    "summary": _summary,
    "dice": _dice,
    "significance": _significance,
    "roc": _roc,
}
