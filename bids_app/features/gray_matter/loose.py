"""The group level can also read maps as they lie, and reslice them itself."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bids_app.features.gray_matter.reslicing import checked_map, reslice
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.gray_matter_maps import GRID_AFFINE, GRID_SHAPE
from bids_app.formats.volumes import read_volume
from bids_app.inputs.gray_matter.source import find_gray_matter, map_source
from bids_app.inputs.gray_matter.tissue_maps import find_report, maps_by_pattern, read_tiv
from bids_app.inputs.origins.origin import Origin
from bids_app.inputs.patterns import by_person, feature_files, folder_notes
from bids_app.inputs.phenotypes.values import participant_id
from bids_app.inputs.sources.source import FeatureSource, PersonFeatures
from bids_app.settings import GroupSettings, ScanSelection


def find_maps(
    folder: Path, origin: Origin, scans: ScanSelection, settings: GroupSettings
) -> FeatureSource | None:
    if (
        extracted := find_gray_matter(folder, origin, scans, settings)
    ) or not scans.feature_pattern:
        return extracted
    if not (found := feature_files(folder, scans, "t1w")):
        return None
    maps, (files, visits) = maps_by_pattern(found, settings.space), by_person(found)
    for item in maps:
        if report := find_report(item.path, item.scan_name):
            files[participant_id(item.person)].append(report)
    return replace(
        map_source(folder, origin, maps[0].kind, maps[0].space, files),
        read=_read_person,
        visits=visits,
        notes=folder_notes(folder, found, scans.feature_pattern),
    )


def _read_person(paths: Sequence[Path], space: FeatureSpace) -> PersonFeatures:
    tivs = [read_tiv(path) for path in paths if path.suffix == ".xml"]
    images = [path for path in paths if path.suffix != ".xml"]
    maps = [
        reslice(checked_map(values, affine, str(path)), affine, GRID_SHAPE, GRID_AFFINE)
        for path, (values, affine) in zip(images, map(read_volume, images), strict=True)
    ]
    return PersonFeatures(
        values=np.mean(maps, axis=0)[np.asarray(space.image, bool)],
        tiv=float(np.mean(tivs)) if tivs else np.nan,
    )
