"""Default fits of two public stop-signal data sets, beside the same models without wandering.

    python validation/real_stopping.py FOLDER [rdex] [beests] [--data NAME] [--workers N]

FOLDER holds `flashing_dots.csv` and `hedge2018.csv` in racesim's columns. It prints how many fits converge,
how t0 goes with the autocorrelation of a person's go RTs, and the misfit on stop trials. It fails unless
every default fit converges.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import racesim as rs

DEADLINES = {"flashing_dots": {"deadline": 2.0}, "hedge2018": {}}


def autocorrelation(trials):
    return np.log(trials.loc[trials["ssd"].isna(), "rt"].dropna()).autocorr()


def misfit(fits):
    """Observed less predicted, in each fifth of people's delays. A star marks what lies outside the 95%."""
    table = rs.posterior_predictive(fits).inhibition()
    is_outside = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])
    table["misfit"] = (table["observed"] - table["predicted"]).map("{:+.3f}".format) + np.where(
        is_outside, "*", " "
    )
    return table.pivot(index="statistic", columns="bin", values="misfit").to_string()


def converges(trials, estimator, workers):
    started = time.perf_counter()
    fits = rs.fit_trials(trials, estimator, workers=workers, progress=False)
    people = next(iter(fits.values())).people
    failed = {own.name: own.fit.status for own in people if own.fit.status != "ok"}
    print(
        f"{len(people) - len(failed)} of {len(people)} converge, in {time.perf_counter() - started:.0f} s.",
        failed,
    )
    table = pd.DataFrame([own.fit.table()["estimate"] for own in people])
    shown = table.filter(["go.t0", "wandering.sd", "wandering.persistence", "lapse", "ssrt"])
    lag_one = np.array([autocorrelation(own.trials) for own in people])
    summary = shown.quantile([0.25, 0.5, 0.75])
    summary.loc["r with the autocorrelation"] = [np.corrcoef(shown[name], lag_one)[0, 1] for name in shown]
    print(summary.round(3).to_string(), misfit(fits), sep="\n", flush=True)
    return not failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("presets", nargs="*", default=["rdex", "beests"])
    parser.add_argument("--data", choices=DEADLINES)
    parser.add_argument("--workers", type=int)
    given, passed = parser.parse_args(), True
    for name in given.presets:
        for data in [given.data] if given.data else DEADLINES:
            columns = DEADLINES[data]
            trials, preset = pd.read_csv(given.folder / f"{data}.csv").assign(**columns), getattr(rs, name)
            print(f"\n{data}, plain {name}")
            converges(trials, preset(wandering=False), given.workers)
            print(f"\n{data}, default {name}")
            passed &= converges(trials, preset(), given.workers)
    sys.exit(not passed)
