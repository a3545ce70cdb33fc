"""Fitted participants as a population to simulate, with their estimates for truths."""

from typing import Any

import numpy as np
import pandas as pd

from racesim.contracts import OK, FitsModel
from racesim.design import Design
from racesim.errors import InputError
from racesim.estimators.hmm.decoding import ReadsResponses
from racesim.fitted import Fitted
from racesim.models import Choice, MarkovSwitching, Population, Race
from racesim.models.switching.base import Switching
from racesim.parameters import with_changes
from racesim.runners import ShiftedWald

FEWEST_TRIALS_A_STATE = 10


def fitted_race(estimator: Any) -> Race | Switching | None:
    model = estimator.model if isinstance(estimator, FitsModel) else None
    return model if isinstance(model, Race | Switching) else None


def fitted_population(fitted: Fitted, name: str, design: Design) -> Population:
    """The participants whose fit is usable and has all the model's parameters."""
    if fitted.split:
        raise InputError("A population needs one fit a participant. Use `by` in the model, not a split.")
    usable = {person.keys["participant"]: person for person in fitted.people if person.fit.status == OK}
    if not usable:
        raise InputError(f"No fit of {name} is usable, so there are no truths to simulate from.")
    estimates = pd.DataFrame({who: person.fit.table()["estimate"] for who, person in usable.items()}).T
    race = fitted_race(fitted.estimator)
    if race is None:
        return _switching(usable, estimates)
    table = estimates.reindex(columns=[entry.name for entry in race.entries(design) if entry.free])
    if table.dropna().empty:
        raise InputError(f"Nobody's fit has all the design's parameters, such as {table.count().idxmin()}.")
    table = table.dropna().rename_axis(index="participant", columns=None)
    return Population(model=with_changes(race, table.mean().to_dict()), table=table.reset_index())


def _switching(usable: dict[Any, Fitted], estimates: pd.DataFrame) -> Population:
    """Those with the commonest number of states. Each state is a shifted Wald with its trials' moments."""
    count = int(estimates["states"].mode().iloc[0])
    numbers = range(1, count + 1)
    people = {}
    matrices = []
    for person, own in usable.items():
        states = [own.trials[own.fit.states == state].dropna(subset="rt") for state in numbers]
        if estimates["states"].get(person) != count or min(map(len, states)) < FEWEST_TRIALS_A_STATE:
            continue
        people[person] = {
            f"states.state{state}.{parameter}": value
            for state, its in zip(numbers, states, strict=True)
            for parameter, value in _moments(its).items()
        }
        names = [f"transition[from={source},to={target}]" for source in numbers for target in numbers]
        leaving = estimates.loc[person].reindex(names, fill_value=0.0).to_numpy().reshape(count, count)
        matrices.append((leaving + np.diag(np.maximum(1 - leaving.sum(axis=1), 0))).tolist())
    if not people:
        raise InputError(f"Nobody has {count} states of at least {FEWEST_TRIALS_A_STATE} trials to simulate.")
    placeholder = Choice(rt=ShiftedWald(mean=1.0, sd=0.1, skew=1.0), accuracy=1.0)
    choices = {f"state{state}": placeholder for state in numbers}
    model = MarkovSwitching(states=choices, transitions=matrices[0])
    table = pd.DataFrame.from_dict(people, orient="index").reset_index(names="participant")
    return Population(model=model, table=table, parameters={"transitions": matrices})


def _moments(trials: pd.DataFrame) -> dict[str, float]:
    # One wild RT would otherwise set the SD and the skew.
    rt = trials["rt"].clip(upper=trials["rt"].quantile(0.99, interpolation="lower"))
    sd = max(rt.std(), 0.001)
    accuracy = trials["correct"].mean() if "correct" in trials and trials["correct"].count() else 1.0
    skew = max(rt.skew(), 3 * sd / rt.mean())  # A lower one would allow negative times.
    return {"rt.mean": rt.mean(), "rt.sd": sd, "rt.skew": skew, "accuracy": accuracy}


def can_simulate(estimator: Any) -> bool:
    """Whether an estimator fits a race, a switching model, or hidden states of response times."""
    fits_states = isinstance(estimator, ReadsResponses) and estimator.response == "rt"
    return fits_states or fitted_race(estimator) is not None


def no_model(name: str, advice: str = "") -> InputError:
    return InputError(
        f"{name} fits no model to simulate from. Fit rdex, beests, an HMM or your own rs.Bayes.{advice}"
    )
