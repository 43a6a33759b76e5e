"""The entities in a file's name, under pybids' names for them."""

import re
from functools import cache
from typing import Any

from bids_app.atlases.choice import space_label

# Such as {"subject": "01", "run": "1", "suffix": "bold", "extension": ".nii.gz"}.
Entities = dict[str, str]


def file_entities(name: str) -> Entities:
    """Parse a name. Numbers lose their padding, and an unknown entity keeps its own key.

    >>> file_entities("sub-01_acq-mb_run-01_bold.nii")["run"]
    '1'
    """
    # The extension is in the last part: giga_connectome writes a dot inside `desc`.
    *parts, last = name.split("_")
    last, dot, extension = last.partition(".")
    parts.append(last)
    entities = dict(_entity(part) for part in parts if "-" in part)
    if "-" not in parts[-1]:
        entities["suffix"] = parts[-1]
    if dot:
        entities["extension"] = dot + extension
    return entities


def full_space(entities: Entities) -> str | None:
    """Return the space, of which a child or infant template's cohort is a part.

    >>> full_space({"space": "MNIInfant", "cohort": "2"})
    'MNIInfant+2'
    """
    return space_label(entities["space"], entities.get("cohort")) if "space" in entities else None


def unpadded(entity: str, value: object) -> str:
    """Spell an entity's value so that run-01 and run-1 are equal."""
    text = str(value)
    return (
        str(int(text)) if entity in ("run", "echo", "res", "cohort") and text.isdecimal() else text
    )


def bids_label(text: str) -> str:
    """Drop what a BIDS label cannot hold.

    >>> bids_label("Sub_0001-a")
    'Sub0001a'
    """
    return re.sub(r"[^A-Za-z0-9]", "", text)


def known_entities() -> set[str]:
    return {entity.name for entity in _definitions()} | {"feature", "hash"}  # HALFpipe, XCP-D


@cache
def _entity(pair: str) -> tuple[str, str]:
    from bids.layout import parse_file_entities

    key, _, value = pair.partition("-")
    entity = next(
        iter(parse_file_entities(f"/{pair.partition('.')[0]}_", entities=_definitions())), key
    )
    return entity, unpadded(entity, value)


@cache
def _definitions() -> list[Any]:
    from bids.layout import Config

    configs = [Config.load(name) for name in ("bids", "derivatives")]
    return [entity for config in configs for entity in config.entities.values()]
