import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from sklearn.neighbors import NearestCentroid

from bids_app import run_study
from bids_app.registry import MODELS
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, {})
    assert (tmp_path / "study/report.html").exists()
    assert (tmp_path / "model.npz").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r".*bin/pytest.*", (ROOT / "README.md").read_text())
    assert command in (ROOT / ".ci/run").read_text()


def test_a_model_takes_one_file_and_one_line(monkeypatch):
    (source,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S
    )
    module = ModuleType("bids_app.learning.models.nearest")
    exec(source, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(MODELS, "nearest", "learning.models.nearest:NearestMean")
    people = simulate_people([Site("A", 60), Site("B", 60)])
    edges = simulate_connectomes(people, 10)
    options = {"sample_column": "site", "match": [], "confounds": [], "repeats": 1}
    found = run_study(edges, people, models=["nearest"], **options).tables["predictions"]
    expected = NearestCentroid().fit(edges[:60], people.sex[:60]).predict(edges[60:])
    assert list(found.query("train == 'A' and test == 'B'").predicted) == list(expected)
