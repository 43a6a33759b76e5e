"""Loading a study of the paper's size from text matrices, and searching it for duplicates."""

import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.commands import run_alone
from bids_app.formats.derivatives import RELMAT, RunFiles
from bids_app.resources import allowed_cpus, allowed_memory_mb
from bids_app.settings import Dataset, GroupSettings
from bids_app.study.cohort.duplicates import find_duplicates
from bids_app.workflows.loading.folders import load_study

PARCELS = 436
READ_BY_PANDAS = 50


def run(quick: bool = False) -> None:
    """The full run writes 7 GB of simulated matrices and cache to a temporary folder."""
    people, searched = (100, 1000) if quick else (3292, 8780)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        paths = _write_study(root / "data", people)
        settings = GroupSettings(
            bids_dir=root / "data",
            output_dir=root / "out",
            work_dir=root / "work",
            nprocs=allowed_cpus(),
            mem_mb=allowed_memory_mb(),
            datasets=(Dataset(name="data", sample="data", folders=(root / "data",)),),
        )
        times = {
            f"Load {people:,} matrices, {label}": _seconds(lambda: load_study(settings))
            for label in ("first time", "from the cache")
        }
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        some = paths[:READ_BY_PANDAS]
        by_pandas = _seconds(lambda: [pd.read_csv(path, sep="\t", index_col=0) for path in some])
    times[f"`pandas.read_csv` alone, scaled from {len(some)}"] = by_pandas * people / len(some)
    features = np.random.default_rng(0).standard_normal((searched, 10_000), np.float32)
    times[f"Find duplicates among {searched:,} people"] = _seconds(
        lambda: find_duplicates(features, np.arange(searched))
    )
    print("| Step | CPU s | Wall s |\n|---|---|---|")
    for step, (cpu, wall) in times.items():
        print(f"| {step} | {cpu:.1f} | {wall:.1f} |")
    print(f"\n{settings.nprocs} CPUs. Peak memory of the main process: {peak_mb:,.0f} MB.")


def _write_study(root: Path, people: int) -> list[Path]:
    """Shuffle one matrix for each person, which is quicker than formatting a new one."""
    rng = np.random.default_rng(0)
    cells = np.char.mod("%.6f", np.corrcoef(rng.normal(size=(PARCELS, 200)))).astype(object)
    names = np.array([f"parcel{number}" for number in range(PARCELS)], object)
    ids = [f"sub-{number:04}" for number in range(people)]
    paths = [RunFiles(root, f"{id_}_task-rest", "MNI", "Random").table(RELMAT) for id_ in ids]
    for path in paths:
        order = rng.permutation(PARCELS)
        rows = np.column_stack([names, cells[np.ix_(order, order)]]).tolist()
        path.parent.mkdir(parents=True)
        path.write_text("\n".join(map("\t".join, [["Node", *names], *rows])) + "\n")
    table = {"participant_id": ids, "sex": rng.choice(["F", "M"], people), "age": 30}
    pd.DataFrame(table).to_csv(root / "participants.tsv", sep="\t", index=False)
    return paths


def _seconds(work: Callable[[], object]) -> np.ndarray:
    """Return CPU time, that of the workers included, and wall time."""

    def clocks() -> np.ndarray:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return np.array([sum(sum(p.cpu_times()[:4]) for p in processes), time.perf_counter()])

    start = clocks()
    work()
    return clocks() - start


if __name__ == "__main__":
    run_alone(run)
