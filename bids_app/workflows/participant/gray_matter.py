"""The participant level for gray matter: one job a map."""

import glob
import logging
import math
from functools import partial
from pathlib import Path

from bids_app.atlases.template import brain_mask
from bids_app.errors import MissingInput, UsageError
from bids_app.features.gray_matter.reslicing import checked_map, reslice
from bids_app.formats.derivatives import SourceLink
from bids_app.formats.gray_matter_maps import (
    GRID_AFFINE,
    GRID_SHAPE,
    map_path,
    sidecar_path,
    write_map,
)
from bids_app.formats.volumes import read_volume
from bids_app.inputs.gray_matter.tissue_maps import (
    TissueMap,
    describe_kind,
    find_report,
    find_tissue_maps,
    read_tiv,
)
from bids_app.inputs.origins.origin import claim_output
from bids_app.settings import ParticipantSettings
from bids_app.workflows.participant.jobs import Job, Plan

logger = logging.getLogger(__name__)


def plan(settings: ParticipantSettings) -> Plan:
    if settings.bold_pattern:
        raise UsageError("--bold-pattern cannot select gray-matter maps. Use --feature-pattern.")
    given = settings.bids_dir.resolve()
    root = given.parent if given.name == "mri" else given  # CAT12's reports lie beside mri/
    maps, unlike = find_tissue_maps(given, settings.scans, settings.space or settings.assume_space)
    kind = maps[0].kind
    logger.info("Found %d maps of the kind %s (%s).", len(maps), kind, describe_kind(kind))
    reports = {item: find_report(item.path, item.scan_name) for item in maps}
    if unreported := [item for item in maps if not reports[item]]:
        logger.warning(
            "%d of %d maps, such as %s, have no CAT12 report (cat_*.xml), so their TIV is unknown.",
            *(len(unreported), len(maps), unreported[0].path.name),
        )
    people = {item.source.partition("_")[0] for item in maps}
    source = claim_output(settings.output_dir, root, settings.features, people)
    jobs = [_reslicing_job(item, reports[item], source, settings) for item in maps]
    jobs += [Job(name=item.source, work=partial(_refuse, item, maps[0])) for item in unlike]
    return Plan(source, jobs)


def _reslicing_job(
    item: TissueMap, report: Path | None, source: SourceLink, settings: ParticipantSettings
) -> Job:
    output = map_path(settings.output_dir, item.source, item.space, item.kind)
    page = settings.output_dir / f"{item.source}_desc-{item.kind}.html"
    pages = () if settings.skip_reports else (page,)
    sources = (item.path, report) if report else (item.path,)
    return Job(
        name=f"{item.source}_space-{item.space}_desc-{item.kind}",
        work=partial(_reslice_map, item, report, source, output, *pages),
        sources=sources,
        recipe=source.name,
        outputs=(output, sidecar_path(output), *pages),
        obsoletes=(glob.escape(str(page)),),
    )


def _reslice_map(
    item: TissueMap, report: Path | None, source: SourceLink, output: Path, page: Path | None = None
) -> None:
    tiv = read_tiv(report) if report else math.nan
    sources = source.describe([path for path in (item.path, report) if path and path.exists()])
    values, affine = read_volume(item.path)
    resliced = reslice(checked_map(values, affine, str(item.path)), affine, GRID_SHAPE, GRID_AFFINE)
    metadata = {
        "Description": describe_kind(item.kind),
        "MapKind": item.kind,
        **sources,
        "SourceShape": values.shape,
    }
    write_map(output, resliced, tiv, metadata)
    if page:
        from bids_app.reports.participant import write_map_report

        write_map_report(
            page,
            title=item.source.replace("_", " "),
            description=describe_kind(item.kind),
            values=resliced,
            mask=brain_mask(),
            affine=GRID_AFFINE,
            tiv=tiv,
        )


def _refuse(item: TissueMap, usual: TissueMap) -> None:
    raise MissingInput(
        f"{item.path} is {item.kind} in {item.space}, but other people have {usual.kind} in "
        f"{usual.space}, and such maps are never mixed. Make that map for this person too, or "
        f'choose with --space or --bids-filter-file, as in {{"t1w": {{"desc": "{item.kind}"}}}}.'
    )
