"""Go runners that race each other and a stop runner."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Simulation
from racesim.design import Design
from racesim.design.factors import Factor
from racesim.design.schedule import Schedule
from racesim.errors import InputError, unknown_name
from racesim.models.choice import Choice
from racesim.models.departures import Outliers, Slowing
from racesim.models.finishes import Finishes
from racesim.models.race.layout import Layout, lay_out
from racesim.models.race.likelihood import Likelihood
from racesim.models.race_in_design import RaceInDesign
from racesim.models.session import run_session
from racesim.parameters import PROBABILITY, Domain, Value, model, parameter
from racesim.parameters.fields import named_values
from racesim.parameters.table import factors_of, linear_fields
from racesim.parameters.values import By, Fixed, label
from racesim.runners import DDM, Runner

MOST_RESPONSES = 32


@model
class Race:
    """A trial ends when the first runner finishes: in a response, or in none if it is the stop runner.

    go: a runner, of which each response gets a copy; a mapping from responses to runners; a `DDM`;
        or a `Choice`.
    stop: the runner that the stop signal starts.
    trigger_failure: the probability that a stop signal does not start the stop runner.
    go_failure: the probability that the go side does not start.
    responses: their names or their number. By default they are the levels of the factor `stimulus`.
        Without that factor the first response is the right one, and the default is "correct" and
        "error" if the go side tells them apart, or else the single response "go".

    These break the independent race's assumptions. They are simulated, and estimators leave them out:

    correlation: between the normal scores of the go side's and the stop runner's times, from -1 to 1.
    slowing: a `Slowing`. fast_guesses, slow_outliers: each an `Outliers`.

        Race(
            go=Wald(drift=by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2),
            stop=ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
            trigger_failure=0.05,
        )
    """

    go: Runner | Choice | Mapping[Any, Runner]
    stop: Runner | None = None
    trigger_failure: Value | None = parameter(PROBABILITY, default=None, typical=(0.001, 0.4))
    go_failure: Value | None = parameter(PROBABILITY, default=None, typical=(0.0002, 0.3))
    responses: int | Sequence[Any] | None = None
    correlation: float = 0.0
    slowing: Slowing | None = None
    fast_guesses: Outliers | None = None
    slow_outliers: Outliers | None = None

    def __attrs_post_init__(self) -> None:
        if isinstance(self.go, Mapping):
            if not self.go or not all(map(_has_one_boundary, self.go.values())) or self.responses is not None:
                raise InputError(
                    "As a mapping, Race's go names the responses and gives each a one-boundary runner."
                )
        elif not isinstance(self.go, Runner | Choice):
            raise InputError(f"Race's go must be a runner, a DDM or a Choice; got {self.go!r}.")
        if self.stop is not None and not _has_one_boundary(self.stop):
            raise InputError(f"Race's stop must be a runner with one boundary; got {self.stop!r}.")
        if self.stop is None and self.trigger_failure is not None:
            raise InputError("A Race without a stop runner cannot have a trigger_failure.")
        if isinstance(self.responses, int) and self.responses < 1:
            raise InputError(f"Race's responses must be at least 1; got {self.responses}.")
        Domain(-1, 1).check("Race's correlation", self.correlation)
        for name, kind in {"slowing": Slowing, "fast_guesses": Outliers, "slow_outliers": Outliers}.items():
            if not isinstance(getattr(self, name), kind | None):
                raise InputError(f"Race's {name} must be a {kind.__name__}; got {getattr(self, name)!r}.")

    @property
    def departures(self) -> list[str]:
        """Which of the parts that no likelihood models the race has."""
        return [
            name
            for name in ("correlation", "slowing", "fast_guesses", "slow_outliers")
            if getattr(self, name)
        ]

    @property
    def outliers(self) -> list[Outliers]:
        return [kind for kind in (self.slow_outliers, self.fast_guesses) if kind is not None]

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the trials that `linear` parameters depend on."""
        rules = [rule for part in self._parts.values() for rule in linear_fields(part).values()]
        return list(dict.fromkeys(column for rule in rules for column in rule.columns))

    @cached_property
    def factors(self) -> list[str]:
        """The factors that any parameter varies by, `accumulator` and `match` among them."""
        return list(dict.fromkeys(factor for part in self._parts.values() for factor in factors_of(part)))

    @property
    def free_families(self) -> dict[str, tuple[str, ...]]:
        """The parameters that an estimator would estimate, without their cells, and the factors of each."""
        return {
            prefix + name: value.factors if isinstance(value, By) else ()
            for prefix, part in self._parts.items()
            for name, declaration, value in named_values(part)
            if not declaration.constant and not isinstance(value, Fixed)
        }

    @property
    def _parts(self) -> dict[str, Any]:
        """All that has parameters, by the prefix of their names."""
        if isinstance(self.go, Mapping):
            go: dict[str, Any] = {f"go.{label(response)}.": runner for response, runner in self.go.items()}
        else:
            go = {"go.": self.go, "go.rt.": getattr(self.go, "rt", None)}
        return {**go, "stop.": self.stop, "": self}

    @property
    def is_single_process(self) -> bool:
        """Whether the go side is one DDM or Choice, rather than a runner for each response."""
        return isinstance(self.go, DDM | Choice)

    @property
    def needs_right_response(self) -> bool:
        """Whether the go side treats the right response differently from the wrong ones."""
        return self.is_single_process or "match" in self.factors

    @property
    def may_have_one_response(self) -> bool:
        """Whether data that record no choice at all can be taken to have a single response."""
        return isinstance(self.go, Runner) and not self.is_single_process and self.responses is None

    def response_names(self, stimuli: Sequence[Any] | None) -> tuple[Any, ...]:
        """The responses, given the levels of `stimulus` if there is such a factor."""
        if isinstance(self.go, Mapping):
            names = tuple(self.go)
        elif self.responses is not None and not isinstance(self.responses, int):
            names = tuple(Factor(self.responses).levels)
        elif stimuli is not None and self.responses in (None, len(stimuli)):
            # Sorted, so that a design and a file agree on which is the first: a DDM starts toward it.
            names = tuple(sorted(stimuli, key=lambda level: label(level).lower()))
        elif stimuli is not None and self.responses != 1:
            raise InputError(
                f"Race has {self.responses} responses for {len(stimuli)} stimuli. Give their names."
            )
        else:
            tells_apart = self.needs_right_response or "accumulator" in self.factors
            count = self.responses or (2 if tells_apart else 1)
            errors = ["error"] if count == 2 else [f"error{number}" for number in range(1, count)]
            names = ("correct", *errors) if errors else ("go",)
        if len(names) > MOST_RESPONSES:
            raise InputError(f"A race can have {MOST_RESPONSES} responses. This one has {len(names)}.")
        return names

    def cell_factors(self, available: Sequence[str], where: str) -> list[str]:
        """The factors, among the available ones, that the race's cells are made of."""
        needed = [name for name in self.factors if name not in ("accumulator", "match")]
        for name in needed:
            if name not in available:
                raise unknown_name("factor", name, [*available, "accumulator", "match"], where)
        return [name for name in available if name in needed or name == "stimulus"]

    def check(self, design: Design) -> None:
        """Raise `InputError` unless the race can be run in the design."""
        self._in_design(design)
        if self.columns:
            self.simulate(design, np.random.default_rng(0))

    def parameter_names(self, design: Design) -> list[str]:
        """The names of the parameters in a design, cell by cell."""
        return [entry.name for entry in self.laid_out(design).table.entries if not entry.declaration.constant]

    def parameters(self, design: Design) -> dict[str, float]:
        """The parameters' values in a design, and the quantities derived from them, by name."""
        return dict(self._in_design(design).truth.values)

    def laid_out(self, design: Design, prefixes: tuple[str, str] = ("", "go.")) -> Layout:
        """The race over the design's cells."""
        cells, _ = design.cells(self.cell_factors(list(design.factors), "by(...), for this design"))
        return lay_out(self, cells, self.response_names(design.levels.get("stimulus")), prefixes)

    def simulate(self, design: Design, rng: np.random.Generator | int | None = None) -> Simulation:
        """One person's session, and the parameters behind it. `rng` is a generator or a seed."""
        rng = np.random.default_rng(rng)
        race, schedule = self._in_design(design), design.schedule(rng)
        cells, columns = race.cells(schedule), _numbers(schedule, self.columns)
        added = None if self.slowing is None else self.slowing.delays(schedule)

        def draw(chosen: Any, ssd: Floats) -> Finishes:
            own = {name: (ssd if name == "ssd" else columns[name])[chosen] for name in self.columns}
            return race.draw(
                cells[chosen], schedule.is_stop[chosen], rng, own, 0.0 if added is None else added[chosen]
            )

        finishes, redraw = (
            draw(slice(None), np.full(len(cells), np.nan)),
            draw if "ssd" in self.columns else None,
        )
        trials, diagnostics = run_session(
            design, schedule, finishes, race.layout.responses, race.layout.right[cells], rng, redraw
        )
        return Simulation(
            trials=trials, truth=attrs.evolve(race.truth, values={**race.truth.values, **diagnostics})
        )

    def log_likelihood(self, data: pd.DataFrame, *, likelihood: str = "censored") -> Floats:
        """Each trial's log-likelihood at this race's values.

        With `likelihood="paper"` the deadline is ignored, as in Tanis et al.'s Equations 6 to 8.
        """
        if self.departures:
            raise InputError(f"There is no likelihood for a race with {self.departures[0]}.")
        bound = Likelihood.of(self, data, kind=likelihood)
        return bound.pointwise(bound.layout.table.values())

    def _in_design(self, design: Design) -> RaceInDesign:
        known = vars(self).get("_last_design")
        if known is None or known.design is not design:
            known = vars(self)["_last_design"] = RaceInDesign.of(self, design)
        return known


def _has_one_boundary(part: object) -> bool:
    return isinstance(part, Runner) and not isinstance(part, DDM)


def _numbers(schedule: Schedule, names: Sequence[str]) -> dict[str, Floats]:
    """The numeric columns of a session that are known before it runs, if any of them is needed."""
    if not names:
        return {}
    found: dict[str, Any] = {
        "trial": np.arange(1.0, len(schedule) + 1),
        "block": schedule.block,
        **schedule.covariates,
    }
    for name, levels in schedule.levels.items():
        if all(isinstance(level, int | float) for level in levels):
            found[name] = np.array(levels, dtype=float)[schedule.codes[name]]
    for name in set(names) - {"ssd", *found}:
        raise unknown_name("numeric column", name, ["ssd", *found], "linear(...), for this design")
    return found
