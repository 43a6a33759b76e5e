"""From one BOLD run to its parcels' denoised signals and their correlations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import obliquity

from bids_app.atlases import Atlas
from bids_app.errors import InputError
from bids_app.features.connectome.denoising import (
    TISSUES,
    Strategy,
    check_design,
    kept_volumes,
    regress_out,
    select_regressors,
)
from bids_app.features.connectome.quality import RunQuality
from bids_app.features.connectome.regions import brain_mask, parcellate, positions
from bids_app.features.connectome.signals import region_signals
from bids_app.inputs.bold.confounds import DISPLACEMENT, read_confounds
from bids_app.inputs.bold.run import FIX, BoldRun
from bids_app.inputs.bold.series import Series, open_series, stated_repetition_time
from bids_app.inputs.connectomes.tables import pearson


@dataclass(frozen=True, eq=False)
class Extraction:
    """A run's results, and the regressors that were removed."""

    quality: RunQuality
    regressors: tuple[str, ...]


def extract(
    run: BoldRun, atlas: Atlas, strategy: Strategy, min_coverage: float, mean_image: bool = False
) -> Extraction:
    """Read a run once. What can be refused from its header and confounds is refused before that."""
    series = open_series(run.image)
    _check_not_native(run, series)
    repetition_time = stated_repetition_time(run.sidecar) or series.repetition_time
    confounds = read_confounds(run, series.length)
    # A table's means are from before FIX, and would put back the noise that it removed.
    measured = strategy.means if run.cleaned == FIX or not confounds.is_table else ()
    kept = kept_volumes(confounds, strategy)
    regressors = select_regressors(confounds, strategy, repetition_time, bool(measured))
    check_design(confounds, regressors, kept, more=len(measured))

    parcellation = parcellate(atlas, series)
    brain = brain_mask(run.mask, series)
    regions = parcellation.regions(brain)
    parcels = len(regions)
    if series.affine is not None:
        regions += _mean_regions(measured, run, series, brain, parcellation.labels > 0)
    found = region_signals(series, regions, mean_image)
    coverage = found.usable[:parcels] / np.maximum(parcellation.sizes, 1)
    covered = (coverage >= min_coverage) & (coverage > 0)
    _check_coverage(run, atlas, covered, coverage)
    means = found.means[:, parcels:]
    if measured and series.affine is None:
        means = _means_from_volume(measured, run, series.length)
    regressors |= _named_means(measured, means, run)

    signals = np.where(covered, found.means[:, :parcels], np.nan)
    design = np.reshape([values[kept] for values in regressors.values()], (-1, kept.sum())).T
    denoised = regress_out(signals[kept], design)
    quality = RunQuality(
        name=run.name,
        parcels=atlas.names,
        networks=atlas.networks,
        coverage=coverage,
        kept=kept,
        signals=signals,
        denoised=denoised,
        connectome=pearson(denoised),
        strategy=strategy.name,
        min_coverage=min_coverage,
        repetition_time=repetition_time,
        framewise_displacement=confounds.columns.get(DISPLACEMENT),
        mean_image=found.mean_image,
        labels=None if found.mean_image is None else parcellation.labels,
        affine=series.affine,
    )
    return Extraction(quality, tuple(regressors))


def _mean_regions(
    names: Sequence[str], run: BoldRun, series: Series, brain: np.ndarray, parcels: np.ndarray
) -> list[np.ndarray]:
    regions = []
    for name in names:
        mask = brain
        if name in TISSUES:
            from bids_app.features.connectome.tissues import tissue_mask

            mask = brain & tissue_mask(name, run, series)
            # Parcels hold the signal of interest, unless the atlas fills the whole brain.
            mask = mask & ~parcels if (mask & ~parcels).any() else mask
        regions.append(positions(mask))
    return regions


def _means_from_volume(names: Sequence[str], run: BoldRun, length: int) -> np.ndarray:
    series = open_series(run.volume.image) if run.volume else None
    if run.volume is None or series is None or series.length != length:
        raise InputError(
            f"{run.image} has no white matter or CSF, and the same run is not beside it as a "
            "volume of the same length. Add that volume, or use --denoise none."
        )
    brain = brain_mask(run.volume.mask, series)
    regions = _mean_regions(names, run.volume, series, brain, np.zeros_like(brain))
    return region_signals(series, regions).means


def _named_means(names: Sequence[str], means: np.ndarray, run: BoldRun) -> dict[str, np.ndarray]:
    named = dict(zip(names, means.T, strict=True))
    if empty := [name for name, values in named.items() if np.isnan(values).any()]:
        raise InputError(
            f"{(run.volume or run).image} has no signal in the mask for {' or '.join(empty)}. "
            "Check that it is normalised and not masked to gray matter, or use --denoise none."
        )
    return named


def _check_not_native(run: BoldRun, series: Series) -> None:
    tilt = 0 if series.affine is None else np.degrees(obliquity(series.affine).max())
    if run.space_is_assumed and tilt > 0.1:
        raise InputError(
            f"{run.image} is tilted by {tilt:.1f} degrees, so it is in native space and not in "
            f"{run.space}. Normalise it first."
        )


def _check_coverage(run: BoldRun, atlas: Atlas, covered: np.ndarray, coverage: np.ndarray) -> None:
    # Where the space is only assumed, a poor fit more likely means native space than a slab.
    if covered.sum() < 2 or (run.space_is_assumed and np.mean(coverage > 0) < 0.5):
        raise InputError(
            f"{run.image} covers only {covered.sum()} of the {len(covered)} parcels of "
            f"{atlas.name}. Check that it is in {atlas.space} and not in native space, that "
            "neither it nor its brain mask is empty, and --min-coverage."
        )
