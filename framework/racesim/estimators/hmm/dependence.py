"""How much a person's responses drift within their states.

A hidden Markov model takes trials to be independent given their states. Real RTs drift, so that a run of
trials is weaker evidence than it seems, and is mistaken for a switch or for a further state.
"""

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.observations import Observations

_LONGEST_RUN = 40
_MOST_DEPENDENCE = 5.0
# A visit to a state costs two switches, and is beyond doubt when its evidence would pay for twice that.
_SWITCHES = 4


def dependence(observations: Observations, posterior: Floats, run: float) -> float:
    """How many trials are worth one independent trial, from 1 to 5.

    It is the autocorrelation time within the states of `posterior`, less one standard error, over a run of
    trials that is worth `run` independent ones. Only that matters: distinct states show in a trial or two.
    """
    residuals = _residuals(observations.observed, posterior[observations.present])
    lags = np.arange(1, _LONGEST_RUN)
    correlations = np.array([residuals[lag:] @ residuals[:-lag] for lag in lags]) / len(residuals)
    lengths = np.arange(1, _LONGEST_RUN + 1)
    tapers = np.maximum(1 - lags / lengths[:, None], 0)
    errors = np.sqrt((tapers * tapers).sum(axis=1) / len(residuals))
    times = np.clip(1 + 2 * (tapers @ correlations - errors), 1, _MOST_DEPENDENCE)
    enough = np.flatnonzero(lengths >= run * times)
    return float(times[enough[0] if len(enough) else -1])


def telling_run(posterior: Floats, log_density: Floats, transitions: Floats) -> float:
    """How many independent trials it takes to tell a visit to a state from its most similar rival."""
    shares = posterior.mean(axis=0)
    expected = posterior.T @ log_density / posterior.sum(axis=0)[:, None]
    divergence = expected.diagonal()[:, None] - expected
    np.fill_diagonal(divergence, np.inf)
    closest = (divergence + divergence.T).min() / 2
    leaving = max(1 - shares @ transitions.diagonal(), 1e-9)
    return float(-_SWITCHES * np.log(leaving) / max(closest, 1e-9))


def _residuals(values: Floats, weights: Floats) -> Floats:
    """Standardised within states. They are of the ranks' logits, which suit any distribution."""
    _, positions, repeats = np.unique(values, return_inverse=True, return_counts=True)
    shares = ((repeats.cumsum() - repeats / 2) / len(values))[positions]
    ranks = np.log(shares / (1 - shares))
    deviations = ranks[:, None] - ranks @ weights / weights.sum(axis=0)
    spreads = np.sqrt((weights * deviations**2).sum(axis=0) / weights.sum(axis=0) + 1e-6)
    return (weights * deviations / spreads).sum(axis=1)
