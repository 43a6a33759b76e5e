import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")  # for the tests that import nipype before we do
pytest_plugins = ["tests.fixtures_demo"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the project."""
    folder = os.environ.get("PARCELWISE_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set PARCELWISE_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def real_dataset(shared, tmp_path_factory):
    """Lay out one kind of real data as a BIDS folder, once."""
    made = {}

    def make(kind, limit=None):
        if (kind, limit) not in made:
            root = tmp_path_factory.mktemp("real") / kind
            options = ["--limit", str(limit)] if limit else []
            script = shared / "make_datasets.py"
            subprocess.run([sys.executable, script, kind, root, *options], check=True)
            made[kind, limit] = root
        return made[kind, limit]

    return make
