"""A person's normal approximation as one conditional after another, and its derivatives by the hypers."""

import math
from typing import Any

from racesim.estimators.hierarchical import joint as rows
from racesim.inference.vectors import copy, dot
from racesim.numerics import helper, kernel


@helper
def fill_loadings(joint: Any) -> None:
    size, first = len(joint.loadings), len(joint.owners) - len(joint.tied_cells)
    for at in range(size):
        copy(joint.loadings[at], joint.untied_loadings[at])
        for tie in range(len(joint.tied_cells)):
            slope = joint.hypers[rows.VALUE, first + tie]
            joint.loadings[at, joint.owners[first + tie] - size] += slope * joint.tied_cells[tie, at]


@helper
def fill_precision(joint: Any) -> None:
    """Each variable, less its shared effects, is independent of the others."""
    precision, loadings, size = joint.precision, joint.loadings, len(joint.loadings)
    precision[:] = 0.0
    for at in range(len(precision)):
        joint.own[rows.SCALE, at] = joint.hypers[rows.VALUE, len(joint.owners) + joint.scale_of[at]]
        precision[at, at] = 1 / joint.own[rows.SCALE, at] ** 2
    for at in range(size):
        for j in range(loadings.shape[1]):
            weight = loadings[at, j] * precision[at, at]
            precision[at, size + j] = precision[size + j, at] = -weight
            for i in range(loadings.shape[1]):
                precision[size + j, size + i] += weight * loadings[at, i]


@kernel(allocates=False)
def eliminate(joint: Any, person: int) -> None:
    """Gaussian elimination from the last variable: row k of `factor` is then k given those before it."""
    factor, order, loadings, size = joint.factor, joint.orders[person], joint.loadings, len(joint.loadings)
    pull, locations, pulled = joint.mapped[rows.PULL], joint.own[rows.LOCATION], joint.own[rows.PRIOR_PULL]
    for at in range(len(order)):
        locations[at] = pulled[at] = 0.0
    for at in range(len(joint.owners)):
        locations[joint.owners[at]] += joint.weights[person, at] * joint.hypers[rows.VALUE, at]
    for at in range(size):
        pulled[at] = locations[at] * joint.precision[at, at]
        for j in range(loadings.shape[1]):
            pulled[size + j] -= loadings[at, j] * pulled[at]
    for k in range(len(order)):
        prior = joint.precision[order[k]]
        for m in range(k + 1):
            factor[k, m] = joint.curvatures[person, k, m] + prior[order[m]]
        pull[k] = joint.pulls[person, k] + pulled[order[k]]
    for k in range(len(order) - 1, -1, -1):
        row, variance = factor[k], 1 / factor[k, k]
        joint.mapped[rows.SD, k] = math.sqrt(variance)
        for n in range(k):
            share, other = row[n] * variance, factor[n]
            pull[n] -= share * pull[k]
            for m in range(n + 1):
                other[m] -= share * row[m]


@helper
def conditional(joint: Any, k: int, variable: int) -> tuple[float, float, float, float]:
    """The mean, the SD and the standardised bounds of the k-th variable, given the earlier ones."""
    pull, sd = joint.mapped[rows.PULL, k], joint.mapped[rows.SD, k]
    for m in range(k):
        pull -= joint.factor[k, m] * joint.mapped[rows.LINKED, m]
    mean = pull * sd * sd
    return mean, sd, (joint.bounds[variable, 0] - mean) / sd, (joint.bounds[variable, 1] - mean) / sd


@kernel(allocates=False)
def reverse_elimination(joint: Any, person: int) -> None:
    """Take the bars of the conditional means and SDs back to the population's distribution."""
    mapped, own, factor, bar = joint.mapped, joint.own, joint.factor, joint.factor_bar
    order, pull_bar, pulled_bar = joint.orders[person], mapped[rows.PULL_BAR], own[rows.SPARE]
    for k in range(len(order)):
        row, row_bar, sd = factor[k], bar[k], mapped[rows.SD, k]
        variance, twice, pulled = sd * sd, 0.0, 0.0
        for m in range(k):
            row_bar[m] = 0.0
        for n in range(k):
            other, along = bar[n], 0.0
            for m in range(n + 1):
                along += other[m] * row[m]
                row_bar[m] += other[m] * row[n]
            row_bar[n] += along
            twice += along * row[n]
            pulled += pull_bar[n] * row[n]
        mean_bar, pull = mapped[rows.MEAN_BAR, k], mapped[rows.PULL, k]
        for m in range(k):
            row_bar[m] = -variance * (row_bar[m] + pull_bar[m] * pull + mean_bar * mapped[rows.LINKED, m])
        by_moments = mean_bar * mapped[rows.MEAN, k] + 0.5 * sd * mapped[rows.SD_BAR, k]
        row_bar[k] = variance * (variance * (twice + pulled * pull) - by_moments)
        pulled_bar[order[k]] = pull_bar[k] = variance * (mean_bar - pulled)
        for m in range(k + 1):
            joint.precision_bar[order[k], order[m]] += row_bar[m]
    size = len(joint.loadings)
    for at in range(size):
        by_pull = pulled_bar[at]
        for j in range(joint.loadings.shape[1]):
            by_pull -= joint.loadings[at, j] * pulled_bar[size + j]
            by_centre = own[rows.LOCATION_BAR, at] * own[rows.VARIABLE, size + j]
            joint.loadings_bar[at, j] += by_centre - pulled_bar[size + j] * own[rows.PRIOR_PULL, at]
        by_location = by_pull * joint.precision[at, at]
        own[rows.LOCATION_BAR, at] += by_location
        own[rows.SCALE_BAR, at] -= 2 * by_location * own[rows.LOCATION, at] / own[rows.SCALE, at]


@helper
def reverse_precision(joint: Any) -> None:
    """Add what everybody's `reverse_elimination` gathered to the slopes of the scales and the ties."""
    bar, loadings, size = joint.precision_bar, joint.loadings, len(joint.loadings)
    for at in range(len(bar)):
        total = bar[at, at]
        for j in range(loadings.shape[1] if at < size else 0):
            across, along = bar[at, size + j] + bar[size + j, at], 0.0
            for i in range(loadings.shape[1]):
                along += loadings[at, i] * (bar[size + j, size + i] + bar[size + i, size + j])
            total += loadings[at, j] * (0.5 * along - across)
            joint.loadings_bar[at, j] += (along - across) * joint.precision[at, at]
        slope = -2 * total / joint.own[rows.SCALE, at] ** 3
        joint.hypers[rows.SLOPE, len(joint.owners) + joint.scale_of[at]] += slope
    first = len(joint.owners) - len(joint.tied_cells)
    for tie in range(len(joint.tied_cells)):
        by_loadings = joint.loadings_bar[:, joint.owners[first + tie] - size]
        joint.hypers[rows.SLOPE, first + tie] += dot(joint.tied_cells[tie], by_loadings)
