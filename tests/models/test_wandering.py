"""Wandering, slowing and lapses: their likelihoods against brute force, and their simulations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import racesim as rs

GO = rs.Wald(drift=rs.by("match", values={True: 3.8, False: 1.0}), threshold=1.6, t0=0.2)
STOP = rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04, lower=0.05)
PLAIN = rs.Race(go=GO, stop=STOP, trigger_failure=0.05, go_failure=0.01)
LEVELS = np.linspace(-1, 1, 8) * 7**0.5


def session(race, trials, seed=1, **options):
    design = rs.Design(trials=trials, stop_share=0.25, ssd=rs.Staircase(), **options)
    return race.simulate(design, seed).trials


def wandering(race=PLAIN, of="threshold", sd=0.2, persistence=0.9):
    return rs.with_changes(race, {"wandering": rs.Wandering(of, sd=sd, persistence=persistence)})


def rouwenhorst(persistence):
    """By the usual recursion."""
    p, matrix = (1 + persistence) / 2, np.ones((1, 1))
    for _ in range(7):
        corners = [np.pad(matrix, pad) for pad in product([(0, 1), (1, 0)], repeat=2)]
        matrix = p * corners[0] + (1 - p) * (corners[1] + corners[2]) + p * corners[3]
        matrix[1:-1] /= 2
    return matrix


CHOICE = rs.Choice(rt=rs.LogNormal(mu=-0.7, sigma=0.3), accuracy=0.8)
DDM = rs.DDM(drift=1.5, boundary=1.2, t0=0.2)


@pytest.mark.parametrize(
    ("go", "of", "at"),
    [
        (GO, "threshold", lambda shift: {"go.threshold": 1.6 * np.exp(shift)}),
        (DDM, "go.drift", lambda shift: {"go.drift": 1.5 + shift}),
        (
            DDM,
            ["boundary", "t0"],
            lambda shift: {"go.boundary": 1.2 * np.exp(shift), "go.t0": 0.2 * np.exp(shift)},
        ),
        (CHOICE, "accuracy", lambda shift: {"go.accuracy": special.expit(np.log(4) + shift)}),
    ],
)
def test_the_likelihood_is_the_sum_over_all_paths(go, of, at):
    plain = rs.with_changes(PLAIN, {"go": go})
    race = wandering(plain, of, persistence=0.7)
    trials = session(race, 5, deadline=0.8)
    logs = np.array([rs.with_changes(plain, at(0.2 * z)).log_likelihood(trials) for z in LEVELS])
    paths = np.array(list(product(range(8), repeat=5)))
    chances = stats.binom.pmf(paths[:, 0], 7, 0.5) * rouwenhorst(0.7)[paths[:, :-1], paths[:, 1:]].prod(
        axis=1
    )
    expected = special.logsumexp(logs[paths, np.arange(5)].sum(axis=1), b=chances)
    assert race.log_likelihood(trials).sum() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("sd", [0.16, 0.4, 0.8])
def test_the_levels_come_near_the_continuous_process(sd):
    race = wandering(sd=sd, persistence=0.97)
    trials, grid = session(race, 900), np.linspace(-4.5, 4.5, 91)
    each = [rs.with_changes(PLAIN, {"go.threshold": 1.6 * np.exp(sd * z)}) for z in grid]
    densities = np.exp([own.log_likelihood(trials) for own in each]).T
    moves = stats.norm.pdf(grid, 0.97 * grid[:, None], np.sqrt(1 - 0.97**2)) * 0.1
    exact, reached = 0.0, stats.norm.pdf(grid) * 0.1
    for density in densities:
        exact += np.log(total := reached @ density)
        reached = reached * density / total @ moves
    gain = exact - PLAIN.log_likelihood(trials).sum()
    assert gain > 20 and race.log_likelihood(trials).sum() == pytest.approx(exact, abs=2)


@pytest.mark.parametrize("cut_offs", [(0.0, np.inf), (0.4, 1.0)])
@pytest.mark.parametrize("sd", [0.1, 0.7])
def test_the_gradient_with_every_part(cut_offs, sd):
    changes = {
        "slowing": rs.Slowing(per_trial=1e-4, after_stop=0.03),
        "go.threshold": rs.linear(1.6, {"block": 0.05}),
    }
    race = wandering(rs.with_changes(PLAIN, changes), sd=sd)
    likelihood = race.likelihood(session(race, 80, blocks=2), kind="robust", cut_offs=cut_offs)
    values = np.where(likelihood.own_values() == 0, 0.02, likelihood.own_values())
    steps = 1e-7 * np.eye(len(values))
    differences = [(likelihood(values + step)[0] - likelihood(values - step)[0]) / 2e-7 for step in steps]
    np.testing.assert_allclose(likelihood(values)[1], differences, rtol=1e-3, atol=1e-3)


def test_the_simulated_process_has_its_size_and_persistence():
    go = rs.SciPyRunner("norm", loc=5.0, scale=1e-6)
    z = (wandering(rs.Race(go=go), "loc").simulate(rs.Design(trials=50_000), 1).trials.rt - 5) / 0.2
    assert z.mean() == pytest.approx(0, abs=0.07) and z.std() == pytest.approx(1, abs=0.04)
    assert [z.autocorr(lag) for lag in (1, 5)] == pytest.approx([0.9, 0.9**5], abs=0.02)


def test_trials_count_in_the_order_of_their_numbers_and_sorted_rows_are_refused():
    race = wandering(rs.with_changes(PLAIN, {"slowing": rs.Slowing(after_stop=0.05)}))
    trials = session(race, 400)
    terms = pd.Series(race.log_likelihood(trials))
    for column in ("rt", "ssd"):
        ordered = trials.sort_values(column)
        np.testing.assert_allclose(race.log_likelihood(ordered), terms[ordered.index])
        with pytest.raises(rs.InputError, match="seem to be sorted"):
            rs.rdex().fit(ordered.drop(columns="trial"))
    np.testing.assert_allclose(race.log_likelihood(trials.assign(trial=trials.trial % 50)), terms)


def test_numbers_that_start_again_count_on_through_blocks_and_sessions():
    race = wandering(rs.with_changes(PLAIN, {"slowing": rs.Slowing(per_trial=0.0002, after_stop=0.05)}))
    trials = session(race, 240, blocks=4)
    again = trials.assign(
        session=(trials.block + 1) // 2, block=(trials.block - 1) % 2, trial=(trials.trial - 1) % 60 + 1
    )
    terms = pd.Series(race.log_likelihood(trials))
    for rows in (again.sort_values("trial"), again.sample(frac=1, random_state=1)):
        np.testing.assert_allclose(race.log_likelihood(rows), terms[rows.index])
    kept = trials.trial % 7 != 0
    np.testing.assert_allclose(race.log_likelihood(again[kept]), race.log_likelihood(trials[kept]))


def test_post_stop_slowing_needs_to_know_the_trial_before():
    race = rs.with_changes(PLAIN, {"slowing": rs.Slowing(after_stop=0.05)})
    trials, mode = session(race, 200), rs.PosteriorMode(race, starts=1)
    with pytest.raises(rs.InputError, match="sorted by kind of trial, and slowing needs"):
        mode.fit(trials.sort_values("ssd").drop(columns="trial"), 1)
    for rows in (trials[trials.ssd.isna()], trials.assign(trial=3 * trials.trial)):
        fit = mode.fit(rows, 1)
        assert np.isnan(fit.estimates["slowing.after_stop"].value)
        assert any("follow one that is not in the data" in note for note in fit.notes)

    kept = trials[trials.trial % 5 != 0]
    follows = kept.ssd.shift().notna().astype(float).where(kept.trial.diff() == 1)
    added = 0.05 * follows.fillna(follows.mean()).mask(kept.trial == 1, 0)
    earlier = kept.assign(rt=kept.rt - added, ssd=kept.ssd - added, deadline=3 - added)
    found = race.log_likelihood(kept.assign(deadline=3.0))
    np.testing.assert_allclose(found, PLAIN.log_likelihood(earlier), atol=1e-5)


def test_a_speeding_up_may_exceed_the_non_decision_time():
    """A limit there makes the fits of short sessions diverge."""
    plain = rs.with_changes(PLAIN, {"go.t0": 0.02})
    race = rs.with_changes(plain, {"slowing": rs.Slowing(after_stop=-0.06)})
    trials = session(race, 60, deadline=1.0)
    added = -0.06 * trials.ssd.shift().notna()
    earlier = trials.assign(rt=trials.rt - added, ssd=trials.ssd - added, deadline=1.0 - added)
    np.testing.assert_allclose(race.log_likelihood(trials), plain.log_likelihood(earlier), atol=1e-5)


@pytest.mark.parametrize("slowing", ["both", 0.05, rs.Slowing(after_stop=0.05)], ids=str)
def test_a_preset_names_the_kinds_of_slowing(slowing):
    with pytest.raises(rs.InputError, match="or True for both"):
        rs.rdex(slowing=slowing)


@pytest.mark.parametrize("go", [GO, DDM, rs.ExGaussian(mu=0.4, sigma=0.1, tau=0.1, lower=0.3)])
def test_slowing_is_a_shift_of_the_go_sides_clock(go):
    plain = rs.with_changes(PLAIN, {"go": go})
    race = rs.with_changes(plain, {"slowing": rs.Slowing(per_trial=0.001, after_stop=0.05)})
    trials = session(race, 60, blocks=3, deadline=1.0)
    added = 0.001 * (trials.trial - 1) + 0.05 * trials.ssd.groupby(trials.block).shift().notna()
    earlier = trials.assign(rt=trials.rt - added, ssd=trials.ssd - added, deadline=1.0 - added)
    np.testing.assert_allclose(race.log_likelihood(trials), plain.log_likelihood(earlier), atol=1e-5)


@pytest.mark.parametrize("high", [np.inf, 1.5])
def test_lapses_are_log_logistic(high):
    lapses, known = rs.Lapses(share=1.0, median=1.8, high=high), stats.fisk(5, scale=1.8)
    trials = rs.Race(go=GO, slow_outliers=lapses).simulate(rs.Design(trials=5000), 1).trials
    assert stats.kstest(known.cdf(trials.rt) / known.cdf(high), "uniform").pvalue > 0.001
    assert trials.correct.mean() == pytest.approx(0.75, abs=0.02)
    t, right = np.array([0.3, 1.2, 1.49]), np.zeros(3, int)
    np.testing.assert_allclose(
        np.exp(lapses.log_density(t, right, right, 2)), 0.75 * known.pdf(t) / known.cdf(high)
    )
    np.testing.assert_allclose(np.exp(lapses.log_survival(t)), 1 - known.cdf(t) / known.cdf(high))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wandering(of="treshold"), "Did you mean 'threshold'"),
        (lambda: wandering(persistence=1.0), "below 1"),
        (lambda: wandering(sd=rs.linear(0.1, {"trial": 1})), "cannot be a formula"),
        (lambda: wandering(persistence=rs.by("stimulus", values=0.5)), "one number"),
        (
            lambda: rs.MarkovSwitching(states={"a": wandering(), "b": PLAIN}, stay=0.9),
            "cannot have wandering",
        ),
        (lambda: rs.with_changes(GO, {"t0": rs.linear(0.2, {"rt": 0.1})}), "comes of the trial itself"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()
