"""Save a fitted model with what it was trained on, and load it again."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.errors import InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.models import damaged, read_model, write_model
from bids_app.learning.estimator import Estimator
from bids_app.learning.runner import Arrays
from bids_app.registry import MODELS, resolve

_SPACE_ARRAYS = ("image", "affine")


@dataclass(frozen=True, eq=False)
class ModelDescription:
    """What a model was trained on. It says nothing about any one person."""

    space: FeatureSpace
    train: str  # the training set's name
    target: str
    classes: tuple[str, ...]  # of two, decisions are positive for the second; none if continuous
    confounds: tuple[str, ...] = ()
    # The values of each confound that is text, in the order in which they were encoded.
    confound_levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    top_units: tuple[int, ...] = ()  # the units of the top 10% in cross-validation
    cv_accuracy: tuple[float, ...] = ()  # one for each unit; NaN without cross-validation
    denoising: tuple[str, ...] = ()
    made_with: Mapping[str, str] = field(default_factory=dict)  # task, space, prior cleaning ...
    lacked_units: tuple[int, ...] = ()  # those that the training people did not have

    @property
    def making(self) -> dict[str, str]:
        return {"denoise": ", ".join(self.denoising), **self.made_with}

    @property
    def confound_terms(self) -> list[str]:
        """Name the confound behind each column that the model takes. Text can have several."""
        levels = self.confound_levels
        return [
            name
            for name in self.confounds
            for _ in range(len(levels[name]) - 1 if name in levels else 1)
        ]

    def check(self, space: FeatureSpace) -> None:
        """Refuse features that do not mean what the model's meant."""
        if unlike := self.space.difference(space):
            raise InputError(
                f"The model does not fit these data: {unlike}. "
                "Extract the features as the model's were, or use another model."
            )

    def describes(self, estimator: Estimator) -> bool:
        """Whether the features, confounds, classes and parcels are as many as the model's."""
        size, image = len(self.space.parcels), self.space.image
        n_voxels = 0 if image is None else np.count_nonzero(image)
        n_units = len(estimator.parcels_) if estimator.per_parcel else 1
        return (
            estimator.n_features_in_
            == (size * (size - 1) // 2 or len(self.space.columns) or n_voxels)
            and len(self.confound_terms) == estimator.confound_range_.shape[1]
            and len(self.classes) == len(estimator.to_arrays()["classes"])
            and len(self.cv_accuracy) in (0, n_units)
            and {*self.top_units, *self.lacked_units} <= set(range(n_units))
        )


def save_model(
    estimator: Estimator,
    path: str | os.PathLike[str],
    description: ModelDescription | None = None,
) -> None:
    """Write a fitted model to one file. A loaded model keeps its description unless given one.

    Share the file only if `estimator.holds_people_` is false.
    """
    if not isinstance(estimator, Estimator):
        raise InputError(
            f"Expected one of parcelwise's estimators, got {type(estimator).__name__}."
        )
    header: dict[str, Any] = {"model": estimator.name, "description": None}
    header["parameters"] = json.loads(json.dumps(estimator.get_params(), default=_as_json))
    if hasattr(estimator, "feature_names_in_"):
        header["columns"] = estimator.feature_names_in_.tolist()
    arrays = {f"model/{name}": array for name, array in estimator.to_arrays().items()}
    if description := description or getattr(estimator, "description_", None):
        described, more_arrays = _encode(description)
        header, arrays = header | described, arrays | more_arrays
    write_model(Path(path), header, arrays)


def load_model(path: str | os.PathLike[str]) -> Estimator:
    """Read a model without running any code from it. Its `description_` may be None."""
    path = Path(path)
    header, arrays = read_model(path)
    try:
        if header["model"] not in MODELS:
            raise InputError(
                f"{path} holds a {header['model']!r} model, which this release does not know. "
                "Upgrade parcelwise."
            )
        own = {name.removeprefix("model/"): array for name, array in arrays.items()}
        estimator = resolve(MODELS[header["model"]]).from_arrays(own)
        estimator.set_params(**header.get("parameters", {}))
        if "columns" in header:
            estimator.feature_names_in_ = np.array(header["columns"], object)
        estimator.description_ = header["description"] and _decode(header, arrays)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from error
    return estimator


def _encode(description: ModelDescription) -> tuple[dict[str, Any], Arrays]:
    space = dict(vars(description.space))
    arrays = {f"space/{name}": space.pop(name) for name in _SPACE_ARRAYS}
    arrays["cv_accuracy"] = np.array(description.cv_accuracy, dtype=np.float64)
    arrays["top_units"] = np.array(description.top_units, dtype=np.int64)
    header = {
        "space": space,
        "train": description.train,
        "target": description.target,
        "classes": [str(name) for name in description.classes],
        "confounds": description.confounds,
        "confound_levels": dict(description.confound_levels),
        "lacked_units": description.lacked_units,
        "denoising": description.denoising,
        "made_with": dict(description.made_with),
    }
    return {"description": header}, {
        name: array for name, array in arrays.items() if array is not None
    }


def _decode(header: dict[str, Any], arrays: Arrays) -> ModelDescription:
    described = header["description"]
    space: dict[str, Any] = _with_tuples(described["space"]) | {
        name: arrays.get(f"space/{name}") for name in _SPACE_ARRAYS
    }
    fields: dict[str, Any] = _with_tuples(described) | {
        "space": FeatureSpace(**space),
        "confound_levels": _with_tuples(described["confound_levels"]),
        "top_units": tuple(arrays["top_units"].tolist()),
        "cv_accuracy": tuple(arrays["cv_accuracy"].tolist()),
    }
    return ModelDescription(**fields)


def _as_json(value: Any) -> Any:
    return np.asarray(value).tolist()


def _with_tuples(table: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
