"""The participant level against bare decompression and nilearn's masker, in CPU time on one core.

The runs are simulated, 91 x 109 x 91 and float32. The full benchmark needs 6 GB of scratch space.
"""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from isal import igzip
from threadpoolctl import threadpool_limits

from benchmarks import extraction_data as data
from benchmarks.commands import Usage, run_alone, time_command
from bids_app.atlases import atlas_spaces, load_atlas
from bids_app.features.connectome.denoising import choose_strategy
from bids_app.features.connectome.extraction import denoising_design, run_signals
from bids_app.inputs.bold.search import find_runs
from bids_app.settings import ParticipantSettings


def run(quick: bool = False) -> None:
    volumes, people, crowd, repeats = (60, 2, 200, 1) if quick else (240, 16, 5000, 2)
    steps = ["| Layout | Volumes | Reading alone (s) | Extraction (s) | Ratio |", "|---" * 5 + "|"]
    whole = ["| Whole command | Result |", "|---|---|"]
    with TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = Path(scratch)
        atlas = data.write_atlas(folder)
        step = partial(_step, repeats=repeats)
        for kind, masked in (("unmasked", False), ("masked", True)):
            body = data.write_volumes(folder / "body.gz", volumes, masked)
            image = data.write_image(folder / f"{kind}.nii.gz", body, volumes)
            root = data.link_fmriprep(folder / kind, image, people)
            steps.append(step(f"fMRIPrep, {kind}", root, atlas))
            ours = _command(root, atlas, "--skip-reports").cpu / people
            theirs = _nilearn_seconds(image, atlas)
            whole.append(
                f"| {people} {kind} runs | {ours:.2f} s a run; nilearn's masker alone takes "
                f"{theirs:.2f} s, {theirs / ours:.1f} times as long |"
            )
        paged = _command(root, atlas).cpu / people
        whole.append(
            f"| The masked runs with pages | {paged:.2f} s a run, {paged / ours - 1:+.0%} |"
        )
        whole += [_two_workers(root, atlas, plugin) for plugin in (None, "MultiProc")]

        hcp = folder / "hcp/1" / data.HCP_RUN / "rfMRI_REST1_LR_hp2000_clean.nii.gz"
        long = data.write_image(hcp, body, volumes, 5)
        steps.append(step("HCP", folder / "hcp", atlas))
        dense = data.link_fmriprep(folder / "dense", long, 1)
        steps.append(step("CIFTI (.nii)", dense, data.write_dense(dense, 5 * volumes)))
        for name in ("hcp", "dense"):
            shutil.rmtree(folder / name)

        spm = {"assume_space": data.SPACE, "cleaned": "fix"}
        data.write_image(folder / "spm/1/w.nii.gz", body, volumes)
        data.write_image(
            folder / "spm/1/w.nii", data.write_volumes(folder / "body", volumes, True), volumes
        )
        for name in ("w.nii.gz", "w.nii"):
            label = f"FIX and SPM ({name[1:]})"
            steps.append(
                step(label, folder / "spm", atlas, bold_pattern=f"{{subject}}/{name}", **spm)
            )
        data.write_tissue_maps(folder / "spm/1")
        label, pattern = "FIX and SPM (.nii.gz), own maps", "{subject}/w.nii.gz"
        steps.append(step(label, folder / "spm", atlas, bold_pattern=pattern, **spm))
        shutil.rmtree(folder / "spm")

        longest = data.write_image(folder / "longest.nii.gz", body, volumes, 10)
        for length, file in ((volumes, image), (10 * volumes, longest)):
            root = data.link_fmriprep(folder / f"length{length}", file, 1)
            peak = _command(root, atlas).peak_mb
            whole.append(f"| Peak memory at {length} volumes, page included | {peak:.0f} MB |")
        whole.append(_one_of_many(folder, image, atlas, crowd, repeats))
    print("\n".join([*steps, "", *whole]))


def _step(label: str, root: Path, atlas_file: Path, repeats: int, **options: Any) -> str:
    """Time the confounds, masks and streaming, as for a worker's second run."""
    paths = dict.fromkeys(("bids_dir", "output_dir", "work_dir"), root)
    settings = ParticipantSettings(nprocs=1, mem_mb=1000, **paths, **options)
    (space,) = atlas_spaces(str(atlas_file))
    atlas, bold = load_atlas(str(atlas_file), space), find_runs(settings, [space]).runs[0]
    strategy = choose_strategy("auto", bold.cleaned)

    def work() -> int:
        design = denoising_design(bold, strategy, bold.cleaned)
        return len(run_signals(bold, atlas, design.from_image, 0.5).parcels)

    volumes = work()
    pairs = [(_seconds(partial(_read, bold.image)), _seconds(work)) for _ in range(repeats)]
    reading, ours = map(min, zip(*pairs, strict=True))
    return f"| {label} | {volumes} | {reading:.2f} | {ours:.2f} | {ours / reading:.2f} |"


def _nilearn_seconds(image: Path, atlas: Path) -> float:
    from nilearn.maskers import NiftiLabelsMasker

    return _seconds(partial(NiftiLabelsMasker(atlas, standardize=None).fit_transform, image))


def _one_of_many(folder: Path, image: Path, atlas: Path, crowd: int, repeats: int) -> str:
    roots = [data.link_fmriprep(folder / f"people{size}", image, size) for size in (10, crowd)]
    options = ("--skip-reports", "--participant-label", "7")
    pairs = [[_command(root, atlas, *options).cpu for root in roots] for _ in range(repeats)]
    few, many = map(min, zip(*pairs, strict=True))
    return f"| One person of {crowd} | {many:.2f} s, {many / few:.2f} times one of 10 |"


def _two_workers(root: Path, atlas: Path, plugin: str | None) -> str:
    options = ["--skip-reports", "--nprocs", "2"]
    if plugin:
        (file := root.with_name("plugin.yml")).write_text(f"plugin: {plugin}")
        options += ["--use-plugin", str(file)]
    seconds = _command(root, atlas, *options).wall
    return f"| The masked runs on two cores, {plugin or 'by default'} | {seconds:.1f} s in all |"


def _command(root: Path, atlas: Path, *options: str) -> Usage:
    """Run the whole command afresh. It is its own single worker, unless told otherwise."""
    with TemporaryDirectory() as output:
        return time_command(root, output, "participant", "--atlas", atlas, "--nprocs", 1, *options)


def _read(path: Path) -> None:
    buffer = bytearray(2**22)
    with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        while file.readinto(buffer):
            pass


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


if __name__ == "__main__":
    run_alone(run)
