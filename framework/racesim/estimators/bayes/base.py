"""What the estimators that fit a race by its likelihood have in common."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Estimate, Simulation
from racesim.design import Design
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.modes import listed
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.bayes.priors import check_names, priors_for
from racesim.inference import Prior
from racesim.models import Choice, Population, Race
from racesim.models.race.likelihood import Likelihood
from racesim.models.race.likelihood.bound import KINDS
from racesim.parameters import NON_NEGATIVE, POSITIVE, model
from racesim.parameters.values import closest_cover, split_name
from racesim.runners import Runner

NO_ESTIMATE = Estimate(math.nan)


def _as_race(given: Any) -> Race:
    """A bare go side is a race without a stop runner, and a population stands for its model."""
    given = given.model if isinstance(given, Population) else given
    if not isinstance(given, Race | Choice | Runner):
        raise InputError(f"The model to fit must be a Race, a DDM or a Choice; got {given!r}.")
    return given if isinstance(given, Race) else Race(go=given)


class _Named(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise unknown_name("parameter", name, self, "derived")


@model
class RaceEstimator:
    """The options that `Bayes`, `PosteriorMode` and `MaximumLikelihood` share. See `Bayes`."""

    model: Race = attrs.field(converter=_as_race, kw_only=False)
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
        extra: dict[str, tuple[str, ...]] = {"anticipation": ()} if self.likelihood == "robust" else {}
        check_names(self.priors, self.model.free_families | extra)

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if data like these can never be fitted."""
        posterior = self.posterior(data)
        if posterior.unused_priors:
            raise unknown_name("parameter", posterior.unused_priors[0], posterior.names, "priors")
        self.quantities(posterior, np.zeros((1, posterior.density.size)))

    def bound_likelihood(self, data: pd.DataFrame) -> Likelihood:
        """The likelihood of one person's trials, with this estimator's options."""
        if "participant" in data and (people := data["participant"].nunique()) > 1:
            raise InputError(
                f"{type(self).__name__} fits one person, and the data have {people}. Use fit_trials."
            )
        bound = Likelihood.of(self.model, data, kind=self.likelihood, cut_offs=(self.min_rt, self.max_rt))
        if self.model.departures:
            bound.notes.append(f"The fit leaves out the model's {' and '.join(self.model.departures)}.")
        return bound

    def posterior(self, data: pd.DataFrame) -> Posterior:
        """One person's posterior, as a log density."""
        return Posterior(self.bound_likelihood(data), self.priors)

    def quantities(self, posterior: Posterior, points: Floats) -> dict[str, Floats]:
        """The free parameters at some points, and all that is derived from them."""
        named = posterior.named(posterior.values(points))
        entries = posterior.likelihood.layout.table.entries
        known = {
            entry.name: entry.value for entry in entries if not entry.free and not entry.declaration.constant
        }
        own = self.derived_truths(known | named)
        return named | {name: np.broadcast_to(value, points.shape[:-1]) for name, value in own.items()}

    def derived_truths(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The user's own quantities at some values of the parameters."""
        return {name: function(_Named(values)) for name, function in self.derived.items()}

    def data_truths(self, simulation: Simulation) -> dict[str, float]:
        """The true values under this model's own names and, if it has them all, the log-likelihood there."""
        likelihood, truth = self.bound_likelihood(simulation.trials), simulation.truth.values
        entries = likelihood.layout.table.entries
        sources = {
            e.name: e.name if e.name in truth else closest_cover(truth, e.name) for e in entries if e.free
        }
        found = {name: truth[source] for name, source in sources.items() if source is not None}
        values = [
            ({"anticipation": 0.0} | found).get(e.name, math.nan) if e.free else e.value for e in entries
        ]
        return (
            found if np.isnan(values).any() else found | {"log_likelihood": likelihood(np.array(values))[0]}
        )

    def priors_in(self, design: Design) -> dict[str, Prior]:
        """The prior of each of the model's free parameters in a design."""
        entries = [entry for entry in self.model.laid_out(design).table.entries if entry.free]
        return {
            entry.name: prior for entry, prior in zip(entries, priors_for(entries, self.priors), strict=True)
        }

    def prior_population(self, design: Design, people: int = 1) -> Population:
        """People drawn from the priors, new ones each time. Its `simulate` gives prior-predictive data."""
        return Population(model=self.model, people=people, parameters=self.priors_in(design), redraw=True)


def beyond_the_data(posterior: Posterior, names: list[str]) -> tuple[list[str], list[str]]:
    """The targets on which the data say nothing, which get no estimate, and why."""
    trials = posterior.likelihood.trials
    if not (trials.winners > 0).any():
        return names, ["no responses"]
    if np.nanmin(trials.rt) == np.nanmax(trials.rt):
        return names, ["no variation in the RTs"]
    if not (unknown := posterior.uninformed()):
        return [], []
    stop_cells = [split_name(name)[1].items() for name in unknown if name.startswith("stop.")]
    derived = [
        name
        for name in names
        if name.startswith("ssrt") and any(cell <= split_name(name)[1].items() for cell in stop_cells)
    ]
    cause = (
        "There are no stop trials" if np.isinf(trials.ssd).all() else "Some cells have no trials that tell"
    )
    return unknown + derived, [f"{cause}, so there is no estimate of {listed(unknown)}."]


def likelihood_notes(posterior: Posterior, values: Floats) -> list[str]:
    """What was done to the data, and how many responses are probably anticipations at `values`."""
    likelihood, notes = posterior.likelihood, list(posterior.likelihood.notes)
    if "anticipation" in posterior.names:
        at, every = posterior.free[posterior.names.index("anticipation")], posterior.with_known(values)
        mixed, rate, every[at] = likelihood.pointwise(every), every[at], 0.0
        is_guess = (likelihood.pointwise(every) + np.log1p(-rate) - mixed < np.log(0.5)) & (
            likelihood.trials.winners > 0
        )
        if guesses := np.count_nonzero(is_guess):
            slowest = likelihood.trials.rt[is_guess].max()
            notes.append(f"Responses treated as anticipations: {guesses}, with RTs up to {slowest:.3f} s.")
    return notes
