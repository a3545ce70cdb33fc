"""The default sampler: Hamiltonian Monte Carlo with a dense mass matrix, and its warm-up."""

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.inference.density import LogDensity
from racesim.inference.diagnostics import Diagnostics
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
from racesim.inference.hamiltonian import DIVERGED, LOG_DENSITY, STEP_SIZE, STEPS, Transitions, run_chains
from racesim.inference.optimising import find_peaks, point_near

# Each attempt's target acceptance rate and the duration of its trajectories. A little over a quarter turn
# suits a nearly normal density at half the cost of NUTS (0), which later attempts use with smaller steps.
_ATTEMPTS = ((0.8, 1.9), (0.87, 0.0), (0.95, 0.0), (0.98, 0.0))
_MASS_MATRIX_WINDOWS = (20, 40)
_STEP_SIZE_WINDOW = 15
# An attempt is given up when it needs this many draws for each effective one that is asked for.
_PATIENCE = 12
# In a refit, the estimate so far counts as this many draws.
PRIOR_DRAWS = 10.0
# Chains hop if their density is rugged, or once they need more draws. They give up if they seldom land.
_DRAWS_A_HOP = 2
_FIRST_HOPS, _TRIAL_HOPS, _FEWEST_LANDINGS = 10, 100, 0.1


@attrs.frozen
class HMC:
    """A `Sampler` whose chains each climb to a mode and start near it."""

    chains: int = 4

    def sample(
        self,
        density: LogDensity,
        starts: Starts,
        rng: np.random.Generator,
        rule: StoppingRule,
        quantities: Quantities = coordinates,
    ) -> Samples:
        peaks, searched = find_peaks(density, starts(self.chains, rng))
        points = [point_near(density, peaks[chain % len(peaks)], 2, rng) for chain in range(self.chains)]
        chains = _HamiltonianChains(density, np.array(points), peaks[0].root, rng, rule.ess, quantities)
        samples = sample_until_converged(chains, rule)
        return attrs.evolve(samples, evaluations=searched + samples.evaluations)


class _HamiltonianChains(Chains):
    """`root` times its transpose is the inverse mass matrix, which is near the covariance."""

    attempts = len(_ATTEMPTS)

    def __init__(
        self,
        density: LogDensity,
        points: Floats,
        root: Floats,
        rng: np.random.Generator,
        ess: float,
        quantities: Quantities,
    ) -> None:
        self.density, self.points, self.root = density, points, root
        self.rng, self.ess, self.quantities = rng, ess, quantities
        self.first_run = max(20, round(min(2.5 * ess, 2000) / len(points)))
        self.step_size = density.size**-0.25
        self.evaluations = 0
        self.runs: list[Transitions] = []
        self.is_hopping = density.is_rugged
        self.hops = self.landings = 0

    def warm_up(self, attempt: int) -> None:
        acceptance, self.duration = _ATTEMPTS[attempt]
        if attempt == 0:
            for count in _MASS_MATRIX_WINDOWS:
                self._refit([self._move(count, acceptance)])
        else:
            self._refit(self.runs)
        for _ in range(_FIRST_HOPS if self.is_hopping else 0):
            self._hop()
        self._move(_STEP_SIZE_WINDOW * 3**attempt, acceptance)
        self.runs = []

    def run(self, count: int) -> Draws:
        parts = []
        while count:
            parts.append(self._move(min(count, _DRAWS_A_HOP) if self.is_hopping else count))
            count -= parts[-1].points.shape[1]
            if self.is_hopping:
                self._hop()
        self.runs.append(
            run := Transitions(*(np.concatenate(own, axis=1) for own in zip(*parts, strict=True)))
        )
        diverged = run.records[..., DIVERGED] > 0
        return Draws(run.points, run.records[..., LOG_DENSITY], diverged, self.quantities(run.points))

    def adapt(self, diagnostics: Diagnostics) -> None:
        self.is_hopping = self.is_hopping or (self.density.hop is not None and not self.hops)

    def _hop(self) -> None:
        assert self.density.hop is not None
        before, self.points = self.points, np.array([self.density.hop(own, self.rng) for own in self.points])
        self.evaluations += 3 * len(before)
        self.hops += len(before)
        self.landings += int((self.points != before).any(axis=1).sum())
        self.is_hopping = self.hops < _TRIAL_HOPS or self.landings >= _FEWEST_LANDINGS * self.hops

    def divergent_share(self, draws: Draws) -> float:
        """Chains that never move have no diagnostics, and must not pass for that."""
        return super().divergent_share(draws) if np.ptp(draws.points, axis=1).any() else 1.0

    def is_crawling(self, count: int, shortfall: float, attempt: int) -> bool:
        return count * len(self.points) > _PATIENCE * self.ess * 2**attempt

    def _move(self, count: int, acceptance: float = 0.0) -> Transitions:
        run = run_chains(
            self.density, self.points, self.root, self.step_size, count, self.rng, acceptance, self.duration
        )
        self.points = run.points[:, -1]
        self.evaluations += int(run.records[..., STEPS].sum())
        self.step_size = float(np.exp(np.log(run.records[:, count // 3 :, STEP_SIZE]).mean()))
        return run

    def _refit(self, runs: list[Transitions]) -> None:
        points, gradients, _ = (np.concatenate(parts, axis=1)[:, 3:] for parts in zip(*runs, strict=True))
        self.root = refitted_root(self.root, np.concatenate(points), np.concatenate(gradients))


def refitted_root(root: Floats, points: Floats, gradients: Floats) -> Floats:
    """The root of the inverse mass matrix that minimises the Fisher divergence, as nutpie's does.

    For a normal density it is exact from a few more draws than dimensions.
    """
    of_points, of_gradients = (
        np.atleast_2d(np.cov(rows)) * len(points) + PRIOR_DRAWS * np.eye(len(root))
        for rows in (np.linalg.solve(root, points.T), (gradients @ root).T)
    )
    inverse_half = _power(of_gradients, -0.5)
    half = np.linalg.inv(inverse_half)
    return root @ inverse_half @ _power(half @ of_points @ half, 0.25)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12 * values[-1]) ** exponent @ vectors.T
