"""The studies that `parcelwise-demo` simulates, and the options that it runs them with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bids_app.formats.files import write_text
from bids_app.formats.volumes import write_volume
from bids_app.simulation import brain
from bids_app.simulation.brain import write_simulated_atlas
from bids_app.simulation.fmriprep import write_fmriprep_study
from bids_app.simulation.people import Site, simulate_people, start_dataset

EXTERNAL = "SimulatedExternal"
BY_SITE = ("--sample-column", "site", "--external", EXTERNAL)
VOXEL_MM = 6  # CAT12's are 1.5 mm; these are coarse, so that a study is written in seconds
MEAN_TIV_ML = 1450
# Relative to the mean. Head size alone then gives an accuracy of about 0.75.
TIV_SEX_GAP, TIV_SPREAD = 0.1, 0.075
PLANTED_SEX_GAP, REGIONAL_SPREAD = 0.06, 0.07
SITE_SPREAD = 0.02
LOSS_PER_YEAR = 0.003
VOXEL_SPREAD = 0.1


@dataclass(frozen=True)
class Demo:
    """A study on disk, and the options of each level."""

    participant: tuple[str, ...]
    group: tuple[str, ...]


def connectome_demo(folder: Path) -> Demo:
    sites = [
        Site("SimulatedYoung", 56, ages=(20, 36)),
        Site("SimulatedOld", 56, ages=(55, 80)),
        Site("SimulatedLifespan", 64, ages=(20, 80)),
        Site(EXTERNAL, 40, ages=(20, 60)),
    ]
    write_fmriprep_study(folder, simulate_people(sites))
    atlas = write_simulated_atlas(folder / "atlas")
    return Demo(participant=("--atlas", str(atlas)), group=(*BY_SITE, "--repeats", "2"))


def gray_matter_demo(folder: Path) -> Demo:
    sites = [Site("SimulatedLifespan", 160), Site(EXTERNAL, 40, ages=(20, 60))]
    write_cat12_study(folder, simulate_people(sites))
    return Demo(participant=(), group=(*BY_SITE, "--search-steps", "20"))


def write_cat12_study(folder: Path, people: pd.DataFrame, seed: int = 0) -> None:
    """Write a modulated map and a report with the TIV for each of `simulate_people`'s rows."""
    start_dataset(folder, people, "CAT12 output")
    rng = np.random.default_rng([seed, 3])
    template, parcel = brain.gray_matter(VOXEL_MM), brain.nearest_parcel(VOXEL_MM)
    template = np.where(template > 0.02, 0.65 * template, 0)
    planted = np.isin(["", *brain.NAMES], brain.PLANTED)
    by_site = {site: rng.normal(0, SITE_SPREAD, len(planted)) for site in people.site.unique()}
    for person in people.itertuples():
        sex = 0.5 if person.sex == "male" else -0.5
        size = rng.normal(1 + sex * TIV_SEX_GAP, TIV_SPREAD)
        regional = rng.normal(1 - sex * PLANTED_SEX_GAP * planted, REGIONAL_SPREAD)
        regional += by_site[person.site] - LOSS_PER_YEAR * (person.age - 45)
        values = template * size * regional[parcel] * rng.normal(1, VOXEL_SPREAD, parcel.shape)
        anat, scan = folder / person.participant_id / "anat", f"{person.participant_id}_T1w"
        write_volume(
            anat / f"mwp1{scan}.nii.gz", values.astype(np.float32), brain.grid(VOXEL_MM)[1]
        )
        measures = f"<vol_TIV>{MEAN_TIV_ML * size:.1f}</vol_TIV>"
        write_text(
            anat / f"cat_{scan}.xml", f"<S><subjectmeasures>{measures}</subjectmeasures></S>"
        )
