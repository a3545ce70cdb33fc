"""Bayesian estimation of one person's race."""

from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Fit
from racesim.errors import whole_number
from racesim.estimators.bayes.base import NO_ESTIMATE, RaceEstimator, beyond_the_data, likelihood_notes
from racesim.estimators.bayes.modes import find_peaks, point_near, shape_notes
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.bayes.result import BayesFit, sampling_status, summarised
from racesim.inference.driver import Samples, StoppingRule, sample
from racesim.parameters import Domain, model


@model
class Bayes(RaceEstimator):
    """The posterior of a `Race`, by Hamiltonian Monte Carlo.

    model: gives the structure. Every parameter in it is estimated unless it is `fixed`; the values of
        the others are never read.
    priors: by name, with or without (part of) a cell: a `Prior`, or a 95% range `(low, high)`.
    likelihood: "robust" treats the deadline as censoring and estimates a share of anticipations;
        "censored" leaves out the anticipations; "paper" is Tanis et al.'s, which has neither.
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
    sampler: Any = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        vars(self)["chains"] = whole_number("chains", self.chains, 2, 1000)
        Domain(lower=10, upper=1e6).check("ess", self.ess)
        Domain(lower=1, open_lower=True).check("rhat", self.rhat)
        Domain(lower=1).check("budget", self.budget)

    @property
    def rule(self) -> StoppingRule:
        return StoppingRule(ess=self.ess, rhat=self.rhat, budget=self.budget)

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> Fit:
        """Fit one person's trials."""
        rng, posterior = np.random.default_rng(rng), self.posterior(data)
        names = list(self.quantities(posterior, np.zeros((1, posterior.density.size))))
        unknown, notes = beyond_the_data(posterior, names)
        if unknown == names:
            return Fit(estimates=dict.fromkeys(names, NO_ESTIMATE), status=notes[0])
        samples, searched = self.sample(posterior, rng)

        draws = dict(zip(names, samples.quantities, strict=True))
        status, sampling_notes = sampling_status(names, samples, self.rule)
        medians = np.median(samples.quantities[: len(posterior.names)], axis=(1, 2))
        notes += likelihood_notes(posterior, medians) + shape_notes(posterior, draws) + sampling_notes
        draws["log_likelihood"] = samples.log_density - posterior.log_prior(samples.points)
        return BayesFit(
            estimates=summarised(names, samples.quantities, samples.diagnostics)
            | dict.fromkeys(unknown, NO_ESTIMATE),
            status=status,
            notes=tuple(notes),
            draws={name: values for name, values in draws.items() if name not in unknown},
            diverged=samples.diverged,
            gradients=searched + samples.evaluations,
        )

    def sample(self, posterior: Posterior, rng: np.random.Generator) -> tuple[Samples, int]:
        """The draws, and the number of gradients spent on finding where to start."""

        def quantities(points: Floats) -> Floats:
            return np.array(list(self.quantities(posterior, points).values()))

        if self.sampler is not None:
            return self.sampler.sample(posterior.density, posterior.starts, rng, self.rule, quantities), 0
        peaks, searched = find_peaks(posterior, self.chains, rng, tolerance=1e-2, least_curvature=0.1)
        starts = [point_near(posterior, peaks[chain % len(peaks)], 2, rng) for chain in range(self.chains)]
        return sample(
            posterior.density, np.array(starts), peaks[0].root, rng, self.rule, quantities
        ), searched
