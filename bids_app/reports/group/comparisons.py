"""Compounds against single samples, in sentences that claim no more than the table shows."""

from typing import Any

from bids_app.reports.group.layout import Layout


def compound_sentences(results: Layout) -> list[str]:
    comparisons = results.comparisons
    overall = comparisons[comparisons["scope"] == "overall"]
    if overall.empty and len(comparisons):
        return [
            "Whether pooling samples generalizes better is unknown. That takes a sample of "
            "some size that neither the pooled nor the single samples have seen."
        ]
    return [_sentence(row, results) for row in overall.itertuples()]


def _sentence(row: Any, results: Layout) -> str:
    outcome = (
        "did better than"
        if row.ci_low > 0
        else "did worse than"
        if row.ci_high < 0
        else "did not differ clearly from"
    )
    change = results.metric.change(row.difference, row.ci_low, row.ci_high)
    if row.covers_training is True:
        return (
            f"On unseen samples, training the {row.model} model on pooled samples {outcome} "
            f"training it on the average single one: {change}."
        )
    return (
        f"On unseen samples, the {row.model} models that were fitted to pooled samples {outcome} "
        f"those fitted to single ones, on average: {change}. That holds for these fitted models, "
        "and might not for other training people."
    )
