"""Nested cross-validation of one parcel on one core, against scikit-learn and its relatives.

parcelwise runs all 51 searches through `nested_cv`. A peer runs one to three of the same
searches, in an environment of its own that `uv` makes, and its time is extrapolated from those.
Real connectomes are used if PARCELWISE_TEST_DATA is set.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.commands import run_alone
from benchmarks.training_data import Parcel, real, simulated
from benchmarks.training_peers import PEERS
from bids_app.learning.estimator import nested_cv
from bids_app.learning.folds import plan_folds
from bids_app.learning.models.parcelwise import ParcelwiseSVC

SEARCHES = 51  # 10 folds x 5 repeats, and the final model
PEER_PYTHON = "3.11"  # the last with distutils, which julearn imports
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run(quick: bool = False) -> None:
    peers = list(PEERS)[:2] if quick else list(PEERS)
    start = time.process_time()
    time_parcelwise(simulated(40, n_edges=5))
    print(f"First call, which compiles or loads the solver: {time.process_time() - start:.1f} s.")
    print(f"CPU seconds for one parcel's {SEARCHES} searches, and (in brackets) the ratio.")
    print("Peers are extrapolated from one to three searches.\n")
    print("| Data | People | Accuracy | parcelwise |", " | ".join(peers), "|")
    print("|---" * (4 + len(peers)) + "|")
    for name, parcel in _datasets(quick):
        ours, accuracy = time_parcelwise(parcel)
        theirs = [time_peer(peer, parcel, 1 if quick else 3) for peer in peers]
        cells = [f"{took:.1f} ({took / ours:.0f})" if took else "not run" for took in theirs]
        row = f"| {name} | {len(parcel.labels):,} | {accuracy:.2f} | {ours:.3f} |"
        print(row, " | ".join(cells), "|", flush=True)


def time_parcelwise(parcel: Parcel) -> tuple[float, float]:
    """Return the CPU seconds and accuracy of `nested_cv`, its checks and folds included."""
    connectomes, model = parcel.as_connectomes(), ParcelwiseSVC(parcels=[0], n_jobs=1)
    start = time.process_time()
    scores = nested_cv(model, connectomes, parcel.labels, confounds=parcel.ages)
    return time.process_time() - start, float(scores.mean())


def time_peer(name: str, parcel: Parcel, n_searches: int) -> float | None:
    """Return a peer's CPU seconds for all the searches, or None after saying why it failed."""
    package = PEERS[name][1]
    python = [sys.executable]
    if package != "scikit-learn":
        if not shutil.which("uv"):
            print(f"{name} needs uv to make its environment.", file=sys.stderr)
            return None
        python = ["uv", "run", "--quiet", "--isolated", "--no-project", "--python", PEER_PYTHON]
        python += ["--with", package, "python"]
    plan = plan_folds(parcel.labels, None, folds=10, repeats=5, inner_folds=5, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "parcel.npz")
        X = np.column_stack([parcel.edges, parcel.ages])
        np.savez(path, X=X, y=parcel.labels, searches=plan.inner[0, :n_searches])
        done = subprocess.run(
            [*python, "-m", "benchmarks.training_peers", name, str(path)],
            cwd=Path(__file__).parents[1],
            env=os.environ | _ONE_THREAD,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        print(f"{name} failed:\n{done.stderr[-2000:]}", file=sys.stderr)
        return None
    return SEARCHES * float(done.stdout.split()[-1])


def _datasets(quick: bool) -> Iterator[tuple[str, Parcel]]:
    if folder := os.environ.get("PARCELWISE_TEST_DATA"):
        for n_people in (100,) if quick else (100, 190, 422):
            yield "fcp, 176 edges", real(Path(folder), parcel=5, n_people=n_people)
    for n_people in (878,) if quick else (100, 190, 878, 2190):
        yield "simulated, 435 edges", simulated(n_people)


if __name__ == "__main__":
    run_alone(run)
