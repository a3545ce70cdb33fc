"""Controllers, which set the stop-signal delay (SSD) of each stop trial."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, nan
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.contracts import Controller
from racesim.design.factors import as_shares
from racesim.errors import InputError, unknown_name
from racesim.numerics import kernel
from racesim.parameters import POSITIVE, REAL, model
from racesim.trials import Schedule

_LONGEST_DELAY = 30.0
_USUAL_STEP = 0.05
# Delays are rounded to this many decimals, so that the same rung of a staircase is always the same number.
_DECIMALS = 9


def _check_delay(name: str, delay: Any) -> None:
    REAL.check(name, delay)
    if abs(delay) >= _LONGEST_DELAY:
        raise InputError(f"{name} is {delay:g}, which looks like milliseconds. Times are in seconds.")


@model
class Staircase(Controller):
    """Lengthens the delay after a stop trial without a response, and shortens it after one with.

    start: the first delay, in seconds.
    step: the change, in seconds. `up` and `down` replace it for lengthening and shortening.
    lower, upper: bounds on the delay. `lower=-math.inf` allows negative delays.
    by: a factor, or several, with a separate staircase for each level.
    """

    start: float = 0.2
    step: float = _USUAL_STEP
    up: float | None = None
    down: float | None = None
    lower: float = 0.0
    upper: float = inf
    by: str | Sequence[str] = ()

    def __attrs_post_init__(self) -> None:
        _check_delay("Staircase's start", self.start)
        for name in ("step", "up", "down"):
            if getattr(self, name) is not None:
                POSITIVE.check(f"Staircase's {name}", getattr(self, name))
                _check_delay(f"Staircase's {name}", getattr(self, name))
        if None not in (self.up, self.down) and self.step != _USUAL_STEP:
            raise InputError("Staircase's step has no effect when both up and down are given.")
        if self.lower is None or self.upper is None:
            raise InputError("For a staircase without a bound, give lower=-math.inf or upper=math.inf.")
        if not self.lower <= self.start <= self.upper:
            bounds = f"lower ({self.lower}) and upper ({self.upper})"
            raise InputError(f"Staircase's start ({self.start}) must lie between its {bounds}.")

    @property
    def _factors(self) -> Sequence[str]:
        return (self.by,) if isinstance(self.by, str) else self.by

    def check(self, factors: Sequence[str]) -> None:
        for name in self._factors:
            if name not in factors:
                raise unknown_name("factor", name, factors, "Staircase's by")

    def delays(
        self, schedule: Schedule, own: Booleans, rt: Floats, critical: Floats, rng: np.random.Generator
    ) -> Floats:
        tracks = schedule.cells(self._factors)
        return self.climb(np.full(tracks.max() + 1, float(self.start)), tracks, own, rt, critical)

    def climb(self, current: Floats, tracks: Integers, own: Booleans, rt: Floats, critical: Floats) -> Floats:
        """As `delays`, for trials on some tracks, which move on from their `current` delays."""
        delays = np.full(len(own), nan)
        rule = tuple(map(float, (self.up or self.step, self.down or self.step, self.lower, self.upper)))
        _climb(current, rule, tracks, own, rt, critical, delays)
        return delays

    def diagnostics(self, delays: Floats) -> Mapping[str, float]:
        bounds = {"ssd_at_lower": self.lower, "ssd_at_upper": self.upper}
        finite = {name: bound for name, bound in bounds.items() if abs(bound) < inf}
        return {name: np.count_nonzero(delays == bound) / len(delays) for name, bound in finite.items()}


@kernel(allocates=False)
def _climb(current: Any, rule: Any, tracks: Any, own: Any, rt: Any, critical: Any, delays: Any) -> None:
    up, down, lower, upper = rule
    for trial in range(len(delays)):
        if own[trial]:
            delay = delays[trial] = current[tracks[trial]]
            responded = delay > critical[trial] and not np.isnan(rt[trial])
            moved = np.rint((delay - down if responded else delay + up) * 10.0**_DECIMALS) / 10.0**_DECIMALS
            current[tracks[trial]] = min(max(moved, lower), upper)


def _as_delays(values: Any) -> tuple[float, ...]:
    delays = tuple(value for value in np.ravel(values).tolist() if value == value)
    if not delays:
        raise InputError("Give at least one stop-signal delay.")
    for delay in delays:
        _check_delay("A stop-signal delay", delay)
    return delays


@model
class FixedSSD(Controller):
    """Uses each of the delays in `values` (seconds) equally often, or by `shares`, in random order."""

    values: Sequence[float] = attrs.field(converter=_as_delays, kw_only=False)
    shares: Any = None

    def __attrs_post_init__(self) -> None:
        as_shares(self.shares, self.values)

    def delays(
        self, schedule: Schedule, own: Booleans, rt: Floats, critical: Floats, rng: np.random.Generator
    ) -> Floats:
        delays, count = np.full(len(schedule), nan), np.count_nonzero(own)
        edges = np.cumsum(as_shares(self.shares, self.values))[:-1]
        chosen = np.searchsorted(edges * count, np.arange(count) + rng.random(), side="right")
        delays[own] = np.array(self.values)[rng.permutation(chosen)]
        return delays


@model
class ReplaySSD(Controller):
    """Uses observed delays in their order, starting over if they run out. Missing ones are skipped."""

    values: Sequence[float] = attrs.field(
        converter=_as_delays, kw_only=False, repr=lambda values: f"<{len(values)} delays>"
    )

    def delays(
        self, schedule: Schedule, own: Booleans, rt: Floats, critical: Floats, rng: np.random.Generator
    ) -> Floats:
        delays = np.full(len(schedule), nan)
        delays[own] = np.resize(self.values, np.count_nonzero(own))
        return delays


@attrs.frozen(kw_only=True, eq=False)
class History:
    """What a user's own controller knows before a stop trial.

    `trial` has that trial's number, block, levels and covariates. `rt` and `ssd` have an element for each
    earlier trial, NaN for no response and for a go trial. Random choices come from `rng`.
    """

    trial: Mapping[str, Any]
    rt: Floats
    ssd: Floats
    rng: np.random.Generator


@model
class OwnController(Controller):
    """Asks `function(history)` for the delay of each stop trial."""

    function: Callable[[History], float]

    def delays(
        self, schedule: Schedule, own: Booleans, rt: Floats, critical: Floats, rng: np.random.Generator
    ) -> Floats:
        delays, seen = np.full(len(schedule), nan), rt.copy()
        for trial in np.flatnonzero(own).tolist():
            earlier = {"rt": seen[:trial].copy(), "ssd": delays[:trial].copy()}
            delay = self.function(History(trial=schedule.describe(trial), rng=rng, **earlier))
            _check_delay(f"The delay that the controller gave for trial {trial + 1}", delay)
            delays[trial] = delay
            if delay <= critical[trial]:
                seen[trial] = nan
        return delays


def as_controller(given: Any) -> Controller | None:
    """A controller as it is; a function as a user's own; a number or a list as fixed delays."""
    if given is None or isinstance(given, Controller):
        return given
    if isinstance(given, type):
        raise InputError(f"ssd is a class. Give an instance of it: {given.__name__}(...).")
    return OwnController(function=given) if callable(given) else FixedSSD(given)
