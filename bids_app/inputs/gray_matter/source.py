"""The participant level's gray-matter maps, as the group level's features."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.atlases.template import brain_mask
from bids_app.errors import InputError, NothingSelected
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.files import read_json_object
from bids_app.formats.gray_matter_maps import GRID_AFFINE, MAP_PATTERN, read_map, sidecar_path
from bids_app.inputs.entities import Entities, file_entities
from bids_app.inputs.gray_matter.tissue_maps import describe_kind, map_filter
from bids_app.inputs.origins.origin import Origin
from bids_app.inputs.phenotypes.values import listing
from bids_app.inputs.selection import person_folders
from bids_app.inputs.sources.source import FeatureSource, PersonFeatures
from bids_app.settings import GroupSettings, ScanSelection

# Scans of one person that differ in these are not averaged.
PROTOCOL_ENTITIES = ("acquisition", "ceagent", "reconstruction", "echo", "part")


def find_gray_matter(
    folder: Path, origin: Origin, scans: ScanSelection, settings: GroupSettings
) -> FeatureSource | None:
    """Return the maps in a participant level's output, or None if it has none."""
    found = {
        path: file_entities(path.name)
        for person in person_folders(folder, scans)
        for anat in ("anat", "ses-*/anat")
        for path in sorted(person.glob(f"{anat}/{MAP_PATTERN}"))
    }
    if not found:
        return None
    wanted = map_filter(scans)
    maps = {
        path: entities
        for path, entities in found.items()
        if wanted(entities) and settings.space in (None, entities["space"])
    }
    if not maps:
        raise NothingSelected(
            f"None of the {len(found)} gray-matter maps in {folder} is selected. "
            "Check --session-label, --space and --bids-filter-file."
        )
    maps = {path: maps[path] for path in maps if origin.is_current(path, _sidecar(path))}
    if not maps:
        return None
    kind, template = _common_value(maps, "desc"), _common_value(maps, "space")
    files = defaultdict(list)
    for path, entities in maps.items():
        files[f"sub-{entities['subject']}"].append(path)
    for paths in files.values():
        for entity in PROTOCOL_ENTITIES:
            _common_value({path: maps[path] for path in paths}, entity)
    acquisitions = sorted({entities.get("acquisition", "unnamed") for entities in maps.values()})
    mixed = f"The people in {folder.name} differ in acquisition: {', '.join(acquisitions)}."
    source = map_source(folder, origin, kind, template, dict(files))
    return replace(source, read=_read_person, notes=[mixed] if len(acquisitions) > 1 else [])


def map_source(
    folder: Path, origin: Origin, kind: str, template: str, files: Mapping[str, Sequence[Path]]
) -> FeatureSource:
    mask = brain_mask()
    return FeatureSource(
        folder=folder,
        origin=origin,
        space=FeatureSpace(
            kind="gray-matter", name=kind, template=template, image=mask, affine=GRID_AFFINE
        ),
        n_features=int(mask.sum()),
        files=files,
        description={"map": kind, "map_description": describe_kind(kind), "space": template},
    )


def _sidecar(path: Path) -> dict[str, Any]:
    with suppress(InputError, OSError):  # reported when the person is read
        return read_json_object(sidecar_path(path))
    return {}


def _read_person(paths: Sequence[Path], space: FeatureSpace) -> PersonFeatures:
    """Average a person's scans."""
    maps, tivs = zip(*map(read_map, paths), strict=True)
    known = [tiv for tiv in tivs if not np.isnan(tiv)]
    inside = np.asarray(space.image, bool)
    return PersonFeatures(
        values=np.mean([values[inside] for values in maps], axis=0),
        tiv=float(np.mean(known)) if known else np.nan,
    )


def _common_value(maps: dict[Path, Entities], entity: str) -> str:
    examples = {entities.get(entity, ""): path for path, entities in maps.items()}
    (value, path), *others = sorted(examples.items(), reverse=True)
    if others:
        what = "kind" if entity == "desc" else entity
        raise InputError(
            f"{path} and {others[0][1]} differ in their {what}, and such maps are never mixed. "
            f"Choose one of {listing(examples)} with --bids-filter-file, as in "
            f'{{"t1w": {{"{entity}": "{value}"}}}}.'
        )
    return value
