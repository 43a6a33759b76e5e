"""The datasets of a group analysis, from the options and the --study file."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from bids_app.cli.study_file import KEYS, Entry, read_study, split_pairs
from bids_app.errors import MissingInput, UsageError
from bids_app.inputs.phenotypes.sex import checked_coding
from bids_app.settings import Dataset, Inclusion, PhenotypeSettings, ScanSelection


def datasets_from_options(options: argparse.Namespace) -> tuple[Dataset, ...]:
    """Options hold for every dataset, unless its table in the --study file has its own value."""
    entries = read_study(options.study) if options.study else {}
    for name, path in split_pairs(options.datasets or [], "--datasets", "NAME=PATH"):
        if name in entries:
            raise UsageError(
                f"Two datasets are named {name}. Give each its own name in --datasets."
            )
        entries[name] = {"path": Path(path).expanduser()}
    own = _place_own_dataset(entries, options)
    _assign_phenotypes(entries, own, options.phenotypes or [])
    if options.sex_coding and sum("sex_coding" not in entry for entry in entries.values()) > 1:
        raise UsageError(
            "--sex-coding would apply to several datasets, but 1 is male in one and female in the "
            "next. Give each dataset its own sex_coding in a --study file."
        )
    shared = _shared_values(options)
    datasets = tuple(
        _dataset({"name": name, "sample": name} | shared | entry) for name, entry in entries.items()
    )
    _check_pooling(datasets)
    return datasets


def one_dataset(options: argparse.Namespace) -> Dataset:
    """The dataset of a study that has no folders."""
    name = options.dataset_name or "dataset"
    return _dataset({"name": name, "sample": name, "folders": ()} | _shared_values(options))


def _place_own_dataset(entries: dict[str, Entry], options: argparse.Namespace) -> str:
    """Give every entry its folders, add BIDS_DIR's dataset if unlisted, and return its name."""
    output_dir, bids_dir = options.output_dir.resolve(), options.bids_dir.resolve()
    own = options.dataset_name or bids_dir.name or "dataset"
    paths = {name: entry["path"].resolve() for name, entry in entries.items() if "path" in entry}
    pathless = [name for name in entries if name not in paths]
    if len(pathless) > 1 or (pathless and pathless[0].casefold() != own.casefold()):
        name = next((name for name in pathless if name != own), own)
        raise UsageError(
            f"In {options.study}, [{name}] has no path. Only BIDS_DIR's own dataset, which is "
            f"named {own} (see --dataset-name), can do without."
        )
    for name, path in paths.items():
        if not path.is_dir():
            raise MissingInput(
                f"The dataset {name} should be in {path}, which is not a folder. Correct its path."
            )
    unclaimed = [folder for folder in (output_dir, bids_dir) if folder not in paths.values()]
    listed = pathless or [name for name, path in paths.items() if path in (output_dir, bids_dir)]
    for name, path in paths.items():
        is_own = name in listed and not pathless
        folders = [f for f in (output_dir, bids_dir) if f == path or f in unclaimed]
        entries[name]["folders"] = tuple(dict.fromkeys(folders)) if is_own else (path,)
    if pathless:
        entries[pathless[0]]["folders"] = (output_dir, bids_dir)
    if listed:
        return listed[0]
    if own in entries and not options.study:
        raise UsageError(
            f"BIDS_DIR's own dataset is named {own} too. Rename it with --dataset-name."
        )
    # With a --study file, or above the listed datasets, BIDS_DIR may only fill its place.
    optional = bool(options.study) or any(bids_dir in path.parents for path in paths.values())
    entries.setdefault(own, {"folders": (output_dir, bids_dir), "optional": optional})
    return own


def _assign_phenotypes(entries: Mapping[str, Entry], own: str, given: Sequence[str]) -> None:
    tables: dict[str, list[Path]] = {}
    for text in given:
        name, named, file = text.partition("=")
        if not named or (name not in entries and Path(text).exists()):
            name, file = own, text
        if name not in entries:
            raise UsageError(
                f"--phenotypes {text}: no dataset is named {name}. They are {', '.join(entries)}."
            )
        tables.setdefault(name, []).append(Path(file).expanduser())
    for name, paths in tables.items():
        entries[name].update(phenotypes=tuple(paths), optional=False)


def _shared_values(options: argparse.Namespace) -> Entry:
    own_only = ("path", "sample", "external", "phenotypes")
    given = {key: getattr(options, key) for key in KEYS if key not in own_only}
    values = {key: value for key, value in given.items() if value is not None}
    for key in values.keys() & {"keep", "drop", "sex_coding", "class_names"}:
        values[key] = KEYS[key](values[key], "--" + key.replace("_", "-"))
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}


def _dataset(values: Entry) -> Dataset:
    def part(kind: Any) -> dict[str, Any]:
        return {f.name: values[f.name] for f in fields(kind) if f.name in values}

    checked_coding(values.get("sex_coding", {}))
    return Dataset(
        **part(Dataset),
        scans=ScanSelection(**part(ScanSelection)),
        table=PhenotypeSettings(**part(PhenotypeSettings)),
        inclusion=Inclusion(**part(Inclusion)),
    )


def _check_pooling(datasets: Sequence[Dataset]) -> None:
    first: dict[str, Dataset] = {}
    for dataset in datasets:
        other = first.setdefault(dataset.sample.casefold(), dataset)
        if other.external != dataset.external and not (other.optional or dataset.optional):
            raise UsageError(
                f"{other.name} and {dataset.name} are pooled as {dataset.sample}, but only one is "
                "external. Set external = true for both, or for neither."
            )
