"""What a group run ends with: the answer, and a short table for each model."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bids_app.reports.group.answer import Answer
from bids_app.study.inference.between_maps import MOST_SAMPLES
from bids_app.study.results import FEWEST_TO_QUOTE, Results

LOG_WIDTH = 200
TEXT_WIDTH = 100
SEEN = "*"
GAP = 2


def print_results(results: Results, folder: Path) -> None:
    answer, on_terminal = Answer(results), sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if on_terminal else LOG_WIDTH
    (lead, *others), parts = (
        answer.scores(),
        [answer.confounds, answer.subgroups, answer.size_and_variety],
    )
    for paragraph in filter(None, [lead, *(" ".join(part()) for part in parts), *others]):
        print(
            textwrap.fill(paragraph, min(width, TEXT_WIDTH), break_on_hyphens=False)
            if on_terminal
            else paragraph,
            end="\n\n",
        )

    scores = results.scores
    cells = scores["score"].map("{:.3f}".format).where(scores["score"].notna(), "n/a")
    cells = cells.mask(scores["n"] < FEWEST_TO_QUOTE, "few") + scores["seen"].map(
        {True: SEEN, False: " "}
    )
    shown = scores.assign(cell=cells)
    is_left_out = shown["train"].map(results.kind) == "leave-one-out"
    shown = shown[~is_left_out | shown["weight"].notna()]
    shown["train"] = shown["train"].mask(is_left_out, "all other samples")
    if len(results.record["samples"]) > MOST_SAMPLES:
        shown = shown[shown["weight"].notna()]
    for model, rows in shown.groupby("model", sort=False):
        parcels = rows["top10_accuracy"].notna().any()
        print(f"{model}: {results.target.title}{' of the top 10% of parcels' if parcels else ''}")
        print("\n\n".join(_train_by_test(rows, width)), end="\n\n")
    if shown["seen"].any():
        print(f"{SEEN} A quarter of a sample whose other people were trained on.")
    if (shown["n"] < FEWEST_TO_QUOTE).any():
        print(f"few: Under {FEWEST_TO_QUOTE} people were tested.")
    first = "predictions" if results.record["design"] == "apply" else "generalization"
    print(f"{first}.tsv, summary.tsv and the other tables: {folder}")
    if (report := folder / "report.html").exists():
        print(f"Report: {report}")


def _train_by_test(rows: pd.DataFrame, width: int) -> Iterator[str]:
    """Split the columns over as many tables as it takes to break no name."""
    table = rows.pivot(index="train", columns="test", values="cell").reindex(rows["train"].unique())
    table = table.fillna("").rename_axis(index=None, columns="train \\ test")
    part: list[str] = []
    for test in sorted(table, key=lambda test: (test != "cv", test)):
        if part and len(_text(table[[*part, test]]).partition("\n")[0]) > width:
            yield _text(table[part])
            part = []
        part.append(test)
    yield _text(table[part])


def _text(table: pd.DataFrame) -> str:
    return table.to_string(col_space={test: len(test) + GAP for test in table})
