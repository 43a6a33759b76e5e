"""Users' own estimators in a whole study."""

import runpy
import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bids_app import InputError, Results, WholeBrainClassifier, run_study
from bids_app.cli.main import run
from bids_app.learning.fingerprints import fingerprint
from bids_app.simulation.connectomes import simulate_connectomes, write_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.simulation.signals import SexEffect

QUICK = {"folds": 3, "repeats": 1, "sample_column": "site", "external": "X"}
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": RandomForestClassifier(15, random_state=3),
    "search": GridSearchCV(SVC(), {"C": [0.1, 10]}, cv=2),
}
MODULE = """
from pathlib import Path
from sklearn.linear_model import LogisticRegression

def strength():
    return {strength}

class Mine(LogisticRegression):
    def fit(self, X, y):
        with Path({log!r}).open("a") as log:
            log.write(".")
        return super().fit(X * strength(), y)

def mine():
    return Mine(alpha={alpha})

broken = LogisticRegression(alpha=-1)
"""


@pytest.fixture(scope="module")
def study():
    people = simulate_people([Site("A", 40), Site("B", 30, (30, 60)), Site("C", 30), Site("X", 21)])
    return simulate_connectomes(people, 10, SexEffect(planted=[3], size=4)), people


def test_predictions_are_those_of_a_loop_written_by_hand(study):
    edges, people = study
    results = run_study(edges, people, models=MODELS, leave_one_sample_out=True, **QUICK)
    roster, male = results.tables["participants"], (people.sex == "male").to_numpy()
    matched = roster.status == "matched"
    trainings = {site: matched & (roster["sample"] == site) for site in "ABC"}
    trainings |= {"compound": roster.compound == "train", "all": roster["sample"] != "X"}
    trainings["compound-without-B"] = roster["sample"].isin(["A", "C"])
    predictions = results.tables["predictions"].query("test != 'cv'").groupby(["model", "train"])
    for train, chosen in trainings.items():
        Z = people[["age"]].clip(people.age[chosen].min(), people.age[chosen].max()).to_numpy()
        if train in ("all", "compound-without-B"):
            marks = pd.get_dummies(people.site[chosen], dtype=float).reindex(people.index)
            Z = np.column_stack([Z, marks.fillna(marks.mean())])
        cleaned = edges - LinearRegression().fit(Z[chosen], edges[chosen]).predict(Z)
        for name, model in MODELS.items():
            found = predictions.get_group((name, train))
            rows = pd.Index(people.participant_id).get_indexer(found.participant_id)
            expected = clone(model).fit(cleaned[chosen], male[chosen]).predict(cleaned[rows])
            assert (found.predicted == "male").tolist() == expected.tolist()


class Spy(ClassifierMixin, BaseEstimator):
    """Knows people by their first edge."""

    __metadata_request__fit = {"groups": True, "sample": True}  # noqa: RUF012
    calls = []  # noqa: RUF012

    def fit(self, X, y, groups=None, sample=None):
        self.seen_, self.samples_ = set(X[:, 0]), set(sample)
        assert len(groups) == len(sample) == len(X)
        return self

    def predict(self, X):
        Spy.calls.append((self.seen_ & set(X[:, 0]), self.samples_))
        return (X[:, 1] > 0).astype(int)


def test_no_test_person_reaches_fit(study):
    results = run_study(
        *study, models={"spy": Spy()}, confounds=[], leave_one_sample_out=True, **QUICK
    )
    assert not results.failures and len(Spy.calls) > 30
    assert not any(shared or "X" in samples for shared, samples in Spy.calls)


