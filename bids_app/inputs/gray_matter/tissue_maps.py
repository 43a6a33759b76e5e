"""Gray-matter maps in the output of CAT12, SPM and fMRIPrep, and the TIV in CAT12's reports."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from bids_app.errors import InputError, MissingInput, NothingSelected, UsageError
from bids_app.inputs.entities import bids_label, file_entities
from bids_app.inputs.patterns import FIELDS, feature_files, what_is_there
from bids_app.inputs.selection import scan_filter
from bids_app.settings import ScanSelection

# The preferred kind first. A file's name begins with its kind, except for fMRIPrep's.
KINDS = {
    "mwp1": "CAT12 gray matter, modulated",
    "mwmwp1": "CAT12 gray matter from the longitudinal ageing model, modulated",
    "m0wp1": "CAT12 gray matter, modulated for the non-linear warp only",
    "wp1": "CAT12 gray matter, not modulated",
    "mwc1": "SPM gray matter, modulated",
    "wc1": "SPM gray matter, not modulated",
    "probseg": "fMRIPrep gray-matter probability, not modulated",
}
NAME_PATTERNS = (
    re.compile(rf"(?P<kind>{'|'.join(list(KINDS)[:-1])})(?P<scan>.+)\.nii(\.gz)?"),
    re.compile(
        r"(?P<scan>sub-.+_space-MNI152[A-Za-z0-9]*)(?P<warp>-nonlinear(-modulated)?)?"
        r"(?P<more>(_[a-z]+-[^_]+)*)_(label-GM_probseg|class-GM_probtissue)\.nii(\.gz)?"
    ),
)
KIND_IN_NAME = re.compile(rf"(?:^|[_-])((?:s\d*)?(?:{'|'.join(list(KINDS)[:-1])}))")
OTHER, IMAGES = "other", (".nii", ".nii.gz")
# In BIDS mode, T1Prep gives the maps that CAT12 calls so a name like fMRIPrep's.
T1PREP_KINDS = {"-nonlinear-modulated": "mwp1", "-nonlinear": "wp1"}
# Folders with these names hold data, or are where it is mounted. They name nobody.
NOT_A_PERSON = re.compile(r"data|in(put)?s?|mnt|bids|derivatives|anat|cat(12.*)?|spm.*", re.I)
DEFAULT_SPACE = "MNI152NLin2009cAsym"
SCAN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "run", "echo", "part")
NAMELESS_SCAN = re.compile(r"t1w?|mprage|anat|struct(ural)?|highres", re.IGNORECASE)
SKIPPED_FOLDERS = frozenset({"func", "dwi", "fmap", "surf", "figures", "sourcedata", "work"})
MAX_DEPTH = 6  # derivatives/CAT12/sub-01/ses-1/anat/mri
# The same tag occurs elsewhere in the report, as a rating and as help text.
TIV_TAG = "subjectmeasures/vol_TIV"
MIN_TIV_ML, MAX_TIV_ML = 200, 4000
MAX_REPORT_MB = 16


@dataclass(frozen=True)
class TissueMap:
    """One file. `source` is its scan's entities, such as sub-01_ses-1, whatever its name."""

    path: Path
    kind: str
    scan_name: str  # as the segmenting program knew it
    source: str
    space: str
    resolution: str
    person: str  # as written, before it was reduced to a label


def map_filter(selection: ScanSelection) -> Callable[[Mapping[str, str]], bool]:
    """Select by the filter file's `t1w` entry, in which `desc` is the kind of map."""
    if selection.task:
        raise UsageError("Gray-matter maps have no task. Leave out --task.")
    in_session = scan_filter(selection, "t1w")
    # fMRIPrep merges a person's sessions into one anatomy, which then serves them all.
    merged = scan_filter(selection, "t1w", ignore=("session",))

    def wanted(entities: Mapping[str, str]) -> bool:
        is_merged = "session" not in entities and entities["desc"] == "probseg"
        return (merged if is_merged else in_session)(entities)

    return wanted


