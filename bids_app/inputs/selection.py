"""Which scans were asked for: labels and --bids-filter-file, applied to a file's entities.

These are pybids' queries, but not through a BIDSLayout. Its index is six times as slow as our
search, and cannot hold HCP's files, a pattern's or fMRIPrep's old names, which they also select.
"""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from bids_app.errors import MissingInput, UsageError
from bids_app.inputs.entities import known_entities, unpadded
from bids_app.settings import ScanSelection

# A filter file written for fMRIPrep can name its input so. That selects what we read anyway.
_IMPLIED = {
    "bold": {"datatype": {"func"}, "suffix": {"bold"}, "extension": {".nii", ".nii.gz"}},
    "t1w": {"datatype": {"anat"}, "suffix": {"T1w"}, "extension": {".nii", ".nii.gz"}},
}
_ANY = "*"
# fMRIPrep also takes pybids' queries as text.
_QUERIES: dict[str, list[str | None]] = {
    "Query.NONE": [None],
    "Query.ANY": [_ANY],
    "Query.REQUIRED": [_ANY],
    "Query.OPTIONAL": [None, _ANY],
}

_Rule = tuple[str, frozenset[str | None]]


@dataclass(frozen=True)
class ScanFilter:
    """Call it with a file's entities. Each rule is an entity and its values; None is absence."""

    rules: tuple[_Rule, ...]

    def __call__(self, entities: Mapping[str, object]) -> bool:
        return all(
            (unpadded(entity, entities[entity]) in values or _ANY in values)
            if entity in entities
            else None in values
            for entity, values in self.rules
        )

    def __str__(self) -> str:
        rules = [
            f"{entity} {' or '.join(sorted(value or 'absent' for value in values))}"
            for entity, values in self.rules
        ]
        return "; ".join(rules) or "every scan"


def scan_filter(
    selection: ScanSelection, query: str = "bold", ignore: Collection[str] = ()
) -> ScanFilter:
    """Join the labels with the filter file's entry `query`, less the entities in `ignore`."""
    labels = {
        "subject": selection.participant_label,
        "session": selection.session_label,
        "task": selection.task,
    }
    rules: list[_Rule] = [(entity, frozenset(given)) for entity, given in labels.items() if given]
    if selection.bids_filter_file:
        rules += _read_rules(selection.bids_filter_file, query)
    return ScanFilter(tuple(rule for rule in rules if rule[0] not in ignore))


def person_folders(root: Path, selection: ScanSelection, prefix: str = "sub-") -> list[Path]:
    """List the folders of the people asked for, without looking at anyone else's."""
    names = [prefix + label for label in selection.participant_label] or [
        entry.name for entry in os.scandir(root) if entry.name.startswith(prefix)
    ]
    return [root / name for name in sorted(set(names)) if (root / name).is_dir()]


def _read_rules(path: Path, query: str) -> list[_Rule]:
    example = f'Write it as for fMRIPrep, such as {{"{query}": {{"acquisition": "mb", "run": 1}}}}.'
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise MissingInput(
            f"{path} cannot be read ({error.strerror}). Check --bids-filter-file."
        ) from error
    except ValueError as error:
        raise UsageError(f"{path} is not JSON ({error}). {example}") from error
    if not isinstance(content, dict) or not all(isinstance(v, dict) for v in content.values()):
        raise UsageError(f"{path} does not hold filters by file type. {example}")
    filters = {key.lower(): value for key, value in content.items()}.get(query)
    if filters is None:
        message = f'{path} has no entry "{query}", so it would select nothing here. {example}'
        raise UsageError(message)
    if unknown := sorted(set(filters) - known_entities()):
        raise UsageError(
            f"{path} filters on {', '.join(unknown)}, which pybids does not know. {example}"
        )
    rules = {entity: _values(entity, given) for entity, given in filters.items()}
    for entity, usual in _IMPLIED[query].items():
        if entity in rules and rules.pop(entity).isdisjoint({_ANY, *usual}):
            raise UsageError(
                f"{path} asks for the {entity} {filters[entity]}, but only "
                f"{' or '.join(sorted(usual))} can be read here. Take that out of the file."
            )
    return list(rules.items())


def _values(entity: str, given: object) -> frozenset[str | None]:
    values: set[str | None] = set()
    for value in given if isinstance(given, list) else [given]:
        query = str(value).lstrip("<").partition(":")[0]
        values.update(_QUERIES.get(query, [None if value is None else unpadded(entity, value)]))
    return frozenset(values)
