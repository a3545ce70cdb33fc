"""Fitted states against the true ones."""

import numpy as np
import pandas as pd

from racesim.arrays import Integers
from racesim.contracts import Estimate
from racesim.errors import InputError
from racesim.trials import require_columns

MOST_STATES = 20


def true_states(trials: pd.DataFrame, column: str) -> tuple[pd.Series, dict[int, str]]:
    """Each trial's state, and each state's label. As with fitted states, 1 is the fastest."""
    require_columns(trials, ["rt"], "Scoring states")
    typical = trials["rt"].groupby(trials[column], observed=True).median().sort_values(kind="stable")
    if not 2 <= len(typical) <= MOST_STATES:
        raise InputError(
            f"Column {column!r} has {len(typical)} values. True states need from 2 to {MOST_STATES}."
        )
    numbers = {label: number for number, label in enumerate(typical.index, start=1)}
    states = trials[column].map(numbers).astype(float).astype("Int64")
    return states, {number: str(label) for label, number in numbers.items()}


def state_score(fitted: Integers, true: Integers) -> Estimate:
    """The row of the target `state`: the share of trials given their true state, with chance as `lower`."""
    return Estimate(float(np.mean(fitted == true)), lower=np.bincount(true).max() / len(true))
