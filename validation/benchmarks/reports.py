"""Time and peak memory of summaries and reports, up to a million replications.

The floor is pandas' own group means of the same table, which give no Monte Carlo errors.
Run: python validation/benchmarks/reports.py
"""

import resource
import tempfile
import time

import numpy as np
import pandas as pd

import racesim as rs

ESTIMATORS = ["first", "second", "third"]
CONDITIONS = 4


def made_up_tables(replications: int) -> rs.StudyTables:
    """One target with intervals, a truth that varies, and a failure in every hundred fits."""
    rng, size = np.random.default_rng(1), replications * len(ESTIMATORS)
    data_set = np.arange(size, dtype=np.int32) // len(ESTIMATORS)
    truth = rng.normal(0.2, 0.03, replications)[data_set]
    estimate = truth + rng.normal(0, 0.02, size)

    def text(codes: np.ndarray, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes.astype(np.int8), names)

    columns = {
        "condition": data_set % CONDITIONS,
        "replication": data_set // CONDITIONS,
        "participant": text(np.zeros(size), ["1"]),
        "estimator": text(np.arange(size) % len(ESTIMATORS), ESTIMATORS),
        "target": text(np.zeros(size), ["ssrt"]),
        "truth": truth,
        "estimate": estimate,
        "lower": estimate - 0.04,
        "upper": estimate + 0.04,
        "on_bound": False,
        "rank": np.nan,
        "draws": np.int32(0),
        "status": text(rng.random(size) < 0.01, ["ok", "not converged"]),
        "notes": text(np.zeros(size), [""]),
    }
    conditions = pd.DataFrame({"design.trials": 100 * 2 ** np.arange(CONDITIONS)})
    return rs.StudyTables(estimates=pd.DataFrame(columns, copy=False), conditions=conditions)


def seconds(function, *arguments) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def group_means(tables: rs.StudyTables) -> pd.DataFrame:
    groups = tables.estimates.groupby(["condition", "estimator", "target"], observed=True)
    return groups[["truth", "estimate", "lower", "upper"]].agg(["mean", "std"])


if __name__ == "__main__":
    print("replications  pandas (s)  summary (s)  report (s)  peak memory (MB)")
    for replications in (1_000, 100_000, 1_000_000):
        tables = made_up_tables(replications)
        with tempfile.TemporaryDirectory() as folder:
            times = seconds(group_means, tables), seconds(rs.summarise, tables)
            report = seconds(rs.write_report, tables, folder)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{replications:12,}  {times[0]:10.2f}  {times[1]:11.2f}  {report:10.2f}  {peak:16.0f}")
