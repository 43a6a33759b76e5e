"""From a training set's problems and its features to fitted ridge models."""

from typing import NamedTuple

import numpy as np

from bids_app.learning.ridge.forms import Form
from bids_app.learning.ridge.problems import Choice, Problems
from bids_app.learning.runner import Arrays
from bids_app.learning.split import Split
from bids_app.targets.target import Target


class Solved(NamedTuple):
    """An output is `solution` on the centred features, plus `on_terms` on (1, confounds)."""

    alpha: np.ndarray  # (fits,)
    score: np.ndarray  # (fits,): the search's
    solution: np.ndarray  # (fits, columns, features or people), as the form has it
    on_terms: np.ndarray  # (fits, columns, 1 + confounds)
    outputs: np.ndarray  # (fits, columns, people), also of those held out
    offset: np.ndarray  # (fits, columns, 1): their mean in training


def fit_all(form: Form, problems: Problems, target: Target) -> Solved:
    """Choose each fit's penalty, and solve it."""
    choices, solutions, fits = [], [], problems.fits
    searched = form if problems.unrelated is None else form.subset(problems.unrelated)
    for some, path, solve in searched.paths(problems.searches):
        choices.append(some.choose(path))
        solutions.append(solve(choices[-1].position))
    choice = Choice(*map(np.concatenate, zip(*choices, strict=True)))
    if problems.unrelated is not None:
        del searched, solve
        solutions = [solve(0 * some.size) for some, _, solve in form.paths(fits, choice.alpha)]

    gain, offset, sharpness = target.readout(fits.means, choice.cross, choice.spread)
    solution = (sharpness * gain)[..., None] * np.concatenate(solutions)
    offset = (sharpness * offset)[..., None]
    values = form.fitted(solution.reshape(-1, solution.shape[2])).reshape(fits.columns.shape)
    by_confounds = values @ fits.basis.mT
    on_terms = -by_confounds @ fits.transform
    on_terms[..., :1] += offset
    outputs = values - by_confounds @ fits.terms + offset
    return Solved(choice.alpha, choice.score, solution, on_terms, outputs, offset)


def cross_validation(solved: Solved, split: Split) -> Arrays:
    """Gather the outputs and scores of the outer folds, whose fits follow the final one."""
    repeats, folds, n_people = split.folds.inner.shape
    fit = 1 + folds * np.arange(repeats)[:, None] + split.folds.outer
    outputs = solved.outputs[fit, :, np.arange(n_people)].swapaxes(1, 2)
    return {
        "outputs": split.target.as_outputs(
            outputs.astype(np.float32 if split.target.classes else float)
        ),
        "inner_scores": solved.score[1 : 1 + repeats * folds].reshape(repeats, folds),
    }


def permutation_scores(form: Form, problems: Problems, n_vectors: int) -> np.ndarray:
    """Return the search's best score for each vector of labels: they are only more columns."""
    searched = form if problems.unrelated is None else form.subset(problems.unrelated)
    ((search, path, _),) = searched.paths(problems.searches)
    return search.scores(path, search.columns.shape[1] // n_vectors)[0].max(axis=1)


def for_new_people(on_terms: np.ndarray, split: Split) -> np.ndarray:
    """Return one fit's `on_terms` without the sites' terms, which take their training means."""
    known = on_terms.shape[1] - split.n_site_terms
    kept = on_terms[:, :known].copy()
    kept[:, 0] += on_terms[:, known:] @ split.confounds[:, known - 1 :].mean(axis=0)
    return kept
