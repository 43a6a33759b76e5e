"""The jobs that turn BOLD runs into connectomes: one for each run, and a page for each person."""

import glob
import hashlib
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import nibabel as nib
from nipype import Node, Workflow

from bids_app.atlases import Atlas, atlas_spaces, load_atlas, write_atlas
from bids_app.errors import InputError, UsageError
from bids_app.features.connectome.denoising import choose_strategy
from bids_app.features.connectome.quality import quality_files
from bids_app.formats.derivatives import RunFiles, SourceLink
from bids_app.formats.volumes import reading_image
from bids_app.inputs.bold.run import AROMA, BoldRun
from bids_app.inputs.bold.search import find_runs
from bids_app.inputs.bold.series import MAX_VOLUMES, MAX_VOXELS
from bids_app.inputs.origins.origin import claim_output
from bids_app.resources import MB
from bids_app.settings import ParticipantSettings
from bids_app.workflows.participant.connectome.interfaces import RUN_FIELDS, WritePage
from bids_app.workflows.participant.connectome.workflow import init_connectome_wf
from bids_app.workflows.participant.ledger import Entry, work_folder
from bids_app.workflows.participant.runners import Job, Plan
from bids_app.workflows.participant.steps import WRITE_NODE

logger = logging.getLogger(__name__)

_LIBRARIES_MB = 250
_BYTES_PER_VOXEL = 64
_BYTES_PER_SIGNAL_VALUE = 64


def plan(settings: ParticipantSettings) -> Plan:
    """Find the runs, and describe the work without doing any."""
    if settings.scans.feature_pattern:
        raise UsageError(
            "Time series and matrices need no participant level: run group with "
            "--feature-pattern. For images, use --bold-pattern."
        )
    # Regressing motion out of AROMA's output would put back the noise that AROMA removed.
    needs_uncleaned = choose_strategy(settings.denoise, AROMA).motion
    found = find_runs(settings, _spaces(settings), prefer_uncleaned=needs_uncleaned)
    spaces = sorted({run.space for run in found.runs if run.space})
    atlases = {space: load_atlas(settings.atlas, space) for space in spaces}
    checksums = {space: _checksum(atlas) for space, atlas in atlases.items()}
    people = {_person(run.name) for run in found.runs}
    source = claim_output(settings.output_dir, found.source, settings.features, people)
    jobs = [_run_job(run, atlases, checksums, source, settings) for run in found.runs]
    _announce(found.runs, settings)
    superseded = (path for job in jobs for path in job.entry.superseded())
    if replaced := sum(path.match("*_relmat.tsv") for path in superseded):
        logger.warning(
            "Runs with a connectome in another space, which this one will replace: %d. To keep "
            "both, stop now and use another output folder.",
            replaced,
        )
    return Plan(
        source,
        jobs,
        found.unusable,
        prepare=partial(_write_atlases, atlases.values(), settings.output_dir),
        page_jobs=partial(_page_jobs, () if settings.skip_reports else jobs, settings),
    )


def _run_job(
    run: BoldRun,
    atlases: Mapping[str, Atlas],
    checksums: Mapping[str, str],
    source: SourceLink,
    settings: ParticipantSettings,
) -> Job:
    atlas, person = atlases[str(run.space)], _person(run.name)
    files = RunFiles(settings.output_dir, run.name, atlas.space, atlas.name)
    folder = _quality_folder(person, settings)
    quality = None if settings.skip_reports else folder / f"{files.name}.npz.gz"
    strategy = choose_strategy(settings.denoise, run.cleaned)
    # Its results in any space, which the group level would count a second time.
    results = f"{glob.escape(run.name)}_space-*_atlas-{atlas.name}"
    entry = Entry(
        name=run.name,
        settings=settings,
        sources=run.files,
        dataset=source,
        recipe=repr(
            (checksums[atlas.space], strategy, settings.min_coverage, run.cleaned, source.name)
        ),
        outputs=(*files.paths, quality) if quality else files.paths,
        obsoletes=(
            f"{glob.escape(str(files.folder))}/{results}_stat-*",
            f"{glob.escape(str(folder))}/{results}.npz.gz",
            glob.escape(str(settings.output_dir / f"{person}.html")),
        ),
    )
    mem_mb = _memory_mb(run, atlas)
    return Job(entry, partial(_run_workflow, run, atlas.path, quality, settings, mem_mb), mem_mb)


