"""What all generators with hidden states share: each trial comes from the model of its state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.contracts import GoSide, Simulation, Truth
from racesim.design import Design
from racesim.errors import InputError
from racesim.models.go_sides import Choice
from racesim.models.race.kinds import NO_RESPONSE, Finishes
from racesim.models.race.likelihood.base import NO_CUT_OFFS
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.simulation import RaceInDesign, Session, lay_out_in, run_session, truth_of
from racesim.models.switching.behaviour import behaviour
from racesim.models.switching.layout import ChainLayout, SwitchingLayout
from racesim.models.switching.likelihood import SwitchingLikelihood, SwitchingTrials, check_responses
from racesim.models.switching.structure import SwitchingStructure
from racesim.parameters import model
from racesim.parameters.table import Entry, TrialRows
from racesim.runners import Runner
from racesim.trials import Schedule


class _InDesign(NamedTuple):
    """`ranks` orders the states by mean RT, from 1. `numbers` are the chain's, if all trials share them."""

    races: list[RaceInDesign]
    ranks: Integers
    chain: ChainLayout
    numbers: Floats | None
    truth: Truth


@model
class Switching(SwitchingStructure):
    """A generator whose trials each come from the model of their state."""

    def _path(self, schedule: Schedule, numbers: Floats, rng: np.random.Generator) -> Integers:
        return self.walk(numbers, len(schedule), rng)

    def _most_probable(self, numbers: Floats, path: Integers, logs: Callable[[], Floats]) -> Integers:
        """The ceiling, given a source of each trial's log-likelihood in each state."""
        raise NotImplementedError

    def _own_truth(self, design: Design, numbers: Floats | None, ranks: Integers) -> dict[str, float]:
        """The chain under the names that the hidden Markov estimators use. `ranks` number the states."""
        raise NotImplementedError

    def check(self, design: Design) -> None:
        """Raise `InputError` unless the states and the chain can be run in the design."""
        rng = np.random.default_rng(0)
        schedule = design.schedule(rng)
        self._path(schedule, self._numbers(design, schedule), rng)
        self.stretches(schedule.levels.get("item"), schedule.codes.get("item"))
        if any(race.columns for race, _ in self.races):
            self.simulate(design, 0)

    def layout_in(self, design: Design) -> SwitchingLayout:
        states = [lay_out_in(race, design, prefixes) for race, prefixes in self.races]
        return SwitchingLayout(states, self._chain_in(design))

    def entries(self, design: Design) -> list[Entry]:
        """The parameters in a design, cell by cell, and then the quantities derived from them."""
        layout = self.layout_in(design)
        return [*layout.table.named, *layout.quantities]

    def parameter_names(self, design: Design) -> list[str]:
        """The names of the parameters in a design, cell by cell."""
        return [entry.name for entry in self.layout_in(design).table.named]

    def observe(self, data: pd.DataFrame) -> SwitchingTrials:
        return SwitchingTrials.of(self, data)

    def bind(self, trials: SwitchingTrials, kind: str, cut_offs: tuple[float, float]) -> SwitchingLikelihood:
        return SwitchingLikelihood(self, trials, kind, cut_offs)

    def likelihood(
        self, data: pd.DataFrame, *, kind: str = "censored", cut_offs: tuple[float, float] = NO_CUT_OFFS
    ) -> SwitchingLikelihood:
        """The `Likelihood` of one person's trials in the order of their rows. The options are a `Race`'s."""
        return self.bind(self.observe(data), kind, cut_offs)

    def log_likelihood(self, data: pd.DataFrame, *, likelihood: str = "censored") -> Floats:
        """Each trial's log-likelihood at this model's values, given the trials before it."""
        bound = self.likelihood(data, kind=likelihood)
        return bound.pointwise(bound.own_values())

    def simulate(self, design: Design, rng: np.random.Generator | int | None = None) -> Simulation:
        """One person's session, with each trial's true state and its most probable one."""
        races, ranks, _, _, constant = self._in_design(design)
        rng = np.random.default_rng(rng)
        schedule = design.schedule(rng)
        numbers = self._numbers(design, schedule)
        path = self._path(schedule, numbers, rng)
        scales = np.broadcast_to(
            self.stretches(schedule.levels.get("item"), schedule.codes.get("item")), len(path)
        )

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
        has_ceiling = all(race.is_scored for race in races)
        truth = Truth(
            values={**values, **constant.values, **session.diagnostics},
            on_bound=constant.on_bound,
            states=ranks[path],
            best_states=ranks[self._most_probable(numbers, path, log_likelihoods)] if has_ceiling else None,
        )
        return Simulation(trials=session.trials, truth=truth)

    def _agreed(self, races: list[RaceInDesign]) -> dict[str, float]:
        """A value that all states have in common is also the truth for an estimator of one state."""
        each = [
            {
                ("go." + name.removeprefix(go) if name.startswith(go) else name.removeprefix(prefix)): value
                for name, value in race.truth.values.items()
            }
            for race, (_, (prefix, go)) in zip(races, self.races, strict=True)
        ]
        return {name: value for name, value in each[0].items() if all(own.get(name) == value for own in each)}

    def _chain_in(self, design: Design) -> ChainLayout:
        return ChainLayout(
            self, design.cells(self.chain_factors(list(design.factors), "by(...), for this design"))[0]
        )

    def _numbers(self, design: Design, schedule: Schedule) -> Floats:
        known = self._in_design(design)
        if known.numbers is not None:
            return known.numbers
        factors = self.chain_factors(list(design.factors), "")
        cell = design.cells(factors)[1][schedule.cells(factors)]
        return known.chain.numbers(
            known.chain.table.values(), TrialRows.of(cell, schedule.columns(self.chain_columns))
        )

    def _in_design(self, design: Design) -> _InDesign:
        known = vars(self).get("_last_design")
        if known is not None and known.races[0].design is design:
            return known
        races = [race.in_design(design, prefixes) for race, prefixes in self.races]
        check_responses(self.names, [race.layout.responses for race in races])
        if any(race.race.kinds != races[0].race.kinds for race in races):
            raise InputError("All states must have the same kinds of trial.")
        items = design.levels.get("item")
        stretches = np.atleast_1d(self.stretches(items, np.arange(len(items or ()))))
        paces, behaviours = zip(*(behaviour(race, stretches) for race in races), strict=True)
        ranks = np.argsort(np.argsort(paces, kind="stable")) + 1
        chain = self._chain_in(design)
        chain.table.check_changed_cells()
        values = chain.table.values()
        numbers = None if chain.varies else chain.numbers(values, TrialRows.of(np.zeros(1, np.intp)))
        own = truth_of(chain.table, chain.derived(values))
        if np.all(stretches == 1):
            behaviours = tuple(
                _emitted(race, go) | own
                for race, (_, (_, go)), own in zip(races, self.races, behaviours, strict=True)
            )
        by_rank = {
            f"{name}[state={rank}]": value
            for rank, truth in zip(ranks, behaviours, strict=True)
            for name, value in truth.items()
        }
        truth = Truth(
            values={
                **own.values,
                **by_rank,
                **self._agreed(races),
                **self._own_truth(design, numbers, ranks),
                "states": float(len(races)),
                "time_scale": float(self.time_scale),
            },
            on_bound=own.on_bound.union(*(race.truth.on_bound for race in races)),
        )
        known = vars(self)["_last_design"] = _InDesign(races, ranks, chain, numbers, truth)
        return known


