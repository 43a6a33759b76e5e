"""The participant level for gray matter: one job a map."""

import glob
import logging
from functools import partial
from pathlib import Path

from nipype import Workflow

from bids_app.errors import InputError, MissingInput, UsageError
from bids_app.formats.derivatives import SourceLink
from bids_app.formats.gray_matter_maps import map_path, sidecar_path
from bids_app.inputs.gray_matter.tissue_maps import (
    TissueMap,
    describe_kind,
    find_report,
    find_tissue_maps,
)
from bids_app.inputs.origins.origin import claim_output
from bids_app.settings import ParticipantSettings
from bids_app.workflows.participant.gray_matter.workflow import init_gray_matter_wf
from bids_app.workflows.participant.ledger import Entry
from bids_app.workflows.participant.runners import Job, Plan
from bids_app.workflows.participant.steps import WRITE_NODE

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
    return Plan(source, jobs, {item.source: _unlike(item, maps[0]) for item in unlike})


def _reslicing_job(
    item: TissueMap, report: Path | None, source: SourceLink, settings: ParticipantSettings
) -> Job:
    output = map_path(settings.output_dir, item.source, item.space, item.kind)
    page = settings.output_dir / f"{item.source}_desc-{item.kind}.html"
    pages = () if settings.skip_reports else (page,)
    entry = Entry(
        name=f"{item.source}_space-{item.space}_desc-{item.kind}",
        settings=settings,
        sources=(item.path, report) if report else (item.path,),
        dataset=source,
        recipe=source.name,
        outputs=(output, sidecar_path(output), *pages),
        obsoletes=(glob.escape(str(page)),),
    )
    return Job(entry, partial(_map_workflow, item, report, settings.output_dir, *pages))


def _map_workflow(
    item: TissueMap, report: Path | None, output_dir: Path, page: Path | None = None, *, name: str
) -> Workflow:
    workflow = init_gray_matter_wf(
        kind=item.kind, space=item.space, output_dir=output_dir, name=name
    )
    inputs = workflow.get_node("inputnode").inputs
    inputs.trait_set(map_file=str(item.path), source_name=item.source)
    if report:
        inputs.report_file = str(report)
    if page:
        workflow.get_node(WRITE_NODE).inputs.page_file = page
    return workflow


def _unlike(item: TissueMap, usual: TissueMap) -> InputError:
    return MissingInput(
        f"{item.path} is {item.kind} in {item.space}, but other people have {usual.kind} in "
        f"{usual.space}, and such maps are never mixed. Make that map for this person too, or "
        f'choose with --space or --bids-filter-file, as in {{"t1w": {{"desc": "{item.kind}"}}}}.'
    )
