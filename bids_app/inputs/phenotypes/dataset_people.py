"""Everyone in one dataset: its scans joined with its tables."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from bids_app.errors import InputError, MissingInput, NothingSelected, UsageError
from bids_app.formats.text_tables import column_key
from bids_app.inputs.origins.origin import LEFT
from bids_app.inputs.phenotypes.files import open_frame
from bids_app.inputs.phenotypes.measures import MEASURES, find_measure
from bids_app.inputs.phenotypes.tables import Phenotypes
from bids_app.inputs.phenotypes.values import (
    as_printed,
    code,
    has_digit,
    is_number,
    listing,
    loose_label,
    names_sites,
    numbers_or_text,
)
from bids_app.inputs.selection import scan_filter
from bids_app.inputs.sources.source import FeatureSource
from bids_app.settings import Dataset

logger = logging.getLogger(__name__)

SAME_VISIT_YEARS = 0.5
STALE_NAMED = 50
TEXT_FIELDS = ("label", "sex", "family_id", "site", "scanner", "unkept", "dropped")


@dataclass(kw_only=True)
class DatasetPeople:
    """`people` is indexed by id, in order, and has these columns:

    - `scanned`, `listed`: whether the person has features, and a row in the tables
    - `label`, `sex`, `family_id`, `site` (of --sample-column): text or missing
    - `scanner`: their values in all the columns that name a site or a scanner, or missing
    - `stale`: why features of theirs cannot be used, or missing
    - `other_sex`: the target is sex, and the tables give another value, or both
    - `unkept`: the first --keep column whose value the person lacks, or missing
    - `dropped`: the first --drop column whose value they have, or missing
    - `age`, `mean_fd`, `tiv`: floats
    """

    people: pd.DataFrame
    columns: pd.DataFrame  # the other columns asked for, as text
    categorical: set[str] = field(default_factory=set)  # those of them whose numbers are codes
    tables: tuple[Path, ...] = ()
    sex_column: str | None = None
    site_columns: list[str] = field(default_factory=list)
    target_is_sex: bool = True
    has_bare_codes: bool = False  # for sex, which are then the classes
    problems: dict[str, str] = field(default_factory=dict)  # why a column is missing throughout
    notes: list[str] = field(default_factory=list)


def describe_people(
    dataset: Dataset, source: FeatureSource, columns: Sequence[str], *, labels_required: bool
) -> DatasetPeople:
    visits = source.visits or {person: _sessions(files) for person, files in source.files.items()}
    tables = _tables(
        dataset,
        source,
        required=labels_required or bool(dataset.inclusion.keep or dataset.inclusion.drop),
    )
    phenotypes = Phenotypes(replace(dataset.table, phenotypes=tables), visits) if tables else None
    listed = set(phenotypes.ids) if phenotypes else set()
    asked_for = set(map(loose_label, dataset.scans.participant_label))
    unscanned = {person for person in listed if not asked_for or loose_label(person) in asked_for}
    stale = {path.name.partition("_")[0]: why for path, (why, _) in source.origin.stale.items()}
    ids = pd.Index(sorted(unscanned | set(visits) | set(stale)), name="participant_id")
    result = _blank(ids, dataset, columns)
    result.tables, result.notes = tables, list(source.notes)
    result.people["stale"] = pd.Series(stale, dtype=object)
    result.people["scanned"], result.people["listed"] = ids.isin(visits), ids.isin(listed)
    for reason, names in _stale_scans(source).items():
        result.notes.append(f"Scans left out ({reason}): {len(names)}.")
        remedy = "" if reason == LEFT else " Run the participant level again to use them."
        logger.warning("Not used (%s): %s.%s", reason, ", ".join(names[:STALE_NAMED]), remedy)
    if absent := asked_for - set(map(loose_label, ids)):
        logger.warning("%s has nobody labelled %s.", dataset.name, listing(absent))
    if phenotypes:
        if not listed.intersection(visits):
            raise InputError(
                f"Nobody in {phenotypes.where} ({listing(listed, 2)}) has features in "
                f"{source.folder} ({listing(visits, 2)}). Check --phenotypes and --id-column."
            )
        _fill(result, phenotypes, dataset, labels_required)
        _check_visits(result, phenotypes, dataset, visits)
        if labels_required:
            _require_families_of_twins(phenotypes, source)
    return result


def describe_frame(
    dataset: Dataset, people: pd.DataFrame, columns: Sequence[str], *, labels_required: bool
) -> DatasetPeople:
    """The same from a DataFrame that is indexed by id, in order. Ids stay as they are written."""
    numbers = [f"sub-{row:09d}" for row in range(len(people))]
    result = _blank(pd.Index(numbers), dataset, columns)
    _fill(
        result,
        Phenotypes(dataset.table, opened=[open_frame(people, numbers)]),
        dataset,
        labels_required,
    )
    result.people.index = result.columns.index = people.index.rename("participant_id")
    return result


def _blank(ids: pd.Index, dataset: Dataset, columns: Sequence[str]) -> DatasetPeople:
    people = pd.DataFrame(index=ids, columns=[*TEXT_FIELDS, "stale"], dtype=object)
    people[["age", *MEASURES]] = float("nan")
    return DatasetPeople(
        people=people.assign(other_sex=False, scanned=True, listed=True),
        columns=pd.DataFrame(index=ids, columns=list(columns), dtype=object),
        target_is_sex=column_key(dataset.table.target or "sex") == "sex",
    )


def _stale_scans(source: FeatureSource) -> dict[str, list[str]]:
    by_reason: dict[str, list[str]] = {}
    for reason, name in sorted(set(source.origin.stale.values())):
        by_reason.setdefault(reason, []).append(name)
    return by_reason


def _sessions(files: Sequence[Path]) -> set[str]:
    found = (re.search(r"[/_]ses-([^/_.]+)", "/".join(("", *path.parts[-3:]))) for path in files)
    return {match[1] for match in found if match}


def _tables(dataset: Dataset, source: FeatureSource, *, required: bool) -> tuple[Path, ...]:
    if dataset.table.phenotypes:
        return dataset.table.phenotypes
    if table := source.origin.find_table():
        return (table,)
    if source.tables:
        return source.tables
    if required:
        raise MissingInput(
            f"There is no participants.tsv in {source.folder} or in the dataset that it came from. "
            f"Give the table of people with --phenotypes {dataset.name}=FILE."
        )
    return ()


def _fill(result: DatasetPeople, table: Phenotypes, dataset: Dataset, labelled: bool) -> None:
    people = result.people

    def attempt(frame: pd.DataFrame, name: str, read: Callable[[], pd.Series], must: bool) -> None:
        try:
            frame[name] = read()
        except InputError as error:
            if must:
                raise
            result.problems[name] = str(error)

    attempt(people, "label", table.labels, labelled)
    attempt(people, "sex", table.sex, False)
    attempt(people, "age", table.age, dataset.table.age_column is not None)
    for name in MEASURES:
        named = dataset.table.motion_column if name == "mean_fd" else None
        if column := named or find_measure(table.columns, name):
            # Passing over a column of numbers would take a confound out of the verdict.
            must = named is not None or any(map(has_digit, table.text(column).dropna()))
            attempt(people, name, partial(_measure, table, column), must)
    _find_sites(result, table, dataset)
    for name in result.columns:
        attempt(
            result.columns,
            name,
            partial(table.text, name, "--confounds, --match or --subgroups"),
            False,
        )
        is_sample = column_key(name) == column_key(dataset.sample_column or "")
        if name not in result.problems and (is_sample or table.holds_categories(name)):
            result.categorical.add(name)
    if column := dataset.sample_column:
        attempt(people, "site", partial(table.text, column, "--sample-column", is_id=True), False)
        people["site"] = people["site"].map(as_printed, na_action="ignore")
    if (families := table.families()) is not None:
        people["family_id"] = families.map(code, na_action="ignore")
        if lone := (people["scanned"] & people["listed"] & people["family_id"].isna()).sum():
            result.notes.append(f"People without a family id, who count as unrelated: {lone}.")
    for column, values in reversed(list(dataset.inclusion.keep.items())):
        cells = _spellings(table, column, "--keep")
        kept = cells.index[cells.isin([code(value) for value in values])]
        if unmatched := [value for value in values if code(value) not in set(cells)]:
            nobody = f"Nobody in the tables has {column} = {' or '.join(unmatched)}"
            if kept.empty:
                raise NothingSelected(
                    f"{nobody}; in {table.where} the values are "
                    f"{listing(table.text(column).dropna())}. Correct --keep."
                )
            result.notes.append(f"{nobody}, which --keep names.")
        people.loc[~people.index.isin(kept), "unkept"] = column
    for column, values in reversed(list(dataset.inclusion.drop.items())):
        cells = _spellings(table, column, "--drop")
        if unmatched := [value for value in values if code(value) not in set(cells)]:
            result.notes.append(
                f"Nobody in the tables has {column} = {' or '.join(unmatched)}, which --drop names."
            )
        people.loc[people.index.isin(cells.index[cells.isin(map(code, values))]), "dropped"] = (
            column
        )
    result.target_is_sex, result.sex_column = table.target_is_sex, table.sex_column
    result.has_bare_codes = table.has_bare_codes
    if table.has_bare_codes:
        result.notes.append(
            f"Nothing says which code of {table.sex_column!r} is female, so the classes keep their "
            "codes. --sex-coding names them, as a model needs to be scored on other datasets."
        )
    elif table.target_is_sex and "label" not in result.problems:
        people["other_sex"] = table.stated_sex().reindex(people.index).notna() & people.sex.isna()
    if column_key(table.sex_column or "") == "gender":
        result.notes.append(f"The column {table.sex_column!r} stands in for sex.")
    if table.respelt:
        result.notes.append(
            "Ids matched to scans despite differences in case, punctuation or leading zeros: "
            f"{len(table.respelt)}."
        )
    result.notes += [
        f"In the column {column!r}, {listing(codes)} is taken to mean unknown."
        for column, codes in table.unknown_codes.items()
    ]
    for name, without in (("label", "labels"), ("age", "ages")):
        if name in result.problems:
            logger.info("No %s were read. If you want them: %s", without, result.problems[name])


def _find_sites(result: DatasetPeople, table: Phenotypes, dataset: Dataset) -> None:
    taken = {column_key(name or "") for name in (dataset.sample_column, dataset.table.target)}
    columns = [
        name for name in table.columns if names_sites(name) and column_key(name) not in taken
    ]
    values = pd.DataFrame(
        {name: table.text(name).map(code, na_action="ignore") for name in columns}
    )
    # A column with a value for nearly every person numbers the scans, not the scanners.
    values = values.loc[:, (values.nunique() > 1) & (values.nunique() <= values.count() / 2)]
    result.site_columns = list(values.columns)
    if result.site_columns:
        result.people["scanner"] = values.fillna("").astype(object).agg("\t".join, axis=1)


def _measure(table: Phenotypes, name: str) -> pd.Series:
    where = f"the column {name!r} of {table.where}"
    cells = table.text(name, "--motion-column")
    remarks = {cell for cell in cells.dropna() if not has_digit(cell)}  # such as "failed"
    if 0 < len(remarks) < cells.nunique():
        table.unknown_codes.setdefault(name, set()).update(remarks)
        cells = cells.mask(cells.isin(remarks))
    values = numbers_or_text(cells, where)
    if values.dtype != float:
        text = (cell for cell in values.dropna() if not is_number(cell))
        raise InputError(f"Only numbers and n/a belong in {where}: correct {listing(text)}.")
    return values


def _spellings(table: Phenotypes, column: str, option: str) -> pd.Series:
    """Values count as written and, for sex and the target, also as decoded."""
    written = table.written(column, option).dropna()
    spellings = [written.map(code)]
    if column_key(column) == column_key(table.sex_column or ""):
        spellings.append(table.sex())
    elif column_key(column) == column_key(table.settings.target or ""):
        spellings.append(table.labels())
    return pd.concat(spellings)


def _check_visits(
    result: DatasetPeople, table: Phenotypes, dataset: Dataset, visits: Mapping[str, set[str]]
) -> None:
    repeated = [person for person, sessions in visits.items() if len(sessions) > 1]
    span = pd.Series(dtype=float) if "age" in result.problems else table.age_span()
    aged = span.index[(span > SAME_VISIT_YEARS) & span.index.isin(visits)]
    chosen = any(entity == "session" for entity, _ in scan_filter(dataset.scans).rules)
    if (mixed := sorted(aged.intersection(repeated))) and not chosen:
        raise UsageError(
            f"In the dataset {dataset.name}, {len(mixed)} people were scanned at different ages, "
            f"such as {mixed[0]} in the sessions {listing(visits[mixed[0]])}. Choose one visit "
            "with --session-label, or name several there to combine them."
        )
    if repeated:
        result.notes.append(f"People whose sessions are combined: {len(repeated)}.")
    if len(aged):
        result.notes.append(f"People with several ages, whose mean is used: {len(aged)}.")


def _require_families_of_twins(table: Phenotypes, source: FeatureSource) -> None:
    if table.settings.family_column or table.families() is not None:
        return
    has_hcp_ids = all(re.fullmatch(r"sub-[1-9]\d{5}", person) for person in source.files)
    names = (path.name for files in source.files.values() for path in files)
    has_hcp_runs = any(re.search(r"_dir-(LR|RL)_", name) for name in names)
    if has_hcp_ids and (has_hcp_runs or (table.has("Subject") and table.has("Gender"))):
        raise UsageError(
            f"{source.folder} looks like HCP, a study of twins and siblings, and {table.where} has "
            "no Family_ID. Relatives on both sides of a split inflate accuracy. Add the restricted "
            "table to --phenotypes, name another column with --family-column, or state that "
            "nobody is related with --family-column none."
        )
