"""fMRIPrep's output, from 1.0 on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bids_app.inputs.bold.run import AROMA, FIX, BoldRun, identity
from bids_app.inputs.entities import Entities, file_entities, full_space
from bids_app.inputs.selection import person_folders
from bids_app.settings import ParticipantSettings

LOOKED_FOR = "fMRIPrep's sub-*/[ses-*/]func/*_space-*_desc-preproc_bold.nii.gz"

_VOLUMES = (".nii.gz", ".nii")
_DENSE = ".dtseries.nii"
POST_AROMA = "nonaggrDenoised"  # by fMRIPost-AROMA, whose folder has none of fMRIPrep's confounds
_AROMA = ("smoothAROMAnonaggr", POST_AROMA)
# The names of 1.0 and 1.1, and what they became.
_OLD_ENDINGS = {
    r"_bold(_space-[^_]+)?_preproc\.": r"\1_desc-preproc_bold.",
    r"_bold(_space-[^_]+)?_variant-([^_]+)_preproc\.": r"\1_desc-\2_bold.",
    r"_bold(_space-[^_]+)?_brainmask\.": r"\1_desc-brain_mask.",
    r"_bold_confounds\.": "_desc-confounds_regressors.",
}

_File = tuple[Path, Entities]


def find(root: Path, settings: ParticipantSettings) -> Iterator[BoldRun]:
    """Yield every preprocessed BOLD image of the people asked for."""
    # pybids reads the names. Its index would cost each job a walk over everyone, and a database.
    for person in person_folders(root, settings.scans):
        for folder in sorted([*person.glob("func"), *person.glob("ses-*/func")]):
            runs = defaultdict(list)
            for path in sorted(folder.glob("sub-*")):
                if path.name.endswith((*_VOLUMES, ".tsv")):
                    entities = file_entities(modern_name(path.name))
                    runs[identity(entities)].append((path, entities))
            for files in runs.values():
                for path, entities in files:
                    if _is_bold(entities):
                        yield _describe(path, entities, files, person, settings)


def modern_name(name: str) -> str:
    """Return a file's name as today's fMRIPrep would give it."""
    for old, new in _OLD_ENDINGS.items():
        name = re.sub(old, new, name)
    return name


def run_name(image: Path) -> str:
    """Return the entities that a run's results are named by.

    >>> run_name(Path("sub-01_task-rest_space-T1w_desc-preproc_bold.nii.gz"))
    'sub-01_task-rest'
    """
    ending = r"_(?:space-|res-|den-|desc-|bold\.)|(?:\.dtseries)?\.nii"
    return re.split(ending, modern_name(image.name))[0]


def _is_bold(entities: Entities) -> bool:
    if entities.get("suffix") != "bold" or entities.get("part", "mag") != "mag":
        return False
    if entities["extension"] == _DENSE:
        return entities.get("desc", "preproc") == "preproc"
    return entities["extension"] in _VOLUMES and entities.get("desc") in ("preproc", *_AROMA)


def _describe(
    path: Path, entities: Entities, files: list[_File], person: Path, settings: ParticipantSettings
) -> BoldRun:
    name = run_name(path)
    is_aroma = entities.get("desc") in _AROMA
    same_grid = [
        file
        for file in files
        if all(file[1].get(key) == entities.get(key) for key in ("space", "cohort", "res"))
    ]
    confounds = _closest(entities, files, "confounds", ("timeseries", "regressors"))
    is_apart = entities.get("desc") == POST_AROMA
    if confounds is None and settings.denoise != "none" and not (settings.cleaned or is_apart):
        confounds = path.with_name(f"{name}_desc-confounds_timeseries.tsv")  # named as missing
    tissues = {
        tissue: _tissue_map(person, path.parent.parent, full_space(entities), label)
        for tissue, label in (("white_matter", "WM"), ("csf", "CSF"))
        if settings.cleaned
    }
    return BoldRun(
        image=path,
        name=name,
        entities=entities,
        rank=(
            "echo" in entities,
            is_aroma,
            {"2": 0, None: 1}.get(entities.get("res"), 2),
            entities.get("den") != "91k",
        ),
        cleaned=FIX if settings.cleaned else AROMA if is_aroma else None,
        mask=_closest(entities, same_grid, "brain", ("mask",)),
        confounds=confounds,
        white_matter=tissues.get("white_matter"),
        csf=tissues.get("csf"),
    )


def _closest(
    bold: Entities, files: list[_File], desc: str, suffixes: tuple[str, ...]
) -> Path | None:
    """Among a run's files of one kind, pick the one that shares most entities with the image."""
    candidates = [
        (-len(bold.items() & entities.items()), suffixes.index(entities["suffix"]), path)
        for path, entities in files
        if entities.get("desc") == desc and entities.get("suffix") in suffixes
    ]
    return min(candidates)[-1] if candidates else None


def _tissue_map(person: Path, session: Path, space: str | None, label: str) -> Path | None:
    endings = (f"*label-{label}_probseg.nii*", f"*class-{label}_probtissue.nii*")
    for folder in (session / "anat", person / "anat", *sorted(person.glob("ses-*/anat"))):
        for path in sorted(path for ending in endings for path in folder.glob(ending)):
            if full_space(file_entities(path.name)) == space:
                return path
    return None
