import numpy as np
import pandas as pd
import pytest

from bids_app.study.cohort import duplicates
from bids_app.study.cohort.duplicates import find_duplicates, number_families


def pairs(features):
    found = find_duplicates(np.asarray(features, np.float32), np.arange(len(features)))
    return [(one, other) for one, other, _ in found]


def people(count=200, features=3000, seed=0):
    """A common pattern, a strong site effect, and each person's own part, which is returned too."""
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(count, features))
    sites = 3 * rng.normal(size=(4, features))[np.arange(count) % 4]
    return 3 * rng.normal(size=features) + sites + own, own


def test_copies_are_found_when_rescaled_noisy_or_incomplete(monkeypatch):
    monkeypatch.setattr(duplicates, "ROWS_PER_BLOCK", 64)
    features, own = people()
    features[100] = features[150] = features[0]
    features[101] = 0.5 * features[1] + 2
    features[102] = features[2] + 0.4 * own[102]
    features[103] = features[3]
    features[103, :30] = np.nan
    assert pairs(features) == [(0, 100), (0, 150), (1, 101), (2, 102), (3, 103), (100, 150)]


def test_twins_are_not_copies():
    features, own = people()
    shared = 0.7  # of each twin's own variance
    features[100:] += (shared * own[:100] + np.sqrt(1 - shared**2) * own[100:]) - own[100:]
    assert np.corrcoef(features[0], features[100])[0, 1] > 0.98
    assert pairs(features) == []


@pytest.mark.parametrize("size", [3, 6, 15, 45])
def test_few_features_raise_no_false_alarm(size):
    features = np.random.default_rng(size).normal(size=(1000, size))
    features[7] = features[3]
    assert pairs(features) == [(3, 7)]


def test_among_few_people_only_equal_scans_count():
    features, _ = people(count=5)
    assert pairs(features) == pairs(features[:1]) == []
    assert pairs(features[[0, 1, 0]]) == [(0, 2)]


def test_real_regional_volumes_raise_no_false_alarm(shared):
    volumes = pd.read_csv(shared / "data/ixi/volumes.tsv", sep="\t").filter(like="_GM_Vol")
    for features in (volumes.to_numpy(), ((volumes + 0.1) / (volumes.mean() + 0.1)).to_numpy()):
        assert pairs(features) == []
        assert pairs(np.vstack([features, features[5].round(2)])) == [(5, len(features))]


def test_families_join_through_duplicates():
    ids = pd.Series(["a", "a", None, "b", "b", None])
    assert list(number_families([ids], np.empty((0, 2)))) == [0, 0, 1, 2, 2, 3]
    assert list(number_families([ids], np.array([[1, 4]]))) == [0, 0, 1, 0, 0, 2]
