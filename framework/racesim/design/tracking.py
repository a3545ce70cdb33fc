"""The staircase behind real delays: finding it, and running it again."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import SetsDelays
from racesim.design.controllers import Staircase
from racesim.trials import COLUMNS, STOP, TIMING_ERROR, kinds_of

MOST_STAIRCASES = 8
FOLLOWS = 0.95  # the share of a staircase's moves that go with the last outcome; others are resets


class Tracking(NamedTuple):
    """A staircase, and the column, if any, for each of whose levels a person has a separate one."""

    staircase: Staircase
    by: str | None

    def rerun(self, trials: pd.DataFrame) -> SetsDelays:
        """For one person. A delay that was not the one due, as after a reset, starts a new staircase."""
        is_stop, rule = kinds_of(trials)[0] == STOP, self.staircase
        stops = trials[is_stop]
        levels = pd.factorize(stops[self.by])[0] if self.by else np.zeros(len(stops), dtype=np.intp)
        up, down = rule.up or rule.step, rule.down or rule.step
        due = (stops["ssd"] + np.where(stops["rt"].isna(), up, -down)).clip(rule.lower, rule.upper)
        is_start = ~((due.groupby(levels).shift() - stops["ssd"]).abs() < min(up, down) / 2)
        tracks = np.zeros(len(trials), dtype=np.intp)
        tracks[is_stop] = (is_start.cumsum() - 1).where(is_start).groupby(levels).ffill()
        starts = stops["ssd"][is_start].to_numpy(dtype=float)

        def delays(rt: Floats, critical: Floats) -> Floats:
            sessions = zip(rt, critical, strict=True)
            return np.array([rule.climb(starts.copy(), tracks, is_stop, *own) for own in sessions])

        return delays


def find_tracking(table: pd.DataFrame, factors: Sequence[str] = ()) -> Tracking | None:
    """The staircase that everybody's delays follow, if there is one. `factors` are tried first for `by`."""
    stops = table[kinds_of(table)[0] == STOP]
    if stops.empty:
        return None
    if "participant" not in stops:
        stops = stops.assign(participant=1)
    others = [name for name in stops if name not in factors and (name not in COLUMNS or name == "stimulus")]
    few = [name for name in [*factors, *others] if stops[name].nunique() <= MOST_STAIRCASES]
    for by in [None, *few, *stops.columns.intersection(["block"])]:
        tracks = stops.groupby(["participant", *filter(None, [by])], observed=True)["ssd"]
        moves = (tracks.shift(-1) - stops["ssd"]).round(4)
        if staircase := _staircase(stops, moves, float(tracks.first().median())):
            return Tracking(staircase, by)
    return None


def _staircase(stops: pd.DataFrame, moves: pd.Series, start: float) -> Staircase | None:
    stopped, ssd = stops["rt"].isna(), stops["ssd"]
    held, moved = moves.abs() <= TIMING_ERROR, moves.abs() > TIMING_ERROR
    ups = moves[moved & stopped & (moves > 0)]
    downs = -moves[moved & ~stopped & (moves < 0)]
    if not (len(ups) and len(downs) and len(ups) + len(downs) >= FOLLOWS * moved.sum()):
        return None
    lowest, highest = round(float(ssd.min()), 4), round(float(ssd.max()), 4)
    at_lowest = held & ~stopped & (ssd <= lowest + 2 * TIMING_ERROR)
    at_highest = held & stopped & (ssd >= highest - 2 * TIMING_ERROR)
    # Delays that are fixed for a block move so seldom that they can follow the outcomes by luck.
    if (held & ~at_lowest & ~at_highest).sum() > moved.sum():
        return None
    lower = _middle(ssd[at_lowest]) if at_lowest.any() else 0.0 if lowest >= -TIMING_ERROR else -inf
    upper = _middle(ssd[at_highest]) if at_highest.any() else inf
    up, down = _middle(ups), _middle(downs)
    is_even = abs(up - down) < TIMING_ERROR
    steps: Any = {"step": _middle(pd.concat([ups, downs]))} if is_even else {"up": up, "down": down}
    return Staircase(start=min(max(round(start, 4), lower), upper), lower=lower, upper=upper, **steps)


def _middle(times: pd.Series) -> float:
    """The median, since recorded delays jitter. It is one of the times, since there may be two step sizes."""
    return round(float(times.quantile(0.5, interpolation="lower")), 4)
