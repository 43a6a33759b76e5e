"""A study that applies a saved model: the model decides what is read."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bids_app.errors import InputError, UsageError
from bids_app.formats.models import damaged
from bids_app.inputs.phenotypes.sex import SEXES
from bids_app.learning.estimator import Estimator
from bids_app.learning.saving import ModelDescription, load_model
from bids_app.settings import GroupSettings, StudySettings
from bids_app.study.cohort.comparability import SEX
from bids_app.study.study import Study
from bids_app.workflows.execution.memory import require_memory


def load_for_model[Settings: StudySettings](
    settings: Settings, load: Callable[[Settings, ModelDescription], Study]
) -> Study:
    path = Path(str(settings.apply))
    require_memory(path.stat().st_size, f"opening {path.name}", settings)
    model = load_model(path)
    description = _description(model, path)
    try:
        study = load(_settings_for(model, description, settings), description)
    except InputError as error:
        needs = " and ".join([f"{description.space.name} features", *description.confounds])
        raise InputError(
            f"Cannot apply {path}, which needs {needs}. {error}", error.exit_code
        ) from error
    cohort, people = study.cohort, study.cohort.people
    for name, column in cohort.covariates.items():
        if name not in description.confound_levels and not pd.api.types.is_numeric_dtype(column):
            raise InputError(f"{path} needs numbers for {name}, but the column holds text. Fix it.")
    named = next(filter(None, (dataset.table.target for dataset in settings.datasets)), None)
    if named and people["label"].isna().all():
        raise InputError(f"Nobody has a usable value for --target {named}. Check the column.")
    target = replace(cohort.target, classes=description.classes)
    cohort = replace(cohort, target=target, external=tuple(people["sample"].dropna().unique()))
    return Study(cohort, study.settings, model)


def _description(estimator: Estimator, path: Path) -> ModelDescription:
    if estimator.description_ is None:
        raise InputError(
            f"{path} was saved without a description, so nothing says which atlas and confounds "
            "it needs. Save it again with one, or use it from Python."
        )
    description = estimator.description_
    if not description.describes(estimator):
        raise damaged(path, "its description has other sizes than its arrays")
    return replace(description, target=SEX) if description.classes == SEXES else description


def _settings_for[Settings: StudySettings](
    estimator: Estimator, description: ModelDescription, settings: Settings
) -> Settings:
    """The model decides the features, the confounds and, unless one is named, the target."""
    confounds = settings.confounds
    contradicted = {
        "--models": settings.models not in (None, (estimator.name,)),
        "--confounds": confounds is not None and set(confounds) != set(description.confounds),
        "--parcels": settings.parcels,
        "--match": settings.match,
        "--grid": settings.grids,
    }
    for flag in (flag for flag, given in contradicted.items() if given):
        raise UsageError(
            f"{flag} cannot change a saved model, which predicts everyone as it was trained to. "
            "Leave it out, or train a model with it."
        )
    datasets = settings.datasets
    if description.target != "sex":
        datasets = tuple(
            replace(item, table=replace(item.table, target=item.table.target or description.target))
            for item in datasets
        )
    if isinstance(settings, GroupSettings):
        settings = replace(
            settings, model_atlas=(description.space.name, len(description.space.parcels))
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
