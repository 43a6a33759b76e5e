"""What a group run will hold in memory, checked against --mem-mb before it is allocated."""

import logging
from collections.abc import Sequence
from pathlib import Path

from bids_app.errors import ExitCode, InputError
from bids_app.learning.estimator import Classifier
from bids_app.resources import LIBRARY_BYTES, MB
from bids_app.settings import GroupSettings
from bids_app.study.cohort import Cohort
from bids_app.study.fitting import Fit

logger = logging.getLogger(__name__)


def reading_bytes(n_people: int, n_features: int) -> int:
    return 4 * n_people * n_features


def within_memory(fits: Sequence[Fit], settings: GroupSettings) -> int:
    """Return how many threads fit in --mem-mb, or refuse the job."""
    threads = settings.nprocs
    for fit in fits:
        estimator = fit.estimator
        size = len(fit.training.plan.people), fit.cohort.features.shape[1]
        held = feature_bytes(fit.cohort, estimator) + estimator.fitted_bytes(*size)
        task = estimator.task_bytes(*size)
        require_memory(held + task, f"{estimator.name} on {size[0]:,} people", settings)
        threads = min(threads, (settings.mem_mb * MB - LIBRARY_BYTES - held) // task)
    if threads < settings.nprocs:
        logger.info("Using %d of %d CPUs, to stay within --mem-mb.", threads, settings.nprocs)
    return int(threads)


def applying_within_memory(
    estimator: Classifier, cohort: Cohort, path: Path, settings: GroupSettings
) -> int:
    require_memory(
        feature_bytes(cohort, estimator) + path.stat().st_size, f"applying {path.name}", settings
    )
    return settings.nprocs


def feature_bytes(cohort: Cohort, estimator: Classifier) -> int:
    """A model that embeds the features holds a second copy."""
    return cohort.features.nbytes * (1 if type(estimator).embed is Classifier.embed else 2)


def require_memory(n_bytes: int, what: str, settings: GroupSettings) -> None:
    needed = -(-(n_bytes + LIBRARY_BYTES) // MB)
    if needed > settings.mem_mb:
        raise InputError(
            f"Not enough memory: {what} needs about {needed:,} MB, and this job is allowed "
            f"{settings.mem_mb:,} MB. Raise --mem-mb or the job's limit, or use fewer people or "
            "a coarser atlas.",
            ExitCode.USAGE,
        )
