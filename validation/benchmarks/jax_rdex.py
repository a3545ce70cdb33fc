"""The peer: the stop-signal paper's 22-parameter model and likelihood in JAX, on one thread.

It takes every shortcut that suits JAX: trials are sorted by kind once, equal inhibitions are merged, one
fixed set of nodes (placed as racesim places its own) serves them all, and the Wald survival has its
derivatives written out.
"""

import os

os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_multi_thread_eigen=false".strip()
os.environ["NPROC"] = "1"

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

jax.config.update("jax_enable_x64", True)

LOWER = 0.05
NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)


@jax.custom_jvp
def wald_survival(t, drift, threshold):
    return _wald_terms(t, drift, threshold)[0]


def _wald_terms(t, drift, threshold):
    running, t = t > 0, jnp.where(t > 0, t, 1.0)
    inverse_root = jax.lax.rsqrt(t)
    z = (drift * t - threshold) * inverse_root
    image = (
        jnp.exp(2 * drift * threshold) * 0.5 * jax.lax.erfc((drift * t + threshold) * inverse_root / 2**0.5)
    )
    peak = running * jnp.exp(-0.5 * z * z) * inverse_root / (2 * np.pi) ** 0.5
    survival = jnp.where(running, 0.5 * jax.lax.erfc(z / 2**0.5) - image, 1.0)
    return (
        survival,
        -threshold * peak / t,
        -2 * threshold * image * running,
        2 * (peak - drift * image * running),
    )


@wald_survival.defjvp
def _wald_survival_jvp(primals, tangents):
    survival, *slopes = _wald_terms(*primals)
    return survival, sum(slope * tangent for slope, tangent in zip(slopes, tangents, strict=True))


def _ex_gaussian(t, mu, sigma, tau):
    z, ratio = (t - mu) / sigma, sigma / tau
    term = jnp.exp(ratio * (0.5 * ratio - z) + jax.scipy.special.log_ndtr(z - ratio))
    return term / tau, ndtr(-z) + term


def bind(trials, names, sizes=None):
    """Index arrays for one person. `sizes` pads them, so that people can share one compiled function."""
    position = {name: at for at, name in enumerate(names)}
    other = {"blue": "orange", "orange": "blue"}

    def runner(row, accumulator):
        drift = f"block_type={row.block_type},difficulty={row.difficulty},match={row.stimulus == accumulator}"
        threshold = f"block_type={row.block_type},cue={row.cue},accumulator={accumulator}"
        return position[f"go.drift[{drift}]"], position[f"go.threshold[{threshold}]"]

    def padded(rows, size):
        rows = np.array(rows, dtype=float)
        spare = np.repeat(rows[:1], (size or len(rows)) - len(rows), axis=0)
        spare[:, 0] = 0
        rows = np.vstack([rows, spare])
        return jnp.array(rows[:, 0]), jnp.array(rows[:, 1]), jnp.array(rows[:, 2:].T.astype(np.int32))

    answered, silent = trials[trials.rt.notna()], trials[trials.rt.isna()]
    cells = ["block_type", "cue", "difficulty", "stimulus", "ssd"]
    stopped = silent.dropna(subset="ssd").groupby(cells, observed=True).size().rename("n").reset_index()
    groups = (
        [
            (1, row.rt, *runner(row, row.response), *runner(row, other[row.response]))
            for row in answered.itertuples()
        ],
        [(1, row.rt - row.ssd) for row in answered.dropna(subset="ssd").itertuples()],
        [(row.n, row.ssd, *runner(row, "blue"), *runner(row, "orange")) for row in stopped.itertuples()],
    )
    arrays = [padded(rows, size) for rows, size in zip(groups, sizes or [None] * 3, strict=True)]
    scalars = ["go.t0", "stop.mu", "stop.sigma", "stop.tau", "trigger_failure", "go_failure"]
    return *arrays, float(silent.ssd.isna().sum()), jnp.array([position[name] for name in scalars])


def log_likelihood(values, data):
    (weight, rt, who), (stop_weight, stop_time, _), (count, ssd, pair), omissions, scalars = data
    t0, mu, sigma, tau, trigger_failure, go_failure = values[scalars]
    t, (drift, threshold, rival_drift, rival_threshold) = rt - t0, values[who]
    rest = threshold * jax.lax.rsqrt(2 * np.pi * t * t * t) * wald_survival(t, rival_drift, rival_threshold)
    total = jnp.sum(weight * (jnp.log(rest) - 0.5 * (drift * t - threshold) ** 2 / t))
    total += weight.sum() * jnp.log1p(-go_failure) + omissions * jnp.log(go_failure)

    peak = jnp.maximum(mu, LOWER)
    centre = peak + 0.5 * jnp.minimum(sigma, tau)
    width = 0.4 * (centre - peak + 5.5 * sigma)
    ends = jnp.array(
        [
            jnp.maximum(peak - 5.5 * sigma, LOWER),
            peak + jnp.maximum(5.5 * sigma + 2 * tau, 2 * sigma + 15 * tau),
        ]
    )
    low, high = jnp.arcsinh((ends - centre) / width)
    x = 0.5 * (low + high) + 0.5 * (high - low) * NODES
    nodes, weights = jax.lax.stop_gradient(
        (centre + width * jnp.sinh(x), 0.5 * (high - low) * width * jnp.cosh(x) * WEIGHTS)
    )

    density, survival = _ex_gaussian(
        jnp.concatenate([nodes, jnp.maximum(stop_time, LOWER), jnp.array([LOWER])]), mu, sigma, tau
    )
    escape = trigger_failure + (1 - trigger_failure) * survival[len(NODES) : -1] / survival[-1]
    total += jnp.sum(stop_weight * jnp.log(escape))
    times, rates = ssd[:, None] + nodes - t0, values[pair][..., None]
    running = wald_survival(*jnp.broadcast_arrays(times, *rates[:2])) * wald_survival(
        *jnp.broadcast_arrays(times, *rates[2:])
    )
    inhibition = running @ (density[: len(NODES)] * weights) / survival[-1]
    return total + jnp.sum(
        count * jnp.log(go_failure + (1 - go_failure) * (1 - trigger_failure) * inhibition)
    )
