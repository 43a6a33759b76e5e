"""Leave-one-site-out accuracy of the whole-brain model and its contenders, on real connectomes.

Each is trained on the age-matched people of the other sites, with age as the confound, and tested
on everyone at the site that was left out. Needs PARCELWISE_TEST_DATA.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.commands import run_alone
from bids_app.inputs.phenotypes.sex import SEXES
from bids_app.learning.estimator import Estimator
from bids_app.learning.folds import plan_folds
from bids_app.learning.models.parcelwise import ParcelwiseSVC
from bids_app.learning.models.whole_brain import WholeBrainClassifier
from bids_app.learning.runner import Runner
from bids_app.learning.split import People, Split
from bids_app.learning.tangent import SHRINKAGE, log_connectomes
from bids_app.study.designs.matching import match
from bids_app.study.evaluation import score_cv
from bids_app.targets.classes import Classes
from bids_app.targets.target import top_tenth

REPEATED_SCANS = ["sub-0050286", "sub-0050602"]


@dataclass(frozen=True)
class Study:
    edges: np.ndarray
    male: np.ndarray
    age: np.ndarray  # (people, 1)
    site: np.ndarray
    matched: np.ndarray

    @property
    def people(self) -> People:
        return People.in_order(self.age, labels=self.male)

    def training(self, without: str, repeats: int) -> Split:
        rows = np.flatnonzero(self.matched & (self.site != without))
        labels = self.male[rows]
        plan = plan_folds(labels, None, folds=10, repeats=repeats, inner_folds=5, seed=0)
        return Split(**vars(self.people.take(rows)), target=Classes("sex", SEXES), folds=plan)


def read_study(folder: Path) -> Study:
    people = pd.read_csv(folder / "participants.tsv", sep="\t")
    if (folder / "connectomes.npy").exists():
        edges = np.load(folder / "connectomes.npy")
    else:
        people = people[~people["participant_id"].isin(REPEATED_SCANS)].reset_index()
        with np.load(folder / "timeseries.npz") as series, np.errstate(invalid="ignore"):
            matrices = [np.corrcoef(series[person].T) for person in people["participant_id"]]
        edges = np.array([squareform(matrix, checks=False) for matrix in matrices], np.float32)
    male, matched = (people["sex"] == "M").to_numpy(), np.zeros(len(people), dtype=bool)
    for rows in people.groupby("site").indices.values():
        pairs = match(male[rows], people.loc[rows, ["age"]], 2.0, np.random.default_rng(0))
        matched[rows[pairs]] = True
    return Study(edges, male, people[["age"]].to_numpy(), people["site"].to_numpy(), matched)


def tangent_at_mean(edges: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
    """Take logarithms after whitening by the training set's mean matrix."""
    matrices = np.array([(1 - SHRINKAGE) * squareform(row) for row in np.nan_to_num(edges)], float)
    matrices += np.eye(matrices.shape[1])
    values, vectors = np.linalg.eigh(matrices[training_rows].mean(axis=0))
    whitening = (vectors / np.sqrt(values)) @ vectors.T
    values, vectors = np.linalg.eigh(whitening @ matrices @ whitening)
    logarithms = (vectors * np.log(values)[:, None]) @ vectors.mT
    triangles = np.array([squareform(matrix, checks=False) for matrix in logarithms])
    return np.where(np.isnan(edges), np.nan, triangles)


def contenders(
    study: Study, embeddings: dict[str, np.ndarray], site: str, quick: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each contender's (people, classifiers) decisions on one site."""
    tested = np.flatnonzero(study.site == site)
    training = study.training(site, repeats=0)

    def decide(model: Estimator, features: np.ndarray) -> np.ndarray:
        return model.predict_rows(features, study.people.take(tested)).T

    if not quick:
        reference = tangent_at_mean(study.edges, training.rows)
        embeddings = embeddings | {"SVM, tangent space at the training mean": reference}
    for name, features in embeddings.items():
        model = WholeBrainClassifier()
        model.train(features, training, Runner())
        yield name, decide(model, features)

    filled = np.where(np.isnan(study.edges), np.nanmean(study.edges[training.rows], 0), study.edges)
    components = PCA(min(100, len(training.rows)), random_state=0)
    usual = make_pipeline(StandardScaler(), components, LogisticRegression(max_iter=999))
    usual.fit(filled[training.rows], training.labels)
    yield "z-scores, 100 components, logistic", usual.decision_function(filled[tested])[:, None]

    if not quick:
        nested, parcelwise = study.training(site, repeats=1), ParcelwiseSVC()
        validation = parcelwise.train(study.edges, nested, Runner())
        decisions = decide(parcelwise, study.edges)
        accuracy = score_cv(validation, nested).score
        yield "Parcelwise, top 10%", decisions[:, top_tenth(accuracy)]
        costs = {"C": np.geomspace(1e-4, 1, 5)}
        stack = GridSearchCV(LogisticRegression(max_iter=999), costs, scoring="roc_auc")
        stack.fit(validation.outputs[:, 0].T, nested.labels)
        yield (
            "Parcelwise, stacked by logistic regression",
            stack.decision_function(decisions)[:, None],
        )


def leave_one_site_out(study: Study, quick: bool) -> dict[str, np.ndarray]:
    """Return each contender's balanced accuracy and AUC, averaged over the sites."""
    chosen = log_connectomes(study.edges)
    embeddings = {f"**whole-brain** (SVM, logarithm, shrinkage {SHRINKAGE})": chosen}
    if not quick:
        for amount in (0.05, 0.2, 0.8):
            embeddings[f"SVM, logarithm, shrinkage {amount}"] = log_connectomes(study.edges, amount)
        norms = np.sqrt(np.nansum(chosen**2, axis=1, keepdims=True))
        embeddings["SVM, logarithm, each person at unit norm"] = chosen / norms
    embeddings["SVM, plain correlations"] = study.edges
    scores = defaultdict(list)
    for site in np.unique(study.site):
        male = study.male[study.site == site]
        for name, decisions in contenders(study, embeddings, site, quick):
            scores[name] += [
                (balanced_accuracy_score(male, values > 0), roc_auc_score(male, values))
                for values in decisions.T
            ]
    return {name: np.mean(values, axis=0) for name, values in scores.items()}


def run(quick: bool = False) -> None:
    if not (shared := os.environ.get("PARCELWISE_TEST_DATA")):
        print("Skipped: the whole-brain comparison needs real data. Set PARCELWISE_TEST_DATA.")
        return
    fcp, abide = (
        leave_one_site_out(read_study(Path(shared, "data", name)), quick)
        for name in ("fcp", "abide")
    )
    print("| Left-out site | FCP accuracy | FCP AUC | ABIDE accuracy | ABIDE AUC |")
    print("|---|---|---|---|---|")
    for name in fcp:
        print(f"| {name} |", *(f"{score:.3f} |" for score in (*fcp[name], *abide[name])))


if __name__ == "__main__":
    run_alone(run)
