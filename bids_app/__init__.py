"""parcelwise: does a brain classifier hold up on other people's data?"""

__version__ = "0.2.0"

# Imported on first use, so that `parcelwise --help` does not wait for NumPy.
_HOMES = {
    "InputError": "errors",
    "ParcelwiseSVC": "learning.models.parcelwise",
    "WholeBrainClassifier": "learning.models.whole_brain",
    "WholeBrainRegressor": "learning.models.whole_brain",
    "ParcelwiseRidge": "learning.models.parcelwise_ridge",
    "ParcelwiseRidgeClassifier": "learning.models.parcelwise_ridge",
    "run_study": "api",
    "Results": "study.results",
    "GrayMatterSVC": "learning.models.gray_matter",
    "nested_cv": "learning.estimator",
    "load_model": "learning.saving",
    "save_model": "learning.saving",
    "read_phenotypes": "inputs.phenotypes.tables",
    "init_connectome_wf": "workflows.participant.connectome.workflow",
    "init_gray_matter_wf": "workflows.participant.gray_matter.workflow",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
