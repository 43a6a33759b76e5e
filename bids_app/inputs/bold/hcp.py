"""The Human Connectome Project's ICA-FIX folders, S1200 and 2025."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bids_app.inputs.bold.run import FIX, BoldRun, first_present
from bids_app.inputs.entities import bids_label, file_entities
from bids_app.inputs.selection import person_folders
from bids_app.settings import ParticipantSettings

LOOKED_FOR = "HCP's <id>/MNINonLinear/Results/rfMRI_REST*/*_hp2000_clean.nii.gz"

# The concatenated rfMRI_REST has no number and no direction, so it is not taken for a run.
_RUN = re.compile(r"rfMRI_REST(?P<run>\d+)_(?:(?P<field>7T)_)?(?P<direction>LR|RL|AP|PA)")
_IMAGE = re.compile(
    r"(?P<atlas>_Atlas(?P<msmall>_MSMAll)?)?_hp\d+_clean(?P<more>(?:_[rt]clean)*)"
    r"(?(atlas)\.dtseries\.nii|\.nii(?:\.gz)?)"
)


def find(root: Path, settings: ParticipantSettings) -> Iterator[BoldRun]:
    """Yield every cleaned resting-state image of the people asked for."""
    people = {*person_folders(root, settings.scans, ""), *person_folders(root, settings.scans)}
    for person in sorted(people):
        for folder in sorted(person.glob("MNINonLinear/Results/rfMRI_REST*/")):
            if run := _RUN.fullmatch(folder.name):
                field = "_acq-7T" if run["field"] else ""
                subject = bids_label(person.name.removeprefix("sub-"))
                name = f"sub-{subject}_task-rest{field}_dir-{run['direction']}_run-{run['run']}"
                yield from _images(folder, name)


def _images(folder: Path, name: str) -> list[BoldRun]:
    standard = folder.parent.parent
    wmparc = first_present([standard / "ROIs/wmparc.2.nii.gz", standard / "wmparc.nii.gz"])
    motion = folder / "Movement_Regressors.txt"
    volumes, dense = [], []
    for file in sorted(folder.iterdir()):
        if not (kind := _IMAGE.fullmatch(file.name.removeprefix(folder.name))):
            continue
        space = "fsLR" if kind["atlas"] else "MNI152NLin6Asym"
        run = BoldRun(
            image=file,
            name=name,
            entities=file_entities(f"{name}_space-{space}"),
            rank=(-len(kind["more"]), not kind["msmall"]),
            cleaned=FIX,
            motion=motion if motion.exists() else None,
        )
        if kind["atlas"]:
            dense.append(run)
            continue
        # Not <run>_WM.txt and <run>_CSF.txt: they are means of the data before FIX.
        mask = first_present(sorted(folder.glob("brainmask_fs.*.nii.gz")))
        volumes.append(replace(run, mask=mask, segmentation=wmparc))
    twins = {volume.rank[0]: volume for volume in volumes}  # cleaned to the same degree
    return volumes + [
        replace(run, volume=twin.image, mask=twin.mask, segmentation=wmparc)
        if (twin := twins.get(run.rank[0]))
        else run
        for run in dense
    ]
