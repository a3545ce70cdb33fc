import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import racesim as rs

COLOURS = ["blue", "orange"]
RACE = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2),
    stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
    go_failure=0.02,
)


def run(design, seed=1, race=RACE):
    return race.simulate(design, np.random.default_rng(seed))


def test_the_papers_design_has_its_shares_in_every_block():
    factors = {
        "cue": COLOURS,
        "block_type": rs.Factor(["blockwise", "trialwise"], per="block"),
        "difficulty": ["easy", "hard"],
        "stimulus": rs.Factor(COLOURS, given="cue", shares={"blue": [0.7, 0.3], "orange": [0.3, 0.7]}),
    }
    trials = run(
        rs.Design(factors=factors, trials=960, blocks=16, stop_share=0.25, ssd=rs.Staircase())
    ).trials
    blocks = trials.assign(valid=trials.cue == trials.stimulus).groupby("block")
    assert (blocks.size() == 60).all() and (blocks.ssd.count() == 15).all()
    assert (blocks.block_type.nunique() == 1).all() and (trials.block_type == "blockwise").sum() == 480
    assert blocks.valid.sum().between(40, 44).all()
    assert len(trials.groupby(list(factors), observed=True)) == 16


@given(st.integers(1, 300), st.integers(1, 12), st.floats(0, 1), st.integers(0, 99))
def test_stop_trials_are_exact_and_spread_over_blocks(trials, blocks, share, seed):
    design = rs.Design(
        trials=trials, blocks=min(blocks, trials), stop_share=share, ssd=0.2, factors={"f": [1, 2, 3]}
    )
    schedule = design.schedule(np.random.default_rng(seed))
    assert schedule.is_stop.sum() == math.floor(trials * share + 0.5)
    for block in np.unique(schedule.block):
        own = schedule.block == block
        assert abs(schedule.is_stop[own].sum() - share * own.sum()) <= 1
        assert np.ptp(np.bincount(schedule.codes["f"][own], minlength=3)) <= 1


def test_stop_trials_are_independent_of_cell_and_place():
    design = rs.Design(
        trials=7, stop_share=0.3, ssd=0.2, factors={"f": rs.Factor(["a", "b"], shares=[0.2, 0.8])}
    )
    rng = np.random.default_rng(1)
    schedules = [design.schedule(rng) for _ in range(4000)]
    stop, level = np.array([s.is_stop for s in schedules]), np.array([s.codes["f"] for s in schedules])
    np.testing.assert_allclose(stop.mean(axis=0), 2 / 7, atol=0.03)
    np.testing.assert_allclose(level.mean(axis=0), 0.8, atol=0.03)
    assert stop[level == 0].mean() == pytest.approx(2 / 7, abs=0.025)


def test_blocks_can_alternate():
    design = rs.Design(
        trials=12, blocks=6, block_order="cycle", factors={"task": rs.Factor(["a", "b"], per="block")}
    )
    assert design.schedule(np.random.default_rng(1)).codes["task"][::2].tolist() == [0, 1, 0, 1, 0, 1]


def test_each_staircase_follows_its_rule_within_its_bounds():
    staircase = rs.Staircase(start=0.3, up=0.04, down=0.06, lower=0.28, upper=0.5, by="stimulus")
    simulation = run(
        rs.Design(factors={"stimulus": COLOURS}, trials=2000, stop_share=0.3, ssd=staircase, deadline=0.9)
    )
    stops = simulation.trials.dropna(subset="ssd")
    for _, own in stops.groupby("stimulus", observed=True):
        expected = np.clip(own.ssd + np.where(own.rt.isna(), 0.04, -0.06), 0.28, 0.5)
        np.testing.assert_allclose(own.ssd, [0.3, *expected[:-1]])
    assert simulation.truth.values["design.ssd_at_lower"] == (stops.ssd == 0.28).mean() > 0
    assert simulation.truth.values["design.ssd_at_upper"] == (stops.ssd == 0.5).mean() > 0
    assert stops.ssd.nunique() <= 12


def test_a_users_own_controller_can_be_a_staircase():
    def staircase(history):
        stops = np.flatnonzero(~np.isnan(history.ssd))
        if not len(stops):
            return 0.2
        return max(0.0, history.ssd[stops[-1]] + (0.05 if np.isnan(history.rt[stops[-1]]) else -0.05))

    own, built_in = (
        run(rs.Design(trials=400, stop_share=0.25, ssd=ssd)).trials for ssd in (staircase, rs.Staircase())
    )
    pd.testing.assert_frame_equal(own, built_in)


def test_fixed_delays_are_used_in_their_shares():
    trials = run(
        rs.Design(trials=400, stop_share=0.25, ssd=rs.FixedSSD([-0.1, 0, 0.3], shares=[0.2, 0.3, 0.5]))
    ).trials
    assert trials.ssd.value_counts().to_dict() == {-0.1: 20, 0: 30, 0.3: 50}


def test_a_design_from_trials_replays_them():
    factors = {"stimulus": COLOURS, "coherence": [0.1, 0.5]}
    observed = run(
        rs.Design(factors=factors, trials=200, blocks=2, stop_share=0.25, ssd=rs.Staircase(), deadline=2)
    ).trials
    replayed = run(rs.Design.from_trials(observed, ["coherence"], exact=True), seed=2).trials
    columns = ["block", "stimulus", "coherence", "ssd", "deadline"]
    pd.testing.assert_frame_equal(replayed[columns], observed[columns])
    longer = run(rs.with_changes(rs.Design.from_trials(observed), {"trials": 400})).trials
    assert longer.ssd.dropna().tolist() == observed.ssd.dropna().tolist() * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 10.5}, "trials must be a whole number"),
        ({"trials": 10**9}, "10,000,000"),
        ({"blocks": 11}, "blocks must be"),
        ({"stop_share": 0.25}, "needs ssd"),
        ({"stop_share": 25, "ssd": 0.2}, "stop_share must be"),
        ({"deadline": 2000}, "milliseconds"),
        ({"ssd": [100, 200]}, "milliseconds"),
        ({"ssd": rs.Staircase(by="hand")}, "Unknown factor 'hand'"),
        ({"factors": {"rt": [1, 2]}}, "name is taken"),
        ({"factors": {"stimulus": "left"}}, "levels are a list"),
        ({"factors": {"a": rs.Factor([1, 2], per="block")}}, "need 2 blocks"),
        ({"factors": {"a": rs.Factor([1], given="b", shares={1: [1]})}}, "Unknown earlier factor 'b'"),
    ],
)
def test_bad_designs_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Design(**{"trials": 10} | options)
