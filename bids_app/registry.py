"""Every kind of features, model and target, by its name in the options, tables and saved files.

An entry is only imported when it is used, so that `--help` waits for nothing.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FEATURE_KINDS = {
    "connectome": "features.connectome.kind:Connectomes",
    "gray-matter": "features.gray_matter.kind:GrayMatter",
    "table": "features.table:Table",
}
TARGETS = {
    "classes": "targets.classes:Classes",
    "continuous": "targets.continuous:Continuous",
}
MODELS = {
    "parcelwise": "learning.models.parcelwise:ParcelwiseSVC",
    "parcelwise-ridge": "learning.models.parcelwise_ridge:ParcelwiseRidgeBase",
    "whole-brain": "learning.models.whole_brain:WholeBrainBase",
    "gray-matter": "learning.models.gray_matter:GrayMatterSVC",
}


def resolve(entry: str) -> Any:
    """Import what an entry names."""
    module, _, name = entry.partition(":")
    return getattr(import_module(f"bids_app.{module}"), name)
