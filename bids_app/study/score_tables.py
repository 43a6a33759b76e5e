"""The tables that follow from each evaluation alone."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bids_app.formats.tables import Rows, gather_rows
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
        name: gather_rows([own | one.key for one in evaluations if (own := rows(one))])
        for name, rows in _TABLES.items()
    }


def prediction_rows(
    cohort: Cohort, people: np.ndarray, outputs: np.ndarray, probability: np.ndarray | None
) -> Rows:
    names = {
        "participant_id": "participant_id",
        "dataset": "dataset",
        "sample": "sample",
        "observed": "label",
    }
    return {name: cohort.column(source)[people] for name, source in names.items()} | {
        **cohort.target.predictions(outputs),
        "probability": np.nan if probability is None else probability,
    }


def _parcels(evaluation: Evaluation) -> np.ndarray:
    return np.array(evaluation.trained.parcels or [None], object)


def _accuracy(evaluation: Evaluation) -> Rows:
    scores, metric = evaluation.scores, evaluation.trained.target.metric
    about = {"parcel": _parcels(evaluation), "n": len(evaluation.people)}
    return {**about, **scores.by_unit, metric: scores.score}


def _summary(evaluation: Evaluation) -> Rows:
    scores, target = evaluation.scores, evaluation.trained.target
    accuracy = scores.score
    row: Rows = {
        "n": len(evaluation.people),
        "metric": target.metric,
        "score": scores.headline,
        "mean_accuracy": known_mean(accuracy),
        "mean_auc": known_mean(scores.by_unit.get("auc", np.empty(0))),
        **scores.beside,
        "p": evaluation.tail.p if evaluation.tail else np.nan,
        "p_beyond_confounds": evaluation.beyond.p if evaluation.beyond else np.nan,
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
    return row


def _dice(evaluation: Evaluation) -> Rows:
    cv = _map_to_compare_with(evaluation)
    return {} if cv is None else dice_by_threshold(cv, evaluation.scores.score)


def _map_to_compare_with(evaluation: Evaluation) -> np.ndarray | None:
    # The overlap's thresholds are accuracies of two classes.
    trained = evaluation.trained
    has_map = (
        trained.parcels and trained.target.is_binary and np.isfinite(evaluation.scores.headline)
    )
    return evaluation.trained.cv_scores if has_map and evaluation.test != CV else None


def _significance(evaluation: Evaluation) -> Rows:
    if (tested := evaluation.significance) is None:
        return {}
    return {"parcel": _parcels(evaluation)} | {
        name: value for name, value in vars(tested).items() if name != "headline"
    }


def _roc(evaluation: Evaluation) -> Rows:
    scores = evaluation.scores
    if evaluation.trained.parcels or np.isnan(scores.headline) or not scores.curves:
        return {}
    return {
        "false_positive_rate": np.append(0, ROC_POINTS),
        "true_positive_rate": np.append(0, evaluation.scores.curves["roc"]),
    }


_TABLES: dict[str, Callable[[Evaluation], Rows]] = {
    "accuracy": _accuracy,
    "summary": _summary,
    "dice": _dice,
    "significance": _significance,
    "roc": _roc,
}
