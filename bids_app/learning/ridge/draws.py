"""Ridge on many small draws from one group of people, whose features are read once."""

import numpy as np

from bids_app.learning.ridge.fitting import fit_all
from bids_app.learning.ridge.forms import ByPeople
from bids_app.learning.ridge.problems import Fits, Problems
from bids_app.learning.ridge.wide import CentredFeatures, inverse_spreads
from bids_app.learning.split import Split
from bids_app.targets.target import known_mean


class Draws:
    """Training people are centred on their whole site, which costs a draw none of its people.

    Test people are not: like a new site's, they are measured from the training sites' mean.
    """

    def __init__(self, features: np.ndarray, everyone: Split, standardise: bool) -> None:
        self._people, self._sites = everyone, everyone.site_codes
        centred = CentredFeatures(features, everyone)
        self._narrow = centred.whole() if standardise else np.empty(0)
        self._gram = None if standardise else centred.gram()
        means = centred.means  # a feature that a whole site lacks is at the others' mean
        self._means = np.nan_to_num(means - known_mean(means))
        self._on_means = None if standardise else centred.times(self._means.T)
        members = self._sites == np.arange(len(means))[:, None]
        averaging = members / members.sum(axis=1, keepdims=True)
        self._confound_means = averaging @ everyone.confounds
        self._label_means = averaging @ everyone.target.design(everyone.labels).T

    def outputs(self, draws: np.ndarray, tested: np.ndarray) -> np.ndarray:
        """Train on each row of positions, and return the (draws, people) outputs of others."""
        if self._gram is not None and self._on_means is not None:
            return self._solve(
                draws, tested, self._gram, self._on_means, np.arange(len(self._gram))
            )
        outputs = []
        for draw in draws:  # each has scales of its own
            scaled = self._narrow[draw] * inverse_spreads(self._narrow[draw]) ** 2
            outputs.append(
                self._solve(
                    draw[None], tested, scaled @ self._narrow.T, scaled @ self._means.T, draw
                )
            )
        return np.concatenate(outputs)

    def _solve(
        self,
        draws: np.ndarray,
        tested: np.ndarray,
        products: np.ndarray,
        on_means: np.ndarray,
        rows: np.ndarray,
    ) -> np.ndarray:
        """`products` and `on_means` have a row for each of the positions `rows`."""
        people, sites = self._people, self._sites
        trains = np.zeros((len(draws), len(people)), bool)
        np.put_along_axis(trains, draws, True, axis=1)
        trains, known = trains[:, rows], people.confounds
        # The sites' mean labels stand in for the sites, which would each cost a person.
        confounds = np.hstack([known - self._confound_means[sites], self._label_means[sites]])
        fits = Fits.of(confounds[rows], people.target.design(people.labels[rows]), trains, False)
        gram = products if len(rows) == len(people) else np.ascontiguousarray(products[:, rows])
        solved = fit_all(ByPeople(gram), Problems(fits, None, fits), people.target)

        by_site = solved.solution @ on_means  # (draws, columns, sites)
        usual = np.take_along_axis(by_site, sites[draws][:, None], axis=2).mean(
            axis=2, keepdims=True
        )
        values = (
            np.tensordot(solved.solution.astype(np.float32), products, 1)[..., tested]
            + by_site[..., sites[tested]]
            - usual
        )
        held = known[tested].clip(
            known[draws].min(axis=1)[:, None], known[draws].max(axis=1)[:, None]
        )
        terms = np.ones((len(draws), len(tested), 1 + confounds.shape[1]))
        terms[..., 1 : 1 + known.shape[1]] = (
            held - self._confound_means[sites[draws]].mean(axis=1)[:, None]
        )
        terms[..., 1 + known.shape[1] :] = self._label_means[sites[draws]].mean(axis=1)[:, None]
        return people.target.as_outputs(values + solved.on_terms @ terms.mT)
