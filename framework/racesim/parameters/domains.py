"""What a parameter is: the values that it may take, its unit, and the part that it plays."""

from math import inf
from numbers import Real
from typing import Any

import attrs

from racesim.errors import InputError
from racesim.parameters.links import IDENTITY, LOG, LOGIT, Link


@attrs.frozen
class Domain:
    """The finite numbers from `lower` to `upper`. An open end is itself left out."""

    lower: float = -inf
    upper: float = inf
    open_lower: bool = False
    open_upper: bool = False

    def __contains__(self, value: float) -> bool:
        return bool(self.holds(value))

    def holds(self, values: Any) -> Any:
        above = values > self.lower if self.open_lower else values >= self.lower
        below = values < self.upper if self.open_upper else values <= self.upper
        return above & below & (abs(values) < inf)

    @property
    def link(self) -> Link:
        """What suits the domain: the identity without a bound, a logarithm with one, a logit with two."""
        if self.upper == inf:
            return IDENTITY if self.lower == -inf else LOG.moved(self.lower, 1)
        if self.lower == -inf:
            return LOG.moved(self.upper, -1)
        return LOGIT.moved(self.lower, self.upper - self.lower)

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

SECONDS = "s"
# Estimators go by these. A shift delays every finishing time, so it lies below the RTs. The next three are
# an ex-Gaussian's, which trade off against one another. A slope multiplies a column.
ROLES = SHIFT, LOCATION, SPREAD, TAIL, SLOPE = "shift", "location", "spread", "tail", "slope"
Range = tuple[float, float]


@attrs.frozen
class Declaration:
    """What `parameter` was told about a field. A formula's coefficient has no typical range to go by."""

    domain: Domain
    constant: bool = False
    typical: Range | None = None
    typical_stop: Range | None = None
    is_evidence: bool = False
    unit: str = ""
    role: str = ""
    label: str = ""
    needs_prior: bool = False
