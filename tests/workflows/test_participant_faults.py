"""Bad runs, reruns, a full disk, a kill, and several programs on one folder."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from nipype.utils.filemanip import savepkl

from bids_app.errors import ExitCode, InputError
from bids_app.formats import derivatives
from bids_app.formats.files import half_replaced
from bids_app.settings import ScanSelection
from bids_app.workflows.participant.run import count_workers, run_participant
from bids_app.workflows.participant.runners import Job
from tests.bold_scans import (
    SPACE,
    Scan,
    read_results,
    save_atlas,
    save_fmriprep,
    save_image,
    settings_for,
)


@pytest.fixture
def study(tmp_path):
    for number in (1, 2, 3):
        save_fmriprep(tmp_path / "in", Scan(number), f"sub-{number}_task-rest")
    return settings_for(tmp_path / "in", tmp_path / "out", save_atlas(tmp_path), denoise="wm-csf")


def image_of(study, number):
    return next(study.bids_dir.glob(f"sub-{number}/func/*bold.nii.gz"))


def written(study, pattern="sub-*/func/*relmat.tsv"):
    return {path.name[:5]: path.stat().st_mtime_ns for path in study.output_dir.glob(pattern)}


def recomputed(study, pattern="sub-*/func/*relmat.tsv"):
    before = written(study, pattern)
    run_participant(study)
    return sorted(
        name for name, time in written(study, pattern).items() if before.get(name) != time
    )


def assert_right(study, numbers):
    results = read_results(study.output_dir)
    assert list(results) == [f"sub-{number}_task-rest" for number in numbers]
    for number, matrix in zip(numbers, results.values(), strict=True):
        np.testing.assert_allclose(matrix, Scan(number).connectome, atol=1e-4)


def start(study, prelude="", **changes):
    """Run the participant level from Python, in a process of its own."""
    script = f"""
from pathlib import PosixPath
from bids_app.settings import *
from bids_app.workflows.participant.run import run_participant
{prelude}
run_participant({replace(study, **changes)!r})
"""
    environment = {key: value for key, value in os.environ.items() if "NO_ET" not in key}
    return subprocess.Popen([sys.executable, "-c", script], env=environment)


def cut(image):
    image.write_bytes(image.read_bytes()[:-2000])


def dangle(image):
    image.unlink()
    image.symlink_to("../../.git/annex/objects/absent")


def shorten(image):
    save_image(image, Scan(2).parcels_only()[..., 4:])


def keep_few_volumes(image):
    save_fmriprep(image.parents[2], Scan(2, volumes=8), "sub-2_task-rest")


def leave_native(image):
    image.rename(image.with_name(image.name.replace(f"_space-{SPACE}", "")))


def lose_confounds(image):
    next(image.parent.glob("*.tsv")).unlink()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut, "cannot be read as an image"),
        (dangle, "DataLad"),
        (shorten, "60 rows, but .* has 56 volumes"),
        (keep_few_volumes, "Too few volumes"),
        (leave_native, "only in native space"),
        (lose_confounds, "confounds_timeseries.tsv is not a file"),
        (lambda image: image.write_bytes(b""), "cannot be read as an image"),
        (lambda image: save_image(image, np.ones((4, 4, 4))), "one 4-D image"),
        (lambda image: save_image(image, 0 * Scan().parcels_only()), "covers only 0"),
    ],
)
def test_a_bad_run_is_named_stops_no_other_and_keeps_its_earlier_result(study, damage, cause):
    run_participant(replace(study, denoise="none"))
    earlier = {path: path.read_bytes() for path in study.output_dir.glob("sub-2/func/*")}
    damage(image_of(study, 2))
    with pytest.raises(InputError, match=f"1 failed.*\n- sub-2_task-rest: .*{cause}"):
        run_participant(study)
    assert {path: path.read_bytes() for path in study.output_dir.glob("sub-2/func/*")} == earlier
    shutil.rmtree(study.output_dir / "sub-2")
    assert_right(study, [1, 3])


def test_a_rerun_recomputes_only_what_changed(study):
    everyone = ["sub-1", "sub-2", "sub-3"]
    assert recomputed(study) == everyone
    assert recomputed(study) == []

    table = next(study.bids_dir.glob("sub-2/func/*.tsv"))
    dates = table.stat()
    table.write_text(table.read_text().replace("white_matter\tcsf", "csf\twhite_matter"))
    os.utime(table, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert recomputed(study) == ["sub-2"]

    next(study.output_dir.glob("sub-3/func/*timeseries.tsv")).write_text("edited")
    assert recomputed(study) == ["sub-3"]
    assert recomputed(replace(study, min_coverage=0.9)) == everyone
    assert recomputed(replace(study, denoise="none", work_dir=study.work_dir / "b")) == everyone
    assert recomputed(replace(study, min_coverage=0.9)) == everyone
    assert_right(study, [1, 2, 3])


def test_pages_follow_their_runs(study):
    with_pages = replace(study, skip_reports=False)
    run_participant(study)
    assert recomputed(with_pages, "*.html") == ["sub-1", "sub-2", "sub-3"]
    assert recomputed(study) == recomputed(with_pages, "*.html") == []
    save_fmriprep(study.bids_dir, Scan(), "sub-1_task-other")
    assert recomputed(with_pages, "*.html") == ["sub-1"]
    cut(image_of(study, 2))
    with pytest.raises(InputError, match="1 failed"):
        run_participant(with_pages)
    assert sorted(written(study, "*.html")) == ["sub-1", "sub-2", "sub-3"]


def test_a_run_has_results_in_one_space_only(study, tmp_path, caplog):
    run_participant(study)
    for number in (1, 2, 3):
        save_fmriprep(study.bids_dir, Scan(number), f"sub-{number}_task-rest", space="Other")
    run_participant(replace(study, atlas=str(save_atlas(tmp_path, "Other"))))
    assert_right(study, [1, 2, 3])
    assert not list(study.output_dir.glob(f"sub-*/func/*{SPACE}*"))
    assert caplog.text.count("which this one will replace: 3") == 1


def test_a_full_disk_leaves_nothing_half_written(study, monkeypatch):
    def fill_up(path, parcels, connectome):
        with derivatives.atomic(path) as partial_file:
            partial_file.write_text("Node\tpar")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run_participant(replace(study, denoise="none"))
    earlier = {path: path.read_bytes() for path in study.output_dir.glob("sub-*/func/*")}
    with monkeypatch.context() as patch:
        patch.setattr(derivatives, "write_relmat", fill_up)
        with pytest.raises(InputError, match=r"relmat\.tsv: No space left") as caught:
            run_participant(study)
    assert caught.value.exit_code == ExitCode.IO
    assert {path: path.read_bytes() for path in study.output_dir.glob("sub-*/func/*")} == earlier
    run_participant(study)
    assert_right(study, [1, 2, 3])


@pytest.mark.parametrize("room", [0, 3, 9, 14])
def test_a_work_folder_that_fills_up_is_named(study, monkeypatch, room):
    writes = itertools.count()

    def limited(usual):
        def write(path, *content, **options):
            if next(writes) >= room:
                Path(path).touch()
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
            return usual(path, *content, **options)

        return write

    monkeypatch.setattr(Path, "write_bytes", limited(Path.write_bytes))
    for module in ("engine.nodes", "engine.utils", "plugins.tools"):
        monkeypatch.setattr(f"nipype.pipeline.{module}.savepkl", limited(savepkl))
    with pytest.raises(InputError, match="3 failed") as caught:
        run_participant(study)
    assert str(caught.value).count("No space left") == 3
    assert caught.value.exit_code == ExitCode.IO


def test_ctrl_c_stops_the_run_rather_than_failing_one_scan(study, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(derivatives, "write_relmat", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_participant(replace(study, nprocs=1))
    assert not list(study.output_dir.glob("sub-*/func/*"))


def test_a_kill_while_writing_leaves_no_wrong_result(study):
    run_participant(replace(study, denoise="none"))
    prelude = """
