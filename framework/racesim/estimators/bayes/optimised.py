"""The mode of one person's posterior, with intervals from its profiles, for quick sweeps."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.contracts import OK, Estimate, Fit
from racesim.errors import whole_number
from racesim.estimators.bayes.base import RaceEstimator
from racesim.estimators.bayes.notes import likelihood_notes, listed
from racesim.estimators.bayes.posterior import Posterior
from racesim.inference.folded import Folded, Summit, summit_from
from racesim.inference.optimising import find_peaks
from racesim.inference.profiles import Profiles
from racesim.models.race.structure import QUANTITIES, SSRT
from racesim.parameters import model


class Optimum(NamedTuple):
    """The parameters there, each quantity's limits as in `Profiles`, and the heights of the modes."""

    values: Floats
    limits: Floats
    is_open: Booleans
    heights: Sequence[float]
    converged: bool


@model
class PosteriorMode(RaceEstimator):
    """The posterior's mode, with intervals that hold the values whose log density is within 1.92 of it.

    Both are taken in the coordinates that `Bayes` samples in, where the posterior is nearest to normal.
    It has the options of `Bayes` up to `derived`, and `starts`: the number of dispersed start points.
    """

    starts: int = 4

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        vars(self)["starts"] = whole_number("starts", self.starts, 1, 100_000)

    def _fit(self, posterior: Posterior, unknown: list[str], rng: np.random.Generator) -> Fit:
        return self._report(posterior, unknown, self._optimum(posterior, rng))

    def _optimum(self, posterior: Posterior, rng: np.random.Generator) -> Optimum:
        density, starts = posterior.density, posterior.starts(self.starts, rng)
        peaks, _ = find_peaks(density, starts, tolerance=1e-6, least_curvature=1e-4)
        folded, summits = Folded.unbounded(density), list[Summit]()
        # A mode with hidden states in another order is the same mode.
        for peak, point in zip(
            peaks, posterior.labelled(np.array([own.point for own in peaks])), strict=True
        ):
            if (point == peak.point).all():
                summits.append(Summit(point, point, peak.value, peak.converged))
            else:
                summits.append(summit_from(folded, point))
        best, *others = summits
        summits = [best, *(own for own in others if not np.allclose(own.point, best.point, atol=0.01))]
        profiles = Profiles(folded, summits, self._deriving(posterior, posterior.values))
        heights = [own.height for own in summits]
        return Optimum(
            posterior.values(best.point), profiles.limits(), profiles.is_open(), heights, best.converged
        )

    def _report(self, posterior: Posterior, unknown: list[str], optimum: Optimum) -> Fit:
        posterior.likelihood.raise_errors()
        named = self._named(posterior, optimum.values[None])
        estimates = {
            name: Estimate(float(value), *limits)
            for (name, (value,)), limits in zip(named.items(), optimum.limits.T.tolist(), strict=True)
        }
        notes = likelihood_notes(posterior, optimum.values)
        if len(heights := optimum.heights) > 1:
            notes.append(
                f"There is a second mode, {abs(heights[0] - heights[1]):.1f} log units from this one."
            )
        informed = {name: estimate for name, estimate in estimates.items() if name not in unknown}
        is_open = dict(zip(estimates, optimum.is_open[0] | optimum.is_open[1], strict=True))
        if unlimited := [name for name in informed if is_open[name]]:
            notes.append(
                f"The data set no limit to {listed(unlimited)}, so the interval ends where the search did."
            )
        return Fit(
            estimates=estimates,
            status=_status(posterior, optimum.converged, informed),
            notes=tuple(notes),
            **posterior.state_fields(optimum.values[None]),
        )

    def _named(self, posterior: Posterior, values: Floats) -> dict[str, Floats]:
        """As `quantities`, but hidden states keep the labels that they have in the rows of `values`."""
        with np.errstate(all="ignore"):
            named = posterior.named(values)
            own = self.derived_truths({**posterior.likelihood.fixed, **named})
        return named | {name: np.broadcast_to(value, len(values)) for name, value in own.items()}

    def _deriving(
        self, posterior: Posterior, to_values: Callable[[Floats], Floats]
    ) -> Callable[[Floats], Floats]:
        return lambda rows: np.column_stack(list(self._named(posterior, to_values(rows)).values()))


def _status(posterior: Posterior, converged: bool, estimates: Mapping[str, Estimate]) -> str:
    if not converged:
        return "not converged: the optimiser stopped short of a mode"
    # Such a mean comes from a tail of the stop runner that no trial can show.
    slowest = np.nanmax(posterior.likelihood.trials.rt)
    means = [entry.name for entry in posterior.likelihood.quantities if entry.declaration is QUANTITIES[SSRT]]
    if any(estimates[name].value > slowest for name in means if name in estimates):
        return "undetermined: the mean SSRT is longer than any RT"
    return OK
