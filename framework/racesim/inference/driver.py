"""Tuning a sampler, and running it until its draws can be trusted."""

from collections.abc import Callable

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.inference.adaptation import refitted_factor
from racesim.inference.density import LogDensity
from racesim.inference.diagnostics import Diagnostics, diagnose
from racesim.inference.hmc import Transitions, run_chains

# Each attempt's target acceptance rate and the duration of its trajectories. A little over a quarter turn
# suits a nearly normal density at half the cost of NUTS (0), which later attempts use with smaller steps.
_ATTEMPTS = ((0.8, 1.9), (0.87, 0.0), (0.95, 0.0), (0.98, 0.0))
_FIRST_WARM_UP = (20, 40)
_STEP_TUNING = 15
# An attempt is given up when it needs this many draws for each effective one that is asked for.
_PATIENCE = 12


@attrs.frozen(kw_only=True)
class StoppingRule:
    """Draws are enough once every quantity has this `ess`, in bulk and tails, and an R-hat under `rhat`.

    No more than the share `divergent` may have diverged. Sampling ends anyway after `budget` gradients.
    """

    ess: float = 400
    rhat: float = 1.01
    divergent: float = 0.01
    budget: int = 1_000_000

    def shortfall(self, diagnostics: Diagnostics) -> float:
        """By what factor the number of draws seems too small. Under 1, they are enough."""
        by_size = self.ess / np.nanmin(diagnostics.ess, initial=np.inf)
        return max(by_size, (np.nanmax(diagnostics.rhat, initial=1) - 1) / (self.rhat - 1))


@attrs.frozen(kw_only=True, eq=False)
class Samples:
    """`points` is chains by draws by coordinates, and `quantities` is quantities by chains by draws."""

    points: Floats
    log_density: Floats
    diverged: Booleans
    quantities: Floats
    diagnostics: Diagnostics
    converged: bool
    evaluations: int


def sample(
    density: LogDensity,
    starts: Floats,
    root: Floats,
    rng: np.random.Generator,
    rule: StoppingRule,
    quantities: Callable[[Floats], Floats] = lambda points: np.moveaxis(points, -1, 0),
) -> Samples:
    """Sample from a start for each chain. The rule applies to the `quantities` of the points.

    `root` times its transpose is a first guess at the covariance. Where the sampler diverges or crawls, its
    draws so far tune a new attempt and are then discarded.
    """
    chains = _Chains(density, starts, root, rng)
    for draws in _FIRST_WARM_UP:
        chains.refit(chains.run(draws, _ATTEMPTS[0][0]))
    for attempt, (acceptance, chains.duration) in enumerate(_ATTEMPTS):
        chains.run(_STEP_TUNING * 3**attempt, acceptance)
        runs = [chains.run(max(20, round(min(2.5 * rule.ess, 2000) / len(starts))))]
        values = quantities(runs[0].points)
        while True:
            diagnostics, diverged = diagnose(values), np.concatenate([run.diverged for run in runs], axis=1)
            is_stuck = np.ptp(runs[0].points[..., 0]) == 0
            shortfall, is_smooth = (
                rule.shortfall(diagnostics),
                diverged.mean() <= rule.divergent and not is_stuck,
            )
            converged, spent = shortfall < 1 and is_smooth, chains.evaluations >= rule.budget
            is_last = attempt == len(_ATTEMPTS) - 1 or chains.evaluations > rule.budget / 3
            if converged or spent or (is_last and shortfall < 1):
                return Samples(
                    points=np.concatenate([run.points for run in runs], axis=1),
                    log_density=np.concatenate([run.log_density for run in runs], axis=1),
                    diverged=diverged,
                    quantities=values,
                    diagnostics=diagnostics,
                    converged=converged,
                    evaluations=chains.evaluations,
                )
            if not is_last and (not is_smooth or diverged.size > _PATIENCE * rule.ess * 2**attempt):
                chains.refit(
                    Transitions(*(np.concatenate(parts, axis=1) for parts in zip(*runs, strict=True)))
                )
                break
            affordable = (
                (rule.budget - chains.evaluations) * runs[-1].diverged.shape[1] / runs[-1].evaluations
            )
            wanted = diverged.shape[1] * np.clip(1.1 * shortfall - 1, 0.25, 1.0)
            runs.append(chains.run(max(10, round(min(wanted, affordable)))))
            values = np.concatenate([values, quantities(runs[-1].points)], axis=2)
    raise AssertionError("the last attempt always returns")


@attrs.define
class _Chains:
    density: LogDensity
    points: Floats
    root: Floats
    rng: np.random.Generator
    step_size: float = attrs.field()
    duration: float = _ATTEMPTS[0][1]
    evaluations: int = 0

    @step_size.default
    def _step_for_a_normal_density(self) -> float:
        return self.density.size**-0.25

    def run(self, draws: int, acceptance: float = 0.0) -> Transitions:
        run = run_chains(
            self.density, self.points, self.root, self.step_size, draws, self.rng, acceptance, self.duration
        )
        self.points, self.evaluations = run.points[:, -1], self.evaluations + run.evaluations
        self.step_size = float(np.exp(np.log(run.step_sizes[:, draws // 3 :]).mean()))
        return run

    def refit(self, run: Transitions) -> None:
        points, gradients = (
            part[:, 3:].reshape(-1, self.density.size) for part in (run.points, run.gradients)
        )
        self.root = refitted_factor(self.root, points, gradients)
