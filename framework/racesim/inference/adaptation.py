"""The linear map under which a density looks most like a standard normal one."""

import numpy as np

from racesim.arrays import Floats

# In a refit, the root so far counts as this many draws.
_WEIGHT = 10.0


def refitted_factor(root: Floats, points: Floats, gradients: Floats) -> Floats:
    """A matrix R, with R R' near the covariance, that minimises the Fisher divergence, as nutpie's does.

    For a normal density it is exact from a few more draws than dimensions.
    """
    spread, steepness = (
        np.atleast_2d(np.cov(rows)) * len(points) + _WEIGHT * np.eye(len(root))
        for rows in (np.linalg.solve(root, points.T), (gradients @ root).T)
    )
    inverse_half = _power(steepness, -0.5)
    half = np.linalg.inv(inverse_half)
    return root @ inverse_half @ _power(half @ spread @ half, 0.25)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12 * values[-1]) ** exponent @ vectors.T
