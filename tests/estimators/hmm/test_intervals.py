import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs
from racesim.estimators.hmm import intervals

FAST = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7)
SLOW = rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9)
SWITCHING = rs.MarkovSwitching(states={"fast": FAST, "slow": SLOW}, stay=0.8)
TARGETS = ("stay", "transition", "share", "rt.mean", "rt.sd", "correct")


def error(estimate):
    return (estimate.upper - estimate.lower) / 2 / 1.96


def test_with_overlapping_states_the_errors_are_those_of_the_observed_information():
    rng = np.random.default_rng(0)
    values = rng.normal(1.5 * (np.cumsum(rng.random(3000) < 0.15) % 2))
    found = rs.GaussianHMM(response="x").fit(pd.DataFrame({"x": values}), 1).estimates
    names = [f"{name}[state={state}]" for name in ("x.mean", "x.sd", "stay") for state in (1, 2)]
    peak, steps = np.array([found[name].value for name in names]), 1e-3 * np.eye(6)
    points = np.array([[peak + a * steps[:, None] + b * steps for a in (1, -1)] for b in (1, -1)])
    mean, sd, stay = np.split(points, 3, axis=-1)
    ahead, loglik = 0.5, 0.0
    for value in values:
        joint = ahead * np.exp(-0.5 * ((value - mean) / sd) ** 2) / sd
        loglik += np.log(joint.sum(axis=-1))
        now = joint / joint.sum(axis=-1, keepdims=True)
        ahead = now * stay + (now * (1 - stay))[..., ::-1]
    hessian = (loglik[0, 0] + loglik[1, 1] - loglik[0, 1] - loglik[1, 0]) / 4e-6
    expected = np.sqrt(np.linalg.inv(-hessian).diagonal())
    np.testing.assert_allclose([error(found[name]) for name in names], expected, rtol=0.04)
    # With the states taken for known, they would be far smaller.
    assert expected[0] > 1.5 / np.sqrt(1500)


@pytest.mark.parametrize("kind", [rs.HMM, rs.GaussianHMM])
def test_with_distinct_states_a_share_has_wilsons_interval(kind, person):
    data = person.assign(rt=person.rt + 3 * (person.state - 1))
    found = kind(states=2).fit(data, 1).estimates["correct[state=1]"]
    fast = data.correct[data.state == 1]
    expected = stats.binomtest(int(fast.sum()), len(fast)).proportion_ci(method="wilson")
    assert (found.lower, found.upper) == pytest.approx(tuple(expected), abs=1e-3)


def coverage(generator, estimator, trials, replications):
    study = rs.Study(
        generator=generator,
        design=rs.Design(trials=trials),
        estimators={"e": estimator},
        replications=replications,
        seed=1,
    )
    rows = study.run(workers=1, progress=False).estimates().dropna(subset="truth")
    rows = rows[rows.target.str.startswith(TARGETS)]
    return rows.truth.between(rows.lower, rows.upper).groupby(rows.target.str.split("[").str[0]).mean()


@pytest.mark.parametrize(
    ("generator", "estimator", "trials", "replications"),
    [
        (SWITCHING, rs.HMM(states=2), 500, 40),
        (
            rs.Population(model=SWITCHING, people=20, parameters={"time_scale": stats.lognorm(0.15)}),
            rs.HierarchicalHMM(),
            200,
            4,
        ),
    ],
    ids=["HMM", "HierarchicalHMM"],
)
def test_intervals_cover_the_generators_truths(generator, estimator, trials, replications):
    covered = coverage(generator, estimator, trials, replications)
    assert set(covered.index) == set(TARGETS)
    assert covered.min() > 0.85


def test_bins_cover_the_chain_and_the_accuracy():
    """Not the RTs' moments, which hang on the bins that a state hardly reaches."""
    assert coverage(SWITCHING, rs.BinnedHMM(), 3000, 40)[["stay", "share", "correct"]].min() > 0.85


def test_normal_states_miss_the_sds_of_skewed_ones():
    assert coverage(SWITCHING, rs.GaussianHMM(), 500, 30)["rt.sd"] < 0.7


def test_a_long_session_is_nudged_in_parts_with_the_same_result(person, monkeypatch):
    whole = rs.GaussianHMM().fit(person, 1).table()
    monkeypatch.setattr(intervals, "_NUMBERS_AT_ONCE", 1)
    pd.testing.assert_frame_equal(rs.GaussianHMM().fit(person, 1).table(), whole, rtol=1e-5)


def test_a_runners_parameters_have_truths_and_intervals():
    runners = [rs.ExGaussian(mu=0.8, sigma=0.08, tau=0.2), rs.ExGaussian(mu=0.4, sigma=0.04, tau=0.1)]
    states = {name: rs.Choice(rt=own, accuracy=0.8) for name, own in zip("ab", runners, strict=True)}
    person = rs.MarkovSwitching(states=states, stay=0.8).simulate(rs.Design(trials=1000), 0)
    found = rs.HMM(states=2, emission=runners[0]).fit(person.trials, 1).estimates
    for name, truth in {"rt.mu[state=1]": 0.4, "rt.sigma[state=1]": 0.04, "rt.tau[state=2]": 0.2}.items():
        assert person.truth.values[name] == truth
        assert abs(found[name].value - truth) < 3 * error(found[name]) < 0.4 * truth
