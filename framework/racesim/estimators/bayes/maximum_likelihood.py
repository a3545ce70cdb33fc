"""The most likely parameters of one person's race, with profile-likelihood intervals."""

import math

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import Estimate, Fit
from racesim.estimators.bayes.labels import posterior_of
from racesim.estimators.bayes.least_spread import smooth_bounds, spreads_in
from racesim.estimators.bayes.optimised import Optimum, PosteriorMode
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.bayes.priors import priors_for
from racesim.inference.folded import Folded, Summit, summit_from
from racesim.inference.profiles import LIKELY, Profiles
from racesim.parameters import model

_RESTARTS_A_START = 2
_MOST_SEARCHES = 4
# In log units: the least gain that makes a maximum a better one.
_BETTER = 0.01
# A parameter is kept this share of its usual range inside its bounds.
_MARGIN = 1e-10
# An interval that ends within this share of its width from a bound has reached it.
_ON_BOUND = 2e-3


@model
class MaximumLikelihood(PosteriorMode):
    """The most likely parameters, with profile-likelihood intervals, and `loglik`, `aic` and `bic`.

    It has the options of `PosteriorMode`. Priors give only bounds and start points. A stop runner keeps a
    spread of about 0.01 s or more, unless its priors expect less.
    """

    def posterior(self, data: pd.DataFrame) -> Posterior:
        return posterior_of(self.bound_likelihood(data), self.priors, uses_prior=False)

    def _optimum(self, posterior: Posterior, rng: np.random.Generator) -> Optimum:
        usual = np.array([prior.quantile([0.025, 0.975]) for prior in posterior.priors]).T
        bounds = smooth_bounds(posterior) + _MARGIN * (usual[1] - usual[0]) * np.array([[1], [-1]])
        folded = Folded.of(posterior.likelihood.function, posterior.likelihood.context, bounds, usual)
        summits, names = self._summits(posterior, folded, rng), self._names(posterior)
        spreads = [names.index(name) for name in spreads_in(posterior)]
        for _ in range(_MOST_SEARCHES):
            summits = _distinct(posterior, folded, summits)
            profiles = Profiles(folded, summits, self._deriving(posterior, np.asarray), spreads)
            best, heights, highest = summits[0], [own.height for own in summits], profiles.highest()
            if is_highest := highest.height < best.height + _BETTER:
                break
            summits.append(summit_from(folded, highest.point))
        # An interval that reaches a bound of the search runs on to the parameter's own, if it has one.
        limits, is_open, own = profiles.limits(), profiles.is_open(), slice(len(posterior.names))
        widest = np.array([prior.bounds for prior in priors_for(posterior.entries, self.priors)]).T
        is_on_bound = np.abs(limits[:, own] - bounds) <= _ON_BOUND * (limits[1, own] - limits[0, own])
        limits[:, own] = np.where(is_on_bound & np.isfinite(widest), widest, limits[:, own])
        is_open[:, own] = np.where(is_on_bound, np.isinf(widest), is_open[:, own])
        return Optimum(best.values, limits, is_open, heights, best.converged and is_highest)

    def _report(self, posterior: Posterior, unknown: list[str], optimum: Optimum) -> Fit:
        fit, trials = super()._report(posterior, unknown, optimum), posterior.likelihood.trials
        count, height = len(optimum.values), optimum.heights[0]
        scores = {
            "loglik": Estimate(height),
            "aic": Estimate(2 * count - 2 * height),
            "bic": Estimate(count * math.log(len(trials.rt)) - 2 * height),
        }
        return attrs.evolve(fit, estimates={**fit.estimates, **scores}, observations=trials.checksum)

    def _summits(self, posterior: Posterior, folded: Folded, rng: np.random.Generator) -> list[Summit]:
        """The maxima from dispersed starts, and then from the best one with its stop side drawn afresh."""
        starts = posterior.values(posterior.starts(self.starts, rng))
        summits = [summit_from(folded, point) for point in folded.point(starts)]
        if stopping := [at for at, entry in enumerate(posterior.entries) if entry.stopping]:
            count = _RESTARTS_A_START * self.starts
            starts = np.tile(max(summits, key=lambda own: own.height).values, (count, 1))
            for at in stopping:
                starts[:, at] = posterior.priors[at].quantile((rng.permutation(count) + 0.5) / count)
            summits += [summit_from(folded, point) for point in folded.point(starts)]
        posterior.likelihood.raise_errors()
        return summits


def _distinct(posterior: Posterior, folded: Folded, summits: list[Summit]) -> list[Summit]:
    """The likely maxima, the highest first, with any hidden states labelled alike."""
    kept: list[Summit] = []
    for own in sorted(summits, key=lambda own: -own.height):
        if not kept or kept[0].height - LIKELY < own.height < kept[-1].height - _BETTER:
            kept.append(own)
    points = posterior.point(np.array([own.values for own in kept]))
    labelled = posterior.labelled(points)
    return [
        summit_from(folded, folded.point(posterior.values(new))) if (new != old).any() else own
        for own, old, new in zip(kept, points, labelled, strict=True)
    ]
