"""What all generators with hidden states share: each trial comes from the model of its state."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.contracts import Simulation, Truth
from racesim.design import Design
from racesim.design.factors import in_order
from racesim.design.schedule import Schedule
from racesim.errors import InputError
from racesim.models.choice import Choice
from racesim.models.finishes import Finishes
from racesim.models.race.likelihood import Likelihood
from racesim.models.race.likelihood.observations import Observations
from racesim.models.race.model import Race
from racesim.models.race_in_design import RaceInDesign
from racesim.models.session import run_session
from racesim.numerics.forward_backward import MOST_STATES
from racesim.parameters import POSITIVE, Domain, model
from racesim.runners import DDM, Runner

_TRIALS_TO_RANK_STATES = 4000
_LARGEST_ITEM_EFFECT = 5.0


@model
class Switching:
    """A subclass says which state each trial is in."""

    states: Mapping[str, Any]
    time_scale: float = 1.0
    item_effects: Any = attrs.field(default=None, eq=False, repr=lambda effects: f"<{len(effects)} items>")

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.states, Mapping) or not self.states:
            raise InputError(
                f'states maps names to models, as in {{"fast": Choice(...)}}; got {self.states!r}.'
            )
        for name, state in self.states.items():
            if not isinstance(state, Race | Choice | Runner):
                raise InputError(f"State {name!r} must be a Choice, a DDM or a Race; got {state!r}.")
        for name, (race, _) in zip(self.states, self._races, strict=True):
            if race.columns or race.slowing or race.correlation:
                raise InputError(
                    f"State {name!r} cannot have slowing, a correlation or a linear(...) parameter."
                )
        if len(self.states) > MOST_STATES:
            raise InputError(f"There can be {MOST_STATES} states at most; got {len(self.states)}.")
        POSITIVE.check("time_scale", self.time_scale)

    def _path(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        """Each trial's position among the states."""
        raise NotImplementedError

    def _most_probable(self, schedule: Schedule, path: Integers, logs: Callable[[], Floats]) -> Integers:
        """The ceiling, given a source of each trial's log-likelihood in each state."""
        raise NotImplementedError

    def _own_truth(self, ranks: Integers) -> dict[str, float]:
        return {}

    def check(self, design: Design) -> None:
        """Raise `InputError` unless every state can be run in the design."""
        self._in_design(design)
        self._scales(design.schedule(np.random.default_rng(0)))

    def parameter_names(self, design: Design) -> list[str]:
        """The names of the states' parameters in a design, cell by cell."""
        tables = [race.laid_out(design, prefixes).table for race, prefixes in self._races]
        return [entry.name for table in tables for entry in table.entries if not entry.declaration.constant]

    def simulate(self, design: Design, rng: np.random.Generator | int | None = None) -> Simulation:
        """One person's session, with each trial's true state and its most probable one."""
        races, ranks = self._in_design(design)
        rng = np.random.default_rng(rng)
        schedule = design.schedule(rng)
        path = self._path(schedule, rng)
        finishes = Finishes(np.empty(len(path)), np.empty(len(path), dtype=np.intp), np.empty(len(path)))
        for state, race in enumerate(races):
            if (chosen := path == state).any():
                drawn = race.draw(race.cells(schedule)[chosen], schedule.is_stop[chosen], rng)
                for whole, part in zip(finishes, drawn, strict=True):
                    whole[chosen] = part
        scales = self._scales(schedule)
        finishes = Finishes(finishes.go_time * scales, finishes.response, finishes.stop_time * scales)
        layout = races[0].layout
        right = layout.right[races[0].cells(schedule)]
        trials, diagnostics = run_session(design, schedule, finishes, layout.responses, right, rng)

        def log_likelihoods() -> Floats:
            seen = trials["rt"].to_numpy(), trials["ssd"].to_numpy(), finishes.response, scales
            return np.column_stack([_log_likelihoods(race, schedule, *seen) for race in races])

        values = {name: value for race in races for name, value in race.truth.values.items()}
        values |= self._own_truth(ranks) | {"states": float(len(races)), "time_scale": float(self.time_scale)}
        truth = Truth(
            values=values | diagnostics,
            on_bound=frozenset().union(*(race.truth.on_bound for race in races)),
            states=ranks[path],
            best_states=ranks[self._most_probable(schedule, path, log_likelihoods)],
        )
        return Simulation(trials=trials, truth=truth)

    def _scales(self, schedule: Schedule) -> Floats | float:
        """By how much each trial's times are stretched."""
        if self.item_effects is None:
            return self.time_scale
        if "item" not in schedule.levels:
            raise InputError('item_effects needs a design with the factor "item".')
        effects = in_order(self.item_effects, schedule.levels["item"], "item_effects")
        for effect in effects:
            Domain(-_LARGEST_ITEM_EFFECT, _LARGEST_ITEM_EFFECT).check(
                "Each item effect, a log factor,", effect
            )
        return self.time_scale * np.exp(effects)[schedule.codes["item"]]

    @cached_property
    def _races(self) -> list[tuple[Race, tuple[str, str]]]:
        """Each state as a race, with the prefixes of its parameters' names."""
        return [
            (state, (f"states.{name}.", f"states.{name}.go."))
            if isinstance(state, Race)
            else (Race(go=state), (f"states.{name}.",) * 2)
            for name, state in self.states.items()
        ]

    def _in_design(self, design: Design) -> tuple[list[RaceInDesign], Integers]:
        """The states in the design, and the rank of each by its mean RT."""
        known = vars(self).get("_last_design")
        if known is None or known[0][0].design is not design:
            races = [RaceInDesign.of(race, design, prefixes) for race, prefixes in self._races]
            if len({race.layout.responses for race in races}) > 1:
                listed = "; ".join(
                    f"{name}: {race.layout.responses}" for name, race in zip(self.states, races, strict=True)
                )
                raise InputError(f"All states must have the same responses. They have {listed}.")
            order = np.argsort([_mean_rt(race) for race in races], kind="stable")
            known = vars(self)["_last_design"] = races, np.argsort(order) + 1
        return known


