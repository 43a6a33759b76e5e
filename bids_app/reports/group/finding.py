"""The finding, in sentences that claim no more than the tables show."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bids_app.reports.group.layout import CV, TITLES, Layout, ModelScores, title_of
from bids_app.reports.group.metric import Metric
from bids_app.reports.page import counted, listing
from bids_app.study.inference.permutations import ALPHA

SUBJECTS = {"compound": "the compound", "leave-one-out": "all samples but one"}
NO_SCORES = "Predictions were made, but without labels of both classes their accuracy is unknown."


@dataclass(frozen=True)
class Finding:
    warnings: list[str]  # these come first
    verdict: str
    paragraphs: list[list[str]]  # each a heading, then sentences


def state_finding(results: Layout) -> Finding:
    if not results.models:
        return Finding(results.record["warnings"], NO_SCORES, [])
    works = bool(results.scores["above_chance"].any())
    warnings = [*results.record["warnings"], *([] if works else [_nothing_works(results)])]
    warnings += filter(
        None, (_rival(results, rows) for _, rows in results.baselines.groupby("name"))
    )
    paragraphs = [_accuracy(model, results.metric) for model in results.models]
    paragraphs += [_compound(results), _baselines(results)]
    return Finding(warnings, _verdict(results) if works else "", list(filter(None, paragraphs)))


def _share(count: int, total: int, noun: str) -> str:
    if count == total:
        return f"the one {noun}" if total == 1 else f"all {total} {noun}s"
    return f"{count} of {total} {noun}s"


def _where(score: Any) -> str:
    if score.test in TITLES:
        return f"{title_of(score.test)} in {_named(score.train)}"
    return f"{_named(score.train)} tested on {score.test}"


def _named(train: str) -> str:
    return "the full training set" if train == "all" else train


def _nothing_works(results: Layout) -> str:
    allowance = f", allowing for {len(results.scores)} scores" if len(results.scores) > 1 else ""
    claim = (
        f"none predicted {results.record['target']} reliably better than "
        f"{results.metric.chance}{allowance}."
    )
    # One good parcel can drown in the mean of the best 10%.
    tested = results.tables["significance"].dropna(subset="parcel")
    passed = tested["parcel"][tested["p_fwe"] * tested.groupby(["train", "test"]).ngroups < ALPHA]
    if len(passed):
        parcels = counted(passed.nunique(), "single parcel")
        return f"No model beats chance: {claim} But {parcels} did: see Significance."
    return f"No model beats chance: {claim} The patterns and rankings below may be noise."


def _verdict(results: Layout) -> str:
    target, scores = results.record["target"], results.scores
    unseen = scores[scores["unseen"]]
    passed = int(unseen["above_chance"].sum())
    if results.applied:
        return (
            f"The saved model predicts {target} above chance in "
            f"{_share(scores['above_chance'].sum(), len(scores), 'sample')}. That shows that it "
            "generalizes only if it was trained on none of these people."
        )
    working = scores["model"][scores["above_chance"]].unique()
    who = "The" if len(working) == scores["model"].nunique() else f"Only the {listing(working)}"
    if unseen.empty:
        return (
            f"{who} models predict {target} above chance for held-out people of their own "
            "samples. Whether they generalize is unknown: no unseen sample was tested."
        )
    if not passed:
        return (
            f"{who} models predict {target} above chance, and only for held-out people of "
            "their own samples. No test on an unseen sample shows that they generalize."
        )
    by_model = unseen.groupby("model")["above_chance"].agg(["sum", "size"])
    detail = ", ".join(f"{name} {n} of {total}" for name, n, total in by_model.itertuples())
    detail = f" ({detail})" if len(by_model) > 1 and passed < len(unseen) else ""
    return (
        f"The models predict {target} above chance in {_share(passed, len(unseen), 'test')} "
        f"on samples that they had never seen{detail}."
    )


def _rival(results: Layout, baseline: pd.DataFrame) -> str:
    """Warn of a baseline that beats chance and reaches a model's interval on the same people."""
    pairs = baseline.merge(results.scores, on=["train", "test"], suffixes=("", "_brain"))
    needed = pairs["ci_low_brain"].fillna(pairs["score_brain"])
    pairs["rivals"] = pairs["above_chance"] & (pairs["score"] >= needed)
    if not pairs["rivals"].any():
        return ""
    models = [
        f"the {model} model"
        + (f" in {_share(rows['rivals'].sum(), len(rows), 'comparison')}" if len(rows) > 1 else "")
        for model, rows in pairs.groupby("model")
        if rows["rivals"].any()
    ]
    example = pairs.loc[pairs["ci_low"].where(pairs["rivals"]).idxmax()]
    matched = example["baseline"] in results.record["settings"]["match"]
    suspect = example["above_chance_brain"] and not matched
    return (
        f"Without the brain, {example['name']} alone does about as well as {listing(models)}. It "
        f"scores {results.metric.with_interval(example)} against "
        f"{results.metric.text(example.score_brain)} "
        f"({_where(example)})." + (" The models may be reading just that." if suspect else "")
    )


