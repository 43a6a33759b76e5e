"""Simulated studies in which the truth is known: confounds, planted effects and unlike sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bids_app.learning.parcels import parcel_edges

PARCELS = 20
EDGES = PARCELS * (PARCELS - 1) // 2


@dataclass(frozen=True, kw_only=True)
class World:
    """Each source moves all edges along a direction of its own, by so many times their noise."""

    sizes: Sequence[int] = (50, 50, 50)
    effect: float = 0.0  # of the target: the distance between the classes, or across 2 SD
    site_shift: float = 3.0
    site_effects: float = 0.0  # the length of each site's own part of the effect
    site_strengths: float = 0.0  # the SD of the logarithm of a site's effect size
    site_labels: float = 0.0  # how far the target's odds or mean alternate between sites
    # mean_fd, tiv, age or missing: it differs by the target, and moves the edges.
    confound: str = ""
    difference: float = 0.5  # Cohen's d of that, or 2 r
    only_last: bool = False  # it differs in the last site alone
    unmeasured: slice | None = None  # the people for whom it is not in the table
    instead: str = ""  # a measure that those people alone have
    deficit: bool = False  # people of the subgroup b show no effect
    as_table: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # for `run_study`

    def draw(self, seed: int, continuous: bool) -> tuple[Any, pd.DataFrame]:
        rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(self.sizes)), self.sizes)
        n, side = len(site), np.where(site % 2, 1, -1) * self.site_labels

        def direction(*shape: int) -> np.ndarray:
            return rng.normal(size=(*shape, EDGES)) / EDGES**0.5

        if continuous:
            label = rng.normal(side / 2, 1, n)
            trait = label / 2
        else:
            trait = (rng.random(n) < 1 / (1 + np.exp(-side))) - 0.5
            label = np.where(trait > 0, "patient", "control")
        group = rng.choice(["a", "b"], n)
        strengths = rng.lognormal(0, self.site_strengths, len(self.sizes))[:, None]
        effects = strengths * self.effect * direction() + self.site_effects * direction(
            len(self.sizes)
        )
        shown = trait * ~(self.deficit & (group == "b"))
        edges = rng.normal(size=(n, EDGES)) + rng.normal(size=(n, 5)) @ direction(5) * 3
        edges += shown[:, None] * effects[site] + self.site_shift * direction(len(self.sizes))[site]

        differs = self.difference * trait * (site == site[-1] if self.only_last else 1)
        scores = {
            name: rng.normal(size=n) + differs * (name == self.confound)
            for name in ("age", "mean_fd", "tiv")
        }
        people = pd.DataFrame(
            {
                "y": label,
                "site": [f"site{number:02}" for number in site],
                "group": group,
                "age": 45 + 8 * scores["age"],
                "mean_fd": 0.12 * np.exp(0.6 * scores["mean_fd"]),
                "tiv": 1450 + 130 * scores["tiv"],
            },
            [f"{number:05}" for number in range(n)],
        )
        if self.confound in scores:
            # Neither straight nor along one direction, as no real confound is.
            values = people[self.confound].to_numpy()
            values = (values - values.mean()) / values.std()
            edges *= np.exp(0.15 * values.clip(-2, 2))[:, None]
            edges += np.outer(values, 6 * direction()) + np.outer(
                np.tanh(3 * values), 3 * direction()
            )
        if self.unmeasured:
            people.loc[people.index[self.unmeasured], self.confound] = np.nan
        if self.instead:
            people[self.instead] = people[self.instead].where(people[self.confound].isna())
        edges = np.tanh(edges / 8).astype(np.float32)
        if self.confound == "missing":
            lacks = rng.random(n) < np.where(trait > 0, 0.5, 0.05)
            for parcel in (3, 11):
                edges[np.ix_(lacks, parcel_edges(parcel, EDGES))] = np.nan
        return pd.DataFrame(edges, people.index).add_prefix("x") if self.as_table else edges, people
