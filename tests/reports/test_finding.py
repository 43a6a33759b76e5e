"""The sentences claim what the tables show and no more."""

import numpy as np
import pandas as pd
import pytest

from bids_app.formats.columns import COLUMNS
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.tables import as_declared
from bids_app.learning.svm.grid import candidates
from bids_app.reports.group.answer import Answer
from bids_app.reports.group.comparisons import compound_sentences
from bids_app.reports.group.hyperparameters import edge_notes
from bids_app.reports.group.layout import Layout
from bids_app.study.inference.intervals import above_chance
from bids_app.study.results import Results


def results(**rows):
    record = {
        "warnings": [],
        "design": "cross-sample",
        "target": "sex",
        "target_type": "classes",
        "classes": ["f", "m"],
        "models": ["whole-brain"],
        "samples": ["A", "B"],
        "external": [],
        "datasets": [],
        "settings": {"match": ["age"], "leave_one_sample_out": False},
        "training_sets": [
            {"name": name, "kind": "single", "n": 50, "samples": [name]} for name in "AB"
        ],
        "grids": {"A": [candidate._asdict() for candidate in candidates()]},
    }
    tables = {name: as_declared(name, pd.DataFrame(rows.get(name)), "fm") for name in COLUMNS}
    tables["summary"]["above_chance"] = above_chance(tables["summary"], 0.5)
    return Results(record, tables, FeatureSpace(kind="connectome", name="Own"))


def score(test, accuracy, margin=0.05, **more):
    interval = {"ci_low": accuracy - margin, "ci_high": accuracy + margin}
    key = {"model": "whole-brain", "train": "A", "test": test, "n": 50, "unseen": test == "B"}
    return {"score": accuracy, "balanced_accuracy": accuracy} | key | interval | more


def pooled(confounds=None, **changes):
    row = score(
        "B",
        0.7,
        samples=5,
        new_low=0.55,
        new_high=0.82,
        p=0.001,
        p_beyond_confounds=0.002,
        above_chance=True,
    )
    tables = {"summary": [score("B", 0.7, weight=1)], "generalization": [row | changes]}
    return Answer(results(**tables, confounds=confounds)).scores()[0]


def test_the_answer_has_its_interval_and_the_range_for_a_new_site():
    assert "5 samples that it had not seen (50 people)" in pooled()
    assert "70.0% (95% CI 65.0 to 75.0; chance is 50%)" in pooled()
    assert "At one more site, expect 55 to 82%" in pooled()
    assert "includes chance" not in pooled()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "That is above chance, and more than the site can explain (p = 0.002)."),
        ({"above_chance": False, "p": 0.2}, "That is not clearly above chance."),
        (
            {"above_chance": False, "p_beyond_confounds": 0.3},
            "it is not clearly more than the site can explain (p = 0.30).",
        ),
        ({"ci_low": 0.48}, "For sites in general it is not shown"),
        ({"ci_low": 0.48, "samples": 1}, "the test passes, but the interval includes chance"),
        ({"n": 9}, "too few to say how well sex is predicted."),
    ],
)
def test_the_verdict(changes, expected):
    assert expected in pooled(**changes)


@pytest.mark.parametrize(("share", "is_named"), [(0.82, True), (0.3, False)])
def test_a_confound_that_carries_most_of_a_prediction_is_named_in_the_answer(share, is_named):
    key = {"model": "whole-brain", "n": 50, "n_allowed_for": 50}
    rows = [key | {"confound": "age", "share": 0.1}, key | {"confound": "tiv", "share": share}]
    sentence = "Still, head size accounts for most of the prediction's link with sex (82%)."
    assert (sentence in pooled(rows)) == ("Still" in pooled(rows)) == is_named


def test_cross_validation_says_nothing_of_a_new_site():
    (paragraph,) = Answer(results(summary=[score("cv", 0.8)])).scores()
    assert "How it does at a new site is unknown" in paragraph
    assert "mean score of models trained on that many" in paragraph


def test_luck_among_many_scores_is_no_finding():
    studies = np.random.default_rng(0).normal(0.5, 0.05, (200, 40))
    lucky = [(scores - 0.098 > 0.5).any() for scores in studies]
    claimed = [
        above_chance(pd.DataFrame({"score": scores, "ci_low": scores - 0.098}), 0.5).any()
        for scores in studies
    ]
    assert np.mean(lucky) > 0.5
    assert np.mean(claimed) <= 0.05


@pytest.mark.parametrize(
    ("scope", "difference", "covers", "expected"),
    [
        (
            "overall",
            0.05,
            True,
            "on pooled samples did better than training it on the average single one: +5.0 "
            "points (95% CI +2.0 to +8.0)",
        ),
        ("overall", 0.05, False, "holds for these fitted models"),
        ("overall", 0.02, True, "did not differ clearly"),
        ("overall", -0.05, True, "did worse"),
        ("mean", 0.2, True, "is unknown"),
    ],
)
def test_only_unseen_samples_speak_for_pooling(scope, difference, covers, expected):
    row = score("B", difference, 0.03, scope=scope, difference=difference, covers_training=covers)
    assert expected in compound_sentences(Layout(results(comparisons=[row])))[0]


@pytest.mark.parametrize(
    ("kernel", "C", "gamma", "edges"),
    [
        ("linear", 10, np.nan, ["largest C"]),
        ("rbf", 10, 0.1, []),
        ("rbf", 0.1, 1, ["smallest C", "largest gamma"]),
    ],
)
def test_a_pile_at_the_edge_of_the_kernels_own_grid_is_noted(kernel, C, gamma, edges):
    key = {"model": "parcelwise", "train": "A", "parcel": "P"}
    piled = [key | {"kernel": kernel, "C": C, "gamma": gamma}] * 6
    inside = [key | {"kernel": "rbf", "C": 1, "gamma": 0.1}] * 4
    notes = edge_notes(Layout(results(hyperparameters=piled + inside)))
    assert [note.partition("grid's ")[2].partition(" in A (60%)")[0] for note in notes] == edges
