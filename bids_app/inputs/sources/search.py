"""The folder that holds a dataset's features."""

from pathlib import Path

from bids_app.errors import ExitCode, InputError, MissingInput, NothingSelected, UsageError
from bids_app.inputs.origins.origin import Origin
from bids_app.inputs.patterns import what_is_there
from bids_app.inputs.phenotypes.values import listing
from bids_app.inputs.sources.source import FeatureSource
from bids_app.registry import FEATURE_KINDS, resolve
from bids_app.settings import Dataset, GroupSettings


def find_features(dataset: Dataset, settings: GroupSettings) -> FeatureSource | None:
    """Return the features in the first of the dataset's folders that has any.

    Failing that, one derivative just below the last folder may have them. Only an optional
    dataset may have none.
    """
    for folder in filter(Path.is_dir, dataset.folders):
        if source := _find(settings.features, folder, dataset, settings):
            return source
    if dataset.optional:
        return None
    root = dataset.folders[-1]
    others = {f.resolve() for other in settings.datasets for f in other.folders}
    below = [
        description.parent
        for level in ("*", "derivatives/*")
        for description in sorted(root.glob(f"{level}/dataset_description.json"))
        if description.parent.resolve() not in others
    ]
    below += [
        own
        for own in (root / "halfpipe", root / "derivatives/halfpipe")
        if own.is_dir() and own not in below
    ]
    sources = [
        source
        for folder in below
        if (source := _find(settings.features, folder, dataset, settings))
    ]
    if len(sources) > 1:
        raise UsageError(
            f"{root} has features in {' and '.join(str(source.folder) for source in sources)}. "
            f"Give one of those as the folder of the dataset {dataset.name}, and any others with "
            "--datasets or --study."
        )
    if not sources:
        _refuse_other_kinds(dataset, settings)
        raise _nothing_found(dataset, settings.features)
    return sources[0]


def _find(
    kind: str, folder: Path, dataset: Dataset, settings: GroupSettings
) -> FeatureSource | None:
    stated = dataset.folders[-1] if folder != dataset.folders[-1] else None
    origin = Origin(folder, kind, stated, settings.bids_dir)
    source = resolve(FEATURE_KINDS[kind]).find(folder, origin, dataset.scans, settings)
    if source is None and origin.stale:
        reason, scan = origin.stale[min(origin.stale)]
        raise NothingSelected(
            f"None of the selected features in {folder} can be used ({reason}: {scan}). Run the "
            "participant level again, or select other people."
        )
    return source


def _refuse_other_kinds(dataset: Dataset, settings: GroupSettings) -> None:
    if dataset.scans.feature_pattern:
        return
    for kind in (kind for kind, entry in FEATURE_KINDS.items() if resolve(entry).extraction):
        for folder in filter(Path.is_dir, dataset.folders):
            if kind != settings.features and _find(kind, folder, dataset, settings):
                remedy = "Use a model of those" if settings.apply else f"Give --features {kind}"
                raise MissingInput(
                    f"{folder} has {kind} features, and no {settings.features} ones. {remedy}."
                )


def _nothing_found(dataset: Dataset, kind: str) -> InputError:
    folders = " or ".join(map(str, dataset.folders))
    there = what_is_there(dataset.folders[-1], resolve(FEATURE_KINDS[kind]).endings)
    if pattern := dataset.scans.feature_pattern:
        held = listing((path.name for path in dataset.folders[-1].glob("[!.]*")), 6) or "nothing"
        remedy = there or f"It holds {held}. Give the path from there."
        return MissingInput(
            f"Nothing in {dataset.folders[-1]} matches --feature-pattern {pattern}. {remedy}"
        )
    files = (path for root in dataset.folders for path in root.glob("sub-*/**/*.*"))
    example = next(files, None)
    labels = dataset.scans.participant_label
    return InputError(
        f"No {kind} features{f' for --participant-label {labels[0]}' if labels else ''} are in "
        f"{folders} (dataset {dataset.name}): "
        + (f"found files such as {example.name}" if example else "found no files in sub-* folders")
        + (
            ". For scans, run the participant level first and give its output. XCP-D's, "
            "giga_connectome's and HALFpipe's output is read as it is, and other files through "
            "--feature-pattern. "
        )
        + there * (not labels),
        ExitCode.NOTHING_SELECTED if labels else ExitCode.MISSING_INPUT,
    )