def _range(scores: pd.DataFrame, metric: Metric) -> str:
    if len(scores) == 1:
        return metric.with_interval(scores.iloc[0])
    return " to ".join(dict.fromkeys(map(metric.text, scores["score"].agg(["min", "max"]))))


def _extremes(scores: pd.DataFrame, metric: Metric) -> str:
    """Give the worst and the best of several tests, each with its interval."""

    def describe(score: Any) -> str:
        several = score.kind == "single" and scores["train"].nunique() > 1
        source = f"{score.train} \N{RIGHTWARDS ARROW} " if several else ""
        return f"{metric.with_interval(score)} ({source}{score.test})"

    ranked = scores.sort_values("score")
    worst, best = describe(ranked.iloc[0]), describe(ranked.iloc[-1])
    return worst if len(scores) == 1 else f"from {worst} to {best}"


def _accuracy(model: ModelScores, metric: Metric) -> list[str]:
    scope = ", best 10% of parcels" if model.by_parcel else ""
    sentences = [f"{model.name.capitalize()} model{scope}"]
    # The control and the model to share are left to the figures.
    main = model.scores[~model.scores["kind"].isin(["compound-matched", "all"])]
    for kind, scores in main.groupby("kind", sort=False):
        trains = scores["train"].unique()
        subject = SUBJECTS.get(str(kind), "one sample" if len(trains) > 1 else _named(trains[0]))
        if kind == "leave-one-out":
            scores = scores.dropna(subset="row")
        own = scores["test"].isin(TITLES)
        parts = [
            f"{_range(rows, metric)} {'in' if test == CV else 'on the'} {title_of(str(test))}"
            for test, rows in scores[own].groupby("test")
        ]
        if len(others := scores[~own & ~scores["seen"]]):
            place = "on unseen samples " if others["unseen"].all() else ""
            parts.append(place + _extremes(others, metric))
        elif scores["seen"].any():
            parts.append(
                f"{_range(scores[scores['seen']], metric)} on new people from its own samples"
            )
        sentences.append(f"Trained on {subject}, it scored {', and '.join(parts)}.")
    return sentences


def _compound(results: Layout) -> list[str]:
    comparisons = results.comparisons
    if comparisons.empty:
        return []
    overall = comparisons[comparisons["scope"] == "overall"]
    if overall.empty:
        remedy = "use --external or --leave-one-sample-out"
        if results.record["settings"]["leave_one_sample_out"]:
            remedy = "use --external, or add a third training sample"
        if results.record["external"]:
            remedy = "the external ones have too few people of a class"
        return [
            "Whether the compound generalizes better is unknown",
            f"That takes a sample that neither it nor the single samples have seen: {remedy}.",
        ]
    sentences = ["Compound against single samples, on samples that neither has seen"]
    single = comparisons["reference"].map(results.kind) == "single"
    for row in overall.itertuples():
        outcome, caveat = "did not differ clearly from", ""
        if row.ci_high < 0:
            outcome = "fell behind"
        elif row.ci_low > 0:
            outcome = "beat"
            pairs = comparisons[
                single & comparisons["decisive"] & (comparisons["model"] == row.model)
            ]
            matched = pairs.groupby("test")["difference"].min() <= 0
            if not results.scores["above_chance"].any():
                caveat = " Unlike the scores above, this allows for no other test."
            elif matched.any():
                samples = _share(matched.sum(), len(matched), "sample")
                caveat = f" On {samples}, the best single one scored at least as high."
        sentences.append(
            f"The {row.model} compound {outcome} the average single sample: "
            f"{results.metric.difference(row)}.{caveat}"
        )
    return sentences


def _baselines(results: Layout) -> list[str]:
    if results.baselines.empty:
        return []
    parts = []
    for name, rows in results.baselines.groupby("name"):
        # Head size is always given, as it is what a gray-matter model has to beat.
        if rows["above_chance"].any() or (rows["baseline"] == "tiv").any():
            tests = rows[rows["test"] != CV]
            # The highest accuracy would be a fluke of the smallest test.
            best = (tests if len(tests) else rows).sort_values("ci_low", ascending=False).iloc[0]
            where = _where(best) + (", its clearest test" if len(tests) > 1 else "")
            parts.append(f"{name} alone gives {results.metric.with_interval(best)} ({where})")
    if not parts:
        parts = [f"nothing beat chance ({listing(results.baselines['name'].unique())})"]
    return ["Baselines", f"Without the brain, {listing(parts)}."]
