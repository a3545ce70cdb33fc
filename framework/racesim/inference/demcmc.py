"""Differential-evolution MCMC (Ter Braak, 2006), with the migration step of Turner et al. (2013)."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError, whole_number
from racesim.inference.density import LogDensity
from racesim.inference.driver import (
    Chains,
    Draws,
    Quantities,
    Samples,
    Starts,
    StoppingRule,
    coordinates,
    sample_until_converged,
)
from racesim.numerics import kernel
from racesim.numerics.memory import call
from racesim.parameters import POSITIVE, PROBABILITY, model

_FEWEST_CHAINS = 6
_MOST_WINDOWS = 40


@model
class DEMCMC:
    """A sampler that needs no gradients, with the settings of Tanis et al.

    chains: by default three for each of a person's parameters, and at least six.
    migration: the share of the burn-in's iterations in which chains are offered one another's points.
    thin: one iteration in this many is kept.
    jitter: the half-width of the uniform noise on a proposal, in the sampler's coordinates.

    The estimator's `ess` and `rhat` say when to stop. It may spend 20 times the estimator's `budget`.

        Bayes(race, sampler=DEMCMC(), rhat=1.1)
    """

    chains: int | None = None
    migration: float = 0.05
    thin: int = 5
    jitter: float = 0.001

    def __attrs_post_init__(self) -> None:
        if self.chains is not None:
            vars(self)["chains"] = whole_number("DEMCMC's chains", self.chains, _FEWEST_CHAINS, 10_000)
        vars(self)["thin"] = whole_number("DEMCMC's thin", self.thin, 1, 1000)
        PROBABILITY.check("DEMCMC's migration", self.migration)
        POSITIVE.check("DEMCMC's jitter", self.jitter)

    def chains_for(self, size: int) -> int:
        """The number of chains for so many parameters."""
        if self.chains is not None and self.chains < size + 2:
            raise InputError(
                f"The differences of {self.chains} chains cannot span {size} parameters. "
                f"Give DEMCMC {3 * size} chains, or at least {size + 2}."
            )
        return self.chains or max(3 * size, _FEWEST_CHAINS)

    def burn_in(self, iterate: Callable[[float], Floats], size: int) -> None:
        """Iterate until the log densities stop rising and no chain lags, and then on without migration.

        `iterate(migration)` returns the log density of each chain, and `size` is that of a block.
        """
        window, last = 50 + 5 * size, -np.inf
        for _ in range(_MOST_WINDOWS):
            values = np.array([iterate(self.migration) for _ in range(window)])[window // 2 :]
            level, spread = np.median(values), np.ptp(np.quantile(values, [0.16, 0.84])) / 2
            if level - last < 0.3 * spread and values.max(axis=0).min() > level - 4 * spread:
                break
            last = level
        # Migration draws the chains together, more than the density does.
        for _ in range(3 * window):
            iterate(0.0)

    def sample(
        self,
        density: LogDensity,
        starts: Starts,
        rng: np.random.Generator,
        rule: StoppingRule,
        quantities: Quantities = coordinates,
    ) -> Samples:
        """Sample from `starts(count, rng)` on, until the `quantities` of the points meet the rule."""
        chains = _EvolvingChains(self, density, starts(self.chains_for(density.size), rng), rng, quantities)
        return sample_until_converged(chains, with_larger_budget(rule))


def with_larger_budget(rule: StoppingRule) -> StoppingRule:
    """A density without its gradient tells a sampler so much less that it may be asked more often."""
    return attrs.evolve(rule, budget=20 * rule.budget)


class _EvolvingChains(Chains):
    def __init__(
        self,
        sampler: DEMCMC,
        density: LogDensity,
        starts: Floats,
        rng: np.random.Generator,
        quantities: Quantities,
    ) -> None:
        self.sampler, self.density, self.rng, self.quantities = sampler, density, rng, quantities
        self.first_run = 100 + 10 * density.size // sampler.thin
        self.evaluations = 0
        points = starts[:, None]
        self.ensemble = Ensemble(points, self._evaluate(None, points), self._evaluate, sampler.jitter)

    def warm_up(self, attempt: int) -> None:
        self.sampler.burn_in(self._iterate, self.density.size)

    def run(self, count: int) -> Draws:
        log_density = np.empty((len(self.ensemble.points), count))
        points = np.empty((*log_density.shape, self.density.size))
        for draw in range(count):
            for _ in range(self.sampler.thin):
                log_density[:, draw] = self._iterate(0.0)
            points[:, draw] = self.ensemble.points[:, 0]
        return Draws(points, log_density, np.zeros(log_density.shape, dtype=bool), self.quantities(points))

    def _iterate(self, migration: float) -> Floats:
        self.ensemble.step(self.rng, migration)
        return self.ensemble.scores[:, 0, 0].copy()

    def _evaluate(self, _: Any, points: Floats) -> Floats:
        density, values = self.density, np.empty(len(points))
        _evaluate_rows(density.function, density.context, points[:, 0].copy(), np.empty(density.size), values)
        density.raise_errors()
        self.evaluations += len(points)
        return values[:, None, None]


@attrs.define(eq=False)
class Ensemble:
    """`points` is chains by blocks by coordinates. The blocks are independent, and move side by side.

    `evaluate(chains, points)` gives those chains' `scores`: for each block its log density, and after that
    whatever else is to be kept with a point.
    """

    points: Floats
    scores: Floats
    evaluate: Callable[[Integers, Floats], Floats]
    jitter: float

    def step(self, rng: np.random.Generator, migration: float = 0.0, columns: Any = slice(None)) -> None:
        """One crossover of every chain in some columns or, with the probability `migration`, a migration."""
        order = rng.permutation(len(self.points))
        if rng.random() < migration:
            chains = order[: rng.integers(2, len(order) + 1)]
            self._offer(chains, self.points[np.roll(chains, 1)] - self.points[chains], columns, rng)
            return
        blocks = np.arange(self.points.shape[1])
        factor = 2.38 / np.sqrt(2 * self.points[0, 0, columns].size)
        # A third of the chains moves at once, which is valid since the differences come from the others.
        for third in range(3):
            chains, others = order[third::3], order[np.arange(len(order)) % 3 != third]
            one = rng.integers(len(others), size=(len(chains), len(blocks)))
            other = (one + rng.integers(1, len(others), size=one.shape)) % len(others)
            differences = self.points[others[one], blocks] - self.points[others[other], blocks]
            self._offer(chains, factor * differences, columns, rng)

    def _offer(self, chains: Integers, moves: Floats, columns: Any, rng: np.random.Generator) -> None:
        proposals, moves = self.points[chains], moves[..., columns]
        proposals[..., columns] += moves + rng.uniform(-self.jitter, self.jitter, moves.shape)
        scores = self.evaluate(chains, proposals)
        thresholds = self.scores[chains, :, 0] - rng.standard_exponential(scores.shape[:2])
        rows, blocks = np.nonzero(scores[..., 0] > thresholds)
        self.points[chains[rows], blocks] = proposals[rows, blocks]
        self.scores[chains[rows], blocks] = scores[rows, blocks]


@kernel(allocates=False)
def _evaluate_rows(function: int, context: int, points: Any, gradient: Any, values: Any) -> None:
    for row in range(len(points)):
        values[row] = call(function, (context, points[row].ctypes.data, gradient.ctypes.data))
