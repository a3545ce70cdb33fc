"""The 22-parameter stop-signal model in racesim and in JAX with NumPyro, on one core.

    taskset -c 0 python validation/benchmarks/rdex.py [--people 20] [--gradients-only]

Both have the paper's likelihood and the reference prior. Compilation is left out, warm-up is not.
NumPyro has a dense mass matrix, its own transforms, and four chains of 1,000 draws after 1,000 of warm-up.
"""

import argparse
import runpy
import time
from pathlib import Path

import jax_rdex  # isort: skip (it sets JAX to one thread, so it comes first)
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from gradients import microseconds_a_gradient
from jax.scipy.special import ndtr
from threadpoolctl import threadpool_limits

import racesim as rs
from racesim.inference.diagnostics import diagnose

ROOT = Path(__file__).parents[2]
TABLE = pd.read_csv(ROOT / "tests/reference/rdex_parameters.csv", index_col=0)
RATE = {"lower": 0.001, "upper": 0.999}
BOUNDS = {"go.t0": {"lower": 0.05}, "trigger_failure": RATE, "go_failure": RATE}
PRIORS = {
    name: rs.Prior(mean=row.prior_mean, sd=row.prior_sd, scale=row.prior_scale, **BOUNDS.get(name, {}))
    for name, row in TABLE.iterrows()
}
NAMES = list(PRIORS)


def numpyro_model(data, fastest_rt):
    def part(name, chosen, high=None):
        priors = [PRIORS[each] for each in chosen]
        mean, sd = np.array([(prior.mean, prior.sd) for prior in priors]).T
        low, top = priors[0].link(priors[0].bounds)
        if np.isinf(low):
            return numpyro.sample(name, dist.Normal(mean, sd))
        return numpyro.sample(
            name, dist.TruncatedNormal(mean, sd, low=low, high=top if high is None else high)
        )

    # The likelihood is 0 above the fastest RT, so ending t0's range there changes nothing but the geometry.
    logs = jnp.concatenate([part("t0", NAMES[:1], jnp.log(fastest_rt)), part("rest", NAMES[1:-2])])
    values = numpyro.deterministic(
        "values", jnp.concatenate([jnp.exp(logs), ndtr(part("rates", NAMES[-2:]))])
    )
    numpyro.factor("likelihood", jax_rdex.log_likelihood(values, data))


def numpyro_runner(example, warm_up, draws):
    """One compiled function for a whole chain, for any person's padded data."""
    key = jax.random.PRNGKey(0)
    _, potential, constrain, _ = numpyro.infer.util.initialize_model(
        key, numpyro_model, model_args=example, dynamic_args=True
    )
    initialise, step = numpyro.infer.hmc.hmc(potential_fn_gen=potential)

    def first_state(key, start, person):
        return initialise(start, warm_up, dense_mass=True, model_args=person, rng_key=key)

    @jax.jit
    def chain(state, person):
        _, points = jax.lax.scan(
            lambda state, _: (new := step(state, person), new.z), state, length=warm_up + draws
        )
        return jax.vmap(constrain(*person))(jax.tree.map(lambda x: x[warm_up:], points))["values"]

    def run(person, rng):
        states = []
        for _ in range(4):
            start = {"t0": rng.normal(0, 0.5, 1), "rates": rng.normal(-1, 0.3, 2)}
            start["rest"] = np.array([PRIORS[name].mean for name in NAMES[1:-2]]) + rng.normal(
                0, 0.2, len(NAMES) - 3
            )
            states.append(
                first_state(jax.random.PRNGKey(rng.integers(2**31)), jax.tree.map(jnp.array, start), person)
            )
        began = time.process_time()
        values = np.array([chain(state, person) for state in states])
        return np.moveaxis(values, -1, 0), time.process_time() - began

    return run


@jax.jit
def jax_gradients(values, data):
    def step(values, _):
        total, gradient = jax.value_and_grad(jax_rdex.log_likelihood)(values, data)
        return values + 1e-14 * gradient, total

    return jax.lax.scan(step, values, length=200)[1]


def jax_microseconds(values, data):
    times = []
    for _ in range(11):
        began = time.process_time()
        total = jax_gradients(values, data).block_until_ready()[0]
        times.append((time.process_time() - began) / 200 * 1e6)
    return min(times), float(total)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--warm-up", type=int, default=1000)
    parser.add_argument("--gradients-only", action="store_true")
    options = parser.parse_args()

    scenario, rng = runpy.run_path(str(ROOT / "scenarios/rdex_recovery.py")), np.random.default_rng(2027)
    bayes = rs.Bayes(scenario["model"], priors=PRIORS, likelihood="paper")
    design = rs.with_changes(scenario["design"], {"deadline": None})
    # People that nothing was tuned on: the reference participant's values, each times a random factor.
    people = []
    for _ in range(options.people):
        truth = TABLE.truth * np.exp(rng.normal(0, 0.15, len(TABLE)))
        people.append(
            (truth, rs.with_changes(scenario["model"], truth.to_dict()).simulate(design, rng).trials)
        )

    bound = [jax_rdex.bind(trials, NAMES) for _, trials in people]
    rows = []
    for (truth, trials), data in zip(people, bound, strict=True):
        likelihood = rs.Bayes(
            rs.with_changes(scenario["model"], truth.to_dict()), likelihood="paper"
        ).bound_likelihood(trials)
        theirs, total = jax_microseconds(jnp.array(truth), data)
        assert abs(likelihood(likelihood.layout.table.values())[0] - total) < 1e-3
        rows.append({"racesim": microseconds_a_gradient(likelihood), "JAX": theirs})
    table = pd.DataFrame(rows)
    ratios = table.JAX / table.racesim
    print(
        f"A gradient, median of {len(table)} people: racesim {table.racesim.median():.1f} us, ",
        end="",
    )
    print(
        f"JAX {table.JAX.median():.1f} us; ratio {np.percentile(ratios, [50, 0, 100]).round(2)} (and range)"
    )
    if options.gradients_only:
        return

    sizes = np.max([[len(group[0]) for group in data[:3]] for data in bound], axis=0)
    padded = [(jax_rdex.bind(trials, NAMES, list(sizes)), jnp.array(trials.rt.min())) for _, trials in people]
    run, rows = numpyro_runner(padded[0], options.warm_up, 1000), []
    run(padded[0], rng), bayes.fit(people[0][1], rng)
    for (_, trials), person in zip(people, padded, strict=True):
        began = time.process_time()
        fit = bayes.fit(trials, rng)
        seconds, ours = time.process_time() - began, fit.table().loc[NAMES]
        draws, their_seconds = run(person, rng)
        gap = (np.abs(draws.mean(axis=(1, 2)) - ours.estimate) / ours.sd).max()
        assert fit.status == "ok" and gap < 0.35, (fit.status, gap)
        rows.append((seconds, ours.ess.min(), their_seconds, diagnose(draws).ess.min()))
    table = pd.DataFrame(rows, columns=["seconds", "ess", "NumPyro seconds", "NumPyro ess"])
    table["per 400"], table["NumPyro per 400"] = (
        400 * table.seconds / table.ess,
        400 * table["NumPyro seconds"] / table["NumPyro ess"],
    )
    table["ratio"] = table["NumPyro per 400"] / table["per 400"]
    print("Whole fits, and seconds for 400 effective draws of the worst parameter:")
    print(table.describe().loc[["min", "50%", "max"]].round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