def _mean_rt(race: RaceInDesign) -> float:
    """A race's mean has no closed form. All states get the same random numbers, to settle near ties."""
    rng = np.random.default_rng(0)
    cells = np.resize(race.cells(race.design.schedule(rng)), _TRIALS_TO_RANK_STATES)
    times = race.draw(cells, np.zeros(len(cells), dtype=bool), rng).go_time
    times = times[times < (race.design.deadline or np.inf)]
    return times.mean() if len(times) else np.inf


def _log_likelihoods(
    race: RaceInDesign,
    schedule: Schedule,
    rt: Floats,
    ssd: Floats,
    response: Integers,
    scales: Floats | float,
) -> Floats:
    """Up to a term that all states share."""
    rt, cells = rt / scales, race.cells(schedule)
    deadline = np.full(len(rt), race.design.deadline or np.inf) / scales
    if race.layout.single_process and not schedule.is_stop.any() and "go_failure" not in race.layout.rates:
        logs = _unraced(race, cells, rt, response, deadline)
    else:
        observed = Observations(
            cells=race.layout.cells,
            responses=race.layout.responses,
            cell=cells,
            winners=np.where(np.isnan(rt), 0, 1 << response),
            rt=rt,
            ssd=np.where(schedule.is_stop, ssd / scales, np.inf),
            deadline=deadline,
        )
        logs = Likelihood(race.layout, observed).pointwise(race.layout.table.values())
    for outliers in race.race.outliers:
        logs = outliers.mixed_with(logs, rt, deadline, len(race.layout.responses))
    return logs


def _unraced(race: RaceInDesign, cells: Integers, rt: Floats, response: Integers, deadline: Floats) -> Floats:
    """A Choice or a DDM that races nothing needs no algebra, which takes longer to bind than a session."""
    layout, right = race.layout, race.layout.right[cells]
    runner = layout.go[0].at(race.values, cells if len(layout.cells) > 1 else 0)
    toward = {"direction": 1.0 - 2 * right} if isinstance(runner, DDM) else {}
    if toward:
        logs = runner.logpdf(rt, upper=response == 0, **toward)
    else:
        accuracy = race.values[layout.rates["accuracy"][cells]]
        with np.errstate(divide="ignore"):
            share = np.log(np.where(response == right, accuracy, (1 - accuracy) / (len(layout.go) - 1)))
        logs = runner.logpdf(rt) + share
    return (
        np.where(silent, runner.logsf(deadline, **toward), logs) if (silent := np.isnan(rt)).any() else logs
    )
