"""The peer: one person's stop-signal model in NumPyro, with the reference prior."""

import jax_rdex  # isort: skip (it sets JAX to one thread, so it comes first)
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.special import ndtr
from timing import HERE, once, seconds

import racesim as rs

TABLE = pd.read_csv(HERE.parents[1] / "tests/reference/rdex_parameters.csv", index_col=0)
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
        compiled = chain.lower(states[0], person).compile()
        took, values = once(lambda: np.array([compiled(state, person) for state in states]))
        return np.moveaxis(values, -1, 0), took

    return run


@jax.jit
def _gradients(values, data):
    def step(values, _):
        total, gradient = jax.value_and_grad(jax_rdex.log_likelihood)(values, data)
        return values + 1e-14 * gradient, total

    return jax.lax.scan(step, values, length=200)[1]


def jax_gradient(values, trials):
    """The seconds for a likelihood with its gradient inside a compiled loop, and that likelihood."""
    values, data = jnp.array(values), jax_rdex.bind(trials, NAMES)
    took = seconds(lambda: _gradients(values, data).block_until_ready(), budget=0.3)
    return took / 200, float(_gradients(values, data)[0])


def numpyro_fits(people, rng):
    """Each person's draws and seconds. Arrays are padded to the largest, so that it compiles once."""
    bound = [jax_rdex.bind(trials, NAMES) for trials in people]
    sizes = list(np.max([[len(group[0]) for group in data[:3]] for data in bound], axis=0))
    padded = [(jax_rdex.bind(trials, NAMES, sizes), jnp.array(trials.rt.min())) for trials in people]
    run = numpyro_runner(padded[0], 1000, 1000)
    return [run(person, rng) for person in padded]
