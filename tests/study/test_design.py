import numpy as np
import pandas as pd
import pytest

from bids_app import InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.settings import StudySettings
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.designs.designs import DESIGNS
from bids_app.study.designs.plan import Plan
from bids_app.study.study import Study, with_defaults
from bids_app.targets.classes import Classes


def sample(name, size, *, twins=False, seed=0):
    rng = np.random.default_rng([seed, size])
    family = np.repeat(np.arange(size), rng.integers(1, 5, size) if twins else 1)[:size]
    seat = pd.Series(family).groupby(family).cumcount().to_numpy()
    birth = np.arange(size) - (seat == 1)  # a family's first two are twins
    return pd.DataFrame(
        {
            "dataset": name,
            "sample": name,
            "participant_id": [f"sub-{number:04}" for number in range(size)],
            "label": rng.choice(["female", "male"], size)[birth],
            "age": rng.integers(22, 37, size).astype(float)[birth],
            "family": [f"{name}{number}" for number in family],
            "reason": "",
        }
    )


def plan(*samples, external=(), duplicates=(), **options):
    people = pd.concat(samples, ignore_index=True)
    people = people.assign(
        row=people.index, site=people["sample"], family=pd.factorize(people["family"])[0]
    )
    cohort = Cohort(
        people=people,
        covariates=people[["age"]],
        features=np.empty((len(people), 0)),
        space=FeatureSpace(kind="connectome", name="none"),
        target=Classes("sex", ("female", "male")),
        datasets=[],
        notes=[],
        external=external,
        duplicates=pd.DataFrame(duplicates, columns=["first", "second"]).assign(
            certainty="certain"
        ),
    )
    settings = StudySettings(nprocs=1, mem_mb=1, datasets=(), **options)
    design = Plan(
        Study(
            cohort,
            with_defaults(settings, len(samples) - len(external), cohort.target, lambda _: False),
        )
    )
    splits = list(DESIGNS[design.settings.design](design))
    design.explain_absences(splits)
    return design, {split.name: split for split in splits}


def test_twins_and_siblings_split_three_to_one_with_no_family_on_both_sides():
    design, trainings = plan(sample("HCP", 1000, twins=True), sample("GSP", 400))
    roster = design.roster[design.roster["status"] == "matched"]
    assert roster.groupby("family")["compound"].nunique().max() == 1
    for _, people in roster.groupby(["sample", "label"]):
        tested = people["compound"] == "test"
        assert tested.mean() == pytest.approx(0.25, abs=0.015)
        assert people["age"][tested].mean() == pytest.approx(people["age"].mean(), abs=0.4)
    folds = trainings["compound"].folds
    families = roster.loc[trainings["compound"].index, "family"].to_numpy()
    for split in (*folds.outer, *folds.inner[0], folds.final):
        assert pd.Series(split).groupby(families).nunique().max() == 1


def test_who_trains_and_who_tests():
    samples = sample("A", 100), sample("B", 90), sample("C", 80), sample("tiny", 14)
    design, trainings, *_ = plan(
        *samples, sample("X", 31), external=("X",), leave_one_sample_out=True
    )
    assert {name: list(training.tests) for name, training in trainings.items()} == {
        "A": ["B", "C", "tiny", "X"],
        "B": ["A", "C", "tiny", "X"],
        "C": ["A", "B", "tiny", "X"],
        "compound": ["A", "B", "C", "tiny", "X"],
        "compound-matched": ["A", "B", "C", "tiny", "X"],
        **{f"compound-without-{name}": [name, "X"] for name in ("A", "B", "C", "tiny")},
        "all": ["X"],
    }
    assert any("tiny" in note and "--folds" in note for note in design.notes)
    assert len(trainings["all"].tests["X"]) == 31
    largest = max(len(trainings[name].index) for name in "ABC")
    assert len(trainings["compound-matched"].index) == largest
    assert set(trainings["compound-matched"].index) <= set(trainings["compound"].index)
    for training in trainings.values():
        assert not any(
            np.isin(tested.index, training.index).any() for tested in training.tests.values()
        )


def test_one_sample_has_no_compound():
    assert list(plan(sample("A", 60))[1]) == ["A", "all"]


def test_a_compound_no_larger_than_its_largest_sample_is_not_thinned():
    design, trainings, *_ = plan(sample("A", 200), sample("B", 30))
    assert "compound-matched" not in trainings
    assert any("no larger" in note for note in design.notes)


def test_a_family_in_two_samples_is_never_on_both_sides():
    first, second = sample("A", 60), sample("B", 60)
    second.loc[:9, "family"] = first.loc[:9, "family"]
    _, trainings = plan(first, second, match=())
    tested = trainings["A"].tests["B"].index
    assert list(tested) == list(range(70, 120))


def test_of_a_scan_seen_twice_the_training_copy_stays():
    design, *_ = plan(
        sample("A", 30), sample("B", 60), external=("A",), duplicates=[(3, 40)], match=()
    )
    assert list(design.roster.loc[[3, 40], "status"]) == ["excluded", "matched"]
    assert design.roster.loc[3, "reason"] == "the same scan as sub-0010 of B"


def test_the_holdout_is_drawn_blind_and_the_rest_is_balanced():
    people = sample("A", 1753)
    design, trainings, *_ = plan(people, features="gray-matter")
    held, trained = trainings["A"].tests["holdout"].index, trainings["A"].index
    rest = people.drop(held)["label"].value_counts()
    assert len(held) == 351
    assert list(people.loc[trained, "label"].value_counts()) == [rest.min()] * 2
    assert (design.roster.loc[held, "holdout"] == "test").all()
    people.loc[held, ["label", "age"]] = "male", 99.0
    assert list(plan(people, features="gray-matter")[1]["A"].index) == list(trained)


def test_too_few_people_is_explained():
    with pytest.raises(InputError, match=r"Too few people.*--folds"):
        plan(sample("A", 12))
