"""A simulated consortium through `run_study`: 12,000 people, 21 sites and 436 parcels.

Both ridge models run, and leave out each site; cross-validation has one repeat. It needs 5 GB of
scratch space. The floor of the whole-brain model is the people's matrix logarithms and one Gram
matrix, timed in the same process.
"""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.commands import run_alone
from bids_app import run_study
from bids_app.learning.tangent import log_connectomes
from bids_app.resources import MB, release
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people

LIMIT_MB = 12_000


def simulate(path: Path, n_people: int, n_sites: int, parcels: int = 436) -> pd.DataFrame:
    """Write the triangles to a .npy file, in a process whose memory is not counted."""
    sizes = map(len, np.array_split(range(n_people), n_sites))
    people = simulate_people([Site(f"site{number:02}", size) for number, size in enumerate(sizes)])

    def write() -> None:
        np.save(path, simulate_connectomes(people, parcels))

    Parallel(2)([delayed(write)()])
    return people


def run(quick: bool = False) -> None:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "edges.npy")
        people = simulate(path, *((400, 4) if quick else (12_000, 21)))
        measure(np.load(path, mmap_mode="r"), people, Path(scratch))


def measure(edges: np.ndarray, people: pd.DataFrame, scratch: Path) -> None:
    start, models = time.perf_counter(), ["parcelwise-ridge", "whole-brain"]
    results = run_study(
        edges,
        people,
        sample_column="site",
        models=models,
        repeats=1,
        mem_mb=LIMIT_MB,
        work_dir=scratch / "work",
    )
    studied = time.perf_counter()
    results.save(scratch / "main")
    saved, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    seconds = results.record["seconds"]
    del results
    release(edges)

    logarithms = log_connectomes(edges)
    logarithms @ logarithms.T
    floor = time.perf_counter() - saved
    work = sum(path.stat().st_size for path in (scratch / "work").rglob("*.npz"))
    rows = {
        "`run_study`": f"{(studied - start) / 60:.1f} min",
        "of which `parcelwise-ridge`": f"{seconds['parcelwise-ridge'] / 60:.1f} min",
        "of which `whole-brain`": f"{seconds['whole-brain']:.0f} s",
        "Its floor": f"{floor:.0f} s, so it takes {seconds['whole-brain'] / floor:.1f} times that",
        "Saving, with the report": f"{saved - studied:.0f} s",
        "Peak memory": f"{peak:,.0f} MB",
        "Work folder": f"{work / MB:,.0f} MB, beside {edges.nbytes / MB:,.0f} MB of features",
    }
    print(f"| {len(people):,} simulated people | Result |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    run_alone(run)
