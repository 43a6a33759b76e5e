"""Whether datasets, or a saved model and a dataset, were made alike and have one target."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bids_app.errors import InputError
from bids_app.formats.text_tables import column_key
from bids_app.inputs.phenotypes.values import is_number
from bids_app.targets.target import Target

# How features were made, by the keys of a dataset's description.
MAKING = {
    "task": "task",
    "space": "space",
    "denoise": "denoising",
    "prior_cleaning": "prior cleaning",
    "min_coverage": "coverage rule",
}
SEX = "sex"
# Of two samples' means. Lesion volumes, say, can differ a lot for real.
RATIO_FOR_ONE, RATIO_FOR_MOST = 200, 5


def making_of(datasets: Collection[Mapping[str, Any]]) -> dict[str, str]:
    """Sum up how the features of some datasets were made, as far as that is known."""
    values = {key: {dataset.get(key) for dataset in datasets} - {None} for key in MAKING}
    return {key: ", ".join(sorted(map(str, found))) for key, found in values.items() if found}


def differences_in_making(makings: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Say in what the features of these datasets or models are unlike, though comparable."""
    sentences = []
    for key, what in MAKING.items():
        owners: dict[str, list[str]] = {}
        for name, making in makings.items():
            # Denoising shapes a connectome so much that not knowing it is worth saying.
            if value := making.get(key) or ("not recorded" if key == "denoise" else None):
                owners.setdefault(value, []).append(name)
        all_at_rest = key == "task" and all(_is_rest(value) for value in owners)
        if len(owners) > 1 and not all_at_rest:
            found = "; ".join(f"{value} for {', '.join(names)}" for value, names in owners.items())
            sentences.append(
                f"The features differ in {what} ({found}). That alone can change how well a model "
                "carries over."
            )
    return sentences


def column_sizes(features: np.ndarray, people: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return each sample's mean of a table's columns. It is NaN unless they hold positive sizes."""
    table = pd.DataFrame(features[people["row"]]).groupby(people["sample"].to_numpy())
    means = table.mean()[(table.min() >= 0) & (table.median() > 0)]
    return {str(name): row.to_numpy() for name, row in means.iterrows()}


def differences_in_units(sizes: Mapping[str, np.ndarray], columns: Sequence[str]) -> list[str]:
    """Say if any sample's or model's columns are on another scale than the first one's."""
    (first, usual), *others = sizes.items()
    for name, own in others:
        both = np.flatnonzero((usual > 0) & (own > 0))
        ratios = np.maximum(own[both] / usual[both], usual[both] / own[both])
        if len(both) and (ratios.max() > RATIO_FOR_ONE or np.median(ratios) > RATIO_FOR_MOST):
            return [
                f"The features of {name} and {first} seem to be in different units: they differ "
                f"{ratios.max():,.0f}-fold in {columns[both[ratios.argmax()]]!r}. If so, the "
                "predictions are wrong. Convert them, and run again."
            ]
    return []


def _is_rest(tasks: str) -> bool:
    return all(task.casefold().startswith("rest") for task in tasks.split(", "))


def common_target(columns: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the target's name and any doubt about it, from what each dataset or model calls it."""
    target = next(iter(columns.values())).lower()
    if len({column_key(column) for column in columns.values()}) == 1:
        return target, []
    found = ", ".join(f"{column} for {name}" for name, column in columns.items())
    if SEX in columns.values():
        raise InputError(f"The targets differ ({found}). Set one --target.")
    return target, [f"The targets have different names ({found}), and are taken to be the same."]


def compare_classes(values: Mapping[str, Collection[str]], target: Target) -> list[str]:
    """Refuse classes that are not the same for every dataset or model, and return any doubt."""
    labelled = {name: set(own) for name, own in values.items() if len(own)}
    if not target.classes or len(labelled) < 2:
        return []
    # A dataset may lack a class. But if none has them all, they are more likely spelt differently.
    if not target.is_binary and set(target.classes) not in labelled.values():
        found = "; ".join(f"{name}: {', '.join(sorted(own))}" for name, own in labelled.items())
        raise InputError(
            f"The classes of {target.name!r} differ ({found}). Spell them alike everywhere, or "
            f"choose among them with --keep {target.name}=A {target.name}=B."
        )
    if not all(map(is_number, target.classes)):
        return []
    return [
        f"{target.name} is coded {', '.join(target.classes)} without Levels in a sidecar. The "
        f"codes are taken to mean the same for {' and '.join(labelled)}."
    ]
