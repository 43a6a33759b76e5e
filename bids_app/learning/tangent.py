"""Correlation matrices in the tangent space at the identity: their matrix logarithms."""

import numpy as np

from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.validation import count_parcels
from bids_app.resources import release

# One amount for everyone: an estimated one would follow scan length, and so the site.
SHRINKAGE = 0.4
_PEOPLE_A_TASK = 16


def log_connectomes(
    edges: np.ndarray, shrinkage: float = SHRINKAGE, n_jobs: int | None = None
) -> np.ndarray:
    """Return the upper triangle of log((1 - shrinkage) R + shrinkage I) for each row of `edges`.

    Each person is transformed alone. Missing edges count as no correlation and stay missing.
    Negative eigenvalues, as of a thresholded or averaged matrix, count as 0.
    """
    n_parcels = count_parcels(edges.shape[1])
    upper = np.triu(np.ones((n_parcels, n_parcels), dtype=bool), 1)
    logarithms = np.empty(edges.shape, dtype=np.float32)

    def transform(start: int, _: np.ndarray) -> Arrays:
        matrix = np.eye(n_parcels)
        for row in range(start, min(start + _PEOPLE_A_TASK, len(edges))):
            missing = np.isnan(edges[row])
            matrix[upper] = np.where(missing, 0, edges[row])
            values, vectors = np.linalg.eigh(matrix, UPLO="U")
            # Adding a multiple of I changes only the diagonal. This multiple leaves no negative
            # eigenvalue, so that the product is symmetric and costs half.
            vectors *= np.sqrt(np.log1p(np.maximum(values, 0) * (1 - shrinkage) / shrinkage))
            logarithms[row] = np.where(missing, np.nan, (vectors @ vectors.T)[upper])
        release(edges)
        return {}

    Runner(n_jobs).map(transform, range(0, len(edges), _PEOPLE_A_TASK))
    return logarithms
