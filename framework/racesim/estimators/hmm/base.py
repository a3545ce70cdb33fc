"""What all hidden Markov estimators of one person share: fitting, choosing and decoding states."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimate, Fit
from racesim.data.trials import require_columns
from racesim.estimators.hmm import options
from racesim.estimators.hmm.chain import CONTINUE
from racesim.estimators.hmm.em import Model, Solution, maximise
from racesim.estimators.hmm.layout import Layout
from racesim.estimators.hmm.observations import Observations, read_observations
from racesim.estimators.hmm.smoother import Floats
from racesim.estimators.hmm.summary import describe_states, fastest_first, state_estimates, unvisited
from racesim.parameters import model


@model
class ReadsResponses:
    """The options that say which columns a hidden Markov model reads."""

    response: str = "rt"
    categorical: Sequence[str] | str | None = options.column_names()
    sequences: Sequence[str] | str | None = options.column_names()

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if these trials lack a column or hold what is no response."""
        self._observe(data)

    def _observe(self, data: pd.DataFrame) -> Observations:
        named = [self.response, *(self.categorical or ()), *(self.sequences or ())]
        require_columns(data, named, type(self).__name__)
        categorical = _given_or_present(self.categorical, ("correct",), data)
        sequences = _given_or_present(self.sequences, ("block",), data)
        if "participant" in data.columns:
            sequences = [*sequences, "participant"]
        return read_observations(data, self.response, categorical, sequences)


@model
class HiddenMarkovEstimator(ReadsResponses):
    """A subclass says how the responses are scored, in `_lay_out`."""

    states: int | Sequence[int] = options.state_counts(2)
    criterion: str = options.one_of("bic", "aic")
    decoding: str = options.one_of("viterbi", "posterior")
    restarts: int = options.whole_number(20, 1, 1000)
    tolerance: float = options.small_number(1e-8)
    iterations: int = options.whole_number(500, 1, 1_000_000)

    def _lay_out(self, observations: Observations) -> Layout:
        raise NotImplementedError

    def _pseudo_counts(self, states: int) -> Floats:
        return np.zeros((states + 1, states))

    def _choose(self, solutions: Mapping[int, Solution], scores: Mapping[str, Mapping[int, float]]) -> int:
        return _lowest(scores[self.criterion])

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> Fit:
        """Fit one person's trials, in the order of their rows. `rng` draws the starts."""
        observations, rng = self._observe(data), np.random.default_rng(rng)
        trials = len(observations.observed)
        if not trials:
            return Fit(status=f"no trial has a value of {self.response}")
        if np.ptp(observations.observed) == 0:
            return Fit(status=f"{self.response} is constant, so it cannot tell states apart")
        layout = self._lay_out(observations)
        wanted = sorted([self.states] if isinstance(self.states, int) else self.states)
        solutions, notes = {}, []
        for states in wanted:
            hmm = Model(layout, self._pseudo_counts(states), self.restarts if states > 1 else 1, rng)
            if (needed := hmm.free_parameters) >= trials:
                notes.append(f"{trials} trials are too few for {_states(states)} with {needed} parameters")
                break
            solutions[states] = maximise(hmm, self.tolerance, self.iterations)
        if not solutions:
            return Fit(status=notes[0])

        scores = _scores(solutions, trials)
        chosen = self._choose(solutions, scores)
        estimates = {"states": chosen} | {name: values[chosen] for name, values in scores.items()}
        if len(wanted) > 1:
            estimates |= {f"states_{name}": _lowest(scores[name]) for name in ("aic", "bic")}
            estimates |= {f"{name}[states={k}]": v for name in scores for k, v in scores[name].items()}
        unsettled = f"did not converge in {self.iterations} iterations"
        notes += [
            f"{_states(k)} {unsettled}" for k, s in solutions.items() if k != chosen and not s.converged
        ]
        status = OK if solutions[chosen].converged else unsettled
        return self._decode(observations, solutions[chosen], estimates, status, notes)

    def _decode(
        self,
        observations: Observations,
        solution: Solution,
        scores: Mapping[str, float],
        status: str,
        notes: list[str],
    ) -> Fit:
        posterior = solution.posterior()
        order = fastest_first(observations, posterior)
        posterior = posterior[:, order]
        path = (
            np.argsort(order)[solution.viterbi()] if self.decoding == "viterbi" else posterior.argmax(axis=1)
        )
        emission, span, _ = solution.model.parts[0]
        parameters = solution.parameters[span][:, order]
        described = {f"{self.response}.{name}": v for name, v in emission.describe(parameters).items()}
        described = describe_states(observations, posterior) | described
        estimates = {name: Estimate(float(value)) for name, value in scores.items()}
        return Fit(
            estimates=estimates | state_estimates(described, solution.transitions[CONTINUE][order][:, order]),
            status=status,
            notes=(*notes, *emission.cautions(parameters), *unvisited(path + 1, len(order))),
            states=path + 1,
            state_probabilities=posterior,
        )


def _given_or_present(given: Sequence[str] | None, usual: Sequence[str], data: pd.DataFrame) -> Sequence[str]:
    return [name for name in usual if name in data.columns] if given is None else given


def _scores(solutions: Mapping[int, Solution], trials: int) -> dict[str, dict[int, float]]:
    loglik = {states: solution.loglik for states, solution in solutions.items()}
    counts = {states: float(solution.model.free_parameters) for states, solution in solutions.items()}
    return {
        "loglik": loglik,
        "parameters": counts,
        "aic": {states: 2 * counts[states] - 2 * loglik[states] for states in solutions},
        "bic": {states: math.log(trials) * counts[states] - 2 * loglik[states] for states in solutions},
    }


def _lowest(scores: Mapping[int, float]) -> int:
    return min(scores, key=scores.__getitem__)


def _states(count: int) -> str:
    return f"{count} state{'s' * (count > 1)}"
