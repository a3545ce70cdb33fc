"""Switching models.

The switching LBA of the scenario `switching_lba`, with its priors on both sides. Sizes are trials. The peer
is a scaled forward pass in `lax.scan`, on one thread. NumPyro has a dense mass matrix and one chain of 1,000
draws after 1,000 of warm-up, and is given the truth to start from; racesim searches from its priors, and
stops at its default rule. Compilation does not count. Likelihoods agree to 1e-6, and posterior means to 0.35
SD.
"""

import jax_rdex  # noqa: F401  # isort: skip (it sets JAX to one thread, so it comes first)
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from gradients import seconds_a_gradient
from jax.scipy.special import ndtr
from rdex import middle
from timing import Floor, Timing, once, seconds

import racesim as rs
from racesim.inference.diagnostics import diagnose

STUDY = rs.load_study("switching_lba")
BAYES = STUDY.estimators["bayes"]
NAMES = list(BAYES.priors)
WHY = "The two states' own likelihoods take over two thirds of a gradient, which is a quarter of JAX's."


def log_likelihood(values, rt, correct):
    drift, sd, threshold, t0, first, stay = (
        values[:2],
        values[2],
        values[3:5],
        values[5],
        values[6],
        values[7:],
    )
    t, winner = (rt - t0)[:, None], jnp.where(correct[:, None], drift, 1 - drift)
    z, other = (threshold / t - winner) / sd, (threshold / t - (1 - winner)) / sd
    density = threshold / t**2 * jnp.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi)) / ndtr(winner / sd)
    emissions = density * (1 - ndtr(-other) / ndtr((1 - winner) / sd))
    matrix = jnp.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])

    def step(predicted, emission):
        joint = predicted * emission
        return joint / joint.sum() @ matrix, joint.sum()

    return jnp.log(jax.lax.scan(step, jnp.array([first, 1 - first]), emissions)[1]).sum()


def numpyro_model(rt, correct):
    shares = numpyro.sample(
        "shares", dist.Beta(jnp.array([14.0, 10, 5, 8, 8]), jnp.array([6.0, 10, 5, 2, 2]))
    )
    normal = dist.TruncatedNormal(jnp.array([0.4, 0.5, 0.25]), jnp.array([0.1, 0.1, 0.05]), low=0)
    sizes = numpyro.sample("sizes", normal)
    t0 = numpyro.sample("t0", dist.Uniform(0, rt.min()))
    values = numpyro.deterministic("values", jnp.concatenate([shares[:2], sizes, t0[None], shares[2:]]))
    numpyro.factor("likelihood", log_likelihood(values, rt, correct) - 5 * t0)


def numpyro_runner(example):
    key = jax.random.PRNGKey(0)
    _, potential, constrain, _ = numpyro.infer.util.initialize_model(
        key, numpyro_model, model_args=example, dynamic_args=True
    )
    initialise, step = numpyro.infer.hmc.hmc(potential_fn_gen=potential)

    @jax.jit
    def chain(state, person):
        _, points = jax.lax.scan(lambda state, _: (new := step(state, person), new.z), state, length=2000)
        return jax.vmap(constrain(*person))(jax.tree.map(lambda x: x[1000:], points))["values"]

    def run(person, truth):
        given = {"shares": truth[np.r_[0:2, 6:9]], "sizes": truth[2:5], "t0": truth[5]}
        start = numpyro.infer.util.unconstrain_fn(numpyro_model, person, {}, jax.tree.map(jnp.array, given))
        state = initialise(start, 1000, dense_mass=True, model_args=person, rng_key=key)
        compiled = chain.lower(state, person).compile()
        return once(lambda: np.array(compiled(state, person)).T)

    return run


@jax.jit
def _gradients(values, person):
    def step(values, _):
        total, gradient = jax.value_and_grad(log_likelihood)(values, *person)
        return values + 1e-14 * gradient, total

    return jax.lax.scan(step, values, length=200)[1]


def people(count, trials):
    """Each one's true values, trials, and those as the peer takes them."""
    sample = BAYES.prior_population(STUDY.design, count).simulate(rs.Design(trials=trials), 2027)
    for person in sample.people.values():
        table = person.trials
        arrays = jnp.array(table["rt"].to_numpy()), jnp.array(table["correct"].to_numpy() == 1)
        yield np.array([person.truth.values[name] for name in NAMES]), table, arrays


def gradient(count, size):
    pairs = []
    for truth, trials, arrays in people(count, size):
        likelihood = rs.with_changes(BAYES.model, dict(zip(NAMES, truth, strict=True))).likelihood(trials)
        values = jnp.array(truth)
        assert abs(likelihood(likelihood.own_values())[0] - _gradients(values, arrays)[0]) < 1e-6
        theirs = seconds(
            lambda values=values, arrays=arrays: _gradients(values, arrays).block_until_ready(), 0.3
        )
        pairs.append((seconds_a_gradient(likelihood), theirs / 200))
    return middle("`MarkovSwitching`, likelihood with gradient", size, pairs, "JAX", 8)._replace(why=WHY)


def fits(count, size):
    sample, pairs = list(people(count, size)), []
    run = numpyro_runner(sample[0][2])
    BAYES.fit(sample[0][1], 0)
    for truth, trials, arrays in sample:
        took, fit = once(lambda trials=trials: BAYES.fit(trials, 1))
        their_seconds, theirs = run(arrays, truth)
        ours = fit.table().loc[NAMES]
        gap = (np.abs(theirs.mean(axis=1) - ours.estimate) / ours.sd).max()
        assert fit.status == "ok" and gap < 0.35, (fit.status, gap)
        their_ess = diagnose(theirs.reshape(len(NAMES), 2, -1)).ess.min()
        pairs.append((400 * took / ours.ess.min(), 400 * their_seconds / their_ess))
    return middle("`Bayes` of it, 400 effective draws", size, pairs, "NumPyro", 15)._replace(why=WHY)


def other_chains(size):
    states = BAYES.model.states
    design = rs.Design(trials=size, blocks=2, covariates={"payoff": np.arange(25)})
    models = {
        "with a covariate": rs.with_changes(BAYES.model, {"covariates": {"payoff": {"guessing": 0.05}}}),
        "`DwellSwitching`": rs.DwellSwitching(states=states, dwell=5, regularity=4),
        "`ScheduledSwitching`": rs.ScheduledSwitching(states=states, schedule=list(states)),
    }
    trials = BAYES.model.simulate(design, 1).trials
    plain = Floor("the plain chain", seconds_a_gradient(BAYES.model.likelihood(trials), 20))
    for name, model in models.items():
        yield Timing(
            f"{name}, the same gradient", size, seconds_a_gradient(model.likelihood(trials), 20), plain
        )


def timings(thorough):
    for size in (200, 2000, 20_000):
        yield gradient(9 if size == 200 else 1, size)
        yield from other_chains(size)
    yield fits(21 if thorough else 7, 200)
