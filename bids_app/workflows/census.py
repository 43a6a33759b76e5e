"""What the tables say about everyone in a study, before any features are read."""

from collections.abc import Mapping, Sequence

import pandas as pd

from bids_app.errors import ExitCode, InputError
from bids_app.formats.text_tables import column_key
from bids_app.inputs.dataset_people import MEASURES, describe_people
from bids_app.inputs.feature_source import FeatureSource
from bids_app.inputs.phenotype_sex import SEXES
from bids_app.inputs.phenotype_values import code, numbers_or_text
from bids_app.learning.saving import ModelDescription
from bids_app.settings import GroupSettings
from bids_app.study import inclusion
from bids_app.study.comparability import SEX, common_classes, common_target
from bids_app.study.samples import external_samples, name_samples, safe_names

THE_MODEL = "the model"
BUILT_IN = ("age", "sex", "sample", *MEASURES)


class Census:
    """`people` has a row for everyone, sorted by dataset and id, with their sample and reason."""

    def __init__(
        self,
        settings: GroupSettings,
        sources: Mapping[str, FeatureSource],
        covariates: Sequence[str],
        model: ModelDescription | None,
    ) -> None:
        """People need no labels for a saved `model`, whose target and confounds then hold."""
        self._settings, self._model = settings, model
        labels_required = model is None
        self._covariates = list(dict.fromkeys(covariates))
        self.datasets = {d.name: d for d in settings.datasets if d.name in sources}
        columns = [name for name in self._covariates if column_key(name) not in BUILT_IN]
        self.tables = {
            name: describe_people(dataset, sources[name], columns, labels_required=labels_required)
            for name, dataset in sorted(self.datasets.items())
        }
        self._refuse_borrowed_table(sources)
        self.notes = [f"{name}: {note}" for name, t in self.tables.items() for note in t.notes]
        people = {name: table.people for name, table in self.tables.items()}
        self.people = pd.concat(people, names=["dataset"]).reset_index()
        self._columns = pd.concat([t.columns for t in self.tables.values()], ignore_index=True)
        self.target, self.warnings = self._name_target()
        self.external = self._name_samples()
        self.people["reason"] = pd.concat(
            inclusion.reasons_from_tables(
                members,
                self.datasets[name].inclusion,
                self.target if labels_required else None,
                self.datasets[name].sample_column,
            )
            for name, members in self.people.groupby("dataset")
        )

    def classes(self) -> tuple[str, str]:
        if self.target == SEX:
            return SEXES
        included = self.people[self.people["reason"] == ""]
        values = {name: set(own.dropna()) for name, own in included.groupby("dataset")["label"]}
        model = {THE_MODEL: self._model.classes} if self._model else {}
        classes, doubts = common_classes(model | values, self.target)
        self.warnings += doubts
        self.people["label"] = self.people["label"].where(self.people["label"].isin(classes))
        return classes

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
        settings, people = self._settings, self.people
        needs = []
        option = "--confounds and --match (none turns each off)"
        if self._model:
            option = "--confounds when the model is trained"
        for name in self._covariates:
            is_confound = settings.confounds is None or name in settings.confounds
            only_matched = name in (settings.match or ()) and not is_confound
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
            values = numbers_or_text(values, f"the column {name!r} of the tables")
        return values if values.dtype == float else values.map(code, na_action="ignore")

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

    @staticmethod
    def _refuse_mixed_units(tiv: pd.Series) -> None:
        if tiv.max() > 100 * tiv.min():
            raise InputError(
                f"TIV runs from {tiv.min():g} to {tiv.max():g}, so it is not in one unit. "
                "Give every value in the column 'tiv' in millilitres, and n/a if it is unknown."
            )

    def _refuse_borrowed_table(self, sources: Mapping[str, FeatureSource]) -> None:
        """Outputs made in containers can all link to one path, such as /data."""
        owners = {
            table.resolve(): name
            for name, dataset in self.datasets.items()
            if dataset.table.phenotypes
            for table in (
                *dataset.table.phenotypes,
                *(folder / "participants.tsv" for folder in dataset.folders),
            )
        }
        for name, table in self.tables.items():
            if table.tables and not self.datasets[name].table.phenotypes:
                owner = owners.setdefault(table.tables[0].resolve(), name)
                if not sources[owner].folder.samefile(sources[name].folder):
                    raise InputError(
                        f"The datasets {owner} and {name} both lead to {table.tables[0]}, which "
                        "may describe only one. Name each one's table: --phenotypes NAME=FILE.",
                        ExitCode.USAGE,
                    )

    def _name_target(self) -> tuple[str, list[str]]:
        columns = {THE_MODEL: self._model.target} if self._model else {}
        for name, table in self.tables.items():
            columns[name] = SEX if table.target_is_sex else str(self.datasets[name].table.target)
        target, doubts = common_target(columns)
        if column_key(target) in map(column_key, self._covariates):
            raise InputError(
                f"{target} is the target, so take it out of --confounds and --match.",
                ExitCode.USAGE,
            )
        return target, doubts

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
