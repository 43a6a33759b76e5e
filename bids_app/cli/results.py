"""The short table that ends a group run."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bids_app.study.results import Results

LOG_WIDTH = 200
SEEN = "*"
GAP = 2


def print_results(results: Results, folder: Path) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else LOG_WIDTH
    for model, rows in results.scores.groupby("model", sort=False):
        parcels = rows["top10_accuracy"].notna().any()
        cells = rows["score"].map("{:.3f}".format).where(rows["score"].notna(), "n/a")
        cells += rows["seen"].map({True: SEEN, False: " "})
        print(f"\n{model}: {results.target.title}{' of the top 10% of parcels' if parcels else ''}")
        print("\n\n".join(_train_by_test(rows.assign(cell=cells), width)))
    if results.scores["seen"].any():
        print(f"\n{SEEN} A quarter of a sample whose other people were trained on.")
    print(f"\nsummary.tsv, predictions.tsv and the other tables: {folder}")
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
