"""The one rule for whether two atlases are the same, be they datasets' or a model's."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bids_app.atlases.atlas import networks_from_names
from bids_app.formats.feature_space import FeatureSpace

# The share of a label image's voxels that must agree. Two MNI templates differ along the borders.
AGREEMENT_IN_ONE_TEMPLATE, AGREEMENT_ACROSS_TEMPLATES = 0.9, 0.5
UNNAMED = "unnamed"  # the atlas of files or arrays that came without one
LARGEST_SHIFT_MM = 10  # of the median parcel, between label images on different grids


@lru_cache(maxsize=16)
def parcel_positions(found: tuple[str, ...], wanted: tuple[str, ...]) -> list[int] | None:
    """Return where each wanted parcel stands in `found`, or None if they are other parcels."""
    if len(found) != len(wanted):
        return None
    position = {name: number for number, name in enumerate(found)}
    if position.keys() == set(wanted):
        return [position[name] for name in wanted]
    # Over a third of Schaefer's parcels were renamed in 2019, in place.
    renamed = [
        name for pair in zip(found, wanted, strict=True) if pair[0] != pair[1] for name in pair
    ]
    if len(renamed) < len(found) and all(networks_from_names(renamed)):
        return list(range(len(found)))
    return None


def only_numbered(parcels: Sequence[str]) -> bool:
    """Names such as 0, 1, 2 or ROI_1, ROI_2 say nothing about which atlas they are from."""
    return len({re.sub(r"\d+", "", name) for name in parcels}) <= 2


def atlas_difference(one: FeatureSpace, other: FeatureSpace) -> str | None:
    """Say why two atlases are not the same, if they are not. Parcels may be in another order."""
    named_alike = one.name.casefold() == other.name.casefold()
    order = parcel_positions(other.parcels, one.parcels)
    anonymous = any(space.numbered or only_numbered(space.parcels) for space in (one, other))
    if order is None or (anonymous and not named_alike):
        example = min(set(one.parcels) ^ set(other.parcels), default=None)
        return (
            f"they are on different atlases, {one.name} with {len(one.parcels)} parcels and "
            f"{other.name} with {len(other.parcels)}"
            + (f" (only one has a parcel {example!r})" if example else "")
        )
    if _lie_elsewhere(one, other, np.array(order) + 1):
        return (
            f"their atlases, {one.name} and {other.name}, give the same names to different regions"
        )
    return None


def _lie_elsewhere(one: FeatureSpace, other: FeatureSpace, labels: np.ndarray) -> bool:
    """`labels` holds the other's number for each of the one's parcels."""
    if one.image is None or other.image is None or one.affine is None or other.affine is None:
        return False
    same_template = one.template == other.template
    if one.shares_grid(other):
        both = (one.image > 0) & (other.image > 0)
        agreeing = np.sum(labels[one.image[both] - 1] == other.image[both])
        if same_template:
            return bool(agreeing < AGREEMENT_IN_ONE_TEMPLATE * np.count_nonzero(one.image))
        return bool(agreeing < AGREEMENT_ACROSS_TEMPLATES * both.sum())
    if not (same_template or all("MNI152" in str(space.template) for space in (one, other))):
        return False
    shifts = np.linalg.norm(one.centres() - other.centres()[labels - 1], axis=1)
    return bool(np.nanmedian(shifts) > LARGEST_SHIFT_MM)
