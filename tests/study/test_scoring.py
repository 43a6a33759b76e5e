import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from bids_app.learning.model import CrossValidation
from bids_app.learning.split import FoldPlan
from bids_app.study.evaluation import score_cv
from bids_app.study.inference.between_maps import (
    dice_by_threshold,
    top_tenth_dice,
    weighted_mean_dice,
)
from bids_app.targets.classes import ROC_POINTS, Classes
from bids_app.targets.continuous import Continuous
from bids_app.targets.target import top_tenth
from tests.splits import TWO, people_of, split_of


@given(st.integers(0, 1000), st.integers(4, 60))
def test_scores_are_scikit_learns(seed, size):
    rng = np.random.default_rng(seed)
    labels = np.append([False, True], rng.random(size) < 0.3)
    decisions = (rng.normal(size=(3, len(labels))) + labels).round(1)  # with ties
    scores = TWO.score(decisions, people_of(labels), np.array([1]))
    alone = TWO.score(decisions[[1]], people_of(labels), np.array([0]))
    for unit, decision in enumerate(decisions):
        recalls = metrics.recall_score(labels, decision > 0, average=None)
        assert [scores.by_unit[f"recall_{name}"][unit] for name in TWO.classes] == pytest.approx(
            recalls
        )
        assert scores.by_unit["auc"][unit] == pytest.approx(metrics.roc_auc_score(labels, decision))
    assert scores.headline == pytest.approx(
        metrics.balanced_accuracy_score(labels, decisions[1] > 0)
    )
    assert TWO.mean(scores.credit, labels) == pytest.approx(scores.headline)
    assert TWO.mean(alone.by_person["placement"], labels) == pytest.approx(scores.by_unit["auc"][1])
    assert np.trapezoid(alone.curves["roc"], ROC_POINTS) == pytest.approx(
        scores.by_unit["auc"][1], abs=0.006
    )


def test_a_sample_of_one_class_has_only_its_recall():
    scores = TWO.score(np.array([[1.0, -1, 1, 1]]), people_of(np.ones(4, bool)), np.array([0]))
    assert scores.by_unit["recall_yes"][0] == 0.75
    assert np.isnan([scores.headline, scores.by_unit["auc"][0]]).all()


def test_the_top_tenth_rounds_up_and_breaks_ties_in_atlas_order():
    assert list(top_tenth(np.full(436, 0.5))) == list(range(44))
    assert list(top_tenth(np.array([0.3, 0.1 + 0.2] + [0] * 8))) == [0]


def test_cv_picks_its_top_parcels_without_seeing_the_fold():
    rng = np.random.default_rng(0)
    labels, outer = np.arange(200) % 2 == 0, np.arange(200)[None] // 20
    noise = CrossValidation(rng.normal(size=(400, 1, 200)), rng.random((400, 1, 10)))
    scores = score_cv(noise, split_of(range(200), labels, outer.T, FoldPlan(outer, None, None)))
    assert scores.headline == pytest.approx(0.5, abs=0.015)
    assert scores.score[top_tenth(scores.score)].mean() > 0.55


def test_dice_by_hand():
    cv, test = np.array([0.7, 0.6, 0.55, 0.4]), np.array([np.mean([0.6, 0.8]), 0.5, 0.6, 0.51])
    expected = [6 / 7, 4 / 5, 4 / 5, 1 / 2, 1 / 2, 1 / 2, 1, 1, 1, 1, 1]
    assert list(dice_by_threshold(cv, test)["dice"]) == pytest.approx(expected)
    assert weighted_mean_dice(cv, test) == pytest.approx(
        np.mean(np.linspace(0.5, 0.7, 11) * expected)
    )
    assert top_tenth_dice(cv, test) == 1


def test_wmdice_runs_from_nothing_to_its_ceiling():
    assert weighted_mean_dice(np.ones(5), np.ones(5)) == pytest.approx(0.6)
    assert weighted_mean_dice(np.zeros(5), np.zeros(5)) == 0


def test_telling_sites_apart_earns_nothing():
    rng = np.random.default_rng(0)
    sites = np.repeat(list("ABC"), (40, 25, 9))
    labels = rng.random(74) < np.select([sites == "A", sites == "B"], [0.2, 0.7], 1)
    people = people_of(labels, sites)
    outputs = np.vstack([np.where(sites == "A", -1.0, 1), rng.normal(size=74) + labels - 0.5])
    scores = TWO.score(outputs, people, np.array([1]))
    assert [scores.score[0], scores.by_unit["auc"][0]] == pytest.approx([0.5, 0.5])
    weighted = {"y_true": labels, "sample_weight": people.weights}
    assert scores.headline == pytest.approx(
        metrics.balanced_accuracy_score(y_pred=outputs[1] > 0, **weighted)
    )
    assert scores.by_unit["auc"][1] == pytest.approx(
        metrics.roc_auc_score(y_score=outputs[1], **weighted)
    )
    assert TWO.mean(scores.credit, labels) == pytest.approx(scores.headline)
    assert TWO.permuted_scores(outputs, labels[None], people)[:, 0] == pytest.approx(scores.score)


def test_three_classes_and_numbers_score_as_in_scikit_learn_and_scipy():
    rng, three = np.random.default_rng(1), Classes("y", tuple("abc"))
    labels = rng.integers(3, size=50)
    outputs = rng.normal(size=(1, 50, 3)) + np.eye(3)[labels]
    scores = three.score(outputs, people_of(labels, target=three), np.array([0]))
    assert scores.headline == pytest.approx(
        metrics.balanced_accuracy_score(labels, outputs[0].argmax(axis=1))
    )
    assert scores.by_unit["auc"][0] == pytest.approx(
        metrics.roc_auc_score(
            np.eye(3)[labels], outputs[0], sample_weight=1 / np.bincount(labels)[labels]
        )
    )
    truth, guess, number = outputs[0, :, 0], outputs[0, :, :2].sum(axis=1), Continuous("y")
    scores = number.score(guess[None], people_of(truth, target=number), np.array([0]))
    assert scores.headline == pytest.approx(stats.pearsonr(truth, guess).statistic)
    assert scores.beside == pytest.approx(
        {"mae": metrics.mean_absolute_error(truth, guess), "r2": metrics.r2_score(truth, guess)}
    )
