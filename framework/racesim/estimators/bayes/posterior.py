"""One person's posterior under a race, as a log density for samplers and optimisers."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.estimators.bayes.coordinates import (
    PRIOR_SLOPE,
    SLOPE,
    VALUE,
    coordinates_at,
    coordinates_for,
    to_point,
    to_values,
    transform,
    unshear,
)
from racesim.estimators.bayes.priors import priors_for, refuse_milliseconds
from racesim.inference import Prior
from racesim.inference.density import LogDensity
from racesim.models.race.likelihood import Likelihood
from racesim.numerics.compiling import entry_point
from racesim.numerics.memory import Packed, c_signature, call, floats_at, unpacker
from racesim.parameters import Domain
from racesim.parameters.values import covers
from racesim.runners import ExGaussian

_START_TRIES, _TRIES_BY_NAME = 200, 40
_SHIFTS = (".t0", ".shift", ".loc")
# Without priors, a spread could shrink until the likelihood has no digits. This many prior SDs stop it.
_FLOOR = 8.0
_LIKELIHOOD, _LIKELIHOOD_CONTEXT, _COORDINATES, _USES_PRIOR = range(4)


class _Context(NamedTuple):
    settings: Annotated[Integers, numba.intp[::1]]
    free: Annotated[Integers, numba.intp[::1]]  # where each coordinate's value goes among `values`
    values: Annotated[Floats, numba.float64[::1]]
    slopes: Annotated[Floats, numba.float64[::1]]


_context_at = unpacker(_Context)


class Posterior:
    """A likelihood with priors on its free parameters. The values that the race gives them are never read.

    `density` is over unbounded coordinates. Without `uses_prior` it is the log-likelihood alone, and the
    priors serve only for bounds and start points. Its normalising constant is the marginal likelihood
    times exp(`log_prior_normaliser`).
    """

    def __init__(self, likelihood: Likelihood, priors: Mapping[str, Any], uses_prior: bool = True) -> None:
        self.likelihood, self.uses_prior, entries = likelihood, uses_prior, likelihood.layout.table.entries
        self.free = np.array([at for at, entry in enumerate(entries) if entry.free], dtype=np.intp)
        self.entries = [entries[at] for at in self.free]
        self.names = [entry.name for entry in self.entries]
        if not self.entries:
            raise InputError("Every parameter of the model is fixed, so there is nothing to estimate.")
        self.unused_priors = [
            name for name in priors if not any(covers(name, entry.name) for entry in self.entries)
        ]
        self.priors = priors_for(self.entries, priors)
        if not uses_prior:
            self.priors = [_with_floor(prior) for prior in self.priors]
        for entry in entries:
            refuse_milliseconds(entry, 0.0 if entry.free else entry.value)
        self.log_prior_normaliser = sum(prior.log_normaliser for prior in self.priors)
        self._known = np.array([0.0 if entry.free else entry.value for entry in entries])
        if np.isnan(self._known).any():
            raise InputError(f"{entries[np.argmax(np.isnan(self._known))].name} is fixed, but has no value.")

        tails = [at for at, entry in enumerate(self.entries) if entry.family.endswith(".tau")]
        self._coordinates = Packed(coordinates_for(self.priors, self._ex_gaussians(), tails))
        settings = np.array(
            [likelihood.function, likelihood.context, self._coordinates.address, uses_prior], dtype=np.intp
        )
        context = Packed(_Context(settings, self.free, self._known.copy(), np.empty_like(self._known)))
        self.density = LogDensity(
            size=len(self.free),
            function=_compiled().address,
            context=context.address,
            owner=(context, self._coordinates, likelihood),
            raise_errors=likelihood.raise_errors,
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

    def with_known(self, values: Floats) -> Floats:
        """All the entries of the likelihood's table, on the first axis, given the free ones on the last."""
        every = np.empty((*values.shape[:-1], len(self._known)))
        every[...] = self._known
        every[..., self.free] = values
        return self.likelihood.layout.table.completed(np.moveaxis(every, -1, 0))

    def named(self, values: Floats) -> dict[str, Floats]:
        """The free parameters and the race's derived quantities, by name."""
        free = dict(zip(self.names, np.moveaxis(values, -1, 0), strict=True))
        return free | self.likelihood.layout.derived(self.with_known(values))

    def uninformed(self) -> list[str]:
        """The parameters that none of the trials depends on."""
        layout, trials = self.likelihood.layout, self.likelihood.trials
        cells, stop_cells = np.unique(trials.cell), np.unique(trials.cell[np.isfinite(trials.ssd)])
        used = [where[cells] for placed in layout.go for where in placed.fields.values()]
        used += [where[stop_cells] for where in layout.stop.fields.values()] if layout.stop else []
        used += [
            where[stop_cells if name == "trigger_failure" else cells] for name, where in layout.rates.items()
        ]
        is_used = np.isin(self.free, np.concatenate(used))
        return [name for name, own in zip(self.names, is_used, strict=True) if not own]

    def starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Points from the priors under which the data are possible.

        A non-decision time has to lie below the RTs, so after failures it comes from ever lower quantiles.
        Slopes move toward their medians likewise. In the end, any parameter may be a shift by another name.
        """
        is_shift = np.array(
            [entry.family.removesuffix(".intercept").endswith(_SHIFTS) for entry in self.entries]
        )
        is_slope = np.array([".slopes." in entry.family for entry in self.entries])
        found: list[Floats] = []
        for attempt in range(_START_TRIES):
            shares = rng.uniform(0.1, 0.9, (4 * count, len(self.free)))
            if attempt < _TRIES_BY_NAME:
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
        raise InputError(self._why_impossible(self.values(points[0])))

    def _why_impossible(self, values: Floats) -> str:
        row = int(np.argmin(np.nan_to_num(self.likelihood.pointwise(self.with_known(values)), nan=-np.inf)))
        number, rt = np.flatnonzero(self.likelihood.used)[row] + 1, self.likelihood.trials.rt[row]
        if np.isnan(rt):
            return f"Trial {number} has no response, which this model cannot produce. Give it a go_failure."
        remedy = 'Use likelihood="robust", or leave it out with min_rt.'
        return f"Trial {number} has an RT of {rt:g} s, which this model and its priors rule out. {remedy}"

    def _ex_gaussians(self) -> list[tuple[int, int, int]]:
        stop = self.likelihood.layout.stop
        if stop is None or not isinstance(stop.runner, ExGaussian):
            return []
        coordinate = {at: place for place, at in enumerate(self.free.tolist())}
        triples = set(zip(*(stop.fields[name].tolist() for name in ("mu", "sigma", "tau")), strict=True))
        used = [at for triple in triples for at in triple]
        alone = [
            triple
            for triple in sorted(triples)
            if all(at in coordinate and used.count(at) == 1 for at in triple)
        ]
        return [(coordinate[mu], coordinate[sigma], coordinate[tau]) for mu, sigma, tau in alone]


def _with_floor(prior: Prior) -> Prior:
    return (
        prior.within(Domain(lower=math.exp(prior.mean - _FLOOR * prior.sd)))
        if prior.scale == "log"
        else prior
    )


@cache
def _compiled() -> Any:
    return entry_point(_log_posterior, c_signature(3))


def _log_posterior(address: int, point_address: int, gradient_address: int) -> float:
    context = _context_at(address)
    settings, size = context.settings, len(context.free)
    coordinates, gradient = coordinates_at(settings[_COORDINATES]), floats_at(gradient_address, (size,))
    log_prior = transform(coordinates, floats_at(point_address, (size,)))
    if not np.isfinite(log_prior):
        return -np.inf
    for at in range(size):
        context.values[context.free[at]] = coordinates.scratch[at, VALUE]
    arguments = (settings[_LIKELIHOOD_CONTEXT], context.values.ctypes.data, context.slopes.ctypes.data)
    log_likelihood = call(settings[_LIKELIHOOD], arguments)
    for at in range(size):
        by_prior = settings[_USES_PRIOR] * coordinates.scratch[at, PRIOR_SLOPE]
        gradient[at] = context.slopes[context.free[at]] * coordinates.scratch[at, SLOPE] + by_prior
    unshear(coordinates, gradient)
    return log_likelihood + settings[_USES_PRIOR] * log_prior
