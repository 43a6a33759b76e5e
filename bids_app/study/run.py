"""Train every model on every split of a study, and test it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from itertools import groupby

from bids_app.errors import InputError, ModelFailure, UsageError
from bids_app.learning.estimator import Estimator
from bids_app.learning.model import Model
from bids_app.learning.runner import Runner
from bids_app.learning.split import Split
from bids_app.settings import StudySettings
from bids_app.study.answering import has_score
from bids_app.study.designs.designs import DESIGNS
from bids_app.study.designs.plan import Plan
from bids_app.study.draft import Draft
from bids_app.study.fitting import Fit
from bids_app.study.inference.baselines import baselines
from bids_app.study.inference.between_maps import ttests
from bids_app.study.inference.comparisons import comparisons
from bids_app.study.inference.learning_curve import Curve, learning_curve
from bids_app.study.inference.pooling import pool, unseen_tests
from bids_app.study.results import Results
from bids_app.study.study import Study

# Given all the fits, it opens a source of runners: one for each fit and each of its steps.
Runners = Callable[[Fit, str], Runner]
Execution = Callable[[Sequence[Fit]], AbstractContextManager[Runners]]


def train_and_test(study: Study, execution: Execution) -> Results:
    settings, plan = study.settings, Plan(study)
    splits = list(DESIGNS[str(settings.design)](plan))
    fits = plan_fits(study, splits) if splits else []
    splits = [split for split in splits if any(fit.split is split for fit in fits)]
    if splits:
        plan.mark_unmatched(splits)
    plan.explain_absences(splits)
    if settings.permutations and not any(split.cross_validated for split in splits):
        plan.notes.append("--permutations was skipped: nothing is cross-validated in this design.")
    study.cohort.warnings.extend(
        dict.fromkeys(text for fit in fits for text in fit.model.caveats())
    )
    with execution(fits) as runner_for:
        draft = Draft(study, plan.roster, plan.notes, splits)
        curves = {
            name: _run_model(list(queue), runner_for, draft)
            for name, queue in groupby(fits, lambda fit: fit.model.name)
        }
    if draft.failures() and not draft.evaluations:
        raise InputError(" ".join(draft.failures()))
    with draft.timing("comparing"):
        draft.tables["baselines"] = [
            baselines([s for s in splits if s.name in draft.trained], study)
        ]
        draft.tables["comparisons"] = [comparisons(draft.evaluations, curves)]
        draft.tables["learning_curve"] = [curve.table for curve in curves.values() if curve]
        draft.tables["ttests"] = [ttests(draft.evaluations)]
    return draft.finish()


def _run_model(fits: Sequence[Fit], runner_for: Runners, draft: Draft) -> Curve | None:
    """Run one model's fits. One that fails is recorded, and the others go on."""
    first, threads = fits[0], runner_for(fits[0], "training").n_jobs
    with draft.timing(first.model.name):
        features = first.model.embed(first.study.cohort.features, threads)
    for planned in fits:
        # A copy, as a fitted model can be as large as the cohort.
        fit = replace(planned, model=copy(planned.model))
        if isinstance(fit.model, Estimator):
            fit.model.set_params(n_jobs=threads)
        try:
            with draft.timing(fit.model.name):
                trained, evaluations = fit.run(features, runner_for(fit, "training"))
            if fit.split.cross_validated and fit.study.settings.permutations:
                with draft.timing("permutations"):
                    evaluations[0] = fit.permute(
                        features, evaluations[0], runner_for(fit, "permuting")
                    )
        except ModelFailure as error:
            draft.fail(fit, str(error))
        else:
            draft.add(fit, trained, evaluations)
    own = [one for one in draft.evaluations if one.trained.model == first.model.name]
    tests = list(filter(has_score, unseen_tests(own, draft.samples)))
    if not (first.model.has_learning_curve and tests):
        return None
    with draft.timing("learning curve"):
        whole = max((fit.split for fit in fits), key=len)
        return learning_curve(
            first.model, features, whole, tests, pool(tests, draft.samples), first.study
        )


def plan_fits(study: Study, splits: Sequence[Split]) -> list[Fit]:
    """One for each model, and each split that it is trained on."""
    settings, models, names = study.settings, study.models, [split.name for split in splits]
    if unknown := sorted(set(settings.grids) - {"", *names}):
        raise UsageError(
            f"--grid names the training set {unknown[0]!r}, but they are {', '.join(names)}."
        )
    if settings.parcels and not any(model.per_parcel for model in models.values()):
        raise UsageError(
            "--parcels selects among parcelwise classifiers, and --models trains none. Add "
            "parcelwise to --models, or leave out --parcels."
        )
    fits = [
        Fit(study.set_up(name, model, split), split, study)
        for name, model in models.items()
        for split in splits
        if _is_trained(model, split, settings)
    ]
    if not fits:
        raise InputError(
            f"No training set has {settings.folds} people of each class. Lower --folds."
        )
    return fits


def _is_trained(model: Model, split: Split, settings: StudySettings) -> bool:
    if split.kind == "leave-one-out":
        return model.is_quick or settings.leave_one_sample_out
    return split.cross_validated or model.is_quick or not model.per_parcel
