"""Metrics.

Sizes are replications of a made-up study with 12 conditions and three estimators. The floor is pandas' means
and SDs of the same rows by group, which give no Monte Carlo errors; bias is checked against them. Peak memory
is that of the whole process.
"""

import resource
import tempfile
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from timing import Floor, Timing, once, seconds

import racesim as rs
from racesim.metrics.definitions import FOR_PARAMETERS, FOR_STATE_COUNTS, FOR_STATES

SIZES = (10, 100, 1000)
ESTIMATORS = ["first", "second", "third"]
TARGETS = ["ssrt", "stop.mu", "go.t0", "state", "states", "aic"]
CONDITIONS = pd.DataFrame(
    product([100, 200, 400, 800], [0, 0.1, 0.2]), columns=["design.trials", "generator.trigger_failure"]
)


def made_up_tables(replications, people=5, targets=TARGETS, conditions=CONDITIONS):
    """Estimates with intervals, of which one in a hundred failed. The third target is redrawn and ranked."""
    rng, shape = (
        np.random.default_rng(1),
        (len(conditions), replications, people, len(ESTIMATORS), len(targets)),
    )
    condition, replication, person, estimator, target = np.indices(shape, dtype=np.int32).reshape(5, -1)
    truth = rng.normal(0.2, 0.03, (people, len(targets)))[person, target]
    redrawn = target == 2
    truth[redrawn] = rng.normal(0.2, 0.03, shape[:3])[condition, replication, person][redrawn]
    estimate = truth + rng.normal(0, 0.02, len(truth))
    if "states" in targets:
        counting = target == targets.index("states")
        truth[counting], estimate[counting] = 2, rng.integers(1, 4, np.count_nonzero(counting))

    def text(codes, names):
        return pd.Categorical.from_codes(codes.astype(np.int8), names)

    columns = {
        "condition": condition,
        "replication": replication + 1,
        "participant": text(person, [str(number + 1) for number in range(people)]),
        "estimator": text(estimator, ESTIMATORS),
        "target": text(target, targets),
        "truth": truth,
        "estimate": estimate,
        "lower": estimate - 0.04,
        "upper": estimate + 0.04,
        "on_bound": False,
        "rank": np.where(redrawn, rng.integers(100, size=len(truth)) / 99, np.nan),
        "draws": np.int32(99),
        "status": text(np.repeat(rng.random(len(truth) // len(targets)) < 0.01, len(targets)), ["ok", "no"]),
        "notes": text(0 * person, [""]),
    }
    estimates = pd.DataFrame(columns, copy=False)
    truths = estimates.loc[
        (estimator == 0) & (target == 0), ["condition", "replication", "participant", "truth"]
    ]
    truths = truths.assign(target=text(np.zeros(len(truths)), ["design.p_respond"]))
    return rs.StudyTables(estimates=estimates, conditions=conditions, truths=truths)


def group_means(tables):
    groups = tables.estimates.groupby(["condition", "estimator", "target", "status"], observed=True)
    return groups[["truth", "estimate", "lower", "upper"]].agg(["mean", "std"])


def floor(tables):
    means = group_means(tables).xs(("first", "ssrt", "ok"), level=[1, 2, 3]).xs("mean", axis=1, level=1)
    bias = rs.summarise(tables, metrics="bias", targets="ssrt").query("estimator == 'first'")
    np.testing.assert_allclose(bias["value"], means["estimate"] - means["truth"], atol=1e-12)
    return Floor("pandas' group means", seconds(partial(group_means, tables)))


def within_20_ms(rows):
    return abs(rows.estimate - rows.truth) < 0.02


def jobs():
    def summary(metrics, target):
        job = f"`summarise`: {', '.join(f'`{name}`' for name in metrics)}"
        return {job: partial(rs.summarise, metrics=list(metrics), targets=target)}

    correlations = [name for name in FOR_PARAMETERS if name.startswith("correlation")]
    tables = [
        rs.paired_differences,
        rs.failure_counts,
        rs.design_diagnostics,
        rs.trade_offs,
        rs.bimodal_estimates,
    ]
    tables += [rs.model_recovery, rs.factor_importance, rs.calibration]
    return {
        "`summarise`: everything": rs.summarise,
        **summary([name for name in FOR_PARAMETERS if name not in correlations], TARGETS[:3]),
        **summary(correlations, TARGETS[:3]),
        **summary(FOR_STATES, "state"),
        **summary(FOR_STATE_COUNTS, "states"),
        "`summarise`: a user's metric": partial(rs.summarise, metrics=[within_20_ms], targets=TARGETS[:3]),
        "`standings`": partial(rs.standings, estimator="first"),
        **{f"`{function.__name__}`": function for function in tables},
    }


def timings(thorough):
    for size in SIZES:
        tables = made_up_tables(size)
        beside = floor(tables)
        for job, function in jobs().items():
            work = partial(function, tables)
            yield Timing(job, size, seconds(work) if size < 1000 else once(work)[0], beside)
    for data_sets in (10_000, 100_000, 1_000_000):
        tables = made_up_tables(data_sets // 4, 1, ["ssrt"], CONDITIONS[::3].reset_index(drop=True))
        beside = Floor("pandas' group means", once(partial(group_means, tables))[0])
        with tempfile.TemporaryDirectory() as folder:
            took = once(partial(rs.write_report, tables, folder))[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        note = f"Peak memory {peak:.2f} GB." * (data_sets == 1_000_000)
        yield Timing("`write_report` of one target, by data sets", data_sets, took, beside, note)
