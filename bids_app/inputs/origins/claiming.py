"""An output folder belongs to the dataset whose features it holds."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bids_app.errors import ExitCode, InputError
from bids_app.formats.checksums import crc32
from bids_app.formats.derivatives import SOURCE_LINK, SourceLink
from bids_app.inputs.origins.records import SIDECARS, Extracted, Place, Standing
from bids_app.inputs.phenotype_files import find_participants_table, linked_datasets, open_tables
from bids_app.inputs.phenotype_values import loose_label


def claim_output(output_dir: Path, source: Path, kind: str, people: Collection[str]) -> SourceLink:
    """Return the link to write for `source`, or refuse a folder that is another dataset's."""
    kinds = {name: Extracted(output_dir, name) for name in SIDECARS}
    own = kinds.pop(kind)
    others = [extracted for extracted in kinds.values() if extracted.first]
    datasets = [source]
    with suppress(InputError):  # extraction does not need the input's description
        datasets += linked_datasets(source)
    table = find_participants_table(datasets)
    table = table if table and table.exists() else None
    if own.first:
        objection = _objection(own, source, people, table)
    else:
        objection = next(filter(None, (_lists_nobody(table, other) for other in others)), None)
    if objection:
        raise InputError(
            f"{output_dir} holds the features of another dataset than {source}: {objection}. "
            "Give each dataset an OUTPUT_DIR of its own, also one that was preprocessed anew, and "
            "join them at the group level with --datasets.",
            ExitCode.CANNOT_CREATE,
        )
    # Scans and gray-matter maps come from different programs, so each kind has its own link.
    name = own.first.link if own.first else SOURCE_LINK + (str(len(others) + 1) if others else "")
    return SourceLink(source, name, crc32(table) if table else None)


def _objection(
    earlier: Extracted, source: Path, people: Collection[str], table: Path | None
) -> str | None:
    verdict = Place(source, earlier).verdict
    if verdict not in (Standing.CHANGED, Standing.ABSENT):
        return None
    done = {person for person, _ in earlier.records()}
    if verdict == Standing.CHANGED:
        is_one_new_scan = (
            len(done) == 1 and earlier.link == source and not earlier.had_another_table(table)
        )
        return None if is_one_new_scan else "its scans have the same names, but none is the same"
    if earlier.link and Place(earlier.link, earlier).verdict == Standing.SAME:
        return f"they were extracted from {earlier.link}"
    if both := done.intersection(people):
        return f"none of their scans is there, and {min(both)} has others"
    # The dataset may come in batches, each removed once it is done.
    return _lists_nobody(table, earlier)


def _lists_nobody(table: Path | None, earlier: Extracted) -> str | None:
    with suppress(InputError):  # the group level says what is wrong with a table
        files = open_tables([table], None, ()) if table else []
        listed = {loose_label(person) for file in files for person, _ in file.cells.index}
        if listed and not any(loose_label(person) in listed for person, _ in earlier.records()):
            return f"{table} lists none of their people"
    return None
