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

    `Prior.beta` and `Prior.exponential` give those two distributions.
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

    @staticmethod
    def beta(a: float, b: float) -> "Prior":
        """The beta distribution, for a probability."""
        return BetaPrior(a=a, b=b)

    @staticmethod
    def exponential(rate: float) -> "Prior":
        """The exponential distribution, whose mean is 1 / `rate`."""
        POSITIVE.check("An exponential prior's rate", rate)
        return ExponentialPrior(mean=1 / rate, sd=1 / rate)

    @property
    def terms(self) -> tuple[float, float, float, float, float]:
        """The log density on the prior's scale, as what compiled code needs of it.

        These are a normal's mean and precision, and the factors of log(x), log(1 - x) and x in own units.
        """
        return self.mean, self.sd**-2, 0.0, 0.0, 0.0

    def as_normal(self) -> "Prior":
        """Itself, or else the normal on its scale that has its central 95%."""
        if type(self) is Prior:
            return self
        lower, upper = self.bounds
        return Prior.between(
            *self.quantile([0.025, 0.975]).tolist(), scale=self.scale, lower=lower, upper=upper
        )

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

    def log_density(self, value: float) -> float:
        """Of a value in the parameter's own units, but for a constant."""
        if not self.bounds[0] < value < self.bounds[1]:
            return -math.inf
        mean, precision, power, complement_power, slope = self.terms
        linked = self.link(value)
        powers = special.xlogy(power, value) + special.xlog1py(complement_power, -value)
        normal = self.log_link_derivative(linked) - 0.5 * precision * (linked - mean) ** 2
        return float(normal + powers + slope * value)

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


@model
class BetaPrior(Prior):
    """On the probit scale its density is a standard normal's, times x**(a - 1) (1 - x)**(b - 1)."""

    a: float
    b: float
    mean: float = 0.0
    sd: float = 1.0
    scale: str = "probit"

    def __attrs_post_init__(self) -> None:
        POSITIVE.check("A beta prior's a", self.a)
        POSITIVE.check("A beta prior's b", self.b)
        super().__attrs_post_init__()

    @property
    def terms(self) -> tuple[float, float, float, float, float]:
        return 0.0, 1.0, self.a - 1, self.b - 1, 0.0

    @property
    def log_normaliser(self) -> float:
        return super().log_normaliser + special.betaln(self.a, self.b)

    def quantile(self, p: ArrayLike) -> Floats:
        _, start, end = self._tail
        return special.betaincinv(self.a, self.b, start + (end - start) * np.asarray(p))

    @property
    def _tail(self) -> tuple[int, float, float]:
        start, end = special.betainc(self.a, self.b, self.bounds)
        return 1, start, end


@model
class ExponentialPrior(Prior):
    lower: float = 0.0

    @property
    def terms(self) -> tuple[float, float, float, float, float]:
        return 0.0, 0.0, 0.0, 0.0, -1 / self.mean

    @property
    def log_normaliser(self) -> float:
        return math.log(self.mean * self._mass)

    def quantile(self, p: ArrayLike) -> Floats:
        _, start, end = self._tail
        return -self.mean * np.log(start + (end - start) * np.asarray(p))

    @property
    def _tail(self) -> tuple[int, float, float]:
        start, end = np.exp(-np.array(self.bounds) / self.mean)
        return -1, start, end