def _run_workflow(
    run: BoldRun,
    atlas: Path,
    quality: Path | None,
    settings: ParticipantSettings,
    mem_mb: int,
    name: str,
) -> Workflow:
    workflow = init_connectome_wf(
        atlas=atlas,
        space=run.space,
        denoise=settings.denoise,
        cleaned=run.cleaned,
        min_coverage=settings.min_coverage,
        output_dir=settings.output_dir,
        mem_gb=mem_mb / 1024,
        name=name,
    )
    files = {key: str(path) for key, field in RUN_FIELDS.items() if (path := getattr(run, field))}
    workflow.get_node("inputnode").inputs.trait_set(source_name=run.name, **files)
    signals = workflow.get_node("signals").inputs
    signals.trait_set(space_is_assumed=run.space_is_assumed, with_anatomy=bool(quality))
    if quality:
        workflow.get_node(WRITE_NODE).inputs.quality_file = quality
    return workflow


def _page_jobs(runs: Sequence[Job], settings: ParticipantSettings) -> list[Job]:
    jobs = []
    for person, mem_mb in {_person(job.entry.name): job.mem_mb for job in runs}.items():
        page = settings.output_dir / f"{person}.html"
        if sources := quality_files(_quality_folder(person, settings)):
            entry = Entry(name=page.name, settings=settings, sources=sources, outputs=(page,))
            jobs.append(Job(entry, partial(_page_workflow, person, settings), mem_mb))
    return jobs


def _page_workflow(person: str, settings: ParticipantSettings, name: str) -> Workflow:
    folder = _quality_folder(person, settings)
    page = WritePage(person=person, quality_dir=folder, output_dir=settings.output_dir)
    workflow = Workflow(name)
    workflow.add_nodes([Node(page, WRITE_NODE, run_without_submitting=True)])
    return workflow


def _quality_folder(person: str, settings: ParticipantSettings) -> Path:
    """Where each of a person's runs keeps what their page shows."""
    return work_folder(settings) / "quality" / person


def _spaces(settings: ParticipantSettings) -> tuple[str, ...]:
    spaces = atlas_spaces(settings.atlas, settings.atlas_space)
    for option, space in (("--space", settings.space), ("--assume-space", settings.assume_space)):
        if space and not any(space in (known, known.partition("+")[0]) for known in spaces):
            raise UsageError(
                f"{option} is {space}, but the atlas is to be had only in {' and '.join(spaces)}. "
                f"Give an --atlas in {space}."
            )
    return (settings.space,) if settings.space in spaces else spaces


def _memory_mb(run: BoldRun, atlas: Atlas) -> int:
    voxels, volumes = 10**6, 1200  # for CIFTI, whose header is slow to read, and for broken files
    if not run.image.name.endswith(".dtseries.nii"):
        try:
            with reading_image(run.image):
                shape = nib.Nifti1Image.from_filename(run.image).shape
            if math.prod(shape[:3]) <= MAX_VOXELS and math.prod(shape[3:]) <= MAX_VOLUMES:
                voxels, volumes = math.prod(shape[:3]), math.prod(shape[3:])
        except InputError:
            pass  # its job will say what is wrong
    parcels = len(atlas.names)
    signals = (volumes + parcels) * parcels * _BYTES_PER_SIGNAL_VALUE
    return _LIBRARIES_MB + (voxels * _BYTES_PER_VOXEL + signals) // MB


def _checksum(atlas: Atlas) -> str:
    table = repr((atlas.indices, atlas.names, atlas.networks)).encode()
    return hashlib.sha256(atlas.path.read_bytes() + table).hexdigest()


def _announce(runs: Sequence[BoldRun], settings: ParticipantSettings) -> None:
    for (space, cleaned), count in Counter((run.space, run.cleaned) for run in runs).items():
        strategy = choose_strategy(settings.denoise, cleaned).name
        history = f", cleaned by {cleaned}" if cleaned else ""
        logger.info("Runs in %s%s: %d. Denoising: %s.", space, history, count, strategy)


def _write_atlases(atlases: Iterable[Atlas], output_dir: Path) -> None:
    for atlas in atlases:
        write_atlas(atlas, output_dir)


def _person(run_name: str) -> str:
    return run_name.partition("_")[0]
