"""States whose responses drift: with slow change, with practice, and with a warm-up as each block begins.

Drift moves the mean of a trial's normal score, in whichever state it is. That mean is linear in decaying
curves and in running means of earlier trials' scores. The running means do the work of a Kalman filter for
a hidden autoregression. Since they know only the past, the trials' densities still multiply to a likelihood,
which one forward-backward gives without further states.
"""

from typing import Any

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.hmm.em import Solution, maximise
from racesim.estimators.hmm.emissions.emission import Emission, uphill
from racesim.estimators.hmm.emissions.skewed import PARAMETERS, Skewed
from racesim.estimators.hmm.markov_model import MarkovModel, lay_out_recommended
from racesim.estimators.hmm.series import ResponseSeries
from racesim.numerics import WIDTH, kernel
from racesim.numerics.forward_backward import filtered

# In trials: the time constants of practice, of the warm-up, and of the running means.
_PRACTICE, _WARM_UP, _MEMORY = (25.0, 120.0), (1.0, 2.5, 6.0), (3.0, 10.0, 40.0)
_CURVES, _SHAPE = len(_PRACTICE) + len(_WARM_UP), len(PARAMETERS)
# The prior of their coefficients, and then of the slide. Curves begin at 1, and scores have an SD of 1.
_PRIOR_SD = np.repeat([1.5, 2.0, 0.3, 0.4], [len(_PRACTICE), len(_WARM_UP), len(_MEMORY), 1])[:, None]
_PRIOR_MEAN = np.zeros_like(_PRIOR_SD)
_PRIOR_MEAN[-1] = 0.3
_ROUNDS = 2


class Drifting(Emission):
    """The parameters are those of `skewed` and then, shared by all states, the regressors' coefficients and
    the slide: the share of the drift that moves the whole distribution, where the rest stretches it.

    Each observed trial is a value of its own, in their order, and has a row of `regressors`.
    """

    def __init__(self, skewed: Skewed, observed: Floats, regressors: Floats) -> None:
        self.skewed, self.observed, self.regressors = skewed, observed, regressors
        self.held_by_prior = skewed.held_by_prior
        self._covariance = np.linalg.inv(regressors.T @ regressors + np.diag(_PRIOR_SD[:-1, 0] ** -2.0))

    def start(self, values: Integers, weights: Floats) -> Floats:
        return _joined(self.skewed.start(self.observed, weights), _PRIOR_MEAN)

    def add_log_density(self, values: Integers, parameters: Floats, out: Floats) -> None:
        self._moved(parameters[_SHAPE:, 0]).add_log_density(self.observed, parameters[:_SHAPE], out)

    def update(self, values: Integers, parameters: Floats, weights: Floats) -> Floats:
        """The shapes given the drift, and then a step of Fisher scoring for the drift."""
        moved, own = self._moved(parameters[_SHAPE:, 0]), parameters[_SHAPE:, 0]
        shapes = moved.update(self.observed, parameters[:_SHAPE], weights)
        by_stretch, by_slide = moved.drift_scores(self.observed, shapes, weights)
        by_drift = by_stretch + own[-1] * (by_slide - by_stretch)
        by_share = (by_slide - by_stretch) * (self.regressors @ own[:-1])
        step = (_PRIOR_MEAN - own) / _PRIOR_SD**2
        information = np.maximum((by_drift * by_drift).mean(axis=0), 1)
        step[:-1] = self._covariance @ (step[:-1] + self.regressors.T @ by_drift) / information
        step[-1] = (step[-1] + by_share.sum(axis=0)) / (
            (by_share * by_share).sum(axis=0) + _PRIOR_SD[-1] ** -2
        )

        def height(proposal: Floats) -> Floats:
            fit = self._moved(proposal).weighted_log_density(self.observed, shapes, weights)
            return fit.sum(axis=0) + _log_prior(proposal)

        return _joined(shapes, uphill(height, own, height(own), step))

    def log_prior(self, parameters: Floats) -> Floats | float:
        return self.skewed.log_prior(parameters[:_SHAPE]) + _log_prior(parameters[_SHAPE:, 0])

    def free_parameters(self, parameters: Floats) -> int:
        return parameters[:_SHAPE].size + len(_PRIOR_SD)

    def describe(self, parameters: Floats) -> dict[str, Floats]:
        return self.skewed.describe(parameters)

    def cautions(self, parameters: Floats) -> list[str]:
        return self.skewed.cautions(parameters)

    def running_means(self, parameters: Floats, weights: Floats) -> Floats:
        """Of one fit's scores less its curves. `weights` must owe nothing to later trials."""
        parameters, weights = (np.repeat(own[..., None], WIDTH, axis=-1) for own in (parameters, weights))
        residuals = self._moved(parameters[_SHAPE:, 0]).drift_scores(
            self.observed, parameters[:_SHAPE], weights
        )[0, :, 0]
        scores = residuals + self.regressors[:, _CURVES:] @ parameters[_SHAPE + _CURVES : -1, 0, 0]
        means = np.zeros((len(scores), len(_MEMORY)))
        _running_means(scores, 1 / np.array(_MEMORY), means)
        return means

    def dependence(self, parameters: Floats) -> float:
        """How many trials say as much about a mean as one independent trial does."""
        coefficients = parameters[_SHAPE + _CURVES : -1, 0]
        variance = 1 + np.var(self.regressors[:, _CURVES:] @ coefficients)
        return float(max(1 / (1 - min(coefficients.sum(), 0.9)) ** 2 / variance, 1))

    def _moved(self, shared: Floats) -> Skewed:
        drift, slide = self.regressors @ shared[:-1], shared[-1]
        return self.skewed.with_drift(np.array([drift * (1 - slide), drift * slide]))


