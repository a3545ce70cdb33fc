"""Running any sampler's chains until their draws can be trusted."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.inference.density import LogDensity
from racesim.inference.diagnostics import Diagnostics, diagnose
from racesim.parameters import Domain

Starts = Callable[[int, np.random.Generator], Floats]
"""Gives so many dispersed points at which the density is above 0."""
Quantities = Callable[[Floats], Floats]
"""From points, as chains by draws by coordinates, to quantities by chains by draws."""


def coordinates(points: Floats) -> Floats:
    """The `Quantities` that are the points' own coordinates."""
    return np.moveaxis(points, -1, 0)


@attrs.frozen(kw_only=True)
class StoppingRule:
    """Draws are enough once every quantity has this `ess`, in bulk and tails, and an R-hat under `rhat`.

    No more than the share `divergent` may have diverged. Sampling ends anyway after `budget` gradients.
    """

    ess: float = 400
    rhat: float = 1.01
    divergent: float = 0.01
    budget: int = 1_000_000

    def __attrs_post_init__(self) -> None:
        Domain(lower=10, upper=1e6).check("ess", self.ess)
        Domain(lower=1, open_lower=True).check("rhat", self.rhat)
        Domain(lower=1).check("budget", self.budget)

    def shortfall(self, diagnostics: Diagnostics) -> float:
        """By what factor the number of draws seems too small. Under 1, they are enough."""
        by_size = self.ess / np.nanmin(diagnostics.ess, initial=np.inf)
        return max(by_size, (np.nanmax(diagnostics.rhat, initial=1) - 1) / (self.rhat - 1))


class Draws(NamedTuple):
    """All have chains and draws as their first axes, except that `quantities` has them last."""

    points: Floats
    log_density: Floats
    diverged: Booleans
    quantities: Floats

    @classmethod
    def joined(cls, runs: Sequence["Draws"]) -> "Draws":
        *others, quantities = zip(*runs, strict=True)
        return cls._make(
            [*(np.concatenate(own, axis=1) for own in others), np.concatenate(quantities, axis=2)]
        )

    def halved(self) -> "Draws":
        """Every second draw."""
        return Draws(
            self.points[:, ::2], self.log_density[:, ::2], self.diverged[:, ::2], self.quantities[..., ::2]
        )


@attrs.frozen(kw_only=True, eq=False)
class Samples:
    """A sampler's `Draws`, the verdict on them, and the number of evaluations that they took."""

    points: Floats
    log_density: Floats
    diverged: Booleans
    quantities: Floats
    diagnostics: Diagnostics
    converged: bool
    evaluations: int


class Sampler(Protocol):
    """What `Bayes` asks of its `sampler`."""

    def sample(
        self,
        density: LogDensity,
        starts: Starts,
        rng: np.random.Generator,
        rule: StoppingRule,
        quantities: Quantities = coordinates,
    ) -> Samples:
        """Sample until the `quantities` meet the rule."""


class Chains(ABC):
    """A sampler at work on one density. Draws are counted for each chain."""

    evaluations: int
    # The number of draws before the diagnostics are first taken.
    first_run: int
    # How many warm-ups it has to offer, each more careful than the last.
    attempts = 1
    # To bound the memory: the most transitions at once, and the most draws before `thin` is doubled.
    longest_run = most_kept = sys.maxsize
    thin = 1

    @abstractmethod
    def warm_up(self, attempt: int) -> None:
        """Tune the sampler. From attempt 1 on, it may learn from the draws of the last."""

    @abstractmethod
    def run(self, count: int) -> Draws:
        """The next draws, one for every `thin` transitions."""

    def divergent_share(self, draws: Draws) -> float:
        return float(draws.diverged.mean())

    def is_crawling(self, count: int, shortfall: float, attempt: int) -> bool:
        """Whether, after so many transitions, a new warm-up promises more than going on."""
        return False

    def adapt(self, diagnostics: Diagnostics) -> None:  # noqa: B027
        """Shift the effort to whatever mixes worst, before further draws."""


def sample_until_converged(chains: Chains, rule: StoppingRule) -> Samples:
    """Where the chains diverge or crawl, they warm up again and their draws so far are discarded."""
    for attempt in range(chains.attempts):
        chains.warm_up(attempt)
        runs: list[Draws] = []
        wanted = chains.first_run
        while True:
            before, left = chains.evaluations, wanted
            while left > 0 and (not runs or chains.evaluations < rule.budget):
                batch = min(left, max(1, chains.longest_run // chains.thin))
                runs.append(chains.run(batch))
                left -= batch
            runs = [draws := Draws.joined(runs)]
            diagnostics, count = diagnose(draws.quantities), draws.diverged.shape[1]
            shortfall = rule.shortfall(diagnostics)
            is_smooth = chains.divergent_share(draws) <= rule.divergent
            is_last = attempt == chains.attempts - 1 or chains.evaluations > rule.budget / 3
            if (shortfall < 1 and (is_smooth or is_last)) or chains.evaluations >= rule.budget:
                converged = bool(shortfall < 1 and is_smooth)
                return Samples(
                    **draws._asdict(),
                    diagnostics=diagnostics,
                    converged=converged,
                    evaluations=chains.evaluations,
                )
            if not is_last and (not is_smooth or chains.is_crawling(count * chains.thin, shortfall, attempt)):
                break
            affordable = (rule.budget - chains.evaluations) * wanted / (chains.evaluations - before)
            wanted = max(10, round(min(count * np.clip(1.1 * shortfall - 1, 0.25, 1.0), affordable)))
            if count + wanted > chains.most_kept:
                runs, wanted = [draws.halved()], wanted // 2
                chains.thin *= 2
            chains.adapt(diagnostics)
    raise AssertionError("the last attempt always returns")
