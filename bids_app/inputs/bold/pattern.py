"""Images whose names say nothing, such as FIX's after SPM normalised them: --bold-pattern."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bids_app.errors import UsageError
from bids_app.inputs.bold.run import FIX, BoldRun
from bids_app.inputs.entities import bids_label, file_entities, full_space
from bids_app.inputs.patterns import FIELDS, FilePattern
from bids_app.settings import ParticipantSettings


def find(root: Path, settings: ParticipantSettings) -> Iterator[BoldRun]:
    """Yield the images that match the pattern, for the people asked for."""
    example = "{subject}/wfiltered_func_data_clean.nii"
    pattern = FilePattern(settings.bold_pattern or "", "--bold-pattern", example)
    matches = list(pattern.find(root, settings.scans.participant_label))
    runs_in = Counter(path.parent for path, _ in matches)
    for path, match in matches:
        folders = _own_folders(root, path.relative_to(root), match)
        is_alone = path.parent in folders and runs_in[path.parent] == 1
        yield _describe(path, match.groupdict(), folders, _motion(path, is_alone), settings)


def _own_folders(root: Path, relative: Path, match: re.Match[str]) -> list[Path]:
    """List the folders from the image's up to the person's. Those above are shared by all."""
    folders = relative.parents[:-1]
    return [root / folder for folder in folders if len(str(folder)) >= match.end("subject")]


def _describe(
    path: Path,
    fields: dict[str, str],
    folders: list[Path],
    motion: Path | None,
    settings: ParticipantSettings,
) -> BoldRun:
    named = file_entities(path.name)
    task = settings.scans.task[0] if len(settings.scans.task) == 1 else "rest"
    values = {"task": task} | named | fields
    name = "_".join(
        f"{key}-{bids_label(values[field].removeprefix(f'{key}-'))}"
        for field, key in FIELDS.items()
        if field in values
    )
    space = full_space(named) or settings.assume_space
    if space is None:
        raise UsageError(
            f"The name of {path} does not give its space. If it is normalised, say to what, for "
            "example with --assume-space MNI152NLin6Asym."
        )
    # FIX itself writes this file, in native space. SPM puts a w before the name.
    is_native = path.name.startswith("filtered_func_data_clean.")
    white_matter, csf = (_only(folders, f"wc{n}*.nii*", f"anat/wc{n}*.nii*") for n in (2, 3))
    return BoldRun(
        image=path,
        name=name,
        entities=file_entities(name) | ({} if is_native else {"space": space}),
        space_is_assumed="space" not in named,
        cleaned=FIX if settings.cleaned else None,
        motion=motion,
        white_matter=white_matter,
        csf=csf,
    )


def _motion(image: Path, is_alone: bool) -> Path | None:
    """Take SPM's file of the image's name or, for the only run of a folder, its only such file."""
    stem, folder = image.name.partition(".")[0], image.parent
    # SPM puts rp_ before a scan's name, and a letter for each later step.
    for start in range(len(stem.partition("_")[0])):
        splits_number = start > 0 and stem[start - 1 : start + 1].isdigit()
        if (own := folder / f"rp_{stem[start:]}.txt").exists() and not splits_number:
            return own
    if not is_alone:
        return None
    fsl, spm = "prefiltered_func_data_mcf.par", _only([folder], "rp_*.txt")
    if spm and _differs_in_number(stem, spm.stem.removeprefix("rp_")):
        return None
    return spm or _only([folder], f"mc/{fsl}", fsl)


def _differs_in_number(image: str, scan: str) -> bool:
    """Whether an image is made from a scan that is named like this one, but is another run."""
    unnumbered = [re.sub(r"\d+", "0", name) for name in (image, scan)]
    return unnumbered[0].endswith(unnumbered[1]) and not image.endswith(scan)


def _only(folders: list[Path], *patterns: str) -> Path | None:
    """Return the nearest match, unless there are several: which is the run's is then unknown."""
    for folder in folders:
        if found := [path for pattern in patterns for path in folder.glob(pattern)]:
            return found[0] if len(found) == 1 else None
    return None
