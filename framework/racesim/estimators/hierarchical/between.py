"""What is known of each person besides their trials: groups and covariates."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.errors import InputError, unknown_name
from racesim.parameters.table import Entry
from racesim.parameters.values import covers, label
from racesim.trials import numeric_column

Effects = str | Sequence[str] | Mapping[str, str | Sequence[str]]
MOST_GROUPS = 20


def columns_of(effects: Effects, entry: Entry | None = None) -> list[str]:
    """The columns that act on an entry's location, or on any."""
    if isinstance(effects, Mapping):
        own = [columns for name, columns in effects.items() if entry is None or covers(name, entry.name)]
        return list(dict.fromkeys(column for columns in own for column in columns_of(columns)))
    return [effects] if isinstance(effects, str) else list(effects)


@attrs.frozen(eq=False)
class Between:
    """`levels` and `numbers` have a row for each person, and a column for each grouping and covariate."""

    levels: pd.DataFrame
    numbers: pd.DataFrame

    @classmethod
    def of(cls, people: Mapping[Hashable, pd.DataFrame], groups: Effects, covariates: Effects) -> "Between":
        levels, numbers = (_constants(people, columns_of(effects)) for effects in (groups, covariates))
        for name in levels:
            if (count := levels[name].nunique()) == 1:
                raise InputError(
                    f"Everybody's {name!r} is {levels[name].iloc[0]}, so there is only one group."
                )
            if count > MOST_GROUPS:
                raise InputError(
                    f"Column {name!r} makes {count} groups; the limit is {MOST_GROUPS}. Is it a covariate?"
                )
        for name in numbers:
            numbers[name] = numeric_column(numbers, name)
            if numbers[name].nunique() == 1:
                raise InputError(f"Everybody's {name!r} is the same, so it can have no effect.")
        return cls(levels, numbers)

    def cells(self, columns: Sequence[str]) -> dict[str, Floats]:
        """Who is in each combination of levels that anybody has, by a label such as ` | group=old`."""
        if not columns:
            return {"": np.ones(len(self.levels))}
        found = self.levels.groupby(list(columns), observed=True)
        numbers = found.ngroup().to_numpy()
        return {
            " | " + ",".join(f"{name}={label(level)}" for name, level in zip(columns, key, strict=True)): (
                numbers == number
            ).astype(float)
            for number, (key, _) in enumerate(found)
        }

    def shares(self, columns: Sequence[str]) -> dict[str, Floats]:
        """Each person's weight in the mean of everybody, and of each group."""
        cells = self.cells([])
        for column in columns:
            cells |= self.cells([column])
        return {name: members / members.sum() for name, members in cells.items()}

    def differences(self, columns: Sequence[str]) -> dict[str, tuple[str, str]]:
        """Each later group against a column's first, by a label such as ` | group=young - old`."""
        found: dict[str, tuple[str, str]] = {}
        for column in columns:
            first, *others = self.cells([column])
            found |= {f"{other} - {first.removeprefix(f' | {column}=')}": (other, first) for other in others}
        return found

    def notes(self) -> list[str]:
        return [
            f"The group {name.removeprefix(' | ')} has one person, so its location is very uncertain."
            for column in self.levels
            for name, members in self.cells([column]).items()
            if members.sum() == 1
        ]


def _constants(people: Mapping[Hashable, pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in names:
        found = []
        for participant, trials in people.items():
            if name not in trials:
                raise unknown_name("column", name, trials.columns, "groups or covariates")
            found.append(own := trials[name].dropna().drop_duplicates())
            if len(own) != 1:
                raise InputError(
                    f"Column {name!r} must have one value a person; participant {participant} has {len(own)}."
                )
        columns[name] = pd.concat(found, ignore_index=True)
    return pd.DataFrame(columns, index=range(len(people)))
