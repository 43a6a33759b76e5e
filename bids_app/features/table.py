"""A table of features: one column for each, in any units."""

from bids_app.features.kind import FeatureKind
from bids_app.formats.feature_space import FeatureSpace
from bids_app.inputs.tables.source import find_table


class Table(FeatureKind):
    title = "a table of features"
    has_mixed_units = True
    find = find_table
    endings = (".tsv", ".csv", ".txt", ".xlsx")

    @staticmethod
    def difference(one: FeatureSpace, other: FeatureSpace) -> str | None:
        if odd := set(one.columns) ^ set(other.columns):
            return f"only one has a column {min(odd)!r}"
        return None

    @staticmethod
    def describe(space: FeatureSpace) -> str:
        return f"the {len(space.columns)} columns of a table"
