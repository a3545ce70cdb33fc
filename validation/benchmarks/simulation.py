"""Runners, generators and controllers beside a peer or a floor, at three sizes, on one core.

    python validation/benchmarks/simulation.py

A generator's floor is drawing its random numbers with NumPy and building its DataFrame.
"""

import importlib.util
import timeit
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import racesim as rs

rng = np.random.default_rng(1)


def seconds(work):
    work()
    once = timeit.timeit(work, number=1)
    number = max(1, int(0.01 / (once + 1e-6)))
    return min(timeit.repeat(work, number=number, repeat=7 if once < 0.1 else 2)) / number


def runner_rows():
    pairs = {
        "Wald": (rs.Wald(drift=2.7, threshold=1.4, t0=0.23), stats.invgauss(1 / (2.7 * 1.4), 0.23, 1.4**2)),
        "ShiftedWald": (rs.ShiftedWald(mu=0.4, shape=2.1, shift=0.3), stats.invgauss(0.4 / 2.1, 0.3, 2.1)),
        "ExGaussian": (
            rs.ExGaussian(mu=0.45, sigma=0.06, tau=0.13),
            stats.exponnorm(0.13 / 0.06, 0.45, 0.06),
        ),
        "LogNormal": (rs.LogNormal(mu=-0.8, sigma=0.45, t0=0.2), stats.lognorm(0.45, 0.2, np.exp(-0.8))),
    }
    for name, (ours, theirs) in pairs.items():
        for size in (100, 10_000, 100_000):
            times = ours.sample(size, rng)
            for method in ("logpdf", "logsf"):
                both = [partial(getattr(each, method), times) for each in (ours, theirs)]
                if (name, method) == ("ExGaussian", "logsf"):  # SciPy's own takes a millisecond an element
                    both[1] = lambda theirs=theirs, times=times: np.log(theirs.sf(times))
                np.testing.assert_allclose(both[0](), both[1](), atol=1e-8)
                yield f"{name}.{method}", "SciPy", size, *map(seconds, both)
            yield (
                f"{name}.sample",
                "SciPy",
                size,
                seconds(partial(ours.sample, size, rng)),
                seconds(partial(theirs.rvs, size, rng)),
            )


def ddm_rows():
    if not importlib.util.find_spec("ssms"):
        return
    from ssms.basic_simulators.simulator import simulator

    ours = rs.DDM(drift=0.9, boundary=1.7, start=0.45, t0=0.3)
    for size in (100, 10_000, 100_000):
        # Its `a` is half the separation. Its Euler steps of 1 ms make it a few percent slow.
        theirs = partial(simulator, {"v": 0.9, "a": 0.85, "z": 0.45, "t": 0.3}, model="ddm", n_samples=size)
        assert size < 1000 or abs(theirs()["rts"].mean() / ours.moments()[0] - 1) < 0.08
        yield (
            "DDM.sample_choices",
            "ssm-simulators",
            size,
            seconds(partial(ours.sample_choices, size, rng)),
            seconds(theirs),
        )


def floor(trials, normals, uniforms):
    """`normals` and `uniforms` are how many of each a trial needs."""
    columns = {name: column.array for name, column in trials.items()}

    def work():
        rng.standard_normal(int(normals * len(trials))), rng.random(int(uniforms * len(trials)))
        return pd.DataFrame(columns)

    return work


def generator_rows():
    go = rs.Wald(drift=rs.by("match", values={True: 3.1, False: 0.9}), threshold=1.6, t0=0.21)
    stop = rs.ExGaussian(mu=0.19, sigma=0.035, tau=0.055, lower=0.05)
    race = rs.Race(go=go, stop=stop, trigger_failure=0.04, go_failure=0.01)
    fast = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.1, skew=1.5), accuracy=0.7)
    switching = rs.MarkovSwitching(
        states={"fast": fast, "slow": rs.with_changes(fast, {"rt.mean": 0.9})}, stay=0.8
    )
    stopping = {"factors": {"stimulus": ["left", "right"]}, "stop_share": 0.25, "deadline": 2.0}
    cases = {
        "Race, Staircase": (race, stopping | {"ssd": rs.Staircase()}, 2.5, 4.25),
        "Race, FixedSSD": (race, stopping | {"ssd": [0.1, 0.3, 0.5]}, 2.5, 4.5),
        "MarkovSwitching, with its ceiling": (switching, {}, 1, 3),
    }
    for name, (generator, options, normals, uniforms) in cases.items():
        for size in (96, 960, 9600):
            ours = partial(generator.simulate, rs.Design(trials=size, **options), rng)
            yield name, "floor", size, seconds(ours), seconds(floor(ours().trials, normals, uniforms))


if __name__ == "__main__":
    table = pd.DataFrame(
        [*runner_rows(), *ddm_rows(), *generator_rows()], columns=["job", "peer", "size", "ours", "theirs"]
    )
    table["microseconds"], table["peer / racesim"] = table.ours * 1e6, table.theirs / table.ours
    table["size"] = table.groupby("job")["size"].rank().map({1: "small", 2: "usual", 3: "10 x"})
    print(
        table.pivot_table(["microseconds", "peer / racesim"], ["job", "peer"], "size", sort=False)
        .round(2)
        .to_string()
    )
