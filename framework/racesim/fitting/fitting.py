"""Real trials through one or more estimators."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from racesim.contracts import OK, ChoosesStates, Estimate, Fit, offers
from racesim.errors import InputError, whole_number
from racesim.execution.adapters import as_estimator, estimator_name
from racesim.execution.isolation import time_limits
from racesim.execution.workers import worker_count
from racesim.fitting.builtin import named_estimators
from racesim.fitting.fits import Fits
from racesim.fitting.people import GroupFitter, Resources
from racesim.io.groups import Groups, factor_columns
from racesim.metrics.states import true_states
from racesim.parameters import with_changes
from racesim.trials import response_times, seconds_column

# The columns of the estimates, the summary and the scores of states, beside which a split's columns stand.
OWN_COLUMNS = (
    *("estimator", "target", "estimate", "lower", "upper", "sd", "ess", "rhat", "status", "notes"),
    *("n", "without", "mean", "median", "min", "max", "chance", "true_state"),
)
NO_ESTIMATE = {None: Estimate(nan)}


def fit_trials(
    trials: pd.DataFrame,
    estimators: Any,
    *,
    split: str | Iterable[str] | None = None,
    truth: str | None = None,
    seed: int = 1,
    time_limit: float | Mapping[str, float] | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Fits:
    """Fit each participant's trials, or all at once if the estimator works on a whole sample.

    trials: a trial table, as `read_trials` gives it.
    estimators: an estimator, a function, a name such as "ssrt-integration", or a dict of several.
    split: columns whose levels are fitted apart.
    truth: the column that holds each trial's known state. No estimator sees it.
    seed: a participant's fit follows from it, their name and their trials alone.
    time_limit: seconds for one fit, for all estimators or by name.
    workers: processes; all cores unless given.
    executor: a Dask `Client` or a `concurrent.futures.Executor` to run on instead.
    """
    seed = whole_number("seed", seed, 0, 2**128)
    worker_count(workers)
    groups = Groups(trials, split)
    for name in set(groups.split) & set(OWN_COLUMNS):
        raise InputError(
            f"Cannot split by {name!r}: the results have a column of that name. Rename it in the data."
        )
    earlier = trials.filter(regex=r"^(fitted_state|p_state_\d+)(\[|$)").columns
    table = trials.drop(columns=earlier).reset_index(drop=True)
    table.attrs = {}
    for name, check in [("rt", response_times), ("ssd", lambda data: seconds_column(data, "ssd"))]:
        if name in table:
            check(table)
    states: dict[int, str] = {}
    if truth is not None:
        (truth,) = factor_columns(table, truth)
        if truth in ("participant", "rt", *groups.split):
            raise InputError(f"Column {truth!r} cannot hold the true states: the fits need it.")
        table["true_state"], states = true_states(table, truth)
        groups.table = groups.table.drop(columns=truth)
    chosen = _by_name(estimators)
    limits = time_limits(time_limit, chosen)
    fitters = {name: as_estimator(given, name, limits.get(name)) for name, given in chosen.items()}
    for fitter in list(fitters.values()):
        if states and offers(fitter.given, ChoosesStates) and np.size(fitter.given.states) > 1:
            name = f"{fitter.name} with {len(states)} states"
            fitters[name] = as_estimator(
                with_changes(fitter.given, {"states": len(states)}), name, fitter.time_limit
            )
    checked = {name: GroupFitter(fitter, groups, seed) for name, fitter in fitters.items()}

    resources = Resources(workers, executor, progress, code=object())
    people, populations, estimates = {}, {}, []
    for name, fitter in fitters.items():
        if fitter.whole_sample:
            people[name], populations[name] = checked[name].fit_samples(resources)
        else:
            people[name] = checked[name].fit_people(resources)
        if name in chosen:
            estimates.append(_estimates(groups, name, people[name], populations.get(name, {})))
        tag = "" if len(chosen) == 1 and name in chosen else f"[{name}]"
        table = table.assign(**_state_columns(groups, people[name], tag))
    if truth and all(fit.states is None and fit.status == OK for fits in people.values() for fit in fits):
        logging.getLogger(__name__).warning("The fits have no states to score against %r.", truth)
    return Fits(
        trials=table,
        estimates=_in_file_order(pd.concat(estimates, ignore_index=True), groups, len(chosen)),
        groups=groups.keys,
        estimators=chosen,
        people=people,
        populations=populations,
        truth=truth,
        true_states=states,
        seed=seed,
        reading=trials.attrs.get("reading", ""),
    )


def _by_name(estimators: Any) -> dict[str, Any]:
    if not isinstance(estimators, Mapping):
        several = estimators if isinstance(estimators, list | tuple) else [estimators]
        names = [e if isinstance(e, str) else estimator_name(e) for e in several]
        if len(set(names)) < len(names):
            raise InputError("Two estimators have the same name. Give a dict of names and estimators.")
        estimators = dict(zip(names, several, strict=True))
    if not estimators:
        raise InputError("No estimator was given.")
    return {
        str(name): named_estimators([given], {}).popitem()[1] if isinstance(given, str) else given
        for name, given in estimators.items()
    }


def _estimates(
    groups: Groups, name: str, people: Sequence[Fit], populations: Mapping[tuple, Fit]
) -> pd.DataFrame:
    fits = [*people, *populations.values()]
    keys = groups.keys
    if populations:
        levels = pd.DataFrame(list(populations), columns=groups.split)
        keys = pd.concat([keys.astype({"participant": object}), levels], ignore_index=True)
    rows = [
        (number, target, *estimate, fit.status, "; ".join(note.removesuffix(".") for note in fit.notes))
        for number, fit in enumerate(fits)
        for target, estimate in (
            fit.estimates or (NO_ESTIMATE if fit.status != OK or not populations else {})
        ).items()
    ]
    found = pd.DataFrame(
        rows, columns=["group", "target", "estimate", *Estimate._fields[1:], "status", "notes"]
    )
    found.loc[found["estimate"].isna() & found["target"].notna() & (found["status"] == OK), "status"] = (
        "no estimate"
    )
    return keys.take(found.pop("group")).reset_index(drop=True).assign(estimator=name, **found)


def _in_file_order(estimates: pd.DataFrame, groups: Groups, estimators: int) -> pd.DataFrame:
    sampled = ["sd", "ess", "rhat"] if estimates[["sd", "ess", "rhat"]].notna().any(axis=None) else []
    keys = [*groups.keys, *(["estimator"] if estimators > 1 else [])]
    return estimates[[*keys, "target", "estimate", "lower", "upper", "status", "notes", *sampled]]


def _state_columns(groups: Groups, fits: Sequence[Fit], tag: str) -> dict[str, Any]:
    """Each trial's fitted state and the states' probabilities, in the order in which the trials came."""
    if all(fit.states is None for fit in fits):
        return {}
    most = max(
        (fit.state_probabilities.shape[1] for fit in fits if fit.state_probabilities is not None), default=0
    )
    states, probabilities = np.zeros(len(groups.rows), dtype=np.int64), np.full((len(groups.rows), most), nan)
    for span, fit in zip(groups.spans(), fits, strict=True):
        if fit.states is not None:
            states[groups.rows[span]] = fit.states
        if fit.state_probabilities is not None:
            probabilities[groups.rows[span], : fit.state_probabilities.shape[1]] = fit.state_probabilities
    return {
        f"fitted_state{tag}": pd.arrays.IntegerArray(states, mask=states <= 0),
        **{f"p_state_{state + 1}{tag}": probabilities[:, state] for state in range(most)},
    }
