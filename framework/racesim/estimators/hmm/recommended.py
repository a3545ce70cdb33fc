"""The recommended estimator of hidden states."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.contracts import Fit
from racesim.errors import InputError
from racesim.estimators.hmm import options
from racesim.estimators.hmm.decoding import Chosen, HiddenMarkovEstimator, criteria, too_few
from racesim.estimators.hmm.em import Solution, maximise
from racesim.estimators.hmm.emissions.emission import Emission
from racesim.estimators.hmm.emissions.from_runner import RunnerEmission, check_emission_runner
from racesim.estimators.hmm.emissions.skewed import Skewed
from racesim.estimators.hmm.markov_model import MarkovModel, lay_out, random_starts
from racesim.estimators.hmm.series import ResponseSeries, coarsened
from racesim.estimators.hmm.state_count import dependence, is_better, paid_parameters, run_of
from racesim.parameters import model
from racesim.runners import Runner

# Imagined trials: of each level of a categorical response, of staying in a state, and of leaving it.
_EACH_LEVEL, _STAYS, _LEAVES = 1.0, 4.0, 1.0
# The search among starts and numbers of states needs fewer digits than the final fit.
_SEARCH_SLACK = 100


def _check_emission(owner: object, field: attrs.Attribute, emission: Any) -> None:
    if isinstance(emission, Runner):
        check_emission_runner(emission)
    elif emission is not None and not (isinstance(emission, type) and issubclass(emission, Emission)):
        raise InputError(
            "emission must be a runner, such as ExGaussian(mu=0.5, sigma=0.1, tau=0.1), or a subclass of "
            f"Emission; got {emission!r}."
        )


@model
class HMM(HiddenMarkovEstimator):
    """Finds how many states a person has, and each trial's, without tuning.

    Each state has a skewed distribution with outliers. A further state must pay a BIC-like penalty. Where
    responses drift within states, trials count for less, so that drift is not taken for a state or a switch.

    states: how many, or the numbers to try in rising order, until one is no better than the last.
    emission: in place of the built-in distribution, a runner or a subclass of `Emission`.
    decoding: "posterior" for each trial's most probable state, or "viterbi".
    tolerance: the change of the log-likelihood, per trial, below which EM stops.
    The other options are those of `GaussianHMM`.
    """

    states: int | Sequence[int] = options.state_counts((1, 2, 3, 4))
    decoding: str = options.one_of("posterior", "viterbi")
    restarts: int = options.whole_number(8, 1, 1000)
    tolerance: float = options.small_number(1e-7)
    emission: Runner | type[Emission] | None = attrs.field(default=None, validator=_check_emission)

    @property
    def _has_own_emission(self) -> bool:
        """It may be for counts, say, so it gets the values exactly as they are."""
        return isinstance(self.emission, type)

    def _choose(self, observations: ResponseSeries, rng: np.random.Generator) -> Chosen | Fit:
        if not self._has_own_emission:
            observations = observations.unrounded()
        observed = observations.observed
        if isinstance(self.emission, Runner):
            emission: Emission = RunnerEmission(observed, self.emission)
        else:
            emission = (self.emission or Skewed)(observed)
        found, notes = self.search(observations, emission, rng)
        if found is None:
            return Fit(status=notes[0])

        layout = lay_out(observations, observed, emission, _EACH_LEVEL)
        pseudo_counts = found.model.pseudo_counts
        stopping = self.tolerance, self.iterations, len(observed)
        solution = maximise(MarkovModel(layout, found.as_starts(), pseudo_counts), *stopping)
        scores = criteria(solution, len(observed))
        drift = 1.0
        if solution.model.states > 1:
            drift = dependence(observations, solution.posterior, run_of(solution))
        if drift > 1:
            solution = maximise(
                MarkovModel(layout, solution.as_starts(), pseudo_counts, 1 / drift), *stopping
            )
        return Chosen(solution, scores | {"dependence": drift}, notes)

    def search(
        self, observations: ResponseSeries, emission: Emission, rng: np.random.Generator
    ) -> tuple[Solution | None, list[str]]:
        """The best number of states and start, found on coarsened values, and what cut the search short."""
        trials = len(observations.observed)
        values = observations.observed if self._has_own_emission else coarsened(observations.observed)
        layout = lay_out(observations, values, emission, _EACH_LEVEL)
        best = None
        for states in self._counts:
            starts = random_starts(layout, states, self.restarts, rng, arbitrary=False)
            hmm = MarkovModel(layout, starts, _pseudo_counts(states))
            if refusal := too_few(trials, states, paid_parameters(hmm)):
                return best, [refusal]
            solution = maximise(hmm, _SEARCH_SLACK * self.tolerance, self.iterations, trials)
            if best is not None and not is_better(observations, solution, best):
                break
            best = solution
        return best, []


def _pseudo_counts(states: int) -> Floats:
    return np.vstack([np.ones(states), np.where(np.eye(states), _STAYS, _LEAVES / max(states - 1, 1))])
