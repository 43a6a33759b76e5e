"""What the columns of a feature matrix mean."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureSpace:
    """Connectomes are upper triangles over `parcels`; gray matter is the voxels of `image`."""

    kind: str  # as in --features
    name: str  # the atlas, or the kind of gray-matter map
    parcels: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()  # one for each parcel, "" where unknown
    template: str | None = None
    numbered: bool = False  # the files only numbered the parcels, which an atlas file then named
    # Each voxel's 1-based parcel (0 outside), or the gray-matter mask. None if there is no image.
    image: np.ndarray | None = None
    affine: np.ndarray | None = None
