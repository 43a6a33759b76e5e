"""The same person in another scan, or in the same scan through another pipeline.

Their connectomes may correlate no more than strangers' do. But once each site's mean is taken from
the matrix logarithms, what is left is a person's own, and strangers' is close to orthogonal.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.cleaning import centre, gather
from bids_app.learning.tangent import log_connectomes
from bids_app.resources import release

MOST_PARCELS = 200  # enough to know a person by, at a tenth of the cost of 436
MOST_COLUMNS = 20_000
FEWEST_PEOPLE = 20  # to learn how alike strangers are
FEWEST_AT_A_SITE = 5  # or else its mean is mostly these people's own
# In standard deviations, beyond the highest similarity that so many pairs reach by chance.
MARGIN = 3
ROWS_AT_ONCE = 256


def find_lookalikes(
    features: np.ndarray,
    rows: np.ndarray,
    sites: np.ndarray,
    trains: np.ndarray,
    space: FeatureSpace,
    store: Callable[[tuple[int, int]], np.ndarray],
    threads: int,
) -> list[tuple[int, int, float]]:
    """Return pairs of positions in `rows`, the lower first, each with its cosine.

    What is usual is learnt from those who `trains` marks, so that no test sample moves a fold.
    """
    usual = trains if trains.any() else ~trains
    if usual.sum() < FEWEST_PEOPLE:
        return []
    prints = _fingerprints(features, rows, sites, usual, space, store, threads)
    spreads, candidates = np.empty(len(rows)), []
    limit = np.sqrt(2 * np.log(usual.sum() ** 2 / 2)) + MARGIN
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = slice(start, start + ROWS_AT_ONCE)
        cosines = prints[some] @ prints.T
        spreads[some] = 1.4826 * np.median(np.abs(cosines[:, usual]), axis=1)
        # Each pair is judged at its second person, when both spreads are known.
        earlier = np.tril(cosines[:, : some.stop], start - 1)
        needed = limit * np.sqrt(np.outer(spreads[some], spreads[: some.stop]))
        for row, other in np.argwhere((earlier > needed) & (needed > 0)):
            candidates.append((int(other), int(start + row), float(earlier[row, other])))
    return sorted(candidates)


def _fingerprints(
    features: np.ndarray,
    rows: np.ndarray,
    sites: np.ndarray,
    usual: np.ndarray,
    space: FeatureSpace,
    store: Callable[[tuple[int, int]], np.ndarray],
    threads: int,
) -> np.ndarray:
    """Return rows of length 1, or of 0 for someone with nothing of their own."""
    if space.rules.holds_correlations:
        is_used = np.zeros(len(space.parcels), bool)
        is_used[_spaced(len(is_used), MOST_PARCELS)] = True
        columns = np.flatnonzero(np.outer(is_used, is_used)[np.triu_indices(len(is_used), 1)])
    else:
        columns = _spaced(features.shape[1], MOST_COLUMNS)
    prints = store((len(rows), len(columns)))
    for start in range(0, len(rows), ROWS_AT_ONCE):
        block = gather(features, rows[start : start + ROWS_AT_ONCE], columns)
        release(features)
        prints[start : start + len(block)] = (
            log_connectomes(block, n_jobs=threads) if space.rules.holds_correlations else block
        )
    at_sites = [
        own
        for own in pd.Series(sites).groupby(sites).indices.values()
        if len(own) >= FEWEST_AT_A_SITE
    ]
    for start in range(0, len(columns), ROWS_AT_ONCE):
        block = np.array(prints[:, start : start + ROWS_AT_ONCE])
        reference = block[usual]
        block -= centre(reference)
        if space.rules.has_mixed_units:
            block /= np.where(reference.any(axis=0), reference.std(axis=0), np.inf)
        for own in at_sites:
            block[own] -= centre(block[own])
        prints[:, start : start + ROWS_AT_ONCE] = np.nan_to_num(block)
    prints /= np.sqrt(np.maximum(np.vecdot(prints, prints), 1e-30))[:, None]
    return prints


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
