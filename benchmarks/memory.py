"""Does `--mem-mb` hold? Each model, and `--apply`, under the least limit that it accepts.

Each case simulates its people, then runs the study and saves it, with its report, in a new process.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier

from benchmarks.commands import run_alone
from benchmarks.consortium import simulate
from bids_app import InputError, Results, run_study
from bids_app.cli.keywords import study_settings
from bids_app.formats.feature_space import FeatureSpace
from bids_app.workflows.loading.arrays import load_arrays
from bids_app.workflows.study import carry_out

# People, sites and parcels. Fewer folds and fitted parcels save time, and next to no memory.
SIZES = ((1_000, 50, 100), (12_000, 21, 40))
FEW = {"folds": 2, "repeats": 1, "inner_folds": 2, "sample_column": "site"}
CASES: dict[str, dict[str, Any]] = {
    "`parcelwise`": FEW | {"models": ["parcelwise"], "parcels": ["1", "2"]},
    "`parcelwise-ridge`": FEW | {"models": ["parcelwise-ridge"]},
    "`whole-brain`": FEW | {"models": ["whole-brain"]},
    "A user's `RidgeClassifier`": FEW | {"models": {"own": RidgeClassifier()}},
    "`gray-matter`": FEW | {"models": ["gray-matter"], "search_steps": 1},
    "`--apply`, parcelwise": {"apply": "parcelwise-ridge", "sample_column": "site"},
    "`--apply`, whole-brain": {"apply": "whole-brain", "sample_column": "site"},
}


def run(quick: bool = False) -> None:
    print("| Simulated people | Model | Least limit accepted (MB) | Peak (MB) |\n|---|---|---|---|")
    for n_people, n_sites, parcels in ((200, 4, 20),) if quick else SIZES:
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "edges.npy")
            people = simulate(path, n_people, n_sites, parcels)
            for name, options in CASES.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    limit, peak = pool.submit(measure, path, people, options).result()
                size = f"{n_people:,} at {n_sites} sites, {parcels} parcels"
                print(f"| {size} | {name} | {limit:,} | {peak:,.0f} |", flush=True)


def measure(path: Path, people: pd.DataFrame, options: dict[str, Any]) -> tuple[int, float]:
    if model := options.get("apply"):
        options = options | {"apply": path.parent / model / f"models/model-{model}_train-all.npz"}
    study = gray_matter_study if options.get("models") == ["gray-matter"] else run_study
    limit = 1
    while True:
        try:
            results = study(np.load(path, mmap_mode="r"), people, mem_mb=limit, **options)
            break
        except InputError as refusal:
            if not (needed := re.search(r"needs about ([\d,]+) MB", str(refusal))):
                raise
            limit = int(needed[1].replace(",", ""))
    results.save(path.parent / ("applied" if model else results.record["models"][0]))
    status = Path("/proc/self/status").read_text()  # ru_maxrss would start from the parent's
    return limit, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def gray_matter_study(edges: np.ndarray, people: pd.DataFrame, **options: Any) -> Results:
    """Take the edges for voxels, as writing 12,000 maps would take longer than the study."""
    study = load_arrays(edges, people, study_settings(options | {"models": None}))
    mask = (np.arange(20**3) < edges.shape[1]).reshape(20, 20, 20).astype(np.uint8)
    space = FeatureSpace(
        kind="gray-matter", name="mwp1", image=mask, affine=np.diag([3, 3, 3, 1.0])
    )
    settings = replace(study.settings, features=space.kind, models=("gray-matter",))
    return carry_out(replace(study, cohort=replace(study.cohort, space=space), settings=settings))


if __name__ == "__main__":
    run_alone(run)
