"""What a group run will hold in memory, checked against --mem-mb before it is allocated."""

import logging
import tempfile
from collections.abc import Sequence

import numpy as np

from bids_app.errors import UsageError
from bids_app.learning.estimator import Estimator
from bids_app.learning.model import Model
from bids_app.resources import LIBRARY_BYTES, MB, resident_bytes
from bids_app.settings import RunSettings
from bids_app.study.fitting import Fit
from bids_app.study.inference.permutations import AT_ONCE, TEST_PERMUTATIONS
from bids_app.study.study import Study

logger = logging.getLogger(__name__)

MOST_FOR_FEATURES = 0.25  # of --mem-mb
BYTES_A_ROW = 300  # of a table, with the copies that stacking and writing it make
APPLYING_BYTES = 64 * MB


def feature_store(shape: tuple[int, int], settings: RunSettings) -> np.ndarray:
    """Return room for everyone's features: on disk, where they would take much of the memory."""
    if 4 * shape[0] * shape[1] <= MOST_FOR_FEATURES * settings.mem_mb * MB:
        return np.empty(shape, np.float32)
    if settings.work_dir:
        settings.work_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=settings.work_dir) as file:  # nameless, so never left behind
        for _ in range(shape[0]):  # a full disk fails now, and not with a bus error later
            file.write(bytes(4 * shape[1]))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=shape)


def within_memory(study: Study, fits: Sequence[Fit]) -> int:
    """Return how many threads fit in --mem-mb, or refuse the job."""
    settings, features = study.settings, study.cohort.features
    needs = [fit.model.memory(fit.split, features.shape[1]) for fit in fits]
    kept = resident_bytes(features) + sum(map(_result_bytes, fits)) + sum(n.fitted for n in needs)
    threads, totals = settings.nprocs, {}
    for fit, need in zip(fits, needs, strict=True):
        tested = max(map(len, fit.split.tests.values()), default=0)
        held = kept + fit.model.embedding_bytes(features) + need.held
        total = held + max(need.per_task, _test_bytes(tested, fit.model, study))
        totals[total] = f"{fit.model.name} on {len(fit.split):,} people"
        threads = min(threads, (settings.mem_mb * MB - LIBRARY_BYTES - held) // need.per_task)
    if totals:  # only the largest, so that the figure in a refusal is enough
        require_memory(*max(totals.items()), settings)
    if threads < settings.nprocs:
        logger.info("Using %d of %d CPUs, to stay within --mem-mb.", threads, settings.nprocs)
    return int(threads)


def applying_within_memory(study: Study, model: Estimator) -> int:
    """The same for a saved model, which gives a row of predictions for each person and unit."""
    settings, features = study.settings, study.cohort.features
    rows = len(features) * (len(model.parcels_) if model.per_parcel else 1)
    held = resident_bytes(features) + model.embedding_bytes(features) + BYTES_A_ROW * rows
    held += 2 * sum(array.nbytes for array in model.to_arrays().values())
    per_task = APPLYING_BYTES + 1600 * features.shape[1]
    needed = held + max(per_task, _test_bytes(len(features), model, study))
    require_memory(needed, f"applying the model to {len(features):,} people", settings)
    return min(settings.nprocs, (settings.mem_mb * MB - LIBRARY_BYTES - held) // per_task)


def _units(model: Model, study: Study) -> int:
    space = study.cohort.space
    return len(space.positions(study.settings.parcels) or space.parcels) if model.per_parcel else 1


def _result_bytes(fit: Fit) -> int:
    """What is kept of one fit until the tables are written."""
    split, units = fit.split, _units(fit.model, fit.study)
    scored = [*split.tests.values(), *[split] * split.cross_validated]
    by_person = BYTES_A_ROW + (0 if split.target.classes else units // 2)
    return sum(2 * BYTES_A_ROW * (units + 100) + by_person * len(people) for people in scored)


def _test_bytes(n_people: int, model: Model, study: Study) -> int:
    """What scoring a test and permuting its labels takes."""
    units, columns = _units(model, study), len(study.cohort.target.classes) or 1
    return (
        n_people * (4 * TEST_PERMUTATIONS + 40 * AT_ONCE + 48 * units * columns)
        + 24 * units * TEST_PERMUTATIONS
    )


def require_memory(n_bytes: int, what: str, settings: RunSettings) -> None:
    needed = -(-(n_bytes + LIBRARY_BYTES) // MB)
    if needed > settings.mem_mb:
        raise UsageError(
            f"Not enough memory: {what} needs about {needed:,} MB, and this job is allowed "
            f"{settings.mem_mb:,} MB. Raise --mem-mb or the job's limit, or use fewer people or "
            "a coarser atlas."
        )
