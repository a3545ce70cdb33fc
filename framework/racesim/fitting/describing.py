"""What each participant did, before any model."""

from collections.abc import Iterable
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.estimators.ssrt import IntegrationSSRT
from racesim.estimators.ssrt.performance import Performance, performances, stop_signal_columns
from racesim.io.groups import Groups
from racesim.trials import numeric_column, require_columns, response_times, usual_trials


def describe_trials(trials: pd.DataFrame, split: str | Iterable[str] | None = None) -> pd.DataFrame:
    """A row for each participant, and for each level of the `split` columns. Times are in seconds.

    Counts, omissions, RTs and accuracy are of go trials. With stop trials there are also p(respond), the
    course of the delays, p(respond) at the short, middle and long third of the delays, and the
    integration SSRT with its `status` and the consensus guide's rules that are broken in `notes`.
    """
    groups = Groups(usual_trials(trials), split)
    require_columns(groups.table, ["rt"], "describe")
    stopping = "ssd" in groups.table
    rt = response_times(groups.table)
    ssd = stop_signal_columns(groups.table, "describe")[1] if stopping else np.full(len(rt), nan)
    correct = numeric_column(groups.table, "correct") if "correct" in groups.table else None
    rows = []
    for span, person in zip(groups.spans(), performances(rt, ssd, groups.edges), strict=True):
        row = {"trials": span.stop - span.start, **_go_columns(person)}
        if correct is not None:
            known = correct[span][np.isnan(ssd[span]) & (rt[span] > 0) & (correct[span] >= 0)]
            row["accuracy"] = known.sum() / len(known) if len(known) else nan
        rows.append(row | _stop_columns(person, rt[span], ssd[span]) if stopping else row)
    return pd.concat([groups.keys, pd.DataFrame(rows)], axis=1)


def _go_columns(person: Performance) -> dict[str, float]:
    rts = person.go_rts if len(person.go_rts) else np.array([nan])
    median = (rts[len(rts) // 2] + rts[(len(rts) - 1) // 2]) / 2
    times = {"mean_rt": person.mean_go_rt, "median_rt": median, "min_rt": rts[0], "max_rt": rts[-1]}
    return {"omissions": person.go_omissions, **times}


def _stop_columns(person: Performance, rt: Floats, ssd: Floats) -> dict[str, Any]:
    stop = ~np.isnan(ssd)
    delays = ssd[stop] if person.stop_trials else np.array([nan])
    responded = rt[stop] > 0 if person.stop_trials else np.array([nan])
    # Equal delays stay together, in the third that holds their middle rank.
    ordered = np.sort(delays)
    thirds = 3 * (ordered.searchsorted(delays) + ordered.searchsorted(delays, "right")) // (2 * len(delays))
    with np.errstate(invalid="ignore"):
        short, middle, long = np.bincount(thirds, responded, 3) / np.bincount(thirds, minlength=3)
    fit = IntegrationSSRT().score(person)
    return {
        "stop_trials": person.stop_trials,
        "p_respond": person.p_respond,
        "failed_stop_rt": person.mean_failed_stop_rt,
        "mean_ssd": person.mean_ssd,
        "first_ssd": delays[0],
        "last_ssd": delays[-1],
        "min_ssd": ordered[0],
        "max_ssd": ordered[-1],
        "at_min_ssd": np.count_nonzero(delays == ordered[0]) / len(delays) if person.stop_trials else nan,
        "p_respond_short": short,
        "p_respond_middle": middle,
        "p_respond_long": long,
        "ssrt": fit.estimates["ssrt"].value,
        "status": fit.status,
        "notes": "; ".join(fit.notes),
    }


def inhibition_function(trials: pd.DataFrame, split: str | Iterable[str] | None = None) -> pd.DataFrame:
    """For each participant and delay (to the millisecond), the number of stop trials and p(respond)."""
    groups = Groups(usual_trials(trials), split)
    rt, ssd = stop_signal_columns(groups.table, "The inhibition function")
    stops = groups.table[list(groups.keys)].assign(ssd=np.round(ssd, 3), responded=rt > 0)[~np.isnan(ssd)]
    by_delay = stops.groupby([*groups.keys, "ssd"], observed=True)["responded"]
    return by_delay.agg(stop_trials="size", p_respond="mean").reset_index()
