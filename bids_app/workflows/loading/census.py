"""What the tables say about everyone in a study, before any features are read."""

from collections.abc import Mapping, Sequence

import pandas as pd

from bids_app.errors import InputError, UsageError
from bids_app.formats.text_tables import column_key
from bids_app.inputs.phenotypes.dataset_people import DatasetPeople
from bids_app.inputs.phenotypes.measures import MEASURES
from bids_app.inputs.phenotypes.sex import SEXES
from bids_app.inputs.phenotypes.values import code, is_number, numbers_or_text
from bids_app.learning.saving import ModelDescription
from bids_app.settings import StudySettings
from bids_app.study.cohort import inclusion
from bids_app.study.cohort.cohort import is_target
from bids_app.study.cohort.comparability import SEX, common_target, compare_classes
from bids_app.study.cohort.inclusion import (
    external_samples,
    name_samples,
    require_anyone,
    safe_names,
)
from bids_app.study.cohort.roster import FEW_IN_A_CLASS
from bids_app.study.study import with_defaults
from bids_app.targets.choice import choose_target, recorded_target
from bids_app.targets.classes import MOST_CLASSES
from bids_app.targets.target import Target

THE_MODEL = "the model"
MOST_SUBGROUPS = 100
BUILT_IN = ("age", "sex", "sample", *MEASURES)


def covariate_names(settings: StudySettings) -> list[str]:
    return list(dict.fromkeys((*(settings.confounds or ()), *(settings.match or ()))))


def table_columns(settings: StudySettings) -> list[str]:
    """The covariates and subgroups that are plain columns of the tables, which no default is."""
    names = dict.fromkeys((*covariate_names(settings), *settings.subgroups))
    return [name for name in names if column_key(name) not in BUILT_IN]


