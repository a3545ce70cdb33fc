"""A person whose states follow instructions."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.design import Design
from racesim.errors import InputError, unknown_name
from racesim.models.switching.base import Switching, chain_truth
from racesim.parameters import model
from racesim.trials import Schedule, require_columns


@model
class ScheduledSwitching(Switching):
    """Each trial comes from one of several states, in an order that is set beforehand.

    states, time_scale, item_effects: as in `MarkovSwitching`.
    schedule: the name of a factor of the design whose levels are the states' names, or a list of their
        names, which is gone through again and again.
    per: whether each entry of a list lasts a "block" or a "trial".

    The true parameters include the schedule, so the ceiling of state accuracy is 1.

        ScheduledSwitching(states={"fast": fast, "slow": slow}, schedule=["fast", "slow"])
    """

    schedule: str | Sequence[str] = attrs.field(
        converter=lambda given: tuple(given) if np.iterable(given) and not isinstance(given, str) else given
    )
    per: str = "block"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.per not in ("block", "trial"):
            raise unknown_name("per", self.per, ("block", "trial"), "ScheduledSwitching")
        if not isinstance(self.schedule, str | tuple) or not self.schedule:
            raise InputError(f"schedule is a factor's name or a list of states; got {self.schedule!r}.")
        if not isinstance(self.schedule, str):
            self._positions(self.schedule)

    @property
    def factors(self) -> list[str]:
        return [*super().factors, *([self.schedule] if isinstance(self.schedule, str) else [])]

    def known_path(self, data: pd.DataFrame) -> Integers:
        """A list goes through the data's blocks, or rows, in the order in which they come."""
        if not isinstance(self.schedule, str) and self.per == "trial":
            return self._in_turn(np.arange(len(data)))
        column = self.schedule if isinstance(self.schedule, str) else "block"
        require_columns(data, [column], "The schedule")
        codes, levels = pd.factorize(data[column], use_na_sentinel=False)
        return (
            self._positions(levels.tolist())[codes]
            if isinstance(self.schedule, str)
            else self._in_turn(codes)
        )

    def _path(self, schedule: Schedule, numbers: Floats, rng: np.random.Generator) -> Integers:
        if isinstance(self.schedule, str):
            if self.schedule not in schedule.levels:
                raise unknown_name("factor", self.schedule, schedule.levels, "the schedule, for this design")
            return self._positions(schedule.levels[self.schedule])[schedule.codes[self.schedule]]
        return self._in_turn(schedule.block - 1 if self.per == "block" else np.arange(len(schedule)))

    def _in_turn(self, steps: Integers) -> Integers:
        if len(self.schedule) > steps.max() + 1:
            raise InputError(
                f"The schedule lists {len(self.schedule)} {self.per}s, and the design has {steps.max() + 1}."
            )
        return self._positions(self.schedule)[steps % len(self.schedule)]

    def _own_truth(self, design: Design, numbers: Any, ranks: Integers) -> dict[str, float]:
        rng = np.random.default_rng(0)
        path = self._path(design.schedule(rng), numbers, rng)
        return chain_truth(ranks, np.bincount(path, minlength=len(ranks)) / len(path))

    def _most_probable(self, numbers: Floats, path: Integers, logs: Callable[[], Floats]) -> Integers:
        return path

    def _positions(self, names: Sequence[str]) -> Integers:
        known = list(self.states)
        for name in names:
            if name not in known:
                raise unknown_name("state", name, known, "the schedule")
        return np.array([known.index(name) for name in names])
