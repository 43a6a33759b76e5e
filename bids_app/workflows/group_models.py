"""Estimators set up as the options ask."""

from collections.abc import Sequence
from difflib import get_close_matches

from bids_app.errors import ExitCode, InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.registry import MODELS
from bids_app.learning.saving import ModelDescription
from bids_app.settings import GroupSettings
from bids_app.study.cohort import Cohort
from bids_app.study.fitting import Fit
from bids_app.study.training_sets import Prepared
from bids_app.workflows.cohort import load_cohort
from bids_app.workflows.memory import reading_bytes, require_memory


def plan_fits(cohort: Cohort, trainings: Sequence[Prepared], settings: GroupSettings) -> list[Fit]:
    """One for each model and training set. Parcels are ranked by CV, so they need it."""
    names = [training.plan.name for training in trainings]
    if unknown := sorted(set(settings.grids) - {"", *names}):
        raise InputError(
            f"--grid names the training set {unknown[0]!r}, but they are {', '.join(names)}.",
            ExitCode.USAGE,
        )
    if settings.parcels and all(MODELS[name].single_unit for name in settings.models or ()):
        raise InputError(
            "--parcels selects among parcelwise classifiers, and --models trains none. Add "
            "parcelwise to --models, or leave out --parcels.",
            ExitCode.USAGE,
        )
    options = {
        "parcels": _parcel_positions(settings.parcels, cohort.space),
        "inner_folds": settings.inner_folds,
        "random_state": settings.seed,
        "extrapolate_confounds": settings.extrapolate_confounds,
        "search_steps": settings.search_steps,
    }
    fits = []
    for model in (MODELS[name] for name in settings.models or ()):
        for training in trainings:
            if model.single_unit or training.cross_validated:
                grid = settings.grids.get(training.plan.name, settings.grids.get(""))
                offered, estimator = options | {"grid": grid}, model()
                taken = offered.keys() & estimator.get_params().keys()
                estimator.set_params(**{name: offered[name] for name in taken})
                fits.append(Fit(estimator, training, cohort, settings))
    if not fits:
        raise InputError(
            f"No training set has {settings.folds} people of each class. Lower --folds."
        )
    return fits


def read_within_memory(
    settings: GroupSettings, covariates: Sequence[str], model: ModelDescription | None = None
) -> Cohort:
    def check(n_people: int, n_features: int) -> None:
        require_memory(
            reading_bytes(n_people, n_features), f"reading {n_people:,} people", settings
        )

    return load_cohort(settings, covariates, model=model, before_reading=check)


def _parcel_positions(wanted: Sequence[str], space: FeatureSpace) -> list[int] | None:
    """Each word is a parcel's name, else a network's, in any letter case."""
    positions: set[int] = set()
    for word in wanted:
        found = (
            [position for position, name in enumerate(space.parcels) if name == word]
            or _matching(word, space.parcels)
            or _matching(word, space.networks)
        )
        if not found:
            known = [*dict.fromkeys(filter(None, space.networks)), *space.parcels]
            similar = get_close_matches(word, known) or known[:5]
            raise InputError(
                f"--parcels: {space.name} has no parcel or network {word!r}. "
                + (f"Its names include {', '.join(similar)}." if known else "Drop the option."),
                ExitCode.USAGE,
            )
        positions.update(found)
    return sorted(positions) or None


def _matching(word: str, names: Sequence[str]) -> list[int]:
    return [position for position, name in enumerate(names) if name.casefold() == word.casefold()]
