"""The workflow from a gray-matter map to a derivative on the 3 mm grid."""

from os import PathLike
from pathlib import Path

from nipype import IdentityInterface, Node, Workflow

from bids_app.inputs.gray_matter.tissue_maps import DEFAULT_SPACE
from bids_app.workflows.participant.gray_matter.interfaces import ResliceMap, WriteMap
from bids_app.workflows.participant.steps import WRITE_NODE, same_names

OUTPUTS = ("map_file", "sidecar_file", "tiv")


def init_gray_matter_wf(
    *,
    kind: str,
    space: str = DEFAULT_SPACE,
    output_dir: str | PathLike[str] | None = None,
    mem_gb: float = 0.4,
    name: str = "gray_matter_wf",
) -> Workflow:
    """Build the workflow that brings one gray-matter map to the group level's grid.

    Parameters
    ----------
    kind : str
        What the map holds: mwp1 or wp1 (CAT12), mwc1 or wc1 (SPM), or probseg (fMRIPrep). Maps of
        different kinds are never mixed in a study.
    space : str
        The map's template.
    output_dir : path, optional
        A derivatives folder for the result. By default it stays in the working directory.
    mem_gb : float
        The memory that reslicing needs.

    Inputs
    ------
    map_file
        Gray matter in MNI space, by its absolute path.
    source_name
        The entities that name the result, such as sub-01.
    report_file
        Optional: CAT12's cat_*.xml, for the total intracranial volume.

    Outputs
    -------
    map_file, sidecar_file
        The map at 3 mm, and its JSON.
    tiv
        The total intracranial volume in ml, or NaN without a report.
    """
    inputnode = Node(IdentityInterface(["map_file", "source_name", "report_file"]), "inputnode")
    outputnode = Node(IdentityInterface(list(OUTPUTS)), "outputnode")
    reslice = Node(ResliceMap(), "reslice", mem_gb=mem_gb)
    write = Node(
        WriteMap(kind=kind, space=space), WRITE_NODE, mem_gb=0.1, run_without_submitting=True
    )
    if output_dir:
        write.inputs.output_dir = Path(output_dir).absolute()

    workflow = Workflow(name)
    workflow.connect(
        [
            (inputnode, reslice, same_names("map_file")),
            (inputnode, write, same_names("source_name", "report_file")),
            (reslice, write, same_names("resliced_file", "source_shape")),
            (write, outputnode, same_names(*OUTPUTS)),
        ]
    )
    return workflow
