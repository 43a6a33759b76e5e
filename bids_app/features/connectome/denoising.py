"""The --denoise strategies: which volumes to keep, and what to regress out of them."""

from dataclasses import dataclass, replace

import numpy as np

from bids_app.errors import InputError, UsageError
from bids_app.inputs.bold.confounds import DISPLACEMENT, MOTION, Confounds
from bids_app.inputs.bold.run import AROMA

TISSUES = ("white_matter", "csf")
GLOBAL_SIGNAL = "global_signal"
MIN_DEGREES_OF_FREEDOM = 10
COMPCOR_COMPONENTS = 6
# As fMRIPrep has them.
DRIFT_SECONDS = 128
CENSOR_ABOVE = {DISPLACEMENT: 0.5, "std_dvars": 1.5}


@dataclass(frozen=True)
class Strategy:
    """`means` are mean signals of tissues or the brain. `motion` is 24 terms."""

    name: str
    means: tuple[str, ...] = ()
    motion: bool = False
    drift: bool = False
    compcor: bool = False
    censor: bool = False


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("wm-csf", TISSUES),
        Strategy("motion", TISSUES, motion=True, drift=True),
        Strategy("motion-gsr", (*TISSUES, GLOBAL_SIGNAL), motion=True, drift=True),
        Strategy("scrubbing", TISSUES, motion=True, drift=True, censor=True),
        Strategy("compcor", motion=True, drift=True, compcor=True),
        Strategy("none"),
    )
}


def choose_strategy(denoise: str, cleaned: str | None) -> Strategy:
    """Resolve --denoise for a run that was `cleaned` by FIX or AROMA, or not at all."""
    automatic = STRATEGIES["wm-csf" if cleaned else "motion"]
    if denoise != "auto" and denoise not in STRATEGIES:
        raise UsageError(f"--denoise {denoise} is unknown. Choose auto, {', '.join(STRATEGIES)}.")
    strategy = STRATEGIES.get(denoise, automatic)
    # FIX works on high-pass filtered data, but AROMA leaves the scanner's drift in.
    return replace(strategy, drift=True) if cleaned == AROMA and strategy.means else strategy


def kept_volumes(confounds: Confounds, strategy: Strategy) -> np.ndarray:
    """Return (volumes,): False before the steady state and, if censoring, at a spike."""
    kept = np.ones(confounds.length, bool)
    for name in confounds.numbered("non_steady_state_outlier"):
        kept &= ~(confounds.columns[name] > 0)
    if strategy.censor:
        _require(confounds, [DISPLACEMENT], strategy)
        if len(gaps := np.flatnonzero(np.isnan(confounds.columns[DISPLACEMENT][1:]))):
            raise InputError(
                f"{confounds.origin} has neither a {DISPLACEMENT} nor motion parameters for "
                f"volume {gaps[0] + 2}, so spikes cannot be found. Restore the original file."
            )
        for name in CENSOR_ABOVE.keys() & confounds.columns.keys():
            kept &= ~(confounds.columns[name] > CENSOR_ABOVE[name])
    return kept


def select_regressors(
    confounds: Confounds,
    strategy: Strategy,
    repetition_time: float | None,
    skip_means: bool = False,
) -> dict[str, np.ndarray]:
    """Return a strategy's regressors by name. `skip_means` leaves those to the image."""
    names = [] if skip_means else list(strategy.means)
    if strategy.compcor:
        names += confounds.combined_compcor()[:COMPCOR_COMPONENTS] or ["a_comp_cor_00"]
    if strategy.motion:
        names += MOTION
    if strategy.drift:
        names += confounds.numbered("cosine")
    _require(confounds, names, strategy)
    regressors = {name: confounds.columns[name] for name in names}
    if strategy.motion:
        for name in MOTION:
            regressors |= _expansions(name, regressors[name])
    if strategy.drift and not confounds.numbered("cosine"):
        regressors |= _drifts(confounds, repetition_time)
    return regressors


def check_design(
    confounds: Confounds, regressors: dict[str, np.ndarray], kept: np.ndarray, more: int = 0
) -> None:
    """Refuse gaps, and a run that these and `more` regressors would leave almost nothing of."""
    count = len(regressors) + more
    if kept.sum() - count - 1 < MIN_DEGREES_OF_FREEDOM:
        raise InputError(
            f"Too few volumes: {kept.sum()} of {len(kept)} are kept, and {count} regressors need "
            f"{count + 1 + MIN_DEGREES_OF_FREEDOM}, to leave {MIN_DEGREES_OF_FREEDOM} degrees of "
            "freedom. Leave this run out, or choose a lighter --denoise."
        )
    for name, values in regressors.items():
        if len(gaps := np.flatnonzero(kept & ~np.isfinite(values))):
            raise InputError(
                f"{confounds.origin} has no value of {name} for volume {gaps[0] + 1}. "
                "Restore the original file, or choose a --denoise that does without it."
            )


def regress_out(signals: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Remove (volumes, regressors) from (volumes, parcels). Each parcel keeps its mean."""
    # Not nilearn's signal.clean, whose import takes longer than reading a run.
    varying = regressors[:, np.ptp(regressors, axis=0) > 0]
    if not varying.size:
        return signals
    basis, strengths, _ = np.linalg.svd(
        (varying - varying.mean(0)) / varying.std(0), full_matrices=False
    )
    basis = basis[:, strengths > 1e-9 * strengths[0]]
    return signals - basis @ (basis.T @ (signals - signals.mean(0)))


def _require(confounds: Confounds, names: list[str], strategy: Strategy) -> None:
    if missing := [name for name in names if name not in confounds.columns]:
        raise InputError(
            f"--denoise {strategy.name} needs {', '.join(missing)}, which {confounds.origin} does "
            "not provide. Choose another --denoise or, if FIX cleaned the run, give --cleaned fix."
            + ("" if confounds.columns else " SPM's rp_NAME.txt must have the scan's name.")
        )


def _expansions(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    # Computed here, as tables before 1.4 lack them. The first step is unknown: it takes the second.
    steps = np.diff(values)
    steps = np.concatenate([steps[:1], steps])
    return {
        f"{name}_derivative1": steps,
        f"{name}_power2": values**2,
        f"{name}_derivative1_power2": steps**2,
    }


def _drifts(confounds: Confounds, repetition_time: float | None) -> dict[str, np.ndarray]:
    if repetition_time is None:
        raise InputError(
            "The repetition time is unknown, so slow drifts cannot be modelled. Give "
            "RepetitionTime, in seconds, in a .json file beside the image."
        )
    length = confounds.length
    phase = np.pi * (np.arange(length) + 0.5) / length
    count = min(int(2 * length * repetition_time / DRIFT_SECONDS), length)
    return {f"cosine{order:02}": np.cos((order + 1) * phase) for order in range(count)}
