"""From `Results` to the folder of an analysis, and back."""

import logging
from pathlib import Path

import nibabel as nib
import numpy as np

from bids_app.formats import analysis
from bids_app.formats.analysis import entity_name
from bids_app.formats.columns import COLUMNS
from bids_app.formats.models import EXTENSION
from bids_app.formats.publishing import drafting
from bids_app.formats.tables import complete, read_table, write_table
from bids_app.learning.saving import load_model, save_model
from bids_app.progress import progress
from bids_app.study.inference.between_maps import MOST_SAMPLES
from bids_app.study.inference.intervals import above_chance
from bids_app.study.inference.permutations import ALPHA
from bids_app.study.results import Results

logger = logging.getLogger(__name__)


def save_results(results: Results, folder: Path) -> None:
    report_error = None
    with drafting(folder) as draft:
        with progress("Writing tables", sum(map(len, results.tables.values()))) as advance:
            for name, table in results.tables.items():
                write_table(draft, name, table, results.target.classes)
                advance(len(table))
        for (name, train), model in results.models.items():
            kept_in = draft / ("private" if model.holds_people_ else "models")
            save_model(model, kept_in / (entity_name(model=name, train=train) + EXTENSION))
        _write_maps(results, draft)
        analysis.write_record(draft, results.record)
        if not results.record["settings"]["skip_reports"]:
            from bids_app.reports.group.report import write_group_report  # matplotlib is slow

            logger.info("Writing the report.")
            try:
                write_group_report(results, draft)
            except Exception as error:  # hours of results must not go down with a figure
                report_error = error
    if report_error:
        raise report_error


def load_results(folder: Path) -> Results:
    record = analysis.read_record(folder)
    found = {
        name: read_table(folder, name, record["classes"])
        for name in COLUMNS
        if (folder / f"{name}.tsv").exists()
    }
    if "score" not in (summary := found["summary"]):  # written by 0.1.0
        summary["metric"] = "balanced_accuracy"
        summary["score"] = summary["top10_accuracy"].fillna(summary["mean_accuracy"])
        summary["above_chance"] = above_chance(summary, 0.5)
    tables = complete(found, record["classes"])
    space = analysis.read_space(folder, record, tables["parcels"])
    saved = [
        load_model(path)
        for kept_in in ("models", "private")
        for path in sorted(folder.glob(f"{kept_in}/model-*{EXTENSION}"))
    ]
    models = {(model.name, model.description_.train): model for model in saved}
    patterns = {
        key: own["strength"].to_numpy()
        for key, own in tables["patterns"].groupby(["model", "train"])
    }
    inside = np.asarray(space.image, bool)
    for name, train in (
        tables["hyperparameters"].groupby(["model", "train"]).groups.keys() - patterns
    ):
        if (path := analysis.map_path(folder, name, train, None, "pattern")).exists():
            patterns[name, train] = np.asarray(nib.Nifti1Image.from_filename(path).dataobj)[inside]
    return Results(record, tables, space, models, patterns)


def _write_maps(results: Results, folder: Path) -> None:
    space, keys = results.space, ["model", "train", "test"]
    analysis.write_space_image(folder, space)
    for (model, train), values in results.patterns.items():
        analysis.write_map(analysis.map_path(folder, model, train, None, "pattern"), space, values)
    if space.image is None:
        return
    accuracy, significance = (
        results.tables[name].dropna(subset="parcel") for name in ("accuracy", "significance")
    )
    if len(results.record["samples"]) > MOST_SAMPLES:
        # A file for each of thousands of small tests would take longer than the training.
        scores = results.scores[
            results.scores["weight"].notna()
            | ~results.scores["test"].isin(results.record["samples"])
        ]
        accuracy, significance = (table.merge(scores[keys]) for table in (accuracy, significance))
    p_values = dict(iter(significance.groupby(keys)["p_fwe"]))
    for key, own in accuracy.groupby(keys):
        maps = {"accuracy": own.set_index("parcel")[results.target.metric]}
        if key in p_values:
            maps["significant"] = maps["accuracy"].where(p_values[key].to_numpy() < ALPHA)
        for stat, scores in maps.items():
            path = analysis.map_path(folder, key[0], key[1], key[2], stat)
            analysis.write_map(path, space, scores.reindex(space.parcels).to_numpy())
