"""Fitted participants as a population to simulate, with their estimates for truths."""

from typing import Any

import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.design import Design
from racesim.errors import InputError
from racesim.models import Choice, MarkovSwitching, Population, Race
from racesim.parameters import with_changes
from racesim.report.fit_tables import FitTables
from racesim.runners import ShiftedWald

FEWEST_TRIALS_A_STATE = 10


def fitted_race(estimator: Any) -> Race | None:
    model = getattr(estimator, "model", None)
    return model if isinstance(model, Race) else None


def fitted_population(fits: FitTables, name: str, design: Design) -> Population:
    """The participants whose fit is usable and has all the model's parameters."""
    if fits.split:
        raise InputError(
            "A population needs one fit for each participant. Use `by` in the model, not a split."
        )
    rows = fits.named_estimates
    rows = rows[(rows["estimator"] == name) & (rows["status"] == OK) & rows["participant"].notna()]
    estimates = rows.pivot(index="participant", columns="target", values="estimate")
    estimates = estimates.reindex(fits.groups["participant"].tolist()).dropna(how="all")
    race = fitted_race(fits.estimators[name])
    if estimates.empty:
        raise InputError(f"No fit of {name} is usable, so there are no truths to simulate from.")
    if race is None:
        return _switching(fits, name, estimates)
    free = [entry.name for entry in race.laid_out(design).table.entries if entry.free]
    table = estimates.reindex(columns=free)
    if table.dropna().empty:
        raise InputError(
            f"Nobody's fit has all of the design's parameters, such as {table.isna().sum().idxmax()}."
        )
    table = table.dropna().rename_axis(columns=None)
    return Population(model=with_changes(race, table.mean().to_dict()), table=table.reset_index())


def _switching(fits: FitTables, name: str, estimates: pd.DataFrame) -> Population:
    """Those with the commonest number of states. Each state is a shifted Wald with its trials' moments."""
    count = int(estimates["states"].mode().iloc[0])
    numbers = range(1, count + 1)
    column = fits.state_columns[name]
    trials = fits.trials if "participant" in fits.trials else fits.trials.assign(participant=1)
    people, matrices = {}, []
    for person, own in trials.dropna(subset="rt").groupby("participant", observed=True, sort=False):
        states = [own[own[column] == state] for state in numbers]
        if estimates["states"].get(person) != count or min(map(len, states)) < FEWEST_TRIALS_A_STATE:
            continue
        people[person] = {
            f"states.state{state}.{parameter}": value
            for state, its in zip(numbers, states, strict=True)
            for parameter, value in _moments(its).items()
        }
        fitted = estimates.loc[person]
        leaving = np.array(
            [[fitted.get(f"transition[from={a},to={b}]", 0.0) for b in numbers] for a in numbers]
        )
        matrices.append((leaving + np.diag(np.maximum(1 - leaving.sum(axis=1), 0))).tolist())
    if not people:
        raise InputError(
            f"Nobody has {count} states of {FEWEST_TRIALS_A_STATE} trials or more to simulate from."
        )
    placeholder = Choice(rt=ShiftedWald(mean=1.0, sd=0.1, skew=1.0), accuracy=1.0)
    model = MarkovSwitching(
        states={f"state{state}": placeholder for state in numbers}, transitions=matrices[0]
    )
    table = pd.DataFrame.from_dict(people, orient="index").reset_index(names="participant")
    return Population(model=model, table=table, parameters={"transitions": matrices})


def _moments(trials: pd.DataFrame) -> dict[str, float]:
    # One wild RT would otherwise set the SD and the skew.
    rt = trials["rt"].clip(upper=trials["rt"].quantile(0.99, interpolation="lower"))
    sd = max(rt.std(), 0.001)
    accuracy = trials["correct"].mean() if "correct" in trials and trials["correct"].count() else 1.0
    # A lower skew than this would allow negative times.
    return {
        "rt.mean": rt.mean(),
        "rt.sd": sd,
        "rt.skew": max(rt.skew(), 3 * sd / rt.mean()),
        "accuracy": accuracy,
    }


def can_simulate(estimator: Any) -> bool:
    """Whether an estimator fits a race, or hidden states of response times."""
    return fitted_race(estimator) is not None or (
        hasattr(estimator, "states") and getattr(estimator, "response", "") == "rt"
    )


def no_model(name: str, advice: str = "") -> InputError:
    return InputError(
        f"{name} fits no model to simulate from. Fit rdex, beests, an HMM or your own rs.Bayes.{advice}"
    )
