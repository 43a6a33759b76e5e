"""The whole-brain model and its contenders on real connectomes, with each site left out in turn.

All go through `run_study` with its defaults. Needs PARCELWISE_TEST_DATA.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.commands import run_alone
from bids_app import run_study

TASKS = {
    "FCP, sex": ("fcp", "sex"),
    "ABIDE, sex": ("abide_sites", "sex"),
    "ABIDE, diagnosis": ("abide_sites", "diagnosis"),
    "ABIDE, age": ("abide_sites", "age"),
}


def read_study(folder: Path) -> tuple[np.ndarray, pd.DataFrame]:
    edges = np.load(folder / "connectomes.npy").astype(np.float32)
    if (folder / "participants.tsv").exists():
        return edges, pd.read_csv(folder / "participants.tsv", sep="\t")
    source = pd.read_csv(folder / "phenotypes.csv")
    people = {
        "participant_id": source["SUB_ID"],
        "site": source["SITE_ID"],
        "sex": source["SEX"].map({1: "male", 2: "female"}),
        "diagnosis": source["DX_GROUP"].map({1: "autism", 2: "control"}),
        "age": source["AGE_AT_SCAN"],
        "mean_fd": source["func_mean_fd"],
    }
    return edges, pd.DataFrame(people)


def left_out_scores(
    edges: np.ndarray, people: pd.DataFrame, target: str, name: str = "whole-brain", own: Any = None
) -> list[float]:
    """Return the sites' mean balanced accuracy and AUC, or their mean r, weighted by size."""
    options = {"sample_column": "site", "leave_one_sample_out": True, "repeats": 1}
    summary = run_study(edges, people, target=target, models={name: own}, **options).scores
    rows = summary[summary["train"] == "compound-without-" + summary["test"]].dropna(subset="score")
    if target == "age":
        return [np.average(rows["score"], weights=rows["n"])]
    return [rows["score"].mean(), rows["mean_auc"].mean()]


def run(quick: bool = False) -> None:
    if not (shared := os.environ.get("PARCELWISE_TEST_DATA")):
        print("Skipped: the whole-brain comparison needs real data. Set PARCELWISE_TEST_DATA.")
        return
    print("| Model |", " | ".join(TASKS), "|\n" + "|---" * (1 + len(TASKS)) + "|")
    for name in ["whole-brain", *["parcelwise-ridge", "components"] * (not quick)]:
        cells = []
        for dataset, target in TASKS.values():
            last = (
                Ridge()
                if target == "age"
                else LogisticRegression(class_weight="balanced", max_iter=999)
            )
            own = make_pipeline(StandardScaler(), PCA(0.7), last) if name == "components" else None
            scores = left_out_scores(*read_study(Path(shared, "data", dataset)), target, name, own)
            cells.append(" / ".join(f"{score:.3f}" for score in scores))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    run_alone(run)
