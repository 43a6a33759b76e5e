"""From BIDS_DIR to one image for each run, or to the reason why there is none."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from bids_app.errors import InputError, MissingInput, NothingSelected, UsageError
from bids_app.inputs.bold import fmriprep, hcp, pattern
from bids_app.inputs.bold.run import AROMA, BoldRun, identity
from bids_app.inputs.entities import bids_label
from bids_app.inputs.selection import scan_filter
from bids_app.settings import ParticipantSettings

# Layouts that are known by their names. Each has `find(root, settings)` and `LOOKED_FOR`.
LAYOUTS = (fmriprep, hcp)

_DEPTH = 3  # as far as derivatives/fmriprep-1.4.1/fmriprep
_NOT_SEARCHED = re.compile(r"sub-.*|\d+|\..*|sourcedata|code|work|freesurfer")
_FILES_SAMPLED = 2000
# Files that tell why a folder has no run.
_SIGNS = {
    ("_desc-coreg_boldref.nii.gz", "_desc-hmc_xfm.txt"): (
        "fMRIPrep was run with --level minimal or resampling, which writes no BOLD in a standard "
        "space. Run it again with --level full."
    ),
    (
        "_relmat.tsv",
        "_timeseries.tsv",
        "_matrix.tsv",
        ".1D",
        ".npy",
        ".mat",
        ".pconn.nii",
        ".ptseries.nii",
    ): ("If it holds connectomes or time series already, run the group level on it."),
    ("_bold.nii.gz", "_bold.nii"): "Raw scans must be preprocessed first, for example by fMRIPrep.",
    (".nii.gz", ".nii"): (
        "For other normalised runs, give --bold-pattern and --assume-space. For CAT12's or SPM's "
        "maps, give --features gray-matter."
    ),
}


@dataclass(frozen=True)
class FoundRuns:
    """`source` holds every run. `unusable` says, by the name of a run or person, what is wrong."""

    source: Path
    runs: list[BoldRun]
    unusable: dict[str, InputError]


def find_runs(
    settings: ParticipantSettings, spaces: Sequence[str], prefer_uncleaned: bool = False
) -> FoundRuns:
    """Pick each selected run's image in the first of `spaces` that it has."""
    source, images = _find_images(settings)
    selects = scan_filter(settings.scans)
    by_run = defaultdict(list)
    for image in images:
        if selects(image.entities):
            by_run[identity(image.entities)].append(image)
    if not by_run:
        raise NothingSelected(
            f"No run in {settings.bids_dir} has {selects}. Found: {_summary(images)}. Check "
            "--participant-label, --session-label, --task and --bids-filter-file."
        )
    runs, unusable = [], {}
    for versions in by_run.values():
        try:
            runs.append(_choose(versions, spaces, prefer_uncleaned))
        except InputError as error:
            unusable[min(versions, key=lambda image: image.rank).name] = error
    by_name = defaultdict(list)
    for run in runs:
        by_name[run.name.casefold()].append(run)  # some file systems ignore letter case
    runs = [alike[0] for alike in by_name.values() if len(alike) == 1]
    unusable |= {alike[0].name: _one_name(*alike[:2]) for alike in by_name.values() if alike[1:]}
    if not runs:
        name, first = next(iter(unusable.items()))
        message = f"None of the {len(unusable)} runs can be used. {name}: {first}"
        raise InputError(message, first.exit_code)
    found = {versions[0].entities["subject"] for versions in by_run.values()}
    for label in set(settings.scans.participant_label) - found:
        message = f"No selected run in {settings.bids_dir} is theirs. Check --participant-label."
        unusable[f"sub-{label}"] = NothingSelected(message)
    return FoundRuns(source, runs, unusable)


def _choose(versions: list[BoldRun], spaces: Sequence[str], prefer_uncleaned: bool) -> BoldRun:
    def order(image: BoldRun) -> tuple:
        return prefer_uncleaned and image.cleaned == AROMA, spaces.index(image.space), image.rank

    if elsewhere := [image for image in versions if image.image.parent != versions[0].image.parent]:
        raise _one_name(versions[0], elsewhere[0])
    usable = sorted((image for image in versions if image.space in spaces), key=order)
    if not usable:
        found = sorted({image.space or "native space" for image in versions})
        cohorts = [space for space in found if space.partition("+")[0] in spaces]
        raise InputError(
            f"{versions[0].image} is there only in {' and '.join(found)}, and is needed in "
            f"{' or '.join(spaces)} to fit the atlas. Normalise it to that space (fMRIPrep: "
            "--output-spaces), or give an --atlas and --space that the data have."
            + (
                f" If the atlas is that cohort's, add --atlas-space {cohorts[0]}."
                if cohorts
                else ""
            )
        )
    best = usable[0]
    for other in usable[1:]:
        different = other.entities.get("echo") != best.entities.get("echo")
        # run-1 beside run-01 is harmless. Two echoes, or two matches of a pattern, are not.
        if order(other) == order(best) and (different or not best.rank):
            raise _one_name(best, other)
    return best


