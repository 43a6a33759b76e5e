import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from bids_app.simulation.brain import write_simulated_atlas
from bids_app.simulation.demos import write_cat12_study
from bids_app.simulation.fmriprep import write_fmriprep_study
from bids_app.simulation.people import Site, simulate_people


@dataclass(frozen=True)
class SmallStudy:
    fmriprep: Path
    cat12: Path
    atlas: Path


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """Twenty simulated people, in a folder whose name a shell would mangle."""
    folder = tmp_path_factory.mktemp("platforms") / "Ann's $study; (2)"
    people = simulate_people([Site("Simulated", 20, ages=(20, 40))])
    write_fmriprep_study(folder / "fmriprep", people)
    write_cat12_study(folder / "cat12", people)
    return SmallStudy(
        folder / "fmriprep", folder / "cat12", write_simulated_atlas(folder / "atlas")
    )


@pytest.fixture(scope="session")
def project(pytestconfig):
    return pytestconfig.rootpath


@pytest.fixture(autouse=True)
def installed_commands(monkeypatch):
    """Put this environment's commands on the PATH, whether or not it was activated."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("DENO_NO_UPDATE_CHECK", "1")
    monkeypatch.delenv("PARCELWISE_IMAGE", raising=False)
