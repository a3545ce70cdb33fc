"""The recommended estimator of hidden states."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Fit, GoSide
from racesim.errors import InputError
from racesim.estimators.hmm import options
from racesim.estimators.hmm.decoding import Chosen, HiddenMarkovEstimator, criteria, too_few
from racesim.estimators.hmm.drift import Drifting, with_drift
from racesim.estimators.hmm.em import Solution, maximise
from racesim.estimators.hmm.emissions.emission import Emission
from racesim.estimators.hmm.emissions.from_runner import RunnerEmission, check_emission_runner
from racesim.estimators.hmm.emissions.skewed import Skewed
from racesim.estimators.hmm.intervals import StateTarget, emission_targets, state_targets
from racesim.estimators.hmm.markov_model import (
    CONTINUE,
    MarkovModel,
    SymbolTable,
    lay_out_recommended,
    random_starts,
)
from racesim.estimators.hmm.series import ResponseSeries, coarsened, read_choices
from racesim.estimators.hmm.state_count import beats_drift, dependence, is_better, paid_parameters, run_of
from racesim.parameters import model
from racesim.runners import Runner

# Imagined trials of staying in a state, and of leaving it.
_STAYS, _LEAVES = 4.0, 1.0
# Between states that last for longer than this many trials, drift could stand in for the switches.
_LONG_STAY = 25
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

    Each state has a skewed distribution with outliers, which may drift: slowly, with practice, and as a block
    begins. More states must fit better than fewer states with drift.

    states: how many, or the numbers to try in rising order, until one is no better than the last.
    emission: in place of the built-in distribution, a runner or a subclass of `Emission`. A diffusion
        scores the choices too.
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

    def _observe(self, data: pd.DataFrame) -> ResponseSeries:
        observations = super()._observe(data)
        if not isinstance(self.emission, GoSide):
            return observations
        needed_by = f"As an emission, {type(self.emission).__name__}"
        return attrs.evolve(observations, choices=read_choices(data, needed_by))

    def _explained(self, observations: ResponseSeries) -> Floats:
        return (observations if self._has_own_emission else observations.without_heaps()).observed

    def _choose(self, observations: ResponseSeries, rng: np.random.Generator) -> Chosen | Fit:
        unheaped = observations.without_heaps()
        smooth = unheaped.unrounded()
        counts = self._counts
        if self.emission is None or len(counts) > 1:
            steady, drifting, notes = self._count(smooth, Skewed(smooth.observed), counts, rng)
            # Only the built-in distribution can drift, so it says how many states another has at most.
            counts = [states for states in counts if not steady or states <= steady.model.states]
        if isinstance(self.emission, Runner):
            emission = RunnerEmission(smooth.observed, self.emission)
            steady, drifting, notes = self._count(smooth, emission, counts, rng)
        elif self.emission is not None:
            smooth = unheaped = observations
            steady, drifting, notes = self._count(smooth, self.emission(smooth.observed), counts, rng)
        if steady is None:
            return Fit(status=notes[0])
        if heaped := np.sum(observations.observed != unheaped.values[observations.present]):
            notes.append(f"{heaped} tied values of {self.response} lie in heaps, and were not taken as exact")
        return Chosen(*self._finish(smooth, steady, drifting), notes)

    def _count(
        self,
        observations: ResponseSeries,
        emission: Emission,
        counts: Sequence[int],
        rng: np.random.Generator,
    ) -> tuple[Solution | None, Solution | None, list[str]]:
        """The best number of states, fitted without drift and with it, and what cut the search short."""
        steady = drifting = None
        try:
            for larger in self.search(observations, emission, counts, rng):
                if isinstance(emission, Skewed):
                    rival = with_drift(observations, larger, _SEARCH_SLACK * self.tolerance, self.iterations)
                    if drifting and not beats_drift(rival, drifting, len(observations.observed)):
                        break
                    drifting = rival
                steady = larger
        except TooFewTrials as refusal:
            return steady, drifting, [str(refusal)]
        return steady, drifting, []

    def search(
        self,
        observations: ResponseSeries,
        emission: Emission,
        counts: Sequence[int],
        rng: np.random.Generator,
    ) -> Iterator[Solution]:
        """Fits without drift, on coarsened values, for as long as more states are better."""
        observed, smaller = observations.observed, None
        is_exact = not isinstance(emission, Skewed | RunnerEmission)  # A user's may be for counts.
        layout = _lay_out(observations, observed if is_exact else coarsened(observed), emission)
        for states in counts:
            starts = random_starts(layout, states, self.restarts, rng, arbitrary=False)
            hmm = MarkovModel(layout, starts, _pseudo_counts(states))
            if refusal := too_few(len(observed), states, paid_parameters(hmm)):
                raise TooFewTrials(refusal)
            solution = maximise(hmm, _SEARCH_SLACK * self.tolerance, self.iterations, len(observed))
            if smaller and not is_better(solution, smaller, len(observed)):
                return
            yield (smaller := solution)

    def _finish(
        self, observations: ResponseSeries, steady: Solution, drifting: Solution | None
    ) -> tuple[Solution, dict[str, float]]:
        """The fit to decode: with drift if that pays, and otherwise with a discount for what there is."""
        trials = len(observations.observed)

        def refined(start: Solution, layout: SymbolTable, power: float = 1.0) -> Solution:
            hmm = MarkovModel(layout, start.as_starts(), start.model.pseudo_counts, power)
            return maximise(hmm, self.tolerance, self.iterations, trials)

        layout = _lay_out(observations, observations.observed, steady.model.parts[0][0])
        solution = refined(steady, layout)
        scores = criteria(solution, trials) | {"dependence": 1.0}
        if steady.model.states > 1:
            scores["dependence"] = dependence(observations, solution.posterior, run_of(solution))
        if drifting and criteria(drifting, trials)["aic"] < scores["aic"] and not _has_long_stays(drifting):
            solution = refined(drifting, drifting.model.layout)
            scores |= criteria(solution, trials)
        elif scores["dependence"] > 1:
            solution = refined(solution, layout, 1 / scores["dependence"])
        return solution, scores

    def _targets(self, observations: ResponseSeries, solution: Solution) -> dict[str, StateTarget]:
        emission, _, span = solution.model.parts[0]
        trials_for_one = 1 / solution.model.power
        if isinstance(emission, Drifting):
            trials_for_one = emission.dependence(solution.parameters[span])
        targets = state_targets(
            observations, solution.posterior, solution.transitions[CONTINUE], trials_for_one
        )
        if self.emission is not None:
            targets |= {f"{self.response}.{name}": own for name, own in emission_targets(solution).items()}
        return targets


class TooFewTrials(Exception):
    """The trials cannot support so many states."""


def _lay_out(observations: ResponseSeries, values: Floats, emission: Emission) -> SymbolTable:
    """An emission that scores the choices gets them beside the times, and `correct` is not scored again."""
    if observations.choices is not None and isinstance(emission, RunnerEmission):
        values = np.column_stack([values, observations.choices[observations.present]])
        others = tuple(own for own in observations.categories if own.name not in ("correct", "response"))
        observations = attrs.evolve(observations, categories=others)
    return lay_out_recommended(observations, values, emission)


def _has_long_stays(solution: Solution) -> bool:
    leaving = 1 - solution.posterior.mean(axis=0) @ solution.transitions[CONTINUE].diagonal()
    return solution.model.states > 1 and bool(leaving * _LONG_STAY < 1)


def _pseudo_counts(states: int) -> Floats:
    return np.vstack([np.ones(states), np.where(np.eye(states), _STAYS, _LEAVES / max(states - 1, 1))])
