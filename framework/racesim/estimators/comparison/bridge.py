"""A density's normalising constant from its draws, by Warp-III bridge sampling (Meng and Schilling, 2002)."""

from collections.abc import Callable
from math import log, nan, pi, sqrt

import numpy as np
from scipy import special

from racesim.arrays import Booleans, Floats
from racesim.inference.density import LogDensity
from racesim.inference.diagnostics import effective_size, error_of_mean

_ITERATIONS, _TOLERANCE = 1000, 1e-9
_LEAST_PROPOSALS = 1000


def log_normaliser(
    density: LogDensity,
    points: Floats,
    rng: np.random.Generator,
    within: Callable[[Floats], Booleans] | None = None,
) -> tuple[float, float]:
    """The logarithm of the density's integral, and its standard error. NaN if the draws are too few.

    `points` is chains by draws by coordinates. The first half of each chain gives the mean and covariance
    by which the density is standardised, after which it is made symmetric. The second half is bridged to
    a standard normal. One half for both would bias the estimate. `within` limits the integral to a region.
    """
    chains, length, size = points.shape
    first, second = points[:, : length // 2].reshape(-1, size), points[:, length // 2 :].reshape(-1, size)
    if len(first) <= 2 * size:
        return nan, nan
    centre = first.mean(axis=0)
    try:
        root = np.linalg.cholesky(np.atleast_2d(np.cov(first, rowvar=False)))
    except np.linalg.LinAlgError:
        return nan, nan

    def log_ratios(standard: Floats) -> Floats:
        """Of the warped density to the standard normal."""
        offsets = standard @ root.T
        sides = np.array([[density(centre + sign * offset)[0] for offset in offsets] for sign in (1, -1)])
        if within:
            sides[~within(np.array([centre + offsets, centre - offsets]))] = -np.inf
        warped = np.logaddexp(*np.where(np.isnan(sides), -np.inf, sides)) - log(2)
        return warped + np.log(root.diagonal()).sum() + (np.sum(standard**2, axis=1) + size * log(2 * pi)) / 2

    at_draws = log_ratios(np.linalg.solve(root, (second - centre).T).T).reshape(chains, -1)
    at_proposals = log_ratios(rng.standard_normal((max(len(second), _LEAST_PROPOSALS), size)))
    return _optimal_bridge(at_draws, at_proposals)


def _optimal_bridge(at_draws: Floats, at_proposals: Floats) -> tuple[float, float]:
    """Meng and Wong's (1996) fixed point, with Frühwirth-Schnatter's (2004) error."""
    log_odds = log(effective_size(at_draws) / len(at_proposals))
    estimate = float(np.median(at_draws))
    for _ in range(_ITERATIONS):
        proposals = special.expit(at_proposals - estimate + log_odds)
        draws = special.expit(estimate - at_draws - log_odds)
        if not (proposals.mean() > 0 and draws.mean() > 0):
            break
        step = log(proposals.mean() / draws.mean()) - log_odds
        estimate += step
        if abs(step) < _TOLERANCE:
            of_proposals = proposals.var(ddof=1) / proposals.mean() ** 2 / len(proposals)
            return estimate, sqrt(of_proposals + (error_of_mean(draws) / draws.mean()) ** 2)
    return nan, nan
