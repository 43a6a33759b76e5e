"""Train one model on one split, and put it to all its tests."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bids_app.learning.folds import generator
from bids_app.learning.model import Model
from bids_app.learning.runner import Runner
from bids_app.learning.saving import ModelDescription
from bids_app.learning.split import People, Split
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.cohort.comparability import making_of
from bids_app.study.evaluation import (
    CV,
    Evaluation,
    Trained,
    count_outside,
    evaluate_test,
    score_cv,
)
from bids_app.study.inference.permutations import permute_labels, significance
from bids_app.study.study import Study
from bids_app.targets.target import top_tenth


@dataclass(frozen=True)
class Fit:
    """A model and the split it is fitted on. `features` are the cohort's, as it embeds them."""

    model: Model
    split: Split
    study: Study

    def run(self, features: np.ndarray, runner: Runner) -> tuple[Trained, list[Evaluation]]:
        """Return the cross-validation, if there is one, and then each test."""
        model, split, cohort = self.model, self.split, self.study.cohort
        validation, outputs = model.run(features, split, runner)
        parcels = parcel_names(model, cohort)
        trained = Trained(
            model.name,
            split.name,
            split.kind,
            split.target,
            parcels,
            np.array([0]),
            None,
            size=len(split),
        )
        evaluations = []
        unusable = ~usable_units(model, split, cohort)
        if split.cross_validated:
            validation.outputs[unusable] = validation.inner_scores[unusable] = np.nan
            scores = score_cv(validation, split)
            trained = replace(trained, top=top_tenth(scores.score), cv_scores=scores.score)
            evaluations.append(Evaluation(trained, CV, split, scores))
        elif model.per_parcel:
            ranking = np.where(unusable, np.nan, model.search_scores_)
            trained = replace(trained, top=top_tenth(ranking), lacked=unusable)
        limits = np.stack([split.confounds.min(axis=0), split.confounds.max(axis=0)])
        for name, people in split.tests.items():
            usable, seed = usable_units(model, people, cohort), self.study.settings.seed
            evaluations.append(
                replace(
                    evaluate_test(trained, name, outputs[name], people, usable, seed),
                    unseen=set(people.samples).isdisjoint(split.samples),
                    n_outside_range=count_outside(people.confounds, limits),
                    n_related=split.n_related[name],
                    probability=model.probabilities(outputs[name][0]),
                )
            )
        return trained, evaluations

    def permute(self, features: np.ndarray, validation: Evaluation, runner: Runner) -> Evaluation:
        """Repeat the search with labels that move within a site and fold, so as to keep both."""
        split, settings = self.split, self.study.settings
        strata = pd.factorize(split.sites)[0] * len(split) + split.folds.final
        rng = generator(settings.seed, "refit")
        permuted = permute_labels(split.labels, split.families, strata, settings.permutations, rng)
        scores = self.model.permutation_scores(features, split, permuted, runner)
        scores[~validation.trained.has_learnt] = np.nan
        return replace(validation, significance=significance(scores))

    def describe(self, trained: Trained) -> ModelDescription:
        cohort = self.study.cohort
        trained_on = set(cohort.people.loc[self.split.index, "dataset"])
        making = making_of([item for item in cohort.datasets if item["name"] in trained_on])
        return ModelDescription(
            space=cohort.space,
            train=trained.train,
            target=cohort.target.name,
            classes=cohort.target.classes,
            confounds=self.study.settings.confounds or (),
            confound_levels=self.split.levels,
            top_units=tuple(trained.top),
            cv_accuracy=() if trained.cv_scores is None else tuple(trained.cv_scores),
            lacked_units=tuple(np.flatnonzero(~trained.has_learnt).tolist()),
            denoising=tuple(filter(None, making.pop("denoise", "").split(", "))),
            made_with=making,
        )


def parcel_names(model: Model, cohort: Cohort) -> tuple[str, ...]:
    return (
        tuple(cohort.space.parcels[position] for position in model.parcels_)
        if model.per_parcel
        else ()
    )


def usable_units(model: Model, people: People, cohort: Cohort) -> np.ndarray:
    return cohort.has_parcels(people, model.parcels_) if model.per_parcel else np.ones(1, bool)
