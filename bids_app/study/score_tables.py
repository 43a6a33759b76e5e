"""The tables that follow from each evaluation alone."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bids_app.formats.tables import stack
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.inference.between_maps import (
    dice_by_threshold,
    top_tenth_dice,
    weighted_mean_dice,
)
from bids_app.targets.classes import ROC_POINTS
from bids_app.targets.target import known_mean, top_tenth


def score_tables(evaluations: Sequence[Evaluation]) -> dict[str, pd.DataFrame]:
    return {
        name: stack([rows(evaluation).assign(**evaluation.key) for evaluation in evaluations])
        for name, rows in _TABLES.items()
    }


def prediction_rows(
    cohort: Cohort, people: np.ndarray, outputs: np.ndarray, probability: np.ndarray | None
) -> pd.DataFrame:
    rows = cohort.people[["participant_id", "dataset", "sample", "label"]].iloc[people]
    return rows.rename(columns={"label": "observed"}).assign(
        **cohort.target.predictions(outputs),
        probability=np.nan if probability is None else probability,
    )


def _accuracy(evaluation: Evaluation) -> pd.DataFrame:
    scores, trained = evaluation.scores, evaluation.trained
    about = {"parcel": trained.parcels or None, "n": len(evaluation.people)}
    return pd.DataFrame({**about, **scores.by_unit, trained.target.metric: scores.score})


def _summary(evaluation: Evaluation) -> pd.DataFrame:
    scores, target = evaluation.scores, evaluation.trained.target
    accuracy = scores.score
    row = {
        "n": len(evaluation.people),
        "metric": target.metric,
        "score": scores.headline,
        "mean_accuracy": known_mean(accuracy),
        "mean_auc": known_mean(scores.by_unit.get("auc", np.empty(0))),
        **scores.beside,
        "p": evaluation.significance.headline_p if evaluation.significance else np.nan,
        "unseen": evaluation.unseen,
        "n_outside_range": evaluation.n_outside_range,
        "n_related": evaluation.n_related,
    }
    row["ci_low"], row["ci_high"] = evaluation.interval()
    if evaluation.trained.parcels:
        row["top10_accuracy"] = scores.headline
        row["top10_optimistic"] = known_mean(accuracy[top_tenth(accuracy)])
    elif target.is_binary:
        row["auc_ci_low"], row["auc_ci_high"] = evaluation.auc_interval()
    if (cv := _map_to_compare_with(evaluation)) is not None:
        row["wmdice"] = weighted_mean_dice(cv, accuracy)
        row["top10_dice"] = top_tenth_dice(cv, accuracy)
    return pd.DataFrame([row]).astype({"n_outside_range": "Int64"})


def _dice(evaluation: Evaluation) -> pd.DataFrame:
    cv = _map_to_compare_with(evaluation)
    return pd.DataFrame() if cv is None else dice_by_threshold(cv, evaluation.scores.score)


def _map_to_compare_with(evaluation: Evaluation) -> np.ndarray | None:
    # The overlap's thresholds are accuracies of two classes.
    trained = evaluation.trained
    has_map = (
        trained.parcels and trained.target.is_binary and np.isfinite(evaluation.scores.headline)
    )
    return evaluation.trained.cv_scores if has_map and evaluation.test != CV else None


def _significance(evaluation: Evaluation) -> pd.DataFrame:
    if (tested := evaluation.significance) is None:
        return pd.DataFrame()
    return pd.DataFrame({"parcel": evaluation.trained.parcels or None, **vars(tested)})


def _roc(evaluation: Evaluation) -> pd.DataFrame:
    scores = evaluation.scores
    if evaluation.trained.parcels or np.isnan(scores.headline) or not scores.curves:
        return pd.DataFrame()
    return pd.DataFrame(
        {
            "false_positive_rate": np.append(0, ROC_POINTS),
            "true_positive_rate": np.append(0, evaluation.scores.curves["roc"]),
        }
    )


_TABLES: dict[str, Callable[[Evaluation], pd.DataFrame]] = {
    "accuracy": _accuracy,
    "summary": _summary,
    "dice": _dice,
    "significance": _significance,
    "roc": _roc,
}
