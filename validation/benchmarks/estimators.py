"""Other estimators.

Sizes are trials. The SSRT methods are set against the same formulas in plain pandas, with equal answers. The
fits of a race have their default settings, and their floor is the likelihood's gradients alone: as many as
the sampler took, or 200 for an optimiser. `HierarchicalHMM` has 12 people, whom hmmlearn fits one by one.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from gradients import seconds_a_gradient
from hmm import hmmlearn_fit
from models import RACE, SWITCHING, sample, sessions, stop_task
from timing import Floor, Peer, Timing, once, seconds

import racesim as rs

SIZES = (100, 400, 4000)


def by_integration(data):
    go, stop = data[data.ssd.isna()].rt, data[data.ssd.notna()]
    rank = round(stop.rt.notna().sum() * len(go) / len(stop))
    return go.fillna(go.max()).sort_values().iloc[rank - 1] - stop.ssd.mean()


def by_mean(data):
    return data.rt[data.ssd.isna()].mean() - data.ssd.mean()


def ssrt(trials):
    for estimator, plain in [(rs.IntegrationSSRT(), by_integration), (rs.MeanSSRT(), by_mean)]:
        assert abs(estimator.fit(trials).estimates["ssrt"].value - plain(trials)) < 1e-12
        peer = Peer("pandas", seconds(partial(plain, trials)))
        why = "It also recognises the design and gives an interval, which the formula in pandas does not."
        took = seconds(partial(estimator.fit, trials))
        yield Timing(f"`{type(estimator).__name__}`", len(trials), took, peer, why=why)


def races(trials, thorough):
    estimators = {
        "`rdex` without wandering": rs.rdex(wandering=False),
        "`beests` without wandering": rs.beests(wandering=False),
        "`WithCriteria` around the former": rs.WithCriteria(rs.rdex(wandering=False)),
        "`PosteriorMode`": rs.PosteriorMode(RACE),
        "`MaximumLikelihood`": rs.MaximumLikelihood(RACE),
    }
    if thorough or len(trials) < SIZES[-1]:
        estimators |= {"`rdex`": rs.rdex(), "`beests`": rs.beests()}
        estimators["`rdex` without wandering, by `DEMCMC`"] = rs.rdex(wandering=False, sampler="demcmc")
    for job, estimator in estimators.items():
        if len(trials) == SIZES[0]:
            estimator.fit(trials, 1)
        took, fit = once(partial(estimator.fit, trials, 1))
        each = seconds_a_gradient(bound(estimator, trials))
        note = "" if fit.status == "ok" else f"At {len(trials):,} trials: {fit.status}."
        yield Timing(
            job, len(trials), took, Floor("its gradients", each * getattr(fit, "gradients", 200)), note
        )


def bound(estimator, trials):
    model = getattr(estimator, "estimator", estimator).model
    return rs.Bayes(model).bound_likelihood(trials)


def wandering(trials):
    """A default fit of somebody who drifts, beside the plain one. Each is the mean of five people."""
    race = rs.with_changes(RACE, {"wandering": rs.Wandering("threshold", sd=0.16, persistence=0.97)})
    people = [own.trials for own in sessions(race, stop_task(trials), 5)]
    default, plain = (
        once(lambda estimator=estimator: [estimator.fit(own, 1) for own in people])[0] / len(people)
        for estimator in (rs.rdex(), rs.rdex(wandering=False))
    )
    why = "Each of eight levels costs a whole likelihood. Fewer levels bias t0."
    yield Timing("`rdex` of drifting trials", trials, default, Floor("without wandering", plain, 8), why=why)


def own_density(size):
    density = rs.LogDensity.from_python(lambda point: (-0.5 * point @ point, -point), size)
    took, fit = once(partial(rs.sample_density, density, [f"x{at}" for at in range(size)], 1))
    floor = Floor("its gradients", fit.gradients * seconds(partial(density, np.zeros(size))))
    yield Timing("`sample_density`, by coordinates", size, took, floor)


def pooled(trials):
    people = sample(SWITCHING, rs.Design(trials=trials), 12)
    everybody, fitted = people.trials, list(people.people.values())[:2]
    work = partial(rs.HierarchicalHMM(states=2).fit, everybody, 1)
    assert np.mean(work().people[1].states == people.people[1].truth.states) > 0.8
    theirs = 6 * once(lambda: [hmmlearn_fit("Gaussian", person.trials, 2) for person in fitted])[0]
    yield Timing("`HierarchicalHMM`", trials, once(work)[0], Peer("hmmlearn", theirs))


def external(replications):
    study = rs.Study(
        generator=RACE, design=stop_task(100), estimators={"own": rs.MeanSSRT()}, replications=replications
    )
    with tempfile.TemporaryDirectory() as folder:
        study.export_trials(path := Path(folder) / "trials.csv")
        people = pd.read_csv(path, usecols=["participant"]).drop_duplicates()
    outside = study.replace(estimators={"outside": rs.External(people.assign(target="ssrt", estimate=0.2))})
    took, floor = (once(partial(each.run, workers=1, progress=False))[0] for each in (outside, study))
    yield Timing(
        "`External`, by replications", replications, took, Floor("that study with `MeanSSRT`", floor)
    )


def timings(thorough):
    for size in SIZES:
        trials = sessions(RACE, stop_task(size), 1)[0].trials
        yield from ssrt(trials)
        yield from races(trials, thorough)
        yield from pooled(size)
        yield from external(size // 2)
        yield from own_density(size // 40)
    yield from wandering(900)