@pytest.fixture
def command(study, tmp_path):
    write_connectomes(tmp_path / "data", study[1], study[0])

    def go(*models, alpha=1, strength=1, out="out", options=()):
        """Return the results, and how often the user's model was fitted."""
        log, file = tmp_path / "log", tmp_path / "my_models.py"
        log.write_text("")
        file.write_text(MODULE.format(log=str(log), alpha=alpha, strength=strength))
        flags = ["--folds", "2", "--repeats", "1", "--sample-column", "site", "--skip-reports"]
        names = [f"{file}:{name}" if name != "whole-brain" else name for name in models]
        run(
            [
                str(tmp_path / "data"),
                str(tmp_path / out),
                "group",
                *flags,
                *options,
                "--models",
                *names,
            ]
        )
        return Results.load(tmp_path / out / "group/main"), len(log.read_text())

    return go


def test_fits_resume_until_the_code_or_a_parameter_changes(command):
    first, fits = command("mine")
    again, refits = command("mine")
    assert fits > 10 and refits == 0
    pd.testing.assert_frame_equal(first.tables["predictions"], again.tables["predictions"])
    assert command("mine", alpha=2)[1] == command("mine", strength=3)[1] == fits


def test_a_model_that_fails_is_named_and_the_others_finish(command, tmp_path):
    with pytest.raises(InputError, match=r"The model broken failed on A, B.*'alpha' parameter"):
        command("broken", "mine", "whole-brain")
    results = Results.load(tmp_path / "out/group/main")
    assert set(results.scores.model) == {"mine", "whole-brain"}
    assert "The model broken failed" in results.record["warnings"][0]


def test_it_runs_on_dask_as_on_threads(command):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address=None
    ) as cluster:
        remote, _ = command(
            "mine", out="remote", options=["--dask-scheduler", cluster.scheduler_address]
        )
    pd.testing.assert_frame_equal(
        remote.tables["predictions"], command("mine")[0].tables["predictions"]
    )
    assert not cloudpickle.list_registry_pickle_by_value()  # the user's own pickling is as it was


@pytest.mark.parametrize(
    "source",
    [
        "from {name} import chosen\ndef pick(X): return X[:, chosen()]",
        "def pick(X):\n    from {name}_package.front import chosen\n    return X[:, chosen()]",
        "def pick(X):\n    from .{name}_package import front\n    return X[:, front.chosen()]",
        "def pick(X):\n    from . import {name}\n    return X[:, {name}.chosen()]",
    ],
    ids=["cached", "imported late", "relative", "beside it"],
)
def test_a_helpers_code_is_part_of_the_fingerprint(source, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    name = "helper_of_a_model"
    (package := tmp_path / f"{name}_package").mkdir()
    (package / "front.py").write_text(f"from {name} import chosen")
    (tmp_path / "model.py").write_text(source.format(name=name))

    def with_columns(columns):
        helper = f"import functools\n@functools.cache\ndef chosen(): return {columns}"
        (tmp_path / f"{name}.py").write_text(helper)
        found = fingerprint(runpy.run_path(str(tmp_path / "model.py"))["pick"])
        sys.modules.pop(name, None)
        return found

    assert with_columns([0]) == with_columns([0]) != with_columns([1])


class AlwaysFirst(WholeBrainClassifier):
    def predict(self, X):
        return np.zeros(len(X), int)


def test_a_subclass_of_ours_runs_its_own_methods(study):
    results = run_study(*study, models={"sub": AlwaysFirst()}, **QUICK)
    assert set(results.tables["predictions"].predicted) == {"female"}
    with pytest.raises(InputError, match="features='table', but those of the study"):
        run_study(*study, models={"other": WholeBrainClassifier(features="table")}, **QUICK)


def test_a_model_that_was_fitted_beforehand_is_pointed_out(study):
    fitted = FrozenEstimator(SVC().fit(study[0], (study[1].sex == "male").astype(int)))
    warnings = run_study(*study, models={"old": fitted}, **QUICK).record["warnings"]
    assert len(warnings) == 1 and "old, or a part of it, was fitted beforehand" in warnings[0]


def test_a_study_whose_only_model_fails_has_no_results(study):
    with pytest.raises(InputError, match="The model bad failed"):
        run_study(*study, models={"bad": LinearRegression()}, **QUICK | {"external": []})
