import numpy as np
import pytest

from bids_app import InputError
from bids_app.learning.svm.grid import Candidate, candidates, from_table, to_table


def test_the_default_grid_is_in_the_order_that_breaks_ties():
    linear = [("linear", C, None) for C in (0.01, 0.1, 1, 10)]
    rbf = [("rbf", C, gamma) for gamma in (0.01, 0.1, 1) for C in (0.1, 1, 10, 100)]
    assert candidates() == linear + rbf == from_table(to_table(candidates()))


def test_the_linear_kernel_ignores_gamma():
    found = candidates({"kernel": ["linear", "rbf"], "C": 2, "gamma": np.array([0.5, 1])})
    assert found == [Candidate("linear", 2), Candidate("rbf", 2, 0.5), Candidate("rbf", 2, 1)]


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ([], "list of tables"),
        (["linear"], "expected a table"),
        ({"kernel": "poly", "C": 1}, "'poly'"),
        ({"kernel": "linear", "c": 1}, "unknown key 'c'"),
        ({"kernel": "rbf", "C": 1}, "no gamma"),
        ({"kernel": "rbf", "C": 1, "gamma": "scale"}, "gamma must be"),
        ({"kernel": "linear", "C": [1, 0]}, "C must be"),
        ({"kernel": "linear", "C": np.nan}, "C must be"),
        ({"kernel": "linear", "C": 1e300}, "C must be"),
    ],
)
def test_bad_grids_name_the_cause(grid, cause):
    with pytest.raises(InputError, match=cause):
        candidates(grid)
