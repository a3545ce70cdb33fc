"""Kinds of trial: when the stop runner starts, and what is seen of a race."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.contracts import TrialKind
from racesim.errors import InputError, unknown_name
from racesim.parameters import NON_NEGATIVE
from racesim.trials import USUAL_KINDS

NO_RESPONSE = -1
STOP_RUNNER = "stop"


class Finishes(NamedTuple):
    """For each trial: when the go side ends and with which response, and how long stopping would take.

    A time is infinite where the process was not triggered.
    """

    go_time: Floats
    response: Integers
    stop_time: Floats


def check_kinds(kinds: Any, has_stop_runner: bool) -> None:
    if not isinstance(kinds, Mapping) or kinds.keys() & set(USUAL_KINDS):
        raise InputError(
            f"Race's kinds names trials besides go and stop, each with a TrialKind; got {kinds!r}."
        )
    for name, kind in kinds.items():
        if isinstance(kind, type) or not isinstance(kind, TrialKind):
            raise InputError(f"The kind of trial {name!r} must be an instance of a TrialKind; got {kind!r}.")
        for runner, lag in kind.starts.items():
            if runner != STOP_RUNNER or not has_stop_runner:
                raise InputError(
                    f"Trials of the kind {name!r} start {runner!r}, and the race has no such runner."
                )
            NON_NEGATIVE.check(f"The lag of {runner} on trials of the kind {name!r}", lag)


@attrs.frozen(eq=False)
class KindTable:
    """What each kind of trial does, by its code.

    `lag` is the time from the signal to the stop runner's start, infinite if it does not start. `seen` has a
    column for each go response and then for the stop runner: a position in `labels`, or `NO_RESPONSE`.
    """

    names: Sequence[str]
    lag: Floats
    seen: Integers
    labels: tuple[Any, ...]

    @classmethod
    def of(
        cls, kinds: Mapping[str, TrialKind], names: Sequence[str], responses: Sequence[Any]
    ) -> "KindTable":
        """`names` are the kinds in a design or in data, the usual ones first."""
        lag = np.array([np.inf, 0.0, *[np.inf] * (len(names) - 2)])
        seen = np.array([[*range(len(responses)), NO_RESPONSE]] * len(names))
        labels = list(responses)
        for code, name in list(enumerate(names))[len(USUAL_KINDS) :]:
            if name not in kinds:
                raise unknown_name("kind of trial", name, [*USUAL_KINDS, *kinds], "the race's kinds")
            lag[code] = kinds[name].starts.get(STOP_RUNNER, np.inf)
            for winner, shown in enumerate(map(kinds[name].seen, [*responses, STOP_RUNNER])):
                if shown is not None and shown not in labels:
                    labels.append(shown)
                seen[code, winner] = NO_RESPONSE if shown is None else labels.index(shown)
        return cls(names, lag, seen, tuple(labels))

    def onsets(self, kind: Integers, ssd: Floats) -> Floats:
        """When the stop runner starts, if it is triggered. `ssd` is infinite where a trial has none."""
        return np.where(ssd < np.inf, ssd, 0.0) + self.lag.take(kind)

    def observe(
        self, kind: Integers, ssd: Floats, finishes: Finishes, deadline: Any
    ) -> tuple[Floats, Integers]:
        """Each trial's RT, NaN for none, and its position among `labels`."""
        stop_end = self.onsets(kind, ssd) + finishes.stop_time
        time = np.minimum(stop_end, finishes.go_time)
        columns = self.seen.shape[1]
        response = self.seen.take(
            kind * columns + np.where(stop_end <= finishes.go_time, columns - 1, finishes.response)
        )
        response[~(time < deadline)] = NO_RESPONSE
        time[response == NO_RESPONSE] = np.nan
        return time, response

    @property
    def only_simulate(self) -> list[str]:
        """The kinds on which something else is seen than on a go or a stop trial."""
        rows = self.seen.tolist()
        return [name for name, seen in zip(self.names, rows, strict=True) if seen != rows[0]]
