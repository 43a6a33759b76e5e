"""The people of a study, counted. Nothing here tells of a single person."""

import re
from typing import Any

import pandas as pd

from bids_app.reports.group.layout import Layout
from bids_app.reports.page import UNKNOWN
from bids_app.study.cohort.quality import FEWEST_TO_DESCRIBE

NO_SAMPLE = "(no sample)"


def anonymous(text: str) -> str:
    """Take participants' ids out of a reason or a note.

    >>> anonymous("the same scan as sub-07 of Leiden")
    'the same scan as a participant of Leiden'
    """
    return re.sub(r"\bsub-[\w+]+", "a participant", text)


def sample_rows(results: Layout) -> list[dict[str, Any]]:
    people = results.tables["participants"].fillna({"sample": NO_SAMPLE})
    rows = []
    for sample, found in people.groupby("sample"):
        included = found[found["status"] != "excluded"]
        role = "training" if sample in results.record["samples"] else "test only"
        row = {
            "sample": sample,
            "role": role if len(included) else "unused",
            "found": len(found),
            "eligible": found["eligible"].eq(True).sum(),
            "included": len(included),
            "lacks_a_class": bool(set(results.target.classes) - set(included["label"])),
        }
        for side, label in enumerate(results.target.classes or [None]):
            ages = included["age"][included["label"] == label] if label else included["age"]
            described = ages.count() >= FEWEST_TO_DESCRIBE
            row[f"n{side}"] = len(ages)
            row[f"age{side}"] = f"{ages.mean():.1f} ± {ages.std():.1f}" if described else UNKNOWN
        rows.append(row)
    return rows


def exclusion_rows(results: Layout) -> list[dict[str, Any]]:
    people = results.tables["participants"].fillna({"sample": NO_SAMPLE})
    excluded = people[people["status"] == "excluded"]
    rows = [
        {
            "reason": reason,
            "people": len(own),
            "samples": ", ".join(
                f"{name} ({n})" for name, n in own.groupby("sample").size().items()
            ),
        }
        for reason, own in excluded.groupby(excluded["reason"].map(anonymous))
    ]
    return sorted(rows, key=lambda row: -row["people"])


def balance_rows(results: Layout) -> pd.DataFrame:
    """The measures that vary."""
    table = results.tables["balance"].copy()
    means = [f"mean_{name}" for name in results.target.classes]
    names = {
        "age": "age (years)",
        "mean_fd": "mean FD (mm)",
        "tiv": "TIV (ml)",
        "missing_fraction": "parcels missing (%)",
    }
    table.loc[table["measure"] == "missing_fraction", means] *= 100
    table = table[table["r"].notna() if not means else table[means].nunique(axis=1) > 1]
    return table.replace({"measure": names})


def prediction_rows(results: Layout) -> pd.DataFrame:
    """How a saved model classified each sample."""
    table = results.tables["predictions"][["dataset", "participant_id", "sample", "predicted"]]
    table = table.dropna()
    table["person"] = table.groupby(["dataset", "participant_id"]).ngroup()
    samples, classes = table.groupby("sample"), results.target.classes
    if classes:
        shares = pd.crosstab(table["sample"], table["predicted"], normalize="index")
        described = shares.reindex(columns=classes, fill_value=0).add_prefix("called_")
    else:
        described = samples["predicted"].agg(["mean", "std"])
    people = samples["person"].nunique()
    return (
        described[people >= FEWEST_TO_DESCRIBE]
        .reindex(people.index)
        .assign(people=people)
        .reset_index()
    )
