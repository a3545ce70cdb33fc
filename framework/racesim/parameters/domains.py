"""The values that a parameter may take."""

from math import inf
from numbers import Real

import attrs

from racesim.errors import InputError


@attrs.frozen
class Domain:
    """The finite numbers from `lower` to `upper`. An open end is itself left out."""

    lower: float = -inf
    upper: float = inf
    open_lower: bool = False
    open_upper: bool = False

    def __contains__(self, value: float) -> bool:
        above = value > self.lower if self.open_lower else value >= self.lower
        below = value < self.upper if self.open_upper else value <= self.upper
        return above and below and abs(value) < inf

    def __str__(self) -> str:
        limits = []
        if self.lower > -inf:
            limits.append(f"{'above' if self.open_lower else 'at least'} {self.lower:g}")
        if self.upper < inf:
            limits.append(f"{'below' if self.open_upper else 'at most'} {self.upper:g}")
        return f"a finite number {' and '.join(limits)}".strip()

    def check(self, name: str, value: object) -> None:
        """Raise an `InputError` that names the parameter unless the value lies in the domain."""
        if isinstance(value, bool) or not isinstance(value, Real) or float(value) not in self:
            shown = value if isinstance(value, Real) else repr(value)
            raise InputError(f"{name} must be {self}; got {shown}.")


REAL = Domain()
POSITIVE = Domain(lower=0, open_lower=True)
NON_NEGATIVE = Domain(lower=0)
PROBABILITY = Domain(lower=0, upper=1)
SHARE = Domain(lower=0, upper=1, open_lower=True, open_upper=True)
