"""Connectomes at the group level: our own, XCP-D's and giga_connectome's."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bids_app.atlases import (
    DEFAULT_ATLAS,
    Atlas,
    atlas_name,
    label_volume,
    networks_from_names,
    written_atlas,
)
from bids_app.atlases.found import atlas_for_drawing, atlas_of_pipeline
from bids_app.atlases.identity import UNNAMED, only_numbered, parcel_positions
from bids_app.errors import InputError, UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.numbers import read_numbers
from bids_app.inputs.connectomes import sidecars
from bids_app.inputs.connectomes.loose import has_parcels_in_rows, read_loose
from bids_app.inputs.connectomes.runs import RunTable, choose_tables, is_series, is_shrunk
from bids_app.inputs.connectomes.tables import (
    BeyondCorrelations,
    Correlations,
    Scale,
    as_matrix,
    correlate_series,
)
from bids_app.inputs.origins.origin import Origin
from bids_app.inputs.patterns import by_person, feature_files, folder_notes
from bids_app.inputs.phenotypes.values import listing
from bids_app.inputs.sources.source import FeatureSource, PersonFeatures
from bids_app.settings import GroupSettings, ScanSelection

logger = logging.getLogger(__name__)

HEADERS_COMPARED = 7
LARGEST_R = 1 - 1e-7  # keeps Fisher's z finite


def find_connectomes(
    folder: Path, origin: Origin, scans: ScanSelection, settings: GroupSettings
) -> FeatureSource | None:
    if scans.feature_pattern:
        return _find_loose(folder, origin, scans, settings)
    tables = choose_tables(folder, origin, scans, settings)
    if not tables:
        return None
    files, name, description = defaultdict(list), tables[0].atlas, _describe(tables)
    for table in tables:
        files[table.person].append(table.path)
    header = _usual_header([table.path for table in tables], _read_run)
    atlas = _atlas_to_draw(folder, name, settings) or atlas_of_pipeline(
        folder, name, description["space"], header
    )
    notes = [
        f"Runs that differ in {entity} ({description[entity]}) are used together."
        for entity in ("task", "acquisition", "space")
        if ", " in (description[entity] or "")
    ]
    source = _source(folder, origin, name, header, atlas, dict(files), _read_run)
    return replace(source, description=description, notes=notes)


def _find_loose(
    folder: Path, origin: Origin, scans: ScanSelection, settings: GroupSettings
) -> FeatureSource | None:
    if not (found := feature_files(folder, scans, "bold")):
        return None
    tasks = sorted({entities["task"] for entities in found.values() if "task" in entities})
    if len(tasks) > 1 and not scans.task:
        raise UsageError(
            f"{folder} has the tasks {listing(tasks)}. Choose one with --task, or name "
            "several there to combine them."
        )
    count = int(settings.atlas) if settings.atlas and settings.atlas.isdecimal() else None
    atlas = (
        atlas_for_drawing(settings.atlas, settings.atlas_space)
        if settings.atlas and not count
        else None
    )
    in_rows = has_parcels_in_rows(
        list(found), len(atlas.names) if atlas else count or settings.model_atlas[1]
    )
    read = partial(read_loose, in_rows=in_rows)
    header = _usual_header(list(found), read)
    if count and count != len(header):
        raise UsageError(
            f"The files in {folder} have {len(header)} parcels, not {count}. Check --atlas."
        )
    logger.info("%s: %d files of %d parcels match the pattern.", folder, len(found), len(header))
    files, visits = by_person(found)
    source = _source(folder, origin, atlas.name if atlas else UNNAMED, header, atlas, files, read)
    return replace(
        source,
        visits=visits,
        notes=folder_notes(folder, found, str(scans.feature_pattern)),
        description={"atlas": source.space.name, "task": ", ".join(tasks) or None},
    )


def _source(
    folder: Path,
    origin: Origin,
    name: str,
    header: tuple[str, ...],
    atlas: Atlas | None,
    files: Mapping[str, Sequence[Path]],
    read_run: Callable[[Path], Correlations],
) -> FeatureSource:
    if (
        atlas
        and only_numbered(atlas.names)
        and not only_numbered(header)
        and len(header) == len(atlas.names)
    ):
        # The atlas had no table.
        atlas = replace(atlas, names=header, networks=networks_from_names(header))
    names = _names_for_numbers(header, atlas) if atlas else {}
    parcels = tuple(names.get(column, column) for column in header)
    if atlas and parcel_positions(parcels, atlas.names) is None:
        raise InputError(
            f"{atlas.path} is not the atlas of {folder}. It has {len(atlas.names)} parcels "
            f"({listing(atlas.names, 2)}), and the connectomes have {len(header)} "
            f"({listing(header, 2)}). Give --atlas the image and table that they were made with."
        )
    return FeatureSource(
        folder=folder,
        origin=origin,
        space=connectome_space(name, parcels, atlas, only_numbered(header)),
        n_features=len(parcels) * (len(parcels) - 1) // 2,
        files=files,
        read=partial(read_connectome, names=names, read_run=read_run),
    )


def read_connectome(
    paths: Sequence[Path],
    space: FeatureSpace,
    names: Mapping[str, str],
    read_run: Callable[[Path], Correlations],
) -> PersonFeatures:
    """Combine a person's runs by their Fisher-z mean, weighted by volumes where all are known."""
    edges, volumes, fd, scales = [], [], [], set()
    present = np.zeros(len(space.parcels), bool)
    constant = present.copy()
    for path in paths:
        run, metadata = read_run(path), sidecars.run_metadata(path)
        order = parcel_positions(tuple(names.get(p, p) for p in run.parcels), space.parcels)
        if order is None:
            raise InputError(
                f"{path} has other parcels ({len(run.parcels)}) than the rest of the study "
                f"({len(space.parcels)}). Compute it again with the same atlas and all its parcels."
            )
        matrix = run.matrix
        if order != sorted(order):
            matrix = matrix.take(order, axis=0).take(order, axis=1)
        edges.append(matrix[~np.tri(len(matrix), dtype=bool)])
        present |= ~np.isnan(matrix).all(axis=0)
        constant |= run.constant[order]
        volumes.append(
            1 if len(paths) == 1 else run.volumes or sidecars.count_volumes(path, metadata)
        )
        scales.add(run.scale)
        fd.append(sidecars.mean_fd(path, metadata))
    weights = np.array(volumes if all(volumes) else [1] * len(paths), float)
    values = edges[0]
    if len(edges) > 1:
        values = np.tanh(_weighted_mean(np.arctanh(np.clip(edges, -LARGEST_R, LARGEST_R)), weights))
    return PersonFeatures(
        values=values,
        missing_fraction=float(np.mean(~present)),
        constant_parcels=int(constant.sum()),
        scales="".join(sorted(scales)),
        mean_fd=float(_weighted_mean(np.array(fd), weights)),
    )


