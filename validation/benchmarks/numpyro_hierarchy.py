"""The peer: the hierarchical RDEX model for NumPyro's NUTS, on one thread.

It is handed what would take it longest to find: starts in the posterior, and a dense mass matrix from
racesim's draws. Neither can change the distribution that it samples. It tunes only its step size.
"""

import time

import numpy as np
from jax_rdex import bind, jax, jnp, log_likelihood
from numpyro import distributions
from numpyro.infer.hmc import hmc
from scipy import special

ndtr, ndtri = jax.scipy.special.ndtr, jax.scipy.special.ndtri


class Hierarchy:
    """A point has a row for the locations, one for the scales, and one for each person.

    Rates are on the probit scale and all else is above 0. `centred` names the parameters, by their
    beginnings, whose coordinates are the people's own values rather than their normal quantiles.
    """

    def __init__(self, trials, priors, centred):
        self.names = list(priors)
        people = [own for _, own in trials.groupby("participant", sort=False)]
        sizes = np.max(
            [[len(part[0]) for part in bind(own, self.names)[:3]] for own in people], axis=0
        ).tolist()
        self.data = jax.tree.map(
            lambda *own: jnp.stack(own), *(bind(own, self.names, sizes) for own in people)
        )
        self.is_rate = np.array([prior.scale == "probit" for prior in priors.values()])
        self.is_centred = np.array([name.startswith(centred) for name in self.names])
        self.means, self.sds = np.array([(prior.mean, prior.sd) for prior in priors.values()]).T
        self.shape = (2 + len(people), len(priors))
        self.knees = np.ones((2, len(priors)))

    def linked(self, point):
        """The locations, the scales and the people's values, and the log of the Jacobian."""
        point = point.reshape(self.shape)
        positive, slopes = self.knees[0] * jax.nn.softplus(point), jax.nn.log_sigmoid(point)
        own, slopes = jnp.where(self.is_rate, point, positive), jnp.where(self.is_rate, 0.0, slopes)
        location, scale = own[0], self.knees[1] * jax.nn.softplus(point[1])
        mass = jnp.where(self.is_rate, 1.0, ndtr(location / scale))
        quantiles = jnp.where(self.is_centred, 0.0, point[2:])
        people = jnp.where(self.is_centred, own[2:], location - scale * ndtri(mass * ndtr(-quantiles)))
        centred = distributions.Normal(location, scale).log_prob(people) - jnp.log(mass) + slopes[2:]
        log_prior = jnp.where(self.is_centred, centred, -0.5 * quantiles**2).sum()
        log_prior += (distributions.Normal(self.means, self.sds).log_prob(location) + slopes[0]).sum()
        log_prior += (distributions.Exponential(1.0).log_prob(scale) + jax.nn.log_sigmoid(point[1])).sum()
        return jnp.vstack([location, scale, people]), log_prior

    def potential(self, point):
        linked, log_prior = self.linked(point)
        values = jnp.where(self.is_rate, ndtr(linked[2:]), linked[2:])
        return -log_prior - jax.vmap(log_likelihood)(values, self.data).sum()

    def points(self, linked):
        """The inverse of `linked`, for many draws. It first sets the knees to suit them."""
        location, scale, people = linked[:, :1], linked[:, 1:2], linked[:, 2:]
        self.knees = np.abs([location.mean(axis=(0, 1)) / 4, scale.mean(axis=(0, 1)) / 2])
        with np.errstate(all="ignore"):
            own = np.where(self.is_rate, linked, _unsoftened(linked / self.knees[0]))
        mass = np.where(self.is_rate, 1.0, special.ndtr(location / scale))
        quantiles = -special.ndtri(special.ndtr((location - people) / scale) / mass)
        rows = [
            own[:, :1],
            _unsoftened(scale / self.knees[1]),
            np.where(self.is_centred, own[:, 2:], quantiles),
        ]
        return np.concatenate(rows, axis=1).reshape(len(linked), -1)

    def sample(self, guide, draws, acceptance, seconds=np.inf):
        """One chain of `linked`, its CPU seconds after tuning, its gradients, and the share that diverged."""
        points = self.points(guide)
        covariance = np.cov(points.T)
        covariance = 0.98 * covariance + 0.02 * np.diag(np.diag(covariance))
        begin, step = hmc(self.potential, algo="NUTS")
        state = begin(
            jnp.array(points[-1]),
            num_warmup=80,
            step_size=0.1,
            inverse_mass_matrix=jnp.array(covariance),
            adapt_mass_matrix=False,
            dense_mass=True,
            target_accept_prob=acceptance,
            rng_key=jax.random.PRNGKey(1),
        )
        step, kept = jax.jit(step), []
        for _ in range(80):
            state = jax.block_until_ready(step(state))
        began = time.process_time()
        while len(kept) < draws and time.process_time() - began < seconds:
            state = step(state)
            kept.append((np.asarray(state.z), int(state.num_steps), bool(state.diverging)))
        spent = time.process_time() - began
        chain, steps, diverged = map(np.array, zip(*kept, strict=True))
        return np.asarray(jax.vmap(self.linked)(chain)[0]), spent, steps.sum(), diverged.mean()


def _unsoftened(x):
    return x + np.log(-np.expm1(-x))


def linked_draws(fit, priors):
    """A racesim fit as chains by draws by the rows of a point by parameters."""
    rows = [[fit.population.draws[f"{kind}({name})"] for name in priors] for kind in ("location", "scale")]
    rows += [[prior.link(own.draws[name]) for name, prior in priors.items()] for own in fit.people.values()]
    return np.moveaxis(np.array(rows), (0, 1), (2, 3))
