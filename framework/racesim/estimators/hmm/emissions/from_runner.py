"""Any runner as an emission."""

import math

import numpy as np
from scipy.special import expit

from racesim.arrays import Floats, Integers
from racesim.contracts import ScoredGoSide
from racesim.errors import InputError
from racesim.estimators.hmm.emissions.emission import SD_FLOOR, Scale, SmoothEmission
from racesim.estimators.hmm.emissions.skewed import LOGIT_OUTLIERS, PRIOR
from racesim.parameters.fields import given_parameters, with_values
from racesim.parameters.links import Link
from racesim.parameters.table import factors_of
from racesim.parameters.values import Fixed, unfixed
from racesim.runners import Runner
from racesim.runners.base import only_simulates

_CANDIDATES = 1024
_STEP = 1e-6
# A typical range may reach beyond the domain, and is taken to end this far inside.
_MARGIN = 1e-4
# The prior's SD, in half-widths of a parameter's typical range.
_PRIOR_SD = 2.0


def check_emission_runner(runner: Runner) -> None:
    name = type(runner).__name__
    if factors := factors_of(runner):
        raise InputError(f"As an emission, {name} cannot vary by {', '.join(factors)}.")
    if not runner.is_scored:
        raise only_simulates(runner, "logpdf and logsf")
    if not _free(runner):
        raise InputError(f"As an emission, {name} needs a parameter that is not fixed.")


class RunnerEmission(SmoothEmission):
    """Each state has the runner's distribution, with outliers. The runner's own values are not used.

    A parameter is held on its link's scale, in units in which its typical range runs from -1 to 1. The last
    is the logit of the outliers' share. For a runner with two boundaries, a value is a row: the time, and the
    positions of the response and of the right one.
    """

    held_by_prior = 1

    def __init__(self, observed: Floats, runner: Runner) -> None:
        self.scale, self.runner, self.free = Scale.of(observed), runner, _free(runner)
        self.constants = {name: unfixed(value) for name, _, value in given_parameters(runner)}
        prior = np.array([*[(0.0, _PRIOR_SD)] * len(self.free), PRIOR[LOGIT_OUTLIERS]])
        self.prior_mean, self.prior_precision = prior[:, :1, None], prior[:, 1:, None] ** -2.0

    def start(self, values: Floats, weights: Floats) -> Floats:
        """The best of many candidates, spread evenly over and beyond the typical ranges."""
        steps = np.sqrt(_primes(len(self.prior_mean)))[:, None, None]
        candidates = self.prior_mean + 3 * (steps * np.arange(1, _CANDIDATES + 1) % 1 - 0.5)
        log_densities = np.tensordot(self._log_density(values, candidates)[:, 0], weights, (0, 0))
        return candidates[:, 0, log_densities.argmax(axis=0)]

    def add_log_density(self, values: Floats, parameters: Floats, out: Floats) -> None:
        out += self._log_density(values, parameters)

    def scores(self, values: Floats, parameters: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        logs = self._log_density(values, parameters)
        moves = _STEP * np.eye(len(parameters))[..., None, None]
        gradients = np.array([self._log_density(values, parameters + move) - logs for move in moves]) / _STEP
        weighted = gradients * weights
        return (
            (weights * logs).sum(axis=0),
            weighted.sum(axis=1),
            np.einsum("pvsl,qvsl->pqsl", weighted, gradients),
        )

    def describe(self, parameters: Floats) -> dict[str, Floats]:
        return {**self._natural(parameters), "outliers": expit(parameters[-1])}

    def _natural(self, parameters: Floats) -> dict[str, Floats]:
        return {
            name: link.inverse((low + high) / 2 + row * (high - low) / 2)
            for (name, (link, low, high)), row in zip(self.free.items(), parameters[:-1], strict=True)
        }

    @np.errstate(all="ignore")
    def _log_density(self, values: Floats, parameters: Floats) -> Floats:
        runner = with_values(self.runner, self.constants | self._natural(parameters))
        times = values if values.ndim == 1 else values[:, 0]
        background = self.scale.standardised(times)[1, :, None, None] / self.scale.spread
        if values.ndim == 1:
            logs = runner.logpdf(times[:, None, None])
        else:
            logs = _with_choices(runner, times[:, None, None], *values[:, 1:].T.astype(int)[..., None, None])
            background = np.where(values[:, 1, None, None] < 0, background, background / 2)
        # No peak may be higher than that of the narrowest normal allowed, or a state would collapse on ties.
        highest = 1 / (math.sqrt(2 * math.pi) * SD_FLOOR * self.scale.spread)
        density = np.minimum(np.fmax(np.exp(logs), 0), highest)
        return np.log(density + expit(parameters[-1]) * (background - density) + 1e-300)


def _with_choices(runner: ScoredGoSide, times: Floats, response: Integers, right: Integers) -> Floats:
    """A trial whose choice is not known may have had either."""
    logs = runner.log_density(times, np.maximum(response, 0), np.maximum(right, 0), 2)
    if (unknown := response[:, 0, 0] < 0).any():
        other = runner.log_density(times[unknown], -response[unknown], 0 * right[unknown], 2)
        logs[unknown] = np.logaddexp(logs[unknown], other)
    return logs


def _free(runner: Runner) -> dict[str, tuple[Link, float, float]]:
    """Each free parameter's link, and its typical range on the linked scale."""
    free = {}
    for name, declaration, value in given_parameters(runner):
        if not declaration.constant and not isinstance(value, Fixed):
            domain, low, high = declaration.domain, -3.0, 2.0
            if declaration.typical:
                inside = np.clip(declaration.typical, domain.lower + _MARGIN, domain.upper - _MARGIN)
                low, high = domain.link.forward(inside)
            free[name] = domain.link, low, high
    return free


def _primes(count: int) -> list[int]:
    return [n for n in range(2, 10 * count + 3) if all(n % d for d in range(2, n))][:count]
