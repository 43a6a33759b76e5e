from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_app.study.designs import matching
from bids_app.study.designs.matching import match, standardized_difference, undersample

AGES = st.lists(st.integers(20, 30), min_size=1, max_size=5)


def matched(first, second, caliper=2, **others):
    labels = np.arange(len(first) + len(second)) >= len(first)
    columns = pd.DataFrame({"age": np.array([*first, *second], float), **others})
    return match(labels, columns, caliper, np.random.default_rng(0)), columns


@given(AGES, AGES)
def test_most_pairs_then_smallest_difference_as_by_brute_force(first, second):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_drop_leaning", lambda pairs, values: pairs)
        pairs, columns = matched(first, second)
    short, long = sorted([first, second], key=len)
    options = []
    for partners in permutations(long, len(short)):
        gaps = [abs(a - b) for a, b in zip(short, partners, strict=True) if abs(a - b) <= 2]
        options.append((-len(gaps), sum(gaps)))
    ages = columns["age"].to_numpy()
    assert (-len(pairs), np.abs(ages[pairs[:, 0]] - ages[pairs[:, 1]]).sum()) == min(options)


def test_pairs_that_all_lean_one_way_are_thinned():
    rng = np.random.default_rng(0)
    pairs, columns = matched(rng.normal(24, 2, 300), rng.normal(25.5, 2, 300))
    first, second = columns["age"].to_numpy()[pairs.T]
    pooled = np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    assert 0.08 < (second.mean() - first.mean()) / pooled < 0.1
    assert np.abs(first - second).max() <= 2
    assert len(np.unique(pairs)) == pairs.size


@pytest.mark.parametrize("seed", range(10))
def test_of_equally_close_assignments_one_that_does_not_lean_is_taken(seed):
    ages = pd.DataFrame({"age": [21.0, 23, 25, 27, 20, 22, 22, 24, 24, 26, 26, 28]})
    assert len(match(np.arange(12) >= 4, ages, 2, np.random.default_rng(seed))) == 4


def test_the_caliper_includes_its_edge_despite_rounding():
    assert len(matched([20.1, 42.3], [22.1, 40.3])[0]) == 2


def test_every_column_is_matched():
    rng = np.random.default_rng(1)
    tiv = np.append(rng.normal(1350, 110, 200), rng.normal(1550, 110, 200))
    site = rng.choice(["a", "b"], 400)
    pairs, columns = matched(*rng.uniform(20, 40, (2, 200)), tiv=tiv, site=site)
    values = columns[["age", "tiv"]].to_numpy()
    assert len(pairs) > 20
    assert np.abs(standardized_difference(*values[pairs.T])).max() < 0.1
    assert (site[pairs[:, 0]] == site[pairs[:, 1]]).all()


def test_undersampling_keeps_the_whole_smaller_class():
    labels = np.arange(30) < 11
    kept = undersample(labels, np.random.default_rng(0)).ravel()
    assert (labels[kept].sum(), (~labels[kept]).sum(), len(set(kept))) == (11, 11, 22)
