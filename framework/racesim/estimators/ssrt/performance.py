"""What one person did in a stop-signal task, and the consensus guide's rules about it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.trials import require_columns, response_times, seconds_column

RULES = {
    "few_stop_trials": "fewer than 50 stop trials",
    "p_respond": "p(respond) outside 0.25 to 0.75",
    "slow_failed_stops": "failed stops slower than go responses",
}


def stop_signal_columns(data: pd.DataFrame, needed_by: str) -> tuple[Floats, Floats]:
    """The columns `rt` and `ssd`, checked."""
    require_columns(data, ("rt", "ssd"), needed_by)
    return response_times(data), seconds_column(data, "ssd")


class Performance(NamedTuple):
    """Counts and means of one person's trials. `go_rts` holds the go responses, sorted.

    `delays` and `responded` (0 or 1) are those of the stop trials, in their order. `steps` counts the times
    that the next delay was longer after a successful stop, or shorter after a failed one.
    """

    go_trials: int
    stop_trials: int
    failed_stops: int
    go_rts: Floats
    mean_go_rt: float
    mean_ssd: float
    mean_failed_stop_rt: float
    mean_failed_stop_ssd: float
    ssd_variance: float
    steps: int
    delays: Floats
    responded: Floats

    @property
    def p_respond(self) -> float:
        return self.failed_stops / self.stop_trials if self.stop_trials else nan

    @property
    def go_omissions(self) -> float:
        return 1 - len(self.go_rts) / self.go_trials if self.go_trials else nan

    def obstacle(self) -> str | None:
        """Why these trials give no SSRT, if they do not."""
        if not self.stop_trials:
            return "no stop trials"
        if not len(self.go_rts):
            return "no go responses"
        if not self.failed_stops:
            return "no response on any stop trial"
        if self.failed_stops == self.stop_trials:
            return "a response on every stop trial"
        return None

    def broken_rules(self) -> list[str]:
        """The keys of `RULES` that these trials break."""
        broken = []
        if self.stop_trials < 50:
            broken.append("few_stop_trials")
        if self.p_respond < 0.25 or self.p_respond > 0.75:
            broken.append("p_respond")
        if self.mean_failed_stop_rt > self.mean_go_rt:
            broken.append("slow_failed_stops")
        return broken


def performances(rt: Floats, ssd: Floats, edges: Sequence[int]) -> Iterator[Performance]:
    """One for each run of rows between two edges."""
    stops = (ssd == ssd).nonzero()[0]
    go_rts = rt.copy()
    go_rts[stops] = nan
    # A last column of zeros lets a person without stop trials be summed like any other.
    parts = np.zeros((6, len(stops) + 1))
    delays, responded, steps = parts[0], parts[2], parts[5]
    delays[:-1] = ssd[stops]
    np.fmax(rt[stops], 0, out=parts[1, :-1])
    np.sign(parts[1], out=responded)
    np.multiply(delays, responded, out=parts[3])
    np.square(delays, out=parts[4])
    steps[1:-1] = (delays[1:-1] - delays[:-2]) * (0.5 - responded[:-2]) > 0
    cuts = stops.searchsorted(edges)
    steps[cuts] = 0  # from one person to the next
    sums = np.add.reduceat(parts, cuts, axis=1).T.tolist()
    for (start, end), (first, last), (ssds, failed_rts, failed, failed_ssds, squares, stepped) in zip(
        pairwise(edges), pairwise(cuts.tolist()), sums, strict=False
    ):
        own, count = go_rts[start:end], last - first
        own.sort()
        own = own[: own.searchsorted(inf)]
        failed = int(failed) if count else 0
        mean_ssd = ssds / count if count else nan
        yield Performance(
            end - start - count,
            count,
            failed,
            own,
            float(np.add.reduce(own)) / len(own) if len(own) else nan,
            mean_ssd,
            failed_rts / failed if failed else nan,
            failed_ssds / failed if failed else nan,
            squares / count - mean_ssd**2 if count else nan,
            int(stepped),
            delays[first:last],
            responded[first:last],
        )
