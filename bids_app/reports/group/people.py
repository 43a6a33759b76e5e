"""The people of a study, counted. Only `listed_rows` tells of single people."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from bids_app.reports.group.layout import Layout
from bids_app.reports.page import UNKNOWN
from bids_app.reports.participant import HIGH_MEAN_FD
from bids_app.study.cohort.quality import FEWEST_TO_DESCRIBE

NO_SAMPLE = "(no sample)"
MANY_MISSING = 0.05  # of the parcels


def anonymous(text: str) -> str:
    """Take participants' ids out of a reason or a note.

    >>> anonymous("the same scan as sub-07 of Leiden")
    'the same scan as another participant'
    """
    text = re.sub(r"^the same scan as .*", "the same scan as another participant", text)
    return re.sub(r"\bsub-[\w+]+", "a participant", text)


def sample_rows(results: Layout) -> list[dict[str, Any]]:
    """As in the paper's Table 1: each sample after matching, then the sets drawn from them."""
    people, rows = results.tables["participants"].fillna({"sample": NO_SAMPLE}), []
    chosen = people[
        ~people["status"].isin(["excluded", "unmatched"]) & (people["holdout"] != "test")
    ]
    external = results.record["external"]
    for sample, found in sorted(
        people.groupby("sample"), key=lambda group: group[0] not in external
    ):
        included, own = found[found["status"] != "excluded"], chosen[chosen["sample"] == sample]
        role = (
            "training"
            if sample in results.record["samples"]
            else "test only"
            if results.applied
            else "external"
        )
        rows.append(
            _described(own, results)
            | {
                "sample": sample,
                "role": role if len(included) else "unused",
                "found": f"{len(found):,}",
                "included": f"{len(included):,}",
            }
            | {
                "lacks_a_class": len(included) > 0
                and bool(set(results.target.classes) - set(included["label"]))
            }
        )
    drawn = {
        ("compound", "training"): people["compound"] == "train",
        ("hold-out", "test only"): people["holdout"] == "test",
        ("all", "training"): people["status"].isin(["matched", "unmatched"])
        & (results.kind("all") == "all")
        & (people["status"] == "unmatched").any(),
    }
    return rows + [
        _described(people[own], results)
        | {"sample": name, "role": role, "found": "", "included": "", "lacks_a_class": False}
        for (name, role), own in drawn.items()
        if own.any()
    ]


def _described(people: pd.DataFrame, results: Layout) -> dict[str, Any]:
    row: dict[str, Any] = {"n": len(people), "range": _range(people["age"])}
    for side, label in enumerate(results.target.classes or [None]):
        ages = people["age"][people["label"] == label] if label else people["age"]
        row[f"n{side}"] = len(ages)
        row[f"age{side}"] = (
            f"{ages.mean():.1f} ± {ages.std():.1f}"
            if ages.count() >= FEWEST_TO_DESCRIBE
            else UNKNOWN
        )
    return row


def _range(ages: pd.Series) -> str:
    """In whole years, so that it is nobody's own age."""
    return (
        f"{np.floor(ages.min()):.0f}\N{EN DASH}{np.ceil(ages.max()):.0f}"
        if ages.count() >= FEWEST_TO_DESCRIBE
        else UNKNOWN
    )


def flags(results: Layout) -> pd.DataFrame:
    """Which of the included people moved a lot, or lack many parcels."""
    people = results.tables["participants"]
    found = {
        "motion": people["mean_fd"] > HIGH_MEAN_FD,
        "missing": people["missing_fraction"] > MANY_MISSING,
    }
    return pd.DataFrame(found).mul(people["status"] != "excluded", axis=0)


def listed_rows(results: Layout, folder: Path) -> list[dict[str, Any]]:
    """For people.html: those who were left out or flagged, with their pages if those exist."""
    people = results.tables["participants"].join(flags(results))
    homes = {dataset["name"]: dataset.get("path") for dataset in results.record["datasets"]}
    rows = people[(people["status"] == "excluded") | people["motion"] | people["missing"]].to_dict(
        "records"
    )
    for row in rows:
        page = Path(homes[row["dataset"]] or folder, f"{row['participant_id']}.html")
        has_page = homes[row["dataset"]] and page.is_file()
        row["page"] = quote(os.path.relpath(page, folder)) if has_page else ""
    return rows


def exclusion_rows(results: Layout, status: str = "excluded") -> list[dict[str, Any]]:
    people = results.tables["participants"].fillna({"sample": NO_SAMPLE})
    excluded = people[people["status"] == status]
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
