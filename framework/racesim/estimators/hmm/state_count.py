"""Whether the data call for further states, and how much less a trial counts where responses drift.

A further state must earn its place twice: among states without drift, and among states with it. The first
test keeps out what chance and a slight misfit can give, and the second what slow change can.
"""

import math

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.em import Solution
from racesim.estimators.hmm.markov_model import CONTINUE, MarkovModel
from racesim.estimators.hmm.series import ResponseSeries

# No family has quite the right shape, and a state can gain this much a trial by making up for that: the
# first figure in any case, the second if nothing in the order of the trials speaks for it.
_MISFIT, _MISFIT_WITHOUT_MEMORY = 0.01, 0.06
_LEAST_MEMORY = 3.0
# For each parameter. Strong drift alone gives a second state as much in a few percent of people.
_SECOND_STATES_PRICE = 1.2


def is_better(larger: Solution, smaller: Solution, trials: int) -> bool:
    """Whether the gain in log-likelihood pays for the further states, in fits without drift."""
    gain = larger.loglik - smaller.loglik
    has_memory = _memory(larger) - _memory(smaller) > _LEAST_MEMORY + _MISFIT * trials / 10
    if gain < trials * (_MISFIT if has_memory else _MISFIT_WITHOUT_MEMORY):
        return False
    if smaller.model.states == 1:
        # Chance exceeds this in about 1% of people with one state. BIC would miss states that overlap.
        return gain > paid_parameters(larger.model) - paid_parameters(smaller.model) + math.log(trials)
    return gain > (larger.model.free_parameters - smaller.model.free_parameters) * math.log(trials) / 2


def beats_drift(larger: Solution, smaller: Solution, trials: int) -> bool:
    """The same in fits with drift, where a second state pays about AIC's price, and others BIC's.

    The priors count too. They weigh against states of odd shapes, and against those that outlast a drift.
    """
    gain = larger.loglik + larger.log_prior - smaller.loglik - smaller.log_prior
    added = paid_parameters(larger.model) - paid_parameters(smaller.model)
    price = _SECOND_STATES_PRICE if smaller.model.states == 1 else math.log(trials) / 2
    return gain > max(added * price, _MISFIT * trials)


def paid_parameters(hmm: MarkovModel) -> int:
    """Those that the data settle: not the initial probabilities, nor what a prior holds."""
    held = sum(emission.held_by_prior for emission, _, _ in hmm.parts)
    return hmm.free_parameters - (hmm.states - 1) - held * hmm.states


def run_of(solution: Solution) -> float:
    return trials_to_tell_apart(solution.posterior, solution.log_density, solution.transitions[CONTINUE])


def _memory(solution: Solution) -> float:
    """What the chain adds to the log-likelihood of states that are drawn afresh on each trial."""
    top = solution.log_density.max(axis=1)
    afresh = np.log(np.exp(solution.log_density - top[:, None]) @ solution.posterior.mean(axis=0)) + top
    return solution.loglik - afresh.sum()


_LONGEST_RUN = 40
_MOST_DEPENDENCE = 5.0
# A visit to a state costs two switches, and is beyond doubt when its evidence would pay for twice that.
_SWITCHES = 4


def dependence(observations: ResponseSeries, posterior: Floats, run: float) -> float:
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


def trials_to_tell_apart(posterior: Floats, log_density: Floats, transitions: Floats) -> float:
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
