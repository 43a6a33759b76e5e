"""Paths with {subject} in them, for files in no known layout."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, islice
from pathlib import Path

from bids_app.errors import ExitCode, InputError, UsageError
from bids_app.inputs.phenotypes.values import listing, loose_label, participant_id
from bids_app.inputs.selection import scan_filter
from bids_app.settings import ScanSelection

# What a pattern can name, in the order of a BIDS file name.
FIELDS = {
    "subject": "sub",
    "session": "ses",
    "task": "task",
    "acquisition": "acq",
    "direction": "dir",
    "run": "run",
}
_TOKEN = re.compile(r"(\{[^{}]*\}|\*+)")
FILES_SAMPLED = 20_000
_NO_FEATURES = re.compile(r"_(desc-confounds_\w+|confounds|events|motion|outliers|scans)\.tsv$")
# What a path can say of how a file was made: BIDS entities, and the strategies of ABIDE's download.
_MAKING = [
    re.compile(rf"(?<![^_/]){label}(?=[_./])")
    for label in (r"space-\w+?", r"(?:atlas|seg)-\w+?", r"desc-\w+?", "(?:no)?filt_(?:no)?global")
]


class FilePattern:
    def __init__(self, text: str, option: str, example: str) -> None:
        self._tokens = _TOKEN.split(Path(text).as_posix())
        fields = {token[1:-1] for token in self._tokens[1::2] if token.startswith("{")}
        outside = Path(text).is_absolute() or ".." in Path(text).parts
        if outside or "subject" not in fields or not fields <= FIELDS.keys():
            others = ", ".join(f"{{{field}}}" for field in list(FIELDS)[1:])
            may_be_table = option == "--feature-pattern" and not fields
            raise UsageError(
                f"{option} {text} must be a path inside BIDS_DIR with {{subject}} in it, such "
                f"as '{example}'. It may also hold * and {others}."
                + (" For one table of everyone, add --features table." if may_be_table else "")
            )

    def find(self, root: Path, labels: Sequence[str] = ()) -> Iterator[tuple[Path, re.Match[str]]]:
        """Yield each file with its match on the path below `root`. Only `labels` are looked for."""
        expression = self._expression()
        # A label has lost the punctuation that its folder may have.
        people = [f"*{'*'.join(label)}*" for label in labels] or ["*"]
        for path in sorted({path for one in people for path in root.glob(self._wildcards(one))}):
            relative = path.relative_to(root)
            match = expression.fullmatch(relative.as_posix())
            if match and not any(part.startswith(".") for part in relative.parts):
                yield path, match

    def _expression(self) -> re.Pattern[str]:
        parts = []
        for position, token in enumerate(self._tokens):
            if position % 2 == 0:
                parts.append(re.escape(token))
            elif token.startswith("*"):
                parts.append("[^/]*")
            elif token in self._tokens[:position]:
                parts.append(f"(?P={token[1:-1]})")
            else:
                parts.append(f"(?P<{token[1:-1]}>[^/]+)")
        return re.compile("".join(parts))

    def _wildcards(self, person: str) -> str:
        parts = [
            glob.escape(token) if position % 2 == 0 else person if token == "{subject}" else "*"
            for position, token in enumerate(self._tokens)
        ]
        # Without a wildcard at the end, glob passes over a dangling link.
        return re.sub(r"\*+", "*", "".join(parts) + "*")


def feature_files(root: Path, scans: ScanSelection, query: str) -> dict[Path, dict[str, str]]:
    """Return the selected files of --feature-pattern, one for each scan, with their entities."""
    pattern = FilePattern(str(scans.feature_pattern), "--feature-pattern", "*/{subject}_rois.1D")
    wanted, asked = (
        scan_filter(scans, query, ignore=["subject"]),
        set(map(loose_label, scans.participant_label)),
    )
    explains_task = re.search(r"task-[^_/]*\{", str(scans.feature_pattern))  # as in task-rest{run}
    files = {}
    owners: dict[tuple[str, ...], Path] = {}
    matches = [(path, match) for path, match in pattern.find(root) if not path.is_dir()]
    for path, match in matches:
        if _NO_FEATURES.search(path.name):
            raise UsageError(
                f"--feature-pattern matches {path}, which describes a scan and holds no parcels. "
                "Narrow the pattern, or for images, run the participant level first."
            )
        entities = {
            name: value.removeprefix(f"{FIELDS[name]}-")
            for name, value in match.groupdict().items()
        }
        if (task := re.search(r"(?<![^_])task-([^\W_]+)", path.name)) and not explains_task:
            entities.setdefault("task", task[1])
        if (asked and loose_label(entities["subject"]) not in asked) or not wanted(entities):
            continue
        if (other := owners.setdefault(tuple(entities.values()), path)) != path:
            raise UsageError(
                f"{other} and {path} both match --feature-pattern as {entities['subject']}. "
                "Narrow the pattern to one of them, or tell a person's scans apart with {run} or "
                "{session}."
            )
        files[path] = entities
    if matches and not files:
        raise InputError(
            f"None of the {len(matches)} files that match --feature-pattern in {root} is "
            f"selected ({scan_filter(scans, query)}). Labels and filters apply to the pattern's "
            "fields, such as {session}.",
            ExitCode.NOTHING_SELECTED,
        )
    _require_alike(root, list(files))
    return files


def _require_alike(root: Path, paths: Sequence[Path]) -> None:
    names = [path.relative_to(root).as_posix() for path in paths]
    for label in _MAKING:
        examples = {found[0]: name for name in names if (found := label.search(name))}
        if len(examples) > 1:
            raise UsageError(
                f"In {root}, --feature-pattern matches files that were not made alike, such as "
                f"{' and '.join(list(examples.values())[:2])}. Put one of "
                f"{listing(examples)} in it."
            )


def folder_notes(root: Path, found: Iterable[Path], pattern: str) -> list[str]:
    """Count the folders that a * spans. They can be sites, but also pipelines."""
    has_no_field = ["{" not in part for part in Path(pattern).parts[:-1]]
    folders = {tuple(compress(path.relative_to(root).parts, has_no_field)) for path in found}
    if len(folders) < 2:
        return []
    return [f"Its files are from {len(folders)} folders, and are taken to have been made alike."]


def by_person(
    found: Mapping[Path, Mapping[str, str]],
) -> tuple[dict[str, list[Path]], dict[str, set[str]]]:
    """Return each person's files, and their sessions."""
    files = defaultdict(list)
    visits: dict[str, set[str]] = defaultdict(set)
    for path, entities in found.items():
        person = participant_id(entities["subject"])
        files[person].append(path)
        visits[person].update(filter(None, [entities.get("session")]))
    return dict(files), dict(visits)


