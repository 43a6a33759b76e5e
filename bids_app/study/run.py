"""Train every model on every split of a study, and test it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from itertools import groupby

from bids_app.errors import InputError, UsageError
from bids_app.learning.runner import Runner
from bids_app.learning.split import Split
from bids_app.study.designs.designs import DESIGNS
from bids_app.study.designs.plan import Plan
from bids_app.study.draft import Draft
from bids_app.study.fitting import Fit
from bids_app.study.inference.baselines import baselines
from bids_app.study.inference.between_maps import ttests
from bids_app.study.inference.comparisons import comparisons
from bids_app.study.results import Results
from bids_app.study.study import Study

# Given all the fits, it opens a source of runners: one for each fit and each of its steps.
Execution = Callable[[Sequence[Fit]], AbstractContextManager[Callable[[Fit, str], Runner]]]


def train_and_test(study: Study, execution: Execution) -> Results:
    settings, plan = study.settings, Plan(study)
    splits = list(DESIGNS[str(settings.design)](plan))
    plan.explain_absences(splits)
    fits = plan_fits(study, splits)
    if settings.permutations and not any(fit.split.cross_validated for fit in fits):
        plan.notes.append("--permutations was skipped: nothing is cross-validated in this design.")
    with execution(fits) as runner_for:
        draft = Draft(study, plan.roster, plan.notes)
        for name, queue in [
            (name, list(own)) for name, own in groupby(fits, lambda fit: fit.model.name)
        ]:
            with draft.timing(name):
                features = queue[0].model.embed(
                    study.cohort.features, runner_for(queue[0], "training").n_jobs
                )
            for planned in queue:
                fit = replace(
                    planned, model=copy(planned.model)
                )  # as a fitted model can be as large as the cohort
                with draft.timing(name):
                    trained, evaluations = fit.run(features, runner_for(fit, "training"))
                if fit.split.cross_validated and settings.permutations:
                    with draft.timing("permutations"):
                        evaluations[0] = fit.permute(
                            features, evaluations[0], runner_for(fit, "permuting")
                        )
                draft.add(fit, trained, evaluations)
            del features
    with draft.timing("comparing"):
        draft.tables["baselines"] = [
            baselines([s for s in splits if s.name in draft.trained], study)
        ]
        draft.tables["comparisons"] = [comparisons(draft.evaluations)]
        draft.tables["ttests"] = [ttests(draft.evaluations)]
    return draft.finish()


def plan_fits(study: Study, splits: Sequence[Split]) -> list[Fit]:
    """One for each model and split. Parcels are ranked by cross-validation, so they need it."""
    settings, models, names = study.settings, study.models, [split.name for split in splits]
    if unknown := sorted(set(settings.grids) - {"", *names}):
        raise UsageError(
            f"--grid names the training set {unknown[0]!r}, but they are {', '.join(names)}."
        )
    if settings.parcels and not any(model.per_parcel for model in models):
        raise UsageError(
            "--parcels selects among parcelwise classifiers, and --models trains none. Add "
            "parcelwise to --models, or leave out --parcels."
        )
    fits = [
        Fit(model.for_study(settings, study.cohort.space, split), split, study)
        for model in models
        for split in splits
        if split.cross_validated or not model.per_parcel
    ]
    if not fits:
        raise InputError(
            f"No training set has {settings.folds} people of each class. Lower --folds."
        )
    return fits
