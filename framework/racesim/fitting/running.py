"""One estimator over all the groups of a trial table. A fit that fails is a result like any other."""

import time
import uuid
from functools import partial
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import Estimator, Fit, SampleFit
from racesim.execution.attempts import attempt, recorded_warnings
from racesim.execution.compiling import compiling_in_turn
from racesim.execution.modules import is_builtin
from racesim.execution.parallel import parallel_map
from racesim.execution.streams import global_state_kept
from racesim.execution.workers import one_thread
from racesim.io.groups import Groups

# Starting processes takes about this long, so a shorter job is done sooner without them.
WORTH_PROCESSES_SECONDS = 3.0
ENDED_ITS_PROCESS = Fit(status="error: the fit ended its process")
NOT_A_PERSONS = Fit(status="error: an estimator that returns a SampleFit must set whole_sample = True")

Job = tuple[tuple[str, ...], pd.DataFrame]


def fit_people(estimator: Estimator, groups: Groups, seed: int, **parallel: Any) -> list[Fit]:
    """A fit for each group. `parallel` goes to `parallel_map`."""
    if hasattr(estimator, "fit_each"):
        return estimator.fit_each(groups.table, groups.edges)
    labels = groups.keys.astype(str).itertuples(index=False, name=None)
    jobs: list[Job | Fit] = [(own, groups.trials_of(number)) for number, own in enumerate(labels)]
    work = partial(_attempt, estimator, seed)
    # A user's code goes straight to other processes, where a crash costs one fit.
    if parallel["workers"] is None and is_builtin(type(getattr(estimator, "function", estimator)).__module__):
        with one_thread(), compiling_in_turn(uuid.uuid4().hex if parallel["progress"] else None):
            for number, job in enumerate(jobs[:2]):  # The first loads the kernels, the second shows the cost.
                began = time.perf_counter()
                jobs[number] = work(job)
        if (time.perf_counter() - began) * (len(jobs) - 2) < WORTH_PROCESSES_SECONDS:
            parallel["workers"] = 1
    return parallel_map(work, jobs, unit="fit", crashed=lambda _: ENDED_ITS_PROCESS, **parallel)


def fit_samples(
    estimator: Estimator, groups: Groups, seed: int, **parallel: Any
) -> tuple[list[Fit], dict[tuple, Fit]]:
    """A fit for each group and, for each level of the split, the population's."""
    levels = list(groups.keys[groups.split].itertuples(index=False, name=None)) or [()] * len(groups)
    spans = list(groups.spans())
    members = {level: [n for n, own in enumerate(levels) if own == level] for level in dict.fromkeys(levels)}
    jobs = []
    for level, numbers in members.items():
        trials = groups.table.take(np.r_[tuple(spans[number] for number in numbers)]).reset_index(drop=True)
        if isinstance(trials["participant"].dtype, pd.CategoricalDtype):
            trials["participant"] = trials["participant"].cat.remove_unused_categories()
        jobs.append((tuple(map(str, level)), trials))
    work = partial(_attempt, estimator, seed)
    samples = parallel_map(work, jobs, unit="sample", crashed=lambda _: ENDED_ITS_PROCESS, **parallel)
    fits, populations = [Fit()] * len(groups), {}
    for (level, numbers), sample in zip(members.items(), samples, strict=True):
        sample = sample if isinstance(sample, SampleFit) else SampleFit(people={}, population=sample)
        populations[level] = sample.population
        for number in numbers:
            own = sample.people.get(groups.keys["participant"].iloc[number])
            fits[number] = own or Fit(status=sample.population.status)
    return fits, populations


def _attempt(estimator: Estimator, seed: int, job: Job | Fit) -> Any:
    """The stream follows from the seed and the group's labels, whoever else is fitted, and when."""
    if isinstance(job, Fit):
        return job
    labels, trials = job
    rows = len(trials)
    with global_state_kept(), recorded_warnings() as caught:
        tried = attempt(estimator, trials, repr((seed, *labels)), caught)
    if isinstance(tried.fit, SampleFit):
        population = attrs.evolve(tried.fit.population, notes=(*tried.fit.population.notes, *tried.warnings))
        whole = getattr(estimator, "whole_sample", False)
        return attrs.evolve(tried.fit, population=population) if whole else NOT_A_PERSONS
    for values in (tried.fit.states, tried.fit.state_probabilities):
        if values is not None and len(values) != rows:
            return Fit(status=f"error: the fit has states for {len(values)} trials, and the data have {rows}")
    return attrs.evolve(tried.fit, notes=(*tried.fit.notes, *tried.warnings))
