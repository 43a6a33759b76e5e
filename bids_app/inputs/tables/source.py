"""Tables of features in a folder, such as FreeSurfer's or ENIGMA's."""

from pathlib import Path

import numpy as np
import pandas as pd

from bids_app.errors import InputError, UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.text_tables import MISSING, find_column, read_user_table
from bids_app.inputs.origins.origin import Origin
from bids_app.inputs.phenotypes.files import ID_COLUMNS, SESSION_COLUMNS
from bids_app.inputs.phenotypes.measures import find_measure
from bids_app.inputs.phenotypes.values import loose_label, numbers_or_text, participant_id
from bids_app.inputs.sources.source import FeatureSource, PersonFeatures
from bids_app.inputs.tables.columns import feature_columns
from bids_app.settings import GroupSettings, ScanSelection

UNKNOWN = (-999, -9999, -99999)
LARGEST_HEAD_ML = 10_000  # a larger number is in cubic millimetres


def find_table(
    folder: Path, origin: Origin, scans: ScanSelection, settings: GroupSettings
) -> FeatureSource | None:
    """Several files, such as one for each hemisphere, are joined by id."""
    if not scans.feature_pattern or Path(scans.feature_pattern).is_absolute():
        raise UsageError(
            "--features table needs --feature-pattern, with the table's path inside BIDS_DIR."
        )
    if scans.task or scans.bids_filter_file or settings.space or settings.atlas:
        raise UsageError(
            "A table has no tasks, entities, space or atlas. Select its people with --keep "
            "or --drop."
        )
    named = folder / scans.feature_pattern
    if not (
        paths := [named]
        if named.is_file()
        else sorted(filter(Path.is_file, folder.glob(scans.feature_pattern)))
    ):
        return None
    id_names = [
        *filter(None, (dataset.table.id_column for dataset in settings.datasets)),
        *ID_COLUMNS,
    ]
    table = _joined([_read(path, id_names, scans) for path in paths], paths)
    if asked := set(map(loose_label, scans.participant_label)):
        table = table[table.index.map(loose_label).isin(asked)]
    columns = feature_columns(table, settings, " and ".join(map(str, paths)))
    values, tiv = (
        table[columns].to_numpy(np.float32),
        find_measure(table.select_dtypes(float), "tiv"),
    )
    sizes = table[tiv].where(table[tiv] > 0).to_numpy() if tiv else np.full(len(table), np.nan)
    sizes = np.where(sizes > LARGEST_HEAD_ML, sizes / 1000, sizes)
    return FeatureSource(
        folder=folder,
        origin=origin,
        space=FeatureSpace(kind="table", name="table", columns=tuple(columns)),
        n_features=len(columns),
        files=dict.fromkeys(table.index, paths),
        rows={
            person: PersonFeatures(
                values=row, missing_fraction=float(np.isnan(row).mean()), tiv=size
            )
            for person, row, size in zip(table.index, values, sizes, strict=True)
        },
        visits={person: set(scans.session_label) for person in table.index},
        tables=tuple(paths[:1]),
    )


def _read(path: Path, id_names: list[str], scans: ScanSelection) -> pd.DataFrame:
    cells = read_user_table(path, [*id_names, *SESSION_COLUMNS])
    # FreeSurfer heads the ids with the measure's name.
    ids = find_column(cells.columns, *id_names) or cells.columns[0]
    if scans.session_label:
        if not (session := find_column(cells.columns, *SESSION_COLUMNS)):
            raise UsageError(f"{path} has no column of sessions. Leave out --session-label.")
        cells = cells[cells[session].map(loose_label).isin(map(loose_label, scans.session_label))]
    cells = cells[cells[ids] != ""]
    people = pd.Index(cells.pop(ids).map(participant_id))
    if people.has_duplicates or people.empty:
        cause = f"{people[people.duplicated()][0]} twice" if len(people) else "nobody"
        raise InputError(
            f"{path} has {cause} in its column {ids!r}. It needs one row for each person: "
            "choose a visit with --session-label, or name the ids with --id-column."
        )
    columns = {
        name: _as_numbers(own, f"the column {name!r} of {path}") for name, own in cells.items()
    }
    return pd.DataFrame(columns, people)


def _as_numbers(cells: pd.Series, where: str) -> np.ndarray:
    try:
        values = cells.to_numpy().astype(float)
    except ValueError:
        values = numbers_or_text(cells.mask(cells.str.casefold().isin(MISSING)), where).to_numpy()
    if values.dtype != float:
        return values
    if np.isinf(values).any():
        raise InputError(f"There is an infinite value in {where}. Write n/a if it is unknown.")
    is_code = np.isin(values, UNKNOWN) & ~(values[~np.isin(values, UNKNOWN)] < -100).any()
    return np.where(is_code, np.nan, values)


def _joined(tables: list[pd.DataFrame], paths: list[Path]) -> pd.DataFrame:
    """A column that files share is used once if it is the same, and else named by its file."""
    joined = tables[0]
    for table, path in zip(tables[1:], paths[1:], strict=True):
        if not len(both := joined.index.intersection(table.index)):
            joined = pd.concat([joined, table])  # other people, as in a file for each site
            continue
        shared = table.columns.intersection(joined.columns)
        same = [name for name in shared if table[name][both].equals(joined[name][both])]
        own = table.drop(columns=same).rename(
            columns={name: f"{name} ({path.stem})" for name in shared}
        )
        joined = joined.join(own, how="outer")
    return joined
