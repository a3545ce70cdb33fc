"""racesim's sampler and nutpie on the same compiled posterior, with the same coordinates, on one core.

    python validation/benchmarks/samplers.py

nutpie calls the density through Python, so gradients are the fair measure and seconds only a guide.
"""

import runpy
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
from nutpie.compiled_pyfunc import from_pyfunc
from threadpoolctl import threadpool_limits

from racesim.inference.diagnostics import diagnose


def with_nutpie(posterior, adaptation, rng):
    calls, size = [0], posterior.density.size

    def density(point):
        calls[0] += 1
        return posterior.density(point)

    def start(seed):
        return posterior.starts(1, np.random.default_rng(seed))[0]

    model = from_pyfunc(
        size,
        lambda: density,
        lambda *_: lambda x: {"x": np.array(x)},
        [np.dtype(float)],
        [(size,)],
        ["x"],
        make_initial_point_fn=start,
    )
    options = {"chains": 4, "cores": 1, "tune": 300, "draws": 400, "progress_bar": False}
    trace = nutpie.sample(
        model,
        low_rank_modified_mass_matrix=adaptation == "low_rank",
        seed=int(rng.integers(2**31)),
        **options,
    )
    return calls[0], diagnose(
        np.moveaxis(posterior.values(np.asarray(trace.posterior["x"])), -1, 0)
    ).ess.min()


def with_racesim(bayes, trials, rng):
    fit = bayes.fit(trials, rng)
    return fit.gradients, fit.table().ess.min()


def main():
    study = runpy.run_path(str(Path(__file__).parents[2] / "scenarios/rdex_recovery.py"))["study"]
    bayes, rng, rows = study.estimators["bayes"], np.random.default_rng(7), []
    for person in list(study.generator.simulate(study.design, rng).people.values())[:8]:
        for name in ("racesim", "diag", "low_rank"):
            began = time.process_time()
            if name == "racesim":
                gradients, ess = with_racesim(bayes, person.trials, rng)
            else:
                gradients, ess = with_nutpie(bayes.posterior(person.trials), name, rng)
            rows.append((name, 400 * gradients / ess, 400 * (time.process_time() - began) / ess))
    print("For 400 effective draws of the worst parameter, warm-up included; medians of 8 people:")
    print(
        pd.DataFrame(rows, columns=["sampler", "gradients", "seconds"]).groupby("sampler").median().round(2)
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
