"""Do the verdicts hold? Simulated studies, in which the truth is known, through `run_study`.

Name parts to run only those: python -m benchmarks.calibration confounds sites
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.situations import World
from bids_app import Results, run_study
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.simulation.signals import SexEffect
from bids_app.study.inference.permutations import ALPHA

QUICK = {"target": "y", "models": ["whole-brain"], "folds": 3, "repeats": 1, "nprocs": 1}
BY_SITE = {"sample_column": "site"}
SVM = {"models": ["parcelwise"], "leave_one_sample_out": True, "inner_folds": 3}
# Each effect is of a size that is found in about 19 of 20 studies of classes.
CONFOUNDED = {
    "Nothing": World(effect=2.1, options=BY_SITE),
    "Site (30% against 70%), in a column that was not named": World(
        sizes=(75, 75), effect=2.9, site_labels=0.85
    ),
    "The same, with a table of features": World(
        sizes=(75, 75), effect=2.9, site_labels=0.85, as_table=True
    ),
    "Known sites, with `--match none`": World(
        effect=2.3, site_labels=0.85, options=BY_SITE | {"match": []}
    ),
    "Head motion (d = 0.5)": World(effect=2.1, confound="mean_fd", options=BY_SITE),
    "The same, within one sample": World(sizes=(150,), effect=2.3, confound="mean_fd"),
    "Head motion (d = 1.5), at 12 sites of 25": World(
        sizes=(25,) * 12, effect=3, confound="mean_fd", difference=1.5, options=BY_SITE
    ),
    "Head motion (d = 0.5), which one of three sites did not record": World(
        sizes=(75,) * 3, effect=2.1, confound="mean_fd", unmeasured=slice(75), options=BY_SITE
    ),
    "The same, where two of four sites recorded head size instead": World(
        sizes=(60,) * 4,
        effect=2.1,
        confound="mean_fd",
        unmeasured=slice(120),
        instead="tiv",
        options=BY_SITE,
    ),
    "Missing parcels (2 of 20, in 50% against 5%), parcelwise": World(
        effect=5.3, confound="missing", options=BY_SITE | SVM | {"parcels": ["1", "4", "12"]}
    ),
    "Head size (d = 1), with `--match tiv`": World(
        sizes=(100, 100),
        effect=5.3,
        confound="tiv",
        difference=1,
        options=BY_SITE | SVM | {"match": ["tiv"], "parcels": ["1", "2"]},
    ),
    "Head size, with `--confounds tiv`": World(
        sizes=(100, 100),
        effect=5.3,
        confound="tiv",
        difference=1,
        options=BY_SITE | SVM | {"confounds": ["tiv"], "parcels": ["1", "2"]},
    ),
    "Age (AUC 0.80), in an unmatched external sample": World(
        sizes=(100, 100),
        effect=2.6,
        confound="age",
        difference=1.2,
        only_last=True,
        options=BY_SITE | {"external": "site01", "confounds": []},
    ),
}
Outcomes = dict[str, Any]


@contextmanager
def only(*kinds: str, curve: bool = False) -> Iterator[None]:
    """Skip the training sets and tables that the verdicts in question do not rest on."""
    with ExitStack() as stack:
        stack.enter_context(
            patch("bids_app.study.run._is_trained", lambda _, split, __: split.kind in kinds)
        )
        skipped = {
            "run.baselines": pd.DataFrame(),
            "draft.class_balance": None,
            "draft.motion_tables": {},
        }
        skipped |= {} if curve else {"run.learning_curve": None, "designs.designs._compounds": ()}
        for name, result in skipped.items():
            stack.enter_context(
                patch(f"bids_app.study.{name}", lambda *_, result=result, **__: result)
            )
        yield


def study(world: World, seed: int, continuous: bool, *kinds: str, **more: Any) -> Results:
    options = QUICK | world.options | more
    if continuous and options["models"] == ["parcelwise"]:
        options["models"] = ["parcelwise-ridge"]
    leaves_out = len(world.sizes) > 2 and "sample_column" in options
    with only(*kinds or ["leave-one-out" if leaves_out else "single"], curve=bool(kinds)):
        return run_study(*world.draw(seed, continuous), seed=seed, **options)


def confounded(world: World, continuous: bool, seed: int) -> Outcomes:
    """Without an effect of the target and, for every second seed, with one beside the confound."""
    results = study(replace(world, effect=0), seed, continuous)
    null, chance = results.headlines.iloc[0], results.target.chance
    outcomes = {
        "Said above chance": null["above_chance"],
        "Without the test of confounds": _beats_chance(null, chance),
    }
    if seed % 2:
        return outcomes
    for name, share in {"Power": 1, "For an effect a fifth smaller": 0.8}.items():
        with_effect = replace(world, effect=share * world.effect)
        real = study(with_effect, seed, continuous).headlines.iloc[0]
        lost = _beats_chance(real, chance) and not real["above_chance"]
        outcomes |= {name: real["above_chance"], f"{name}: lost to that test": lost}
    return outcomes


def _beats_chance(row: pd.Series, chance: float) -> bool:
    return row["ci_low"] > chance if np.isnan(row["p"]) else 2 * row["p"] < ALPHA


def confounds() -> Iterator[tuple[str, Callable[[int], Outcomes]]]:
    for name, world in CONFOUNDED.items():
        yield name, partial(confounded, world, False)
        if not world.options.get("match"):
            yield "... continuous", partial(confounded, world, True)


def compared(world: World, continuous: bool, seed: int) -> Outcomes:
    kinds = ["single", "compound-matched", "all"] if world.options else ["leave-one-out", "all"]
    results = study(world, seed, continuous, *kinds, sample_column="site", match=[])
    last = results.tables["learning_curve"].dropna(subset="variety").iloc[-1]
    outcomes = {
        "Variety made a difference": last["variety_low"] > 0 or last["variety_high"] < 0,
        "The mean gap": last["variety"],
    }
    rows = results.comparisons.query("kind == 'compound-matched' and scope == 'mean' and unseen")
    if len(rows):
        outcomes["A compound differs from single samples of its size"] = rows["p"].iloc[0] < ALPHA
    return outcomes


def curves() -> Iterator[tuple[str, Callable[[int], Outcomes]]]:
    alike, external = (
        World(sizes=(60, 60, 60, 200), effect=2.4, site_shift=0),
        {"external": "site03"},
    )
    worlds = {
        "One population: three samples of 60, and 200 external": replace(alike, options=external),
        "One population: samples of 200, 40 and 40": replace(alike, sizes=(200, 40, 40)),
        "Five sites of 80, each with an effect of its own": replace(
            alike, sizes=(80,) * 5, effect=3, site_effects=8
        ),
    }
    for name, world in worlds.items():
        yield name, partial(compared, world, False)
        yield "... continuous", partial(compared, world, True)


def new_site(n_sites: int, continuous: bool, seed: int) -> Outcomes:
    """The further site has so many people that its score is its true one."""
    world = World(sizes=(*[40] * n_sites, 2000), effect=2.2, site_effects=1, site_strengths=0.3)
    edges, people = world.draw(seed, continuous)
    known, age = 40 * n_sites, people["age"]
    with only("leave-one-out", "all"):
        results = run_study(edges[:known], people[:known], seed=seed, **QUICK, **BY_SITE)
    row, model = results.headlines.iloc[0], results.models["whole-brain", "all"]
    if continuous:
        truth = np.corrcoef(model.predict(edges[known:], age[known:]), people["y"][known:])[0, 1]
    else:
        truth = model.score(edges[known:], people["y"][known:], age[known:])
    return {
        "The range covers a further site": row["new_low"] <= truth <= row["new_high"],
        "Its mean width": row["new_high"] - row["new_low"],
    }


def sites() -> Iterator[tuple[str, Callable[[int], Outcomes]]]:
    for n_sites in (3, 5, 20):
        yield f"{n_sites} sites of 40", partial(new_site, n_sites, False)
        yield "... continuous", partial(new_site, n_sites, True)


def subgroup(deficit: bool, continuous: bool, seed: int) -> Outcomes:
    world = World(sizes=(120,) * 3, effect=6, deficit=deficit, options=BY_SITE)
    table = study(world, seed, continuous, subgroups=["group"]).tables["subgroups"]
    return {"A subgroup differs": table["differs"].any()}


def subgroups() -> Iterator[tuple[str, Callable[[int], Outcomes]]]:
    for name, deficit in {"No deficit": False, "A group without the effect": True}.items():
        yield name, partial(subgroup, deficit, False)
        yield "... continuous", partial(subgroup, deficit, True)


def paper_design(seed: int) -> Outcomes:
    """Twins, strangers and an external sample, with correlated parcels and no effect of sex."""
    sites = [
        Site("twins", 100, (22, 37), families=True),
        Site("unrelated", 80),
        Site("external", 81),
    ]
    people = simulate_people(sites, seed)
    edges = simulate_connectomes(people, 20, SexEffect(size=0, widespread=0), seed)
    options = {"external": "external", "permutations": 19, "folds": 4, "repeats": 1, "nprocs": 1}
    with only("single", "compound", "all", curve=True):
        tables = run_study(edges, people, seed=seed, **BY_SITE, **options).tables
    parcels, summary = tables["significance"].query("model == 'parcelwise'"), tables["summary"]
    smallest = parcels.groupby(["test", "train"])["p_fwe"].min() <= ALPHA
    misses = (summary["ci_low"] > 0.5) | (summary["ci_high"] < 0.5)
    ttests = (
        tables["ttests"].groupby(["parcels", "between", "within"])["p_bonferroni"].min() <= ALPHA
    )
    return {
        "Any score is above chance": summary["above_chance"].any(),
        "A map has a significant parcel, in CV": smallest["cv"].mean(),
        "on a test sample": smallest.drop("cv").mean(),
        "An interval misses chance, in CV": misses[summary["test"] == "cv"].mean(),
        "on a test": misses[summary["test"] != "cv"].mean(),
        "The paper's t-tests find something: all parcels": ttests["all"].mean(),
        "its top 10%": ttests["top10_optimistic"].mean(),
    }


def paper() -> Iterator[tuple[str, Callable[[int], Outcomes]]]:
    yield "The paper's design, no effect", paper_design


PARTS = {part.__name__: part for part in (sites, confounds, curves, subgroups, paper)}


def run(parts: list[str], studies: int) -> None:
    for part in parts or PARTS:
        columns: list[str] = []
        for name, one_study in PARTS[part]():
            rates = (
                pd.DataFrame(Parallel(-1)(map(delayed(one_study), range(studies))))
                .astype(float)
                .mean()
            )
            if not columns:
                columns = list(rates.index)
                print(
                    f"\n| In {studies} studies |",
                    " | ".join(columns),
                    "|\n" + "|---" * (1 + len(columns)) + "|",
                )
            cells = [f"{rates[column]:.1%}" if column in rates else "" for column in columns]
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="10 studies each, to try it out")
    options = parser.parse_args()
    run(options.parts, 10 if options.quick else 200)
