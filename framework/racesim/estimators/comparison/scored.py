"""An estimator that reports how well its model does, for studies of model recovery."""

from collections.abc import Mapping, Sequence
from math import isfinite, nan, sqrt
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import checksum
from racesim.contracts import Estimate, Fit, SampleFit, SampleSimulation, Simulation, fits_whole_sample
from racesim.errors import InputError
from racesim.estimators.bayes.sampled import Bayes
from racesim.estimators.comparison.criteria import Score
from racesim.estimators.comparison.draws import person_by_person
from racesim.estimators.comparison.scores import cautions, chosen_criteria, score_fit
from racesim.parameters import model


def _samples_a_race(estimator: Any) -> Any:
    if not isinstance(estimator, Bayes):
        raise InputError(f"WithCriteria needs a Bayes or HierarchicalBayes estimator; got {estimator!r}.")
    return estimator


@model
class WithCriteria:
    """A `Bayes` or `HierarchicalBayes` estimator whose fits also have the model's scores as targets.

    criteria: any of "dic", "waic" and "loo" (deviances: lower is better) and "log_marginal_likelihood".
        By default, all that can be had: "loo" needs ArviZ, and the marginal likelihood an individual fit.

    Each one's `sd` is its Monte Carlo error. A hierarchical fit has them among the population's targets,
    summed over the people.

        Study(estimators={"rdex": WithCriteria(rdex()), "beests": WithCriteria(beests())}, ...)
    """

    estimator: Any = attrs.field(converter=_samples_a_race, kw_only=False)
    criteria: Any = None

    def __attrs_post_init__(self) -> None:
        # Settled now, so that a study resumed after ArviZ came or went sees another estimator.
        object.__setattr__(self, "criteria", chosen_criteria(self.criteria, self.whole_sample))

    @property
    def whole_sample(self) -> bool:
        return fits_whole_sample(self.estimator)

    def check(self, data: pd.DataFrame) -> None:
        self.estimator.check(data)

    def derived_truths(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.estimator.derived_truths(values)

    def data_truths(self, simulation: Simulation) -> Mapping[str, float]:
        return self.estimator.data_truths(simulation)

    def sample_truths(self, simulation: SampleSimulation) -> Mapping[str, float]:
        return self.estimator.sample_truths(simulation) if self.whole_sample else {}

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> Fit | SampleFit:
        """Fit the trials as the estimator inside does, and score the fit."""
        rng = np.random.default_rng(rng)
        fit = self.estimator.fit(data, rng)
        if not isinstance(fit, SampleFit):
            return self._with_totals(fit, self.estimator, [(data, fit)], rng)
        groups = data.groupby("participant", observed=True, sort=False)
        people = [(trials, fit.people.get(who, Fit())) for who, trials in groups]
        population = self._with_totals(fit.population, person_by_person(self.estimator, data), people, rng)
        return attrs.evolve(fit, population=population)

    def _with_totals(
        self, fit: Fit, estimator: Bayes, people: Sequence[tuple[pd.DataFrame, Fit]], rng: np.random.Generator
    ) -> Fit:
        fitted = [(estimator.posterior(trials), own) for trials, own in people if own.draws]
        each = [score_fit(posterior, own, self.criteria, rng) for posterior, own in fitted]
        seen = checksum([int(posterior.likelihood.trials.checksum, 16) for posterior, _ in fitted])
        totals = {name: total_score([scores[name] for scores in each]) for name in self.criteria}
        notes = cautions(totals) if each else []
        return attrs.evolve(
            fit,
            estimates={**fit.estimates, **_as_estimates(totals)},
            notes=(*fit.notes, *notes),
            observations=seen,
        )


def total_score(scores: Sequence[Score]) -> Score:
    """The score of several people's trials together."""
    if not scores:
        return Score(nan, nan)
    parts = [score.pointwise for score in scores if score.pointwise is not None]
    return Score(
        value=sum(score.value for score in scores),
        mcse=sqrt(sum(score.mcse**2 for score in scores)),
        parameters=sum(score.parameters for score in scores),
        pointwise=np.concatenate(parts) if parts else None,
        doubtful=sum(score.doubtful for score in scores),
    )


def _as_estimates(scores: Mapping[str, Score]) -> dict[str, Estimate]:
    return {
        name: Estimate(score.value, sd=score.mcse) if isfinite(score.value) else Estimate(nan)
        for name, score in scores.items()
    }
