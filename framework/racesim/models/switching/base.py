"""What all generators with hidden states share: each trial comes from the model of its state."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.contracts import GoSide, Simulation, Truth
from racesim.design import Design
from racesim.design.factors import in_order
from racesim.errors import InputError
from racesim.models.race.kinds import NO_RESPONSE, Finishes
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.model import Race
from racesim.models.race.simulation import RaceInDesign, Session, lay_out_in, run_session
from racesim.numerics.forward_backward import MOST_STATES
from racesim.parameters import POSITIVE, Domain, model
from racesim.parameters.paths import settings_of
from racesim.parameters.table import Entry, check_coefficients
from racesim.runners import Runner
from racesim.trials import Schedule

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
            if not isinstance(state, Race | Runner | GoSide):
                raise InputError(f"State {name!r} must be a Choice, a DDM or a Race; got {state!r}.")
        for name, (race, _) in zip(self.states, self._races, strict=True):
            if race.departures:
                raise InputError(f"State {name!r} cannot have {race.departures[0]}.")
        declared = [
            (prefix + name, *rest) for race, (prefix, _) in self._races for name, *rest in race.declared
        ]
        check_coefficients(declared, settings_of(self))  # type: ignore[arg-type]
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
        if any(race.columns for race, _ in self._races):
            self.simulate(design, 0)

    def entries(self, design: Design) -> list[Entry]:
        """The states' parameters in a design, cell by cell, and the quantities derived from them."""
        layouts = [lay_out_in(race, design, prefixes) for race, prefixes in self._races]
        return [entry for layout in layouts for entry in (*layout.table.named, *layout.quantities)]

    def parameter_names(self, design: Design) -> list[str]:
        """The names of the states' parameters in a design, cell by cell."""
        tables = [lay_out_in(race, design, prefixes).table for race, prefixes in self._races]
        return list(dict.fromkeys(entry.name for table in tables for entry in table.named))

    def simulate(self, design: Design, rng: np.random.Generator | int | None = None) -> Simulation:
        """One person's session, with each trial's true state and its most probable one."""
        races, ranks = self._in_design(design)
        rng = np.random.default_rng(rng)
        schedule = design.schedule(rng)
        path = self._path(schedule, rng)
        scales = np.broadcast_to(self._scales(schedule), len(path))

        def draw(chosen: Any, ssd: Floats) -> Finishes:
            trials = np.arange(len(path))[chosen]
            go_time, stop_time = np.empty((2, len(trials)))
            response = np.empty(len(trials), dtype=np.intp)
            for state, race in enumerate(races):
                if (own := path[chosen] == state).any():
                    go_time[own], response[own], stop_time[own] = race.draw(schedule, trials[own], ssd, rng)
            return Finishes(go_time * scales[chosen], response, stop_time * scales[chosen])

        def log_likelihoods() -> Floats:
            return np.column_stack([_log_likelihoods(race, schedule, session, scales) for race in races])

        session = run_session(races[0], schedule, draw, any("ssd" in own.race.columns for own in races), rng)
        values = {
            name: own for race in races for name, own in race.true_values(schedule, session.ssd).items()
        }
        values |= self._own_truth(ranks) | {"states": float(len(races)), "time_scale": float(self.time_scale)}
        has_ceiling = all(race.is_scored for race in races)
        truth = Truth(
            values=values | session.diagnostics,
            on_bound=frozenset().union(*(race.truth.on_bound for race in races)),
            states=ranks[path],
            best_states=ranks[self._most_probable(schedule, path, log_likelihoods)] if has_ceiling else None,
        )
        return Simulation(trials=session.trials, truth=truth)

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
            races = [RaceInDesign(race, design, prefixes) for race, prefixes in self._races]
            if len({race.layout.responses for race in races}) > 1:
                listed = "; ".join(
                    f"{name}: {race.layout.responses}" for name, race in zip(self.states, races, strict=True)
                )
                raise InputError(f"All states must have the same responses. They have {listed}.")
            if any(race.race.kinds != races[0].race.kinds for race in races):
                raise InputError("All states must have the same kinds of trial.")
            order = np.argsort([_mean_rt(race) for race in races], kind="stable")
            known = vars(self)["_last_design"] = races, np.argsort(order) + 1
        return known


def _mean_rt(race: RaceInDesign) -> float:
    """A race's mean has no closed form. All states get the same random numbers, to settle near ties."""
    rng = np.random.default_rng(0)
    schedule = race.design.schedule(rng)
    rows = race.rows(schedule, np.full(len(schedule), np.inf))
    rows = rows.take(np.resize(rows.index, _TRIALS_TO_RANK_STATES))
    times = race.layout.draw(
        race.values, rows, np.zeros(len(rows.cell), dtype=bool), rng, tentative=True
    ).go_time
    times = times[times < (race.design.deadline or np.inf)]
    return times.mean() if len(times) else np.inf


def _log_likelihoods(race: RaceInDesign, schedule: Schedule, session: Session, scales: Floats) -> Floats:
    """Up to a term that all states share."""
    layout, rows = race.layout, race.rows(schedule, session.ssd)
    rt = session.rt / scales
    deadline = (race.design.deadline or np.inf) / scales
    silent = session.response == NO_RESPONSE
    if layout.failures.bindings or layout.contaminants or race.stops(schedule).any():
        trials = RaceTrials(
            cells=layout.cells,
            responses=layout.responses,
            kinds=schedule.kinds,
            cell=rows.cell,
            kind=schedule.kind,
            winners=np.where(silent, 0, 1 << np.maximum(session.response, 0)),
            rt=rt,
            ssd=session.ssd / scales,
            deadline=deadline,
            columns=rows.columns,
        )
        likelihood = RaceLikelihood(race.race, trials)
        return likelihood.pointwise(likelihood.own_values())
    # A go side that races nothing is its own likelihood, and binding the algebra takes longer than a session.
    is_alike = len(layout.cells) == 1 and not race.race.columns
    go, right = layout.go_side(race.values, rows.take(0) if is_alike else rows), layout.right[rows.cell]
    logs = go.log_density(rt, session.response, right, len(layout.responses))
    return (
        np.where(silent, go.log_survival(deadline, right, len(layout.responses)), logs)
        if silent.any()
        else logs
    )
