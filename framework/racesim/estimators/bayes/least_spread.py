"""Bounds that keep a stop runner's likelihood smooth.

Without priors, the most likely stop runner often has next to no spread. Its likelihood is then a staircase,
with a mode beside every failed stop, and no interval means anything.
"""

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.models.race.structure import QUANTITIES, SSRT_SD
from racesim.parameters.domains import SLOPE, SPREAD

LEAST_SPREAD = 0.01
# How far from a prior's median a bound is looked for, in its SDs.
_DISTANCES = np.arange(0, 6, 0.125)


def spreads_in(posterior: Posterior) -> list[str]:
    """The names of `ssrt_sd` in every cell and state."""
    return [own.name for own in posterior.likelihood.quantities if own.declaration is QUANTITIES[SSRT_SD]]


def smooth_bounds(posterior: Posterior) -> Floats:
    """The parameters' lower and upper bounds, as two rows.

    An ex-Gaussian's sigma, which makes its front edge, is at least `LEAST_SPREAD`. Any other parameter of the
    stop side ends where it alone, with the rest at their priors' medians, would make the SD less than that.
    Where the priors themselves expect a sharper runner, they are followed.
    """
    bounds = np.array([prior.bounds for prior in posterior.priors]).T
    spreads = spreads_in(posterior)
    stopping = [
        at for at, own in enumerate(posterior.entries) if own.stopping and own.declaration.role != SLOPE
    ]
    if not spreads or not stopping:
        return bounds
    medians = np.array([prior.quantile(0.5) for prior in posterior.priors])
    values = np.tile(medians, (len(stopping), 2, len(_DISTANCES), 1))
    for row, at in enumerate(stopping):
        prior = posterior.priors[at]
        tried = prior.unlink(prior.link(medians[at]) + prior.sd * np.outer([-1, 1], _DISTANCES))
        values[row, :, :, at] = np.where(
            (bounds[0, at] < tried) & (tried < bounds[1, at]), tried, medians[at]
        )
        if posterior.entries[at].declaration.role == SPREAD:
            bounds[0, at] = max(bounds[0, at], min(LEAST_SPREAD, prior.quantile(0.025)))
    with np.errstate(all="ignore"):
        derived = posterior.likelihood.derived(values.reshape(-1, len(medians)))
    is_sharp = np.any([derived[name] < LEAST_SPREAD for name in spreads], axis=0).reshape(values.shape[:-1])
    for row, side in zip(*np.nonzero(is_sharp.any(axis=2) & ~is_sharp[:, :, 0]), strict=True):
        at = stopping[row]
        bounds[side, at] = np.clip(values[row, side, is_sharp[row, side].argmax(), at], *bounds[:, at])
    return bounds
