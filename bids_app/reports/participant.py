"""Pages of quality control for one person: their BOLD runs, or their gray-matter map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bids_app.features.connectome.quality import RunQuality
from bids_app.inputs.connectomes.tables import pearson
from bids_app.reports.drawing import raster
from bids_app.reports.drawing.raster import atlas_slices
from bids_app.reports.page import counted, places, write_page

# What the page draws attention to. Nobody is excluded for it.
HIGH_MEAN_FD = 0.5
HIGH_JUMP = 3.0  # mm from one volume to the next: about a voxel
HIGH_SHARE_LOST = 0.25
HIGH_SHARE_UNCOVERED = 0.1
CARPET_LIMIT = 2.5
CORRELATION_LIMIT = 1.0
BINS = np.linspace(-1, 1, 51)


@dataclass(frozen=True)
class Band:
    """A network's rows in a picture, as fractions of its height."""

    name: str
    start: float
    share: float


def write_participant_report(path: Path, participant: str, runs: Sequence[RunQuality]) -> None:
    """Write a page that needs no other file."""
    title = f"sub-{participant.removeprefix('sub-')}"
    limits = {
        "mean_fd": HIGH_MEAN_FD,
        "jump": HIGH_JUMP,
        "lost": HIGH_SHARE_LOST,
        "uncovered": HIGH_SHARE_UNCOVERED,
    }
    write_page(
        path, "participant.html", title=title, limits=limits, runs=[RunView(run) for run in runs]
    )


class RunView:
    """What the template shows of a run. Parcels are in the order of their networks."""

    def __init__(self, run: RunQuality) -> None:
        self.run = run
        self.order, self.bands = _group_by_network(run.networks)
        self.missing = np.isnan(run.denoised).all(axis=0)
        centres = np.full((len(run.parcels), 3), np.nan) if run.centres is None else run.centres
        self.parcels = [
            f"No. {number}: {name}" + (f", at {place}" if place else "")
            for number, (name, place) in enumerate(
                zip(run.parcels, places(centres), strict=True), 1
            )
        ]
        self.uncovered = [(self.parcels[i], run.coverage[i]) for i in np.flatnonzero(self.missing)]
        self.coverage = run.coverage[self.order]
        self.volumes, self.kept = len(run.kept), int(run.kept.sum())
        self.minutes = run.repetition_time and self.kept * run.repetition_time / 60
        # The first and the one-past-last volume of each stretch that was left out.
        self.gaps = np.flatnonzero(np.diff(~run.kept, prepend=False, append=False)).reshape(-1, 2)
        fd = run.framewise_displacement
        self.motion = None if fd is None or np.isnan(fd).all() else fd
        self.mean_fd = None if self.motion is None else np.nanmean(self.motion)
        self.max_fd = None if self.motion is None else np.nanmax(self.motion)
        self.jumps = np.flatnonzero([] if self.motion is None else self.motion > HIGH_JUMP)

    @property
    def flags(self) -> list[str]:
        lost = 1 - self.kept / self.volumes
        found = []
        if self.mean_fd is not None and self.mean_fd > HIGH_MEAN_FD:
            found.append(
                f"Mean framewise displacement is {self.mean_fd:.2f} mm, which is over "
                f"{HIGH_MEAN_FD} mm."
            )
        if len(self.jumps):
            found.append(
                f"The head jumped by over {HIGH_JUMP:g} mm in "
                f"{counted(len(self.jumps), 'volume')}, and by {self.max_fd:.1f} mm at most."
            )
        if lost > HIGH_SHARE_LOST:
            found.append(f"{lost:.0%} of the volumes were left out.")
        if self.missing.mean() > HIGH_SHARE_UNCOVERED:
            found.append(
                f"The run lacks {counted(len(self.uncovered), 'parcel')} of {len(self.missing)}. "
                "Check the field of view and the registration."
            )
        return found

    def slices(self) -> list[raster.Slice]:
        run = self.run
        if run.mean_image is None or run.labels is None or run.affine is None:
            return []
        return raster.atlas_slices(run.mean_image, run.labels, run.affine, self.missing)

    def carpet(self, denoised: bool) -> str:
        signals = np.full(self.run.signals.shape, np.nan)
        signals[self.run.kept] = self.run.denoised if denoised else self.run.signals[self.run.kept]
        kept = signals[self.run.kept]
        shown = signals if denoised else self.run.signals
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = (shown - kept.mean(axis=0)) / kept.std(axis=0)
        return raster.heat_map(scores.T[self.order], CARPET_LIMIT, raster.BLACK_WHITE)

    def matrix(self) -> str:
        ordered = self.run.connectome[np.ix_(self.order, self.order)]
        return raster.heat_map(ordered, CORRELATION_LIMIT, raster.BLUE_WHITE_RED)

    def distributions(self) -> list[tuple[float, np.ndarray]]:
        """Return the edges' median and histogram before and after denoising, peaking at 1."""
        present = ~self.missing
        before = pearson(self.run.signals[self.run.kept][:, present])
        after = self.run.connectome[np.ix_(present, present)]
        edges = [matrix[np.triu_indices(len(matrix), 1)] for matrix in (before, after)]
        counts = np.array([np.histogram(values, BINS)[0] for values in edges])
        medians = [float(np.median(values)) if len(values) else np.nan for values in edges]
        return list(zip(medians, counts / max(counts.max(), 1), strict=True))


def _group_by_network(networks: Sequence[str]) -> tuple[np.ndarray, list[Band]]:
    rank = {name: position for position, name in enumerate(dict.fromkeys(networks))}
    ranks = np.array([rank[name] for name in networks])
    shares = np.bincount(ranks) / len(ranks)
    bands = [
        Band(name or "Other", start, share)
        for name, start, share in zip(rank, shares.cumsum() - shares, shares, strict=True)
    ]
    return np.argsort(ranks, kind="stable"), bands if any(networks) else []


def write_map_report(
    path: Path,
    *,
    title: str,
    description: str,
    values: np.ndarray,
    mask: np.ndarray,
    affine: np.ndarray,
    tiv: float,
) -> None:
    """Show the resliced map under the outline of the mask that the group level uses."""
    write_page(
        path,
        "participant_gray_matter.html",
        title=title,
        description=description,
        tiv=tiv,
        total_ml=values.sum() * abs(np.linalg.det(affine)) / 1000,
        share_inside=values[mask].sum() / values.sum(),
        slices=atlas_slices(values, mask, affine, uncovered=np.zeros(1, bool)),
    )
