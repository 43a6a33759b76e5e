"""Start-up, `--apply` on 1,000 simulated people, and `--permutations 1000` on real connectomes."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import Usage, run_alone, time_command
from bids_app import load_model
from bids_app.formats.analysis import read_record
from bids_app.simulation.connectomes import simulate_connectomes, write_connectomes
from bids_app.simulation.people import Site, simulate_people

TRAINED_ON = 400


def run(quick: bool = False) -> None:
    print("| Command | Result |\n|---|---|")
    bare = _start_ms(sys.executable, "-c", "pass")
    helped = _start_ms(Path(sys.executable).with_name("parcelwise"), "--help")
    print(f"| `--help` | {helped:.0f} ms; Python alone starts in {bare:.0f} ms |")
    with TemporaryDirectory() as scratch:
        _apply(Path(scratch), 50 if quick else 1000, 60 if quick else 436)
        _permute(Path(scratch), 10 if quick else 1000)


def _start_ms(*command: str | Path) -> float:
    times = []
    for _ in range(31):
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _apply(folder: Path, n_people: int, n_parcels: int) -> None:
    people = simulate_people([Site("trained", TRAINED_ON), Site("new", n_people)])
    edges, new = simulate_connectomes(people, n_parcels), (people["site"] == "new").to_numpy()
    write_connectomes(folder / "trained", people[~new], edges[~new])
    write_connectomes(folder / "new", people[new], edges[new])
    options = ("--folds", 2, "--repeats", 1, "--skip-reports", "--save-training-data")
    time_command(folder / "trained", folder / "models", "group", *options)
    for name in ("parcelwise", "whole-brain"):
        path = next(folder.glob(f"models/group/main/*/model-{name}_train-trained.npz"))
        usage = time_command(folder / "new", folder / name, "group", "--apply", path)
        start = time.perf_counter()
        load_model(path).predict(edges[new], confounds=people["age"][new])
        in_python = f"{time.perf_counter() - start:.1f} s from arrays in Python"
        print(f"| `--apply`, {name}, {n_people:,} people | {_describe(usage)}; {in_python} |")


def _permute(folder: Path, permutations: int) -> None:
    label = f"`--permutations {permutations}` on `fcp`"
    if not (shared := os.environ.get("PARCELWISE_TEST_DATA")):
        print(f"| {label} | not run: set PARCELWISE_TEST_DATA |")
        return
    script = Path(shared, "make_datasets.py")
    subprocess.run([sys.executable, script, "fcp", folder / "fcp"], check=True)
    options = ("--sample-column", "site", "--external", "NewYork", "--permutations", permutations)
    usage = time_command(folder / "fcp", folder / "out", "group", *options)
    permuting = read_record(folder / "out/group/main")["seconds"]["permutations"]
    print(f"| {label} | {_describe(usage)}; {permuting:.0f} s of it permuting |")


def _describe(usage: Usage) -> str:
    return f"{usage.wall:.0f} s ({usage.cpu:.0f} CPU-s), {usage.peak_mb:,.0f} MB"


if __name__ == "__main__":
    run_alone(run)
