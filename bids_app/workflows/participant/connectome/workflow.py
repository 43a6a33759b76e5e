"""The workflow from a BOLD run to its connectome."""

from os import PathLike
from pathlib import Path

from nipype import IdentityInterface, Node, Workflow

from bids_app import defaults
from bids_app.atlases.choice import atlas_spaces, load_atlas
from bids_app.errors import UsageError
from bids_app.workflows.participant.connectome.interfaces import (
    RUN_FIELDS,
    Connectome,
    Denoise,
    ParcelSignals,
    SelectRegressors,
    WriteConnectome,
)
from bids_app.workflows.participant.steps import WRITE_NODE, same_names

OUTPUTS = ("timeseries_file", "connectome_file", "coverage_file", "sidecar_file")


def init_connectome_wf(
    *,
    atlas: str | PathLike[str] | None = None,
    space: str | None = None,
    denoise: str = defaults.DENOISE[0],
    cleaned: str | None = None,
    min_coverage: float = defaults.MIN_COVERAGE,
    output_dir: str | PathLike[str] | None = None,
    mem_gb: float = 0.5,
    name: str = "connectome_wf",
) -> Workflow:
    """Build the workflow that turns one preprocessed BOLD run into a connectome.

    Parameters
    ----------
    atlas : path, optional
        A label image or dlabel file. By default, the atlas that `parcelwise-atlas` prepares.
    space : str, optional
        The run's space. It is needed unless the name of the atlas gives one.
    denoise : str
        A strategy of `--denoise`.
    cleaned : "ICA-FIX" or "ICA-AROMA", optional
        What has already cleaned the run.
    min_coverage : float
        A parcel with a smaller share of its voxels covered is n/a.
    output_dir : path, optional
        A derivatives folder for the results. By default they stay in the working directory.
    mem_gb : float
        The memory that reading the image needs. The default is enough at 2 mm.

    Inputs
    ------
    bold_file
        A 4-D NIfTI image or a dtseries. The other inputs are optional; all paths are absolute.
    mask_file
        Its brain mask.
    confounds_file, motion_file
        fMRIPrep's table; or else SPM's, FSL's or HCP's realignment parameters.
    white_matter_file, csf_file, segmentation_file
        Probability maps or FreeSurfer's wmparc, for mean signals that no table gives.
    volume_file
        For those of a dtseries, the same run as a volume.
    source_name
        The entities that name the results, such as sub-01_task-rest. By default, bold_file's.

    Outputs
    -------
    timeseries_file, connectome_file, coverage_file
        Tables with the parcels' names, as the command writes them.
    sidecar_file
        The JSON that says how the run was denoised.
    """
    atlas = None if atlas is None else str(atlas)
    space, *other_spaces = atlas_spaces(atlas, space)
    if other_spaces:
        raise UsageError(f"Give the run's `space`: {' or '.join([space, *other_spaces])}.")
    parcels = {
        "atlas_file": load_atlas(atlas, space).path,
        "space": space,
        "min_coverage": min_coverage,
    }

    inputnode = Node(IdentityInterface([*RUN_FIELDS, "source_name"]), "inputnode")
    outputnode = Node(IdentityInterface(list(OUTPUTS)), "outputnode")
    signals = Node(ParcelSignals(**parcels), "signals", mem_gb=mem_gb)
    # These take hundredths of a second, which is not worth a job on a cluster.
    quick = {"mem_gb": 0.1, "run_without_submitting": True}
    regressors = Node(SelectRegressors(denoise=denoise, cleaned=cleaned), "regressors", **quick)
    denoising = Node(Denoise(), "denoise", **quick)
    connectome = Node(Connectome(), "connectome", **quick)
    write = Node(WriteConnectome(**parcels), WRITE_NODE, **quick)
    if output_dir:
        write.inputs.output_dir = Path(output_dir).absolute()

    confounds = ("confounds_file", "motion_file")
    images = [field for field in RUN_FIELDS if field not in confounds]
    workflow = Workflow(name)
    workflow.connect(
        [
            (inputnode, regressors, same_names("bold_file", *confounds)),
            (inputnode, signals, same_names(*images)),
            (inputnode, write, same_names("bold_file", "source_name")),
            (regressors, signals, same_names("mean_signals")),
            (regressors, denoising, same_names("regressors_file", "dropped_volumes")),
            (regressors, write, same_names("metadata", "displacement_file")),
            (signals, denoising, same_names("signals_file", "means_file")),
            (signals, write, same_names("coverage_file", "signals_file", "anatomy_file")),
            (denoising, connectome, same_names("timeseries_file")),
            (denoising, write, same_names("timeseries_file")),
            (connectome, write, same_names("connectome_file")),
            (write, outputnode, same_names(*OUTPUTS)),
        ]
    )
    return workflow
