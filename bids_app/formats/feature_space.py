"""What the columns of a feature matrix mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from bids_app.errors import UsageError
from bids_app.formats.volumes import label_centres
from bids_app.registry import FEATURE_KINDS, resolve


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureSpace:
    """Connectomes are upper triangles over `parcels`; gray matter is the voxels of `image`."""

    kind: str  # as in --features
    name: str  # the atlas, or the kind of gray-matter map
    parcels: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()  # one for each parcel, "" where unknown
    columns: tuple[str, ...] = ()  # of a table
    template: str | None = None
    numbered: bool = False  # the files only numbered the parcels, which an atlas file then named
    # Each voxel's 1-based parcel (0 outside), or the gray-matter mask. None if there is no image.
    image: np.ndarray | None = None
    affine: np.ndarray | None = None

    @property
    def rules(self) -> Any:
        """The `FeatureKind`, which knows how to compare, draw and name this space."""
        return resolve(FEATURE_KINDS[self.kind])

    def difference(self, other: FeatureSpace) -> str | None:
        """Say why two datasets' or models' features cannot be compared, if they cannot."""
        if self.kind != other.kind:
            return f"one has {self.kind} features and the other {other.kind} features"
        return self.rules.difference(self, other)

    def shares_grid(self, other: FeatureSpace) -> bool:
        if self.image is None or other.image is None or self.affine is None or other.affine is None:
            return self.image is other.image
        return self.image.shape == other.image.shape and np.allclose(
            self.affine, other.affine, atol=1e-3
        )

    def centres(self) -> np.ndarray:
        """Return each parcel's centre of mass in mm, as (parcels, 3); NaN without an image."""
        if self.image is None or self.affine is None or not self.parcels:
            return np.full((len(self.parcels), 3), np.nan)
        return label_centres(self.image, self.affine, len(self.parcels))

    def positions(self, wanted: Sequence[str]) -> list[int] | None:
        """Find parcels by their names, or else by their networks', in any letter case."""
        positions: set[int] = set()
        for word in wanted:
            found = (
                [position for position, name in enumerate(self.parcels) if name == word]
                or _matching(word, self.parcels)
                or _matching(word, self.networks)
            )
            if not found:
                known = [*dict.fromkeys(filter(None, self.networks)), *self.parcels]
                similar = ", ".join(get_close_matches(word, known) or known[:5])
                raise UsageError(
                    f"--parcels: {self.name} has no parcel or network {word!r}. Its names include "
                    f"{similar}."
                )
            positions.update(found)
        return sorted(positions) or None


def _matching(word: str, names: Sequence[str]) -> list[int]:
    return [position for position, name in enumerate(names) if name.casefold() == word.casefold()]