def check_scales(
    folder: Path, scales: Mapping[str, str], failures: Sequence[InputError]
) -> list[str]:
    """Refuse a dataset that mixes r with Fisher's z, or else return what was made of its values.

    `scales` are by person. A z matrix whose values all lie under 1 would pass for an r matrix.
    """
    examples = {scale: person for person, found in scales.items() for scale in found}
    beyond = [error for error in failures if isinstance(error, BeyondCorrelations)]
    if len(beyond) > 1 or (beyond and Scale.EITHER in examples):
        raise InputError(
            f"The matrices in {folder} look like Fisher's z: {len(beyond)} have values beyond 1, "
            f"and the rest may be z too. {beyond[0]}"
        )
    if Scale.Z in examples and len(examples) > 1:
        other = next(person for scale, person in examples.items() if scale != Scale.Z)
        raise InputError(
            f"In {folder}, {examples[Scale.Z]} has Fisher's z, but {other} seems to have Pearson's "
            "r, so they were not made alike. Compute them all in one way."
        )
    if Scale.EITHER in examples and Scale.R in examples:
        raise InputError(
            f"In {folder}, the matrix of {examples[Scale.EITHER]} has a blank diagonal and could "
            f"hold Fisher's z, but {examples[Scale.R]} has Pearson's r, so they were not made "
            "alike. Save them all as r, with ones on the diagonal."
        )
    notes = {
        Scale.Z: "Its matrices hold Fisher's z, which was converted to r.",
        Scale.EITHER: "Matrices with a blank diagonal and no value beyond 1 are taken to hold r.",
    }
    return [note for scale, note in notes.items() if scale in examples]


def _read_run(path: Path) -> Correlations:
    if is_shrunk(path):
        raise InputError(
            f"{path} holds correlations that were shrunk by an amount that follows the scan's "
            "length. Put the run's _timeseries.tsv beside it, and they are computed from that."
        )
    if is_series(path):
        return correlate_series(read_numbers(path), path, sidecars.retained_volumes(path))
    return as_matrix(read_numbers(path), path)


def _weighted_mean(runs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average over the runs (first axis) that have a value."""
    with np.errstate(invalid="ignore"):
        return weights @ np.nan_to_num(runs) / (weights @ ~np.isnan(runs))


def _usual_header(
    paths: Sequence[Path], read_run: Callable[[Path], Correlations]
) -> tuple[str, ...]:
    """Let several files vote, so that one odd file does not make all the others look wrong."""
    votes: Counter[tuple[str, ...]] = Counter()
    errors = []
    for path in paths:
        try:
            votes[read_run(path).parcels] += 1
        except InputError as error:
            errors.append(error)
        if votes.total() == HEADERS_COMPARED or (len(errors) >= 100 and not votes):
            break
    if not votes:
        message = f"None of the {len(errors)} connectomes tried can be used. {errors[0]}"
        raise InputError(message, errors[0].exit_code)
    return max(votes, key=lambda header: (votes[header], len(header)))


def _atlas_to_draw(folder: Path, name: str, settings: GroupSettings) -> Atlas | None:
    asked = settings.atlas
    written = written_atlas(folder, name)
    is_image = asked is not None and (asked == DEFAULT_ATLAS or Path(asked).is_file())
    if not is_image or (written and atlas_name(asked) == name):
        return written
    return atlas_for_drawing(str(asked), settings.atlas_space)


def _names_for_numbers(header: tuple[str, ...], atlas: Atlas) -> dict[str, str]:
    """Name columns that are headed by the atlas's indices, or by their positions."""
    if set(header) != set(atlas.names) and len(header) == len(atlas.names):
        for numbers in (atlas.indices, range(len(header)), range(1, len(header) + 1)):
            if set(header) == set(map(str, numbers)):
                return dict(zip(map(str, numbers), atlas.names, strict=True))
    return {}


def connectome_space(
    name: str, parcels: tuple[str, ...], atlas: Atlas | None, numbered: bool
) -> FeatureSpace:
    image, affine = (label_volume(atlas) if atlas else None) or (None, None)
    return FeatureSpace(
        kind="connectome",
        name=name,
        parcels=atlas.names if atlas else parcels,
        networks=atlas.networks if atlas else networks_from_names(parcels),
        template=atlas.space if atlas else None,
        numbered=numbered,
        image=image,
        affine=affine,
    )


def _describe(tables: Sequence[RunTable]) -> dict[str, str | None]:
    stated = {key: {table.making[key] for table in tables} for key in tables[0].making}
    joined = {
        key: ", ".join(sorted(filter(None, values))) or None for key, values in stated.items()
    }
    return joined | {"atlas": tables[0].atlas}
