"""Putting fitted states in order, and describing them."""

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.contracts import Estimate
from racesim.estimators.hmm.observations import Observations, without_outliers


def fastest_first(observations: Observations, posterior: Floats) -> Integers:
    """The states by their mean response. Outliers are moved in first, so that none can swap the labels."""
    return np.argsort(_means(without_outliers(observations.observed), posterior[observations.present]))


def describe_states(observations: Observations, posterior: Floats) -> dict[str, Floats]:
    """Each state's share of the trials, and its responses, each trial weighted by its probability."""
    values, weights = observations.observed, posterior[observations.present]
    mean = _means(values, weights)
    variance = ((values[:, None] - mean) ** 2 * weights).sum(axis=0) / weights.sum(axis=0)
    name = observations.name
    described = {"share": posterior.mean(axis=0), f"{name}.mean": mean, f"{name}.sd": np.sqrt(variance)}
    for category in observations.categories:
        seen = category.codes >= 0
        codes, weights = category.codes[seen], posterior[seen]
        if set(category.levels) <= {0, 1}:
            described[category.name] = _means(np.array(category.levels, dtype=float)[codes], weights)
        else:
            for code, level in enumerate(category.levels):
                described[f"{category.name}.{level}"] = _means((codes == code).astype(float), weights)
    return described


def state_estimates(described: dict[str, Floats], transitions: Floats) -> dict[str, Estimate]:
    """The targets of each state, such as `stay[state=1]` and `transition[from=1,to=2]`."""
    estimates = {
        f"{name}[state={state}]": Estimate(value)
        for name, values in {**described, "stay": transitions.diagonal()}.items()
        for state, value in enumerate(values.tolist(), start=1)
    }
    for (i, j), value in np.ndenumerate(transitions):
        if i != j:
            estimates[f"transition[from={i + 1},to={j + 1}]"] = Estimate(float(value))
    return estimates


def unvisited(path: Integers, states: int) -> list[str]:
    visits = np.bincount(path, minlength=states + 1)[1:]
    return [
        f"no trial is assigned to state {state + 1}: the data support fewer states"
        for state in np.flatnonzero(visits == 0)
    ]


def _means(values: Floats, weights: Floats) -> Floats:
    return values @ weights / weights.sum(axis=0)
