"""What a hierarchy's partial pooling does to each person's estimates."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.contracts import Fit, fits_whole_sample
from racesim.diagnostics.sampled_fits import one_model
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes import PosteriorMode
from racesim.execution.streams import stream
from racesim.fitted import Fitted
from racesim.parameters import with_changes

if TYPE_CHECKING:
    pass

_SHARED_OPTIONS = ("model", "likelihood", "min_rt", "max_rt", "derived")


def shrinkage(fits: Any, model: str | None = None, *, individual: Any = None, seed: int = 1) -> pd.DataFrame:
    """Each participant's `hierarchical` and `individual` estimate of each target, with their 95% intervals.

    fits: the result of `fit_trials`, or `Fitted(estimator, trials, fit)`.
    model: which estimator's fits, if there are several.
    individual: the result of fitting the same people one by one. Without it, their posterior modes under
        the default priors are found. `status` is that of the individual fit.
    """
    hierarchy = one_model(fits, model)
    if not fits_whole_sample(hierarchy.estimator):
        raise InputError("Shrinkage needs a hierarchical fit.")
    people = [person for person in hierarchy.people if person.fit.draws]
    if individual is None:
        mode = PosteriorMode(**{name: getattr(hierarchy.estimator, name) for name in _SHARED_OPTIONS})
        alone = {who.name: _attempt(mode, who.trials, stream(f"mode {seed} {who.name}")) for who in people}
    elif fits_whole_sample((individual := one_model(individual, None)).estimator):
        raise InputError("`individual` must hold fits that were made person by person.")
    else:
        alone = {person.name: person.fit for person in individual.people}
    rows = []
    for person in people:
        if person.name not in alone:
            raise unknown_name("participant", person.name, alone, "the individual fits")
        own = alone[person.name]
        for target, together in person.fit.estimates.items():
            apart = own.estimates.get(target, [np.nan] * 3)
            rows.append([*person.keys.values(), target, *together[:3], *apart[:3], own.status])
    kinds = [f"{kind}{part}" for kind in ("hierarchical", "individual") for part in ("", "_lower", "_upper")]
    return pd.DataFrame(rows, columns=[*people[0].keys, "target", *kinds, "status"])


def is_same_model(first: Fitted, second: Fitted) -> bool:
    one, other = (with_changes(own.estimator, {"model.responses": None}) for own in (first, second))
    return all(getattr(one, name) == getattr(other, name) for name in _SHARED_OPTIONS)


def _attempt(estimator: PosteriorMode, trials: pd.DataFrame, rng: np.random.Generator) -> Fit:
    try:
        return estimator.fit(trials, rng)
    except InputError as error:
        return Fit(status=f"error: {error}")


def shrinkage_summary(table: pd.DataFrame) -> pd.DataFrame:
    """For each target: the SD of the estimates over people and their median interval width, both ways."""
    known = table.dropna(subset=["hierarchical", "individual"])
    columns = {"n": known.groupby("target", sort=False).size()}
    for kind in ("individual", "hierarchical"):
        columns[f"sd {kind}"] = known[kind].groupby(known["target"], sort=False).std()
    for kind in ("individual", "hierarchical"):
        widths = known[f"{kind}_upper"] - known[f"{kind}_lower"]
        columns[f"width {kind}"] = widths.groupby(known["target"], sort=False).median()
    return pd.DataFrame(columns).reset_index()
