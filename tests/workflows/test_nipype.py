"""The participant level's workflows: under nipype's plugins, and inside other people's."""

import json
import os
import re
import runpy
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bids_app import InputError, init_connectome_wf, init_gray_matter_wf
from bids_app.cli.main import run
from bids_app.errors import ExitCode
from bids_app.formats.gray_matter_maps import read_map
from bids_app.settings import Plugin
from bids_app.workflows.participant.connectome import interfaces, plan
from bids_app.workflows.participant.run import run_participant
from tests.bold_scans import (
    NAMES,
    SPACE,
    Scan,
    read_results,
    save_atlas,
    save_fmriprep,
    save_hcp,
    settings_for,
)

MANUAL = (Path(__file__).parents[2] / "docs/nipype.md").read_text()


@pytest.fixture
def study(tmp_path):
    for number in (1, 2, 3):
        save_fmriprep(tmp_path / "in", Scan(number), f"sub-{number}_task-rest")
    return settings_for(tmp_path / "in", tmp_path / "out", save_atlas(tmp_path), denoise="wm-csf")


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Stand-ins that run each job at once. scripts/check_slurm.sh uses the real programs."""
    log = tmp_path / "sbatch.log"
    submit = f'echo "$@" >> {log}; bash "${{@: -1}}" > /dev/null; echo Submitted batch job $$'
    (folder := tmp_path / "bin").mkdir()
    for name, script in {"sbatch": submit, "squeue": "true"}.items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("LOGNAME", raising=False)
    return log


def command(study, output, plugin=None):
    options = ["--atlas", study.atlas, "--denoise", "wm-csf", "--nprocs", "2"]
    if plugin is not None:
        (file := study.bids_dir.with_name("plugin.yml")).write_text(plugin)
        options += ["--use-plugin", str(file)]
    run([str(study.bids_dir), str(output), "participant", *options])


def test_every_plugin_gives_the_same_files_and_names_the_bad_run(study, slurm, tmp_path, capfd):
    image = next(study.bids_dir.glob("sub-2/func/*bold.nii.gz"))
    image.write_bytes(image.read_bytes()[:-2000])
    save_fmriprep(study.bids_dir, Scan(4, volumes=8), "sub-4_task-rest")
    plugins = {
        "default": None,
        "linear": "plugin: Linear",
        "multiproc": '{"plugin": "multiproc", "plugin_args": {"n_procs": 2}}',
        "slurm": "plugin: SLURM\nplugin_args:\n  sbatch_args: --mem=1G\n",
    }
    files = {}
    for name, plugin in plugins.items():
        causes = r"2 failed.*\n- sub-2_task-rest: .*cannot be read.*\n- sub-4_task-rest: Too few"
        with pytest.raises(InputError, match=causes):
            command(study, output := tmp_path / name, plugin)
        found = [*output.glob("sub-*.html"), *output.glob("sub-*/func/*")]
        files[name] = {path.relative_to(output): path.read_bytes() for path in found}
        assert not list(output.rglob(".partial-*"))
    assert len(files["default"]) == 2 * 7
    assert files["default"] == files["linear"] == files["multiproc"] == files["slurm"]
    matrix = read_results(tmp_path / "slurm")["sub-3_task-rest"]
    np.testing.assert_allclose(matrix, Scan(3).connectome, atol=1e-4)
    assert slurm.read_text().count("--mem=1G") == 3  # only reading an image is worth a job
    assert not re.search("nipype|Traceback", "".join(capfd.readouterr()))


def die():
    import os

    os._exit(1)


def doomed(build, name):
    from nipype import Function, Node

    workflow, killer = build(name=name), Node(Function([], ["never"], die), "killer")
    workflow.connect(killer, "never", workflow.get_node("signals"), "min_coverage")
    return workflow


@pytest.mark.parametrize("plugin", [None, Plugin("MultiProc", {"n_procs": 2})])
def test_a_killed_worker_costs_only_its_own_run(study, plugin, monkeypatch):
    def job_for(run, *others, usual=plan._run_job):
        job = usual(run, *others)
        return replace(job, build=partial(doomed, job.build)) if "sub-1" in run.name else job

    monkeypatch.setattr(plan, "_run_job", job_for)
    with pytest.raises(InputError, match=r"1 failed.*\n- sub-1_task-rest: Its worker was killed"):
        run_participant(replace(study, nprocs=2, plugin=plugin))
    assert list(read_results(study.output_dir)) == ["sub-2_task-rest", "sub-3_task-rest"]


def test_a_scan_that_changes_while_it_is_read_gives_no_result(study, monkeypatch):
    def rewriting(run, *arguments, usual=interfaces.run_signals, **keywords):
        found = usual(run, *arguments, **keywords)
        if "sub-2" in run.image.name:
            save_fmriprep(study.bids_dir, Scan(9), "sub-2_task-rest")
        return found

    monkeypatch.setattr(interfaces, "run_signals", rewriting)
    with pytest.raises(InputError, match=r"sub-2_task-rest: .*changed while it was read"):
        run_participant(study)
    assert list(read_results(study.output_dir)) == ["sub-1_task-rest", "sub-3_task-rest"]


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        ("plugin: [", "is not YAML"),
        ("", "must have the key plugin"),
        ("plugin: Linear\nplugin-args: {}", "must have the key plugin"),
        ("plugin: SLURM\nplugin_args: --mem=1G", "keys and values"),
        ("plugin: SLURMGraph", "one that waits for its jobs"),
        ("plugin: MultiProc\nplugin_args: {memory_gb: 0.01}", "Insufficient resources"),
        ("plugin: MultiProc\nplugin_args: {n_procs: many}", "MultiProc plugin stopped"),
        ("plugin: SLURM", "a plain name"),
    ],
)
def test_a_plugin_that_cannot_run_is_explained(study, tmp_path, plugin, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        command(study, tmp_path / "out; put", plugin)
    assert refusal.value.exit_code == ExitCode.USAGE


def test_the_manuals_example_runs_and_agrees_with_the_command(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").symlink_to(demo.study.parent)
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
    (tmp_path / "example.py").write_text(example)  # nipype reads a function from its source file
    strongest = runpy.run_path("example.py")["strongest_parcel"]
    (ours,) = (tmp_path / "connectomes").glob("sub-0001/func/*relmat.tsv")
    assert ours.read_bytes() == (demo.results / "sub-0001/func" / ours.name).read_bytes()
    assert strongest == pd.read_csv(ours, sep="\t", index_col=0).sum().idxmax()


def test_the_manual_shows_the_graphs_as_they_are(tmp_path):
    workflows = [init_connectome_wf(atlas=save_atlas(tmp_path)), init_gray_matter_wf(kind="mwp1")]
    drawings = re.findall(r"```mermaid\n(.*?)```", MANUAL, re.S)
    for workflow, drawing in zip(workflows, drawings, strict=True):
        edges = {(first.name, second.name) for first, second in workflow._graph.edges}
        assert set(re.findall(r"(\w+) --> (\w+)", drawing)) == edges


def outputs_of(workflow, folder, **inputs):
    workflow.base_dir = folder
    workflow.config["execution"]["crashdump_dir"] = str(folder)
    workflow.inputs.inputnode.trait_set(**inputs)
    return next(node for node in workflow.run() if node.name == "write").result.outputs


def test_the_workflow_takes_files_in_no_layout(tmp_path):
    folder = save_hcp(tmp_path, Scan())
    image = shutil.copy(folder / "rfMRI_REST1_LR_hp2000_clean.nii.gz", tmp_path / "scan.nii.gz")
    workflow = init_connectome_wf(atlas=save_atlas(tmp_path), cleaned="ICA-FIX")
    motion = folder / "Movement_Regressors.txt"
    found = outputs_of(workflow, tmp_path, bold_file=image, motion_file=motion)
    assert Path(found.connectome_file).name.startswith(f"scan_space-{SPACE}_atlas-Six_")
    matrix = pd.read_csv(found.connectome_file, sep="\t", index_col=0)
    assert list(matrix) == NAMES
    np.testing.assert_allclose(matrix, Scan().connectome, atol=1e-4)
    displacement = json.loads(Path(found.sidecar_file).read_text())["MeanFramewiseDisplacement"]
    assert displacement == pytest.approx(Scan().confounds["framewise_displacement"][1:].mean())


def test_the_workflow_refuses_what_it_would_have_to_guess(tmp_path):
    with pytest.raises(InputError, match="Give the run's `space`"):
        init_connectome_wf()
    image = save_fmriprep(tmp_path, Scan(), space="MNI152NLin2009cAsym")
    with pytest.raises(InputError, match=f"is in MNI152NLin2009cAsym, and the atlas is in {SPACE}"):
        interfaces.ParcelSignals(
            bold_file=image, atlas_file=save_atlas(tmp_path), space=SPACE
        ).run()
    np.savetxt(motion := tmp_path / "motion.txt", np.zeros((60, 6)))
    with pytest.raises(InputError, match="does not say which program wrote it"):
        interfaces.SelectRegressors(bold_file=image, motion_file=motion).run()


def test_a_step_runs_on_its_own(tmp_path, monkeypatch):
    from nilearn.signal import clean

    monkeypatch.chdir(tmp_path)
    signals, regressors = np.split(np.random.default_rng(0).normal(size=(40, 8)), [5], axis=1)
    np.save("signals.npy", signals)
    np.save("motion.npy", regressors)
    step = interfaces.Denoise(signals_file="signals.npy", regressors_file="motion.npy")
    denoised = step.run(dropped_volumes=[0, 1]).outputs.timeseries_file
    found = np.load(interfaces.Connectome(timeseries_file=denoised).run().outputs.connectome_file)
    expected = clean(signals[2:], confounds=regressors[2:], detrend=False, standardize=None)
    np.testing.assert_allclose(found, np.corrcoef(expected.T), atol=1e-10)


def test_the_gray_matter_workflow_agrees_with_the_command(gray_matter_demo, tmp_path):
    anat = gray_matter_demo.study / "sub-0001/anat"
    files = {"map_file": next(anat.glob("mwp1*")), "report_file": next(anat.glob("cat_*"))}
    found = outputs_of(init_gray_matter_wf(kind="mwp1"), tmp_path, source_name="sub-0001", **files)
    values, tiv = read_map(gray_matter_demo.results / "sub-0001/anat" / Path(found.map_file).name)
    assert found.tiv == tiv > 1000
    assert np.array_equal(read_map(Path(found.map_file))[0], values)
