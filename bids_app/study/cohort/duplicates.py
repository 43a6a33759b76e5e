"""The same scan under two ids, and who must stay together in a split.

A copy is recognised by being far closer to its original than either is to other people. No fixed
correlation could say that: unrelated gray-matter maps correlate more than two differently processed
copies of one connectome do.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bids_app.learning.cleaning import gather

FEATURES_COMPARED = 2048
FEWEST_COLUMNS = 30  # in a narrower table, two people can have the same row
ROWS_PER_BLOCK = 256
NEIGHBOURS = 10
REFERENCE_NEIGHBOUR = 5  # so up to five copies of a scan can be told from the people around them
LARGEST_RATIO = 0.2  # of 1 - r within the pair, to 1 - r with the reference neighbour
FALSE_ALARMS_PER_STUDY = 0.01
ROUNDING = 1e-5


def find_duplicates(
    features: np.ndarray, rows: np.ndarray, *, mixed_units: bool = False
) -> list[tuple[int, int, float]]:
    """Return pairs of positions in `rows`, the lower first, each with its correlation."""
    if len(rows) < 2 or (mixed_units and features.shape[1] < FEWEST_COLUMNS):
        return []
    neighbours, distances = _nearest(_fingerprints(features, rows, mixed_units))
    is_copy = np.zeros(distances.shape, bool)
    if len(rows) > NEIGHBOURS:
        usual = distances[:, REFERENCE_NEIGHBOUR - 1]
        is_copy = distances < _largest_ratio(distances) * np.minimum(
            usual[:, None], usual[neighbours]
        )
    pairs = {}
    for one, rank in np.argwhere(is_copy | (distances <= ROUNDING)):
        other = neighbours[one, rank]
        a, b = features[rows[one]], features[rows[other]]
        if is_copy[one, rank] or np.allclose(a, b, atol=1e-3, equal_nan=True):
            pairs[min(one, other), max(one, other)] = 1 - distances[one, rank]
    return [(int(one), int(other), float(r)) for (one, other), r in sorted(pairs.items())]


def number_families(keys: Sequence[pd.Series], pairs: np.ndarray) -> np.ndarray:
    """Give one number to people linked, however indirectly, by an equal key or by a pair."""
    size = len(keys[0])
    links = [pairs.reshape(-1, 2)]
    for key in keys:
        codes, _ = pd.factorize(key)
        members = np.flatnonzero(codes >= 0)
        first_member = members[np.unique(codes[members], return_index=True)[1]]
        links.append(np.column_stack([members, first_member[codes[members]]]))
    one, other = np.concatenate(links).astype(int).T
    graph = coo_array((np.ones(len(one)), (one, other)), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def _fingerprints(features: np.ndarray, rows: np.ndarray, mixed_units: bool) -> np.ndarray:
    """Return a fixed sample of the features, such that products of rows are correlations."""
    columns = np.random.default_rng(0).permutation(features.shape[1])[:FEATURES_COMPARED]
    sample = gather(features, rows, np.sort(columns))
    known = np.isfinite(sample)
    means = np.where(known, sample, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    sample = np.where(known, sample, means.astype(np.float32))
    if mixed_units:
        sample = (sample - sample.mean(axis=0)) / np.maximum(sample.std(axis=0), 1e-30)
    sample -= sample.mean(axis=1, keepdims=True)
    return sample / np.maximum(np.linalg.norm(sample, axis=1, keepdims=True), 1e-30)


def _nearest(fingerprints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest others and 1 - r to them, nearest first."""
    count = min(NEIGHBOURS, len(fingerprints) - 1)
    neighbours, distances = [], []
    for start in range(0, len(fingerprints), ROWS_PER_BLOCK):
        block = 1 - fingerprints[start : start + ROWS_PER_BLOCK] @ fingerprints.T
        np.fill_diagonal(block[:, start:], np.inf)
        nearest = np.argpartition(block, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(block, nearest, axis=1).argsort(axis=1)
        neighbours.append(np.take_along_axis(nearest, order, axis=1))
        distances.append(np.take_along_axis(block, neighbours[-1], axis=1))
    return np.concatenate(neighbours), np.concatenate(distances).clip(min=ROUNDING / 100)


def _largest_ratio(distances: np.ndarray) -> float:
    """Be stricter where people differ in few ways, as strangers then come close by chance.

    In d dimensions, the number of people within a squared distance grows as its power d / 2.
    The neighbours beyond any copies give that power.
    """
    beyond = distances[:, REFERENCE_NEIGHBOUR - 1 :]
    ranks = np.arange(REFERENCE_NEIGHBOUR, NEIGHBOURS)
    inverse_power = np.mean(np.diff(np.log(beyond), axis=1) * ranks)
    chance = FALSE_ALARMS_PER_STUDY / (len(distances) * REFERENCE_NEIGHBOUR)
    return min(LARGEST_RATIO, float(chance**inverse_power))
