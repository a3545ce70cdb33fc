"""Known conditions as true states."""

import pandas as pd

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
    return trials[column].map(numbers).astype(float).astype("Int64"), {
        number: str(label) for label, number in numbers.items()
    }
