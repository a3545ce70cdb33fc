"""A response time and an accuracy that are independent of each other."""

from racesim.errors import InputError
from racesim.parameters import PROBABILITY, Value, model, parameter
from racesim.parameters.table import factors_of
from racesim.runners import DDM, Runner


@model
class Choice:
    """A response at a time drawn from the runner `rt`, which is right with probability `accuracy`.

    Errors fall equally on the wrong responses.

        Choice(rt=ShiftedWald(mean=0.6, sd=0.1, skew=1.5), accuracy=0.7)
    """

    rt: Runner
    accuracy: Value = parameter(PROBABILITY, typical=(0.4, 0.99))

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.rt, Runner) or isinstance(self.rt, DDM):
            raise InputError(f"Choice's rt must be a runner with one boundary; got {self.rt!r}.")
        if {"accumulator", "match"} & {*factors_of(self), *factors_of(self.rt)}:
            raise InputError("A Choice has no accumulators, so it cannot vary by accumulator or match.")
