"""Fifty small sites through the command line, with its defaults: what follows the training."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import run_alone, time_command
from bids_app.formats.analysis import read_record
from bids_app.simulation.connectomes import simulate_connectomes, write_connectomes
from bids_app.simulation.people import Site, simulate_people

PEOPLE_A_SITE, PARCELS = 30, 100


def run(quick: bool = False) -> None:
    people = simulate_people(
        [Site(f"site{n:02}", PEOPLE_A_SITE) for n in range(5 if quick else 50)]
    )
    with TemporaryDirectory() as scratch:
        data, folder = Path(scratch, "data"), Path(scratch, "out/group/main")
        write_connectomes(data, people, simulate_connectomes(people, PARCELS))
        usage = time_command(data, Path(scratch, "out"), "group", "--sample-column", "site")
        record = read_record(folder)
        report = (folder / "report.html").stat().st_size / 1e6
    seconds = record["seconds"]
    training = sum(seconds[model] for model in record["models"])
    print(f"| {len(people):,} simulated people, {PARCELS} parcels | Result |\n|---|---|")
    print(f"| The whole command | {usage.wall:.0f} s, {usage.peak_mb:,.0f} MB |")
    print(f"| Training and scoring the models | {training:.0f} s |")
    for step in ("learning curve", "comparing", "inference"):
        print(f"| {step.capitalize()} | {seconds[step]:.0f} s |")
    print(f"| Starting, reading and writing | {usage.wall - sum(seconds.values()):.0f} s |")
    print(f"| The report | {report:.1f} MB |")


if __name__ == "__main__":
    run_alone(run)
