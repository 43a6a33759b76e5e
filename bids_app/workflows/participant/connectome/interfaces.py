"""The steps from a BOLD run to its connectome. Between them, arrays pass as `.npy` files."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import Directory, File, TraitedSpec, traits

from bids_app import defaults
from bids_app.atlases import Atlas, load_atlas
from bids_app.features.connectome.denoising import (
    GLOBAL_SIGNAL,
    TISSUES,
    choose_strategy,
    regress_out,
)
from bids_app.features.connectome.extraction import denoising_design, run_signals
from bids_app.features.connectome.quality import (
    RunQuality,
    load_quality,
    quality_files,
    save_quality,
)
from bids_app.formats.derivatives import COVERAGE, RELMAT, TIMESERIES, RunFiles, write_run
from bids_app.inputs.bold.fmriprep import run_name
from bids_app.inputs.bold.run import AROMA, FIX, RunInputs
from bids_app.inputs.connectomes.tables import pearson
from bids_app.workflows.participant.steps import Step, Writer, WriterInputs, saved

# The inputs that hold a run's files, and their fields in `RunInputs`. They are not declared with
# `exists=True`: one missing file would then stop a whole workflow before any node has run.
RUN_FIELDS = {
    "bold_file" if file.name == "image" else f"{file.name}_file": file.name
    for file in fields(RunInputs)
}


class _AtlasInputs(TraitedSpec):
    atlas_file = File(mandatory=True, desc="a label image or dlabel file")
    space = traits.Str(mandatory=True, desc="the space of the atlas and the run")
    min_coverage = traits.Range(
        0.0, 1.0, defaults.MIN_COVERAGE, usedefault=True, desc="a parcel with less is missing"
    )


class _SelectRegressorsInputs(TraitedSpec):
    bold_file = File(mandatory=True, desc="a 4-D NIfTI image or a dtseries")
    confounds_file = File(desc="fMRIPrep's table of confounds")
    motion_file = File(desc="rp_*.txt (SPM), *.par (FSL) or Movement_Regressors.txt (HCP)")
    denoise = traits.Enum(*defaults.DENOISE, usedefault=True, desc="the strategy")
    cleaned = traits.Enum(None, FIX, AROMA, usedefault=True, desc="what cleaned the run before")


class _SelectRegressorsOutputs(TraitedSpec):
    regressors_file = File(exists=True, desc="(volumes, regressors)")
    mean_signals = traits.List(traits.Str, desc="further regressors, to be taken from the image")
    dropped_volumes = traits.List(traits.Int, desc="counted from 0")
    displacement_file = File(exists=True, desc="(volumes,), framewise, in mm, if it is known")
    metadata = traits.Dict(desc="all of that, as entries of a sidecar")


class SelectRegressors(Step):
    """Choose the regressors to remove and the volumes to drop, without reading the image."""

    input_spec, output_spec = _SelectRegressorsInputs, _SelectRegressorsOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        strategy = choose_strategy(given["denoise"], given["cleaned"])
        design = denoising_design(_run(given), strategy, given["cleaned"])
        regressors = np.reshape(list(design.regressors.values()), (-1, len(design.kept))).T
        dropped = np.flatnonzero(~design.kept).tolist()
        steps = design.displacement
        known = np.empty(0) if steps is None else steps[np.isfinite(steps)]
        metadata = {
            "PriorCleaning": given["cleaned"],
            "Denoising": strategy.name,
            "Regressors": [*design.regressors, *design.from_image],
            "NumberOfVolumes": int(design.kept.sum()),
            "DroppedVolumes": dropped,
            "MeanFramewiseDisplacement": float(known.mean()) if len(known) else None,
        }
        if design.repetition_time:
            metadata["RepetitionTime"] = design.repetition_time
        return {
            "regressors_file": saved("regressors", regressors),
            "mean_signals": list(design.from_image),
            "dropped_volumes": dropped,
            "metadata": metadata,
        } | ({} if steps is None else {"displacement_file": saved("displacement", steps)})


class _ParcelSignalsInputs(_AtlasInputs):
    bold_file = File(mandatory=True, desc="a 4-D NIfTI image or a dtseries")
    mask_file = File(desc="a brain mask")
    mean_signals = traits.List(traits.Enum(*TISSUES, GLOBAL_SIGNAL), usedefault=True)
    white_matter_file = File(desc="a map of probabilities; by default, the template's")
    csf_file = File(desc="the same for CSF")
    segmentation_file = File(desc="FreeSurfer's wmparc, in place of those two")
    volume_file = File(desc="for a dtseries, the run as a volume, which gives the mean signals")
    space_is_assumed = traits.Bool(False, usedefault=True, desc="refuse what looks native")
    with_anatomy = traits.Bool(False, usedefault=True, desc="also average the image over time")


class _ParcelSignalsOutputs(TraitedSpec):
    signals_file = File(exists=True, desc="(volumes, parcels); NaN for a missing parcel")
    coverage_file = File(exists=True, desc="(parcels,), the share of voxels with a signal")
    means_file = File(exists=True, desc="(volumes, mean signals)")
    anatomy_file = File(exists=True, desc=".npz with what `with_anatomy` adds")


class ParcelSignals(Step):
    """Average each parcel's voxels, in one pass over the image."""

    input_spec, output_spec = _ParcelSignalsInputs, _ParcelSignalsOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        found = run_signals(
            _run(given),
            _atlas(given),
            given["mean_signals"],
            given["min_coverage"],
            space_is_assumed=given["space_is_assumed"],
            with_anatomy=given["with_anatomy"],
        )
        np.savez(anatomy_file := Path.cwd() / "anatomy.npz", **found.anatomy)
        return {
            "signals_file": saved("signals", found.parcels),
            "coverage_file": saved("coverage", found.coverage),
            "means_file": saved("means", found.means),
            "anatomy_file": anatomy_file,
        }


