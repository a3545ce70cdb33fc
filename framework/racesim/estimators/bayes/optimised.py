"""Point estimates of one person's race, with intervals from the curvature, for quick sweeps."""

import math

import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimate, Fit
from racesim.errors import InputError
from racesim.estimators.bayes.base import NO_ESTIMATE, RaceEstimator, beyond_the_data, likelihood_notes
from racesim.estimators.bayes.modes import Peak, find_peaks, listed
from racesim.estimators.bayes.posterior import Posterior
from racesim.parameters import model

_DRAWS = 2000
# A coordinate whose standard error is larger than this has run off to a bound, or has no information.
_UNDETERMINED = 15.0


@model
class PosteriorMode(RaceEstimator):
    """The posterior's mode, with intervals from Laplace's normal approximation.

    Both are taken in the coordinates that `Bayes` samples in, where the posterior is nearest to normal.
    It has the options of `Bayes` up to `derived`, and `starts`: the number of dispersed start points.
    """

    starts: int = 4

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not isinstance(self.starts, int) or self.starts < 1:
            raise InputError(f"starts must be a whole number of at least 1; got {self.starts!r}.")

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> Fit:
        """Fit one person's trials."""
        rng, posterior = np.random.default_rng(rng), self.posterior(data)
        names = list(self.quantities(posterior, np.zeros((1, posterior.density.size))))
        unknown, notes = beyond_the_data(posterior, names)
        if unknown == names:
            return Fit(estimates=dict.fromkeys(names, NO_ESTIMATE), status="no responses")
        (peak, *others), _ = find_peaks(posterior, self.starts, rng, tolerance=1e-6, least_curvature=1e-4)
        offsets = rng.standard_normal((_DRAWS // 2, len(peak.point))) @ peak.root.T
        points = peak.point + np.clip(
            np.vstack([0 * peak.point, offsets, -offsets]), -_UNDETERMINED, _UNDETERMINED
        )
        with np.errstate(all="ignore"):
            values = np.array(list(self.quantities(posterior, points).values()))
            rows = np.column_stack(
                [values[:, 0], *np.quantile(values[:, 1:], [0.025, 0.975], axis=1)]
            ).tolist()

        notes += likelihood_notes(posterior, posterior.values(peak.point))
        if others:
            notes.append(
                f"There is a second mode, {abs(peak.value - others[0].value):.1f} log units from this one."
            )
        spreads = np.linalg.norm(peak.root, axis=1)
        if loose := [
            name for name, spread in zip(posterior.names, spreads, strict=True) if spread > _UNDETERMINED
        ]:
            notes.append(f"On a bound or undetermined, so with no reliable interval: {listed(loose)}.")
        estimates = {name: Estimate(*row) for name, row in zip(names, rows, strict=True)}
        return Fit(
            estimates=estimates | dict.fromkeys(unknown, NO_ESTIMATE) | self._scores(posterior, peak),
            status=OK if peak.converged else "not converged: the optimiser stopped short of a mode",
            notes=tuple(notes),
        )

    def _scores(self, posterior: Posterior, peak: Peak) -> dict[str, Estimate]:
        return {}


@model
class MaximumLikelihood(PosteriorMode):
    """The most likely parameters, with intervals from the observed information, and `loglik`, `aic`, `bic`.

    It has the options of `PosteriorMode`. Priors give only bounds and start points.
    """

    def posterior(self, data: pd.DataFrame) -> Posterior:
        return Posterior(self.bound_likelihood(data), self.priors, uses_prior=False)

    def _scores(self, posterior: Posterior, peak: Peak) -> dict[str, Estimate]:
        count, trials = len(peak.point), len(posterior.likelihood.trials.rt)
        scores = {
            "loglik": peak.value,
            "aic": 2 * count - 2 * peak.value,
            "bic": count * math.log(trials) - 2 * peak.value,
        }
        return {name: Estimate(score) for name, score in scores.items()}
