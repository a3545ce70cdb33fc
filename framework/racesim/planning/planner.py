"""Searching designs for the cheapest one that is enough."""

import warnings
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.errors import InputError, whole_number
from racesim.execution.adapters import as_estimator
from racesim.execution.parallel import parallel_map
from racesim.models import Population
from racesim.parameters import NON_NEGATIVE, POSITIVE, model, with_changes
from racesim.planning.goals import Correlation, Goal, MinReliability, listed
from racesim.planning.people import ONE_AT_A_TIME, Experiment, Pool, Score, Session
from racesim.planning.plan import FILES, Plan
from racesim.report.page import check_folder

TRIAL_MULTIPLES = (0.25, 0.5, 1, 2, 4)
PEOPLE = (*range(4, 20, 2), *range(20, 100, 5), *range(100, 200, 10), *range(200, 301, 25))
MOST_PEOPLE = 5000
MOST_DESIGNS = 1000
FEWEST_SIMULATIONS = 20
# A design is enough if it would still be this many Monte Carlo errors worse.
MARGIN = 2
MOST_FAILED_SHARE = 0.05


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
    seed: a whole number from 0. title: of the report.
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
    seed: int = 1
    title: str = "Planning an experiment"

    def __attrs_post_init__(self) -> None:
        if not self.goals or not all(isinstance(goal, Goal) for goal in self.goals):
            raise InputError(f"goals takes one or more goals, such as rs.MaxRMSE(0.02); got {self.goals!r}.")
        if len({goal.describe() for goal in self.goals}) < len(self.goals):
            raise InputError("Two of the goals are the same.")
        if not hasattr(self.generator, "simulate"):
            raise InputError(f"A planner's generator must have a simulate method; got {self.generator!r}.")
        needs_people = any(isinstance(goal, MinReliability | Correlation) for goal in self.goals)
        if needs_people and not isinstance(self.generator, Population):
            raise InputError("Reliability and correlation need people who differ: give an rs.Population.")
        if getattr(as_estimator(self.estimator), "whole_sample", False):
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
        self._candidates()

    def run(
        self, out: str | Path | None = None, *, workers: int | None = None, progress: bool = True
    ) -> Plan:
        """Simulates every design on `workers` cores (by default all). With `out`, writes the report there."""
        if out is not None:
            check_folder(Path(out), FILES)
        settings, designs = self._candidates()
        experiment = self._experiment(designs)
        self._pilot(experiment)
        people = parallel_map(
            experiment, range(self.simulations), workers=workers, progress=progress, unit="person"
        )
        tables, failures = [], []
        for position, pool in enumerate(_pools(experiment, people)):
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
        if not hasattr(self.design, "stop_share"):
            raise InputError(f"A planner's design must be an rs.Design; got {self.design!r}.")
        usual = [max(self.design.blocks, round(self.design.trials * times)) for times in TRIAL_MULTIPLES]
        levels = {"trials": sorted(set(self.trials or usual))}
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
        needed = {_key(session): session for goal in self.goals for session in goal.sessions()}
        return Experiment(
            generator=self.generator,
            designs=designs,
            estimator=as_estimator(self.estimator),
            target=self.target,
            sessions=list(needed.values()),
            recorded=sorted({name for goal in self.goals for name in goal.recorded()}),
            seed=self.seed,
        )

    def _pilot(self, experiment: Experiment) -> None:
        """A few people in the largest design bring out bad input before the real work."""
        largest = max(
            experiment.designs, key=lambda design: (design.trials * design.stop_share, design.trials)
        )
        small = attrs.evolve(experiment, designs=[largest])
        people = [small(0)]
        while all(scores[0].status != OK for scores, _ in people):
            if len(people) == FEWEST_SIMULATIONS:
                raise InputError(
                    f"The estimator failed on the first {len(people)} people. {people[0][0][0].status}"
                )
            people.append(small(len(people)))
        for goal in self.goals:
            goal.check(_for(goal, small, _pools(small, people)[0]), self.target)

    def _judged(self, goal: Goal, pool: Pool, design: Any) -> pd.DataFrame:
        lost = np.any([session["status"] != OK for session in pool.sessions], axis=0)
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


def _key(session: Session) -> tuple[int, int]:
    return id(session.group), session.occasion


def _pools(experiment: Experiment, people: list[tuple[list[Score], list[float]]]) -> list[Pool]:
    truths = pd.DataFrame([recorded for _, recorded in people], columns=experiment.recorded)
    tables = [pd.DataFrame(list(scores)) for scores in zip(*(scores for scores, _ in people), strict=True)]
    step = len(experiment.sessions)
    return [Pool(tables[first : first + step], truths) for first in range(0, len(tables), step)]


def _for(goal: Goal, experiment: Experiment, pool: Pool) -> Pool:
    """The pool with the goal's own sessions, in its order."""
    by_key = dict(zip(map(_key, experiment.sessions), pool.sessions, strict=True))
    return Pool([by_key[_key(session)] for session in goal.sessions()], pool.truths)
