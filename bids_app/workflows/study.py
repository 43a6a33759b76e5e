"""Carrying out a study, whether it came from folders or from arrays."""

from functools import partial

from bids_app.study.applying import apply_model
from bids_app.study.results import Results
from bids_app.study.run import train_and_test
from bids_app.study.study import Study
from bids_app.workflows.execution.memory import applying_within_memory
from bids_app.workflows.execution.resuming import execution


def carry_out(study: Study) -> Results:
    """Train and test every model, or apply the saved one. Nothing is written but finished tasks."""
    if study.saved:
        return apply_model(
            study, study.saved.set_params(n_jobs=applying_within_memory(study, study.saved))
        )
    return train_and_test(study, partial(execution, study))
