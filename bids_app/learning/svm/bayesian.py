"""Bayesian optimisation of an SVM's kernel, C and gamma, over the ranges of Flint et al."""

import threading
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from skopt import Optimizer
from skopt.space import Categorical, Real

C_RANGE = (1e-2, 1e2)
GAMMA_RANGE = (1e-6, 1e1)
_RANDOM_STEPS = 10
_STEPS_PER_TUNING = 15
_PROPOSALS = 500
# The optimiser swaps the warning filters, which all threads share.
_ONE_THREAD = threading.Lock()


def maximise(
    score: Callable[[str, float, float], float], kernels: list[str], steps: int, seed: int | None
) -> None:
    """Call `score(kernel, C, gamma)` at the `steps` points that scikit-optimize asks for.

    Its defaults tune the Gaussian process and polish three acquisition functions at every step,
    which costs far more than our SVMs. Here the process sees every score at once, but its length
    scales are tuned only now and then, and expected improvement is maximised by sampling.
    """
    optimizer = Optimizer(
        [
            Categorical(kernels, transform="label"),
            Real(*C_RANGE, prior="log-uniform", transform="normalize"),
            Real(*GAMMA_RANGE, prior="log-uniform", transform="normalize"),
        ],
        base_estimator=GaussianProcessRegressor(),
        n_initial_points=_RANDOM_STEPS,
        acq_func="EI",
        acq_func_kwargs={"xi": 1e-3},
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": _PROPOSALS},
        model_queue_size=1,
        random_state=seed,
    )
    for step in range(1, steps + 1):
        with _ONE_THREAD:
            point = optimizer.ask()
        loss = -score(str(point[0]), float(point[1]), float(point[2]))
        with _ONE_THREAD:
            if step in range(_RANDOM_STEPS, steps, _STEPS_PER_TUNING):
                seen = optimizer.space.transform([*optimizer.Xi, point])
                optimizer.base_estimator_ = _tuned_process(seen, np.array([*optimizer.yi, loss]))
            optimizer.tell(point, loss, fit=step < steps)


def _tuned_process(points: np.ndarray, losses: np.ndarray) -> GaussianProcessRegressor:
    """Return an unfitted process whose length scales and noise suit the scores so far."""
    signal = ConstantKernel(1.0, (1e-2, 1e3)) * Matern([0.5] * points.shape[1], (0.05, 100), nu=2.5)
    process = GaussianProcessRegressor(signal + WhiteKernel(1e-2, (1e-5, 1)), normalize_y=True)
    # A length scale at its bound is an answer: that hyperparameter does not matter here.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tuned = process.fit(points, losses).kernel_
    return GaussianProcessRegressor(
        tuned.k1, alpha=tuned.k2.noise_level, optimizer=None, normalize_y=True
    )
