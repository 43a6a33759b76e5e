"""Small simulated connectomes and tables, written as XCP-D and giga_connectome write them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_app.cli.options import group_settings, read_options
from bids_app.workflows.loading.folders import load_study

PARCELS = [f"{region}_{side}" for region in "ABCDEFGHIJ" for side in "LR"]
UPPER = np.triu_indices(len(PARCELS), 1)
RELMAT = "space-MNI152NLin6Asym_atlas-Toy_stat-pearsoncorrelation_relmat.tsv"


def series(seed, volumes=40):
    return np.random.default_rng(seed).normal(size=(volumes, len(PARCELS)))


def connectome(seed):
    return np.corrcoef(series(seed).T)


def func_file(root, run, ending):
    folder = root.joinpath(*[p for p in run.split("_") if p[:4] in ("sub-", "ses-")], "func")
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{run}_{ending}"


def save_matrix(root, run, matrix, parcels=PARCELS, ending=RELMAT, **sidecar):
    path = func_file(root, run, ending)
    table = pd.DataFrame(matrix, pd.Index(parcels, name="Node"), parcels)
    table.to_csv(path, sep="\t", na_rep="n/a")
    if sidecar:
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    return path


def save_columns(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    separator = "," if path.suffix == ".csv" else "\t"
    pd.DataFrame(columns).to_csv(path, sep=separator, index=False, na_rep="n/a")
    return path


def save_people(root, people=4, **columns):
    """Write sub-01 and so on, alternately female and male. None leaves a column out."""
    usual = {
        "participant_id": [f"sub-{number:02}" for number in range(1, people + 1)],
        "sex": (["F", "M"] * people)[:people],
        "age": range(21, 21 + people),
    }
    given = {name: values for name, values in (usual | columns).items() if values is not None}
    return save_columns(root / "participants.tsv", given)


def save_dataset(root, people=4, seed=0, **columns):
    """Person n has the connectome of seed + n."""
    for number in range(1, people + 1):
        save_matrix(root, f"sub-{number:02}_task-rest", connectome(seed + number))
    save_people(root, people, **columns)
    return root


def group_options(root, *options, output=None):
    output = output or root.parent / "out"
    return group_settings(read_options([str(a) for a in (root, output, "group", *options)]))


def load(root, *options, covariates=("age",), output=None, **arguments):
    settings = group_options(root, *options, output=output)
    if settings.confounds is None:
        settings = replace(settings, confounds=tuple(covariates), match=settings.match or ())
    return load_study(settings, **arguments).cohort


def edges(cohort, person, dataset=None):
    people = cohort.people[cohort.people.participant_id == person]
    (row,) = people.row[people.dataset == dataset] if dataset else people.row
    assert row >= 0
    return cohort.features[row]
