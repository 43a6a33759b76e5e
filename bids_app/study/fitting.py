"""Train one model on one training set, and put it to all its tests."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bids_app.learning.estimator import Classifier
from bids_app.learning.training import Runner
from bids_app.settings import GroupSettings
from bids_app.study.cohort import Cohort
from bids_app.study.covariates import encode
from bids_app.study.design import without_relatives
from bids_app.study.draws import generator
from bids_app.study.evaluation import CV, Classifiers, Evaluation, count_outside, evaluate_test
from bids_app.study.permutations import permute_labels, significance
from bids_app.study.scoring import score_cv, top_tenth
from bids_app.study.training_sets import Prepared


@dataclass(frozen=True)
class Fit:
    """An estimator and what it is fitted on. `features` are the cohort's, as it embeds them."""

    estimator: Classifier
    training: Prepared
    cohort: Cohort
    settings: GroupSettings

    def train(self, features: np.ndarray, runner: Runner) -> tuple[Classifiers, Evaluation | None]:
        """Fit the estimator, and return its cross-validation if it has one."""
        plan, arrays = self.training.plan, self.training.arrays
        validation = self.estimator.fit_rows(features, arrays, runner)
        self.estimator.classes_ = np.array(self.cohort.classes)
        parcels = parcel_names(self.estimator, self.cohort)
        classifiers = Classifiers(
            self.estimator.name, plan.name, plan.kind, parcels, np.array([0]), None
        )
        if not self.training.cross_validated:
            return classifiers, None
        unusable = ~self.cohort.has_parcels(plan.people, parcels)
        validation.decisions[unusable] = validation.inner_scores[unusable] = np.nan
        scores = score_cv(validation, arrays.folds.outer, arrays.labels)
        accuracy = scores.accuracy
        classifiers = replace(classifiers, top=top_tenth(accuracy), cv_accuracy=accuracy)
        families = self.cohort.people.loc[plan.people, "family"].to_numpy()
        return classifiers, Evaluation(
            classifiers, CV, plan.people, arrays.labels, families, scores, None
        )

    def permuted_labels(self) -> np.ndarray:
        """Labels move within a sample and fold, so each meets the truth's kernels and strata."""
        arrays, people = self.training.arrays, self.cohort.people.loc[self.training.plan.people]
        return permute_labels(
            arrays.labels,
            people["family"].to_numpy(),
            pd.factorize(people["sample"])[0] * len(people) + arrays.folds.final,
            self.settings.permutations,
            generator(self.settings.seed, "refit"),
        )

    def permute(
        self, features: np.ndarray, validation: Evaluation, permuted: np.ndarray, runner: Runner
    ) -> Evaluation:
        """Repeat the search for each vector of labels."""
        scores = self.estimator.permutation_scores(features, self.training.arrays, permuted, runner)
        scores[~validation.classifiers.trained] = np.nan
        return replace(validation, significance=significance(scores))

    def test(self, features: np.ndarray, classifiers: Classifiers) -> list[Evaluation]:
        people, plan = self.cohort.people, self.training.plan
        tests = {
            name: without_relatives(people, tested, plan.people)
            for name, tested in plan.tests.items()
        }
        tests = {name: tested for name, tested in tests.items() if len(tested)}
        if not tests:
            return []
        everyone = pd.Index(np.concatenate(list(tests.values())))
        columns = self.cohort.covariates.loc[everyone, list(self.settings.confounds or ())]
        confounds = encode(columns, self.training.levels)
        rows = people.loc[everyone, "row"].to_numpy()
        decisions = self.estimator.decide_rows(features, rows, confounds)
        trained_samples = people.loc[plan.people, "sample"]
        evaluations = []
        for name, tested in tests.items():
            part = everyone.get_indexer(tested)
            evaluation = evaluate_test(
                classifiers, name, decisions[part].T, tested, self.cohort, self.settings.seed
            )
            evaluations.append(
                replace(
                    evaluation,
                    unseen=not people.loc[tested, "sample"].isin(trained_samples).any(),
                    n_outside_range=count_outside(confounds[part], self.estimator.confound_range_),
                    n_related=len(plan.tests[name]) - len(tested),
                    probability=probabilities(self.estimator, decisions[part]),
                )
            )
        return evaluations


def parcel_names(estimator: Classifier, cohort: Cohort) -> tuple[str, ...]:
    return tuple(cohort.space.parcels[position] for position in getattr(estimator, "parcels_", ()))


def probabilities(estimator: Classifier, decisions: np.ndarray) -> np.ndarray | None:
    """Of the positive class, from (people, 1) decisions, if the model is calibrated."""
    calibrated = getattr(estimator, "probabilities", None)
    return calibrated(decisions[:, 0]) if calibrated else None