def _one_name(first: BoldRun, second: BoldRun) -> InputError:
    return InputError(
        f"{first.image} and {second.image} could each be this run, {first.name}: labels keep only "
        "letters and digits. Rename one, pick one with --bids-filter-file, or tell them apart in "
        "--bold-pattern with {run} or {session}."
    )


def _find_images(settings: ParticipantSettings) -> tuple[Path, list[BoldRun]]:
    given = settings.bids_dir.resolve()
    if not given.is_dir():
        raise MissingInput(f"{given} is not a folder. Check BIDS_DIR.")
    if settings.bold_pattern:
        if images := list(pattern.find(given, settings)):
            return given, images
        raise _nothing_found(given, f"--bold-pattern {settings.bold_pattern}", settings)
    if settings.assume_space:
        raise UsageError(
            "--assume-space needs --bold-pattern: other layouts give their images' space."
        )
    source, searched = given, settings
    if person := _person_around(given):
        label = person.name.removeprefix("sub-")
        source = person.parent
        searched = replace(settings, scans=replace(settings.scans, participant_label=(label,)))
    if images := [run for run in _search(source, searched) if run.image.is_relative_to(given)]:
        return source, images
    raise _nothing_found(given, " and ".join(layout.LOOKED_FOR for layout in LAYOUTS), settings)


def _person_around(folder: Path) -> Path | None:
    if (folder / "MNINonLinear").is_dir():
        if not re.search(r"^sub-|\d{3}", folder.name):
            raise UsageError(
                f"{folder} is one person's folder, but {folder.name!r} is not their id. Give the "
                f"folder above it as BIDS_DIR. In a container, mount theirs as {folder}/ID."
            )
        return folder
    if folder.name == "func":
        folder = folder.parent
    if folder.name.startswith("ses-"):
        folder = folder.parent
    is_person = folder.name.startswith("sub-") and not any(folder.glob("sub-*/"))
    return folder if is_person else None


def _search(top: Path, settings: ParticipantSettings) -> list[BoldRun]:
    """Look in `top`, then level by level below it, until one folder has runs."""
    roots = [top]
    for _ in range(_DEPTH + 1):
        found = {
            root: images
            for root in roots
            if (images := [image for layout in LAYOUTS for image in layout.find(root, settings)])
        }
        # fMRIPost-AROMA's output is used only if it is the folder given, or the only one.
        found = {
            root: images
            for root, images in found.items()
            if any(image.entities.get("desc") != fmriprep.POST_AROMA for image in images)
        } or found
        if len(found) > 1:
            raise UsageError(
                f"{top} holds several preprocessed datasets: {', '.join(map(str, found))}. "
                "Give one of them as BIDS_DIR."
            )
        if found:
            return found.popitem()[1]
        roots = sorted(
            Path(entry)
            for root in roots
            for entry in os.scandir(root)
            if not _NOT_SEARCHED.fullmatch(entry.name)
            and entry.is_dir()
            and os.access(entry, os.R_OK | os.X_OK)
        )
    return []


def _nothing_found(folder: Path, looked_for: str, settings: ParticipantSettings) -> InputError:
    walk = (name for _, _, names in os.walk(folder) for name in names)
    files = list(islice(walk, _FILES_SAMPLED))
    entries = sorted(path.name for path in folder.glob("[!.]*"))
    held = ", ".join(entries[:6]) + (f" and {len(entries) - 6} more" if len(entries) > 6 else "")
    seen = f"Looked for {looked_for}; it holds {held or 'nothing'}."
    labels = settings.scans.participant_label
    if labels and {bids_label(name.removeprefix("sub-")) for name in entries}.isdisjoint(labels):
        return NothingSelected(
            f"{folder} has no preprocessed BOLD run of participant {', '.join(labels)}. {seen} "
            "Check --participant-label and BIDS_DIR."
        )
    hints = (hint for ends, hint in _SIGNS.items() if any(name.endswith(ends) for name in files))
    hint = "Check the pattern." if settings.bold_pattern else next(hints, "Check BIDS_DIR.")
    return MissingInput(f"{folder} has no preprocessed BOLD run. {seen} {hint}")


def _summary(images: list[BoldRun]) -> str:
    values = defaultdict(set)
    for image in images:
        for entity, value in image.entities.items():
            if entity not in ("suffix", "extension"):
                values[entity].add(value)
    return "; ".join(
        f"{entity} {', '.join(sorted(found)[:8])}{' ...' * (len(found) > 8)}"
        for entity, found in values.items()
    )
