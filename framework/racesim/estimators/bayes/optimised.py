"""Point estimates of one person's race, with intervals from the curvature, for quick sweeps."""

import math

import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimate, Fit
from racesim.errors import whole_number
from racesim.estimators.bayes.base import RaceEstimator
from racesim.estimators.bayes.labels import posterior_of
from racesim.estimators.bayes.notes import likelihood_notes, listed
from racesim.estimators.bayes.posterior import Posterior
from racesim.inference.optimising import Peak, find_peaks
from racesim.inference.priors import Z_95, Prior
from racesim.models.race.kinds import STOP_RUNNER
from racesim.models.race.structure import QUANTITIES, SSRT, SSRT_SD
from racesim.parameters import PROBABILITY, model

_STEP = 1e-5
# A logarithm or a probit whose standard error is larger than this has no information.
_UNDETERMINED = 3.0
_LEAST_SPREAD = 0.01


@model
class PosteriorMode(RaceEstimator):
    """The posterior's mode, with intervals from Laplace's normal approximation.

    Both are taken in the coordinates that `Bayes` samples in, where the posterior is nearest to normal.
    It has the options of `Bayes` up to `derived`, and `starts`: the number of dispersed start points.
    """

    starts: int = 4

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        vars(self)["starts"] = whole_number("starts", self.starts, 1, 100_000)

    def _fit(self, posterior: Posterior, unknown: list[str], rng: np.random.Generator) -> Fit:
        starts = posterior.starts(self.starts, rng)
        (peak, *others), _ = find_peaks(
            posterior.density, starts, tolerance=1e-6, least_curvature=1e-4, by_mass=posterior.uses_prior
        )
        estimates = self._with_intervals(posterior, peak)
        informed = {name: estimate for name, estimate in estimates.items() if name not in unknown}
        notes = likelihood_notes(posterior, posterior.values(peak.point))
        # A mode with hidden states in another order is the same mode.
        best, *rest = posterior.labelled(np.array([own.point for own in (peak, *others)]))
        others = [
            own for own, point in zip(others, rest, strict=True) if not np.allclose(point, best, atol=0.01)
        ]
        if others:
            notes.append(
                f"There is a second mode, {abs(peak.value - others[0].value):.1f} log units from this one."
            )
        if loose := [name for name, estimate in informed.items() if math.isnan(estimate.lower)]:
            notes.append(f"On a bound or undetermined, so without an interval: {listed(loose)}.")
        scores = self._scores(posterior, peak)
        return Fit(
            estimates=estimates | scores,
            status=_status(posterior, peak, informed),
            notes=tuple(notes),
            **posterior.state_fields(posterior.values(posterior.labelled(peak.point[None]))),
            observations=posterior.likelihood.trials.checksum if scores else None,
        )

    def _with_intervals(self, posterior: Posterior, peak: Peak) -> dict[str, Estimate]:
        """By the delta method: on a parameter's prior's scale, `ssrt_sd`'s log and a share's probit."""
        points = peak.point + _STEP * np.vstack([0 * peak.point, peak.root.T])
        priors, estimates = dict(zip(posterior.names, posterior.priors, strict=True)), {}
        likelihood = posterior.likelihood
        spreads = [entry.name for entry in likelihood.quantities if entry.declaration is QUANTITIES[SSRT_SD]]
        shares = [entry.name for entry in likelihood.quantities if entry.declaration.domain == PROBABILITY]
        scales = dict.fromkeys(spreads, "log") | dict.fromkeys(shares, "probit")
        with np.errstate(all="ignore"):
            for name, values in self.quantities(posterior, points).items():
                prior = priors.get(name) or Prior(mean=0, sd=1, scale=scales.get(name, "linear"))
                linked = prior.link(values)
                error = np.linalg.norm(linked[1:] - linked[0]) / _STEP
                limits = np.clip(prior.unlink(linked[0] + Z_95 * error * np.array([-1, 1])), *prior.bounds)
                on_bound = (
                    name in priors and np.abs(prior.link(prior.bounds) - linked[0]).min() < 0.01 * prior.sd
                )
                is_loose = on_bound or not error < (math.inf if prior.scale == "linear" else _UNDETERMINED)
                estimates[name] = Estimate(float(values[0]), *([] if is_loose else limits.tolist()))
        # A stop runner without spread makes the likelihood a staircase, whose curvature means nothing.
        if any(estimates[name].value < _LEAST_SPREAD for name in spreads):
            own = [entry for entry in likelihood.parameters if entry.owner.rpartition(".")[2] == STOP_RUNNER]
            for entry in (*own, *likelihood.quantities):
                estimates[entry.name] = Estimate(estimates[entry.name].value)
        return estimates

    def _scores(self, posterior: Posterior, peak: Peak) -> dict[str, Estimate]:
        return {}


def _status(posterior: Posterior, peak: Peak, estimates: dict[str, Estimate]) -> str:
    if not peak.converged:
        return "not converged: the optimiser stopped short of a mode"
    # Such a mean comes from a tail of the stop runner that no trial can show.
    slowest = np.nanmax(posterior.likelihood.trials.rt)
    means = [entry.name for entry in posterior.likelihood.quantities if entry.declaration is QUANTITIES[SSRT]]
    if any(estimates[name].value > slowest for name in means if name in estimates):
        return "undetermined: the mean SSRT is longer than any RT"
    return OK


@model
class MaximumLikelihood(PosteriorMode):
    """The most likely parameters, with intervals from the observed information, and `loglik`, `aic`, `bic`.

    It has the options of `PosteriorMode`. Priors give only bounds and start points.
    """

    def posterior(self, data: pd.DataFrame) -> Posterior:
        return posterior_of(self.bound_likelihood(data), self.priors, uses_prior=False)

    def _scores(self, posterior: Posterior, peak: Peak) -> dict[str, Estimate]:
        count, trials = len(peak.point), len(posterior.likelihood.trials.rt)
        scores = {
            "loglik": peak.value,
            "aic": 2 * count - 2 * peak.value,
            "bic": count * math.log(trials) - 2 * peak.value,
        }
        return {name: Estimate(score) for name, score in scores.items()}
