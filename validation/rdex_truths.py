"""Derive the 18 people of the scenario `rdex_recovery` from fits to real data.

    python validation/rdex_truths.py PATH/flashing_dots.csv

The rule for choosing them looks at no estimate: they are the first 18, by number, of those who meet the
consensus guide's rules for stop-signal data.
"""

import sys

import pandas as pd

import racesim as rs

COLUMNS = ["go.t0", "stop.mu", "stop.sigma", "stop.tau", "trigger_failure", "go_failure"]


def meets_the_rules(trials):
    go, stop = trials[trials.ssd.isna()], trials[trials.ssd.notna()]
    return len(stop) >= 50 and 0.25 <= stop.rt.notna().mean() <= 0.75 and stop.rt.mean() < go.rt.mean()


people = pd.read_csv(sys.argv[1]).assign(deadline=2.0).groupby("participant")
chosen = [(number, trials) for number, trials in people if meets_the_rules(trials)][:18]
fits = {number: rs.rdex(wandering=False, ess=4000).fit(trials, number) for number, trials in chosen}
assert all(fit.status == "ok" for fit in fits.values())
means = pd.DataFrame({number: fit.table().estimate for number, fit in fits.items()}).T
print(means[COLUMNS].to_string(index=False, float_format="{:.4f}".format))
