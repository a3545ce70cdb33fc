"""One session's trials as they are planned, before anybody responds."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats, Integers


@attrs.frozen(kw_only=True, eq=False)
class Schedule:
    """For each trial: its block, the position of each factor's level, covariates, and whether to stop."""

    block: Integers
    levels: Mapping[str, Sequence[Any]]
    codes: Mapping[str, Integers]
    covariates: Mapping[str, Floats]
    is_stop: Booleans

    def __len__(self) -> int:
        return len(self.block)

    def cells(self, factors: Sequence[str]) -> Integers:
        """Each trial's position among the combinations of some factors' levels, the last varying fastest."""
        cells = np.zeros(len(self), dtype=np.intp)
        for name in factors:
            cells = cells * len(self.levels[name]) + self.codes[name]
        return cells

    def describe(self, trial: int) -> dict[str, Any]:
        """A trial's number, block, levels and covariates."""
        levels = {name: self.levels[name][codes[trial]] for name, codes in self.codes.items()}
        covariates = {name: values[trial] for name, values in self.covariates.items()}
        return {"trial": trial + 1, "block": int(self.block[trial]), **levels, **covariates}
