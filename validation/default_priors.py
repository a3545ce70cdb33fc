"""Under the default priors, 95% intervals must hold each runner's usual values, for four kinds of people.

The true values are round numbers like those that are published for each kind. None comes from a prior.
A choice task has 200 trials, and a stop-signal task 600, a quarter of them stop trials.

Run: python validation/default_priors.py [REPLICATIONS [WORKERS]]. It exits with 1 on a miss: a coverage that
is under 0.90 by more than two Monte Carlo errors. A failed fit or a missing interval does not cover.
"""

import math
import sys

import pandas as pd

import racesim as rs

LEAST_COVERAGE = 0.90
PEOPLE = ("adults", "children", "saccades", "slow task")

# For each runner, its parameters and then their values for each of PEOPLE.
# A pair is for the accumulator that matches the stimulus and for the other.
GO = {
    "Wald": (
        rs.Wald,
        ("drift", "threshold", "t0"),
        [((3.2, 0.8), 1.3, 0.22), ((2.1, 0.7), 1.4, 0.3), ((7.0, 2.5), 1.0, 0.08), ((1.4, 0.4), 2.4, 0.5)],
    ),
    "Wald with a start range": (
        rs.Wald,
        ("drift", "threshold", "start_range", "t0"),
        [
            ((3.4, 1.1), 1.0, 0.6, 0.23),
            ((2.2, 0.7), 1.1, 0.8, 0.3),
            ((7.0, 2.5), 0.9, 0.3, 0.08),
            ((1.4, 0.4), 1.9, 1.0, 0.5),
        ],
    ),
    "LBA": (
        rs.LBA,
        ("drift", "threshold", "start_range", "t0"),
        [
            ((2.8, 0.9), 0.6, 0.7, 0.22),
            ((2.0, 0.6), 0.7, 0.8, 0.33),
            ((4.5, 2.2), 0.5, 0.25, 0.08),
            ((1.5, 0.3), 1.4, 1.3, 0.5),
        ],
    ),
    "LBA without a start range": (
        rs.LBA,
        ("drift", "threshold", "t0"),
        [((2.8, 1.1), 0.9, 0.2), ((2.0, 0.6), 1.0, 0.3), ((4.5, 2.2), 0.6, 0.08), ((1.5, 0.3), 1.9, 0.45)],
    ),
    "LogNormal": (
        rs.LogNormal,
        ("mu", "sigma", "t0"),
        [
            ((-1.2, -0.4), 0.45, 0.24),
            ((-0.7, 0.1), 0.6, 0.32),
            ((-2.1, -1.5), 0.3, 0.08),
            ((0.3, 1.1), 0.65, 0.5),
        ],
    ),
    "ExGaussian": (
        rs.ExGaussian,
        ("mu", "sigma", "tau"),
        [(0.42, 0.045, 0.09), (0.55, 0.1, 0.24), (0.16, 0.018, 0.03), (1.3, 0.25, 0.8)],
    ),
    "ShiftedWald": (
        rs.ShiftedWald,
        ("mean", "sd", "skew"),
        [(0.52, 0.11, 1.4), (0.8, 0.27, 1.8), (0.19, 0.035, 1.1), (2.1, 0.85, 1.7)],
    ),
    "DDM": (
        rs.DDM,
        ("drift", "boundary", "start", "t0"),
        [(2.3, 1.2, 0.5, 0.33), (1.2, 1.7, 0.55, 0.42), (3.5, 0.75, 0.5, 0.11), (0.6, 3.0, 0.45, 0.8)],
    ),
}
# Each races the Walds above. Where a stop runner has no t0, it is 0.
STOP = {
    "ExGaussian": (
        rs.ExGaussian,
        ("mu", "sigma", "tau"),
        [(0.17, 0.03, 0.05), (0.21, 0.06, 0.11), (0.085, 0.015, 0.02), (0.25, 0.05, 0.08)],
    ),
    "LogNormal": (rs.LogNormal, ("mu", "sigma"), [(-1.55, 0.24), (-1.2, 0.38), (-2.3, 0.22), (-1.15, 0.28)]),
    "Wald": (rs.Wald, ("drift", "threshold"), [(8.5, 1.9), (4.5, 1.45), (13.0, 1.4), (6.0, 2.0)]),
}
TRIGGER_FAILURES = (0.04, 0.12, 0.02, 0.06)


def runners(kind: type, names: tuple[str, ...], rows: list[tuple]) -> list[rs.Runner]:
    def value(given):
        return rs.by("match", values={True: given[0], False: given[1]}) if isinstance(given, tuple) else given

    return [kind(**dict(zip(names, map(value, row), strict=True))) for row in rows]


def cases() -> dict[tuple[str, str], tuple[rs.Race, rs.Design]]:
    """A go runner that is the same for both responses has a task with one response."""
    sides, found = {"stimulus": ["left", "right"]}, {}
    for name, table in GO.items():
        design = rs.Design(factors={} if name in ("ExGaussian", "ShiftedWald") else sides, trials=200)
        for people, go in zip(PEOPLE, runners(*table), strict=True):
            found[f"go: {name}", people] = rs.Race(go=go), design
    for name, table in STOP.items():
        for people, stop, failures in zip(PEOPLE, runners(*table), TRIGGER_FAILURES, strict=True):
            start, step = {"saccades": (0.1, 0.03), "slow task": (1.5, 0.1)}.get(people, (0.25, 0.05))
            staircase = rs.Staircase(start=start, step=step)
            race = rs.Race(go=found["go: Wald", people][0].go, stop=stop, trigger_failure=failures)
            found[f"stop: {name}", people] = (
                race,
                rs.Design(factors=sides, trials=600, stop_share=0.25, ssd=staircase),
            )
    return found


def coverage(race: rs.Race, design: rs.Design, replications: int, workers: int, seed: int) -> pd.DataFrame:
    estimators = {"Bayes": rs.Bayes(race), "PosteriorMode": rs.PosteriorMode(race)}
    study = rs.Study(
        generator=race, design=design, estimators=estimators, replications=replications, seed=seed
    )
    rows = study.run(workers=workers, progress=False).estimates()
    rows = rows[rows.target.isin(list(race.parameters(design)))]
    rows = rows.assign(failed=rows.status != "ok")
    rows = rows.assign(covered=rows.truth.between(rows.lower, rows.upper) & ~rows.failed)
    sums = rows.groupby(["estimator", "target"], observed=True)[["covered", "failed"]].sum()
    return sums.assign(coverage=sums.covered / replications).reset_index()


def main(replications: int = 100, workers: int = 1) -> bool:
    table = pd.concat(
        coverage(*case, replications, workers, seed).assign(runner=runner, people=people)
        for seed, ((runner, people), case) in enumerate(cases().items(), start=1000)
    )
    by_runner = table.groupby(["runner", "estimator"], observed=True, sort=False)
    print(
        rs.to_markdown(
            by_runner.agg(mean=("coverage", "mean"), least=("coverage", "min"), most_failed=("failed", "max"))
        )
    )
    error = math.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / replications)
    misses = table[table.coverage < LEAST_COVERAGE - 2 * error]
    print(f"\n{len(misses)} of {len(table)} coverages miss. At 0.90 their error is {error:.3f}.")
    if len(misses):
        print(
            rs.to_markdown(
                misses.set_index(["runner", "people", "estimator", "target"])[["coverage", "failed"]]
            )
        )
    return misses.empty


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
