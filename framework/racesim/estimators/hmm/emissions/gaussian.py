"""A normal distribution in each state."""

import math
from typing import Any

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.emissions.emission import SD_FLOOR, Emission, Scale, on_ties
from racesim.numerics import WIDTH, exp, kernel, load, log, maximum, splat, store

_LOG_FLOOR = math.log(SD_FLOOR)


class Gaussian(Emission):
    """The parameters are the mean and the log SD of the standardised values."""

    def __init__(self, observed: Floats) -> None:
        self.centre, self.spread, _ = Scale.of(observed)
        self._constant = -math.log(self.spread * math.sqrt(2 * math.pi))

    def start(self, values: Floats, weights: Floats) -> Floats:
        parameters = np.empty((2, *weights.shape[1:]))
        _estimate((values - self.centre) / self.spread, weights, parameters)
        return parameters

    def add_log_density(self, values: Floats, parameters: Floats, out: Floats) -> None:
        _add_log_density((values - self.centre) / self.spread, parameters, self._constant, out)

    def describe(self, parameters: Floats) -> dict[str, Floats]:
        return {"sd": self.spread * np.exp(parameters[1])}

    def cautions(self, parameters: Floats) -> list[str]:
        return on_ties(parameters[1] < _LOG_FLOOR + 1e-9)


@kernel(allocates=False)
def _add_log_density(values: Any, parameters: Any, constant: float, out: Any) -> None:
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            mean = load(parameters, (0, state, lane))
            log_sd = maximum(load(parameters, (1, state, lane)), _LOG_FLOOR)
            peak, curvature = constant - log_sd, 0.5 * exp(-2.0 * log_sd)
            for row in range(len(values)):
                at, distance = (row, state, lane), values[row] - mean
                store(out, at, load(out, at) + peak - curvature * distance * distance)


@kernel(allocates=False)
def _estimate(values: Any, weights: Any, parameters: Any) -> None:
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            total, first, second = splat(1e-300), splat(0.0), splat(0.0)
            for row in range(len(values)):
                weight, value = load(weights, (row, state, lane)), values[row]
                total += weight
                first += weight * value
                second += weight * (value * value)
            mean = first / total
            store(parameters, (0, state, lane), mean)
            store(parameters, (1, state, lane), 0.5 * log(maximum(second / total - mean * mean, SD_FLOOR**2)))
