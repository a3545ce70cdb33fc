"""The map from a standard normal variable to a truncated one with the same quantile, for kernels."""

import math

from racesim.numerics import helper, kernel
from racesim.numerics.scaled import NORMAL_PEAK

# Stands for an absent bound, so that a bound times a derivative of 0 is 0.
FAR = 1e30
# A bound this many SDs away cuts off less than rounding does.
_NEGLIGIBLE_BEYOND = 8.5
# Beyond this many SDs, probabilities are taken relative to the density at the bound, lest they underflow.
_DEEP = 25.0


@helper
def normal_cdf(x: float) -> float:
    if abs(x) > 38:
        return 1.0 if x > 0 else 0.0
    return 0.5 * math.erfc(-x / math.sqrt(2))


@helper
def normal_density(x: float) -> float:
    return 0.0 if abs(x) > 38 else NORMAL_PEAK * math.exp(-0.5 * x * x)


@helper
def log_mass(lower: float, upper: float) -> tuple[float, float, float]:
    """The log probability of a standard normal between two bounds, and its derivative by each."""
    if lower < -_NEGLIGIBLE_BEYOND and upper > _NEGLIGIBLE_BEYOND:
        return 0.0, 0.0, 0.0
    if lower > _DEEP or upper < -_DEEP:
        near, far = (lower, upper) if lower > 0 else (-upper, -lower)
        mass = _mills(near) * -math.expm1(_log_beyond(near, far))
        by_near, by_far = 1 / mass, _density_ratio(near, far) / mass
        by_lower, by_upper = (by_near, by_far) if lower > 0 else (by_far, by_near)
        return math.log(NORMAL_PEAK * mass) - 0.5 * near * near, -by_lower, by_upper
    mass = _mass(lower, upper)
    return math.log(mass), -normal_density(lower) / mass, normal_density(upper) / mass


@helper
def truncate(z: float, lower: float, upper: float) -> tuple[float, float, float, float]:
    """The image of z between the bounds, and its derivatives by z and by each bound."""
    if lower < -_NEGLIGIBLE_BEYOND and upper > _NEGLIGIBLE_BEYOND:
        return z, 1.0, 0.0, 0.0
    if lower > _DEEP:
        return _truncate_deep(z, lower, upper)
    if upper < -_DEEP:
        image, by_z, by_upper, by_lower = _truncate_deep(-z, -upper, -lower)
        return -image, by_z, by_lower, by_upper
    mass, tail = _mass(lower, upper), normal_cdf(-abs(z))
    below, above = (tail, 1 - tail) if z < 0 else (1 - tail, tail)
    image = _quantile(normal_cdf(lower) + below * mass, normal_cdf(-upper) + above * mass)
    by_probability = 1 / normal_density(image)
    by_lower, by_upper = above * normal_density(lower), below * normal_density(upper)
    return (
        image,
        mass * normal_density(z) * by_probability,
        by_lower * by_probability,
        by_upper * by_probability,
    )


@helper
def untruncate(image: float, lower: float, upper: float) -> float:
    """The inverse of `truncate`."""
    if lower < -_NEGLIGIBLE_BEYOND and upper > _NEGLIGIBLE_BEYOND:
        return image
    if lower > _DEEP or upper < -_DEEP:
        sign, near, far = (1, lower, upper) if lower > 0 else (-1, -upper, -lower)
        passed, cut = _log_beyond(near, sign * image), _log_beyond(near, far)
        share = -math.expm1(cut)
        return sign * _quantile(-math.expm1(passed) / share, (math.exp(passed) - math.exp(cut)) / share)
    mass = _mass(lower, upper)
    return _quantile(_mass(lower, image) / mass, _mass(image, upper) / mass)


@kernel(allocates=False)
def _truncate_deep(z: float, lower: float, upper: float) -> tuple[float, float, float, float]:
    """Newton's method on the log probability, which is nearly linear out here."""
    cut, below, above = math.exp(_log_beyond(lower, upper)), normal_cdf(z), normal_cdf(-z)
    goal, image = math.log1p(below * (cut - 1)) if z < 0 else math.log(above + below * cut), lower
    for _ in range(4):
        image += (_log_beyond(lower, image) - goal) * _mills(image)
    by_probability = 1 / _density_ratio(lower, image)
    by_z = _mills(lower) * (1 - cut) * normal_density(z) * by_probability
    return image, by_z, above * by_probability, below * _density_ratio(lower, upper) * by_probability


@helper
def _mills(x: float) -> float:
    """The upper tail's probability over the density, by its series for a large x."""
    r = 1 / (x * x)
    return (1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))) / x


@helper
def _density_ratio(near: float, far: float) -> float:
    """The density at `far` over that at `near`."""
    return math.exp(0.5 * (near - far) * (near + far))


@helper
def _log_beyond(near: float, far: float) -> float:
    """The log probability of passing `far`, given that `near` is passed."""
    return 0.5 * (near - far) * (near + far) + math.log(_mills(far) / _mills(near))


@helper
def _mass(lower: float, upper: float) -> float:
    if lower > 0:
        lower, upper = -upper, -lower
    return normal_cdf(upper) - normal_cdf(lower)


@helper
def _quantile(below: float, above: float) -> float:
    """From the smaller tail, which has the digits: Abramowitz and Stegun 26.2.23, then Halley's method."""
    tail = min(below, above)
    t = math.sqrt(-2 * math.log(tail))
    x = (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
    for _ in range(2):
        error = (normal_cdf(x) - tail) / normal_density(x)
        x -= error / (1 + 0.5 * x * error)
    return x if below < above else -x
