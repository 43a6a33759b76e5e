"""The paper's whole study through the command line, on simulated connectomes of its sizes.

It needs about 12 GB of scratch space. With PARCELWISE_ATLAS_DIR set to a prepared atlas, the
parcels are that atlas's, so that maps and brain pictures are made and timed too.
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import run_alone, time_command
from bids_app.atlases import load_atlas, write_atlas
from bids_app.formats.analysis import read_record
from bids_app.formats.tables import read_table
from bids_app.simulation.connectomes import simulate_connectomes, write_connectomes
from bids_app.simulation.people import Site, simulate_people

SITES = [
    Site("HCP", 878, (22, 37), families=True),
    Site("GSP", 854, (21, 35)),
    Site("eNKI", 190, (20, 83)),
    Site("1000Brains", 1000, (21, 85)),
    Site("AOMIC", 370, (20, 26)),
]
# The paper's sizes are those after matching, so nobody more is dropped.
DESIGN = ("--sample-column", "site", "--external", "AOMIC", "--match", "none")


def run(quick: bool = False) -> None:
    with TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data"), Path(scratch, "out")
        simulate(data, quick)
        measure(data, out)


def simulate(data: Path, quick: bool) -> None:
    sites = [Site(site.name, 40, site.ages) for site in SITES] if quick else SITES
    people = simulate_people(sites)
    triangles = simulate_connectomes(people)
    if "PARCELWISE_ATLAS_DIR" in os.environ:
        atlas = load_atlas(None, "MNI152NLin6Asym")
        write_connectomes(data, people, triangles, atlas)
        write_atlas(atlas, data)
    else:
        write_connectomes(data, people, triangles)


def measure(data: Path, out: Path) -> None:
    """The paper's models first; then the default run, which resumes those and adds the rest."""
    folder = out / "group" / "main"
    paper = time_command(data, out, "group", *DESIGN, "--models", "parcelwise")
    seconds = read_record(folder)["seconds"]
    report = time.time() - (folder / "settings.json").stat().st_mtime
    scores = read_table(folder, "summary").query("test == 'cv'")
    both = time_command(data, out, "group", *DESIGN)
    added = read_record(folder)["seconds"]["whole-brain"]
    rows = {
        "Parcelwise study": f"{paper.wall / 60:.1f} min ({paper.cpu / 3600:.2f} CPU-hours)",
        "Peak memory": f"{paper.peak_mb:,.0f} MB",
        "Share outside training": f"{1 - seconds['parcelwise'] / paper.wall:.1%}",
        "of which the report": f"{report:.0f} s ({report / paper.wall:.1%})",
        "CV accuracy, all parcels": _span(scores["mean_accuracy"]),
        "CV accuracy, top 10%": _span(scores["top10_accuracy"]),
        "Training the whole-brain models adds": f"{added:.0f} s ({added / paper.wall:.0%})",
        "Rerun with both models": f"{both.wall:.0f} s, {both.peak_mb:,.0f} MB",
        "Its report": f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB",
    }
    print("| The paper's study, simulated | Result |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


def _span(values: list[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}"


if __name__ == "__main__":
    run_alone(run)
