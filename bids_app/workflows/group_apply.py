"""Predict new people with a saved model, and score it where their labels are known."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bids_app.errors import ExitCode, InputError
from bids_app.formats.models import damaged
from bids_app.inputs.phenotype_sex import SEXES
from bids_app.learning.estimator import Classifier
from bids_app.learning.saving import ModelDescription, load_model
from bids_app.settings import GroupSettings
from bids_app.study.cohort import Cohort
from bids_app.study.comparability import SEX
from bids_app.study.covariates import encode
from bids_app.study.evaluation import Classifiers, count_outside, evaluate_test
from bids_app.study.fitting import parcel_names, probabilities
from bids_app.study.roster import members, start_roster
from bids_app.study.score_tables import prediction_rows
from bids_app.workflows.group_models import read_within_memory
from bids_app.workflows.group_outputs import Outputs
from bids_app.workflows.memory import applying_within_memory, require_memory


def apply_model(settings: GroupSettings, folder: Path) -> list[str]:
    """Write the predictions into `folder`, and return what could not be read."""
    start, path = time.monotonic(), Path(str(settings.apply))
    require_memory(path.stat().st_size, f"opening {path.name}", settings)
    estimator = load_model(path)
    description = _description(estimator, path)
    named_target = next(filter(None, (item.table.target for item in settings.datasets)), None)
    settings = _settings_for(estimator, description, settings)
    cohort = _read_cohort(description, settings, path)
    if named_target and cohort.people["label"].isna().all():
        raise InputError(
            f"Nobody has a usable value for --target {named_target}. Check the column."
        )
    threads = applying_within_memory(estimator, cohort, path, settings)
    estimator.set_params(n_jobs=threads)
    # Everyone gets a prediction, also under a second id; `family` keeps the copies together.
    roster = start_roster(replace(cohort, duplicates=cohort.duplicates[:0]))
    people = roster.index[roster["status"] != "excluded"]
    confounds = encode(
        cohort.covariates.loc[people, list(description.confounds)], description.confound_levels
    )
    rows = roster.loc[people, "row"].to_numpy()
    decisions = estimator.decide_rows(estimator.embed(cohort.features), rows, confounds)
    outside = count_outside(confounds, estimator.confound_range_)
    outputs = Outputs(folder, cohort, roster, settings, _notes(description, cohort, outside))

    accuracy = np.array(description.cv_accuracy) if description.cv_accuracy else None
    top = np.array(description.top_units or range(decisions.shape[1]))
    parcels = parcel_names(estimator, cohort)
    classifiers = Classifiers(estimator.name, description.train, "applied", parcels, top, accuracy)
    outputs.add("predictions", _predictions(estimator, classifiers, cohort, people, decisions))
    for sample, tested in members(roster[roster["label"].isin(cohort.classes)]).items():
        part = people.get_indexer(tested)
        result = evaluate_test(
            classifiers, sample, decisions[part].T, tested, cohort, settings.seed
        )
        outside = count_outside(confounds[part], estimator.confound_range_)
        outputs.add_evaluation(replace(result, unseen=None, n_outside_range=outside))
    outputs.finish(start)
    return cohort.failures


def _description(estimator: Classifier, path: Path) -> ModelDescription:
    if estimator.description_ is None:
        raise InputError(
            f"{path} was saved without a description, so nothing says which atlas and confounds "
            "it needs. Save it again with one, or use it from Python."
        )
    description = estimator.description_
    if not description.describes(estimator):
        raise damaged(path, "its description has other sizes than its arrays")
    return replace(description, target=SEX) if description.classes == SEXES else description


def _settings_for(
    estimator: Classifier, description: ModelDescription, settings: GroupSettings
) -> GroupSettings:
    """The model decides the features, the confounds and, unless one is named, the target."""
    contradicted = {
        "--models": settings.models not in (None, (estimator.name,)),
        "--confounds": set(settings.confounds or description.confounds)
        != set(description.confounds)
        or (settings.confounds == () and description.confounds),
        "--parcels": settings.parcels,
        "--match": settings.match,
        "--grid": settings.grids,
    }
    for flag in (flag for flag, given in contradicted.items() if given):
        raise InputError(
            f"{flag} cannot change a saved model, which predicts everyone as it was trained to. "
            "Leave it out, or train a model with it.",
            ExitCode.USAGE,
        )
    datasets = settings.datasets
    if description.target != "sex":
        datasets = tuple(
            replace(item, table=replace(item.table, target=item.table.target or description.target))
            for item in datasets
        )
    return replace(
        settings,
        datasets=datasets,
        features=description.space.kind,
        confounds=description.confounds,
        extrapolate_confounds=estimator.extrapolate_confounds,
        match=(),
        models=(estimator.name,),
        design="apply",
    )


def _read_cohort(description: ModelDescription, settings: GroupSettings, path: Path) -> Cohort:
    try:
        cohort = read_within_memory(settings, description.confounds, description)
    except InputError as error:
        needs = " and ".join([f"{description.space.name} features", *description.confounds])
        raise InputError(
            f"Cannot apply {path}, which needs {needs}. {error}", error.exit_code
        ) from error
    people = cohort.people
    for name, column in cohort.covariates.items():
        if name not in description.confound_levels and not pd.api.types.is_numeric_dtype(column):
            raise InputError(f"{path} needs numbers for {name}, but the column holds text. Fix it.")
    if (people["reason"] != "").all():
        raise InputError(
            f"Nobody can be predicted with {path}: {people['reason'].mode()[0]}.",
            ExitCode.NOTHING_SELECTED,
        )
    samples = tuple(people["sample"].dropna().unique())
    return replace(
        cohort, classes=(description.classes[0], description.classes[1]), external=samples
    )


def _predictions(
    estimator: Classifier,
    classifiers: Classifiers,
    cohort: Cohort,
    people: pd.Index,
    decisions: np.ndarray,
) -> pd.DataFrame:
    """One row for each person and classifier."""
    if classifiers.parcels:
        lacking = pd.DataFrame(cohort.lacking[people], columns=cohort.space.parcels)
        unknown = lacking[list(classifiers.parcels)].to_numpy() | ~classifiers.trained
        decisions = np.where(unknown, np.nan, decisions)
    repeated = people.repeat(decisions.shape[1])
    rows = prediction_rows(cohort, repeated, decisions.ravel(), probabilities(estimator, decisions))
    return rows.assign(
        model=classifiers.model,
        train=classifiers.train,
        test=rows["sample"].array,
        parcel=np.tile(np.array(classifiers.parcels or [None], object), len(people)),
    )


def _notes(description: ModelDescription, cohort: Cohort, outside: int) -> list[str]:
    notes = []
    if cohort.people["label"].notna().any():
        notes.append(
            "A saved model does not say whom it was trained on. If any of these people were among "
            "them, the scores are too high."
        )
    if outside:
        confounds = " or ".join(description.confounds)
        notes.append(f"{outside} people's {confounds} is outside the model's training range.")
    return notes
