"""Profile-likelihood intervals: the least and the greatest that a quantity is among the likely values.

Likely values are those whose log-likelihood is within 1.92 of its maximum. Their edge is found by pulling a
weighted sum of the values away from the maximum with a spring, while all else adapts.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.inference.folded import (
    DERIVATIVES,
    VALUES,
    Folded,
    Spring,
    Sum,
    Summit,
    climb,
    covariance_at,
    evaluate,
    slope,
    summit_from,
    total,
)
from racesim.inference.priors import Z_95
from racesim.inference.vectors import add, combine, copy, dot
from racesim.numerics import helper, kernel

LIKELY = Z_95**2 / 2
# An edge is found to this many standard errors, and each climb on the way to this many log units.
_PRECISION, _TOLERANCE = 0.02, 1e-3
_MOST_PULLS, _ROUNDS = 25, 5
# A limit is settled once a round moves it by less than this share of its distance from the estimate.
_SETTLED = 0.03
# The spring's stiffness, as a multiple of the profile's curvature.
_STIFFNESS = 10.0
# A coordinate on its fold has no gradient, so each climb starts this many standard errors off it.
_NUDGE = 0.3
# No coordinate is followed further than this from the maximum: some ten times its usual range.
_FARTHEST = 200.0
_STEP = 1e-2
_SIGNS = np.array([-1.0, 1.0])


class Profiles:
    """The limits of the quantities that `derive` makes, as columns, of rows of values.

    `summits` are local maxima, with the estimate first. Every edge that is `found` counts for all the
    quantities, and a search goes on from another's edge where that lies further out, as on another branch.
    `spreads` are the columns that are SDs. Since variances add, these are pulled by the values' squares.
    """

    def __init__(
        self,
        folded: Folded,
        summits: Sequence[Summit],
        derive: Callable[[Floats], Floats],
        spreads: Sequence[int] = (),
    ) -> None:
        self._folded, self._derive, self._spreads, self._best = folded, derive, spreads, summits[0]
        self._covariance = covariance_at(folded, self._best.point)
        self.found = [own for own in summits if own.height > self._best.height - LIKELY]
        self._table = derive(np.array([own.values for own in self.found]))
        # A limit is a side, 0 for the lower, and a column. It is settled while no row goes beyond this one.
        self._settled = np.zeros((2, self._table.shape[1]), dtype=np.intp)
        is_due = np.ones(self._settled.shape, dtype=bool)
        for _ in range(_ROUNDS):
            if is_due.any():
                self._push(*np.nonzero(is_due))
                is_due = self._unsettled()

    def limits(self) -> Floats:
        """A row of lower limits and a row of upper ones."""
        return np.take_along_axis(self._table, self._signed().argmax(axis=1), axis=0)

    def is_open(self) -> Booleans:
        """The limits at which the search ended before it came to an edge."""
        is_far = np.array([np.abs(own.point - self._best.point).max() > _FARTHEST for own in self.found])
        is_inside = np.array([own.height > self._best.height - LIKELY + 0.1 for own in self.found])
        return (is_far & is_inside)[self._signed().argmax(axis=1)]

    def highest(self) -> Summit:
        """The best end of a climb from each edge, which may be a mode that no start has led to."""
        ends = [summit_from(self._folded, own.point, self._covariance, _TOLERANCE) for own in self.found]
        return max(ends, key=lambda own: own.height)

    def _push(self, sides: Integers, columns: Integers) -> None:
        """Find an edge for each of these limits, from the row that lies furthest out."""
        rows, size = self._signed().argmax(axis=1)[sides, columns], len(self._best.point)
        weights, scratch = _SIGNS[sides, None] * self._weights(rows, columns), np.empty((size + 4, size))
        for side, column, row, own in zip(sides, columns, rows, weights, strict=True):
            # A quantity of several values may be bent, and then needs new weights wherever it has got to.
            self._settled[side, column] = len(self.found) if np.count_nonzero(own) == 1 else row
            if own.any():
                point, pulled = self.found[row].point.copy(), Sum(own, column in self._spreads)
                height = _find_edge(self._folded, self._best, self._covariance, pulled, point, scratch)
                self.found.append(Summit(point, scratch[-1].copy(), height, True))
        if new := self.found[len(self._table) :]:
            self._table = np.vstack([self._table, self._derive(np.array([own.values for own in new]))])

    def _unsettled(self) -> Booleans:
        signed = self._signed()
        reach, own = signed.max(axis=1), np.take_along_axis(signed, self._settled[:, None], axis=1)[:, 0]
        with np.errstate(invalid="ignore"):
            return reach - own > _SETTLED * (reach - signed[:, 0])

    def _weights(self, rows: Integers, columns: Integers) -> Floats:
        """Each column's derivatives in its row, by the values or their squares. Steps keep within bounds."""
        folded, size = self._folded, len(self._best.point)
        distinct, which = np.unique(rows, return_inverse=True)
        values = np.array([self.found[row].values for row in distinct])
        steps = _STEP * folded.unit * np.where(folded.upper - values < values - folded.lower, -1, 1)
        moved = values[:, None] + steps[:, None] * np.eye(size + 1)[:, 1:]
        own = self._derive(moved.reshape(-1, size)).reshape(len(values), size + 1, -1)[which, :, columns]
        factors = np.where(np.isin(columns, self._spreads)[:, None], np.abs(2 * values + steps)[which], 1)
        with np.errstate(all="ignore"):
            return np.nan_to_num((own[:, 1:] - own[:, :1]) / (steps[which] * factors), posinf=0, neginf=0)

    def _signed(self) -> Floats:
        """The table for each side, with greater numbers further out."""
        return np.where(np.isnan(self._table), -np.inf, _SIGNS[:, None, None] * self._table)


