"""The contract of a runner, as checks that anyone can run on their own."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.models import Race
from racesim.models.go_sides import has_one_boundary
from racesim.parameters.fields import given_parameters, with_values
from racesim.parameters.table import factors_of, is_uniform
from racesim.parameters.values import unfixed
from racesim.runners import Runner
from racesim.runners.base import LONGEST_TIME
from racesim.testing.checks import Checks, Fault, require_global_streams_untouched, run_checks

DRAWS = 400_000
# The chance that a sound runner fails one of the checks that rest on draws.
FALSE_ALARM = 1e-6
TOLERANCE = 2e-5
GRADIENT_TOLERANCE = 1e-3
FAR_TAIL = -50.0
LONGEST_RT = 40.0


def check_runner(runner: Any) -> Checks:
    """Checks a runner's contract, and raises `ContractError`, which says what to mend, if it is broken.

    The checks hold at the runner's own values, so run them at ordinary values and at extreme ones.
    """
    if isinstance(runner, type):
        raise InputError(
            f"{runner.__name__} is a class. Give an instance with values: {runner.__name__}(...)."
        )
    if not is_uniform(runner):
        factors = factors_of(runner) or ["a formula"]
        raise InputError(f"The runner varies by {', '.join(factors)}. Check it with plain numbers.")
    trial = _RunnerChecks(runner)
    return run_checks(
        {
            "well-formed results": trial.well_formed,
            "leaves the global random state alone": lambda: require_global_streams_untouched(trial.sample),
            "reproducible from its rng": trial.reproducible,
            "density integrates to the finishing probability": trial.total,
            "survival agrees with density": trial.survival,
            "survival holds in the far tail": trial.far_tail,
            "draws agree with density and survival": trial.draws_agree,
            "support, quantiles and moments agree": trial.summaries,
            "parameters may be arrays": trial.arrays,
            "a race scores it by its own density": trial.scored_in_a_race,
            "gradients are right": trial.gradients,
        }
    )


@attrs.frozen(slots=False)
class _RunnerChecks:
    runner: Any

    def sample(self, size: int = 1000, seed: int = 1) -> Floats:
        return self.runner.sample(size, np.random.default_rng(seed))

    def finished(self, times: Any) -> Floats:
        return -np.expm1(self.runner.logsf(times))

    @cached_property
    def knots(self) -> Floats:
        """Times that cut the whole axis into pieces on which the density is tame, wherever it lies."""
        draws = self.sample(20_000, seed=2)
        bulk = np.quantile(draws[np.isfinite(draws)], np.linspace(0, 1, 41))
        outward = (bulk[30] - bulk[10] or 1.0) * 4.0 ** np.arange(-12, 26)
        knots = np.concatenate(
            [bulk, bulk[0] - outward, bulk[-1] + outward, [0], np.geomspace(1e-3, 1e3, 25)]
        )
        return np.unique(np.append(knots[(knots > -100) & (knots < LONGEST_TIME)], [-100, LONGEST_TIME]))

    @cached_property
    def integral(self) -> tuple[Floats, float]:
        """The density's integral up to each knot, and a tolerance for it."""
        from scipy.integrate import quad

        def density(t: float) -> float:
            return np.exp(self.runner.logpdf(np.array([t]))[0])

        pieces, errors = np.transpose([quad(density, a, b, epsabs=1e-9)[:2] for a, b in pairwise(self.knots)])
        return np.append(0, np.cumsum(pieces)), TOLERANCE + min(errors.sum(), 1e-3)

    def well_formed(self) -> None:
        if not isinstance(self.runner, Runner) or not attrs.has(type(self.runner)):
            raise Fault("A runner is a subclass of rs.Runner that is decorated with @rs.model.")
        draws = self.sample()
        if np.shape(draws) != (1000,) or np.isnan(draws).any() or not np.isfinite(draws).any():
            raise Fault(
                "`sample(size, rng)` must give `size` times, with inf for a run that never ends, and no NaN."
            )
        if not self.runner.is_scored:
            raise Fault("It only simulates. To be checked and fitted, it needs `logpdf(t)` and `logsf(t)`.")
        for name, before in (("logpdf", "-inf"), ("logsf", "0")):
            values = getattr(self.runner, name)(self.knots)
            if np.shape(values) != self.knots.shape:
                raise Fault(f"`{name}(t)` must give an array of the shape of `t`.")
            # Beyond an hour, overflow does no harm.
            if (stray := self.knots[np.isnan(values) & (self.knots < 3600)]).size:
                nearest = stray[np.argmin(abs(stray - np.median(draws)))]
                raise Fault(
                    f"`{name}` is NaN at t = {nearest:.4g}. Before the earliest time it must be {before}."
                )
        survival = np.exp(self.runner.logsf(self.knots))
        if (survival > 1 + 1e-9).any() or (np.diff(survival) > 1e-9).any():
            raise Fault("`logsf` must fall from 0: it is the log of the probability of NOT having finished.")

    def reproducible(self) -> None:
        if not np.array_equal(self.sample(), self.sample()):
            raise Fault("Equal `rng`s give different draws. Draw from the `rng` that `sample` is given.")
        if np.array_equal(self.sample(), self.sample(seed=2)):
            raise Fault("Different `rng`s give the same draws. Draw from the `rng` that `sample` is given.")

    def total(self) -> None:
        (integral, tolerance), finished = self.integral, self.finished(self.knots)
        last = np.flatnonzero(~np.isnan(integral + finished))[-1]
        if abs(integral[last] - finished[last]) > tolerance:
            raise Fault(
                f"The density integrates to {integral[last]:.6g}, and by `logsf` a share "
                f"{finished[last]:.6g} of runs finish. Look for a missing constant, Jacobian or truncation "
                "in `logpdf`."
            )

    def survival(self) -> None:
        (integral, tolerance), finished = self.integral, self.finished(self.knots)
        worst = np.nanargmax(abs(integral - finished))
        if abs(integral[worst] - finished[worst]) > tolerance:
            raise Fault(
                f"By t = {self.knots[worst]:.4g} a share {finished[worst]:.6g} has finished according to "
                f"`logsf`, and {integral[worst]:.6g} according to `logpdf`. Make them one distribution."
            )

    def far_tail(self) -> None:
        times = np.median(self.sample()) + np.geomspace(1e-3, 100, 2000)
        lost = (self.runner.logsf(times[:-1]) == -np.inf) & (self.runner.logpdf(times[1:]) > FAR_TAIL)
        if lost.any():
            raise Fault(
                f"`logsf` is -inf at t = {times[np.argmax(lost)]:.4g}, where runs still finish, so one slow "
                "RT would ruin a fit. Compute the tail itself, and not log(1 - cdf)."
            )

    def draws_agree(self) -> None:
        from scipy.stats import rankdata

        draws = self.sample(DRAWS, seed=3)
        for name, expected in (("logsf", self.finished(self.knots)), ("logpdf", self.integral[0])):
            self._require_distribution(draws, expected, f"`sample` disagrees with `{name}`")
        ranks = rankdata(draws)
        if (lagged := np.corrcoef(ranks[1:], ranks[:-1])[0, 1]) ** 2 * DRAWS > -2 * np.log(FALSE_ALARM):
            raise Fault(f"Successive draws correlate ({lagged:.3f}). They must be independent.")

    def _require_distribution(self, draws: Floats, expected: Floats, fault: str) -> None:
        observed = np.searchsorted(np.sort(draws), self.knots, side="right") / len(draws)
        worst = np.nanargmax(abs(observed - expected))
        # The Dvoretzky-Kiefer-Wolfowitz bound.
        if abs(observed[worst] - expected[worst]) > np.sqrt(np.log(2 / FALSE_ALARM) / (2 * len(draws))):
            share = f"a share {observed[worst]:.4f} of draws are within {self.knots[worst]:.4g} s"
            raise Fault(f"{fault}: {share}, and {expected[worst]:.4f} should be.")

    def summaries(self) -> None:
        earliest, latest = self.runner.support()
        if self.finished(np.nextafter(earliest, -np.inf)) > TOLERANCE or (
            np.isfinite(latest) and self.finished(LONGEST_TIME) - self.finished(latest) > TOLERANCE
        ):
            raise Fault(f"Runs finish outside `support()`, which is ({earliest:.4g}, {latest:.4g}).")
        shares = np.array([0.1, 0.5, 0.9])
        shares = shares[shares < self.finished(LONGEST_TIME)]
        if len(shares) and not np.allclose(self.finished(self.runner.quantile(shares)), shares, atol=1e-4):
            raise Fault("`quantile(p)` is not the time by which a share p has finished according to `logsf`.")
        # The numerical default is the yardstick, where the tail is light enough for it.
        if type(self.runner).moments is not Runner.moments and self.runner.logsf(1e4) < FAR_TAIL:
            own, expected = self.runner.moments(), Runner.moments(self.runner)
            if not np.allclose(own, expected, rtol=1e-3, atol=1e-6):
                given, right = (" and ".join(f"{float(x):.5g}" for x in pair) for pair in (own, expected))
                raise Fault(f"`moments()` gives {given}, and the mean and SD by `logsf` are {right}.")

    def arrays(self) -> None:
        """Generators and estimators give each trial its own values, one parameter or all at a time."""
        advice = "Use NumPy's functions, `np.where` for `if`, and pass `size` to each draw."
        times = np.quantile(self.sample(), np.linspace(0.05, 0.6, 12))
        for name, (own, other) in self._neighbours().items():
            neighbour = attrs.evolve(self.runner, **{name: other})

            def alternating(size: int, name: str = name, pair: tuple[float, float] = (own, other)) -> Any:
                return with_values(self.runner, {name: np.resize(pair, size)})

            try:
                for method in ("logpdf", "logsf"):
                    each = [getattr(runner, method)(times) for runner in (self.runner, neighbour)]
                    expected = np.where(np.arange(len(times)) % 2, each[1], each[0])
                    if not np.allclose(getattr(alternating(len(times)), method)(times), expected, atol=1e-9):
                        raise Fault(f"`{method}` is wrong when {name} is an array. {advice}")
                draws = alternating(DRAWS).sample(DRAWS, np.random.default_rng(4))
            except (TypeError, ValueError) as error:
                raise Fault(
                    f"With an array for {name} it raises {type(error).__name__}: {error} {advice}"
                ) from None
            # Against the runner's own draws, so that a sampler that is wrong anyway is not blamed twice.
            alone = np.sort(neighbour.sample(2 * DRAWS, np.random.default_rng(5)))
            expected = np.searchsorted(alone, self.knots, side="right") / len(alone)
            self._require_distribution(
                draws[1::2][: DRAWS // 4], expected, f"`sample` is wrong when {name} is an array"
            )

    def _neighbours(self) -> dict[str, tuple[float, float]]:
        """Each parameter's value, and another that the runner accepts."""
        found = {}
        for name, declaration, given in given_parameters(self.runner):
            value = unfixed(given)
            for other in () if declaration.constant else (value * 1.1 or 0.05, value * 0.9):
                try:
                    attrs.evolve(self.runner, **{name: other})
                except InputError:
                    continue
                found[name] = value, other
                break
        return found

    @cached_property
    def race_trials(self) -> pd.DataFrame:
        draws = self.sample()
        times = np.quantile(draws[np.isfinite(draws) & (draws > 0)], np.linspace(0.05, 0.95, 19))
        trials = pd.DataFrame({"rt": times, "correct": np.arange(len(times)) % 2.0})[times < LONGEST_RT]
        if trials.empty:
            raise Fault("Its times are too long for a race. They must be in seconds.")
        return trials

    def scored_in_a_race(self) -> None:
        """With its responses unknown, a race of two has the density 2 f S, and a diffusion its own."""
        times = self.race_trials["rt"].to_numpy()
        expected = self.runner.logpdf(times)
        if has_one_boundary(self.runner):
            expected = expected + self.runner.logsf(times) + np.log(2)
        found = Race(go=self.runner, responses=2).log_likelihood(self.race_trials[["rt"]])
        if not np.allclose(found, expected, rtol=1e-6, atol=1e-6):
            raise Fault(
                f"A race gives its trials a log-likelihood of {found.sum():.6g}, and its own `logpdf` and "
                f"`logsf` give {expected.sum():.6g}. They must broadcast over `t` and the parameters alike."
            )

    def gradients(self) -> None:
        """Through a race of two such runners, whose likelihood holds both density and survival."""
        likelihood = Race(go=self.runner, responses=2).likelihood(self.race_trials)
        values = likelihood.own_values()
        gradient = likelihood(values)[1]
        for position, entry in enumerate(likelihood.parameters):
            step = np.zeros(len(values))
            step[position] = size = 1e-5 * (abs(entry.value) or 1.0)
            if all(entry.value + sign * size in entry.declaration.domain for sign in (-1, 1)):
                slope = (likelihood(values + step)[0] - likelihood(values - step)[0]) / (2 * size)
                if not abs(slope - gradient[position]) <= GRADIENT_TOLERANCE * (abs(slope) + 1e-5 / size):
                    raise Fault(
                        f"The log-likelihood's gradient in {entry.name.removeprefix('go.')} is "
                        f"{gradient[position]:.6g}, and finite differences give {slope:.6g}. `logpdf` and "
                        "`logsf` must be smooth, in double precision, and any derivative that is written "
                        "out must fit them."
                    )
