"""Searching designs for the cheapest one that is enough."""

import warnings
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Generator, offers
from racesim.design import Design
from racesim.errors import InputError, whole_number
from racesim.execution.adapters import Fitter, as_estimator, estimator_name
from racesim.execution.engine import Engine, Source, check_size
from racesim.execution.isolation import time_limits
from racesim.execution.workers import Workers, open_workers
from racesim.models import Population, as_generator
from racesim.parameters import NON_NEGATIVE, POSITIVE, model, with_changes
from racesim.planning.goals import Correlation, Goal, MinReliability, listed
from racesim.planning.people import Experiment, Pool, Sitting
from racesim.planning.plan import FILES, Plan
from racesim.storage.folders import OutputFolder

TRIAL_MULTIPLES = (0.25, 0.5, 1, 2, 4)
PEOPLE = (*range(4, 20, 2), *range(20, 100, 5), *range(100, 200, 10), *range(200, 301, 25))
MOST_PEOPLE = 5000
MOST_DESIGNS = 1000
FEWEST_SIMULATIONS = 20
# A design is enough if it would still be this many Monte Carlo errors worse.
MARGIN = 2
MOST_FAILED_SHARE = 0.05
ONE_AT_A_TIME = (
    "A plan needs an estimator that fits one person at a time, because its tests take people's estimates as "
    "independent. Plan with the individual version, such as rs.Bayes for rs.HierarchicalBayes. Then check "
    "that design in an rs.Study of an rs.Population, which takes estimators of a whole sample."
)


