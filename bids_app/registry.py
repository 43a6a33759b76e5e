"""Every kind of features and model, by its name in the options, tables and saved files.

An entry is only imported when it is used, so that `--help` waits for nothing.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FEATURE_KINDS = {
    "connectome": "features.connectome.kind:Connectomes",
    "gray-matter": "features.gray_matter.kind:GrayMatter",
}
MODELS = {
    "parcelwise": "learning.models.parcelwise:ParcelwiseSVC",
    "whole-brain": "learning.models.whole_brain:WholeBrainClassifier",
    "gray-matter": "learning.models.gray_matter:GrayMatterSVC",
}


def resolve(entry: str) -> "Any":
    """Import what an entry names."""
    module, _, name = entry.partition(":")
    return getattr(import_module(f"bids_app.{module}"), name)
