"""Finding the tables that describe people, and opening them with their sidecars."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd

from bids_app.errors import InputError
from bids_app.formats.files import read_json_object
from bids_app.formats.text_tables import find_column, is_missing, read_user_table
from bids_app.inputs.phenotypes.values import listing, loose_label, missing_codes, participant_id

ID_COLUMNS = (
    *("participant_id", "participantid", "participant"),
    *("subject", "subject_id", "subjectid", "subjid", "sub_id", "sub", "id"),
)
SESSION_COLUMNS = ("session_id", "session", "ses")
USUAL_COLUMNS = ("sex", "gender", "age", "family_id", "mean_fd", "tiv")
NO_SESSION = "?"  # of a row that leaves the session blank, in a table that has sessions


@dataclass(frozen=True, eq=False)
class PhenotypeFile:
    """One table. `cells` is text or NaN, indexed by `participant_id` and `session` ("" if none)."""

    path: Path
    cells: pd.DataFrame
    sidecar: Mapping[str, Any]

    def column(self, name: str) -> str | None:
        return find_column(self.cells.columns, name)

    def without_missing_codes(self, column: str, *, is_id: bool) -> PhenotypeFile:
        """Return the file with the column's codes for "unknown" left empty."""
        cells = self.cells[column]
        codes = missing_codes(cells.dropna().unique(), self.levels(column), is_id=is_id)
        if not codes:
            return self
        return replace(self, cells=self.cells.assign(**{column: cells.mask(cells.isin(codes))}))

    def metadata(self, column: str, key: str) -> Any:
        """Return a column's `Levels` or `Units`, or None."""
        entry = self.sidecar.get(find_column(self.sidecar, column) or "")
        return entry.get(find_column(entry, key)) if isinstance(entry, dict) else None

    def levels(self, column: str) -> dict[str, str]:
        levels = self.metadata(column, "Levels")
        return {
            value: str(meaning.get("Description", "") if isinstance(meaning, dict) else meaning)
            for value, meaning in (levels.items() if isinstance(levels, dict) else ())
        }


def open_tables(
    paths: Sequence[Path], id_column: str | None, named: Sequence[str]
) -> list[PhenotypeFile]:
    """Open the tables, and the sessions files that belong to a `participants.tsv`."""
    files = []
    for path in paths:
        files.append(_open(path, id_column, named))
        if path.name == "participants.tsv":
            files += [_open(shared, None, named) for shared in path.parent.glob("sessions.tsv")]
            for own in sorted(path.parent.glob("sub-*/sub-*_sessions.tsv")):
                files.append(_open(own, None, named, person=own.parent.name))
    return files


def find_participants_table(datasets: Sequence[Path], *, above: bool = True) -> Path | None:
    """Look in each dataset and, if asked, in the raw roots above it and in its source data."""
    folders = []
    for root in datasets:
        around = [*_raw_root(root), root / "sourcedata/raw", root / "sourcedata"]
        folders += [root, *around] if above else [root]
    tables = (folder / "participants.tsv" for folder in folders)
    return next((table for table in tables if table.exists() or table.is_symlink()), None)


def is_simulated(datasets: Sequence[Path]) -> bool:
    """Whether any of these datasets says that we simulated it."""
    descriptions = (read_json_object(folder / "dataset_description.json") for folder in datasets)
    return any("parcelwise simulation" in str(about.get("GeneratedBy")) for about in descriptions)


def linked_dataset(folder: Path, name: str) -> Path | None:
    """Return the local folder that a dataset's description links to, whether or not it is there."""
    links = read_json_object(folder / "dataset_description.json").get("DatasetLinks")
    link = urlparse(str(links.get(name, "")) if isinstance(links, dict) else "")
    if not link.path or link.scheme not in ("", "file"):
        return None
    return folder / (url2pathname(link.path) if link.scheme == "file" else link.path)


def linked_datasets(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Yield the datasets that a derivative was made from."""
    for name in ("preprocessed", "raw") if depth else ():
        if (source := linked_dataset(folder, name)) and source.is_dir():
            yield source
            yield from linked_datasets(source, depth - 1)


def _open(
    path: Path, id_column: str | None, named: Sequence[str], person: str | None = None
) -> PhenotypeFile:
    id_names = (id_column,) if id_column else ID_COLUMNS
    expected = (*id_names, *SESSION_COLUMNS, *USUAL_COLUMNS, *named)
    table = read_user_table(path, expected, all_used=False)
    table = _without_missing(table)
    if person:
        table["participant_id"] = person
    ids = find_column(table.columns, *id_names)
    if ids is None:
        how_read = "Columns are separated by tabs, commas or semicolons"
        if path.suffix.lower() == ".xlsx":
            how_read = "Only a workbook's first sheet is read"
        raise InputError(
            f"{path} has no column {id_names[0]!r}. Its columns are {listing(table.columns, 20)}. "
            f"Name the one with the ids in --id-column. ({how_read}.)"
        )
    table = table[table[ids].notna()]
    if table.empty and not person:
        raise InputError(f"{path} lists nobody in its column {ids!r}. It needs a row per person.")
    session = find_column(table.columns, *SESSION_COLUMNS)
    sessions = [""] * len(table)
    if session and table[session].notna().any():
        sessions = [loose_label(cell) or NO_SESSION for cell in table[session].fillna("")]
    table.index = pd.MultiIndex.from_arrays(
        [[participant_id(cell) for cell in table[ids]], sessions],
        names=["participant_id", "session"],
    )
    inherited = read_json_object(path.parent.parent / "sessions.json") if person else {}
    return PhenotypeFile(path, table, inherited | read_json_object(path.with_suffix(".json")))


def open_frame(people: pd.DataFrame, ids: Sequence[str]) -> PhenotypeFile:
    """Take a DataFrame with one row for each of `ids` as if it had been read from a file."""
    cells = people.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    cells.index = pd.MultiIndex.from_product([ids, [""]], names=["participant_id", "session"])
    categories = {
        name: {"Levels": dict.fromkeys(map(str, column.cat.categories), "")}
        for name, column in people.select_dtypes("category").items()
    }
    return PhenotypeFile(Path("`people`"), _without_missing(cells.astype(object)), categories)


def _without_missing(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.mask(cells.isin([cell for cell in set(cells.to_numpy().flat) if is_missing(cell)]))


def _raw_root(folder: Path) -> list[Path]:
    folder = folder.resolve()
    return [above.parent for above in (folder, *folder.parents) if above.name == "derivatives"][:1]
