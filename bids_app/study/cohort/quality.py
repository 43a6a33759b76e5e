"""The cohort's quality: differences between the classes, motion and coverage."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth

from bids_app.formats.tables import stack
from bids_app.resources import release
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.cohort.roster import members
from bids_app.study.designs.matching import standardized_difference
from bids_app.study.inference.intervals import difference_test, jackknife

MEASURES = ("age", "mean_fd", "tiv", "missing_fraction")
QCFC_BINS = np.linspace(-1, 1, 101)
MIN_QCFC_PEOPLE = 8
VALUES_AT_ONCE = 2**21
FEWEST_TO_DESCRIBE = 5  # the mean of a smaller group says too much about each of them


def class_balance(roster: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    rows, target = [], cohort.target
    # The hold-out is never matched, so it would hide how well the training people are.
    parts = roster.assign(sample=roster["sample"].mask(roster["holdout"] == "test", "holdout"))
    measures = [name for name in MEASURES if not cohort.is_target(cohort.people[name])]
    for sample, people in members(parts[parts["status"] != "unmatched"]).items():
        for measure in measures:
            values = cohort.column(measure)[people].astype(float)
            known = people[~np.isnan(values) & pd.notna(cohort.column("label")[people])]
            labels, values = cohort.labels(known), cohort.column(measure)[known].astype(float)
            if target.counts(labels).min() < FEWEST_TO_DESCRIBE:
                continue
            row: dict[str, Any] = {"sample": sample, "measure": measure}
            for code, name in enumerate(target.classes):
                row[f"mean_{name}"] = values[labels == code].mean()
            if target.is_binary:
                first, second = values[~labels], values[labels]
                spread = jackknife(values, labels, cohort.column("family")[known], (-1, 1))
                row["standardized_difference"] = float(standardized_difference(first, second))
                row["p"] = difference_test(second.mean() - first.mean(), spread)["p"]
            elif not target.classes and np.ptp(values) and np.ptp(labels):
                row["r"] = np.corrcoef(values, labels)[0, 1]
            rows.append(row)
    return pd.DataFrame(rows)


def parcel_table(roster: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    space, included = cohort.space, roster[roster["status"] != "excluded"]
    size = len(space.parcels)
    lacking = cohort.lacking[included.index].sum(axis=0)
    return pd.DataFrame(
        {
            "index": np.arange(1, size + 1),
            "parcel": space.parcels,
            "network": space.networks or "",
            "missing_fraction": lacking / max(len(included), 1),
            **dict(zip("xyz", space.centres().round(1).T, strict=True)),
        }
    )


def motion_tables(roster: pd.DataFrame, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """QC-FC: how each edge goes with head motion across the people of a sample."""
    summaries, histograms = [], []
    for sample, people in members(roster).items():
        known = roster.loc[people].dropna(subset="mean_fd")
        if len(known) < MIN_QCFC_PEOPLE or known["mean_fd"].nunique() < 2:
            continue
        age = known["age"].fillna(known["age"].mean()).fillna(0)
        labels = np.nan_to_num(cohort.target.design(cohort.labels(known.index)))
        nuisance = np.column_stack([np.ones(len(known)), *labels, age])
        rows, motion = known["row"].to_numpy(), known["mean_fd"].to_numpy()
        r, df = _partial_correlations(cohort.features, rows, motion, nuisance)
        if not len(r):
            continue
        median_t, critical_t = stats.t.ppf([0.75, 0.975], df)
        summaries.append(
            {
                "sample": sample,
                "n": len(known),
                "median_abs_qcfc": np.median(np.abs(r)),
                "chance_abs_qcfc": median_t / np.hypot(median_t, df**0.5),
                "fraction_significant": np.mean(
                    np.abs(r) > critical_t / np.hypot(critical_t, df**0.5)
                ),
            }
        )
        centres = ((QCFC_BINS[1:] + QCFC_BINS[:-1]) / 2).round(6)
        edges = np.histogram(r, QCFC_BINS)[0]
        histograms.append(pd.DataFrame({"sample": sample, "r": centres, "edges": edges}))
    return {"quality": pd.DataFrame(summaries), "qcfc": stack(histograms)}


def _partial_correlations(
    features: np.ndarray, rows: np.ndarray, motion: np.ndarray, nuisance: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return r for each edge that nobody lacks, and its degrees of freedom."""
    basis = orth(nuisance)
    motion = motion - basis @ (basis.T @ motion)
    parts = []
    width = max(VALUES_AT_ONCE // len(rows), 1)
    for start in range(0, features.shape[1], width):
        edges = features[rows, start : start + width].astype(float)
        release(features)
        edges -= basis @ (basis.T @ edges)
        norms = np.linalg.norm(edges, axis=0) * np.linalg.norm(motion)
        varying = norms > 1e-9
        parts.append((motion @ edges)[varying] / norms[varying])
    return np.concatenate(parts), len(rows) - basis.shape[1] - 1