def _log_prior(shared: Floats) -> Floats:
    return -0.5 * (((shared - _PRIOR_MEAN) / _PRIOR_SD) ** 2).sum(axis=0)


def _joined(shapes: Floats, coefficients: Floats) -> Floats:
    shared = np.broadcast_to(coefficients[:, None], (len(coefficients), *shapes.shape[1:]))
    return np.concatenate([shapes, shared])


@kernel(allocates=False)
def _running_means(scores: Any, rates: Any, means: Any) -> None:
    for trial in range(1, len(scores)):
        for column in range(len(rates)):
            before = means[trial - 1, column]
            means[trial, column] = before + rates[column] * (scores[trial - 1] - before)


def _curves(observations: ResponseSeries) -> Floats:
    """Practice and warm-up on the observed trials, each about its mean."""
    trial = np.arange(len(observations.values))
    in_block = trial - np.maximum.accumulate(np.where(observations.begins_block, trial, 0))
    ages = np.hstack([np.divide.outer(trial, _PRACTICE), np.divide.outer(in_block, _WARM_UP)])
    curves = np.exp(-ages[observations.present])
    return curves - curves.mean(axis=0)


def with_drift(observations: ResponseSeries, steady: Solution, tolerance: float, iterations: int) -> Solution:
    """Go on from a fit without drift. Its scores give the first running means, and each round's the next."""
    skewed, observed = steady.model.parts[0][0], observations.observed
    assert isinstance(skewed, Skewed)
    curves, starts = _curves(observations), steady.as_starts()
    starts[1] = _joined(starts[1], _PRIOR_MEAN)
    emission = Drifting(skewed, observed, np.hstack([curves, np.zeros((len(observed), len(_MEMORY)))]))
    solution = steady
    for _ in range(_ROUNDS):
        so_far = filtered(solution.log_density, solution.transitions, solution.model.layout.moves)
        means = emission.running_means(starts[1][..., 0], so_far[observations.present])
        emission = Drifting(skewed, observed, np.hstack([curves, means]))
        layout = lay_out_recommended(observations, np.arange(len(observed)), emission)
        hmm = MarkovModel(layout, starts, steady.model.pseudo_counts)
        solution = maximise(hmm, tolerance, iterations, len(observed))
        starts = solution.as_starts()
    return solution