class Census:
    """`people` has a row for everyone, sorted by dataset and id, with their sample and reason."""

    def __init__(
        self,
        settings: StudySettings,
        tables: Mapping[str, DatasetPeople],
        model: ModelDescription | None,
    ) -> None:
        """People need no labels for a saved `model`, whose target and confounds then hold."""
        self._settings, self._model, self.tables = settings, model, dict(sorted(tables.items()))
        self.datasets = {d.name: d for d in settings.datasets if d.name in tables}
        self.notes = [f"{name}: {note}" for name, t in self.tables.items() for note in t.notes]
        people = {name: table.people for name, table in self.tables.items()}
        self.people = pd.concat(people, names=["dataset"]).reset_index()
        self._columns = pd.concat([t.columns for t in self.tables.values()], ignore_index=True)
        target_name, self.warnings = self._name_target()
        self.external = self._name_samples()
        self.people["reason"] = pd.concat(
            inclusion.reasons_from_tables(
                members,
                self.datasets[name].inclusion,
                None if model else target_name,
                self.datasets[name].sample_column,
            )
            for name, members in self.people.groupby("dataset")
        )
        require_anyone(self.people["reason"], "the study")
        # The number of samples decides the design, and so which columns people must have.
        samples = set(self.people["sample"][self.people["reason"] == ""]).difference(self.external)
        self.target = self._read_target(target_name)
        self.settings = (
            settings
            if model
            else with_defaults(settings, len(samples), self.target, self._is_target)
        )
        self._covariates = covariate_names(self.settings)
        self.require_values(measured=False)
        require_anyone(self.people["reason"], "the study")
        self._refuse_useless(() if model else settings.confounds or ())
        self.with_sites, self.subgroups = self._name_sites(), self._subgroups()

    def _read_target(self, name: str) -> Target:
        """Decide what kind of target the included people have, and turn their labels into it."""
        if name == SEX and self._settings.target_type != "continuous" and self._sexes_are_named():
            return recorded_target(name, SEXES)
        included = self.people[self.people["reason"] == ""]
        values = {key: set(own.dropna()) for key, own in included.groupby("dataset")["label"]}
        if not self._model and included["label"].nunique() > MOST_CLASSES:
            numbers_or_text(included["label"], self._place(name))  # names a stray word
        if model := self._model:
            values = {THE_MODEL: set(model.classes)} | values
            target = recorded_target(name, model.classes)
            if (
                found := choose_target(name, values, target.kind) if model.classes else target
            ) != target:
                raise InputError(
                    f"The model knows {name} as {' or '.join(model.classes)}, but there is also "
                    f"{', '.join(sorted(set(found.classes) - set(model.classes)))}. Spell "
                    "the classes as the model does, name codes with --class-names CODE=NAME, or "
                    f"choose with --keep {name}=A {name}=B."
                )
        else:
            target = choose_target(name, values, self._settings.target_type)
        self.warnings += compare_classes(values, target)
        self.people["label"] = target.parse(self.people["label"])
        return target

    def _sexes_are_named(self) -> bool:
        """1 is male in one dataset and female in the next, so bare codes never meet another's."""
        coded = [table for table in self.tables.values() if table.has_bare_codes]
        if coded and (self._model or len(self.tables) > 1):
            raise InputError(coded[0].problems["sex"])
        if self._model and any(map(is_number, self._model.classes)):
            self.people["label"] = None
            self.warnings.append(
                f"The model knows sex only by the codes {' and '.join(self._model.classes)}, so it "
                "is not scored. To score it, train it again with --sex-coding."
            )
        return not coded

    def _is_target(self, name: str) -> bool:
        included = self.people["reason"] == ""
        column = self._values(name)[included].rename(name)
        return is_target(column, self.people["label"][included], self.target)

    def _refuse_useless(self, confounds: Sequence[str]) -> None:
        """Refuse a confound that tells people or classes apart, as it would take all with it."""
        labels = self.people["label"][self.people["reason"] == ""]
        for name in confounds:
            values = self._values(name)
            classes = labels.groupby(values).nunique()
            if values.dtype != float and len(classes) > max(MOST_CLASSES, len(labels) / 2):
                raise UsageError(
                    f"{name} is text with {len(classes)} values in {len(labels)} people, so "
                    "removing it would leave nothing to predict. Give a date as a number, such as "
                    "days since the first scan, or take it out of --confounds."
                )
            has_few_values = 1 < len(classes) <= min(MOST_CLASSES, len(labels) / FEW_IN_A_CLASS)
            if self.target.classes and has_few_values and classes.max() == 1:
                raise UsageError(
                    f"Each value of {name} has only one class of {self.target.name}, so removing "
                    "it would leave nothing to predict. Take it out of --confounds."
                )

    def _name_sites(self) -> set[str]:
        """Add `stratum`: the sample, split by its sites. Return the datasets that have such."""
        people = self.people
        scanners = people["scanner"].fillna("").where(people["reason"] == "")
        is_split = scanners.groupby(people["sample"]).transform("nunique") > 1
        people["stratum"] = people["sample"].mask(
            is_split, people["sample"].astype(str) + "\t" + scanners.astype(str)
        )
        split = {
            name for name in people["dataset"][is_split].unique() if self.tables[name].site_columns
        }
        self.notes += [
            f"{name}: People of one sample differ in "
            f"{' and '.join(self.tables[name].site_columns)}, so each is compared only "
            "with others of the same value. --sample-column would test each as a new site."
            for name in sorted(split)
        ]
        return split

    def _subgroups(self) -> pd.DataFrame:
        values = pd.DataFrame(
            {name: self._values(name) for name in self.settings.subgroups}, self.people.index
        )
        for name, column in values[self.people["reason"] == ""].items():
            if column.isna().all():
                raise self._absent_column(next(iter(self.tables)), str(name), "--subgroups")
            if column.dtype != float and column.nunique() > MOST_SUBGROUPS:
                raise InputError(
                    f"{name!r} has {column.nunique()} values, and the limit for --subgroups "
                    f"is {MOST_SUBGROUPS}. Name a column of groups, or of numbers."
                )
        return values

    def covariates(self) -> pd.DataFrame:
        values = {name: self._values(name) for name in self._covariates}
        return pd.DataFrame(values, self.people.index)

    def require_values(self, *, measured: bool) -> None:
        """Leave out whoever lacks a value that is needed; refuse a dataset in which all do.

        Mean FD and TIV are `measured`: they can come with the features, so they wait for those.
        """
        people = self.people
        for name, needed, option, is_covariate in self._needs():
            if (column_key(name) in MEASURES) != measured:
                continue
            lacking = self._values(name).isna()
            candidates = needed & people["scanned"] & (people["row"] >= 0 if measured else True)
            for dataset, lack in lacking[candidates].groupby(people["dataset"]):
                if lack.all():
                    raise self._absent_column(str(dataset), name, option)
            if is_covariate:
                reason = f"no value for {name}"
                people["reason"] = inclusion.add_reason(people["reason"], needed & lacking, reason)
        if measured and "tiv" in map(column_key, self._covariates):
            self._refuse_mixed_units(people["tiv"][people["reason"] == ""])

    def _needs(self) -> list[tuple[str, pd.Series, str, bool]]:
        """List each column, who needs it, the option that asks for it, and if it is a covariate."""
        settings, people = self.settings, self.people
        needs = []
        option = "--confounds and --match (none turns each off)"
        if self._model:
            option = "--confounds when the model is trained"
        for name in self._covariates:
            only_matched = name not in (settings.confounds or ())
            exempt = people["sample"].isin(self.external if only_matched else ())  # never matched
            needs.append((name, ~exempt, option, True))
        for dataset in self.datasets.values():
            members = people["dataset"] == dataset.name
            if dataset.inclusion.min_age is not None:
                needs.append(("age", members, "--min-age", False))
            if dataset.inclusion.max_mean_fd is not None:
                needs.append(("mean_fd", members, "--max-mean-fd", False))
        return needs

    def _values(self, name: str) -> pd.Series:
        if column_key(name) in BUILT_IN:
            return self.people[column_key(name)]
        values = self._columns[name]
        is_category = any(name in table.categorical for table in self.tables.values())
        if self._model:
            is_category = name in self._model.confound_levels
        if not is_category:
            values = numbers_or_text(values, self._place(name))
        return values if values.dtype == float else values.map(code, na_action="ignore")

    def _place(self, column: str) -> str:
        paths = (str(path) for table in self.tables.values() for path in table.tables)
        return f"the column {column!r} of {' or '.join(dict.fromkeys(paths)) or 'the tables'}"

    def _absent_column(self, dataset: str, name: str, option: str) -> InputError:
        table = self.tables[dataset]
        problem = table.problems.get(name) or table.problems.get(column_key(name))
        where = (
            " or ".join(map(str, table.tables)) or f"a table given as --phenotypes {dataset}=FILE"
        )
        return InputError(
            f"The dataset {dataset} has no values for {name!r}. "
            + (problem or f"Add them to a column {name!r} in {where}.")
            + f" Or do without {name} in {option}."
        )

    def _refuse_mixed_units(self, tiv: pd.Series) -> None:
        if tiv.max() > 100 * tiv.min():
            least, most = self.people["dataset"][[tiv.idxmin(), tiv.idxmax()]]
            raise InputError(
                f"TIV runs from {tiv.min():g} (in {least}) to {tiv.max():g} (in {most}), so it is "
                "not in one unit. Give it in millilitres in every table, and n/a if it is unknown."
            )

    def _name_target(self) -> tuple[str, list[str]]:
        columns = {THE_MODEL: self._model.target} if self._model else {}
        for name, table in self.tables.items():
            columns[name] = SEX if table.target_is_sex else str(self.datasets[name].table.target)
        return common_target(columns)

    def _name_samples(self) -> tuple[str, ...]:
        """Add `sample` to `people`, and return the external samples."""
        people, datasets = self.people, self.datasets.values()
        asked = [dataset.name for dataset in datasets if dataset.sample_column]
        split = [name for name in asked if people["site"][people["dataset"] == name].notna().any()]
        for name in sorted(set(asked) - set(split)):
            column = self.datasets[name].sample_column
            if all(self.datasets[other].sample_column != column for other in split):
                problem = self.tables[name].problems.get("site")
                raise InputError(problem or f"{name} has no values for --sample-column {column}.")
            self.notes.append(f"{name}: It has no values for {column}, so it stays one sample.")
        groups = people["dataset"].map({dataset.name: dataset.sample for dataset in datasets})
        given = name_samples(groups, people["site"], people["dataset"].isin(split))
        renamed = safe_names(sorted(set(given.dropna())))
        people["given_sample"], people["sample"] = given, given.replace(renamed)
        self.notes += [
            f"The sample {old} is called {new} here, as its own name has a meaning in the results."
            for old, new in renamed.items()
        ]
        flagged = people["dataset"].isin([dataset.name for dataset in datasets if dataset.external])
        external = external_samples(people, self._settings.external)
        return tuple(sorted(external.union(people["sample"][flagged].dropna())))
