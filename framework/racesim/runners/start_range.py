"""Averaging over a start point that is uniform on a range, which the Wald and the LBA share."""

from collections.abc import Callable

from racesim.numerics.elementary import maximum
from racesim.numerics.scaled import Scaled, normal_between, normal_pdf
from racesim.numerics.vector import Vector, choose


def averaged_over_gap(
    at_gap: Callable[[Vector], Scaled],
    integral: Callable[[Vector, Vector], Scaled],
    threshold: Vector,
    start_range: Vector,
    mean: Vector,
    sd: Vector,
) -> Scaled:
    """The mean of `at_gap` over gaps from `threshold` to `threshold + start_range`.

    The evidence so far is normal with `mean` and `sd`. `integral` is the integral of `at_gap` in closed
    form, given the two ends as z scores. It cancels when they are close; two Gauss points then suffice.
    """
    low, width = (threshold - mean) / sd, start_range / sd

    def by_gauss_points() -> Scaled:
        first, second = (at_gap(threshold + start_range * (0.5 + side / 12**0.5)) for side in (-1, 1))
        return first.plus(second).times(0.5)

    def over_a_range() -> Scaled:
        return choose(
            width * (1 + abs(low)) < 0.01,
            by_gauss_points,
            lambda: integral(low, low + width).times(1 / start_range),
        )

    average = choose(start_range > 0, over_a_range, lambda: at_gap(threshold + 0.5 * start_range))
    # Days into the tail, rounding can leave the factor without a digit. Only the scale matters there.
    return Scaled(average.scale, maximum(average.factor, 1e-100))


def gap_weighted_normal(low: Vector, high: Vector, mean: Vector, sd: Vector) -> Scaled:
    """The integral of x times a normal density, between two z scores."""
    return normal_between(low, high).times(mean).plus(normal_pdf(low).minus(normal_pdf(high)).times(sd))
