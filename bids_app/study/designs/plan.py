"""A study's splits, and each person's part in them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_app.errors import InputError
from bids_app.learning.folds import generator, plan_folds
from bids_app.learning.split import People, Split
from bids_app.study.cohort.cohort import text_levels
from bids_app.study.cohort.roster import exclude, start_roster
from bids_app.study.designs.matching import match, undersample
from bids_app.study.study import Study

MOSTLY_RELATED = (
    "Most people of a test sample, or all, were not tested on, as they or a relative were trained "
    "on. If family ids start again at each site, give each family an id of its own."
)


class Plan:
    """What a design works on: it marks people in the `roster`, and yields from `split`."""

    def __init__(self, study: Study) -> None:
        self.cohort, self.settings = study.cohort, study.settings
        self.roster = start_roster(study.cohort)
        self.notes: list[str] = []
        self.everyone = self.pool  # before any matching
        confounds = study.cohort.covariates[list(study.settings.confounds or ())]
        self._text_confounds = confounds.select_dtypes(exclude="number")

    @property
    def pool(self) -> pd.Index:
        """Everyone who may be trained on."""
        return self.roster.index[self.roster["status"] == "matched"]

    def balance(self, candidates: pd.Index) -> None:
        """Even out the classes at each site: by matching if asked, else by undersampling."""
        settings = self.settings
        if not self.cohort.target.is_binary:
            return
        for people in self.roster.loc[candidates].groupby("site").groups.values():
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
        remove_sample: bool = False,
    ) -> Iterator[Split]:
        """Yield the split, unless it has too few people for the folds."""
        cohort, settings, families = self.cohort, self.settings, self.cohort.column("family")
        # Without an outer CV, the answer need not lose a sample for want of people to fill one.
        fewest = (
            min(settings.folds, settings.inner_folds) if kind == "leave-one-out" else settings.folds
        )
        is_matched = settings.match and (settings.match_everywhere or not remove_sample)
        if shortfall := self.shortfall(people, fewest, " after matching" if is_matched else ""):
            alone = " alone" if kind == "single" else ""
            self.notes.append(f"No model was trained on {name}{alone}: {shortfall}.")
            return
        confounds = settings.confounds or ()
        levels = text_levels(self._text_confounds.loc[people])
        training = cohort.select(people, confounds, levels)
        folds = plan_folds(
            cohort.target.strata(training.labels),
            training.families,
            folds=settings.folds,
            repeats=settings.repeats if nested else 0,
            inner_folds=inner_folds or settings.inner_folds,
            seed=settings.seed,
            strata=pd.factorize(training.sites)[0],
        )
        # A family can span two samples, and is then only ever on the training side.
        is_stranger = ~np.isin(families, families[people])
        strangers = {test: tested[is_stranger[tested]] for test, tested in tests.items()}
        if any(2 * len(strangers[test]) < len(tests[test]) for test in tests):
            self.notes.append(MOSTLY_RELATED)
        # The paper leaves the samples in its compound. Sites within a sample always go.
        sites = np.unique(training.sites)
        sites = sites[1:] if remove_sample or len(sites) > len(set(training.samples)) else sites[:0]
        marks = (training.sites[:, None] == sites).astype(float)

        def tested(own: pd.Index) -> People:
            chosen = cohort.select(own, confounds, levels)
            unknown = np.tile(marks.mean(axis=0), (len(own), 1))
            return replace(chosen, confounds=np.hstack([chosen.confounds, unknown]))

        yield Split(
            **vars(replace(training, confounds=np.hstack([training.confounds, marks]))),
            target=cohort.target,
            folds=folds,
            name=name,
            kind=kind,
            levels=levels,
            tests={test: tested(own) for test, own in strangers.items() if len(own)},
            n_related={test: len(tests[test]) - len(own) for test, own in strangers.items()},
            n_site_terms=len(sites),
        )

    def mark_unmatched(self, splits: Sequence[Split]) -> None:
        """Those whom matching dropped are in the study after all, if one of these has them."""
        used = np.concatenate([part.index for s in splits for part in (s, *s.tests.values())])
        dropped = self.roster.index.isin(used) & (self.roster["status"] == "excluded")
        self.roster.loc[dropped, "status"] = "unmatched"

    def shortfall(self, people: pd.Index, folds: int, when: str = "") -> str:
        """Say why these people cannot fill so many folds, if they cannot."""
        target, labels, families = (
            self.cohort.target,
            self.cohort.labels(people),
            self.cohort.column("family")[people],
        )
        # Without one of two folds, the rest must still fill the two of a search.
        needed = max(folds * target.fewest_in_a_fold, 4 * (folds == 2))
        strata = range(len(target.counts(labels)))
        counts = [len(np.unique(families[target.strata(labels) == one])) for one in strata]
        if min(counts) >= needed:
            mixed = target.weights(labels, self.cohort.column("site")[people]).any()
            return (
                ""
                if mixed
                else (
                    f"no site has every class of {target.name}, so the brain cannot be told from "
                    "the site"
                )
            )
        unit = "people" if len(set(families)) == len(families) else "families"
        unit += f" labelled {target.classes[np.argmin(counts)]}" if target.classes else ""
        return f"--folds needs {needed} {unit}, and it has {min(counts)}{when}"

    def _refuse_classes_apart(self) -> None:
        target, labels = self.cohort.target, self.cohort.labels(self.everyone)
        sites = self.cohort.column("site")[self.everyone]
        if target.counts(labels).all() and not target.weights(labels, sites).any():
            raise InputError(
                f"No site has every class of {target.name}, so the brain cannot be told from the "
                "site. Add a site that has them all, or choose fewer classes with --keep."
            )

    def explain_absences(self, splits: Sequence[Split]) -> None:
        """Refuse a study without a split, and note each sample of which nobody is included."""
        roster, failures = self.roster, self.cohort.failures
        if not splits:
            self._refuse_classes_apart()
            reasons = roster["reason"][roster["reason"] != ""].value_counts().head(5)
            left_out = "".join(
                f"\n  {count} left out: {reason}" for reason, count in reasons.items()
            )
            remedy = "Lower --folds, widen --age-caliper or use --match none."
            remedy = remedy if self.settings.match else "Lower --folds, or add people."
            if (roster["status"][roster["eligible"]] == "external").all():
                remedy = "Name fewer samples in --external."
            if failures:
                remedy = f"The features of {len(failures)} could not be read. {failures[0]}"
            elif (~roster["eligible"]).sum() > roster["eligible"].sum():
                remedy = (
                    f"Most were left out, mainly for this reason: {reasons.index[0]}. Check the "
                    "table's empty cells, and the options that select people."
                )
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