@model
class Planner:
    """Finds how many trials, stop trials and people it takes to reach some goals.

    generator: one person's model, or a `Population` from which people are drawn. design: the starting one.
    estimator: one that fits a person at a time. target: the estimate that the goals are about.
    goals: one or more of `MaxRMSE`, `MaxIntervalWidth`, `MinReliability`, `GroupDifference`, `Correlation`.
    trials: the session lengths to try; by default from a quarter of the design's to four times it.
    stop_share: the shares of stop trials to try; by default the design's.
    vary: levels of any other paths of the design, such as `{"ssd.step": [0.025, 0.05]}`.
    people: the group sizes to try for power; by default from 4 to 300.
    simulations: how many people are simulated in each design.
    seconds_per_trial, minutes_per_person: the cost, which is counted in hours of testing.
    time_limit: seconds for one fit. seed: a whole number from 0. title: of the report.
    """

    generator: Any
    design: Any
    estimator: Any
    goals: tuple[Goal, ...] = attrs.field(converter=listed)
    target: str = "ssrt"
    trials: tuple[int, ...] = attrs.field(default=(), converter=listed)
    stop_share: tuple[float, ...] = attrs.field(default=(), converter=listed)
    vary: Mapping[str, Any] = attrs.field(factory=dict)
    people: tuple[int, ...] = attrs.field(default=PEOPLE, converter=listed)
    simulations: int = 2000
    seconds_per_trial: float = 2.5
    minutes_per_person: float = 15.0
    time_limit: float | None = None
    seed: int = 1
    title: str = "Planning an experiment"

    def __attrs_post_init__(self) -> None:
        if not self.goals or not all(isinstance(goal, Goal) for goal in self.goals):
            raise InputError(f"goals takes one or more goals, such as rs.MaxRMSE(0.02); got {self.goals!r}.")
        if len({goal.describe() for goal in self.goals}) < len(self.goals):
            raise InputError("Two of the goals are the same.")
        if not offers(as_generator(self.generator), Generator):
            raise InputError(f"A planner's generator must have a simulate method; got {self.generator!r}.")
        needs_people = any(isinstance(goal, MinReliability | Correlation) for goal in self.goals)
        if needs_people and not isinstance(self.generator, Population):
            raise InputError("Reliability and correlation need people who differ: give an rs.Population.")
        if self._fitter().whole_sample:
            raise InputError(ONE_AT_A_TIME)
        counts = {
            "simulations": whole_number(
                "A planner's simulations", self.simulations, FEWEST_SIMULATIONS, 10**7
            ),
            "seed": whole_number("A planner's seed", self.seed, 0, 2**128),
            "people": tuple(
                whole_number("A planner's people", n, 3, MOST_PEOPLE) for n in self.people or [None]
            ),
        }
        vars(self).update(counts)  # as ints, where they came as 1e4
        POSITIVE.check("seconds_per_trial", self.seconds_per_trial)
        NON_NEGATIVE.check("minutes_per_person", self.minutes_per_person)
        experiment = self._experiment(self._candidates()[1])
        fits = self.simulations * len(experiment.designs) * len(experiment.sessions)
        check_size(fits, "The planner's simulations, designs and goals")

    def run(
        self,
        out: str | Path | None = None,
        *,
        workers: int | None = None,
        executor: Any = None,
        progress: bool = True,
    ) -> Plan:
        """Simulates every design, where `Study.run` would. With `out`, writes the report there."""
        if out is not None:
            OutputFolder(out).check(FILES)
        settings, designs = self._candidates()
        experiment = self._experiment(designs)
        with open_workers(workers, executor) as processes:
            self._pilot(experiment, processes)
            pools = self._simulate(experiment, range(1, self.simulations + 1), processes, progress)
        tables, failures = [], []
        for position, pool in enumerate(pools):
            design = designs[position]
            sizes = {"trials": design.trials, "stop_trials": int(design.trials * design.stop_share + 0.5)}
            place = {"design": position} | sizes | settings[position]
            tables += [
                self._judged(goal, _for(goal, experiment, pool), design).assign(**place)
                for goal in self.goals
            ]
            status = pd.concat([session["status"] for session in pool.sessions])
            counts = status[status != OK].value_counts().items()
            failures += [
                place | {"message": text, "count": count, "fits": len(status)} for text, count in counts
            ]
        columns = [*place, "goal", "people", "hours", "metric", "value", "mcse", "enough", "n", "failed"]
        table = pd.concat(tables, ignore_index=True).reindex(columns=columns)
        table = table.astype({"people": "Int64", "enough": "boolean"})
        plan = Plan(planner=self, table=table, designs=designs, failures=pd.DataFrame(failures))
        if out is not None:
            plan.report(out)
        return plan

    def _candidates(self) -> tuple[list[dict[str, Any]], list[Any]]:
        if not isinstance(self.design, Design):
            raise InputError(f"A planner's design must be an rs.Design; got {self.design!r}.")
        usual = [max(self.design.blocks, round(self.design.trials * times)) for times in TRIAL_MULTIPLES]
        levels: dict[str, list[Any]] = {"trials": sorted(set(self.trials or usual))}
        levels |= {"stop_share": list(self.stop_share)} if self.stop_share else {}
        levels |= {path.removeprefix("design."): list(listed(given)) for path, given in self.vary.items()}
        if not 1 <= np.prod([len(given) for given in levels.values()], dtype=float) <= MOST_DESIGNS:
            raise InputError(f"A planner compares from 1 to {MOST_DESIGNS:,} designs.")
        changes = [dict(zip(levels, each, strict=True)) for each in product(*levels.values())]
        designs = [with_changes(self.design, each, prefix="design") for each in changes]
        return [
            {path: value if np.isscalar(value) else repr(value) for path, value in each.items()}
            for each in changes
        ], designs

    def _experiment(self, designs: list[Any]) -> Experiment:
        sessions = [Sitting(), *(session for goal in self.goals for session in goal.sessions())]
        needed = {_key(session): session for session in sessions}
        return Experiment(
            generator=self.generator,
            designs=designs,
            target=self.target,
            sessions=list(needed.values()),
            recorded=sorted({name for goal in self.goals for name in goal.recorded()}),
            seed=self.seed,
        )

    def _simulate(
        self, experiment: Experiment, people: range, workers: Workers, progress: bool
    ) -> list[Pool]:
        source = Source("plan", experiment, {"fits": self._fitter()}, witnessed=1)
        targets = tuple(dict.fromkeys([self.target, *experiment.recorded]))
        with Engine([source], workers, progress=progress, targets=targets) as engine:
            engine.check(jobs := source.jobs(people))
            return experiment.pools(engine.rows(jobs))

    def _fitter(self) -> Fitter:
        name = estimator_name(self.estimator)
        return as_estimator(self.estimator, name, time_limits(self.time_limit, [name]).get(name))

    def _pilot(self, experiment: Experiment, workers: Workers) -> None:
        """A few people in the largest design bring out bad input before the real work."""
        largest = max(
            experiment.designs, key=lambda design: (design.trials * design.stop_share, design.trials)
        )
        small = attrs.evolve(experiment, designs=[largest])
        for people in (1, FEWEST_SIMULATIONS):
            (pool,) = self._simulate(small, range(1, people + 1), workers, progress=False)
            if ((status := pool.sessions[0]["status"]) == OK).any():
                break
        else:
            raise InputError(f"The estimator failed on the first {people} people. {status[0]}")
        for goal in self.goals:
            goal.check(_for(goal, small, pool), self.target)

    def _judged(self, goal: Goal, pool: Pool, design: Any) -> pd.DataFrame:
        lost = goal.lost(pool)
        with np.errstate(invalid="ignore", divide="ignore"), warnings.catch_warnings(action="ignore"):
            rows = goal.measure(pool, np.unique(self.people)).reset_index(drop=True)
        lead = (rows["value"] - goal.threshold) * (1 if goal.higher_is_better else -1)
        # Power already pays for lost people. Precision among the survivors alone would flatter a design.
        enough = (lead >= MARGIN * rows["mcse"]) & bool(goal.groups or lost.mean() <= MOST_FAILED_SHARE)
        hours = self.minutes_per_person / 60 + design.trials * self.seconds_per_trial / 3600
        return rows.assign(
            goal=goal.describe(),
            hours=hours * rows["people"] * goal.groups if goal.groups else hours,
            enough=enough.astype("boolean").where(rows["metric"] == goal.metric),
            n=len(lost),
            failed=lost.sum(),
        )


def _key(session: Sitting) -> tuple[int, int]:
    return id(session.group), session.occasion


def _for(goal: Goal, experiment: Experiment, pool: Pool) -> Pool:
    """The pool with the goal's own sessions, in its order."""
    by_key = dict(zip(map(_key, experiment.sessions), pool.sessions, strict=True))
    return Pool([by_key[_key(session)] for session in goal.sessions()], pool.truths)
