"""The steps from a gray-matter map to a derivative on the 3 mm grid."""

import math
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from bids_app.atlases.template import brain_mask
from bids_app.features.gray_matter.reslicing import checked_map, reslice
from bids_app.formats.gray_matter_maps import (
    GRID_AFFINE,
    GRID_SHAPE,
    map_path,
    sidecar_path,
    write_map,
)
from bids_app.formats.volumes import read_volume, write_volume
from bids_app.inputs.gray_matter.tissue_maps import describe_kind, read_tiv
from bids_app.workflows.participant.steps import Step, Writer, WriterInputs


class _ResliceMapInputs(TraitedSpec):
    map_file = File(mandatory=True, desc="gray matter in MNI space, at any resolution")


class _ResliceMapOutputs(TraitedSpec):
    resliced_file = File(exists=True, desc="a NIfTI image on the 3 mm grid")
    source_shape = traits.List(traits.Int, desc="the shape of the map that was given")


class ResliceMap(Step):
    """Average a map onto the 3 mm grid, keeping the amount of tissue."""

    input_spec, output_spec = _ResliceMapInputs, _ResliceMapOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        values, affine = read_volume(given["map_file"])
        checked = checked_map(values, affine, str(given["map_file"]))
        resliced = reslice(checked, affine, GRID_SHAPE, GRID_AFFINE).astype("float32")
        write_volume(path := Path.cwd() / "resliced.nii", resliced, GRID_AFFINE)
        return {"resliced_file": path, "source_shape": list(values.shape)}


class _WriteMapInputs(WriterInputs):
    resliced_file = File(exists=True, mandatory=True)
    source_shape = traits.List(traits.Int, mandatory=True)
    source_name = traits.Str(mandatory=True, desc="the scan's entities, such as sub-01_ses-1")
    kind = traits.Str(mandatory=True, desc="what the map holds, such as mwp1")
    space = traits.Str(mandatory=True, desc="the map's template")
    report_file = File(desc="CAT12's cat_*.xml, which gives the total intracranial volume")
    page_file = File(hash_files=False, desc="where to write a page of quality control")


class _WriteMapOutputs(TraitedSpec):
    map_file = File(exists=True)
    sidecar_file = File(exists=True)
    tiv = traits.Float(desc="the total intracranial volume in ml, or NaN")


class WriteMap(Writer):
    """Write a resliced map as a BIDS derivative."""

    input_spec, output_spec = _WriteMapInputs, _WriteMapOutputs

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        name, kind = given["source_name"], given["kind"]
        output = map_path(given.get("output_dir", Path.cwd()), name, given["space"], kind)
        tiv = read_tiv(given["report_file"]) if "report_file" in given else math.nan
        values, _ = read_volume(given["resliced_file"])
        metadata = {
            "Description": describe_kind(kind),
            "MapKind": kind,
            **self.provenance(given),
            "SourceShape": given["source_shape"],
        }
        with self.publishing(given, output):
            write_map(output, values, tiv, metadata)
            if "page_file" in given:
                from bids_app.reports.participant import write_map_report

                write_map_report(
                    given["page_file"],
                    title=name.replace("_", " "),
                    description=describe_kind(kind),
                    values=values,
                    mask=brain_mask(),
                    affine=GRID_AFFINE,
                    tiv=tiv,
                )
        return {"map_file": output, "sidecar_file": sidecar_path(output), "tiv": tiv}
