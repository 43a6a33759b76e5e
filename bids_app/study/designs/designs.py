"""The designs. Each is a function that yields a study's splits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bids_app.learning.folds import generator, plan_folds
from bids_app.learning.split import Split
from bids_app.study.cohort.roster import members
from bids_app.study.designs.plan import Plan

COMPOUND_PARTS = 4  # one of them is for testing
FEWEST_TO_LEAVE_OUT = 3
MAX_AGE_BANDS = 4
MIN_BAND = 2 * COMPOUND_PARTS


def cross_sample(plan: Plan) -> Iterator[Split]:
    """Train on each sample and on compounds of them, and test on the others (Wiersch et al.)."""
    roster, settings = plan.roster, plan.settings
    if settings.match:
        plan.balance(plan.pool)
    samples, external = members(roster, "matched"), members(roster, "external")
    for name, people in samples.items():
        others = {other: tested for other, tested in samples.items() if other != name}
        yield from plan.split(name, "single", people, others | external)
    if len(samples) > 1 and not plan.shortfall(plan.pool, COMPOUND_PARTS):
        yield from _compounds(plan, largest=max(map(len, samples.values())))
    yield from _on_everyone(plan)


def _on_everyone(plan: Plan) -> Iterator[Split]:
    """Leave out each sample in turn, and then none. Size counts for more here than matching."""
    everyone = plan.pool if plan.settings.match_everywhere else plan.everyone
    samples = {str(name): own.index for name, own in plan.roster.loc[everyone].groupby("sample")}
    external = members(plan.roster, "external")
    split = partial(plan.split, nested=False, remove_sample=True)
    if len(samples) < FEWEST_TO_LEAVE_OUT and plan.settings.leave_one_sample_out:
        plan.notes.append("--leave-one-sample-out was skipped: it needs three training samples.")
    for whole in split("all", "all", everyone, external):
        for name, people in samples.items() if len(samples) >= FEWEST_TO_LEAVE_OUT else ():
            rest, tests = everyone.difference(people), {name: people} | external
            for part in split(f"compound-without-{name}", "leave-one-out", rest, tests):
                if part.levels != whole.levels:  # then the whole's confounds are not its own
                    yield part
                    continue
                whole.shared.setdefault("parts", []).append(part)
                yield replace(part, whole=whole, shared=whole.shared)
        yield whole


def _compounds(plan: Plan, largest: int) -> Iterator[Split]:
    roster, seed = plan.roster, plan.settings.seed
    # A continuous target has no classes to stratify by.
    pool = roster.loc[plan.pool]
    pool = pool if plan.cohort.target.classes else pool.assign(label="")
    tested = compound_test(pool, generator(seed, "compound"))
    trained = plan.pool.difference(tested)
    roster.loc[trained, "compound"], roster.loc[tested, "compound"] = "train", "test"
    tests = members(roster.loc[tested]) | members(roster, "external")
    yield from plan.split("compound", "compound", trained, tests)
    if len(trained) > largest:
        subset = proportional_subset(
            pool.loc[trained], largest, generator(seed, "compound-matched")
        )
        yield from plan.split("compound-matched", "compound-matched", subset, tests)
    else:
        plan.notes.append(
            f"compound-matched was skipped: the compound ({len(trained)} people) is no larger "
            f"than the largest single sample ({largest})."
        )


def holdout(plan: Plan) -> Iterator[Split]:
    """Pool the training samples, and set a share of them aside (Flint et al.)."""
    roster, settings, pool = plan.roster, plan.settings, plan.roster.loc[plan.pool]
    if pool.empty:
        return
    tested = holdout_test(pool, settings.holdout, generator(settings.seed, "holdout"))
    plan.balance(pool.index.difference(tested))
    trained = plan.pool.difference(tested)
    roster.loc[trained, "holdout"], roster.loc[tested, "holdout"] = "train", "test"
    name = pool["sample"].iloc[0] if pool["sample"].nunique() == 1 else "all"
    if name == "all":
        plan.notes.append("The holdout design pools the training samples, as `all`.")
    if settings.leave_one_sample_out:
        plan.notes.append("--leave-one-sample-out was skipped: it needs --design cross-sample.")
    tests, nested = (
        {"holdout": tested} | members(roster, "external"),
        plan.cohort.space.rules.nests_in_holdout,
    )
    yield from plan.split(
        name, "holdout", trained, tests, nested=nested, inner_folds=0 if nested else settings.folds
    )


def compound_test(people: pd.DataFrame, rng: np.random.Generator) -> pd.Index:
    """Draw 25% of each sample, stratified by class and age."""
    cells = people.groupby(["sample", "label"])["age"]
    size = cells.transform("size")
    rank = cells.rank(method="first", na_option="bottom") - 1
    band = rank * (size // MIN_BAND).clip(1, MAX_AGE_BANDS) // size
    parts = plan_folds(
        pd.factorize(people["label"])[0],
        pd.factorize(people["family"])[0],
        folds=0,
        repeats=0,
        inner_folds=COMPOUND_PARTS,
        seed=int(rng.integers(2**32)),
        strata=people.groupby(["sample", band]).ngroup().to_numpy(),
    ).final
    return people.index[parts == 0]


def holdout_test(people: pd.DataFrame, fraction: float, rng: np.random.Generator) -> pd.Index:
    """Draw whole families at random, without looking at labels, until they make up `fraction`."""
    codes, distinct = pd.factorize(people["family"])
    families = rng.permutation(len(distinct))[codes]
    drawn = np.bincount(families).cumsum()
    return people.index[families <= np.abs(drawn - fraction * len(people)).argmin()]


def proportional_subset(people: pd.DataFrame, size: int, rng: np.random.Generator) -> pd.Index:
    """Draw `size` people, keeping each class's and sample's share."""
    ordered = people.sample(frac=1, random_state=rng).sort_values(["label", "sample"])
    evenly_spaced = ((np.arange(size) + 0.5) * len(people) / size).astype(int)
    return ordered.index[evenly_spaced].sort_values()


DESIGNS = {"cross-sample": cross_sample, "holdout": holdout}
