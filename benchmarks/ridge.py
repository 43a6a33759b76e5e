"""Nested cross-validation of one parcel's ridge model on one core, against its peers.

Each side tries ten penalties in each of 51 fits, with age removed in every fit. The peers run one
of those fits twice, and are extrapolated from the faster. himalaya is timed if it is installed.
"""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.commands import run_alone
from benchmarks.training_data import simulated
from bids_app import ParcelwiseRidge, nested_cv
from bids_app.learning.folds import plan_folds
from bids_app.learning.runner import Runner
from bids_app.learning.split import People, Split
from bids_app.targets.continuous import Continuous

ALPHAS = 17 * 10 ** (np.arange(-4, 6) / 2)
FITS, PERMUTATIONS = 51, 1000


def run(quick: bool = False) -> None:
    peers: dict[str, Callable[[], Any]] = {
        "`RidgeCV`": lambda: RidgeCV(ALPHAS),
        "`GridSearchCV`": lambda: GridSearchCV(Ridge(), {"alpha": ALPHAS}),
    }
    if find_spec("himalaya"):
        import himalaya.ridge

        peers["himalaya"] = lambda: himalaya.ridge.RidgeCV(ALPHAS, solver_params={"warn": False})
    print(
        "| People | Nested CV (s) | Microseconds a person |",
        " | ".join(peers),
        "| 1,000 permutations, in nested CVs |",
    )
    print("|---" * (4 + len(peers)) + "|")
    with threadpool_limits(1):
        for n_people in (200, 878) if quick else (200, 500, 878, 2190, 12_000, 40_000):
            _row(n_people, peers if n_people <= 12_000 else dict.fromkeys(peers))


def _row(n_people: int, peers: dict[str, Any]) -> None:
    parcel, rng = simulated(n_people), np.random.default_rng(0)
    y, ages = parcel.labels + rng.normal(0, 0.3, n_people), parcel.ages[:, None]
    X, model = parcel.as_connectomes(), ParcelwiseRidge([0], n_jobs=1)
    ours = _least_seconds(lambda: nested_cv(model, X, y, ages))

    plan = plan_folds(np.zeros(n_people), None, folds=10, repeats=1, inner_folds=2, seed=0)
    split = Split(**vars(People.in_order(ages, labels=y)), target=Continuous("y"), folds=plan)
    labels = rng.permuted(np.tile(y, (PERMUTATIONS, 1)), axis=1)
    # Eight parcels, as in a study they all share the work on the labels.
    eight, edges = ParcelwiseRidge(range(8)), parcel.as_connectomes(8)
    permuting = (
        _least_seconds(lambda: eight.permutation_scores(edges, split, labels, Runner(1)), 2) / 8
    )

    def one_fit(peer: Callable[[], Any]) -> None:
        train, terms = plan.outer[0] > 0, np.column_stack([np.ones(n_people), ages])
        cleaned = parcel.edges - terms @ np.linalg.lstsq(terms[train], parcel.edges[train])[0]
        peer().fit(cleaned[train], y[train]).predict(cleaned[~train])

    ratios = [
        f"{FITS * _least_seconds(lambda peer=peer: one_fit(peer), 2) / ours:.0f}" if peer else ""
        for peer in peers.values()
    ]
    cells = [f"{n_people:,}", f"{ours:.3f}", f"{1e6 * ours / n_people:.0f}", *ratios]
    print("|", " | ".join(cells), f"| {permuting / ours:.1f} |", flush=True)


def _least_seconds(work: Callable[[], object], times: int = 4) -> float:
    taken = []
    for _ in range(times):
        start = time.process_time()
        work()
        taken.append(time.process_time() - start)
    return min(taken)


if __name__ == "__main__":
    run_alone(run)