import os, signal
rename = PosixPath.replace
def replace(self, target):
    if target.name.startswith("sub-2") and target.name.endswith("relmat.tsv"):
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(self, target)
PosixPath.replace = replace
"""
    assert start(study, prelude).wait() == -signal.SIGKILL
    (matrix,) = study.output_dir.glob("sub-2/func/sub-*relmat.tsv")
    assert half_replaced(matrix) and list(study.output_dir.glob("sub-2/func/.partial-*"))
    run_participant(replace(study, scans=ScanSelection(participant_label=("3",))))
    assert not list(study.output_dir.rglob(".partial-*"))
    run_participant(study)
    assert_right(study, [1, 2, 3])
    assert not list(study.output_dir.glob("sub-*/func/.*"))


def test_programs_can_share_a_folder_and_use_no_network_or_database(study):
    prelude = """
import os, sys
sys.addaudithook(
    lambda event, _: event in ("socket.connect", "socket.getaddrinfo", "sqlite3.connect")
    and os._exit(9)
)
"""
    programs = [start(study, prelude), start(study, prelude, denoise="none")]
    assert [program.wait() for program in programs] == [0, 0]
    sidecars = read_results(study.output_dir, "relmat.json")
    assert len(sidecars) == 3
    for number, (name, matrix) in enumerate(read_results(study.output_dir).items(), 1):
        scan = Scan(number)
        expected = {"wm-csf": scan.connectome, "none": np.corrcoef(scan.signals.T)}
        np.testing.assert_allclose(matrix, expected[sidecars[name]["Denoising"]], atol=1e-4)
    assert not list(study.output_dir.rglob(".partial-*"))


def test_workers_fit_the_memory_allowed(study):
    jobs = [Job(None, print, mem_mb=300)] * 9
    assert count_workers(jobs, replace(study, nprocs=8, mem_mb=1000)) == 3
    assert count_workers(jobs, replace(study, nprocs=2, mem_mb=1000)) == 2
    with pytest.raises(InputError, match=r"needs about \d+ MB.*--mem-mb"):
        run_participant(replace(study, mem_mb=100))


def test_another_datasets_folder_is_not_written_to(study):
    (study.bids_dir / "dataset_description.json").write_text('{"Name": "fMRIPrep"}')
    with pytest.raises(InputError, match="did not write"):
        run_participant(replace(study, output_dir=study.bids_dir))
    assert not list(study.bids_dir.rglob("*relmat*"))
