"""Everybody's trials as the arrays that the hierarchical model reads."""

from collections.abc import Hashable, Sequence

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.estimators.hmm.observations import Category, Observations, finite_column

MOST_SLOPES = 20


@attrs.frozen
class Sample:
    """`rows` has each participant's stretch of the observations.

    `design` has a 1 and the standardised covariates for each trial, and `covariates` their SDs by name.
    """

    participants: list[Hashable]
    rows: list[slice]
    observations: Observations
    design: Floats
    covariates: dict[str, float]
    items: Category | None

    @property
    def in_logs(self) -> bool:
        """People and items stretch RTs, and shift any other response."""
        return self.observations.name == "rt"


def read_design(data: pd.DataFrame, names: Sequence[str]) -> tuple[Floats, dict[str, float]]:
    """A column of text gives a 0/1 covariate for each level but the first."""
    columns: dict[str, Floats] = {}
    for name in names:
        column = data[name]
        if column.isna().any():
            raise InputError(
                f"The covariate {name!r} is empty in row {column.isna().to_numpy().argmax() + 1}."
            )
        if pd.to_numeric(pd.Series(column.unique()).astype(object), errors="coerce").notna().any():
            columns[name] = finite_column(data, name)
        else:
            codes, levels = pd.factorize(column, sort=True)
            for code, level in enumerate(levels[1 : MOST_SLOPES + 2], start=1):
                columns[f"{name}.{level}"] = (codes == code) * 1.0
        if len(columns) > MOST_SLOPES:
            raise InputError(f"With {name!r} the covariates have more than the {MOST_SLOPES} slopes allowed.")
    varying = {name: values for name, values in columns.items() if len(values) and np.ptp(values) > 0}
    design = np.column_stack([np.ones(len(data)), *((x - x.mean()) / x.std() for x in varying.values())])
    return design, {name: float(values.std()) for name, values in varying.items()}


def read_items(column: pd.Series) -> Category | None:
    codes, levels = pd.factorize(column)
    return (
        Category(str(column.name), codes.astype(np.int64), tuple(levels.tolist()))
        if len(levels) > 1
        else None
    )