def find_tissue_maps(
    root: Path, selection: ScanSelection, space: str | None = None
) -> tuple[list[TissueMap], list[TissueMap]]:
    """Return one map a scan, all of one kind and space, and one for each scan that lacks those."""
    if selection.feature_pattern:
        if not (files := feature_files(root, selection, "t1w")):
            raise MissingInput(
                f"Nothing in {root} matches --feature-pattern. "
                f"{what_is_there(root, IMAGES) or 'Check it.'}"
            )
        return maps_by_pattern(files, space), []
    found = _describe(root, list(_named_files(root, selection)))
    wanted = map_filter(selection)
    maps = [item for item in found if wanted(_entities(item)) and space in (None, item.space)]
    if not maps:
        raise _nothing_found(root, found, selection)
    absent = set(selection.participant_label) - {_entities(item)["subject"] for item in maps}
    if absent:
        raise NothingSelected(
            f"{root} has no gray-matter map for {', '.join(sorted(absent))}. "
            "Check --participant-label."
        )
    by_source = defaultdict(list)
    for item in sorted(maps, key=_preference):
        by_source[item.source.casefold()].append(item)
    best = min(maps, key=_preference)
    chosen: list[TissueMap] = []
    others: list[TissueMap] = []
    for _, (first, *rest) in sorted(by_source.items()):
        if rivals := [item for item in rest if _is_rival(item, first)]:
            raise InputError(
                f"{first.path} and {rivals[0].path} are both maps of {first.source}. Give the "
                "folder of one segmentation, or name the scans as BIDS does (sub-01_ses-1_T1w)."
            )
        (chosen if (first.kind, first.space) == (best.kind, best.space) else others).append(first)
    # Another program's maps of people who have the chosen kind are no fault.
    served = {_entities(item)["subject"] for item in chosen}
    return chosen, [item for item in others if _entities(item)["subject"] not in served]


def maps_by_pattern(files: Mapping[Path, Mapping[str, str]], space: str | None) -> list[TissueMap]:
    """Maps under any name. What it shows of their kind and space counts, as such maps never mix."""
    maps = []
    sources: dict[str, Path] = {}
    for path, entities in files.items():
        shown = KIND_IN_NAME.search(path.name)
        source = "_".join(
            f"{key}-{bids_label(entities[name])}"
            for name, key in FIELDS.items()
            if name in entities
        )
        own_space = file_entities(path.name).get("space") or space or DEFAULT_SPACE
        scan = path.name[shown.end() if shown else 0 :].partition(".")[0]
        maps.append(
            TissueMap(
                path, shown[1] if shown else OTHER, scan, source, own_space, "", entities["subject"]
            )
        )
        if (other := sources.setdefault(source.casefold(), path)) != path:
            raise InputError(
                f"{other} and {path} would both be {source}: labels keep only letters and "
                "digits. Rename one."
            )
        if (maps[-1].kind, own_space) != (maps[0].kind, maps[0].space):
            raise InputError(
                f"{maps[0].path} and {path} differ in their kind or space, and such maps are "
                "never mixed. Narrow --feature-pattern."
            )
    return maps


def describe_kind(kind: str) -> str:
    if kind not in KINDS and (plain := re.sub(r"^s\d*", "", kind)) in KINDS:
        return f"{KINDS[plain]}, smoothed"
    return KINDS.get(kind, "gray matter, of a kind that its name does not give")


def _named_files(root: Path, selection: ScanSelection) -> Iterator[tuple[Path, re.Match[str]]]:
    asked = {f"sub-{label}" for label in selection.participant_label}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        is_deepest = len(Path(folder).relative_to(root).parts) >= MAX_DEPTH
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not (is_deepest or name.startswith(".") or name in SKIPPED_FOLDERS)
            and (not asked or name in asked or not re.fullmatch(r"sub-[A-Za-z0-9]+", name))
        ]
        for name in sorted(names):
            matches = (pattern.fullmatch(name) for pattern in NAME_PATTERNS)
            match = next(filter(None, matches), None)
            if match and not match["scan"].startswith("avg_"):  # the mean of a person's visits
                yield Path(folder, name), match


