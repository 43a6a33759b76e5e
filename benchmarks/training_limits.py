"""Training at its limits, on simulated data: many people, two threads and a very large C."""

import time
import tracemalloc

import numpy as np

from benchmarks.commands import run_alone
from benchmarks.training_data import simulated
from benchmarks.training_reference import pipeline
from bids_app.learning.estimator import nested_cv
from bids_app.learning.models.parcelwise import ParcelwiseSVC
from bids_app.learning.split import FoldPlan, People, Split
from bids_app.resources import MB
from bids_app.targets.classes import Classes


def run(quick: bool = False) -> None:
    small = simulated(40, n_edges=5)
    ParcelwiseSVC().fit(small.as_connectomes(), small.labels)  # compiling is not timed
    growth((439, 878) if quick else (878, 2190, 4390, 8780))
    threads(190 if quick else 878)
    large_cost([(150, 20)] if quick else [(150, 20), (300, 50), (400, 100)])


def growth(sizes: tuple[int, ...], n_parcels: int = 2) -> None:
    """Time `fit`, which is one search and one model a parcel, and trace its peak memory."""
    print("| People | CPU s a parcel | ns per kernel entry | Peak MB | Estimated MB |")
    print("|---" * 5 + "|")
    for n_people in sizes:
        parcel = simulated(n_people)
        X, model = parcel.as_connectomes(n_parcels), ParcelwiseSVC(range(n_parcels), n_jobs=1)
        start = time.process_time()
        model.fit(X, parcel.labels, parcel.ages)
        took = (time.process_time() - start) / n_parcels
        tracemalloc.start()
        model.fit(X, parcel.labels, parcel.ages)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        people = People.in_order(parcel.ages[:, None], labels=parcel.labels)
        split = Split(
            **vars(people),
            target=Classes("y", ("0", "1")),
            folds=FoldPlan.search_only(people.rows % 5),
        )
        estimate = sum(model.memory(split, X.shape[1]))
        speed = f"{took:.3f} | {1e9 * took / n_people**2:.0f}"
        print(f"| {n_people:,} | {speed} | {peak / MB:.0f} | {estimate / MB:.0f} |", flush=True)


def threads(n_people: int, n_parcels: int = 12) -> None:
    """Compare wall times, which means something only on an idle machine."""
    parcel = simulated(n_people)
    X, took = parcel.as_connectomes(n_parcels), []
    for n_jobs in (1, 2):
        start = time.perf_counter()
        nested_cv(ParcelwiseSVC(range(n_parcels), n_jobs=n_jobs), X, parcel.labels, parcel.ages)
        took.append(time.perf_counter() - start)
    print("\n| People | Parcels | One thread, s | Two threads, s | Ratio |\n" + "|---" * 5 + "|")
    print(f"| {n_people} | {n_parcels} | {took[0]:.2f} | {took[1]:.2f} | {took[0] / took[1]:.2f} |")


def large_cost(shapes: list[tuple[int, int]], cost: float = 1e4) -> None:
    """Set a whole `fit` (five inner fits and the model) against one fit of scikit-learn."""
    print(f"\n| People | Edges | Linear, C = {cost:g}: six fits, s | SVC: one fit, s | Agreement |")
    print("|---" * 5 + "|")
    for n_people, n_edges in shapes:
        parcel = simulated(n_people + 1000, n_edges=n_edges)
        X, with_ages = parcel.as_connectomes(), np.column_stack([parcel.edges, parcel.ages])
        train, test = slice(n_people), slice(n_people, None)
        ours = ParcelwiseSVC([0], grid={"kernel": "linear", "C": cost})
        theirs = pipeline().set_params(svm__kernel="linear", svm__C=cost)
        start = time.process_time()
        ours.fit(X[train], parcel.labels[train], parcel.ages[train])
        middle = time.process_time()
        theirs.fit(with_ages[train], parcel.labels[train])
        times = f"{middle - start:.2f} | {time.process_time() - middle:.2f}"
        same = ours.predict(X[test], parcel.ages[test])[:, 0] == theirs.predict(with_ages[test])
        print(f"| {n_people} | {n_edges} | {times} | {same.mean():.1%} |", flush=True)


if __name__ == "__main__":
    run_alone(run)
