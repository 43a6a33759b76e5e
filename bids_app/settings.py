"""What a run was asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bids_app import defaults


@dataclass(frozen=True, kw_only=True)
class ScanSelection:
    """Which scans of a dataset to use. Labels carry no `sub-`, `ses-` or `task-`; empty is all."""

    participant_label: tuple[str, ...] = ()
    session_label: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    bids_filter_file: Path | None = None
    feature_pattern: str | None = None


@dataclass(frozen=True, kw_only=True)
class PhenotypeSettings:
    """How to read a dataset's table of people. None is the usual column, if there is one."""

    phenotypes: tuple[Path, ...] = ()
    id_column: str | None = None
    target: str | None = None
    age_column: str | None = None
    sex_coding: Mapping[str, str] = field(default_factory=dict)
    family_column: str | None = None
    motion_column: str | None = None
    class_names: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Inclusion:
    """Which of a dataset's people enter the study."""

    min_age: float | None = None
    keep: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    drop: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    max_mean_fd: float | None = None


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """One dataset of a group analysis."""

    name: str
    sample: str
    # Features come from the first of these folders that has any.
    folders: tuple[Path, ...]
    sample_column: str | None = None
    external: bool = False
    # Passed over if it has no features, or only those of another dataset.
    optional: bool = False
    scans: ScanSelection = ScanSelection()
    table: PhenotypeSettings = field(default_factory=PhenotypeSettings)
    inclusion: Inclusion = field(default_factory=Inclusion)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What every run needs."""

    nprocs: int
    mem_mb: int
    work_dir: Path | None = None
    features: str = defaults.FEATURES
    skip_reports: bool = False
    command: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CommonSettings(RunSettings):
    """What both levels of the command need."""

    bids_dir: Path
    output_dir: Path
    work_dir: Path
    atlas: str | None = None
    atlas_space: str | None = None
    space: str | None = None


@dataclass(frozen=True)
class Plugin:
    """One of nipype's plugins, such as SLURM, and its `plugin_args`."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ParticipantSettings(CommonSettings):
    """From scans to features."""

    scans: ScanSelection = ScanSelection()
    denoise: str = defaults.DENOISE[0]
    min_coverage: float = defaults.MIN_COVERAGE
    bold_pattern: str | None = None
    assume_space: str | None = None
    cleaned: str | None = None
    plugin: Plugin | None = None


@dataclass(frozen=True, kw_only=True)
class StudySettings(RunSettings):
    """How a study is run, wherever its features lie. None leaves it to the data."""

    datasets: tuple[Dataset, ...]
    external: tuple[str, ...] = ()
    confounds: tuple[str, ...] | None = None
    extrapolate_confounds: bool = False
    match: tuple[str, ...] | None = None
    match_everywhere: bool = False  # if it was asked for; by default, only in the paper's sets
    target_type: str | None = None
    age_caliper: float = defaults.AGE_CALIPER
    folds: int = defaults.FOLDS
    repeats: int = defaults.REPEATS
    inner_folds: int = defaults.INNER_FOLDS
    # By training set; the key "" serves the rest. Each is a scikit-learn `param_grid`.
    grids: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    seed: int = defaults.SEED
    models: tuple[str, ...] | None = None
    parcels: tuple[str, ...] = ()
    permutations: int = 0
    subgroups: tuple[str, ...] = ()
    leave_one_sample_out: bool = False
    design: str | None = None
    holdout: float = defaults.HOLDOUT
    search_steps: int = defaults.SEARCH_STEPS
    save_training_data: bool = False
    apply: Path | None = None
    analysis: str = defaults.ANALYSIS
    dask_scheduler: str | None = None

    def grid_for(self, train: str) -> list[dict[str, Any]] | None:
        return self.grids.get(train, self.grids.get(""))


@dataclass(frozen=True, kw_only=True)
class GroupSettings(CommonSettings, StudySettings):
    """A study of the features in folders."""

    model_atlas: tuple[str, int] = ("", 0)  # with `apply`: its name, and its number of parcels


@dataclass(frozen=True, kw_only=True)
class ArraySettings(StudySettings):
    """A study of features in memory. An atlas names their parcels and draws them."""

    atlas: str | None = None
    atlas_space: str | None = None
