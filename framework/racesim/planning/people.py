"""Simulated people, each of whom is run in every design and as a member of every group.

A person has the same parameters and the same random numbers everywhere. Differences between designs and
between groups are thus known far better than separate samples of this size would give them.
"""

from collections.abc import Mapping
from math import isnan, nan
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimator, Fit, Simulation
from racesim.errors import InputError, unknown_name
from racesim.execution.attempts import attempt, recorded_warnings
from racesim.execution.streams import global_state_kept, lent_stream
from racesim.metrics.tables import family
from racesim.models import Population
from racesim.parameters import with_changes

ONE_AT_A_TIME = (
    "A plan needs an estimator that fits one person at a time, because its tests take people's estimates as "
    "independent. Plan with the individual version, such as rs.Bayes for rs.HierarchicalBayes. Then check "
    "that design in an rs.Study of an rs.Population, which takes estimators of a whole sample."
)


class Session(NamedTuple):
    """One way to run a person: `group` is None, shifts of parameters by name, or another generator."""

    group: Any = None
    occasion: int = 0


class Score(NamedTuple):
    truth: float
    estimate: float = nan
    lower: float = nan
    upper: float = nan
    status: str = OK


@attrs.frozen(kw_only=True)
class Experiment:
    """Runs the person with a given number. `recorded` names more truths to keep."""

    generator: Any
    designs: list[Any]
    estimator: Estimator
    target: str
    sessions: list[Session]
    recorded: list[str]
    seed: int

    def __call__(self, person: int) -> tuple[list[Score], list[float]]:
        """A score for each design and session, and the person's recorded truths."""
        with global_state_kept(), recorded_warnings():
            lent_stream(f"{self.seed} {person}")  # for code that draws from the global states
            return self._run(person)

    def _run(self, person: int) -> tuple[list[Score], list[float]]:
        scores, own = [], self.person(self.generator, person)
        truths = self.simulate(own, self.designs[0], person).truth.values if self._needs_truths else {}
        members = [self._member(own, truths, session.group, person) for session in self.sessions]
        for design in self.designs:
            for member, session in zip(members, self.sessions, strict=True):
                simulation = self.simulate(member, design, person, session.occasion)
                scores.append(self._score(simulation, self.stream(person, 2, session.occasion)))
        if missing := [name for name in self.recorded if name not in truths]:
            raise unknown_name("parameter", missing[0], truths, "the goal's confounds")
        return scores, [truths[name] for name in self.recorded]

    def stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def person(self, generator: Any, number: int) -> tuple[Any, dict[str, Any]]:
        """A model and its covariates: a random member of a population, or else the generator itself."""
        if not isinstance(generator, Population):
            return generator, {}
        rng = self.stream(number, 0, 0)
        sample = with_changes(generator, {"redraw": True}).draw(self.designs[0], rng)
        row = rng.integers(len(sample))
        values = {name: column.iloc[row] for name, column in sample.items()}
        covariates = {name: values.pop(name) for name in generator.covariates}
        return with_changes(generator.model, values), covariates

    def simulate(
        self, member: tuple[Any, dict[str, Any]], design: Any, person: int, occasion: int = 0
    ) -> Simulation:
        model, covariates = member
        simulation = model.simulate(design, self.stream(person, 1, occasion))
        if not isinstance(simulation, Simulation):
            raise InputError("A planner's generator is one person's model, or an rs.Population of them.")
        for name, value in covariates.items():
            simulation.trials[name] = value
        return simulation

    @property
    def _needs_truths(self) -> bool:
        return bool(self.recorded) or any(isinstance(session.group, Mapping) for session in self.sessions)

    def _member(self, own: Any, truths: Mapping[str, float], group: Any, person: int) -> Any:
        if not isinstance(group, Mapping):
            return own if group is None else self.person(group, person)
        changes: dict[str, float] = {}
        for name, shift in group.items():
            cells = [cell for cell in truths if name in (cell, family(cell))]
            if not cells:
                raise unknown_name("parameter", name, truths, "the generator")
            changes |= {cell: truths[cell] + shift for cell in cells}
        try:
            return with_changes(own[0], changes), own[1]
        except InputError as error:
            raise InputError(f"Cannot shift a person's parameters by {dict(group)}: {error}") from None

    def _score(self, simulation: Simulation, rng: np.random.Generator) -> Score:
        truth = simulation.truth.values.get(self.target, nan)
        fit = attempt(self.estimator, simulation.trials, "", [], start=lambda _: rng).fit
        if not isinstance(fit, Fit):
            raise InputError(ONE_AT_A_TIME)
        if fit.status != OK:
            return Score(truth, status=fit.status)
        if self.target not in fit.estimates:
            return Score(truth, status=str(unknown_name("target", self.target, fit.estimates)))
        value, lower, upper = fit.estimates[self.target][:3]
        return Score(truth, status="no estimate") if isnan(value) else Score(truth, value, lower, upper)


@attrs.frozen
class Pool:
    """One design's simulated people: a table of `Score` for each session, and their recorded truths."""

    sessions: list[pd.DataFrame]
    truths: pd.DataFrame