def _describe(root: Path, files: list[tuple[Path, re.Match[str]]]) -> list[TissueMap]:
    scans = {(path.parent, match["scan"]) for path, match in files}
    with_name, in_folder = Counter(s for _, s in scans), Counter(f for f, _ in scans)
    maps = []
    for path, match in files:
        scan, parts = match["scan"], match.groupdict()
        kind = parts.get("kind") or T1PREP_KINDS.get(parts["warp"], "probseg")
        name = _before_realignment(scan, path.parent) + parts.get("more", "")
        folders = [folder for folder in path.relative_to(root).parts[:-1] if folder != "mri"]
        pairs = dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)", "_".join([*folders, name])))
        if "sub" not in pairs:
            is_nameless = bool(NAMELESS_SCAN.fullmatch(name))
            own_folders = [folder for folder in folders if not NOT_A_PERSON.fullmatch(folder)]
            pairs["sub"] = "" if is_nameless else re.sub(r"(?<=.)[_-]T1w?$", "", name, flags=re.I)
            if (is_nameless or with_name[scan] > 1) and in_folder[path.parent] == 1 and own_folders:
                pairs["sub"] = own_folders[0]
        labels = {key: re.sub(r"[^A-Za-z0-9+]", "", value) for key, value in pairs.items()}
        if not labels["sub"]:
            raise InputError(
                f"{path} does not tell whose map it is. Put sub-<label> in its name, or give the "
                "folder above the person's own as BIDS_DIR."
            )
        source = "_".join(f"{key}-{labels[key]}" for key in SCAN_ENTITIES if labels.get(key))
        space = DEFAULT_SPACE if "kind" in parts else labels["space"]
        maps.append(TissueMap(path, kind, scan, source, space, labels.get("res", ""), pairs["sub"]))
    return maps


def _before_realignment(scan: str, folder: Path) -> str:
    """Take off the r that the longitudinal pipelines put before a scan's name."""
    if prefixed := re.fullmatch(r"[a-z]{1,3}(sub-.+)", scan):
        return prefixed[1]
    # Elsewhere an r may be the name's own, unless the pipeline left its other traces.
    traces = (f"mwmwp1{glob.escape(scan)}.*", "*avg_*")
    if scan.startswith("r") and any(any(folder.glob(trace)) for trace in traces):
        return scan[1:]
    return scan


def _is_rival(item: TissueMap, best: TissueMap) -> bool:
    """Whether a map with the same source is another scan's, rather than another version."""
    same_kind = _preference(item)[:-1] == _preference(best)[:-1]
    is_unpacked_copy = item.path == best.path.with_name(best.path.name + ".gz")
    return item.person != best.person or (same_kind and not is_unpacked_copy)


def _entities(item: TissueMap) -> dict[str, str]:
    return file_entities(f"{item.source}_space-{item.space}_desc-{item.kind}")


def _preference(item: TissueMap) -> tuple[int, bool, str, str, bool]:
    return (
        list(KINDS).index(item.kind),
        item.space != DEFAULT_SPACE,
        item.space,
        item.resolution,
        item.path.suffix == ".gz",
    )


def _nothing_found(root: Path, found: list[TissueMap], selection: ScanSelection) -> InputError:
    if found or selection.participant_label:
        kinds = ", ".join(sorted({f"{item.kind} in {item.space}" for item in found})) or "none"
        return NothingSelected(
            f"No gray-matter map in {root} matches {scan_filter(selection, 't1w')}. "
            f"Found: {kinds}. Check the labels, --space and --bids-filter-file."
        )
    return MissingInput(
        f"{root} has no gray-matter maps. Looked for CAT12's mwp1, m0wp1 and wp1 images, SPM's "
        "mwc1 and wc1, and fMRIPrep's space-MNI152*_label-GM_probseg. Give the folder that "
        f"holds mri/ or the sub-* folders. {what_is_there(root, IMAGES)}".rstrip()
    )


def find_report(tissue_map: Path, scan_name: str) -> Path | None:
    """Look beside the map, and in the `report/` that lies beside its `mri/`."""
    folders = (tissue_map.parent, tissue_map.parent.parent / "report")
    reports = (folder / f"cat_{scan_name}.xml" for folder in folders)
    return next((path for path in reports if path.exists() or path.is_symlink()), None)


def read_tiv(path: Path) -> float:
    """Return the TIV in ml."""
    remedy = "Restore the file, or remove it to go on without this person's TIV."
    try:
        if path.stat().st_size > MAX_REPORT_MB * 2**20:
            raise ValueError(f"it is larger than the limit, {MAX_REPORT_MB} MB")
        text = ElementTree.parse(path).findtext(TIV_TAG)
        if text is None:
            raise ValueError(f"it has no {TIV_TAG}")
        tiv = float(text)
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise InputError(f"{path} cannot be read as CAT12's report ({error}). {remedy}") from error
    if not MIN_TIV_ML <= tiv <= MAX_TIV_ML:
        raise InputError(
            f"{path} gives a TIV of {tiv:g}, where a head has {MIN_TIV_ML} to {MAX_TIV_ML} ml. "
            + remedy
        )
    return tiv
