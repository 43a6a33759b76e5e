"""What can be checked of the image without building it; scripts/check_container.sh builds it."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bids_app import __version__
from bids_app.cli import console


def test_pins_satisfy_the_project(project):
    lines = (project / "requirements/container.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    declared = tomllib.loads((project / "pyproject.toml").read_text())["project"]
    for text in declared["dependencies"] + declared["optional-dependencies"]["dask"]:
        wanted = Requirement(text)
        assert pins.get(canonicalize_name(wanted.name), "0") in wanted.specifier, text


def test_version_is_the_same_everywhere(project):
    assert f'image.version="{__version__}"' in (project / "Dockerfile").read_text()
    assert f"\nversion: {__version__}\n" in (project / "CITATION.cff").read_text()


@pytest.fixture
def user_cache(tmp_path, monkeypatch):
    """A cache folder that holds a font list, in an environment that chooses no other."""
    folder = tmp_path / "cache"
    (folder / "matplotlib").mkdir(parents=True)
    (folder / "matplotlib/fontlist-v1.json").write_text("{}")
    monkeypatch.setattr(console, "user_cache_path", lambda: folder)
    monkeypatch.setattr(os, "environ", {})
    return folder


@pytest.fixture
def read_only_cache(user_cache, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions would not stop root


def place(work_dir, **environment):
    os.environ.clear()
    os.environ.update(environment)
    console.place_caches(work_dir)
    return dict(os.environ)


def test_usable_cache_folder_is_left_to_the_libraries(user_cache, tmp_path):
    assert place(tmp_path / "work") == {}
    assert not (tmp_path / "work").exists()


def test_jobs_share_kernels_but_not_the_font_list(read_only_cache, tmp_path):
    first, second = place(tmp_path / "work"), place(tmp_path / "work")
    assert first["NUMBA_CACHE_DIR"] == second["NUMBA_CACHE_DIR"]
    assert Path(first["NUMBA_CACHE_DIR"]).parent == tmp_path / "work"
    assert first["MPLCONFIGDIR"] != second["MPLCONFIGDIR"]
    assert Path(second["MPLCONFIGDIR"], "fontlist-v1.json").read_text() == "{}"


def test_kernels_in_a_copied_work_folder_are_not_used(read_only_cache, tmp_path):
    work = tmp_path / "work"
    before = place(work)["NUMBA_CACHE_DIR"]
    shutil.copytree(work.rename(tmp_path / "elsewhere"), work)
    assert place(work)["NUMBA_CACHE_DIR"] != before


def test_users_own_folders_stand(read_only_cache, tmp_path):
    own = {"NUMBA_CACHE_DIR": "kernels", "MPLCONFIGDIR": "fonts"}
    assert place(tmp_path / "work", **own) == own


def test_participant_job_needs_no_home_and_no_compiler(small_study, tmp_path):
    (tmp_path / "home").write_text("a file, so that nothing can be made below it")
    code = "import sys; from bids_app.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    arguments = [small_study.fmriprep, tmp_path / "out", "participant", "--nprocs", "1"]
    arguments += ["--atlas", small_study.atlas, "--participant-label", "0001"]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        env={"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "numba" not in done.stdout.split()
    assert "matplotlib" not in done.stderr.lower()
    assert not list(tmp_path.glob("out/work/fonts-*"))
