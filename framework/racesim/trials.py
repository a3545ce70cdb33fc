"""The trial table: its columns, and the checks that every estimator makes on it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.errors import InputError

LEADING_COLUMNS = ("participant", "block", "trial")
TRAILING_COLUMNS = ("stimulus", "response", "correct", "rt", "ssd", "deadline")
COLUMNS = LEADING_COLUMNS + TRAILING_COLUMNS

# Nobody's typical RT is under 50 ms, and no speeded task's is over 50 s.
LONGEST_TYPICAL_SECONDS = 50.0


def require_columns(data: pd.DataFrame, names: Iterable[str], needed_by: str) -> None:
    """Raise `InputError` unless `data` has all these columns. `needed_by` names who asks."""
    for name in names:
        if name not in data.columns:
            present = ", ".join(map(str, data.columns))
            raise InputError(f"{needed_by} needs the column {name!r}. The data have: {present}.")


def numeric_column(data: pd.DataFrame, name: str) -> Floats:
    """A column as floats, NaN where missing. It may share the table's memory: do not write to it."""
    column = data[name]
    if column.dtype == np.float64:
        return column.to_numpy()
    numbers = pd.to_numeric(column.astype(object) if column.dtype == "category" else column, errors="coerce")
    unreadable = numbers.isna() & column.notna()
    if unreadable.any():
        row = int(unreadable.to_numpy().argmax())
        raise InputError(
            f"Column {name!r} must hold numbers, but its row {row + 1} has {column.iloc[row]!r}."
        )
    return numbers.to_numpy(dtype=np.float64, na_value=np.nan)


def seconds_column(data: pd.DataFrame, name: str) -> Floats:
    """`numeric_column` for times, which refuses what is plainly in milliseconds, or infinite."""
    times = numeric_column(data, name)
    if not (
        np.count_nonzero(times > LONGEST_TYPICAL_SECONDS)
        or np.count_nonzero(times < -LONGEST_TYPICAL_SECONDS)
    ):
        return times
    sizes = np.abs(times)
    if np.isinf(sizes).any():
        raise InputError(f"Column {name!r} holds Inf. Leave it empty (NaN) where there is no such time.")
    if 2 * np.count_nonzero(sizes > LONGEST_TYPICAL_SECONDS) > np.count_nonzero(sizes > 0):
        raise InputError(
            f"Column {name!r} is in milliseconds (its median is {np.median(times[sizes > 0]):g}), and "
            "racesim works in seconds. Divide it by 1000, or read the file with rs.read_trials."
        )
    return times


def response_times(data: pd.DataFrame) -> Floats:
    """The column `rt` in seconds, NaN where there was no response. Refuses codes such as 0 or -999."""
    rt = seconds_column(data, "rt")
    if np.count_nonzero(rt <= 0):
        raise InputError(
            f"Column 'rt' holds {rt[rt <= 0][0]:g}, which is no response time. Leave it empty (NaN) where "
            "there was no response, or read the file with rs.read_trials."
        )
    return rt
