"""One row per person from any number of tables, each with any number of rows per person."""

import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from bids_app.errors import InputError, MissingInput
from bids_app.formats.text_tables import column_key, find_column
from bids_app.inputs.phenotypes.ages import (
    ages_at_scan,
    choose_age_column,
    decode_ages,
    session_age_columns,
)
from bids_app.inputs.phenotypes.files import NO_SESSION, PhenotypeFile, open_tables
from bids_app.inputs.phenotypes.sex import SEXES, decode_sex, spells_both_sexes
from bids_app.inputs.phenotypes.values import (
    code,
    is_number,
    listing,
    loose_label,
    match_ids,
    names_groups,
    words,
)
from bids_app.settings import PhenotypeSettings

logger = logging.getLogger(__name__)

SEX_COLUMNS = ("sex", "gender")
CONFLICT = " and "
MOST_ROUNDED_YEARS = 1


def read_phenotypes(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    id_column: str | None = None,
    target: str | None = None,
    age_column: str | None = None,
    sex_coding: Mapping[str, str] | None = None,
    family_column: str | None = None,
) -> pd.DataFrame:
    """Read a table of people, or several that describe the same people.

    The result is indexed by `sub-<label>`. It has `sex` (female, male or missing) and `age` in
    years, which is missing throughout if it is unclear which column holds it. It has `label` if a
    `target` is given, `family` if there is a family column, and the other columns as text.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    phenotypes = Phenotypes(
        PhenotypeSettings(
            phenotypes=tuple(map(Path, paths)),
            id_column=id_column,
            target=target,
            age_column=age_column,
            sex_coding=sex_coding or {},
            family_column=family_column,
        )
    )
    labels = phenotypes.sex() if phenotypes.target_is_sex else phenotypes.labels()
    people = pd.DataFrame({"sex": optional(phenotypes.sex, phenotypes.ids)})
    people["age"] = phenotypes.age() if age_column else optional(phenotypes.age, phenotypes.ids)
    if target:
        people["label"] = labels
    if (families := phenotypes.families()) is not None:
        people["family"] = families
    taken = {"participant_id", *people.columns}
    rest = {
        name: phenotypes.text(name) for name in phenotypes.columns if column_key(name) not in taken
    }
    return pd.concat([people, pd.DataFrame(rest)], axis="columns").rename_axis("participant_id")


def optional(read: Callable[[], pd.Series], ids: pd.Index) -> pd.Series:
    """Return a column that nothing depends on, or missing values if it cannot be read."""
    try:
        return read()
    except InputError:
        return pd.Series(float("nan"), index=ids)


class Phenotypes:
    """A dataset's tables. Each column is decoded when asked for, so only those in use can fail.

    `visits` gives the sessions of each person's scans. Ids then follow the scans' spelling, and a
    value given per session is taken from those sessions. Every result is indexed by `ids`.
    """

    def __init__(
        self,
        settings: PhenotypeSettings,
        visits: Mapping[str, Collection[str]] | None = None,
        opened: Sequence[PhenotypeFile] = (),
    ) -> None:
        if not (settings.phenotypes or opened):
            raise MissingInput("No table of people was given.")
        self.settings = settings
        self.where = " and ".join(map(str, settings.phenotypes or [one.path for one in opened]))
        self.visits = {
            person: {loose_label(session) for session in sessions}
            for person, sessions in (visits or {}).items()
        }
        named = [settings.target, settings.age_column, settings.family_column]
        files = opened or open_tables(
            settings.phenotypes, settings.id_column, list(filter(None, named))
        )
        listed = {person for file in files for person, _ in file.cells.index}
        self.respelt = match_ids(listed, self.visits)
        self.files = [replace(f, cells=f.cells.rename(index=self.respelt, level=0)) for f in files]
        self.ids = pd.Index(list(dict.fromkeys(i for f in self.files for i, _ in f.cells.index)))
        self.columns = list(dict.fromkeys(name for file in files for name in file.cells.columns))
        self.unknown_codes: dict[str, set[str]] = {}  # by column, of those read so far
        self.sex_column = self._choose_sex_column()
        target = settings.target or "sex"
        self.target_is_sex = column_key(target) in ("sex", column_key(self.sex_column or ""))
        self.has_bare_codes = self._names_bare_codes()

    def has(self, column: str) -> bool:
        return find_column(self.columns, column) is not None

    def text(self, column: str, option: str = "", *, is_id: bool = False) -> pd.Series:
        """Return a column as text. It is missing for a person whose rows disagree."""
        return self._by_person(self._stack(column, _cells, option, is_id))

    def written(self, column: str, option: str) -> pd.Series:
        """Return the same, with any codes for "unknown" left in."""
        parts = [_cells(file, name) for file, name in self._holders(column, option)]
        return self._by_person(pd.concat(parts).dropna())

    def holds_categories(self, column: str) -> bool:
        """Whether a column's numbers are codes, by its name or by its sidecar's Levels."""
        holders = self._holders(column, "")
        levels = {code(value) for file, name in holders for value in file.levels(name)}
        return names_groups(column) or set(self.text(column).dropna().map(code)) <= levels

    def stated_sex(self) -> pd.Series:
        """Return `female` or `male`, or else what the tables say instead."""
        if self.sex_column is None:
            hints = [name for name in self.columns if set(words(name)).intersection(SEX_COLUMNS)]
            raise InputError(
                f"{self.where} has no column 'sex' or 'gender'. Name the one to use with --target "
                f"(it has {listing(hints or self.columns, 20)}), and if that holds codes, say "
                "which is which with --sex-coding CODE=female CODE=male."
            )
        coding = self.settings.sex_coding or (
            self.settings.class_names if self.target_is_sex else {}
        )
        rows = self._stack(self.sex_column, lambda file, name: decode_sex(file, name, coding))
        stated: dict[str, set[str]] = {}
        for (person, _), value in rows.items():
            stated.setdefault(person, set()).add(value)
        joined = {
            person: CONFLICT.join(sorted(values.intersection(SEXES) or values))
            for person, values in stated.items()
        }
        return pd.Series(joined, dtype=object).reindex(self.ids)

    def sex(self) -> pd.Series:
        return self.stated_sex().where(lambda stated: stated.isin(SEXES))

    def labels(self) -> pd.Series:
        """Return the target, in lower case and with numbers replaced by the sidecar's Levels."""
        if self.target_is_sex and not self.has_bare_codes:
            return self.sex()
        if column_key(str(self.settings.target)) in (
            "age",
            column_key(self.settings.age_column or "age"),
        ):
            return self.age().map(lambda years: code(f"{years:.12g}"), na_action="ignore")
        names = {code(value): code(name) for value, name in self.settings.class_names.items()}
        rows = self._at_visits(
            self._stack(str(self.settings.target), partial(_categories, names), "--target")
        )
        if names and not rows.isin(names.values()).any():
            raise InputError(
                f"--class-names has {listing(names)}, but {self.settings.target!r} in "
                f"{self.where} has {listing(rows)}. Name those, as CODE=NAME."
            )
        people = rows.groupby(level=0)
        if changing := (people.nunique() > 1).sum():
            logger.warning(
                "In %s, %d people have several values of %s, which makes it unknown. If those are "
                "of different visits, choose one with --session-label.",
                self.where,
                changing,
                self.settings.target,
            )
        return people.first()[people.nunique() == 1].reindex(self.ids)

    def age(self) -> pd.Series:
        """Return the mean of each person's ages at their scans, in years."""
        return self._ages().groupby(level=0).mean().reindex(self.ids)

    def age_span(self) -> pd.Series:
        """Return the years between each person's first and last scan, as far as the tables tell."""
        people = self._ages().groupby(level=0)
        return (people.max() - people.min()).reindex(self.ids)

    def families(self) -> pd.Series | None:
        column = self.settings.family_column
        if (column or "").casefold() == "none" or (column is None and not self.has("family_id")):
            return None
        families = self.text(column or "family_id", "--family-column", is_id=True)
        if column and families.isna().all():
            raise InputError(
                f"The column {column!r} of {self.where} is empty. Fill it in, or state that nobody "
                "is related with --family-column none."
            )
        return families if families.notna().any() else None

    def _choose_sex_column(self) -> str | None:
        usual = find_column(self.columns, *SEX_COLUMNS)
        target = find_column(self.columns, self.settings.target) if self.settings.target else None
        if target is None:
            return usual
        named_so = bool(set(words(target)).intersection(SEX_COLUMNS))
        coded = bool(self.settings.sex_coding) and (named_so or usual is None)
        cells = self._stack(target, _cells)
        is_sex = column_key(target) in SEX_COLUMNS or coded or spells_both_sexes(cells)
        return target if is_sex else usual

    def _names_bare_codes(self) -> bool:
        """Whether the target that was named is sex, as two numbers that nothing explains."""
        settings, column = self.settings, self.sex_column
        if not column or column_key(settings.target or "") != column_key(column):
            return False
        has_levels = any(file.levels(name) for file, name in self._holders(column, ""))
        if has_levels or settings.sex_coding or settings.class_names:
            return False
        values = set(self._stack(column, _cells).map(code))
        return len(values) == 2 and all(map(is_number, values))

    def _ages(self) -> pd.Series:
        column = self.settings.age_column or choose_age_column(self.columns, self.where)
        rows = [self._stack(column, decode_ages, "--age-column")]
        for rival in [] if self.settings.age_column else ages_at_scan(self.columns):
            own, other = (
                ages.groupby(level=0).mean() for ages in (rows[0], self._stack(rival, decode_ages))
            )
            if (own - other).abs().max() > MOST_ROUNDED_YEARS:
                raise InputError(
                    f"In {self.where}, {column!r} and {rival!r} differ, and either could be the "
                    "age at the scan. Name the column with --age-column."
                )
        for name, session in session_age_columns(self.columns if self.visits else ()).items():
            rows.append(self._stack(name, decode_ages).rename(index={"": session}, level=1))
        return self._at_visits(pd.concat(rows))

    def _stack(
        self,
        column: str,
        decode: Callable[[PhenotypeFile, str], pd.Series],
        option: str = "",
        is_id: bool = False,
    ) -> pd.Series:
        """Gather the values of a column from every table that has it."""
        is_id = is_id or names_groups(column)
        parts = []
        for file, name in self._holders(column, option):
            known = file.without_missing_codes(name, is_id=is_id)
            if codes := set(file.cells[name][known.cells[name].isna()].dropna()):
                self.unknown_codes.setdefault(name, set()).update(codes)
            parts.append(decode(known, name))
        return pd.concat(parts).dropna()

    def _holders(self, column: str, option: str) -> list[tuple[PhenotypeFile, str]]:
        """Return the tables that have a column, each with its own spelling of the name."""
        holders = [(file, name) for file in self.files if (name := file.column(column))]
        if not holders:
            raise InputError(
                f"{self.where} has no column {column!r}; it has {listing(self.columns, 20)}. "
                f"Name one of those in {option}, or add a table that has it to --phenotypes."
            )
        return holders

    def _by_person(self, rows: pd.Series) -> pd.Series:
        rows = self._at_visits(rows)
        if rows.index.get_level_values(0).is_unique:
            return rows.droplevel("session").reindex(self.ids)
        agree = rows.map(code).groupby(level=0).nunique() == 1
        return rows.groupby(level=0).min()[agree].reindex(self.ids)

    def _at_visits(self, rows: pd.Series) -> pd.Series:
        """Keep the rows of each scanned session, or failing that, the person's general ones."""
        stated: dict[str, set[str]] = {}
        for person, session in rows.index:
            stated.setdefault(person, set()).add(session)
        wanted = {}
        for person, sessions in stated.items():
            scanned = self.visits.get(person, set())
            # A row with its session left blank serves a visit that has none of its own. If the
            # visit is unknown, that row is one among the others.
            general = {"", NO_SESSION} if scanned - sessions else set() if scanned else {""}
            wanted[person] = sessions & (scanned | general) or sessions
        return rows.loc[[session in wanted[person] for person, session in rows.index]]


def _cells(file: PhenotypeFile, column: str) -> pd.Series:
    return file.cells[column]


def _categories(names: Mapping[str, str], file: PhenotypeFile, column: str) -> pd.Series:
    levels = {
        code(value): code(meaning)
        for value, meaning in file.levels(column).items()
        if is_number(value) and meaning
    } | dict(names)
    return file.cells[column].dropna().map(lambda cell: levels.get(code(cell), code(cell)))
