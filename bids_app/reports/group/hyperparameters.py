"""What the searches chose, and whether they wanted to go beyond their range."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bids_app.learning.svm.bayesian import C_RANGE, GAMMA_RANGE
from bids_app.reports.drawing.grid import Grid
from bids_app.reports.group import cells
from bids_app.reports.group.layout import Layout
from bids_app.reports.page import listing

CANDIDATE = ["kernel", "gamma", "C"]
GAMMA = "\N{GREEK SMALL LETTER GAMMA}"
PILE_UP = 0.5  # of a training set's parcels
NEAR_BOUND = 1.25  # a factor


def choices_figure(results: Layout) -> list[Figure]:
    """The share of parcels that chose each candidate."""
    chosen = results.tables["hyperparameters"].dropna(subset=["parcel", "kernel"])
    if chosen.empty:
        return []
    trains = list(chosen["train"].unique())
    shares = chosen.groupby("train")[CANDIDATE].value_counts(normalize=True, dropna=False)
    offered = pd.concat([_grid(results, train).assign(train=train) for train in trains])
    offered = offered.sort_values(CANDIDATE).assign(name=_names)
    picked = shares.reset_index().assign(name=_names).set_index(["train", "name"])["proportion"]
    columns = list(offered["name"].unique())
    content = {}
    for train, name in zip(offered["train"], offered["name"], strict=True):
        share = 100 * picked.get((train, name), 0)
        content[trains.index(train), columns.index(name)] = share, f"{share:.0f}", ""
    grid = Grid(trains, columns, content, "Trained on")
    legend = cells.colour_scale(0, 100, "Blues"), "Parcels that chose it (%)"
    return cells.tiles(grid, legend, (56, 24))


def edge_notes(results: Layout) -> list[str]:
    chosen = results.tables["hyperparameters"].dropna(subset="kernel")
    notes = []
    piles: dict[str, list[str]] = {}
    for train, own in chosen.dropna(subset="parcel").groupby("train", sort=False):
        for edge, share in _shares_at_edges(own, _grid(results, train)).items():
            if share > PILE_UP:
                piles.setdefault(edge, []).append(f"{train} ({share:.0%})")
    for edge, trains in piles.items():
        notes.append(
            f"Most parcels chose the grid's {edge} in {listing(trains)}. A wider --grid might do "
            "better, though parcels without signal choose at random, and ties go to the smallest."
        )
    searched = chosen[chosen["model"].isin(results.tables["search"]["model"])]
    searched = searched[~searched["train"].isin(results.record["grids"])]
    for name, (low, high) in {"C": C_RANGE, "gamma": GAMMA_RANGE}.items():
        near = (searched[name] < low * NEAR_BOUND) | (searched[name] > high / NEAR_BOUND)
        if near.any():
            notes.append(
                f"The search for {listing(searched['train'][near])} ended at the edge of its range "
                f"for {name}, which is {low:g} to {high:g}."
            )
    return notes


def _grid(results: Layout, train: str) -> pd.DataFrame:
    return pd.DataFrame(results.record["grids"][train]).astype({"C": float, "gamma": float})


def _names(candidates: pd.DataFrame) -> list[str]:
    return [
        "\n".join(
            [row.kernel, f"C {row.C:.3g}", f"{GAMMA} {row.gamma:.3g}" if row.gamma > 0 else " "]
        )
        for row in candidates.itertuples()
    ]


def _shares_at_edges(chosen: pd.DataFrame, grid: pd.DataFrame) -> dict[str, float]:
    """Each kernel has its own edges, and a parameter with one value has none."""
    shares = {}
    for name in ("C", "gamma"):
        by_kernel = grid.groupby("kernel")[name]
        varies = chosen["kernel"].map(by_kernel.nunique() > 1).astype(bool)
        for side, bound in (("smallest", by_kernel.min()), ("largest", by_kernel.max())):
            at_edge = np.isclose(chosen[name], chosen["kernel"].map(bound), rtol=1e-4, atol=0)
            shares[f"{side} {name}"] = float((at_edge & varies).mean())
    return shares
