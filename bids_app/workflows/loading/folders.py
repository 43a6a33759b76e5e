"""From users' folders and tables to the Cohort that a group analysis starts from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_app.atlases.identity import UNNAMED, only_numbered, parcel_positions
from bids_app.errors import InputError, UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.inputs.connectomes.source import check_scales
from bids_app.inputs.phenotypes.dataset_people import describe_people
from bids_app.inputs.phenotypes.files import is_simulated
from bids_app.inputs.phenotypes.measures import MEASURES
from bids_app.inputs.sources.rows import MB_PER_WORKER, Reader, read_rows
from bids_app.inputs.sources.search import find_features
from bids_app.inputs.sources.source import FeatureSource, PersonFeatures
from bids_app.inputs.tables.columns import in_order_of
from bids_app.learning.saving import ModelDescription
from bids_app.progress import progress
from bids_app.resources import LIBRARY_BYTES, MB, release, resident_bytes
from bids_app.settings import GroupSettings
from bids_app.study.cohort.comparability import differences_in_making
from bids_app.study.study import Study
from bids_app.workflows.execution.memory import feature_store
from bids_app.workflows.loading.assembly import assemble, describe_dataset, row_digest
from bids_app.workflows.loading.census import THE_MODEL, Census, table_columns


def load_study(settings: GroupSettings, model: ModelDescription | None = None) -> Study:
    """Find everyone, decide who is included, and read their features into one array.

    Whatever the tables alone can show to be wrong fails before any features are read. For a saved
    `model`, people need no labels, and their parcels are put in the model's order.
    """
    sources = _find_sources(settings)
    if model and not settings.atlas:
        sources = {name: _on_atlas_of(model.space, source) for name, source in sources.items()}
    space = _common_space(sources, model)
    tables = {
        dataset.name: describe_people(
            dataset, sources[dataset.name], table_columns(settings), labels_required=not model
        )
        for dataset in settings.datasets
        if dataset.name in sources
    }
    census = Census(settings, tables, model)
    _refuse_borrowed_table(census, sources)
    # A table may have more columns than a saved model takes.
    width = len(space.columns) or next(iter(sources.values())).n_features
    features = feature_store((int((census.people["reason"] == "").sum()), width), settings)
    failures = _read_features(features, census, sources, space, settings)
    datasets = [_describe(census, name, source) for name, source in sources.items()]
    # Ids and family ids hold within one folder, even if two datasets take different scans from it.
    homes = {name: str(source.folder.resolve()) for name, source in sources.items()}
    cohort = assemble(census, features, space, datasets, homes, failures)
    making = {THE_MODEL: model.making} if model else {}
    making |= {dataset["name"]: dataset for dataset in datasets}
    cohort.warnings.extend(differences_in_making(making))
    if len(making) > 1 and any(
        source.space.name == UNNAMED and source.space.numbered for source in sources.values()
    ):
        cohort.warnings.append(
            "Nothing says which atlas the numbered parcels are from. They are taken to be "
            "the same, in the same order, for all."
        )
    return Study(cohort, census.settings)


def _find_sources(settings: GroupSettings) -> dict[str, FeatureSource]:
    """Return each dataset's features, the training datasets first and otherwise by name."""
    sources: dict[str, FeatureSource] = {}
    selections: dict[str, object] = {}
    for dataset in sorted(settings.datasets, key=lambda dataset: dataset.optional):
        source = find_features(dataset, settings)
        if source is None:
            continue
        same = [name for name in sources if sources[name].folder.samefile(source.folder)]
        if same and dataset.optional:
            continue
        selection = (dataset.scans, dataset.inclusion, dataset.table.phenotypes)
        if twice := [name for name in same if selections[name] == selection]:
            raise UsageError(
                f"The datasets {twice[0]} and {dataset.name} are both {source.folder}. Drop one."
            )
        sources[dataset.name], selections[dataset.name] = source, selection
    tested_only = {
        dataset.name
        for dataset in settings.datasets
        if dataset.external or {dataset.name, dataset.sample}.intersection(settings.external)
    }
    return {name: sources[name] for name in sorted(sources, key=lambda n: (n in tested_only, n))}


def _on_atlas_of(trained: FeatureSpace, source: FeatureSource) -> FeatureSource:
    """Give files without an atlas of their own the model's, as the training run's --atlas would."""
    own = source.space
    if own.image is not None or own.name not in (UNNAMED, trained.name) or not own.parcels:
        return source
    if not only_numbered(own.parcels):
        fits = own.name == UNNAMED and parcel_positions(own.parcels, trained.parcels) is not None
        return replace(source, space=replace(own, name=trained.name)) if fits else source
    if len(own.parcels) != len(trained.parcels) or not source.read:
        return source
    in_order = sorted(own.parcels, key=lambda name: int(re.sub(r"\D", "", name) or 0))
    read = partial(_read_as, source.read, replace(own, parcels=tuple(in_order)))
    keeps_numbers = set(own.parcels) == set(trained.parcels)
    assumed = ["Its parcels are only numbered, and are taken to be the model's, in its order."] * (
        own.name == UNNAMED
    )
    return replace(
        source,
        space=trained,
        read=source.read if keeps_numbers else read,
        notes=[*source.notes, *assumed],
    )


