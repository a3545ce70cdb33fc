"""Whether the data call for further states."""

import math

import numpy as np

from racesim.estimators.hmm.chain import CONTINUE
from racesim.estimators.hmm.dependence import dependence, telling_run
from racesim.estimators.hmm.em import Solution
from racesim.estimators.hmm.model import Model
from racesim.estimators.hmm.observations import Observations

# No family has quite the right shape, and a state can gain this much a trial by making up for that: the
# first figure in any case, the second if nothing in the order of the trials speaks for it.
_MISFIT, _MISFIT_WITHOUT_MEMORY = 0.01, 0.06
_LEAST_MEMORY = 3.0


def is_better(observations: Observations, larger: Solution, smaller: Solution) -> bool:
    """Whether the gain in log-likelihood, discounted for drift, pays for the further states."""
    gain, trials, run = larger.loglik - smaller.loglik, len(observations.observed), run_of(larger)
    has_memory = _memory(larger) - _memory(smaller) > _LEAST_MEMORY + _MISFIT * trials / 10
    if gain < trials * (_MISFIT if has_memory else _MISFIT_WITHOUT_MEMORY):
        return False
    if smaller.model.states == 1:
        # Chance exceeds this in about 1% of people with one state. BIC would miss states that overlap.
        added = paid_parameters(larger.model) - paid_parameters(smaller.model)
        return gain / dependence(observations, larger.posterior, run) > added + math.log(trials)
    # What looks like drift without the further state may be that state, unless drift remains with it too.
    before = dependence(observations, smaller.posterior, run)
    drift = min(before, dependence(observations, larger.posterior, math.inf) * math.sqrt(before))
    added = larger.model.free_parameters - smaller.model.free_parameters
    return gain / drift > added * math.log(trials) / 2


def paid_parameters(hmm: Model) -> int:
    """Those that the data settle: not the initial probabilities, nor what a prior holds."""
    held = sum(emission.held_by_prior for emission, _, _ in hmm.parts)
    return hmm.free_parameters - (hmm.states - 1) - held * hmm.states


def run_of(solution: Solution) -> float:
    return telling_run(solution.posterior, solution.log_density, solution.transitions[CONTINUE])


def _memory(solution: Solution) -> float:
    """What the chain adds to the log-likelihood of states that are drawn afresh on each trial."""
    top = solution.log_density.max(axis=1)
    afresh = np.log(np.exp(solution.log_density - top[:, None]) @ solution.posterior.mean(axis=0)) + top
    return solution.loglik - afresh.sum()
