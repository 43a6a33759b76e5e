"""--use-plugin: a YAML file with nipype's `plugin` and `plugin_args`."""

import getpass
import os
import shlex
from pathlib import Path

import yaml

from bids_app.errors import UsageError
from bids_app.formats.text_tables import read_text
from bids_app.settings import ParticipantSettings, Plugin

LOCAL = ("Linear", "MultiProc")
# Not the ones that submit a whole graph, such as SLURMGraph. They return before any job has run.
QUEUES = ("SLURM", "SGE", "PBS", "LSF", "OAR", "Condor")
EXAMPLE = "Write it as in {plugin: SLURM, plugin_args: {sbatch_args: '--mem=1G', max_jobs: 50}}."


def read_plugin(path: Path, settings: ParticipantSettings) -> Plugin:
    try:
        content = yaml.safe_load(read_text(path, limit_mb=1))
    except yaml.YAMLError as error:
        raise UsageError(
            f"{path} is not YAML ({' '.join(str(error).split())}). {EXAMPLE}"
        ) from error
    if not isinstance(content, dict) or content.keys() - {"plugin_args"} != {"plugin"}:
        raise UsageError(f"{path} must have the key plugin, and may have plugin_args. {EXAMPLE}")
    arguments = content.get("plugin_args") or {}
    if not isinstance(arguments, dict):
        raise UsageError(f"{path} must give plugin_args as keys and values. {EXAMPLE}")
    name = {known.lower(): known for known in LOCAL + QUEUES}.get(str(content["plugin"]).lower())
    if name is None:
        raise UsageError(
            f"{path} names the plugin {content['plugin']}, which cannot be used here. Choose one "
            f"that waits for its jobs: {', '.join(LOCAL + QUEUES)}."
        )
    if name == "MultiProc":
        arguments = {"n_procs": settings.nprocs, "memory_gb": settings.mem_mb / 1024} | arguments
    if name in QUEUES:
        # nipype writes this path into shell commands without quoting it.
        if shlex.quote(str(settings.work_dir)) != str(settings.work_dir):
            raise UsageError(
                f"{settings.work_dir} has a space or another character that the {name} plugin "
                "cannot pass on. Give a --work-dir with a plain name, which all nodes can reach."
            )
        os.environ.setdefault("LOGNAME", getpass.getuser())  # nipype names its jobs by it
    return Plugin(name, arguments)
