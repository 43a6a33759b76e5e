"""The answer in plain sentences, for the terminal and the report. They claim what the tables do."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bids_app.formats.text_tables import column_key
from bids_app.reports.group.metric import Metric
from bids_app.reports.page import counted, listing, number
from bids_app.study.evaluation import CV
from bids_app.study.inference.permutations import ALPHA
from bids_app.study.results import FEWEST_TO_QUOTE, Results

CONFOUNDS = {
    "mean_fd": "head motion",
    "tiv": "head size",
    "missing_fraction": "the share of missing parcels",
}
NO_SCORES = "Predictions were made, but without labels of every class their accuracy is unknown."
MOST_SUBGROUPS = 6
LARGE_SHARE = 0.5  # a confound that accounts for more is named beside the verdict


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


@dataclass(frozen=True)
class Answer:
    results: Results

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.results.target)

    @property
    def lead(self) -> str | None:
        """The model that the answer is about. It is never chosen for its score."""
        return next(iter(self.results.headlines["model"]), None)

    @property
    def has_sites(self) -> bool:
        record = self.results.record
        return len(record["samples"] + record["external"]) > 1 or any(
            dataset.get("site_columns") for dataset in record["datasets"]
        )

    def scores(self) -> list[str]:
        """A paragraph for the lead model, and then a shorter one for each of the others."""
        rows = list(self.results.headlines.itertuples())
        if not rows:
            return [
                NO_SCORES
                if self.results.record["design"] == "apply"
                else "No test could be scored."
            ]
        paragraphs = [" ".join(self._in_full(rows[0])), *map(self._in_short, rows[1:])]
        if rows[0].samples and (untested := [row.model for row in rows if not row.samples]):
            paragraphs.append(
                f"To test {listing(untested)} on unseen samples too, add --leave-one-sample-out."
            )
        return paragraphs

    def measured(self, model: str | None = None) -> str:
        """List the confounds that a model's verdict allows for, or any model's."""
        table = self.results.tables["confounds"]
        table = table[table["n_allowed_for"] > 0]
        names = table["confound"][table["model"] == model] if model else table["confound"]
        return listing([*["the site"] * self.has_sites, *names.replace(CONFOUNDS).unique()])

    def confounds(self) -> list[str]:
        """What goes with the target besides the brain, and what the lead model leans on."""
        rows = self._confounds_of(self.lead).dropna(subset="p_target").sort_values("p_target")
        linked = rows["p_target"] * len(rows) < ALPHA
        sentences = [self._linked(row, len(rows)) for row in rows[linked].itertuples()]
        if len(rest := rows[~linked]):
            names = listing(f"{row.name} ({p_text(row.p_target)})" for row in rest.itertuples())
            verb = "does not" if len(rest) == 1 else "do not"
            relation = (
                "differ clearly between the classes"
                if self.results.target.classes
                else f"go clearly with {self.results.target.name}"
            )
            allowance = (
                f", allowing for {len(rows)} tests" if (rest["p_target"] < ALPHA).any() else ""
            )
            sentences.append(capital(f"{names} {verb} {relation} in those tested{allowance}."))
        allowed_for = set(rows["confound"][rows["n_allowed_for"] > 0])
        return [*sentences, *self._unknown(allowed_for)] if self.lead else []

    def _confounds_of(self, model: str | None) -> pd.DataFrame:
        """A model's rows for all its tests together, with each confound's `name` in words."""
        table = self.results.tables["confounds"]
        rows = table[(table["model"] == model) & table["test"].isna()]
        return rows.assign(name=rows["confound"].replace(CONFOUNDS))

    def _unknown(self, allowed_for: set[str]) -> Iterator[str]:
        """Name the usual confound if nobody has it, and any that too few have."""
        people = self.results.tables["participants"].query("status != 'excluded'")
        usual = "mean_fd" if self.results.space.parcels else "tiv"
        for name in ("age", "mean_fd", "tiv"):
            lacking, subject = people[name].isna(), capital(CONFOUNDS.get(name, name))
            if name in allowed_for or column_key(self.results.target.name) == name:
                continue
            if lacking.all() and name == usual:
                yield f"{subject} is unknown, so it was not ruled out."
            elif lacking.any() and not lacking.all():
                yield f"{subject} is known for too few of those tested, so it was not ruled out."

    def size_and_variety(self) -> list[str]:
        curve, sentences = self.results.tables["learning_curve"], []
        if len(steps := curve.dropna(subset="rise_low")):
            last = steps.iloc[-1]
            before = curve["n"][
                (curve["source"] == last["source"]) & (curve["n"] <= 0.7 * last["n"])
            ].max()
            verdict = (
                "The curve is still rising, so more people should help"
                if last["rise_low"] > 0
                else "It is not clear that more people would help"
            )
            sentences.append(
                f"{verdict}: from {before:,} to {last['n']:,} training people, the score changed "
                f"by {self._change(last, 'rise')}."
            )
        if len(gaps := curve.dropna(subset="variety_low")):
            last = gaps.iloc[-1]
            verdict = "Variety made no clear difference"
            if last["variety_low"] > 0 or last["variety_high"] < 0:
                verdict = "Variety helped" if last["variety"] > 0 else "Variety did harm"
            sentences.append(
                f"{verdict}: drawing {last['n']:,} training people from several samples, "
                f"rather than from one, changed the score by {self._change(last, 'variety')}."
            )
        return sentences

    def subgroups(self) -> list[str]:
        table = self.results.tables["subgroups"]
        rows = table[table["model"] == (self.lead or next(iter(table["model"]), None))].dropna(
            subset="p"
        )
        differing = rows[rows["differs"].eq(True) & (rows["n"] >= FEWEST_TO_QUOTE)]
        worse = differing[(differing["difference"] < 0) == (differing["metric"] == "recall")]
        worse = worse if len(worse) else differing
        sentences = [
            self._subgroup(row) for _, row in worse.sort_values("p")[:MOST_SUBGROUPS].iterrows()
        ]
        if len(worse) > MOST_SUBGROUPS:
            sentences.append("subgroups.tsv has further groups that differ.")
        elif len(differing) < rows["differs"].eq(True).sum():
            sentences.append(
                f"A group of under {FEWEST_TO_QUOTE} people differs too: see subgroups.tsv."
                if sentences
                else f"Only a group of under {FEWEST_TO_QUOTE} people differs: see subgroups.tsv."
            )
        if alike := [name for name, own in rows.groupby("column") if not own["differs"].any()]:
            sentences.append(
                f"The groups of {listing(alike)} did not differ clearly in how well they "
                "were predicted."
            )
        asked = self.results.record["settings"].get("subgroups", ())
        if lacking := [name for name in asked if name not in set(rows["column"])]:
            sentences.append(
                f"The groups of {listing(lacking)} could not be compared. That takes two, each "
                "with five tested people "
                f"{'of one class' if self.results.target.classes else 'with a value'}."
            )
        return sentences

    def _in_full(self, row: Any) -> Iterator[str]:
        results, metric, target = self.results, self.metric, self.results.target
        if row.n < FEWEST_TO_QUOTE:
            yield (
                f"Only {counted(row.n, 'person', 'people')} could be scored, which is too few to "
                f"say how well {target.name} is predicted."
            )
            return
        details = [metric.interval(row.ci_low, row.ci_high), f"chance is {metric.chance}"]
        if target.classes and pd.notna(row.auc):
            details.append(f"AUC {row.auc:.2f}")
        if not target.classes:
            details.append(f"mean absolute error {row.mae:.3g}")
        # Over people of all sites together, r can be far higher or lower.
        within = " within sites" if self.has_sites and not target.classes else ""
        yield (
            f"{capital(self._where(row))}, {self._subject(row)} predicted {target.name} with "
            f"{metric.named(row.score)}{within} ({'; '.join(filter(None, details))})."
        )
        yield self._verdict(row) + self._reservations(row)
        if results.record["design"] == "apply":
            yield "That holds only if it was trained on none of these people."
        if pd.notna(row.new_low):
            yield (
                f"At one more site, expect {metric.span(row.new_low, row.new_high)} (95% "
                "prediction interval)."
            )
        elif row.samples:
            yield (
                f"The score is for {'this sample' if row.samples == 1 else 'these samples'}: "
                "a range for a new site takes at least three."
            )
        else:
            if row.test == CV:
                yield (
                    "The interval is for the mean score of models trained on that many such people."
                )
            yield f"How it does at a new site is unknown: {self._remedy()}."

    def _in_short(self, row: Any) -> str:
        if row.n < FEWEST_TO_QUOTE:
            return f"{capital(self._subject(row))} was scored on too few people to quote."
        interval = self.metric.interval(row.ci_low, row.ci_high)
        new = (
            f" At one more site, expect {self.metric.span(row.new_low, row.new_high)}."
            if pd.notna(row.new_low)
            else ""
        )
        verdict = (
            "above chance, beyond the confounds"
            if row.above_chance
            else "not clearly above what chance and the confounds give"
        )
        if row.above_chance and pd.isna(row.p_beyond_confounds):
            verdict = "above chance"
        score = self.metric.text(row.score) + (f" ({interval})" if interval else "")
        return (
            f"{capital(self._subject(row))} reached {score} {self._where(row)}. That is "
            f"{verdict}.{self._reservations(row)}{new}"
        )

    def _subject(self, row: Any) -> str:
        model = f"the {'saved ' * (self.results.record['design'] == 'apply')}{row.model} model"
        return (
            f"{model}, with the tenth of parcels that did best in training,"
            if row.by_parcel
            else model
        )

    def _where(self, row: Any) -> str:
        people = counted(row.n, "person", "people")
        if not row.samples:
            if row.test != CV:
                return f"in {people} held out from training"
            train = "a compound of the samples" if row.train == "compound" else row.train
            return f"in cross-validation within {train} ({people})"
        samples = row.test if row.samples == 1 else counted(row.samples, "sample")
        if self.results.record["design"] == "apply":
            return f"in {samples} ({people})"
        return (
            f"in {samples}{', which' if row.samples == 1 else ' that'} it had not seen ({people})"
        )

    def _remedy(self) -> str:
        record = self.results.record
        if record["design"] == "holdout" and len(record["samples"]) > 1:
            return "the holdout design pools the samples"
        if len(record["samples"]) > 2 and not any(
            training["kind"] == "leave-one-out" for training in record["training_sets"]
        ):
            return "add --leave-one-sample-out"
        if len(record["samples"]) + len(record["external"]) > 1:
            return "no sample could be scored by a model of all the others"
        return "that takes a second sample, from --sample-column or --datasets"

    def _verdict(self, row: Any) -> str:
        if pd.isna(row.p_beyond_confounds):
            return (
                "That is above chance." if row.above_chance else "That is not clearly above chance."
            )
        measured, test = self.measured(row.model), p_text(row.p_beyond_confounds)
        own = self._confounds_of(row.model)
        partly = own[(own["n_allowed_for"] > 0) & (own["n"] < row.n)]
        for name, n in zip(partly["name"], partly["n"], strict=True):
            test += f"; {name} is known for {n:,} of them"
        if row.above_chance and not measured:
            return "That is above chance, but no confound was known."
        if row.above_chance:
            return f"That is above chance, and more than {measured} can explain ({test})."
        if not self._beats_shuffling(row):
            return "That is not clearly above chance."
        if measured and row.p_beyond_confounds >= ALPHA:
            return (
                f"It may not be the brain: it is not clearly more than {measured} can explain "
                f"({test})."
            )
        return "That is not clearly above chance, once the number of scores is allowed for."

    def _beats_shuffling(self, row: Any) -> bool:
        return row.ci_low > self.results.target.chance if pd.isna(row.p) else 2 * row.p < ALPHA

    def _reservations(self, row: Any) -> str:
        """Say what a verdict of "above chance" would otherwise hide."""
        return self._despite_interval(row) + self._despite_confound(row) if row.above_chance else ""

    def _despite_confound(self, row: Any) -> str:
        large = self._confounds_of(row.model).query(f"share > {LARGE_SHARE}")
        if large.empty:
            return ""
        most = large.loc[large["share"].idxmax()]
        return (
            f" Still, {most['name']} accounts for most of the prediction's link with "
            f"{self.results.target.name} ({most['share']:.0%})."
        )

    def _despite_interval(self, row: Any) -> str:
        if not row.ci_low <= self.results.target.chance:
            return ""
        if row.samples > 1:
            return (
                " This holds for the samples tested, taken together. For sites in general it is "
                "not shown: the interval allows for their differences, and includes chance."
            )
        return " The evidence is thin: the test passes, but the interval includes chance."

    def _linked(self, row: Any, tests: int) -> str:
        target, size = self.results.target, f"r = {number(row.r_target)}, {p_text(row.p_target)}"
        if target.is_binary and pd.notna(row.auc):
            higher = target.classes[int(row.auc > 0.5)]
            link = (
                f"differs between the classes: it is higher in “{higher}”, and alone has an AUC "
                f"of {max(row.auc, 1 - row.auc):.2f} ({p_text(row.p_target)})"
            )
        else:
            link = (
                f"differs between the classes ({size})"
                if target.classes
                else f"goes with {target.name} ({size})"
            )
        leaning = "does not clearly follow it"
        if row.p_prediction * tests < ALPHA:
            alike = "of one class" if target.classes else f"alike in {target.name}"
            leaning = f"follows it (r = {number(row.r_prediction)} among people {alike})"
            if target.is_binary and pd.notna(row.auc):
                # The sign of r depends on the order of the classes, which a reader cannot know.
                leaning = (
                    f"follows it: among people {alike}, it leans to "
                    f"“{target.classes[int(row.r_prediction > 0)]}” where {row.name} is higher "
                    f"(r = {abs(row.r_prediction):.2f})"
                )
        share = (
            f" {capital(row.name)} accounts for {row.share:.0%} of the prediction's link with "
            f"{target.name}."
            if pd.notna(row.share) and self._beats_shuffling(self.results.headlines.iloc[0])
            else ""
        )
        return f"{capital(row.name)} {link}. The {row.model} prediction {leaning}.{share}"

    def _change(self, row: pd.Series, name: str) -> str:
        return self.metric.change(row[name], row[f"{name}_low"], row[f"{name}_high"])

    def _subgroup(self, row: pd.Series) -> str:
        group = (
            f"the {row['group']} of {row['column']}"
            if row["group"].endswith(" third")
            else f"{row['column']} = {row['group']}"
        )
        side = "lower" if row["difference"] < 0 else "higher"
        if row["metric"] == "recall":
            found = (
                f"the recall of “{row['class']}” was {row['score']:.1%}, which is "
                f"{abs(100 * row['difference']):.1f} points {side}"
            )
        else:
            found = (
                f"the mean absolute error was {row['score']:.3g}, which is "
                f"{abs(row['difference']):.3g} {side}"
            )
        several_sites = self.results.tables["participants"]["sample"].nunique() > 1
        caveat = " Sites were not held equal, and may be the cause." * (
            several_sites and not row["within_sites"]
        )
        others = "others at the same site" if row["within_sites"] else "the others"
        return (
            f"For {group}, {found} than for {others} ({p_text(row['p_fwe'])}, corrected).{caveat}"
        )
