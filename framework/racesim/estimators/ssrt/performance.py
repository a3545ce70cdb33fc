"""What one person did in a stop-signal task, and the consensus guide's rules about it."""

from math import nan

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.data.trials import require_columns, response_times, seconds_column

RULES = {
    "few_stop_trials": "fewer than 50 stop trials",
    "p_respond": "p(respond) outside 0.25 to 0.75",
    "slow_failed_stops": "failed stops slower than go responses",
}


def stop_signal_columns(
    data: pd.DataFrame, needed_by: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The columns `rt` and `ssd`, checked."""
    require_columns(data, ("rt", "ssd"), needed_by)
    return response_times(data), seconds_column(data, "ssd")


class Performance:
    """Counts and means of one person's trials. `go_rts` holds the go responses, sorted."""

    def __init__(self, rt: NDArray[np.float64], ssd: NDArray[np.float64]) -> None:
        go = np.isnan(ssd)
        stop = ~go
        responded = rt > 0
        self.go_rts = rt[go & responded]
        self.go_rts.sort()
        failed_stops = rt[stop & responded]
        delays = ssd[stop]
        self.stop_trials = len(delays)
        self.go_trials = len(rt) - len(delays)
        self.failed_stops = len(failed_stops)
        self.mean_ssd = _mean(delays)
        self.mean_go_rt = _mean(self.go_rts)
        self.mean_failed_stop_rt = _mean(failed_stops)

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


def _mean(values: NDArray[np.float64]) -> float:
    return float(np.add.reduce(values)) / len(values) if len(values) else nan