@kernel(allocates=False)
def _find_edge(folded: Any, best: Any, covariance: Any, pulled: Any, point: Any, scratch: Any) -> float:
    """Move `point` to the likely values with the greatest weighted sum, and return the height there.

    The values are left in the last row of `scratch`. The steps are Newton's, on the root of twice the fall
    from the maximum, which for a normal likelihood is the distance in standard errors.
    """
    size = len(point)
    inverse, trial, slopes, pull, values = scratch[:size], scratch[-4], scratch[-3], scratch[-2], scratch[-1]
    for at in range(size):
        weight = pulled.weights[at]
        values[at] = folded.upper[at] if weight > 0 else folded.lower[at] if weight < 0 else 0.0
    centre = total(pulled, best.values)
    most = total(pulled, values) - centre
    height = evaluate(folded, Spring(pulled, 0.0, 0.0), point, pull)
    copy(values, folded.scratch[VALUES])
    copy(trial, point)
    # Distances are those of the weighted sum from its value at the maximum.
    inside, outside, goal, force = total(pulled, values) - centre, np.inf, 0.0, 0.0
    for attempt in range(_MOST_PULLS):
        variance = _prepare(folded, covariance, pulled, trial, slopes, pull)
        if attempt == 0:
            goal = (
                inside if inside > 0 and best.height - height > 1 else max(inside, 0) + Z_95 * variance**0.5
            )
            goal = min(goal, most)
            force = Z_95**2 / goal
        if not goal > 1e-6 * variance**0.5:
            break
        stiffness = _STIFFNESS * (Z_95 / goal) ** 2
        for row in range(size):
            copy(inverse[row], covariance[row])
            add(inverse[row], -pull[row] / (variance + 1 / stiffness), pull)
        spring = Spring(pulled, stiffness, centre + goal + force / stiffness)
        new_height = climb(folded, spring, trial, inverse, _TOLERANCE)[0]
        reached = total(pulled, folded.scratch[VALUES]) - centre
        root = math.sqrt(2 * max(best.height - new_height, 1e-12))
        if root < Z_95 + _PRECISION:
            if reached > inside or new_height > best.height:
                inside, height = reached, new_height
                copy(point, trial)
                copy(values, folded.scratch[VALUES])
            if root > Z_95 - _PRECISION or reached > 0.999 * most or _is_far(trial, best.point):
                break
        else:
            outside = min(outside, reached) if new_height > -np.inf else goal
            if outside - inside < 0.5 * _PRECISION * outside:
                break
        rate = stiffness * (spring.anchor - centre - reached) / max(root, 0.3)
        goal = reached + (Z_95 - root) / rate if rate > 0 else np.inf
        if not max(inside, 0) < goal < outside:
            goal = 0.5 * (max(inside, 0) + outside)
        goal = min(goal, 3 * max(reached, spring.anchor - centre), most)
        force = min(max(Z_95 * rate, 0.0), 3 * Z_95**2 / goal) if rate > 0 else 0.0
        if root > 2 * Z_95:
            copy(trial, point)
    return height


@helper
def _prepare(folded: Any, covariance: Any, pulled: Any, point: Any, slopes: Any, pull: Any) -> float:
    """Nudge `point` off its folds. Returns the weighted sum's variance, with its covariances in `pull`."""
    for at in range(len(point)):
        lower, upper = folded.lower[at], folded.upper[at]
        if lower > -np.inf or upper < np.inf:
            period = 0.5 * math.pi / folded.unit[at]
            fold = period * np.rint(point[at] / period) if upper - lower < np.inf else 0.0
            least = _NUDGE * min(covariance[at, at] ** 0.5, 1.0)
            point[at] = fold + math.copysign(max(abs(point[at] - fold), least), point[at] - fold)
    evaluate(folded, Spring(pulled, 0.0, 0.0), point, pull)
    for at in range(len(point)):
        slopes[at] = slope(pulled, folded.scratch[VALUES], at) * folded.scratch[DERIVATIVES, at]
    combine(pull, slopes, covariance)
    return dot(slopes, pull)


@helper
def _is_far(point: Any, other: Any) -> bool:
    for at in range(len(point)):  # noqa: SIM110
        if abs(point[at] - other[at]) > _FARTHEST:
            return True
    return False
