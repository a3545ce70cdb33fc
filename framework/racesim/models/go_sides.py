"""The built-in go sides, besides the `DDM`: accumulators that race, and a `Choice`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.contracts import GoSide, Responses, offers
from racesim.errors import InputError
from racesim.parameters import PROBABILITY, Value, model, parameter
from racesim.parameters.table import ACCUMULATOR_FACTORS, factors_of
from racesim.runners import Runner


def has_one_boundary(part: object) -> bool:
    """Whether a part is a runner that gives a time and no response."""
    return isinstance(part, Runner) and not offers(part, GoSide)


def is_go_side(part: object) -> bool:
    """Whether a part can be a race's `go`: a `GoSide`, or a runner of which each response gets a copy."""
    return isinstance(part, Runner) or (offers(part, GoSide) and not isinstance(part, type))


@attrs.frozen
class Accumulators:
    """A runner for each response. The first to finish gives the response."""

    responses_allowed: ClassVar[Responses] = Responses(fewest=1, needs_right=False)

    runners: Sequence[Runner]

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        times = np.array(self.runners[0].sample(len(right), rng), dtype=float)
        response = np.zeros(len(right), dtype=np.intp)
        for position, rival in enumerate(self.runners[1:], start=1):
            rival_times = rival.sample(len(right), rng)
            response[rival_times < times] = position
            np.minimum(times, rival_times, out=times)
        return times, response

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Any:
        runners = enumerate(self.runners)
        return sum(np.where(response == own, runner.logpdf(t), runner.logsf(t)) for own, runner in runners)

    def log_survival(self, t: Floats, right: Integers, responses: int) -> Any:
        return sum(runner.logsf(t) for runner in self.runners)


@model
class Choice:
    """A response at a time drawn from the runner `rt`, which is right with probability `accuracy`.

    Errors fall equally on the wrong responses.

        Choice(rt=ShiftedWald(mean=0.6, sd=0.1, skew=1.5), accuracy=0.7)
    """

    responses_allowed: ClassVar[Responses] = Responses()

    rt: Runner
    accuracy: Value = parameter(PROBABILITY, typical=(0.4, 0.99), label="accuracy")

    def __attrs_post_init__(self) -> None:
        if not has_one_boundary(self.rt):
            raise InputError(f"Choice's rt must be a runner with one boundary; got {self.rt!r}.")
        if set(ACCUMULATOR_FACTORS) & set(factors_of(self)):
            raise InputError("A Choice has no accumulators, so it cannot vary by accumulator or match.")

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        times = self.rt.sample(len(right), rng)
        is_wrong = rng.random(len(right)) >= self.accuracy  # type: ignore[operator]
        return times, (right + is_wrong * rng.integers(1, responses, len(right))) % responses

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Floats:
        base, slope = response_shares(response, right, responses)
        with np.errstate(divide="ignore"):
            return self.rt.logpdf(t) + np.log(base + slope * self.accuracy)

    def log_survival(self, t: Floats, right: Integers, responses: int) -> Floats:
        return self.rt.logsf(t)


def response_shares(response: Any, right: Any, responses: int) -> tuple[Any, Any]:
    """In a `Choice`, a response's probability is the first of these plus the second times the accuracy."""
    each_error = 1 / (responses - 1)
    return np.where(response == right, 0.0, each_error), np.where(response == right, 1.0, -each_error)