def what_is_there(root: Path, endings: Sequence[str]) -> str:
    """Describe the most common kind of file with one of these endings, and a pattern for it."""
    walk = (
        Path(folder, name).relative_to(root) for folder, _, names in os.walk(root) for name in names
    )
    kinds = defaultdict(list)
    for path in islice(walk, FILES_SAMPLED):
        is_other = _NO_FEATURES.search(path.name) or any(p.startswith(".") for p in path.parts)
        if path.name.lower().endswith(tuple(endings)) and not is_other:
            # The folders without digits, and what follows the name's longest number.
            folders = tuple(re.sub(r".*\d.*", "", part) for part in path.parts[:-1])
            number = max(re.findall(r"\d+", path.name), key=len, default="/")
            ending = path.name.split(number, 1)[-1]
            kinds[folders, ending].append(path)
    paths = max(kinds.values(), key=len) if kinds else []
    paths.sort()
    if len(paths) < 2:
        return ""
    found = f"It has {len(paths)} files such as {paths[0].as_posix()}"
    pattern = _common_pattern(paths)
    return f"{found}, which --feature-pattern '{pattern}' would read." if pattern else f"{found}."


def _common_pattern(paths: Sequence[Path]) -> str | None:
    parts: list[str] = []
    for names in zip(*(path.parts for path in paths), strict=True):
        if len(set(names)) == 1:
            parts.append(names[0])
            continue
        start = re.sub(r"\d+$", "", _common_start(names))
        end = re.sub(r"^\d+", "", _common_start([name[::-1] for name in names])[::-1])
        middles = [name[len(start) : len(name) - len(end)] for name in names]
        field = "*"
        if "{subject}" not in "".join(parts) and len(set(middles)) == len(paths):
            last = {middle.rpartition("_")[2] for middle in middles if "_" in middle}
            start = (
                start
                if re.search(r"[-_]$", start)
                else start[: max(start.rfind("_"), start.rfind("-")) + 1]
            )
            field = "*_{subject}" if len(last) == len(paths) else "{subject}"
        parts.append(start + field + end)
    return "/".join(parts) if "{subject}" in "".join(parts) else None


def _common_start(names: Sequence[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071  (letter by letter, as is wanted here)
