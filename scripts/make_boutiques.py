"""Write boutiques.json from the argument parser: `python -m scripts.make_boutiques`."""

import argparse
from pathlib import Path
from typing import Any

from bids_app import __version__
from bids_app.cli.arguments import Number
from bids_app.cli.parser import build_parser
from bids_app.errors import ExitCode
from bids_app.formats.files import write_json

DESCRIPTOR = Path(__file__).parents[1] / "boutiques.json"
# By destination: the ids that are not an option's name in CamelCase.
OTHER_IDS = {
    "bids_dir": "InputDataset",
    "output_dir": "OutputLocation",
    "participant_label": "SubjectLabel",
    "task": "TaskLabel",
    "version": "ToolVersion",
}
# The metavars of values that are always paths, which Boutiques then mounts in the container.
PATHS = ("BIDS_DIR", "OUTPUT_DIR", "DIR", "FILE", "MODEL")


def build_descriptor() -> dict[str, Any]:
    parser = build_parser()
    # Positional arguments go first, where no option's list can swallow them.
    actions = sorted(parser._actions, key=lambda action: bool(action.option_strings))
    inputs = [_input(action) for action in actions]
    return {
        "name": parser.prog,
        "tool-version": __version__,
        "schema-version": "0.5",
        "description": parser.description,
        "author": "The parcelwise developers",
        "tags": {"domain": ["neuroimaging", "bids"]},
        "container-image": {"type": "docker", "image": f"{parser.prog}:{__version__}"},
        "command-line": " ".join([parser.prog, *(item["value-key"] for item in inputs)]),
        "inputs": inputs,
        "groups": [
            {
                "id": str(section.title).replace(":", "").replace(" ", "_"),
                "name": section.title,
                "members": [_id(action) for action in section._group_actions],
            }
            for section in parser._action_groups
            if section not in (parser._positionals, parser._optionals)
        ],
        "output-files": [
            {
                "id": "Derivatives",
                "name": "Output folder",
                "description": "Each person's features, and each analysis under group/.",
                "path-template": "[OutputLocation]",
            }
        ],
        "error-codes": [
            {"code": code.value, "description": code.name.replace("_", " ").lower()}
            for code in ExitCode
        ],
    }


def _id(action: argparse.Action) -> str:
    return OTHER_IDS.get(action.dest, action.dest.title().replace("_", ""))


def _input(action: argparse.Action) -> dict[str, Any]:
    # No default-value: Boutiques would put it on the command line of both levels.
    item: dict[str, Any] = {
        "id": _id(action),
        "name": action.dest.replace("_", " "),
        "description": action.help,
        "type": "File" if action.metavar in PATHS else "String",
        "value-key": f"[{_id(action)}]",
        "optional": not action.required,
    }
    if action.option_strings:
        item["command-line-flag"] = action.option_strings[-1]
    if action.nargs == 0:
        item["type"] = "Flag"
    elif action.nargs == "+":
        item |= {"list": True, "min-list-entries": 1}
    if action.choices:
        item["value-choices"] = list(action.choices)
    if isinstance(number := action.type, Number):
        item |= {"type": "Number", "integer": number.kind is int}
        item |= {"minimum": number.minimum, "maximum": number.maximum}
    return item


if __name__ == "__main__":
    write_json(DESCRIPTOR, build_descriptor())
