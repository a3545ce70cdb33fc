"""One estimator over all the groups of a trial table. A fit that fails is a result like any other."""

import hashlib
import time
from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from racesim.contracts import Estimator, Fit, SampleFit
from racesim.data.groups import Groups
from racesim.study.parallel import parallel_map
from racesim.study.sources import is_builtin

# Starting processes takes about this long, so a shorter job is done sooner without them.
WORTH_PROCESSES_SECONDS = 3.0
ENDED_ITS_PROCESS = Fit(status="error: the fit ended its process")

Job = tuple[tuple[str, ...], pd.DataFrame]


def stream(seed: int, labels: Iterable[Hashable]) -> np.random.Generator:
    """Random numbers that follow from the seed and a group's labels, whoever else is fitted, and when."""
    digest = hashlib.blake2b(repr([str(label) for label in labels]).encode(), digest_size=16).digest()
    return np.random.default_rng([seed, int.from_bytes(digest, "little")])


def fit_people(estimator: Estimator, groups: Groups, seed: int, **parallel: Any) -> list[Fit]:
    """A fit for each group. `parallel` goes to `parallel_map`."""
    if hasattr(estimator, "fit_each"):
        return estimator.fit_each(groups.table, groups.edges)
    labels = groups.keys.astype(str).itertuples(index=False, name=None)
    jobs = [(own, groups.trials_of(number)) for number, own in enumerate(labels)]
    work = partial(_attempt, estimator, seed)
    fits = []
    if parallel["workers"] is None and is_builtin(type(getattr(estimator, "function", estimator)).__module__):
        # The first fit loads the compiled code, and the second shows what a fit costs. A user's code
        # goes straight to other processes, where a crash costs one fit.
        fits = parallel_map(work, jobs[:1], workers=1, progress=False)
        began = time.perf_counter()
        fits += parallel_map(work, jobs[1:2], workers=1, progress=False)
        if (time.perf_counter() - began) * len(jobs) < WORTH_PROCESSES_SECONDS:
            parallel["workers"] = 1
    rest = parallel_map(work, jobs[len(fits) :], unit="fit", crashed=lambda _: ENDED_ITS_PROCESS, **parallel)
    return [*fits, *rest]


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


def _attempt(estimator: Estimator, seed: int, job: Job) -> Any:
    labels, trials = job
    rows = len(trials)
    try:
        fit = estimator.fit(trials, stream(seed, labels))
        if isinstance(fit, SampleFit) and getattr(estimator, "whole_sample", False):
            return fit
        if not isinstance(fit, Fit):
            raise TypeError(f"fit() must return an rs.Fit, not {type(fit).__name__}")
        for values in (fit.states, fit.state_probabilities):
            if values is not None and len(values) != rows:
                raise ValueError(f"the fit has states for {len(values)} trials, and the data have {rows}")
        return fit
    except (Exception, SystemExit) as error:
        return Fit(status=" ".join(f"error: {type(error).__name__}: {error}".split()))
