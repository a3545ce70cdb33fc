"""A model with its trials and its fits: what every check starts from."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import attrs
import pandas as pd

from racesim.contracts import Fit, SampleFit
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes import Bayes
from racesim.estimators.comparison import WithCriteria
from racesim.estimators.comparison.draws import person_by_person
from racesim.io.groups import Groups
from racesim.parameters.values import label
from racesim.report.fit_tables import FitTables

_SAMPLING = (Bayes, WithCriteria)


class Person(NamedTuple):
    """`keys` has `participant`, and the levels of any columns that were fitted apart."""

    keys: dict[str, Hashable]
    trials: pd.DataFrame
    fit: Fit

    @property
    def name(self) -> str:
        return ", ".join(map(label, self.keys.values()))


class Model(NamedTuple):
    """`populations` has a hierarchical fit's population, for each level of any split."""

    estimator: Bayes
    people: list[Person]
    populations: list[Person]

    @property
    def is_hierarchical(self) -> bool:
        return getattr(self.estimator, "whole_sample", False)


@attrs.frozen(eq=False, repr=False)
class Fitted:
    """A fit that was made by hand, in the form that the checks take in place of `fit_trials`' result.

    Fitted(estimator, trials, estimator.fit(trials))
    """

    estimator: Any
    trials: pd.DataFrame
    fit: Fit | SampleFit


def models_of(fits: Any) -> dict[str, Model]:
    """The races that have draws, from `fit_trials`' result, a `Fitted`, or a dict of either by name."""
    if isinstance(fits, FitTables):
        chosen = [name for name, estimator in fits.estimators.items() if isinstance(estimator, _SAMPLING)]
        chosen = [name for name in chosen if any(fit.draws for fit in fits.people[name])]
        groups = _groups(fits.trials, fits.split) if chosen else []
        return {
            name: Model(
                _inner(fits.estimators[name], fits.trials),
                [Person(*group, fit) for group, fit in zip(groups, fits.people[name], strict=True)],
                [
                    _population(dict(zip(fits.split, levels, strict=True)), fit)
                    for levels, fit in fits.populations.get(name, {}).items()
                ],
            )
            for name in chosen
        }
    if isinstance(fits, Fitted):
        return {type(fits.estimator).__name__: _model_of(fits)}
    if not isinstance(fits, Mapping):
        raise InputError(
            f"Give the result of fit_trials, or Fitted(estimator, trials, fit); got {type(fits).__name__}."
        )
    found: dict[str, Model] = {}
    for name, each in fits.items():
        inner = models_of(each)
        if not inner:
            raise InputError(f"{name!r} holds no race with posterior draws.")
        found |= {f"{name}: {own}" if len(inner) > 1 else str(name): model for own, model in inner.items()}
    return found


def some_models(fits: Any) -> dict[str, Model]:
    if not (models := models_of(fits)):
        raise InputError("No fit has posterior draws of a race. Fit with Bayes or HierarchicalBayes.")
    return models


def one_model(fits: Any, name: str | None) -> Model:
    models = some_models(fits)
    if name is None and len(models) > 1:
        raise InputError(f"Several models were fitted. Name one of {', '.join(models)}.")
    if name is not None and name not in models:
        raise unknown_name("model", name, models)
    return next(iter(models.values())) if name is None else models[name]


def _groups(trials: pd.DataFrame, split: list[str]) -> list[tuple[dict[str, Hashable], pd.DataFrame]]:
    groups = Groups(trials, split)
    return [(keys, groups.trials_of(at)) for at, keys in enumerate(groups.keys.to_dict("records"))]


def _model_of(fitted: Fitted) -> Model:
    if not isinstance(fitted.estimator, _SAMPLING) or not isinstance(fitted.fit, Fit | SampleFit):
        raise InputError(
            "Fitted takes a Bayes or HierarchicalBayes estimator, the trials and its fit of them."
        )
    groups = _groups(fitted.trials, [])
    if isinstance(fitted.fit, SampleFit):
        fits = [fitted.fit.people.get(keys["participant"], Fit(status="not fitted")) for keys, _ in groups]
    elif len(groups) == 1:
        fits = [fitted.fit]
    else:
        raise InputError(f"The fit is of one person, and the trials are of {len(groups)}.")
    if not any(fit.draws for fit in fits):
        raise InputError(
            "The fit has no posterior draws of these people. Fit with Bayes or HierarchicalBayes."
        )
    return Model(
        _inner(fitted.estimator, fitted.trials),
        [Person(*group, fit) for group, fit in zip(groups, fits, strict=True)],
        [_population({}, fitted.fit.population)] if isinstance(fitted.fit, SampleFit) else [],
    )


def _inner(estimator: Any, trials: pd.DataFrame) -> Bayes:
    return person_by_person(estimator.estimator if isinstance(estimator, WithCriteria) else estimator, trials)


def _population(levels: dict[str, Hashable], fit: Fit) -> Person:
    return Person({"participant": "population", **levels}, pd.DataFrame(), fit)
