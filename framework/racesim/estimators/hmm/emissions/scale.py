"""What a person's values as a whole say about any state: how narrow it may be, and what an outlier is."""

import math
from typing import NamedTuple

import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.estimators.hmm.observations import without_outliers

# As a share of the data's own SD. Without a floor, a state on tied values has an infinite likelihood.
SD_FLOOR = 0.05
_OUTLIER_SCALE = 3.0


class Scale(NamedTuple):
    """The values' mean and SD without outliers and, in such SDs, their range."""

    centre: float
    spread: float
    span: float

    @classmethod
    def of(cls, observed: Floats) -> "Scale":
        usual = without_outliers(observed)
        return cls(float(usual.mean()), float(usual.std()), float(np.ptp(observed) / usual.std()))

    def standardised(self, values: Floats) -> Floats:
        """The values in SDs, and below them their density as outliers.

        That is half uniform over the range and half Cauchy, which one absurd value cannot thin out.
        """
        standard = (values - self.centre) / self.spread
        cauchy = _OUTLIER_SCALE / math.pi / (_OUTLIER_SCALE**2 + standard * standard)
        return np.array([standard, 0.5 * (cauchy + 1 / self.span)])


def on_ties(narrow: Booleans) -> list[str]:
    return [
        f"state {state + 1} has the least SD allowed: it may rest on tied values or on very few"
        for state in np.flatnonzero(narrow)
    ]