class _DenoiseInputs(TraitedSpec):
    signals_file = File(exists=True, mandatory=True, desc="(volumes, parcels)")
    regressors_file = File(exists=True, mandatory=True, desc="(volumes, regressors)")
    means_file = File(exists=True, desc="(volumes, further regressors)")
    dropped_volumes = traits.List(traits.Int, usedefault=True, desc="counted from 0")


class _DenoiseOutputs(TraitedSpec):
    timeseries_file = File(exists=True, desc="(kept volumes, parcels)")


class Denoise(Step):
    """Drop volumes, and regress confounds out of the rest."""

    input_spec, output_spec = _DenoiseInputs, _DenoiseOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        signals, *regressors = (
            np.delete(np.load(given[name]), given["dropped_volumes"], axis=0)
            for name in ("signals_file", "regressors_file", "means_file")
            if name in given
        )
        denoised = regress_out(signals, np.column_stack(regressors))
        return {"timeseries_file": saved("timeseries", denoised)}


class _ConnectomeInputs(TraitedSpec):
    timeseries_file = File(exists=True, mandatory=True, desc="(volumes, parcels)")


class _ConnectomeOutputs(TraitedSpec):
    connectome_file = File(exists=True, desc="(parcels, parcels)")


class Connectome(Step):
    """Correlate the parcels' signals (Pearson's r)."""

    input_spec, output_spec = _ConnectomeInputs, _ConnectomeOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"connectome_file": saved("connectome", pearson(np.load(given["timeseries_file"])))}


class _WriteConnectomeInputs(_AtlasInputs, WriterInputs):
    bold_file = File(mandatory=True, desc="the run, whose name the results take")
    source_name = traits.Str(desc="that name's entities, such as sub-01_task-rest, if it has none")
    timeseries_file = File(exists=True, mandatory=True)
    connectome_file = File(exists=True, mandatory=True)
    coverage_file = File(exists=True, mandatory=True)
    metadata = traits.Dict(usedefault=True, desc="entries of the sidecars")
    quality_file = File(hash_files=False, desc="where to keep what the person's page shows")
    signals_file = File(exists=True, desc="for that page")
    anatomy_file = File(exists=True, desc="for that page")
    displacement_file = File(exists=True, desc="for that page")


class _WriteConnectomeOutputs(TraitedSpec):
    timeseries_file = File(exists=True, desc="TSV, with a column for each parcel")
    connectome_file = File(exists=True, desc="TSV, with the parcels' names on both sides")
    coverage_file = File(exists=True, desc="TSV, with a row for each parcel")
    sidecar_file = File(exists=True, desc="the connectome's JSON")


class WriteConnectome(Writer):
    """Write a run's results as BIDS derivatives."""

    input_spec, output_spec = _WriteConnectomeInputs, _WriteConnectomeOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        atlas, name = _atlas(given), given.get("source_name") or run_name(given["bold_file"])
        files = RunFiles(given.get("output_dir", Path.cwd()), name, atlas.space, atlas.name)
        arrays = {
            key: np.load(given[f"{key}_file"]) for key in ("timeseries", "connectome", "coverage")
        }
        metadata = given["metadata"] | {"MinimumCoverage": given["min_coverage"]}
        with self.publishing(given, files.table(RELMAT)):
            write_run(files, atlas.names, **arrays, metadata=self.provenance(given) | metadata)
            if "quality_file" in given:
                save_quality(given["quality_file"], _quality(given, files.name, **arrays))
        return {
            "timeseries_file": files.table(TIMESERIES),
            "connectome_file": files.table(RELMAT),
            "coverage_file": files.table(COVERAGE),
            "sidecar_file": files.table(RELMAT).with_suffix(".json"),
        }


def _quality(
    given: dict[str, Any],
    name: str,
    timeseries: np.ndarray,
    connectome: np.ndarray,
    coverage: np.ndarray,
) -> RunQuality:
    atlas, metadata, signals = _atlas(given), given["metadata"], np.load(given["signals_file"])
    displacement = given.get("displacement_file")
    with np.load(given["anatomy_file"]) as anatomy:
        return RunQuality(
            name=name,
            parcels=atlas.names,
            networks=atlas.networks,
            coverage=coverage,
            kept=np.isin(np.arange(len(signals)), metadata["DroppedVolumes"], invert=True),
            signals=signals,
            denoised=timeseries,
            connectome=connectome,
            strategy=metadata["Denoising"],
            min_coverage=given["min_coverage"],
            repetition_time=metadata.get("RepetitionTime"),
            framewise_displacement=displacement and np.load(displacement),
            **anatomy,
        )


class _WritePageInputs(WriterInputs):
    person = traits.Str(mandatory=True, desc="such as sub-01")
    quality_dir = Directory(exists=True, mandatory=True, desc="with each run's quality_file")


class WritePage(Writer):
    """Write the page of quality control for one person's runs."""

    input_spec, output_spec = _WritePageInputs, TraitedSpec

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        from bids_app.reports.participant import write_participant_report

        page = given.get("output_dir", Path.cwd()) / f"{given['person']}.html"
        with self.publishing(given, page):
            runs = [load_quality(path) for path in quality_files(given["quality_dir"])]
            write_participant_report(page, given["person"], runs)
        return {}


def _run(given: dict[str, Any]) -> RunInputs:
    return RunInputs(**{field: given[name] for name, field in RUN_FIELDS.items() if name in given})


def _atlas(given: dict[str, Any]) -> Atlas:
    return load_atlas(str(given["atlas_file"]), given["space"])
