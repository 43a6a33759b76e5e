"""Train every model on every training set, and test it on the other samples."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np
from sklearn.base import clone

from bids_app.errors import ExitCode, InputError
from bids_app.learning.threads import ThreadRunner
from bids_app.progress import Advance, progress
from bids_app.settings import GroupSettings
from bids_app.study.baselines import baselines
from bids_app.study.cohort import Cohort
from bids_app.study.comparisons import comparisons
from bids_app.study.design import plan_study
from bids_app.study.evaluation import Evaluation
from bids_app.study.fitting import Fit
from bids_app.study.protocols import with_defaults
from bids_app.study.training_sets import prepare
from bids_app.study.ttests import ttests
from bids_app.workflows.group_models import plan_fits, read_within_memory
from bids_app.workflows.group_outputs import Outputs
from bids_app.workflows.memory import within_memory
from bids_app.workflows.resuming import ResumingRunner, Workers, fit_key


def train_models(settings: GroupSettings, folder: Path) -> list[str]:
    """Write the analysis into `folder`, and return what could not be read."""
    start = time.monotonic()
    with _cluster(settings.dask_scheduler) as cluster:
        cohort, settings = _read_cohort(settings)
        design = plan_study(cohort, settings)
        trainings = [prepare(training, cohort, settings) for training in design.trainings]
        fits = plan_fits(cohort, trainings, settings)
        threads = within_memory(fits, settings)
        outputs = Outputs(folder, cohort, design.roster, settings, design.notes)
        if settings.permutations and not any(fit.training.cross_validated for fit in fits):
            outputs.note(["--permutations was skipped: nothing is cross-validated in this design."])
        outputs.seconds["reading"] = time.monotonic() - start
        with progress("Training", sum(sum(_costs(fit)) for fit in fits)) as advance:
            for fit, features in _with_features(fits, threads, outputs):
                _run_fit(fit, features, cluster or ThreadRunner(threads), advance, outputs)
                del fit, features  # the fitted model can be as large as the cohort
    trainings = [training for training in trainings if training.plan.name in outputs.trained]
    outputs.add("baselines", baselines(trainings, cohort, settings.confounds or ()))
    outputs.add("comparisons", comparisons(outputs.evaluations))
    outputs.add("ttests", ttests(outputs.evaluations))
    outputs.finish(start)
    return cohort.failures


def _read_cohort(settings: GroupSettings) -> tuple[Cohort, GroupSettings]:
    """The number of samples decides the design, and so which columns people must have."""
    expected = with_defaults(settings, training_samples=1)  # which asks for the fewest columns
    cohort = read_within_memory(settings, _columns(expected))
    included = cohort.people[cohort.people["reason"] == ""]
    actual = with_defaults(settings, len(set(included["sample"]) - set(cohort.external)))
    if _columns(actual) != _columns(expected):
        del cohort  # the features are read again from the cache
        cohort = read_within_memory(settings, _columns(actual))
    return cohort, actual


def _columns(settings: GroupSettings) -> list[str]:
    return list(dict.fromkeys((*(settings.confounds or ()), *(settings.match or ()))))


def _cluster(address: str | None) -> AbstractContextManager[Workers | None]:
    if address is None:
        return nullcontext()
    if not find_spec("distributed"):
        raise InputError(
            "--dask-scheduler needs Dask. Install parcelwise with its [dask] extra.", ExitCode.USAGE
        )
    from bids_app.workflows.cluster import connect

    return connect(address)


def _with_features(
    fits: Sequence[Fit], threads: int, outputs: Outputs
) -> Iterator[tuple[Fit, np.ndarray]]:
    """Embed the cohort once for each model, and give each fit an estimator that is soon freed."""
    for name, same_model in groupby(fits, lambda fit: fit.estimator.name):
        features = None
        for fit in same_model:
            estimator = clone(fit.estimator).set_params(n_jobs=threads)
            if features is None:
                with outputs.timing(name):
                    features = estimator.embed(fit.cohort.features)
            yield replace(fit, estimator=estimator), features


def _run_fit(
    fit: Fit, features: np.ndarray, workers: Workers, advance: Advance, outputs: Outputs
) -> None:
    settings, plan = fit.settings, fit.training.plan
    people = fit.cohort.people.loc[plan.people]
    training_cost, permutation_cost = _costs(fit)

    def runner(cost: float, *more: object) -> ResumingRunner:
        key = fit_key(fit.estimator, fit.training.arrays, people["digest"], *more)
        return ResumingRunner(workers, settings.work_dir / "fits" / key, advance, cost)

    evaluations: list[Evaluation] = []
    with outputs.timing(fit.estimator.name):
        classifiers, validation = fit.train(features, runner(training_cost))
    if validation and settings.permutations:
        with outputs.timing("permutations"):
            permuted = fit.permuted_labels()
            permuting = runner(permutation_cost, np.packbits(permuted).tobytes().hex())
            validation = fit.permute(features, validation, permuted, permuting)
    if validation:
        evaluations.append(validation)
    with outputs.timing("testing"):
        evaluations += fit.test(features, classifiers)
    outputs.add_fit(fit, classifiers, evaluations)


def _costs(fit: Fit) -> tuple[float, float]:
    """Rough relative times of training and of permuting, for the progress bar."""
    estimator, folds = fit.estimator, fit.training.arrays.folds
    n_people, n_parcels = len(folds.final), len(fit.cohort.space.parcels)
    units = (
        1 if estimator.single_unit else len(estimator.get_params()["parcels"] or ()) or n_parcels
    )
    search = units * (n_people + 50) ** 2
    permutations = fit.settings.permutations if fit.training.cross_validated else 0
    return search * (1 + folds.inner.shape[0] * folds.inner.shape[1]), search * permutations
