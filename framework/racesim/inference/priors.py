"""Priors that read on a parameter's own scale."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from racesim.arrays import Floats
from racesim.errors import InputError, unknown_name
from racesim.parameters import POSITIVE, REAL, Domain, model
from racesim.parameters.links import IDENTITY, LOG, PROBIT

_LINKS = {"linear": IDENTITY, "log": LOG, "probit": PROBIT}
SCALES = tuple(_LINKS)
Z_95 = 1.959963984540054


@model
class Prior:
    """A normal distribution on a parameter's linear, log or probit scale, optionally truncated.

    mean, sd: of the normal, on `scale`.
    lower, upper: bounds, in the parameter's own units.

        Prior.between(0.1, 0.4, scale="log", lower=0.05)     # 95% between 0.1 and 0.4 s
        Prior(mean=-1.5, sd=0.7, scale="probit")
    """

    mean: float
    sd: float
    scale: str = "linear"
    lower: float = -math.inf
    upper: float = math.inf

    def __attrs_post_init__(self) -> None:
        REAL.check("Prior's mean", self.mean)
        POSITIVE.check("Prior's sd", self.sd)
        if self.scale not in SCALES:
            raise unknown_name("scale", self.scale, SCALES, "Prior")
        if not self.bounds[0] < self.bounds[1] or not self._mass > 0:
            raise InputError(f"{self} has no probability between its bounds.")

    @classmethod
    def between(
        cls,
        low: float,
        high: float,
        *,
        scale: str = "linear",
        lower: float = -math.inf,
        upper: float = math.inf,
    ) -> "Prior":
        """The prior whose central 95% runs from `low` to `high`, before it is truncated."""
        if scale not in SCALES:
            raise unknown_name("scale", scale, SCALES, "Prior")
        least, most = _LINKS[scale].lower, _LINKS[scale].upper
        if not least < low < high < most:
            raise InputError(
                f"A range on the {scale} scale must rise within ({least}, {most}); got ({low}, {high})."
            )
        start, end = map(float, _LINKS[scale].forward([low, high]))
        return cls(
            mean=(start + end) / 2, sd=(end - start) / (2 * Z_95), scale=scale, lower=lower, upper=upper
        )

    @classmethod
    def typical(cls, low: float, high: float, domain: Domain) -> "Prior":
        """`between`, on the scale that suits the range and a parameter's domain."""
        if (domain.lower, domain.upper) == (0, 1) and 0 < low < high < 1:
            return cls.between(low, high, scale="probit")
        scale = "log" if domain.lower >= 0 and low > 0 else "linear"
        return cls.between(low, high, scale=scale).within(domain)

    def within(self, domain: Domain) -> "Prior":
        """This prior, cut off where the domain ends."""
        lower, upper = self.bounds
        changes = {"lower": domain.lower} if domain.lower > lower else {}
        changes |= {"upper": domain.upper} if domain.upper < upper else {}
        return attrs.evolve(self, **changes) if changes else self  # type: ignore[misc]

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that the prior allows."""
        link = _LINKS[self.scale]
        return max(self.lower, link.lower), min(self.upper, link.upper)

    @property
    def log_normaliser(self) -> float:
        """The logarithm of the integral of exp(-z**2 / 2) between the bounds, on the prior's scale."""
        return math.log(self.sd * math.sqrt(2 * math.pi) * self._mass)

    def link(self, value: ArrayLike) -> Floats:
        """Values on the scale where the prior is normal."""
        with np.errstate(divide="ignore"):
            return _LINKS[self.scale].forward(value)

    def unlink(self, linked: ArrayLike) -> Floats:
        """The inverse of `link`."""
        return _LINKS[self.scale].inverse(linked)

    def log_link_derivative(self, linked: Floats) -> Floats:
        """The log Jacobian that takes a density from the linked scale to the parameter's own."""
        if self.scale == "probit":
            return 0.5 * (linked**2 + math.log(2 * math.pi))
        return -linked if self.scale == "log" else np.zeros_like(linked)

    def quantile(self, p: ArrayLike) -> Floats:
        sign, start, end = self._tail
        return self.unlink(self.mean + self.sd * sign * special.ndtri(start + (end - start) * np.asarray(p)))

    def rvs(self, size: Any = None, random_state: np.random.Generator | None = None) -> Floats:
        """Draws, with SciPy's signature, so that a `Population` can take its people from a prior."""
        return self.quantile(np.random.default_rng(random_state).random(size))

    @property
    def _tail(self) -> tuple[int, float, float]:
        """The normal's CDF at the bounds, mirrored if that keeps it away from 1, where it has no digits."""
        z = (self.link(self.bounds) - self.mean) / self.sd
        sign = -1 if z[0] > 0 else 1
        start, end = special.ndtr(sign * z)
        return sign, start, end

    @property
    def _mass(self) -> float:
        return abs(self._tail[2] - self._tail[1])
