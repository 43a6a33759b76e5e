"""Simulated participants: their sites, sexes, ages and families."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from bids_app import __version__
from bids_app.errors import CannotCreate
from bids_app.formats.files import write_json, write_text

GENERATOR = "parcelwise simulation"
SEXES = ("female", "male")
COLUMNS = ["sex", "age", "family_id", "twin"]


@dataclass(frozen=True)
class Site:
    """One sample. With `families`, people come as twins and their siblings, as in the HCP."""

    name: str
    people: int
    ages: tuple[float, float] = (20, 80)
    families: bool = False


def simulate_people(sites: Sequence[Site], seed: int = 0) -> pd.DataFrame:
    """Return `participant_id`, `site`, `sex`, `age`, `family_id` and `twin` for each person.

    Unrelated people alternate in sex and come in pairs of like age, so that matching keeps them.

    >>> simulate_people([Site("A", 2), Site("B", 1)]).participant_id.tolist()
    ['sub-0001', 'sub-0002', 'sub-0003']
    """
    rng = np.random.default_rng(seed)
    tables = []
    for site in sites:
        rows = (_relatives if site.families else _strangers)(site, rng)
        table = pd.DataFrame(islice(rows, site.people), columns=COLUMNS)
        table.insert(0, "site", site.name)
        tables.append(table.assign(age=table.age.clip(*site.ages).round(1)))
    people = pd.concat(tables, ignore_index=True)
    families = people.groupby(["site", "family_id"], sort=False).ngroup()
    people["family_id"] = [f"family{number + 1:04d}" for number in families]
    people.insert(0, "participant_id", [f"sub-{row + 1:04d}" for row in people.index])
    return people


def start_dataset(folder: Path, people: pd.DataFrame, content: str) -> None:
    """Write the table of people, and a description that marks the dataset as simulated."""
    path = folder / "dataset_description.json"
    if any(folder.glob("[!.]*")) and not (
        path.exists() and GENERATOR.encode() in path.read_bytes()
    ):
        raise CannotCreate(f"{folder} holds files that were not simulated. Give another folder.")
    description = {
        "Name": f"Simulated {content} (no real person)",
        "BIDSVersion": "1.11.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": GENERATOR, "Version": __version__}],
    }
    write_json(path, description)
    write_text(folder / "participants.tsv", people.to_csv(sep="\t", index=False))


def _strangers(site: Site, rng: np.random.Generator) -> Iterator[tuple[str, float, int, bool]]:
    for pair in count():
        age = rng.uniform(*site.ages)
        for place, sex in enumerate(SEXES):
            yield sex, age + rng.uniform(-0.9, 0.9), 2 * pair + place, False


def _relatives(site: Site, rng: np.random.Generator) -> Iterator[tuple[str, float, int, bool]]:
    for family in count():
        age = rng.uniform(*site.ages)
        has_twins = rng.random() < 0.6
        for _ in range(1 + has_twins):
            yield SEXES[family % 2], age, family, has_twins
        for _ in range(rng.integers(3)):
            yield SEXES[rng.integers(2)], age + rng.uniform(-5, 5), family, False
