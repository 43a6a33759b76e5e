"""Finding the estimators that --models names as `FILE.py:NAME` or `MODULE:NAME`."""

import re
import runpy
import sys
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from bids_app.errors import InputError, MissingInput, UsageError
from bids_app.registry import MODELS


def load_models(items: Sequence[str]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return every model's name, and the estimators of those that are the user's own."""
    names = []
    own: dict[str, Any] = {}
    for item in items:
        source, _, name = item.rpartition(":")
        if source:
            check_own_name(name, own)
            own[name] = _estimator(source, name)
        elif name not in MODELS:
            raise unknown_model(item, "or name your own as FILE.py:NAME or MODULE:NAME")
        names.append(name)
    return tuple(names), own


def named_models(models: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The same for `run_study`, which also takes a dict from names to estimators or None."""
    if not isinstance(models, Mapping):
        names = [models] if isinstance(models, str) else [] if models is None else models
        if (
            not isinstance(names, Collection)
            or hasattr(names, "fit")
            or not all(isinstance(n, str) for n in names)
        ):
            raise UsageError('Give each model of your own a name: models={"mine": estimator}.')
        return load_models(list(names))
    own: dict[str, Any] = {}
    for name, estimator in models.items():
        if estimator is not None:
            check_own_name(name, own)
            own[name] = estimator
        elif name not in MODELS:
            raise unknown_model(name, "or give an estimator in place of None")
    return tuple(models), own


def unknown_model(name: object, otherwise: str) -> UsageError:
    return UsageError(f"--models has no {name!r}. Choose from {', '.join(MODELS)}, {otherwise}.")


def check_own_name(name: object, taken: Collection[str]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .+-]{0,59}", name):
        raise UsageError(f"{name!r} cannot name a model. Use up to 60 letters, digits, - and _.")
    if name.casefold() in map(str.casefold, (*MODELS, *taken)):
        raise UsageError(f"Another model is already named {name}. Give yours a name of its own.")


def _estimator(source: str, name: str) -> Any:
    path = Path(source).expanduser().absolute()
    is_file = source.endswith(".py")
    if is_file and not path.is_file():
        raise MissingInput(
            f"{path}: no such file. Check --models, and that a container has it mounted."
        )
    # As for a script, modules beside it can be imported.
    sys.path.append(str(path.parent if is_file else Path.cwd()))
    try:
        members = runpy.run_path(str(path)) if is_file else vars(import_module(source))
        found = members.get(name)
        is_factory = callable(found) and (isinstance(found, type) or not hasattr(found, "fit"))
        estimator = found() if is_factory else found  # type: ignore[misc]
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The model {name} could not be loaded from {source} ({type(error).__name__}: "
            f"{error}). Mend that, and run again."
        ) from error
    if name not in members:
        raise UsageError(
            f"{source} has nothing named {name!r}. Name an estimator in it, or a function "
            "that returns one."
        )
    if not hasattr(estimator, "fit"):
        raise InputError(
            f"{source}:{name} gives {estimator!r:.100}. It must be a scikit-learn estimator, "
            "or return one."
        )
    return estimator
