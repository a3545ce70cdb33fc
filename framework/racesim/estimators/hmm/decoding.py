"""What the hidden Markov estimators share: reading trials, and decoding and describing states."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers, checksum
from racesim.contracts import OK, Estimate, Fit
from racesim.estimators.hmm import options
from racesim.estimators.hmm.em import Solution
from racesim.estimators.hmm.intervals import (
    StateTarget,
    chain_estimates,
    path_variances,
    state_estimates,
    state_targets,
    wilson,
    within,
)
from racesim.estimators.hmm.markov_model import CONTINUE
from racesim.estimators.hmm.series import (
    ResponseSeries,
    read_observations,
    require_transitions,
    without_outliers,
)
from racesim.parameters import model
from racesim.trials import require_columns


@model
class ReadsResponses:
    """The options that say which columns a hidden Markov model reads."""

    response: str = "rt"
    categorical: Sequence[str] | str | None = options.column_names()
    sequences: Sequence[str] | str | None = options.column_names()

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if these trials lack a column or hold what is no response."""
        self._observe(data)

    def _observe(self, data: pd.DataFrame) -> ResponseSeries:
        named = [self.response, *(self.categorical or ()), *(self.sequences or ())]
        require_columns(data, named, type(self).__name__)
        categorical = _given_or_present(self.categorical, ("correct",), data)
        sequences = _given_or_present(self.sequences, ("block",), data)
        require_transitions(data, sequences)
        if "participant" in data.columns:
            sequences = [*sequences, "participant"]
        return read_observations(data, self.response, categorical, sequences)


class Chosen(NamedTuple):
    """The fit to decode, the targets that compare it with others, and cautions."""

    solution: Solution
    scores: dict[str, float]
    notes: list[str]


@model
class HiddenMarkovEstimator(ReadsResponses):
    """A subclass fits the numbers of states in `states` and picks one, in `_choose`."""

    states: int | Sequence[int] = options.state_counts(2)
    decoding: str = options.one_of("viterbi", "posterior")
    restarts: int = options.whole_number(20, 1, 1000)
    tolerance: float = options.small_number(1e-8)
    iterations: int = options.whole_number(500, 1, 1_000_000)

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> Fit:
        """Fit one person's trials, in the order of their rows. `rng` draws the starts."""
        observations = self._observe(data)
        outcome = unfit(observations) or self._choose(observations, np.random.default_rng(rng))
        return outcome if isinstance(outcome, Fit) else self._decode(observations, *outcome)

    def _choose(self, observations: ResponseSeries, rng: np.random.Generator) -> Chosen | Fit:
        raise NotImplementedError

    def _explained(self, observations: ResponseSeries) -> Floats | Integers:
        """What the likelihood takes the continuous response for."""
        return observations.observed

    @property
    def _counts(self) -> list[int]:
        return sorted([self.states] if isinstance(self.states, int) else self.states)

    def _targets(self, observations: ResponseSeries, solution: Solution) -> dict[str, StateTarget]:
        return state_targets(observations, solution.posterior, solution.transitions[CONTINUE])

    def _estimates(
        self, observations: ResponseSeries, solution: Solution, order: Integers
    ) -> dict[str, Estimate]:
        """Those of the states and of the chain."""
        targets, transitions = self._targets(observations, solution), solution.transitions[CONTINUE]
        variances = path_variances(solution, [target.influence for target in targets.values()])
        estimates = state_estimates(targets, variances, order)
        emission, _, span = solution.model.parts[0]
        for name, values in emission.describe(solution.parameters[span][:, order]).items():
            for state, value in enumerate(values, start=1):
                target = f"{self.response}.{name}[state={state}]"
                estimates[target] = within(value, *estimates.get(target, Estimate(value))[1:3])
        # Each state's trials that have a next one in their sequence.
        visits = solution.posterior[:-1][~observations.begins[1:]].sum(axis=0)[:, None] + 1e-6
        variance = transitions * (1 - transitions) / visits + variances[len(targets) :] / visits**2
        return estimates | chain_estimates(transitions, wilson(transitions, visits, variance), order)

    def _decode(
        self, observations: ResponseSeries, solution: Solution, scores: dict[str, float], notes: list[str]
    ) -> Fit:
        order = fastest_first(observations, solution.posterior)
        posterior = solution.posterior[:, order]
        path = (
            np.argsort(order)[solution.viterbi()] if self.decoding == "viterbi" else posterior.argmax(axis=1)
        )
        emission, _, span = solution.model.parts[0]
        parameters = solution.parameters[span][:, order]
        estimates = {name: Estimate(float(value)) for name, value in {"states": len(order), **scores}.items()}
        return Fit(
            estimates=estimates | self._estimates(observations, solution, order),
            status=OK if solution.converged else unconverged(self.iterations),
            notes=(*notes, *emission.cautions(parameters), *unvisited(path + 1, len(order))),
            states=path + 1,
            state_probabilities=posterior,
            observations=checksum(
                self._explained(observations), *(own.codes for own in observations.categories)
            ),
        )


def unfit(observations: ResponseSeries) -> Fit | None:
    """The outcome for responses that no model can be fitted to."""
    if not len(observations.observed):
        return Fit(status=f"no trial has a value of {observations.name}")
    if np.ptp(observations.observed) == 0:
        return Fit(status=f"{observations.name} is constant, so it cannot tell states apart")
    return None


def too_few(trials: int, states: int, parameters: int) -> str | None:
    if trials > parameters:
        return None
    return f"{trials} trials are too few for {_counted(states, 'state')} with {parameters} parameters"


def unconverged(iterations: int) -> str:
    return f"did not converge in {_counted(iterations, 'iteration')}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def criteria(solution: Solution, trials: int) -> dict[str, float]:
    count, deviance = solution.model.free_parameters, -2 * solution.loglik
    return {
        "loglik": solution.loglik,
        "parameters": count,
        "aic": deviance + 2 * count,
        "bic": deviance + math.log(trials) * count,
    }


def _given_or_present(given: Sequence[str] | None, usual: Sequence[str], data: pd.DataFrame) -> Sequence[str]:
    return [name for name in usual if name in data.columns] if given is None else given


def fastest_first(observations: ResponseSeries, posterior: Floats) -> Integers:
    """The states by their mean response. Outliers are moved in first, so that none can swap the labels."""
    weights = posterior[observations.present]
    return np.argsort(without_outliers(observations.observed) @ weights / weights.sum(axis=0))


def unvisited(path: Integers, states: int) -> list[str]:
    visits = np.bincount(path, minlength=states + 1)[1:]
    return [
        f"no trial is assigned to state {state + 1}: the data support fewer states"
        for state in np.flatnonzero(visits == 0)
    ]
