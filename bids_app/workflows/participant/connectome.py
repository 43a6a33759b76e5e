"""The jobs that turn BOLD runs into connectomes: one for each run, and a page for each person."""

import glob
import hashlib
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from bids_app.atlases import Atlas, atlas_spaces, load_atlas, write_atlas
from bids_app.errors import InputError, UsageError
from bids_app.features.connectome.denoising import Strategy, choose_strategy
from bids_app.features.connectome.extraction import Extraction, extract
from bids_app.features.connectome.quality import load_quality, save_quality
from bids_app.formats.derivatives import RunFiles, SourceLink, write_run
from bids_app.formats.volumes import reading_image
from bids_app.inputs.bold.run import AROMA, BoldRun
from bids_app.inputs.bold.search import find_runs
from bids_app.inputs.bold.series import MAX_VOLUMES, MAX_VOXELS
from bids_app.inputs.origins.origin import claim_output
from bids_app.resources import MB
from bids_app.settings import ParticipantSettings
from bids_app.workflows.participant.jobs import Job, Ledger, Plan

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
    settings = replace(settings, output_dir=settings.output_dir.resolve())
    # Regressing motion out of AROMA's output would put back the noise that AROMA removed.
    needs_uncleaned = choose_strategy(settings.denoise, AROMA).motion
    found = find_runs(settings, _spaces(settings), prefer_uncleaned=needs_uncleaned)
    spaces = sorted({run.space for run in found.runs if run.space})
    atlases = {space: load_atlas(settings.atlas, space) for space in spaces}
    checksums = {space: _checksum(atlas) for space, atlas in atlases.items()}
    people = {_person(run.name) for run in found.runs}
    source = claim_output(settings.output_dir, found.source, settings.features, people)
    pages = _Pages(settings)
    jobs, by_person = [], defaultdict(list)
    for run in found.runs:
        space = str(run.space)
        jobs.append(_run_job(run, atlases[space], checksums[space], source, settings, pages))
        by_person[_person(run.name)].append(jobs[-1])
    for name, error in found.unusable.items():
        jobs.append(Job(name=name, work=partial(_fail, error), mem_mb=1))
        if _person(name) in by_person:
            by_person[_person(name)].append(jobs[-1])
    if not settings.skip_reports:
        jobs += [pages.job(person, runs) for person, runs in by_person.items()]
    _announce(found.runs, settings)
    return Plan(source, jobs, partial(_write_atlases, atlases.values(), settings.output_dir))


class _Pages:
    """Where people's pages go, and where each run keeps what its page shows."""

    def __init__(self, settings: ParticipantSettings) -> None:
        self.output_dir = settings.output_dir
        self.kept = Ledger.of(settings).folder / "quality"

    def page(self, person: str) -> Path:
        return self.output_dir / f"{person}.html"

    def folder(self, person: str) -> Path:
        return self.kept / person

    def job(self, person: str, runs: Sequence[Job]) -> Job:
        folder, page = self.folder(person), self.page(person)
        # Also the runs of other sessions or tasks, which an earlier command extracted.
        planned = {path for job in runs for path in job.outputs if path.parent == folder}
        return Job(
            name=page.name,
            work=partial(_write_page, page, person, folder),
            sources=tuple(sorted(planned.union(folder.glob("sub-*.npz.gz")))),
            outputs=(page,),
            after=tuple(job.name for job in runs),
            mem_mb=max(job.mem_mb for job in runs),
        )


def _run_job(
    run: BoldRun,
    atlas: Atlas,
    checksum: str,
    source: SourceLink,
    settings: ParticipantSettings,
    pages: _Pages,
) -> Job:
    files = RunFiles(settings.output_dir, run.name, atlas.space, atlas.name)
    strategy = choose_strategy(settings.denoise, run.cleaned)
    folder = pages.folder(_person(run.name))
    quality = None if settings.skip_reports else folder / f"{files.name}.npz.gz"
    return Job(
        name=run.name,
        work=partial(
            _extract_run, run, atlas, strategy, settings.min_coverage, source, files, quality
        ),
        sources=run.files,
        recipe=repr((files, checksum, strategy, settings.min_coverage, run.cleaned, source.name)),
        outputs=(*files.paths, quality) if quality else files.paths,
        obsoletes=_other_results(run.name, atlas.name, settings, pages),
        mem_mb=_memory_mb(run, atlas),
    )


def _extract_run(
    run: BoldRun,
    atlas: Atlas,
    strategy: Strategy,
    min_coverage: float,
    source: SourceLink,
    files: RunFiles,
    quality_file: Path | None,
) -> None:
    # Taken first, in case a file changes while it is read.
    sources = source.describe(
        [path for path in run.files if path.suffix != ".json" and path.exists()]
    )
    extraction = extract(run, atlas, strategy, min_coverage, mean_image=bool(quality_file))
    quality = extraction.quality
    write_run(
        files,
        atlas.names,
        timeseries=quality.denoised,
        connectome=quality.connectome,
        coverage=quality.coverage,
        metadata=sources | _metadata(run, extraction),
    )
    if quality_file:
        save_quality(quality_file, replace(quality, name=files.name))


def _metadata(run: BoldRun, extraction: Extraction) -> dict[str, Any]:
    quality = extraction.quality
    steps = quality.framewise_displacement
    known = np.empty(0) if steps is None else steps[np.isfinite(steps)]
    timing = {"RepetitionTime": quality.repetition_time} if quality.repetition_time else {}
    return {
        "PriorCleaning": run.cleaned,
        "Denoising": quality.strategy,
        "Regressors": extraction.regressors,
        "NumberOfVolumes": int(quality.kept.sum()),
        "DroppedVolumes": np.flatnonzero(~quality.kept).tolist(),
        "MeanFramewiseDisplacement": float(known.mean()) if len(known) else None,
        "MinimumCoverage": quality.min_coverage,
        **timing,
    }


def _write_page(page: Path, person: str, folder: Path) -> None:
    if runs := [load_quality(path) for path in sorted(folder.glob("sub-*.npz.gz"))]:
        from bids_app.reports.participant import write_participant_report

        write_participant_report(page, person, runs)


def _other_results(
    name: str, atlas: str, settings: ParticipantSettings, pages: _Pages
) -> tuple[str, ...]:
    """Match a run's results in any space, which the group level would count a second time."""
    person = _person(name)
    results = f"{glob.escape(name)}_space-*_atlas-{atlas}"
    folder = RunFiles(settings.output_dir, name, "", atlas).folder
    return (
        f"{glob.escape(str(folder))}/{results}_stat-*",
        f"{glob.escape(str(pages.folder(person)))}/{results}.npz.gz",
        glob.escape(str(pages.page(person))),
    )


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


def _fail(error: InputError) -> None:
    raise error
