"""Splits of plain arrays, for the tests that call a model as a study does."""

import numpy as np

from bids_app.learning.split import People, Split
from bids_app.targets.classes import Classes

TWO = Classes("y", ("no", "yes"))


def split_of(rows, labels, confounds, folds, target=TWO, **known):
    people = vars(People.in_order(confounds, labels=labels, **known))
    return Split(**people | {"rows": np.asarray(rows)}, target=target, folds=folds)


def people_of(labels, sites=None, target=TWO):
    sites = np.full(len(labels), "") if sites is None else sites
    known = {"labels": labels, "sites": sites, "weights": target.weights(labels, sites)}
    return People.in_order(np.empty((len(labels), 0)), **known)
