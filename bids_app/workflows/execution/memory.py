"""What a group run will hold in memory, checked against --mem-mb before it is allocated."""

import logging
from collections.abc import Sequence

from bids_app.errors import UsageError
from bids_app.resources import LIBRARY_BYTES, MB
from bids_app.settings import RunSettings
from bids_app.study.fitting import Fit
from bids_app.study.study import Study

logger = logging.getLogger(__name__)


def within_memory(study: Study, fits: Sequence[Fit]) -> int:
    """Return how many threads fit in --mem-mb, or refuse the job."""
    settings, features = study.settings, study.cohort.features
    threads = settings.nprocs
    for fit in fits:
        held, task = fit.model.memory(len(fit.split), features.shape[1])
        held += features.nbytes
        require_memory(held + task, f"{fit.model.name} on {len(fit.split):,} people", settings)
        threads = min(threads, (settings.mem_mb * MB - LIBRARY_BYTES - held) // task)
    if threads < settings.nprocs:
        logger.info("Using %d of %d CPUs, to stay within --mem-mb.", threads, settings.nprocs)
    return int(threads)


def applying_within_memory(study: Study) -> int:
    require_memory(2 * study.cohort.features.nbytes, "applying the model", study.settings)
    return study.settings.nprocs


def require_memory(n_bytes: int, what: str, settings: RunSettings) -> None:
    needed = -(-(n_bytes + LIBRARY_BYTES) // MB)
    if needed > settings.mem_mb:
        raise UsageError(
            f"Not enough memory: {what} needs about {needed:,} MB, and this job is allowed "
            f"{settings.mem_mb:,} MB. Raise --mem-mb or the job's limit, or use fewer people or "
            "a coarser atlas."
        )
