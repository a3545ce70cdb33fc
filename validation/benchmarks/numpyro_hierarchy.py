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

from racesim.parameters.values import split_name

ndtr, ndtri = jax.scipy.special.ndtr, jax.scipy.special.ndtri


def shared_effects(names):
    """Each effect's name and its loadings on the parameters, for factors of two levels."""
    parts, effects = [split_name(name) for name in names], {}
    for family, cell in dict(reversed(parts)).items():
        if cell:
            effects[family] = [own == family for own, _ in parts]
        for factor in cell if len(cell) > 1 else ():
            effects[f"{family} | {factor}"] = [
                own == family and (1 if levels[factor] == cell[factor] else -1) for own, levels in parts
            ]
    return {name: np.array(loadings, dtype=float) for name, loadings in effects.items()}


def ties(names):
    """By name, the loadings that a slope of 1 on an earlier level adds: effects by parameters."""
    families, effects, found = [split_name(name)[0] for name in names], list(shared_effects(names)), {}
    waiting = [family for family in dict.fromkeys(families) if family.startswith("go.")]
    for level in [family for family in waiting if family in effects]:
        waiting.remove(level)
        for other in waiting:
            found[f"{other} | {level}"] = np.outer(np.equal(effects, level), np.equal(families, other)) * 1.0
    return found


def linked_draws(fit, priors):
    """A racesim fit as chains by draws by locations, scales, slopes, and each person's parameters."""
    names = [f"{kind}({name})" for kind in ("location", "scale") for name in priors]
    rows = [
        fit.population.draws[name] for name in names + [f"shared({own})" for own in shared_effects(priors)]
    ]
    rows += [fit.population.draws[f"slope({name})"] for name in ties(priors)]
    rows += [prior.link(own.draws[name]) for own in fit.people.values() for name, prior in priors.items()]
    return np.moveaxis(np.array(rows), 0, -1)


class Hierarchy:
    """A point has the locations, scales and slopes, and each person's parameters and then their effects.

    Rates are on the probit scale and all other parameters are above 0. A variable is centred if the data
    say more about it than the population does, and otherwise its coordinate is its normal quantile.
    """

    def __init__(self, trials, priors):
        names = list(priors)
        people = [own for _, own in trials.groupby("participant", sort=False)]
        sizes = np.max([[len(part[0]) for part in bind(own, names)[:3]] for own in people], axis=0).tolist()
        self.data = jax.tree.map(lambda *own: jnp.stack(own), *(bind(own, names, sizes) for own in people))
        self.is_rate = np.array([prior.scale == "probit" for prior in priors.values()])
        self.means, self.sds = np.array([(prior.mean, prior.sd) for prior in priors.values()]).T
        self.loadings = np.array([*shared_effects(names).values()])
        self.people, self.size, self.variables = len(people), len(names), len(names) + len(self.loadings)
        self.ties = np.array([*ties(names).values()])
        self.edges = np.cumsum([self.size, self.variables, len(self.ties)]).tolist()
        self.slope_sds = [
            np.average(self.sds, weights=tie.sum(axis=0))
            / np.average(self.sds, weights=self.loadings[tie.any(axis=1)][0])
            for tie in self.ties
        ]

    def linked(self, point):
        """What a point stands for, laid out as by `linked_draws`, and its log prior with the Jacobian."""
        size = self.size
        first, second, tied, rest = jnp.split(point, self.edges)
        cells, shared = jnp.split(rest.reshape(self.people, -1), [size], axis=1)
        location, log_prior = self._positive(first)
        scales = self.scale_knees * jax.nn.softplus(second)
        log_prior = (log_prior + distributions.Normal(self.means, self.sds).log_prob(location)).sum()
        log_prior += (distributions.Exponential(1.0).log_prob(scales) + jax.nn.log_sigmoid(second)).sum()
        log_prior += distributions.Normal(0.0, jnp.array(self.slope_sds)).log_prob(tied).sum()
        loadings = self.loadings + jnp.tensordot(tied, self.ties, 1)

        units = jnp.where(self.is_centred[size:], scales[size:], 1.0)
        log_prior += distributions.Normal(0.0, units).log_prob(shared).sum()
        centre, scale = location + (shared / units * scales[size:]) @ loadings, scales[:size]
        is_centred, (own, slopes) = self.is_centred[:size], self._positive(cells)
        mass = jnp.where(self.is_rate, 1.0, ndtr(centre / scale))
        quantiles = jnp.where(is_centred, 0.0, cells)
        people = jnp.where(is_centred, own, centre - scale * ndtri(mass * ndtr(-quantiles)))
        centred = distributions.Normal(centre, scale).log_prob(people) - jnp.log(mass) + slopes
        log_prior += jnp.where(is_centred, centred, -0.5 * quantiles**2).sum()
        return jnp.concatenate([location, scales, tied, people.ravel()]), log_prior

    def _positive(self, coordinates):
        values = jnp.where(self.is_rate, coordinates, self.knees * jax.nn.softplus(coordinates))
        return values, jnp.where(self.is_rate, 0.0, jax.nn.log_sigmoid(coordinates))

    def potential(self, point):
        linked, log_prior = self.linked(point)
        people = linked[self.edges[-1] :].reshape(self.people, -1)
        values = jnp.where(self.is_rate, ndtr(people), people)
        return -log_prior - jax.vmap(log_likelihood)(values, self.data).sum()

    def points(self, linked):
        """Points for many draws, with effects to suit each. It first chooses the coordinates."""
        size = self.size
        location, scales, tied, people = np.split(linked[:, None], self.edges, axis=-1)
        people, scale = people.reshape(len(linked), self.people, size), scales[..., :size]
        loadings = self.loadings + np.tensordot(tied[:, 0], self.ties, 1)
        weighted = loadings / scale**2
        covariance = np.linalg.inv(
            weighted @ loadings.mT + np.eye(len(self.loadings)) / scales[..., size:] ** 2
        )
        effects = (people - location) @ weighted.mT @ covariance
        effects += np.random.default_rng(1).standard_normal(effects.shape) @ np.linalg.cholesky(covariance).mT
        centre = location + effects @ loadings
        mass = np.where(self.is_rate, 0.0, special.log_ndtr(centre / scale))
        quantiles = -special.ndtri_exp(special.log_ndtr((centre - people) / scale) - mass)
        standard = np.concatenate([quantiles, effects / scales[..., size:]], axis=-1)
        self.is_centred = standard.var(axis=0).mean(axis=0) < 0.5
        self.knees, self.scale_knees = np.abs(location.mean(axis=(0, 1))) / 4, scales.mean(axis=(0, 1)) / 2
        with np.errstate(all="ignore"):
            first, own = (np.where(self.is_rate, x, _unsoftened(x / self.knees)) for x in (location, people))
        rest = np.where(self.is_centred, np.concatenate([own, effects], axis=-1), standard)
        parts = first, _unsoftened(scales / self.scale_knees), tied, rest
        return np.hstack([part.reshape(len(linked), -1) for part in parts])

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
