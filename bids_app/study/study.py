"""A study: who is in it, what is asked, and of which models."""

from dataclasses import dataclass, replace
from typing import TypeVar

from bids_app.errors import UsageError
from bids_app.learning.estimator import Estimator
from bids_app.learning.model import Model
from bids_app.registry import FEATURE_KINDS, MODELS, resolve
from bids_app.settings import StudySettings
from bids_app.study.cohort.cohort import Cohort

Settings = TypeVar("Settings", bound=StudySettings)
MATCH = {"cross-sample": ("age",), "holdout": ()}


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    settings: StudySettings  # with every default filled in
    saved: Estimator | None = None  # a model to apply, in which case none is trained

    @property
    def models(self) -> list[Model]:
        return [resolve(MODELS[name])() for name in self.settings.models or ()]


def with_defaults(settings: Settings, training_samples: int) -> Settings:
    """Fill in the design, the confounds, the matching and the models, as the kind's paper did."""
    kind = resolve(FEATURE_KINDS[settings.features])
    design = settings.design or (
        kind.design_for_one_sample if training_samples == 1 else "cross-sample"
    )
    takes = {
        name: resolve(entry).feature_kinds or (settings.features,) for name, entry in MODELS.items()
    }
    suited = [name for name in MODELS if settings.features in takes[name]]
    for name in set(settings.models or ()).difference(suited):
        raise UsageError(
            f"--models {name} needs --features {takes[name][0]}. With --features "
            f"{settings.features}, choose from {', '.join(suited)}."
        )
    return replace(
        settings,
        design=design,
        confounds=kind.confounds if settings.confounds is None else settings.confounds,
        match=MATCH[design] if settings.match is None else settings.match,
        models=tuple(name for name in suited if name in (settings.models or suited)),
    )
