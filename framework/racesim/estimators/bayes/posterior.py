"""One person's posterior under a race, as a log density for samplers and optimisers."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.estimators.bayes.coordinates import (
    DERIVATIVE,
    PRIOR_GRADIENT,
    VALUE,
    coordinates_at,
    coordinates_for,
    reverse_shear,
    to_point,
    to_values,
    transform,
)
from racesim.estimators.bayes.priors import priors_for
from racesim.inference import Prior
from racesim.inference.density import LogDensity
from racesim.numerics.compiling import entry_point
from racesim.numerics.memory import Packed, c_signature, call, floats_at, unpacker
from racesim.parameters import Domain
from racesim.parameters.domains import LOCATION, SHIFT, SLOPE, SPREAD, TAIL
from racesim.parameters.table import Entry
from racesim.parameters.values import covers

_START_TRIES, _TRIES_BY_ROLE = 200, 40
# Without priors, a spread could shrink until the likelihood has no digits. This many prior SDs stop it.
_FLOOR = 8.0
_LIKELIHOOD, _LIKELIHOOD_CONTEXT, _COORDINATES, _USES_PRIOR = range(4)


class _Context(NamedTuple):
    settings: Annotated[Integers, numba.intp[::1]]
    values: Annotated[Floats, numba.float64[::1]]
    gradient: Annotated[Floats, numba.float64[::1]]


_context_at = unpacker(_Context)


class Posterior:
    """A likelihood with priors on its free parameters. The values that the race gives them are never read.

    `density` is over unbounded coordinates. Without `uses_prior` it is the log-likelihood alone, and the
    priors serve only for bounds and start points. Its normalising constant is the marginal likelihood
    times exp(`log_prior_normaliser`).
    """

    def __init__(self, likelihood: Any, priors: Mapping[str, Any], uses_prior: bool = True) -> None:
        self.likelihood = likelihood
        self.uses_prior = uses_prior
        self.notes: list[str] = []
        self.entries = likelihood.parameters
        self.names = [entry.name for entry in self.entries]
        if not self.entries:
            raise InputError("Every parameter of the model is fixed, so there is nothing to estimate.")
        self.unused_priors = [name for name in priors if not any(covers(name, own) for own in self.names)]
        self.priors = priors_for(self.entries, priors)
        if not uses_prior:
            self.priors = [_with_floor(prior) for prior in self.priors]
        self.log_prior_normaliser = sum(prior.log_normaliser for prior in self.priors)

        tails = [at for at, entry in enumerate(self.entries) if entry.declaration.role == TAIL]
        self._coordinates = Packed(coordinates_for(self.priors, _ex_gaussians(self.entries), tails))
        settings = np.array(
            [likelihood.function, likelihood.context, self._coordinates.address, uses_prior], dtype=np.intp
        )
        context = Packed(_Context(settings, *np.zeros((2, len(self.entries)))))
        self.density = LogDensity(
            size=len(self.entries),
            function=_compiled().address,
            context=context.address,
            owner=(context, self._coordinates, likelihood),
            raise_errors=likelihood.raise_errors,
            hop=self._hop if likelihood.moved_on and uses_prior else None,
            is_rugged=likelihood.is_rugged and uses_prior,
        )

    def values(self, points: Floats) -> Floats:
        """The free parameters at some points. Both have the parameters on their last axis."""
        return to_values(self._coordinates.arrays, points)[0]

    def point(self, values: Floats) -> Floats:
        """The inverse of `values`."""
        return to_point(self._coordinates.arrays, self.priors, values)

    def log_prior(self, points: Floats) -> Floats:
        """The part of `density` that is not the log-likelihood."""
        return to_values(self._coordinates.arrays, points)[1] * self.uses_prior

    def _hop(self, point: Floats, rng: np.random.Generator) -> Floats:
        """A Metropolis step to a nearby mode of the likelihood."""
        values = self.values(point)
        moved, log_odds = self.likelihood.moved_on(values, rng.choice([-2, -1, -1, 1, 1, 2]))
        for at in np.flatnonzero(moved != values):
            log_odds += self.priors[at].log_density(moved[at]) - self.priors[at].log_density(values[at])
        log_odds += self.likelihood(moved)[0] - self.likelihood(values)[0]
        return self.point(moved) if log_odds > -rng.standard_exponential() else point

    def named(self, values: Floats) -> dict[str, Floats]:
        """The free parameters and the model's derived quantities, by name."""
        free = dict(zip(self.names, np.moveaxis(values, -1, 0), strict=True))
        return free | self.likelihood.derived(values)

    def labelled(self, points: Floats) -> Floats:
        """The same points with any hidden states labelled alike."""
        return points

    def state_fields(self, values: Floats) -> dict[str, Any]:
        """The fields of a `Fit` that tell of hidden states, averaged over the rows of `values`."""
        return {}

    def relabelled_truth(self, values: Floats) -> Floats:
        """True values with their states labelled by the rule that a fit follows."""
        return values

    def starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Points from the priors under which the data are possible.

        A non-decision time has to lie below the RTs, so after failures it comes from ever lower quantiles.
        Slopes move toward their medians likewise. In the end, any parameter may be an undeclared shift.
        """
        roles = np.array([entry.declaration.role for entry in self.entries])
        is_shift, is_slope = roles == SHIFT, roles == SLOPE
        found: list[Floats] = []
        for attempt in range(_START_TRIES):
            shares = rng.uniform(0.1, 0.9, (4 * count, len(self.entries)))
            if attempt < _TRIES_BY_ROLE:
                shares *= np.where(is_shift, 0.5 * 0.5 ** (attempt**2 / 8), 1)
            else:
                shares *= np.where(rng.random(shares.shape) < 0.3, 10 ** -rng.uniform(0, 12, shares.shape), 1)
            shares = np.where(is_slope, 0.5 + (shares - 0.5) * 0.5**attempt, np.maximum(shares, 1e-300))
            points = self.point(
                np.column_stack([prior.quantile(p) for prior, p in zip(self.priors, shares.T, strict=True)])
            )
            for point in points:
                value, gradient = self.density(point)
                if np.isfinite(value) and np.isfinite(gradient).all():
                    found.append(point)
                    if len(found) == count:
                        return np.array(found)
        raise InputError(self.likelihood.why_impossible(self.values(points[0])))


def _ex_gaussians(entries: Sequence[Entry]) -> list[tuple[int, int, int]]:
    """The positions of mu, sigma and tau of each ex-Gaussian that has its own three.

    A wrong response's runner is left out: only its early tail is seen, which says nothing of its mean.
    """
    by_runner: dict[Any, dict[str, int]] = {}
    for at, entry in enumerate(entries):
        if entry.cell.get("match", True):
            by_role = by_runner.setdefault((entry.owner, frozenset(entry.cell.items())), {})
            by_role[entry.declaration.role] = at
    whole = [own for own in by_runner.values() if {LOCATION, SPREAD, TAIL} <= own.keys()]
    return [(own[LOCATION], own[SPREAD], own[TAIL]) for own in whole]


def _with_floor(prior: Prior) -> Prior:
    if prior.scale != "log":
        return prior
    return prior.within(Domain(lower=math.exp(prior.mean - _FLOOR * prior.sd)))


@cache
def _compiled() -> Any:
    return entry_point(_log_posterior, c_signature(3))


def _log_posterior(address: int, point_address: int, gradient_address: int) -> float:
    context = _context_at(address)
    settings, size = context.settings, len(context.values)
    coordinates, gradient = coordinates_at(settings[_COORDINATES]), floats_at(gradient_address, (size,))
    log_prior = transform(coordinates, floats_at(point_address, (size,)))
    if not np.isfinite(log_prior):
        return -np.inf
    for at in range(size):
        context.values[at] = coordinates.scratch[at, VALUE]
    arguments = (settings[_LIKELIHOOD_CONTEXT], context.values.ctypes.data, context.gradient.ctypes.data)
    log_likelihood = call(settings[_LIKELIHOOD], arguments)
    for at in range(size):
        by_prior = settings[_USES_PRIOR] * coordinates.scratch[at, PRIOR_GRADIENT]
        gradient[at] = context.gradient[at] * coordinates.scratch[at, DERIVATIVE] + by_prior
    reverse_shear(coordinates, gradient)
    return log_likelihood + settings[_USES_PRIOR] * log_prior