def _read_as(
    read: Reader, own: FeatureSpace, paths: Sequence[Path], _: FeatureSpace
) -> PersonFeatures:
    return read(paths, own)


def _refuse_borrowed_table(census: Census, sources: Mapping[str, FeatureSource]) -> None:
    """Outputs made in containers can all link to one path, such as /data."""
    owners = {
        table.resolve(): name
        for name, dataset in census.datasets.items()
        if dataset.table.phenotypes
        for table in (
            *dataset.table.phenotypes,
            *(folder / "participants.tsv" for folder in dataset.folders),
        )
    }
    for name, table in census.tables.items():
        if table.tables and not census.datasets[name].table.phenotypes:
            owner = owners.setdefault(table.tables[0].resolve(), name)
            if not sources[owner].folder.samefile(sources[name].folder):
                raise UsageError(
                    f"The datasets {owner} and {name} both lead to {table.tables[0]}, which "
                    "may describe only one. Name each one's table: --phenotypes NAME=FILE."
                )


def _common_space(
    sources: Mapping[str, FeatureSource], model: ModelDescription | None
) -> FeatureSpace:
    """Return the model's space, or the first that can be drawn, if all have the same features."""
    first = min(sources, key=lambda name: sources[name].space.image is None)
    for name, source in sources.items():
        if unlike := sources[first].space.difference(source.space):
            raise InputError(
                f"The datasets {first} ({sources[first].folder}) and {name} ({source.folder}) "
                f"cannot be compared: {unlike}. Compute the features of both in the same way, "
                "or choose among several atlases with --atlas."
            )
    if model:
        own = sources[first].space
        model.check(replace(own, columns=tuple(in_order_of(model.space, list(own.columns)))))
    return model.space if model else sources[first].space


def _read_features(
    features: np.ndarray,
    census: Census,
    sources: Mapping[str, FeatureSource],
    space: FeatureSpace,
    settings: GroupSettings,
) -> list[str]:
    """Fill `features`, add what the files say to the census, and return the failures."""
    people = census.people
    wanted = people[people["reason"] == ""]
    owners = list(zip(wanted["dataset"], wanted["participant_id"], strict=True))
    spare_mb = settings.mem_mb - (resident_bytes(features) + LIBRARY_BYTES) // MB
    workers = max(1, min(settings.nprocs, spare_mb // MB_PER_WORKER))
    cache = settings.work_dir / "features"
    results = read_rows([(sources[name], id_) for name, id_ in owners], space, cache, workers)
    records, failures = {}, {}
    with progress("Reading features", len(owners)) as advance:
        for row, result, cached in results:
            if isinstance(result, InputError):
                features[row] = np.nan
                failures[row] = result
            else:
                features[row] = result.values
                digest = row_digest(features[row])
                records[wanted.index[row]] = vars(result) | {
                    "values": None,
                    "row": row,
                    "digest": digest,
                }
            release(features)
            advance(reused=cached)
    columns = ["row", "digest", "missing_fraction", "constant_parcels", "scales", *MEASURES]
    read = pd.DataFrame.from_dict(records, "index").reindex(people.index, columns=columns)
    for name in MEASURES:
        people[name] = read[name].astype(float).fillna(people[name])
    people[["missing_fraction", "constant_parcels"]] = read[
        ["missing_fraction", "constant_parcels"]
    ]
    people["row"] = read["row"].fillna(-1).astype(int)
    people["digest"] = read["digest"].astype(object).fillna("")
    for row in failures:
        people.loc[wanted.index[row], "reason"] = "unreadable features"
    for name, source in sources.items():
        scales = read["scales"][people["dataset"] == name].dropna().rename(people["participant_id"])
        errors = [failures[row] for row in sorted(failures) if owners[row][0] == name]
        census.notes += [f"{name}: {note}" for note in check_scales(source.folder, scales, errors)]
    return [
        "{1} of {0} is left out. {2}".format(*owners[row], failures[row])
        for row in sorted(failures)
    ]


def _describe(census: Census, name: str, source: FeatureSource) -> dict[str, Any]:
    simulated = is_simulated([source.folder, *source.origin.datasets])
    own = {"path": str(source.folder), **source.description, "simulated": simulated}
    return describe_dataset(census, name) | own
