"""What the estimators that fit a race by its likelihood have in common."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Estimate, Fit, Simulation
from racesim.design import Design
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.labels import posterior_of
from racesim.estimators.bayes.notes import beyond_the_data
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.bayes.priors import check_names, priors_for
from racesim.inference import Prior
from racesim.models import Population, Race, as_generator
from racesim.models.race.contaminants import ROBUST_SHARES
from racesim.models.race.likelihood.base import BoundLikelihood
from racesim.models.race.likelihood.bound import KINDS
from racesim.models.switching.base import Switching
from racesim.parameters import NON_NEGATIVE, POSITIVE, model
from racesim.parameters.values import closest_cover

NO_ESTIMATE = Estimate(math.nan)


def _as_model(given: Any) -> Race | Switching:
    """A bare go side is a race without a stop runner, and a population stands for its model."""
    found = as_generator(given.model if isinstance(given, Population) else given)
    if not isinstance(found, Race | Switching):
        raise InputError(
            f"The model to fit must be a Race, a switching model, or a go side such as a DDM; got {given!r}."
        )
    if isinstance(found, Switching) and (found.time_scale != 1 or found.item_effects is not None):
        raise InputError(
            "A fit estimates each state's own times, so its model can have no time_scale or item_effects. "
            "Leave them out, or use HierarchicalHMM."
        )
    if isinstance(found, Switching):
        found.check_fittable()
    if found.only_simulates:
        raise InputError(found.only_simulates)
    return found


class _Named(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise unknown_name("parameter", name, self, "derived")


@model
class RaceEstimator:
    """The options that `Bayes`, `PosteriorMode` and `MaximumLikelihood` share. See `Bayes`."""

    model: Race | Switching = attrs.field(converter=_as_model, kw_only=False)
    priors: Mapping[str, Any] = attrs.field(factory=dict)
    likelihood: str = "robust"
    min_rt: float = 0.0
    max_rt: float = math.inf
    derived: Mapping[str, Callable[[Mapping[str, Any]], Any]] = attrs.field(
        factory=dict, repr=lambda given: repr(list(given))
    )

    def __attrs_post_init__(self) -> None:
        if self.likelihood not in KINDS:
            raise unknown_name("likelihood", self.likelihood, KINDS)
        NON_NEGATIVE.check("min_rt", self.min_rt)
        if self.max_rt != math.inf:
            POSITIVE.check("max_rt", self.max_rt)
        if not self.min_rt < min(self.max_rt, 20) or 100 <= self.max_rt < math.inf:
            raise InputError(
                f"min_rt ({self.min_rt}) and max_rt ({self.max_rt}) must be in seconds, and rise."
            )
        check_names(self.priors, self.model.free_families(self.likelihood), "priors")

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if data like these can never be fitted."""
        posterior = self.posterior(data)
        if posterior.unused_priors:
            raise unknown_name("parameter", posterior.unused_priors[0], posterior.names, "priors")
        self._names(posterior)

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> Fit:
        """Fit one person's trials."""
        posterior = self.posterior(data)
        names = self._names(posterior)
        unknown, notes = beyond_the_data(posterior, names)
        missing = dict.fromkeys(unknown, NO_ESTIMATE)
        if unknown == names:
            return Fit(estimates=missing, status=notes[0])
        fit = self._fit(posterior, unknown, np.random.default_rng(rng))
        return attrs.evolve(fit, estimates={**fit.estimates, **missing}, notes=(*notes, *fit.notes))

    def _fit(self, posterior: Posterior, unknown: list[str], rng: np.random.Generator) -> Fit:
        """The data say nothing about the `unknown` targets."""
        raise NotImplementedError

    def _names(self, posterior: Posterior) -> list[str]:
        return list(self.quantities(posterior, np.zeros((1, posterior.density.size))))

    def bound_likelihood(self, data: pd.DataFrame) -> BoundLikelihood:
        """The likelihood of one person's trials, with this estimator's options."""
        if "participant" in data and (people := data["participant"].nunique()) > 1:
            raise InputError(
                f"{type(self).__name__} fits one person, and the data have {people}. Use fit_trials."
            )
        return self.model.likelihood(data, kind=self.likelihood, cut_offs=(self.min_rt, self.max_rt))

    def posterior(self, data: pd.DataFrame) -> Posterior:
        """One person's posterior, as a log density."""
        return posterior_of(self.bound_likelihood(data), self.priors)

    def quantities(self, posterior: Posterior, points: Floats) -> dict[str, Floats]:
        """The free parameters at some points, and all that is derived from them."""
        named = posterior.named(posterior.values(posterior.labelled(points)))
        own = self.derived_truths({**posterior.likelihood.fixed, **named})
        return named | {name: np.broadcast_to(value, points.shape[:-1]) for name, value in own.items()}

    def derived_truths(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The user's own quantities at some values of the parameters."""
        return {name: function(_Named(values)) for name, function in self.derived.items()}

    def data_truths(self, simulation: Simulation) -> dict[str, float]:
        """The true values under this model's own names and, if it has them all, the log-likelihood there."""
        likelihood: Any = self.bound_likelihood(simulation.trials)
        truth, names = simulation.truth.values, [entry.name for entry in likelihood.parameters]
        if truth.get("time_scale", 1) != 1:
            return dict.fromkeys([*names, *(entry.name for entry in likelihood.quantities)], math.nan)
        sources = {name: name if name in truth else closest_cover(truth, name) for name in names}
        found = {name: truth[source] for name, source in sources.items() if source is not None}
        values = np.array([(dict.fromkeys(ROBUST_SHARES, 0.0) | found).get(name, math.nan) for name in names])
        if np.isnan(values).any():
            return found
        if isinstance(self.model, Switching) and likelihood(values)[0] > -math.inf:
            posterior = self.posterior(simulation.trials)
            named = posterior.named(posterior.relabelled_truth(values))
            found = {name: float(own) for name, own in named.items() if name not in ROBUST_SHARES}
            found |= self.derived_truths({**likelihood.fixed, **named})
        return found | {"log_likelihood": likelihood(values)[0]}

    def priors_in(self, design: Design) -> dict[str, Prior]:
        """The prior of each of the model's free parameters in a design."""
        entries = self.model.layout_in(design).table.free
        return {
            entry.name: prior for entry, prior in zip(entries, priors_for(entries, self.priors), strict=True)
        }

    def prior_population(self, design: Design, people: int = 1) -> Population:
        """People drawn from the priors, new ones each time. Its `simulate` gives prior-predictive data."""
        return Population(model=self.model, people=people, parameters=self.priors_in(design), redraw=True)
