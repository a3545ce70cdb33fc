"""Picking out the fits that the checks can work on: those with posterior draws."""

from collections.abc import Mapping
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes import Bayes
from racesim.estimators.comparison import WithCriteria
from racesim.estimators.comparison.draws import person_by_person
from racesim.fitted import Fitted


def sampled_fits(fits: Any) -> dict[str, Fitted]:
    """By name, from `fit_trials`' result, a `Fitted`, or a dict of either. It may be empty."""
    if isinstance(fits, Fitted):
        fits = {type(fits.estimator).__name__: fits}
    if not isinstance(fits, Mapping):
        raise InputError(
            f"Give the result of fit_trials, or Fitted(estimator, trials, fit); got {type(fits).__name__}."
        )
    found: dict[str, Fitted] = {}
    for name, each in fits.items():
        inner = _with_draws(each) if isinstance(each, Fitted) else sampled_fits(each)
        if not inner and isinstance(fits, dict):  # What the user picked out is never skipped.
            raise InputError(f"{name!r} has no posterior draws. Fit with Bayes or HierarchicalBayes.")
        found |= {f"{name}: {own}" if len(inner) > 1 else str(name): fitted for own, fitted in inner.items()}
    return found


def _with_draws(fitted: Fitted) -> dict[str, Fitted]:
    estimator = fitted.estimator.estimator if isinstance(fitted.estimator, WithCriteria) else fitted.estimator
    if not isinstance(estimator, Bayes) or not any(person.fit.draws for person in fitted.people):
        return {}
    estimator = person_by_person(estimator, fitted.trials)
    return {"": fitted if estimator is fitted.estimator else attrs.evolve(fitted, estimator=estimator)}


def some_models(fits: Any) -> dict[str, Fitted]:
    if not (models := sampled_fits(fits)):
        raise InputError("No fit has posterior draws of a race. Fit with Bayes or HierarchicalBayes.")
    return models


def one_model(fits: Any, name: str | None) -> Fitted:
    models = some_models(fits)
    if name is None and len(models) > 1:
        raise InputError(f"Several models were fitted. Name one of {', '.join(models)}.")
    if name is not None and name not in models:
        raise unknown_name("model", name, models)
    return next(iter(models.values())) if name is None else models[name]
