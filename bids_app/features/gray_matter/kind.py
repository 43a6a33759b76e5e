"""Gray matter: the voxels of a tissue map that lie inside the template's brain."""

import re

import numpy as np

from bids_app.features.gray_matter.loose import find_maps
from bids_app.features.kind import FeatureKind
from bids_app.formats.feature_space import FeatureSpace
from bids_app.inputs.gray_matter.tissue_maps import OTHER


class GrayMatter(FeatureKind):
    title = "gray matter"
    confounds, design_for_one_sample, nests_in_holdout = (), "holdout", False
    find = find_maps
    endings = (".nii", ".nii.gz")
    extraction = "workflows.participant.gray_matter.plan:plan"
    demo = "simulation.demos:gray_matter_demo"
    sidecars = "anat/sub-*_probseg.json"
    preprocessed = re.compile(r"^(mw)?(m0?)?w[pc]1.*\.nii|GM_prob")

    @staticmethod
    def difference(one: FeatureSpace, other: FeatureSpace) -> str | None:
        if one.name.casefold() != other.name.casefold():
            if OTHER in (kinds := {one.name, other.name}):
                named = min(kinds - {OTHER})
                return (
                    f"one has {named} maps, and the other's file names do not give their kind (if "
                    f"they are such maps, put {named} before each name)"
                )
            return f"one has maps of the kind {one.name} and the other {other.name}"
        if one.template != other.template:
            return f"one is in {one.template} space and the other in {other.template}"
        same_voxels = one.shares_grid(other) and np.all(one.image == other.image)
        return None if same_voxels else "their voxel grids or brain masks differ"

    @staticmethod
    def paint(space: FeatureSpace, image: np.ndarray, values: np.ndarray) -> np.ndarray:
        volume = np.zeros(image.shape, np.float32)
        volume[image > 0] = values
        return volume

    @staticmethod
    def describe(space: FeatureSpace) -> str:
        return f"the voxels of gray-matter maps ({space.name})"
