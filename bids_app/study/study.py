"""A study: who is in it, what is asked, and of which models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bids_app.errors import UsageError
from bids_app.learning.estimator import Estimator, is_users_subclass
from bids_app.learning.model import Model
from bids_app.learning.models.own import OwnModel
from bids_app.learning.split import Split
from bids_app.registry import FEATURE_KINDS, MODELS, resolve
from bids_app.settings import StudySettings
from bids_app.study.cohort.cohort import Cohort
from bids_app.targets.target import Target

MATCH = {"cross-sample": ("age",), "holdout": ()}


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    settings: StudySettings  # with every default filled in
    saved: Estimator | None = None  # a model to apply, in which case none is trained
    own: Mapping[str, Any] = field(default_factory=dict)  # the user's estimators, by name

    @property
    def models(self) -> dict[str, Model]:
        """Each model by its name, before it is set up for a split."""
        return {name: self._model(name) for name in self.settings.models or ()}

    def set_up(self, name: str, model: Model, split: Split) -> Model:
        ready = model.for_study(self.settings, self.cohort.space, split)
        if name in self.own and isinstance(model, Estimator):  # one of ours, with their parameters
            usual = type(model)().get_params()
            given = model.get_params().items()
            ready.set_params(
                **{key: value for key, value in given if repr(value) != repr(usual[key])}
            )
        ready.name = name
        return ready

    def _model(self, name: str) -> Model:
        model = self.own[name] if name in self.own else resolve(MODELS[name])()
        if not isinstance(model, Model) or (name in self.own and is_users_subclass(model)):
            return OwnModel(name, model)
        if why := _unsuited(type(model), self.settings.features, self.cohort.target):
            raise UsageError(f"The model {name} {why}.")
        return model


def with_defaults[Settings: StudySettings](
    settings: Settings, training_samples: int, target: Target, is_target: Callable[[str], bool]
) -> Settings:
    """Fill in the design, the confounds, the matching and the models, as the kind's paper did."""
    kind = resolve(FEATURE_KINDS[settings.features])
    design = settings.design or (
        kind.design_for_one_sample if training_samples == 1 else "cross-sample"
    )
    for name in filter(is_target, (*(settings.confounds or ()), *(settings.match or ()))):
        raise UsageError(f"{name} is the target, so take it out of --confounds and --match.")
    if settings.match and not target.is_binary:
        raise UsageError(
            f"--match pairs people of two classes, which {target.name} does not have. Use "
            "--confounds instead."
        )

    def chosen(given: tuple[str, ...] | None, usual: tuple[str, ...]) -> tuple[str, ...]:
        others = tuple(name for name in usual if not is_target(name))
        return others if given is None else given

    return replace(
        settings,
        design=design,
        confounds=chosen(settings.confounds, kind.confounds),
        match=chosen(settings.match, MATCH[design] if target.is_binary else ()),
        match_everywhere=bool(settings.match),
        models=_model_names(settings, target),
    )


def _model_names(settings: StudySettings, target: Target) -> tuple[str, ...]:
    """Ours in the registry's order, then the user's."""
    ours = {name: resolve(entry) for name, entry in MODELS.items()}
    why_not = {name: _unsuited(model, settings.features, target) for name, model in ours.items()}
    suited = [name for name in ours if not why_not[name]]
    asked = settings.models or [name for name in suited if ours[name].is_default(target)]
    for name in filter(why_not.get, asked):
        raise UsageError(f"--models {name} {why_not[name]}. Here, choose from {', '.join(suited)}.")
    return (
        *(name for name in ours if name in asked),
        *(name for name in asked if name not in ours),
    )


def _unsuited(model: type[Model], features: str, target: Target) -> str:
    if features not in (model.feature_kinds or [features]):
        return f"needs --features {model.feature_kinds[0]}"
    if model.needs_two_classes and not target.is_binary:
        return f"needs a target of two classes, which {target.name} is not"
    return ""
