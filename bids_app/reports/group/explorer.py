"""What the page's script needs to show any one training set on any one test."""

import base64
import json
import zlib
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from bids_app.reports.group.cells import seen_mark
from bids_app.reports.group.layout import Layout, ModelScores
from bids_app.reports.group.metric import Metric
from bids_app.reports.page import counted, places
from bids_app.study.results import FEWEST_TO_QUOTE

# A value is stored as 16 bits: OFFSET plus its thousandths, plus FLAG if significant; 0 if unknown.
OFFSET, FLAG = 2_000, 2**15


def packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(values, "<u2").data, 3)).decode()


def pairs_data(
    results: Layout,
    model: ModelScores,
    values: pd.DataFrame,
    pooled: np.ndarray | None,
    flags: pd.DataFrame | None = None,
    **more: Any,
) -> str:
    """`values` has a column for each (train, test), and a row for each parcel or point."""
    scores = model.scores[model.scores["n"] >= FEWEST_TO_QUOTE]
    if len(scores):
        is_featured = scores["train"] == results.featured(scores["train"])
        scores = pd.concat([scores[is_featured], scores[~is_featured]])
    keys, metric = list(zip(scores["train"], scores["test"], strict=True)), results.metric
    pairs = [
        [row.train, row.title + seen_mark(row), _described(row, metric)]
        for row in scores.itertuples()
    ]
    numbers = values.reindex(columns=keys).to_numpy(float).T
    marks = (
        np.zeros(numbers.shape, bool)
        if flags is None
        else flags.reindex(columns=keys, fill_value=False).to_numpy(bool).T
    )
    if pooled is not None:
        pairs.insert(0, ["(pooled)", model.pooled_title, ""])
        numbers, marks = (
            np.vstack([pooled, numbers]),
            np.vstack([np.zeros(len(pooled), bool), marks]),
        )
    codes = np.nan_to_num(np.round(1000 * numbers) + OFFSET).astype(
        np.uint16
    ) + FLAG * marks.astype(np.uint16)
    content = {
        "pairs": pairs,
        "values": packed(codes),
        "width": len(values),
        "percent": metric.factor > 1,
    }
    return json.dumps(content | more, separators=(",", ":"))


def _described(score: Any, metric: Metric) -> str:
    details = [metric.interval(score.ci_low, score.ci_high), counted(score.n, "person", "people")]
    return f"{metric.text(score.score)} ({'; '.join(filter(None, details))})"


def atlas_data(results: Layout) -> str:
    """The parcels, and the picture of the brain in which the script colours them."""
    space, brain = results.space, results.brain(1)
    content: dict[str, Any] = {
        "parcels": space.parcels,
        "networks": space.networks,
        "centres": places(space.centres()),
        "space": "MNI" if "MNI" in (space.template or "MNI") else space.template,
        "colours": colormaps["viridis"](np.linspace(0, 1, 64), bytes=True)[:, :3].tolist(),
    }
    if brain:
        shade = np.nan_to_num(64 * brain.view.shade)
        content["picture"] = {
            "size": shade.shape,
            "parcels": packed(brain.view.parcels),
            "shade": packed(shade),
        }
    return json.dumps(content, separators=(",", ":"))
