"""From a column's values to the kind of target that they are."""

from collections.abc import Collection, Mapping, Sequence

from bids_app.errors import InputError, UsageError
from bids_app.inputs.phenotypes.values import listing
from bids_app.registry import TARGETS, resolve
from bids_app.targets.target import Target


def choose_target(name: str, values: Mapping[str, Collection[str]], kind: str | None) -> Target:
    """`values` are each dataset's or model's own. Without a `kind`, they must leave no doubt."""
    distinct = {value for own in values.values() for value in own}
    evident = [one for one in TARGETS if resolve(TARGETS[one]).is_evident(distinct)]
    found = "; ".join(f"{owner}: {', '.join(sorted(own)[:6])}" for owner, own in values.items())
    if not (kind or evident):
        if distinct not in map(set, values.values()):
            raise UsageError(
                f"The target {name!r} has other values in each dataset ({found}). If they are "
                "codes, name each dataset's with class_names in a --study file. If they are a "
                "measure, give --target-type continuous."
            )
        raise UsageError(
            f"The target {name!r} has the {len(distinct)} values {listing(distinct, 10)}, which "
            f"could be codes or a measure. Say which with --target-type {' or '.join(TARGETS)}."
        )
    try:
        return resolve(TARGETS[kind or evident[0]]).of(name, distinct)
    except ValueError as error:
        raise InputError(
            f"The target {name!r} {error} ({found}). Choose among them with --keep {name}=A "
            f"{name}=B, spell them alike in every dataset, or name another column with --target."
        ) from error


def recorded_target(name: str, classes: Sequence[str], kind: str | None = None) -> Target:
    """Return the target of saved results or of a saved model."""
    return resolve(TARGETS[kind or ("classes" if len(classes) else "continuous")])(
        name, tuple(classes)
    )
