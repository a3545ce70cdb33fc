"""Every built-in generator with every estimator, through a study, `fit_trials` and a plan.

A pair either works, with a truth for each target that the model has, or is refused before any fit.
"""

import inspect
import re

import numpy as np
import pytest
from scipy import stats

import racesim as rs

SIDES = {"stimulus": ["left", "right"]}
CHOOSING = rs.Design(trials=120, blocks=4, factors=SIDES)
STOPPING = rs.with_changes(CHOOSING, {"stop_share": 0.25, "ssd": rs.Staircase(start=0.3)})

WALDS = rs.Wald(drift=rs.by("match", values={True: 3.5, False: 1.0}), threshold=1.6, t0=0.2)
RACE = rs.Race(go=WALDS, stop=rs.ExGaussian(mu=0.18, sigma=rs.fixed(0.03), tau=rs.fixed(0.04)))
DRIFTING = {
    "wandering": rs.Wandering("threshold", sd=0.2, persistence=rs.fixed(0.9)),
    "slowing": rs.Slowing(after_stop=0.05),
}
LEARNING = rs.linear(1.0, {"trial": 0.01})
STATES = {
    "fast": rs.Choice(rt=rs.LogNormal(mu=-1.0, sigma=0.2), accuracy=0.6),
    "slow": rs.Choice(rt=rs.LogNormal(mu=0.0, sigma=0.2), accuracy=0.9),
}
MARKOV = rs.MarkovSwitching(states=STATES, stay=0.85)
GENERATORS = {
    "race": (RACE, STOPPING),
    "wandering": (rs.with_changes(RACE, DRIFTING), STOPPING),
    "diffusion": (rs.DDM(drift=LEARNING, boundary=1.4, t0=0.25), CHOOSING),
    "choice": (STATES["slow"], CHOOSING),
    "markov": (MARKOV, CHOOSING),
    "dwell": (rs.DwellSwitching(states=STATES, dwell=6, regularity=rs.fixed(4)), CHOOSING),
    "schedule": (rs.ScheduledSwitching(states=STATES, schedule=["fast", "slow"]), CHOOSING),
    "people": (
        rs.Population(model=RACE, people=3, parameters={"stop.mu": stats.uniform(0.15, 0.06)}),
        STOPPING,
    ),
    "switching people": (
        rs.Population(model=MARKOV, people=3, parameters={"stay": stats.beta(17, 3)}),
        CHOOSING,
    ),
}
QUICK = {"ess": 20, "rhat": 1.3, "chains": 2}
ESTIMATORS = {
    rs.IntegrationSSRT: lambda model: rs.IntegrationSSRT(),
    rs.MeanSSRT: lambda model: rs.MeanSSRT(),
    rs.Bayes: lambda model: rs.Bayes(model, **QUICK),
    rs.PosteriorMode: lambda model: rs.PosteriorMode(model, starts=1),
    rs.MaximumLikelihood: lambda model: rs.MaximumLikelihood(model, starts=1, likelihood="censored"),
    rs.WithCriteria: lambda model: rs.WithCriteria(rs.Bayes(model, **QUICK), criteria="dic"),
    rs.HierarchicalBayes: lambda model: rs.HierarchicalBayes(model, likelihood="censored", **QUICK),
    rs.HMM: lambda model: rs.HMM(states=2),
    rs.BinnedHMM: lambda model: rs.BinnedHMM(),
    rs.OrdinalHMM: lambda model: rs.OrdinalHMM(),
    rs.GaussianHMM: lambda model: rs.GaussianHMM(),
    rs.HierarchicalHMM: lambda model: rs.HierarchicalHMM(),
}
HIDDEN_MARKOV = (rs.HMM, rs.BinnedHMM, rs.OrdinalHMM, rs.GaussianHMM, rs.HierarchicalHMM)
# What describes a fit, or belongs to the estimator's own model and to no generator here.
OF_THE_FIT = (
    r"loglik|parameters|aic|bic|dic|anticipation|lapse|dependence|rt\.outliers|pace_sd"
    r"|(location|scale|shared|slope)\("
)


def test_every_generator_and_estimator_is_here():
    classes = {own for own in (getattr(rs, name) for name in rs.__all__) if inspect.isclass(own)}
    contracts = {rs.Estimator, rs.Generator}
    estimators = {own for own in classes if inspect.isfunction(getattr(own, "fit", None))}
    assert estimators - contracts - {rs.External} == set(ESTIMATORS)
    generators = {own for own in classes if hasattr(own, "simulate")}
    assert generators - contracts - {rs.Study} <= {type(generator) for generator, _ in GENERATORS.values()}


def refusal(kind, generator, design):
    if kind in (rs.IntegrationSSRT, rs.MeanSSRT) and not design.stop_share:
        return "needs stop trials"
    if kind is rs.HierarchicalBayes and not isinstance(generator, rs.Population):
        return "needs two people"
    return None


@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize(("generator", "design"), GENERATORS.values(), ids=GENERATORS)
def test_a_pair_works_or_is_refused(generator, design, kind, monkeypatch):
    estimator = ESTIMATORS[kind](generator)
    study = rs.Study(generator=generator, design=design, estimators={"e": estimator}, replications=1, seed=1)
    simulation = study.simulate()
    quietly = {"workers": 1, "progress": False}

    def plan(target):
        options = {"goals": rs.MaxRMSE(0.1), "trials": design.trials, "simulations": 20}
        return rs.Planner(generator=generator, design=design, estimator=estimator, target=target, **options)

    if reason := refusal(kind, generator, design):
        monkeypatch.setattr(kind, "fit", lambda *_: pytest.fail("It began to fit."))
        with pytest.raises(rs.InputError, match=reason):
            study.run(**quietly)
        with pytest.raises(rs.InputError, match=reason):
            rs.fit_trials(simulation.trials, estimator, **quietly)
        with pytest.raises(rs.InputError, match=f"{reason}|one person at a time"):
            plan("ssrt").run(**quietly)
        return

    estimates = study.run(**quietly).estimates()
    assert set(estimates["status"]) == {"ok"}
    real = rs.fit_trials(simulation.trials, estimator, **quietly).estimates
    assert set(real["status"]) == {"ok"} and set(real["target"]) == set(estimates["target"]) - {
        "state",
        "log_likelihood",
    }

    person = next(iter(simulation.people.values())) if isinstance(generator, rs.Population) else simulation
    if kind in HIDDEN_MARKOV and person.truth.states is None:
        with pytest.raises(rs.InputError, match=r"no true value|one person at a time"):
            plan("stay[state=1]").run(**quietly)
        return
    lacking = OF_THE_FIT + "|stay|transition" * isinstance(generator, rs.ScheduledSwitching)
    of_the_model = estimates[[not re.match(lacking, target) for target in estimates["target"]]]
    if (
        kind is rs.HierarchicalHMM
    ):  # Its population's states are those of a typical person, whom no model has.
        of_the_model = of_the_model.dropna(subset="participant")
    assert len(of_the_model) and set(of_the_model["target"][of_the_model["truth"].isna()]) == set()

    target = next(
        name for name in of_the_model["target"] if not name.startswith(("state", "share")) or "." in name
    )
    if kind in (rs.HierarchicalBayes, rs.HierarchicalHMM):
        with pytest.raises(rs.InputError, match="one person at a time"):
            plan(target)
    else:
        rmse = plan(target).run(**quietly).table.query("metric == 'rmse'")["value"].item()
        assert 0 < rmse < np.inf
