"""Do the statistics hold? Simulated studies with correlated parcels and no effect of sex."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from benchmarks.commands import run_alone
from bids_app.formats.feature_space import FeatureSpace
from bids_app.settings import StudySettings
from bids_app.simulation.connectomes import parcel_names, simulate_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.simulation.signals import SexEffect
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.evaluation import CV
from bids_app.study.inference.permutations import ALPHA
from bids_app.study.study import Study, with_defaults
from bids_app.targets.classes import Classes
from bids_app.workflows.study import run_study

SITES = [Site("twins", 100, (22, 37), families=True), Site("unrelated", 80), Site("external", 81)]
PARCELS = 30
NO_EFFECT = SexEffect(size=0, widespread=0)


def run(quick: bool = False) -> None:
    studies = 10 if quick else 200
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for seed in range(studies):
        for name, events in _outcomes(_null_study(seed)):
            outcomes[name] += list(events)
    print(
        f"| In {studies} simulated null studies | Cases | Rate | 95% interval |\n|---|---|---|---|"
    )
    for name, events in outcomes.items():
        low, high = binomtest(sum(events), len(events)).proportion_ci()
        print(f"| {name} | {len(events):,} | {np.mean(events):.1%} | {low:.1%} to {high:.1%} |")


def _null_study(seed: int) -> dict[str, pd.DataFrame]:
    settings = StudySettings(nprocs=1, mem_mb=4000, datasets=(), permutations=39, seed=seed)
    return run_study(Study(_cohort(seed), with_defaults(settings, training_samples=2))).tables


def _cohort(seed: int) -> Cohort:
    people = simulate_people(SITES, seed)
    features = simulate_connectomes(people, PARCELS, NO_EFFECT, seed)
    people = people.assign(
        sample=people["site"],
        label=people["sex"],
        family=people["family_id"].factorize()[0],
        reason="",
        row=people.index,
        **dict.fromkeys(("dataset", "mean_fd", "tiv", "missing_fraction"), np.nan),
    )
    return Cohort(
        people=people,
        covariates=people[["age"]],
        features=features,
        space=FeatureSpace(kind="connectome", name="null", parcels=tuple(parcel_names(PARCELS))),
        target=Classes("sex", ("female", "male")),
        datasets=[],
        notes=[],
        external=("external",),
    )


def _outcomes(tables: dict[str, pd.DataFrame]) -> Iterator[tuple[str, pd.Series]]:
    parcels = tables["significance"].query("model == 'parcelwise'")
    for where, chosen in [("within a sample", parcels.test == CV), ("across", parcels.test != CV)]:
        smallest = parcels[chosen].groupby(["train", "test"])["p_fwe"].min()
        yield f"A map has a significant parcel, {where}", smallest <= ALPHA
    for (model, is_cv), rows in tables["summary"].groupby(["model", tables["summary"].test == CV]):
        where = "in CV" if is_cv else "on a test sample"
        yield f"The {model} interval covers 0.5, {where}", _covers(rows, 0.5)
        if rows["auc_ci_low"].notna().any():
            yield f"Its AUC interval covers 0.5, {where}", _covers(rows, 0.5, "auc_")
    yield "A paired difference's interval covers 0", _covers(tables["comparisons"], 0)
    for name, rows in tables["ttests"].groupby("parcels"):
        smallest = rows.groupby(["between", "within"])["p_bonferroni"].min()
        yield f"A family of the paper's t-tests has a significant one: {name}", smallest <= ALPHA


def _covers(rows: pd.DataFrame, truth: float, prefix: str = "") -> pd.Series:
    rows = rows.dropna(subset=f"{prefix}ci_low")
    return (rows[f"{prefix}ci_low"] <= truth) & (truth <= rows[f"{prefix}ci_high"])


if __name__ == "__main__":
    run_alone(run)
