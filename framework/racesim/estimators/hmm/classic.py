"""The three estimators of Archambeau, Couto and Van Maanen (2023), doi 10.3758/s13428-022-01837-0."""

import numpy as np

from racesim.arrays import Integers
from racesim.contracts import Fit
from racesim.estimators.hmm import options
from racesim.estimators.hmm.decoding import Chosen, HiddenMarkovEstimator, criteria, too_few, unconverged
from racesim.estimators.hmm.em import maximise
from racesim.estimators.hmm.emissions.categorical import Categorical, OwnThresholds, SharedThresholds
from racesim.estimators.hmm.emissions.emission import Emission
from racesim.estimators.hmm.emissions.gaussian import Gaussian
from racesim.estimators.hmm.markov_model import MarkovModel, SymbolTable, lay_out, random_starts
from racesim.estimators.hmm.series import BINNINGS, ResponseSeries, cut, default_bins
from racesim.parameters import model


@model
class MaximumLikelihoodHMM(HiddenMarkovEstimator):
    """A subclass says how the responses are scored, in `_lay_out`."""

    criterion: str = options.one_of("bic", "aic")

    def _lay_out(self, observations: ResponseSeries) -> SymbolTable:
        raise NotImplementedError

    def _choose(self, observations: ResponseSeries, rng: np.random.Generator) -> Chosen | Fit:
        layout, trials = self._lay_out(observations), len(observations.observed)
        solutions, notes = {}, []
        for states in self._counts:
            starts = random_starts(layout, states, self.restarts, rng, arbitrary=True)
            hmm = MarkovModel(layout, starts, pseudo_counts=np.zeros((states + 1, states)))
            if refusal := too_few(trials, states, hmm.free_parameters):
                notes.append(refusal)
                break
            solutions[states] = maximise(hmm, self.tolerance, self.iterations)
        if not solutions:
            return Fit(status=notes[0])

        table = {states: criteria(solution, trials) for states, solution in solutions.items()}
        best = {name: min(table, key=lambda states: table[states][name]) for name in ("aic", "bic")}
        chosen = solutions.pop(best[self.criterion])
        scores = dict(table[best[self.criterion]])
        if len(self._counts) > 1:
            scores |= {f"states_{name}": states for name, states in best.items()}
            scores |= {
                f"{name}[states={k}]": row[name] for name in table[min(table)] for k, row in table.items()
            }
        notes += [
            f"{k} states {unconverged(self.iterations)}" for k, s in solutions.items() if not s.converged
        ]
        return Chosen(chosen, scores, notes)


@model
class GaussianHMM(MaximumLikelihoodHMM):
    """The paper's parametric model: a normal distribution of RTs and an accuracy in each state.

    states: how many, from 1 to 16, or several numbers to choose among by `criterion`, "bic" or "aic".
    decoding: "viterbi" for the most probable path, or "posterior" for each trial's most probable state.
    response: the continuous column. categorical: the categorical ones; by default `correct`, if present.
    sequences: the columns at whose changes the chain begins anew; by default `block`, if present.
    restarts: random starts, of which the best is kept. Each runs until EM changes the log-likelihood by
    less than `tolerance` of it, for `iterations` accelerated iterations at most.
    """

    def _lay_out(self, observations: ResponseSeries) -> SymbolTable:
        return lay_out(observations, observations.observed, Gaussian(observations.observed))


@model
class BinnedHMM(MaximumLikelihoodHMM):
    """The paper's non-parametric model: a probability for each RT bin and an accuracy in each state.

    bins: how many; by default 5% of the trials, from 5 to 35.
    binning: "robust" for equal widths over the range without outliers, which join the outer bins;
    "paper" for equal widths over the full range; "quantile" for equal numbers of trials.
    The other options are those of `GaussianHMM`.
    """

    bins: int | None = options.whole_number(None, 2, 1000)
    binning: str = options.one_of(*BINNINGS)

    def _bins(self, observations: ResponseSeries) -> int:
        return self.bins or default_bins(len(observations.observed))

    def _explained(self, observations: ResponseSeries) -> Integers:
        return cut(observations.observed, self._bins(observations), self.binning)

    def _lay_out(self, observations: ResponseSeries) -> SymbolTable:
        occupied, codes = np.unique(self._explained(observations), return_inverse=True)
        return lay_out(observations, codes, self._emission(len(occupied), self._bins(observations)))

    def _emission(self, occupied: int, bins: int) -> Emission:
        return Categorical(occupied)


@model
class OrdinalHMM(BinnedHMM):
    """The paper's semi-parametric model: cumulative logits of the RT bins and an accuracy in each state.

    thresholds: "own" gives each state its own, as in the paper; with "shared", states differ by a shift.
    The other options are those of `BinnedHMM`.
    """

    thresholds: str = options.one_of("own", "shared")

    def _emission(self, occupied: int, bins: int) -> Emission:
        if self.thresholds == "shared":
            return SharedThresholds(occupied)
        return OwnThresholds(occupied, bins)
