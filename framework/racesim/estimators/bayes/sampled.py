"""Bayesian estimation of one person's race, and of any log density."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from racesim.arrays import Floats
from racesim.contracts import Fit
from racesim.errors import InputError, whole_number
from racesim.estimators.bayes.base import RaceEstimator
from racesim.estimators.bayes.notes import likelihood_notes, shape_notes
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.bayes.result import BayesFit
from racesim.inference.density import LogDensity
from racesim.inference.driver import Sampler, StoppingRule
from racesim.inference.hmc import HMC
from racesim.parameters import model

_MOST_CHAINS = 1000


@model
class Bayes(RaceEstimator):
    """The posterior of a `Race` or of a switching model, by Hamiltonian Monte Carlo.

    model: gives the structure. Every parameter in it is estimated unless it is `fixed`; the values of
        the others are never read.
    priors: by name, with or without (part of) a cell: a `Prior`, or a 95% range `(low, high)`.
    likelihood: "robust" treats the deadline as censoring and estimates the shares of anticipations and
        of lapses; "censored" leaves these two out; "paper" is Tanis et al.'s, which knows no deadline either.
    min_rt, max_rt: cut-offs in seconds. Responses beyond them are left out and the likelihood is truncated.
    derived: further targets by name, each a function of a mapping from names to draws.
    chains: how many, each from a start of its own.
    ess, rhat: sampling goes on until every target has this effective size, in bulk and tails, and a
        rank-normalised R-hat below `rhat`.
    budget: the number of gradients after which sampling ends anyway, and the status says so.
    sampler: in its place, an object with a method `sample(density, starts, rng, rule, quantities)`,
        where `starts(count, rng)` gives points from the priors.

        Bayes(race, priors={"go.t0": (0.1, 0.4)}).fit(trials, rng)
    """

    chains: int = 4
    ess: float = 400
    rhat: float = 1.01
    budget: int = 1_000_000
    sampler: Sampler | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        vars(self)["chains"] = whole_number("chains", self.chains, 2, _MOST_CHAINS)
        self.rule()

    def rule(self) -> StoppingRule:
        return StoppingRule(ess=self.ess, rhat=self.rhat, budget=self.budget)

    def _fit(self, posterior: Posterior, unknown: list[str], rng: np.random.Generator) -> Fit:
        def quantities(points: Floats) -> Floats:
            return np.array(list(self.quantities(posterior, points).values()))

        sampler = self.sampler or HMC(self.chains)
        samples = sampler.sample(posterior.density, posterior.starts, rng, self.rule(), quantities)
        fit = BayesFit.of(self._names(posterior), samples, self.rule())
        medians = np.median(samples.quantities[: len(posterior.names)], axis=(1, 2))
        notes = (*likelihood_notes(posterior, medians), *shape_notes(posterior, fit.draws), *fit.notes)
        draws = {name: values for name, values in fit.draws.items() if name not in unknown}
        draws["log_likelihood"] = samples.log_density - posterior.log_prior(samples.points)
        values = samples.quantities[: len(posterior.names)].reshape(len(posterior.names), -1).T
        return attrs.evolve(fit, notes=notes, draws=draws, **posterior.state_fields(values))


def sample_density(
    density: LogDensity,
    names: Sequence[str],
    rng: np.random.Generator | int | None = None,
    *,
    start: ArrayLike = 0.0,
    chains: int = 4,
    ess: float = 400,
    rhat: float = 1.01,
    budget: int = 1_000_000,
    sampler: Sampler | None = None,
) -> BayesFit:
    """Sample a `LogDensity` of your own, with the sampler and the convergence rules of `Bayes`.

    names: of the coordinates, which are the fit's targets.
    start: a point where the density is above 0. Chains begin their search for a mode up to 2 away from it.
    The other options are those of `Bayes`.
    """
    if isinstance(names, str) or not len(set(names)) == len(names) == density.size:
        raise InputError(f"names must be a list of {density.size} different names; got {names!r}.")
    if np.shape(start) not in ((), (density.size,)):
        raise InputError(f"start must be one number, or {density.size} of them; got {start!r}.")
    centre = np.full(density.size, start, dtype=float)
    value, gradient = density(centre)
    if not np.isfinite(value):
        raise InputError(f"The log density is {value} at the start, {centre.tolist()}. Give another start.")
    if sampler is None and not np.isfinite(gradient).all():
        raise InputError(
            f"The gradient is {gradient.tolist()} at the start. Without one, use sampler=DEMCMC()."
        )

    def starts(count: int, rng: np.random.Generator) -> Floats:
        offsets = rng.uniform(-2, 2, (count, density.size))
        for offset in offsets:
            while not np.isfinite(density(centre + offset)[0]):
                offset /= 2
        return centre + offsets

    rule = StoppingRule(ess=ess, rhat=rhat, budget=budget)
    sampler = sampler or HMC(whole_number("chains", chains, 2, _MOST_CHAINS))
    return BayesFit.of(names, sampler.sample(density, starts, np.random.default_rng(rng), rule), rule)
