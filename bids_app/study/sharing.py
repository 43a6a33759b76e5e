"""Models that are each safe to share can give people away together.

A model holds its training set's means. If two sets differ by one person, their means and sizes
give that person's features exactly, and so it is with any sum or difference of sets.
"""

from collections.abc import Sequence

import numpy as np
from numpy.linalg import matrix_rank

from bids_app.learning.estimator import FEWEST_TO_SHARE
from bids_app.learning.split import Split


def revealing_sets(splits: Sequence[Split], n_people: int) -> set[str]:
    """Name the training sets without which no such sum is of under five people.

    The set of everyone is kept first, and those that leave out a sample are given up first.
    """
    kept: list[Split] = []
    parts = np.zeros(n_people, int)  # numbers the people who are in the same of the kept sets
    for split in sorted(splits, key=lambda one: (one.kind == "leave-one-out", -len(one))):
        finer = 2 * parts
        finer[split.index] += 1
        _, finer, sizes = np.unique(finer, return_inverse=True, return_counts=True)
        members = np.array(
            [np.bincount(finer[one.index], minlength=len(sizes)) > 0 for one in (*kept, split)], int
        )
        # A sum that holds only small parts is one that vanishes without them.
        if matrix_rank(members * (sizes >= FEWEST_TO_SHARE)) == matrix_rank(members):
            kept.append(split)
            parts = finer
    return {split.name for split in splits} - {split.name for split in kept}
