"""Connectomes: the correlations among an atlas's parcels, as upper triangles."""

import re

import numpy as np

from bids_app.atlases import DEFAULT_ATLAS
from bids_app.atlases.identity import atlas_difference
from bids_app.features.kind import FeatureKind
from bids_app.formats.feature_space import FeatureSpace
from bids_app.inputs.connectomes.source import find_connectomes


class Connectomes(FeatureKind):
    title = "functional connectivity"
    holds_correlations = True
    find = find_connectomes
    endings = (".1d", ".tsv", ".csv", ".txt", ".npy", ".mat", ".ptseries.nii", ".pconn.nii")
    extraction = "workflows.participant.connectome.plan:plan"
    demo = "simulation.demos:connectome_demo"
    sidecars = "func/sub-*_relmat.json"
    preprocessed = re.compile(
        r"(preproc|AROMAnonaggr|nonaggrDenoised|_clean).*\.nii|\.dtseries\.nii"
    )
    difference = staticmethod(atlas_difference)

    @staticmethod
    def paint(space: FeatureSpace, image: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.insert(values, 0, 0)[image]

    @staticmethod
    def describe(space: FeatureSpace) -> str:
        atlas = f"atlas: {space.name}"
        if space.name == DEFAULT_ATLAS:
            atlas = "400 cortical, Schaefer et al., 2018; 36 subcortical, Fan et al., 2016"
        return f"the correlations among {len(space.parcels)} parcels ({atlas})"
