"""Whether datasets, or a saved model and a dataset, were made alike and have one target."""

from collections.abc import Collection, Mapping
from typing import Any

from bids_app.errors import InputError
from bids_app.formats.text_tables import column_key
from bids_app.inputs.phenotypes.values import is_number

# How features were made, by the keys of a dataset's description.
MAKING = {
    "task": "task",
    "space": "space",
    "denoise": "denoising",
    "prior_cleaning": "prior cleaning",
    "min_coverage": "coverage rule",
}
SEX = "sex"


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


def common_classes(
    values: Mapping[str, Collection[str]], target: str
) -> tuple[tuple[str, str], list[str]]:
    """Return the two classes and any doubt about them, from each dataset's or model's own."""
    classes = sorted({value for found in values.values() for value in found})
    if len(classes) != 2:
        found = "; ".join(f"{name}: {', '.join(sorted(own)[:6])}" for name, own in values.items())
        raise InputError(
            f"The target {target!r} must have two values, but has {len(classes)} ({found}). "
            f"Choose two with --keep {target}=A {target}=B, spell them alike in every dataset, or "
            "name another column with --target."
        )
    doubts = []
    if sum(map(bool, values.values())) > 1 and all(map(is_number, classes)):
        doubts.append(
            f"{target} is coded {' and '.join(classes)} without Levels in a sidecar. The codes are "
            f"taken to mean the same for {' and '.join(values)}."
        )
    return (classes[0], classes[1]), doubts
