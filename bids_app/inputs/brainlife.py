"""The files that BrainLife's config.json names, linked into a folder that we can read."""

import filecmp
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_app.errors import InputError, MissingInput
from bids_app.formats.files import read_json_object, write_json
from bids_app.inputs.entities import bids_label

Config = Mapping[str, Any]

# In the order of a BIDS name, each with its spellings in an input's `meta`.
ENTITIES = {
    "sub": ("subject",),
    "ses": ("session",),
    "task": ("task", "TaskName"),
    "acq": ("acq", "acquisition"),
    "dir": ("dir", "direction"),
    "run": ("run",),
    "space": ("space",),
}
RUN_KEYS = ("bold", "mask", "regressors", "assume_space")


@dataclass(frozen=True)
class Input:
    """One file, and what its entry in `_inputs` says of it."""

    path: Path
    entities: dict[str, str]


def input_paths(config: Config, key: str) -> list[Path]:
    """Read a key that holds one path or a list of them."""
    given = config.get(key) or []
    paths = [Path(str(item)).absolute() for item in (given if isinstance(given, list) else [given])]
    for path in paths:
        if not path.exists():
            raise MissingInput(f"{path} does not exist. Check {key!r} in config.json.")
    return paths


def stage_runs(config: Config, folder: Path) -> None:
    """Lay out `bold`, `mask` and `regressors` under fMRIPrep's names."""
    runs = _inputs(config, "bold")
    masks, tables = (_one_for_each(runs, config, key) for key in ("mask", "regressors"))
    subjects: dict[str, str] = {}
    for run, mask, table in zip(runs, masks, tables, strict=True):
        labels = _labels(run, config)
        subject = run.entities["sub"]
        if subjects.setdefault(labels["sub"], subject) != subject:
            raise InputError(
                f"The subjects {subjects[labels['sub']]!r} and {subject!r} would both be "
                f"sub-{labels['sub']}, as a BIDS label has only letters and digits. Rename one."
            )
        pairs = [f"{key}-{label}" for key, label in labels.items()]
        func = folder.joinpath(*pairs[: 1 + ("ses" in labels)], "func")
        name, in_space = "_".join(pairs[:-1]), "_".join(pairs)
        if any(func.glob(f"{in_space}_desc-preproc_bold.*")):
            raise InputError(
                f"{run.path} is the second run that would be {name}. Give each its own `run` in "
                "its metadata."
            )
        _link(func / f"{in_space}_desc-preproc_bold{_extension(run.path)}", run.path)
        if mask:
            _link(func / f"{in_space}_desc-brain_mask{_extension(mask)}", mask)
        if table:
            _link(func / f"{name}_desc-confounds_timeseries.tsv", table)
            if (sidecar := table.with_suffix(".json")).exists():
                _link(func / f"{name}_desc-confounds_timeseries.json", sidecar)


def stage_derivatives(config: Config, folder: Path) -> None:
    """Join the outputs of participant tasks, of which BrainLife runs one for each person."""
    for output in input_paths(config, "derivatives"):
        if not any(output.glob("sub-*/")):
            raise MissingInput(
                f"{output} has no sub-* folder. Give 'derivatives' the `output` folders of "
                "participant tasks."
            )
        description = read_json_object(output / "dataset_description.json")
        # The link is to one task's scans, among which the others' are not.
        description.pop("DatasetLinks", None)
        write_json(folder / "dataset_description.json", description)
        patterns = ("atlas-*", "tpl-*/*", "sub-*/**/*.*")
        for path in sorted(path for pattern in patterns for path in output.glob(pattern)):
            link = folder / path.relative_to(output)
            if not link.exists():
                _link(link, path)
            # Each task's JSON files name its own sources.
            elif path.suffix != ".json" and not filecmp.cmp(link, path, shallow=False):
                raise InputError(
                    f"{link.readlink()} and {path} have one name but differ. Choose outputs that "
                    "were made with one atlas, and only one of each run."
                )


def _inputs(config: Config, key: str) -> list[Input]:
    """The n-th path of a key belongs to the n-th entry of `_inputs` that lists that key."""
    paths, entries = input_paths(config, key), _entries(config, key) or _entries(config, "bold")
    if paths and len(paths) != len(entries):
        raise InputError(
            f"config.json has {len(paths)} paths for {key!r}, and {len(entries)} entries for them "
            f'in _inputs. Each needs one like {{"keys": ["{key}"], "meta": {{"subject": "01"}}}}.'
        )
    return [Input(path, _entities(entry)) for path, entry in zip(paths, entries, strict=False)]


def _entries(config: Config, key: str) -> list[Config]:
    entries = config.get("_inputs") or []
    return [entry for entry in entries if key in (entry.get("keys") or [entry.get("id", "bold")])]


def _entities(entry: Config) -> dict[str, str]:
    meta, entities = entry.get("meta") or {}, {}
    for tag in [*entry.get("datatype_tags", ()), *entry.get("tags", ())]:
        if space := re.match(r"(?:space-|(?=MNI152))([A-Za-z0-9]+)", tag):
            entities["space"] = space[1]
    for key, spellings in ENTITIES.items():
        if values := [str(meta[name]) for name in spellings if meta.get(name) not in (None, "")]:
            entities[key] = values[0].removeprefix(f"{key}-")
    return entities


def _one_for_each(runs: list[Input], config: Config, key: str) -> list[Path | None]:
    """Pair by metadata: the user picks each list on its own, in any order."""
    unused = _inputs(config, key)
    if not unused:
        return [None] * len(runs)
    paired: list[Path | None] = []
    for run in runs:
        fitting = [item for item in unused if _agree(run.entities, item.entities)]
        if len(fitting) != 1:
            described = ", ".join(f"{name} {label}" for name, label in run.entities.items())
            raise InputError(
                f"{len(fitting)} files of {key!r} in config.json fit {run.path} ({described}). "
                "Give it exactly one, with the same subject, session, task and run in its metadata."
            )
        unused.remove(fitting[0])
        paired.append(fitting[0].path)
    return paired


def _agree(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    compared = {"sub"} | (first.keys() & second.keys())
    return all(first.get(key) == second.get(key) for key in compared)


def _labels(run: Input, config: Config) -> dict[str, str]:
    entities = {"task": "unknown", "space": str(config.get("assume_space") or ""), **run.entities}
    labels = {key: label for key in ENTITIES if (label := bids_label(entities.get(key, "")))}
    if "sub" not in labels:
        raise InputError(f"{run.path} has no subject in config.json. Set one in its metadata.")
    if "space" not in labels:
        raise InputError(
            f"The space of {run.path} is unknown. Tag it, as with space-MNI152NLin6Asym, or set "
            "'assume_space' in config.json."
        )
    return labels


def _extension(image: Path) -> str:
    return ".nii.gz" if image.suffix == ".gz" else ".nii"


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
