"""A study's splits, and each person's part in them."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from bids_app.errors import InputError
from bids_app.learning.folds import generator, plan_folds
from bids_app.learning.split import Split
from bids_app.study.cohort.cohort import text_levels
from bids_app.study.cohort.roster import exclude, members, start_roster
from bids_app.study.designs.matching import match, undersample
from bids_app.study.study import Study


class Plan:
    """What a design works on: it marks people in the `roster`, and yields from `split`."""

    def __init__(self, study: Study) -> None:
        self.cohort, self.settings = study.cohort, study.settings
        self.roster = start_roster(study.cohort)
        self.notes: list[str] = []

    @property
    def pool(self) -> pd.Index:
        """Everyone who may be trained on."""
        return self.roster.index[self.roster["status"] == "matched"]

    def balance(self, candidates: pd.Index) -> None:
        """Even out the classes in each sample: by matching if asked, else by undersampling."""
        settings = self.settings
        for people in members(self.roster.loc[candidates]).values():
            labels, rng = self.cohort.labels(people), generator(settings.seed, "balance")
            if settings.match:
                columns = self.cohort.covariates.loc[people, list(settings.match)]
                pairs = match(labels, columns, settings.age_caliper, rng)
                reason = f"no match on {' and '.join(settings.match)}"
            else:
                pairs, reason = undersample(labels, rng), "dropped at random to balance the classes"
            exclude(self.roster, people.delete(pairs.ravel()), reason)

    def split(
        self,
        name: str,
        kind: str,
        people: pd.Index,
        tests: Mapping[str, pd.Index],
        *,
        nested: bool = True,
        inner_folds: int = 0,
    ) -> Iterator[Split]:
        """Yield the split, unless it has too few people for the folds."""
        cohort, settings, families = self.cohort, self.settings, self.roster["family"]
        if shortfall := self.shortfall(people, settings.folds):
            alone = " alone" if kind == "single" else ""
            self.notes.append(f"No classifier was trained on {name}{alone}: {shortfall}.")
            return
        confounds = settings.confounds or ()
        levels = text_levels(cohort.covariates.loc[people, list(confounds)])
        training = cohort.select(people, confounds, levels)
        folds = plan_folds(
            training.labels,
            training.families,
            folds=settings.folds,
            repeats=settings.repeats if nested else 0,
            inner_folds=inner_folds or settings.inner_folds,
            seed=settings.seed,
            strata=pd.factorize(training.samples)[0],
        )
        # A family can span two samples, and is then only ever on the training side.
        is_stranger = ~families.isin(families[people]).to_numpy()
        strangers = {test: tested[is_stranger[tested]] for test, tested in tests.items()}
        yield Split(
            **vars(training),
            target=cohort.target,
            folds=folds,
            name=name,
            kind=kind,
            levels=levels,
            tests={
                test: cohort.select(own, confounds, levels)
                for test, own in strangers.items()
                if len(own)
            },
            n_related={test: len(tests[test]) - len(own) for test, own in strangers.items()},
        )

    def shortfall(self, people: pd.Index, folds: int) -> str:
        """Say why these people cannot fill so many folds, if they cannot."""
        table, classes = self.roster.loc[people], self.cohort.target.classes
        counts = [table["family"][table["label"] == name].nunique() for name in classes]
        if min(counts) >= folds:
            return ""
        unit = "people" if table["family"].is_unique else "families"
        smallest = classes[np.argmin(counts)]
        return f"--folds needs {folds} {unit} labelled {smallest}, and it has {min(counts)}"

    def explain_absences(self, splits: list[Split]) -> None:
        """Refuse a study without a split, and note each sample of which nobody is included."""
        roster, failures = self.roster, self.cohort.failures
        if not splits:
            reasons = roster["reason"][roster["reason"] != ""].value_counts().head(5)
            left_out = "".join(
                f"\n  {count} left out: {reason}" for reason, count in reasons.items()
            )
            remedy = "Lower --folds, widen --age-caliper or use --match none."
            if (roster["status"][roster["eligible"]] == "external").all():
                remedy = "Name fewer samples in --external."
            if failures:
                remedy = f"The features of {len(failures)} could not be read. {failures[0]}"
            elif (~roster["eligible"]).sum() > roster["eligible"].sum():
                remedy = f"Most were left out, mainly for this reason: {reasons.index[0]}. {remedy}"
            raise InputError(
                f"Too few people to train on. {' '.join(self.notes[-1:])} {remedy}{left_out}"
            )
        for sample, people in roster[roster["eligible"]].groupby("sample"):
            if (people["status"] == "excluded").all():
                labels = people["label"].unique()
                cause = f"all are {labels[0]}" if len(labels) == 1 else people["reason"].mode()[0]
                self.notes.append(
                    f"Nobody from {sample} is included: {cause}. --external would test on it."
                )
