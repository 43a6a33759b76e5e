"""The gray-matter group level at the published size, against BayesSearchCV over PCA and SVC.

The people are simulated. Ours is the whole command, from reading the maps to the report. The peers
are the search alone, extrapolated from a few steps on one of the ten folds. All use one thread.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import zoom
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from skopt import BayesSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.commands import run_alone, time_command
from bids_app.atlases.template import brain_mask
from bids_app.formats.gray_matter_maps import GRID_SHAPE, map_path, write_map
from bids_app.formats.tables import read_table
from bids_app.learning.models.gray_matter import GrayMatterSVC
from bids_app.learning.svm.bayesian import C_RANGE, GAMMA_RANGE
from bids_app.simulation.people import Site, simulate_people, start_dataset

PEOPLE, TRAINED_SHARE, STEPS, FOLDS = 1753, 1218 / 1753, 100, 10
FEMALE_SHARE = 0.566  # leaves about 609 men outside the hold-out, as published
TIMED_FOLDS, TIMED_STEPS = 1, 4
REGIONS = (11, 13, 11)
SPACE = {
    "svc__kernel": ["linear", "rbf"],
    "svc__C": (*C_RANGE, "log-uniform"),
    "svc__gamma": (*GAMMA_RANGE, "log-uniform"),
}


def simulate(source: Path, output: Path, n_people: int) -> tuple[np.ndarray, np.ndarray]:
    """Write a table of people and their 3 mm maps. Return the masked maps, and who is male."""
    rng, mask = np.random.default_rng(0), brain_mask()
    male = rng.permutation(n_people) >= FEMALE_SHARE * n_people
    people = simulate_people([Site("simulated", n_people)])[["participant_id", "age"]]
    start_dataset(source, people.assign(sex=np.where(male, "male", "female")), "gray matter")
    by_sex, stretch = rng.normal(0, 0.012, REGIONS), np.divide(GRID_SHAPE, REGIONS)
    maps = np.empty((n_people, mask.sum()), dtype=np.float32)
    for row, (person, sex) in enumerate(zip(people["participant_id"], male - 0.5, strict=True)):
        size = rng.normal(1 + 0.1 * sex, 0.07)
        regional = zoom(rng.normal(1 + sex * by_sex, 0.12), stretch, order=1)
        values = 0.45 * size * mask * (regional + rng.normal(0, 0.1, GRID_SHAPE))
        write_map(map_path(output, person, "MNI152NLin2009cAsym", "mwp1"), values, 1450 * size, {})
        maps[row] = values[mask]
    return maps, male


def time_steps(
    steps: int, pipeline: object, X: np.ndarray, y: np.ndarray, folds: list
) -> np.ndarray:
    """Return the CPU seconds of each step of BayesSearchCV, were it run on all ten folds."""
    clock = [time.process_time()]
    search = BayesSearchCV(
        pipeline, SPACE, n_iter=steps, cv=folds, scoring="roc_auc", refit=False, random_state=0
    )
    search.fit(X, y, callback=lambda _: clock.append(time.process_time()))
    return np.diff(clock) * FOLDS / len(folds)


def time_peers(X: np.ndarray, y: np.ndarray, cache: Path) -> dict[str, float]:
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(X, y))[:TIMED_FOLDS]
    plain = time_steps(2, make_pipeline(PCA(), SVC()), X, y, folds).mean()
    cached = time_steps(
        1 + TIMED_STEPS, make_pipeline(PCA(), SVC(), memory=str(cache)), X, y, folds
    )
    scores = PCA().fit(X[folds[0][0]]).transform(X)
    svm_only = time_steps(2 * TIMED_STEPS, make_pipeline(SVC()), scores, y, folds).mean()
    return {
        "`BayesSearchCV`, PCA and SVC": STEPS * plain,
        "The same, PCA cached by `Pipeline(memory=...)`": cached[0]
        + (STEPS - 1) * cached[1:].mean(),
        "The same, PCA scores held in memory": plain + (STEPS - 1) * svm_only,
    }


def run(quick: bool = False) -> None:
    n_people = 150 if quick else PEOPLE
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        source, output = Path(scratch, "simulated"), Path(scratch, "output")
        maps, male = simulate(source, output, n_people)
        GrayMatterSVC(search_steps=2).fit(maps[:40, :50], male[:40])  # compiles the solver
        used = time_command(source, output, "group", "--features", "gray-matter", "--nprocs", 1)
        summary = read_table(output / "group/main", "summary").set_index(["model", "test"])
        each = round(TRAINED_SHARE * n_people / 2)
        trained = np.r_[np.flatnonzero(male)[:each], np.flatnonzero(~male)[:each]]
        peers = time_peers(maps[trained], male[trained], Path(scratch, "cache"))
    print(f"| {n_people:,} simulated people, {maps.shape[1]:,} voxels | CPU seconds | Ratio |")
    print("|---|---|---|")
    accuracy = summary.loc[("gray-matter", "holdout"), "score"]
    ours = f"peak {used.peak_mb:,.0f} MB, hold-out accuracy {accuracy:.2f}"
    print(f"| parcelwise, the whole group level ({ours}) | {used.cpu:,.1f} | 1 |")
    for name, estimate in peers.items():
        print(f"| {name} (extrapolated) | {estimate:,.0f} | {estimate / used.cpu:,.1f} |")


if __name__ == "__main__":
    run_alone(run)
