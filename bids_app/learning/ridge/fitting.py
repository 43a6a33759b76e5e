"""From a training set's problems and its features to fitted ridge models."""

from dataclasses import dataclass

import numpy as np

from bids_app.learning.ridge.forms import Hat, Reduced
from bids_app.learning.ridge.problems import Choice, Problems
from bids_app.learning.runner import Arrays
from bids_app.learning.split import Split
from bids_app.targets.target import Target


@dataclass(frozen=True)
class RidgeFit:
    """An output is `solution` on the centred features, plus `on_terms` on (1, confounds)."""

    choice: Choice
    solution: np.ndarray  # (columns, features or people), as the form has it
    on_terms: np.ndarray  # (columns, 1 + confounds)
    held_out: np.ndarray  # (columns, held): the outputs of the people who were held out
    training: np.ndarray  # (columns, people): the centred outputs of the rest, and 0 for those


def fit_all(form: Reduced | Hat, problems: Problems, target: Target) -> list[RidgeFit]:
    """Choose each fit's penalty, and solve it."""
    choices, solutions = [], []
    searched = form if problems.unrelated is None else form.subset(problems.unrelated)
    for problem, (path, solve) in zip(
        problems.searches, searched.paths(problems.searches), strict=True
    ):
        position, choice = problem.choose(path)
        choices.append(choice)
        solutions.append(solve(position))
    if problems.unrelated is not None:
        del searched
        solutions = [
            solve(0) for _, solve in form.paths(problems.fits, [one.alpha for one in choices])
        ]
    fitted = form.fitted(np.vstack(solutions)).reshape(len(choices), len(solutions[0]), -1)
    fits = []
    for problem, choice, solution, values in zip(
        problems.fits, choices, solutions, fitted, strict=True
    ):
        gain, offset, sharpness = target.readout(problem.means, choice.cross, choice.spread)
        gain, offset = sharpness * gain[:, None], sharpness * offset[:, None]
        values = gain * values
        by_confounds = values @ problem.basis.T
        on_terms = -by_confounds @ problem.transform
        on_terms[:, :1] += offset
        held_out = values[:, problem.held] - by_confounds @ problem.held_basis + offset
        values -= by_confounds @ problem.basis
        values[:, problem.held] = 0
        fits.append(RidgeFit(choice, gain * solution, on_terms, held_out, values))
    return fits


def cross_validation(fits: list[RidgeFit], problems: Problems, split: Split) -> Arrays:
    """Gather the outputs and scores of the outer folds, whose fits follow the final one."""
    repeats, folds, n_people = split.folds.inner.shape
    outputs = np.zeros(
        (repeats, len(fits[0].solution), n_people), np.float32 if split.target.classes else float
    )
    for number in range(repeats * folds):
        outputs[number // folds][:, problems.fits[1 + number].held] = fits[1 + number].held_out
    scores = np.reshape(
        [fit.choice.score for fit in fits[1 : 1 + repeats * folds]], (repeats, folds)
    )
    return {"outputs": split.target.as_outputs(outputs), "inner_scores": scores}


def permutation_scores(form: Reduced | Hat, problems: Problems, n_vectors: int) -> np.ndarray:
    """Return the search's best score for each vector of labels: they are only more columns."""
    searched = form if problems.unrelated is None else form.subset(problems.unrelated)
    (problem,), ((path, _),) = problems.searches, searched.paths(problems.searches)
    return problem.scores(path, len(problem.columns) // n_vectors).max(axis=1)


def for_new_people(fit: RidgeFit, split: Split) -> np.ndarray:
    """Return `on_terms` without the samples' terms, which take their training means."""
    known = fit.on_terms.shape[1] - split.n_sample_terms
    on_terms = fit.on_terms[:, :known].copy()
    on_terms[:, 0] += fit.on_terms[:, known:] @ split.confounds[:, known - 1 :].mean(axis=0)
    return on_terms
