import numpy as np
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score

from bids_app.learning.models.baseline import Baseline
from bids_app.learning.split import People
from bids_app.study.cohort.quality import _partial_correlations
from bids_app.study.inference.intervals import difference_test, jackknife, proportion_interval
from bids_app.study.inference.permutations import permute_labels, significance
from tests.splits import TWO, people_of, split_of


def test_the_jackknife_leaves_out_one_family_at_a_time():
    rng = np.random.default_rng(0)
    values, labels, families = rng.random(40), rng.random(40) < 0.4, rng.integers(0, 15, 40)
    left_out = [TWO.mean(values[families != f], labels[families != f]) for f in set(families)]
    expected = (len(left_out) - 1) * np.var(left_out)
    assert jackknife(values, labels, families, (0.5, 0.5)).variance == pytest.approx(expected)


@pytest.mark.parametrize(("truth", "family_size"), [(0.5, 1), (0.75, 1), (0.93, 1), (0.7, 3)])
def test_intervals_cover_a_known_accuracy(truth, family_size):
    rng = np.random.default_rng(1)
    families = np.repeat(np.arange(70), family_size)
    labels, covered = families < 28, 0
    for _ in range(600):
        correct = (rng.random(70) < truth)[families].astype(float)  # relatives fare alike
        spread = jackknife(correct, labels, families, (0.5, 0.5))
        low, high = proportion_interval(TWO.mean(correct, labels), spread)
        covered += low <= truth <= high
    assert 0.92 <= covered / 600 <= 0.98


def test_a_perfect_score_still_has_an_interval():
    low, high = proportion_interval(
        1.0, jackknife(np.ones(20), np.arange(20) < 10, np.arange(20), (0.5, 0.5))
    )
    assert 0.75 < low < 0.86
    assert high == pytest.approx(1)


def test_a_difference_between_classes_agrees_with_welch():
    rng = np.random.default_rng(2)
    labels = np.arange(400) < 150
    values = rng.normal(0.2 * labels, 1 + labels)
    spread = jackknife(values, labels, np.arange(400), (-1, 1))
    ours = difference_test(values[labels].mean() - values[~labels].mean(), spread)
    welch = stats.ttest_ind(values[labels], values[~labels], equal_var=False)
    assert ours["p"] == pytest.approx(welch.pvalue, rel=0.05)
    assert (ours["ci_low"], ours["ci_high"]) == pytest.approx(
        welch.confidence_interval(), abs=0.005
    )


def test_permutations_keep_strata_and_twins():
    rng = np.random.default_rng(3)
    families = np.append(np.repeat(np.arange(20), 2), np.arange(20, 50))
    labels, strata = (rng.random(50) < 0.5)[families], families % 2
    permuted = permute_labels(labels, families, strata, 200, rng)
    assert (permuted[0] == labels).all()
    assert (permuted[:, 0:40:2] == permuted[:, 1:40:2]).all()
    assert (permuted[:, strata == 0].sum(axis=1) == labels[strata == 0].sum()).all()
    assert len(np.unique(permuted, axis=0)) == 201


def test_one_parcels_p_is_fishers_exact_test():
    rng = np.random.default_rng(4)
    labels = np.arange(50) < 20
    decisions = rng.normal(0.4 * labels - 0.2, size=(1, 50))
    permuted = permute_labels(labels, np.arange(50), np.zeros(50), 20_000, rng)
    accuracies = TWO.permuted_scores(decisions, permuted, people_of(labels))
    assert accuracies[0, 7] == pytest.approx(balanced_accuracy_score(permuted[7], decisions[0] > 0))
    table = stats.contingency.crosstab(labels, decisions[0] > 0).count
    exact = stats.fisher_exact(table, alternative="greater").pvalue
    assert significance(accuracies).p[0] == pytest.approx(exact, abs=0.01)


def test_the_maximum_statistic_holds_the_family_wise_error():
    rng = np.random.default_rng(5)
    labels, corrected, uncorrected = np.arange(120) < 53, 0, 0
    for _ in range(300):
        decisions = rng.normal(size=120) + rng.normal(size=(30, 120))
        permuted = permute_labels(labels, np.arange(120), np.zeros(120), 199, rng)
        result = significance(TWO.permuted_scores(decisions, permuted, people_of(labels)))
        corrected += result.p_fwe.min() <= 0.05
        uncorrected += result.p.min() <= 0.05
    assert stats.binomtest(corrected, 300, 0.05).pvalue > 0.01
    assert uncorrected > 75


def test_the_baseline_is_a_linear_discriminant():
    rng = np.random.default_rng(6)
    labels = np.arange(100) < 50
    values, new = rng.normal(labels[:, None], size=(100, 2)) * [1, 300], rng.normal(size=(200, 2))
    oracle = LinearDiscriminantAnalysis().fit(values, labels).decision_function(new)
    model = Baseline()
    model.fit_rows(values, split_of(range(100), labels, values, None))
    ratio = oracle / model.predict_rows(new, People.in_order(new))[0]
    assert ratio == pytest.approx(np.full(200, abs(ratio[0])), rel=1e-6)


def test_qcfc_is_a_partial_correlation():
    rng = np.random.default_rng(7)
    age, motion = rng.normal(size=(2, 50))
    edges = (age + motion)[:, None] + rng.normal(size=(50, 3))
    edges[4, 2] = np.nan
    nuisance = np.column_stack([np.ones(50), age])
    r, df = _partial_correlations(edges, np.arange(50), motion, nuisance)
    precision = np.linalg.inv(np.cov([edges[:, 0], motion, age]))
    assert r[0] == pytest.approx(-precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]))
    assert (len(r), df) == (2, 47)
