"""Simulated people, each of whom is run in every design and as a member of every group.

A person has the same parameters and the same random numbers everywhere. Differences between designs and
between groups are thus known far better than separate samples of this size would give them.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import attrs
import pandas as pd

from racesim.contracts import OK, SampleSimulation, Simulation, Truth
from racesim.errors import InputError, unknown_name
from racesim.execution.data_sets import DataSets, StartStream
from racesim.execution.streams import StreamName, seeding_stream
from racesim.metrics.tables import family
from racesim.models import Population, as_generator
from racesim.parameters import with_changes

# What a person's random streams are for.
PARAMETERS, TRIALS, FIT = range(3)


class Sitting(NamedTuple):
    """One way to run a person: `group` is None, shifts of parameters by name, or another generator."""

    group: Any = None
    occasion: int = 0


class Member(NamedTuple):
    model: Any
    covariates: dict[str, Any]


@attrs.frozen
class Pool:
    """One design's simulated people: a table of scores for each session, and their recorded truths."""

    sessions: list[pd.DataFrame]
    truths: pd.DataFrame


@attrs.frozen(kw_only=True)
class Experiment(DataSets):
    """A replication is one person, and its sample has their trials in each design and session.

    `recorded` names the truths to keep besides the target's.
    """

    generator: Any
    designs: list[Any]
    target: str
    sessions: list[Sitting]
    recorded: list[str]
    seed: int

    def data_set(self, replication: int, start: StartStream = seeding_stream) -> SampleSimulation:
        def simulate(member: Member, design: Any, occasion: int = 0) -> Simulation:
            simulation = member.model.simulate(design, start((self.seed, replication - 1, TRIALS, occasion)))
            if not isinstance(simulation, Simulation):
                raise InputError("A planner's generator is one person's model, or an rs.Population of them.")
            for name, value in member.covariates.items():
                simulation.trials[name] = value
            return simulation

        own = self._drawn(self.generator, replication, start)
        first = simulate(own, self.designs[0])
        if missing := [name for name in self.recorded if name not in first.truth.values]:
            raise unknown_name("parameter", missing[0], first.truth.values, "the goal's confounds")
        members = []
        for group, _ in self.sessions:
            if isinstance(group, Mapping):
                members.append(_shifted(own, first.truth.values, group))
            else:
                members.append(own if group is None else self._drawn(group, replication, start))
        runs: dict[Hashable, Simulation] = {}
        for design in self.designs:
            for member, session in zip(members, self.sessions, strict=True):
                runs[len(runs)] = simulate(member, design, session.occasion) if runs else first
        return SampleSimulation(people=runs, truth=Truth())

    def fit_stream(self, replication: int, place: int, estimator: str) -> StreamName:
        return self.seed, replication - 1, FIT, self.sessions[place % len(self.sessions)].occasion

    def pools(self, rows: pd.DataFrame) -> list[Pool]:
        """A pool for each design, from the engine's rows."""
        truths = rows[rows["fit"] == 0].pivot(index="replication", columns="target", values="truth")
        scores = rows[rows["target"] == self.target].astype({"status": object})
        scores.loc[scores["estimate"].isna() & (scores["status"] == OK), "status"] = "no estimate"
        scores.loc[scores["status"] != OK, ["estimate", "lower", "upper"]] = float("nan")
        columns = ["truth", "estimate", "lower", "upper", "status"]
        tables = [table[columns].reset_index(drop=True) for _, table in scores.groupby("fit")]
        step = len(self.sessions)
        return [Pool(tables[first : first + step], truths) for first in range(0, len(tables), step)]

    def _drawn(self, generator: Any, replication: int, start: StartStream) -> Member:
        """A random member of a population, or else the generator itself."""
        if not isinstance(generator, Population):
            return Member(as_generator(generator), {})
        rng = start((self.seed, replication - 1, PARAMETERS, 0))
        sample = with_changes(generator, {"redraw": True}).draw(self.designs[0], rng)
        row = rng.integers(len(sample))
        values = {name: column.iloc[row] for name, column in sample.items()}
        covariates = {name: values.pop(name) for name in generator.covariates}
        return Member(with_changes(generator.model, values), covariates)


def _shifted(own: Member, truths: Mapping[str, float], shifts: Mapping[str, float]) -> Member:
    changes: dict[str, float] = {}
    for name, shift in shifts.items():
        cells = [cell for cell in truths if name in (cell, family(cell))]
        if not cells:
            raise unknown_name("parameter", name, truths, "the generator")
        changes |= {cell: truths[cell] + shift for cell in cells}
    try:
        return Member(with_changes(own.model, changes), own.covariates)
    except InputError as error:
        raise InputError(f"Cannot shift a person's parameters by {dict(shifts)}: {error}") from None
