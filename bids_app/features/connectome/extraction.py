"""From one BOLD run to its parcels' signals, and to what is to be removed from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.affines import obliquity

from bids_app.atlases import Atlas
from bids_app.atlases.choice import space_in_name
from bids_app.errors import InputError
from bids_app.features.connectome.denoising import (
    TISSUES,
    Strategy,
    check_design,
    kept_volumes,
    select_regressors,
)
from bids_app.features.connectome.regions import brain_mask, parcellate, positions
from bids_app.features.connectome.signals import region_signals
from bids_app.inputs.bold.confounds import DISPLACEMENT, read_confounds
from bids_app.inputs.bold.run import FIX, RunInputs
from bids_app.inputs.bold.series import Series, open_series, stated_repetition_time


@dataclass(frozen=True, eq=False)
class Design:
    """What denoising removes from a run."""

    regressors: dict[str, np.ndarray]  # each (volumes,)
    from_image: tuple[str, ...]  # further regressors: mean signals that the image must give
    kept: np.ndarray  # (volumes,), False where a volume is dropped
    displacement: np.ndarray | None  # (volumes,), framewise, in mm
    repetition_time: float | None


@dataclass(frozen=True, eq=False)
class RunSignals:
    """What one pass over a run's image gives."""

    parcels: np.ndarray  # (volumes, parcels); NaN for a parcel that is not covered
    coverage: np.ndarray  # (parcels,)
    means: np.ndarray  # (volumes, mean signals)
    anatomy: dict[str, Any]  # mean_image, labels, affine and centres, if asked for and not CIFTI


def denoising_design(run: RunInputs, strategy: Strategy, cleaned: str | None) -> Design:
    """Read only the header and the confounds, so that what they rule out is refused at once."""
    series = open_series(run.image)
    repetition_time = stated_repetition_time(run.sidecar) or series.repetition_time
    confounds = read_confounds(run, series.length)
    # A table's means are from before FIX, and would put back the noise that it removed.
    from_image = strategy.means if cleaned == FIX or not confounds.is_table else ()
    kept = kept_volumes(confounds, strategy)
    regressors = select_regressors(confounds, strategy, repetition_time, bool(from_image))
    check_design(confounds, regressors, kept, more=len(from_image))
    return Design(
        regressors, from_image, kept, confounds.columns.get(DISPLACEMENT), repetition_time
    )


def run_signals(
    run: RunInputs,
    atlas: Atlas,
    mean_signals: Sequence[str],
    min_coverage: float,
    *,
    space_is_assumed: bool = False,
    with_anatomy: bool = False,
) -> RunSignals:
    """Average the parcels, and the tissues or the brain that `mean_signals` name."""
    named = space_in_name(run.image) if "space-" in run.image.name else None
    if named not in (None, atlas.space):
        raise InputError(
            f"By its name, {run.image} is in {named}, and the atlas is in {atlas.space}. Give the "
            "two in one space."
        )
    series = open_series(run.image)
    is_dense = series.affine is None
    if space_is_assumed and not is_dense:
        _check_not_native(series, atlas)
    parcellation = parcellate(atlas, series)
    brain = brain_mask(None if is_dense else run.mask, series)
    regions = parcellation.regions(brain)
    parcels = len(regions)
    if not is_dense:
        in_parcels = parcellation.labels > 0
        regions += _mean_regions(mean_signals, run, atlas.space, series, brain, in_parcels)
    found = region_signals(series, regions, with_anatomy)
    coverage = found.usable[:parcels] / np.maximum(parcellation.sizes, 1)
    covered = (coverage >= min_coverage) & (coverage > 0)
    # Where the space is only assumed, a poor fit more likely means native space than a slab.
    if covered.sum() < 2 or (space_is_assumed and np.mean(coverage > 0) < 0.5):
        raise InputError(
            f"{run.image} covers only {covered.sum()} of the {len(covered)} parcels of "
            f"{atlas.name}. Check that it is in {atlas.space} and not in native space, that "
            "neither it nor its brain mask is empty, and --min-coverage."
        )
    means = found.means[:, parcels:]
    if mean_signals and is_dense:
        means = _means_from_volume(mean_signals, run, series.length)
    if empty := np.compress(np.isnan(means).any(axis=0), mean_signals).tolist():
        raise InputError(
            f"{run.volume or run.image} has no signal in the mask for {' or '.join(empty)}. "
            "Check that it is normalised and not masked to gray matter, or use --denoise none."
        )
    anatomy = {}
    if with_anatomy and not is_dense:
        anatomy = {
            "mean_image": found.mean_image,
            "labels": parcellation.labels,
            "affine": series.affine,
            "centres": parcellation.centres,
        }
    return RunSignals(np.where(covered, found.means[:, :parcels], np.nan), coverage, means, anatomy)


def _mean_regions(
    names: Sequence[str],
    run: RunInputs,
    space: str,
    series: Series,
    brain: np.ndarray,
    parcels: np.ndarray,
) -> list[np.ndarray]:
    regions = []
    for name in names:
        mask = brain
        if name in TISSUES:
            from bids_app.features.connectome.tissues import tissue_mask

            mask = brain & tissue_mask(name, run, space, series)
            # Parcels hold the signal of interest, unless the atlas fills the whole brain.
            mask = mask & ~parcels if (mask & ~parcels).any() else mask
        regions.append(positions(mask))
    return regions


def _means_from_volume(names: Sequence[str], run: RunInputs, length: int) -> np.ndarray:
    series = open_series(run.volume) if run.volume else None
    if series is None or series.length != length:
        raise InputError(
            f"{run.image} has no white matter or CSF, and the same run is not beside it as a "
            "volume of the same length. Add that volume, or use --denoise none."
        )
    brain = brain_mask(run.mask, series)
    twin = replace(run, image=series.path)
    regions = _mean_regions(names, twin, "MNI152", series, brain, np.zeros_like(brain))
    return region_signals(series, regions).means


def _check_not_native(series: Series, atlas: Atlas) -> None:
    if (tilt := np.degrees(obliquity(series.affine).max())) > 0.1:
        raise InputError(
            f"{series.path} is tilted by {tilt:.1f} degrees, so it is in native space and not in "
            f"{atlas.space}. Normalise it first."
        )
