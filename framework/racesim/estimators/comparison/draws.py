"""A fit's named draws, back in the order in which its likelihood takes them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Fit, fits_whole_sample
from racesim.errors import InputError
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.bayes.sampled import Bayes
from racesim.models import Race
from racesim.parameters import with_changes


def person_by_person(estimator: Bayes, trials: pd.DataFrame) -> Bayes:
    """The estimator whose `posterior` of one person has the responses that its fit of `trials` had.

    A hierarchy gives everybody the same responses, also those whose own trials would not show them all.
    """
    race = estimator.model
    if not fits_whole_sample(estimator) or not isinstance(race, Race) or isinstance(race.go, Mapping):
        return estimator
    return with_changes(estimator, {"model.responses": race.observe(trials).responses})


def free_draws(posterior: Posterior, fit: Fit, rng: np.random.Generator) -> Floats:
    """The free parameters, as chains by draws by parameters.

    Without stop trials a fit has no draws of stopping. Its posterior is then its prior, which stands in.
    """
    if not fit.draws:
        raise InputError(f"The fit has no posterior draws; its status is {fit.status!r}.")
    shape = np.shape(next(iter(fit.draws.values())))
    never_stops = not posterior.likelihood.stops.any()
    columns = []
    for entry, prior in zip(posterior.entries, posterior.priors, strict=True):
        name = entry.name
        if name in fit.draws:
            columns.append(fit.draws[name])
        elif never_stops and entry.stopping:
            columns.append(prior.rvs(shape, rng))
        else:
            raise InputError(f"The fit has no draws of {name}: it is of another model, or of other trials.")
    return np.stack(columns, axis=-1)


def thinned(draws: Floats, most: int) -> Floats:
    """About `most` draws at the most, evenly spaced along each chain."""
    chains, length = draws.shape[:2]
    kept = min(length, max(8, most // chains))
    return draws[:, np.arange(kept) * length // kept]
