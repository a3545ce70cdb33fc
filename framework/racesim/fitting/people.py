"""Real people's trials as the engine's data sets, and their fits in the order of the groups."""

from typing import Any, NamedTuple

import attrs

from racesim.contracts import Fit, SampleSimulation, Simulation, Truth
from racesim.execution.adapters import Fitter
from racesim.execution.attempts import Attempt, fit_in_bulk
from racesim.execution.data_sets import Observed
from racesim.execution.engine import Engine, Source
from racesim.execution.records import split_sample_fit
from racesim.execution.workers import Workers, open_workers
from racesim.io.groups import Groups

# Starting processes takes about this long, so a shorter job is done sooner without them.
WORTH_PROCESSES_SECONDS = 3.0


class Resources(NamedTuple):
    """Where fits run, as `fit_trials` was told. Fits with the same `code` share their processes."""

    workers: int | None
    executor: Any
    progress: bool
    code: object


class GroupFitter:
    """One estimator on the groups of a trial table. It refuses data that can never be fitted.

    A data set is one group or, for an estimator of a whole sample, all the groups of a level of the split.
    Its random stream follows from the seed and its labels, whoever else is fitted.
    """

    def __init__(self, fitter: Fitter, groups: Groups, seed: int) -> None:
        self._fitter, self._groups = fitter, groups
        self._members: dict[tuple, list[int]] = {}
        for number, keys in enumerate(groups.keys.itertuples(index=False, name=None)):
            self._members.setdefault(keys[1:], []).append(number)
        if fitter.whole_sample:
            labels = [tuple(map(str, level)) for level in self._members]
        else:
            labels = list(groups.keys.astype(str).itertuples(index=False, name=None))
        read = self._sample if fitter.whole_sample else self._person
        data = Observed(read, lambda replication: repr((seed, *labels[replication - 1])))
        self._source = Source("trials", data, {"fits": fitter})
        self._replications = range(1, len(labels) + 1)
        self._source.check(*self._source.jobs(self._replications))

    def fit_people(self, resources: Resources) -> list[Fit]:
        """A fit for each group."""
        if fits := fit_in_bulk(self._fitter, self._groups.table, self._groups.edges):
            return fits
        # A user's code goes straight to other processes, where a crash costs one fit.
        begin_here = resources.workers is None and resources.executor is None and self._fitter.built_in
        return [_with_warnings(tried.fit, tried) for tried in self._attempts(resources, begin_here)]

    def fit_samples(self, resources: Resources) -> tuple[list[Fit], dict[tuple, Fit]]:
        """A fit for each group and, for each level of the split, the population's."""
        fits, populations = [Fit()] * len(self._groups), {}
        attempts = self._attempts(resources)
        for (level, numbers), tried in zip(self._members.items(), attempts, strict=True):
            population, people = split_sample_fit(tried.fit, self._participants(numbers))
            populations[level] = _with_warnings(population, tried)
            for place, number in enumerate(numbers):
                fits[number] = people[place] if people else Fit(status=population.status)
        return fits, populations

    def _attempts(self, resources: Resources, begin_here: bool = False) -> list[Attempt]:
        """With `begin_here`, the work stays in this process until what is left is worth starting others."""
        found: dict[int, Attempt] = {}
        count = len(self._replications)
        with (
            open_workers(resources.workers, resources.executor, code=resources.code, tasks=count) as pool,
            Engine([self._source], Workers() if begin_here else pool, progress=resources.progress) as engine,
        ):
            jobs = self._source.jobs(self._replications)
            for (_, replication, _), tried in engine.attempts(jobs, self._fitter.name):
                found[replication] = tried
                # The first fit loads the kernels, and the later ones show the cost.
                if len(found) > 1 and tried.seconds * (count - len(found)) > WORTH_PROCESSES_SECONDS:
                    engine.workers = pool
        return [found[replication] for replication in self._replications]

    def _participants(self, numbers: list[int]) -> list[Any]:
        return self._groups.keys["participant"].take(numbers).tolist()

    def _person(self, replication: int) -> Simulation:
        return Simulation(trials=self._groups.trials_of(replication - 1), truth=Truth())

    def _sample(self, replication: int) -> SampleSimulation:
        numbers = list(self._members.values())[replication - 1]
        people = [self._person(number + 1) for number in numbers]
        return SampleSimulation(
            people=dict(zip(self._participants(numbers), people, strict=True)), truth=Truth()
        )


def _with_warnings(fit: Any, tried: Attempt) -> Fit:
    return attrs.evolve(fit, notes=tried.notes(fit))
