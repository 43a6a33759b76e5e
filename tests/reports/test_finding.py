"""The finding claims what the tables show and no more."""

import numpy as np
import pandas as pd
import pytest

from bids_app.formats.columns import COLUMNS
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.tables import as_declared
from bids_app.learning.svm.grid import candidates
from bids_app.reports.group.finding import state_finding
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
        "settings": {"match": ["age"], "leave_one_sample_out": False},
        "training_sets": [{"name": name, "kind": "single", "n": 50} for name in "AB"],
        "grids": {"A": [candidate._asdict() for candidate in candidates()]},
    }
    tables = {name: as_declared(name, pd.DataFrame(rows.get(name)), "fm") for name in COLUMNS}
    tables["summary"]["above_chance"] = above_chance(tables["summary"], 0.5)
    return Layout(Results(record, tables, FeatureSpace(kind="connectome", name="Own")))


def score(test, accuracy, margin=0.05, **more):
    interval = {"ci_low": accuracy - margin, "ci_high": accuracy + margin}
    key = {"model": "whole-brain", "train": "A", "test": test, "unseen": test == "B"}
    return {"score": accuracy, "balanced_accuracy": accuracy} | key | interval | more


def text(finding):
    return " ".join(map(" ".join, finding.paragraphs)).replace("\xa0", " ")


def test_a_result_comes_with_its_interval():
    finding = state_finding(results(summary=[score("cv", 0.8), score("B", 0.7, p=0.001)]))
    assert finding.warnings == []
    assert "above chance in the one test on samples that they had never seen" in finding.verdict
    assert "80.0% [75.0, 85.0] in cross-validation" in text(finding)
    assert "on unseen samples 70.0% [65.0, 75.0] (B)" in text(finding)


def test_chance_is_said_first():
    finding = state_finding(results(summary=[score("cv", 0.53), score("B", 0.52, p=0.3)]))
    assert finding.warnings[0].startswith("No model beats chance")
    assert finding.verdict == ""


def test_one_good_parcel_is_not_denied():
    parcel = score("B", 0.8, parcel="P", p_fwe=0.001)
    finding = state_finding(results(summary=[score("B", 0.52, p=0.3)], significance=[parcel]))
    assert "1 single parcel did" in finding.warnings[0]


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
    ("tests", "expected"),
    [
        ([], "Whether they generalize is unknown"),
        ([score("B", 0.52, p=0.3)], "No test on an unseen sample shows that they generalize"),
    ],
)
def test_cross_validation_does_not_show_generalization(tests, expected):
    assert expected in state_finding(results(summary=[score("cv", 0.8), *tests])).verdict


@pytest.mark.parametrize(("head_size", "rivals"), [(0.78, True), (0.9, True), (0.7, False)])
def test_a_baseline_that_does_as_well_is_said_first(head_size, rivals):
    baselines = [score("B", head_size, baseline="tiv"), score("B", 0.5, baseline="age")]
    finding = state_finding(results(summary=[score("B", 0.8, p=0.001)], baselines=baselines))
    assert ["head size (TIV) alone" in warning for warning in finding.warnings] == [True] * rivals
    assert f"head size (TIV) alone gives {head_size:.1%}" in text(finding)


def test_a_baseline_at_chance_rivals_nothing():
    baselines = [score("B", 0.52, baseline="motion")]
    summary = [score("cv", 0.8), score("B", 0.51, p=0.4)]
    assert state_finding(results(summary=summary, baselines=baselines)).warnings == []


@pytest.mark.parametrize(
    ("scope", "difference", "expected"),
    [
        ("overall", 0.05, "compound beat the average single sample: +5.0 points [+2.0, +8.0]"),
        ("overall", 0.02, "compound did not differ clearly"),
        ("overall", -0.05, "compound fell behind"),
        ("mean", 0.2, "Whether the compound generalizes better is unknown"),
    ],
)
def test_only_unseen_samples_speak_for_the_compound(scope, difference, expected):
    comparison = score("B", difference, 0.03, scope=scope, difference=difference)
    finding = state_finding(results(summary=[score("cv", 0.8)], comparisons=[comparison]))
    assert expected in text(finding)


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
    notes = edge_notes(results(hyperparameters=piled + inside))
    assert [note.partition("grid's ")[2].partition(" in A (60%)")[0] for note in notes] == edges