def _emitted(race: RaceInDesign, prefix: str) -> dict[str, float]:
    """The parameters of a state's one distribution of RTs, as an emission of the same kind names them."""
    go = race.race.go
    if isinstance(go, Choice):
        prefix += "rt."
    elif not (isinstance(go, Runner) and isinstance(go, GoSide)):
        return {}
    return {
        "rt." + name.removeprefix(prefix): value
        for name, value in race.truth.values.items()
        if name.startswith(prefix) and "[" not in name
    }


def chain_truth(ranks: Integers, shares: Floats, matrix: Floats | None = None) -> dict[str, float]:
    truth = {f"share[state={rank}]": share for rank, share in zip(ranks, shares.tolist(), strict=True)}
    for (i, j), value in () if matrix is None else np.ndenumerate(matrix):
        name = f"stay[state={ranks[i]}]" if i == j else f"transition[from={ranks[i]},to={ranks[j]}]"
        truth[name] = float(value)
    return truth


def _log_likelihoods(race: RaceInDesign, schedule: Schedule, session: Session, scales: Floats) -> Floats:
    """Up to a term that all states share."""
    layout, rows = race.layout, race.rows(schedule, session.ssd)
    rt = session.rt / scales
    deadline = (race.design.deadline or np.inf) / scales
    silent = session.response == NO_RESPONSE
    if layout.failures.bindings or layout.contaminants or race.stops(schedule).any():
        trials = RaceTrials(
            number=np.arange(len(schedule), dtype=float),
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
