"""One parcel's edges, labels and ages: simulated, or from real connectomes."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pandas as pd

from bids_app.learning.parcels import parcel_edges


class Parcel(NamedTuple):
    edges: np.ndarray  # (people, parcels - 1), float32
    labels: np.ndarray  # (people,), bool
    ages: np.ndarray  # (people,)

    def as_connectomes(self, copies: int = 1) -> np.ndarray:
        """Return upper triangles in which the first parcels have these edges."""
        n_people, n_others = self.edges.shape
        # Its zeros take no room, where 40,000 people's would be 15 GB.
        with TemporaryFile() as file:
            shape = n_people, n_others * (n_others + 1) // 2
            triangles = np.memmap(file, np.float32, "w+", shape=shape)
        for parcel in reversed(range(copies)):
            triangles[:, parcel_edges(parcel, triangles.shape[1])] = self.edges
        return triangles


def simulated(n_people: int, seed: int = 0, n_edges: int = 435, share: float = 0.5) -> Parcel:
    """Simulate a parcel on which the best accuracy is about 0.75. `share` of people are positive.

    As in the real parcels, variances fall by a power law from about an eighth of the total, edges
    have a standard deviation of 0.2, and people's squared norms vary by about 40%.
    """
    random = np.random.default_rng(seed)
    variances = (np.arange(n_edges) + 1.5) ** -1.1
    labels = random.permutation(n_people) < share * n_people
    ages = random.uniform(20, 80, n_people)
    sex_effect, age_effect = random.normal(size=(2, n_edges)) * variances**0.35
    components = random.normal(size=(n_people, n_edges)) * random.lognormal(0, 0.18, (n_people, 1))
    components += np.outer(labels, sex_effect) * 1.4 / np.linalg.norm(sex_effect)
    components += np.outer(ages - 50, age_effect) / 17 / np.linalg.norm(age_effect)
    rotation = np.linalg.qr(random.normal(size=(n_edges, n_edges)))[0]
    edges = 0.2 + 0.2 * (components * np.sqrt(variances / variances.mean())) @ rotation
    return Parcel(np.tanh(edges).astype(np.float32), labels, ages)


def real(test_data: Path, parcel: int, n_people: int | None = None) -> Parcel:
    """Return a parcel of the 1000 Functional Connectomes sample, or of a random part of it."""
    people = pd.read_csv(test_data / "data/fcp/participants.tsv", sep="\t")
    triangles = np.load(test_data / "data/fcp/connectomes.npy", mmap_mode="r")
    rows = np.random.default_rng(parcel).permutation(len(people))[:n_people]
    edges = triangles[np.ix_(rows, parcel_edges(parcel, triangles.shape[1]))]
    return Parcel(edges, (people.sex == "M").to_numpy()[rows], people.age.to_numpy()[rows])
