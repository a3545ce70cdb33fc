"""The methods in each kind of design, on people simulated trial by trial without racesim."""

import numpy as np
import pandas as pd
import pytest

from racesim.estimators.ssrt import IntegrationSSRT, MeanSSRT

SSRT = 0.22
ELEVEN = np.linspace(0, 0.5, 11)
POOLED = IntegrationSSRT(delays="pooled")


def person(rng, stops, fixed=(), go=0.5, tau=0.03, omitted=0.0, tracks=1, up=0.05, restart=None, jitter=0.0):
    """Every fourth trial is a stop trial. They have the `fixed` delays first, and then follow staircases."""
    rt = rng.normal(go - tau, 0.05, 4 * stops) + rng.exponential(tau, 4 * stops)
    rt[rng.random(len(rt)) < omitted] = np.nan
    ssd, planned, current = np.full(len(rt), np.nan), rng.permutation(fixed), [0.25] * tracks
    for stop, trial in enumerate(range(3, len(rt), 4)):
        if restart and stop % restart == 0:
            current = [0.25] * tracks
        track = rng.integers(tracks)
        delay = planned[stop] if stop < len(planned) else current[track]
        ssd[trial] = delay + rng.uniform(-jitter, jitter)
        failed = rt[trial] < ssd[trial] + rng.normal(SSRT, 0.02)
        rt[trial] = rt[trial] if failed else np.nan
        current[track] = max(round(delay - 0.05 if failed else delay + up, 3), 0)
    return pd.DataFrame({"rt": rt, "ssd": ssd})


def estimate(estimator, data):
    return estimator.fit(data).estimates["ssrt"]


def estimates(estimator, people, seed, **design):
    rng = np.random.default_rng(seed)
    return np.array([estimate(estimator, person(rng, **design))[:3] for _ in range(people)]).T


@pytest.mark.parametrize("estimator", [IntegrationSSRT(), MeanSSRT()], ids=["integration", "mean"])
@pytest.mark.parametrize("go", [0.40, 0.61])
@pytest.mark.parametrize(
    "design",
    [
        {"stops": 330, "fixed": np.repeat(ELEVEN, 30)},
        {"stops": 330, "fixed": np.repeat(ELEVEN, 30), "omitted": 0.12},
        {"stops": 110, "fixed": np.repeat(ELEVEN, 10), "jitter": 0.02},
        {"stops": 110, "fixed": np.repeat(ELEVEN, 5)},
    ],
    ids=["fixed", "omissions", "jittered", "then a staircase"],
)
def test_without_a_staircase_the_estimate_does_not_follow_go_speed(estimator, go, design):
    assert estimates(estimator, 60, 1, go=go, **design)[0].mean() == pytest.approx(SSRT, abs=0.007)


def test_fixed_delays_are_estimated_one_by_one_and_averaged():
    data = person(np.random.default_rng(2), 440, np.repeat(ELEVEN, 40))
    go = np.sort(data.rt[data.ssd.isna()])
    shares = data.rt.notna().groupby(data.ssd).mean()
    each = [go[round(p * len(go)) - 1] - delay for delay, p in shares.items() if 0.1 <= p <= 0.9]
    fit = IntegrationSSRT().fit(data)
    assert fit.estimates["ssrt"].value == pytest.approx(np.mean(each))
    assert fit.notes == ("delays not pooled: estimated delay by delay",)
    pooled = go[round(shares.mean() * len(go)) - 1] - 0.25
    assert estimate(POOLED, data).value == pytest.approx(pooled)


def test_few_trials_at_a_delay_give_a_quantile_of_all_differences():
    data = person(np.random.default_rng(3), 33, np.repeat(ELEVEN, 3))
    go, stops = data.rt[data.ssd.isna()].to_numpy(), data.dropna(subset="ssd")
    differences = np.sort(np.subtract.outer(go, stops.ssd.to_numpy()), axis=None)
    expected = differences[stops.rt.count() * len(go) - 1]
    assert estimate(IntegrationSSRT(), data).value == pytest.approx(expected, abs=1e-6)
    assert "delay by delay" in IntegrationSSRT(delays="separate").fit(data).notes[0]


def test_the_mean_method_subtracts_the_mean_of_an_inhibition_function_that_spans_its_range():
    delays = np.arange(0, 1.2, 0.01)
    data = person(np.random.default_rng(4), 5 * len(delays), np.repeat(delays, 5), tau=0.08, go=0.6)
    rises = data.rt.notna().groupby(data.ssd).mean().diff().to_numpy()[1:]
    expected = data.rt[data.ssd.isna()].mean() - rises @ (delays[1:] - 0.005)
    assert estimate(MeanSSRT(), data).value == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    "design",
    [
        {"stops": 12},
        {"stops": 60, "go": 0.22},
        {"stops": 60, "go": 0.24, "up": 0.1, "jitter": 0.001},
        {"stops": 60, "up": 0.025},
        {"stops": 60, "tracks": 4},
        {"stops": 64, "restart": 16},
    ],
    ids=["short", "at its bound", "at its bound, as measured", "unequal steps", "interleaved", "restarted"],
)
def test_staircases_are_pooled(design):
    np.testing.assert_array_equal(
        estimates(IntegrationSSRT(), 20, 5, **design), estimates(POOLED, 20, 5, **design)
    )


@pytest.mark.parametrize("estimator", [IntegrationSSRT(), MeanSSRT()], ids=["integration", "mean"])
@pytest.mark.parametrize(
    "design",
    [
        {"stops": 50},
        {"stops": 55, "fixed": np.repeat(ELEVEN, 5)},
        {"stops": 90, "fixed": [0.24, 0.28, 0.32] * 30},
    ],
    ids=["staircase", "few at a delay", "many at a delay"],
)
def test_intervals_cover_and_are_no_wider_than_they_need_be(estimator, design):
    value, lower, upper = estimates(estimator, 400, 6, **design)
    assert np.mean((lower < SSRT) & (upper > SSRT)) > 0.92
    assert np.mean(upper - lower) < 1.25 * 3.92 * value.std()


def test_people_fitted_together_get_their_own_fits():
    rng = np.random.default_rng(7)
    people = [person(rng, 10), person(rng, 33, np.repeat(ELEVEN, 3)), person(rng, 1)[:3], person(rng, 20)]
    edges = np.cumsum([0, *map(len, people)]).tolist()
    for fit, own in zip(IntegrationSSRT().fit_each(pd.concat(people), edges), people, strict=True):
        np.testing.assert_allclose(fit.estimates["ssrt"], estimate(IntegrationSSRT(), own))


def test_a_staircase_that_runs_through_the_cells_is_pooled_in_each():
    rng = np.random.default_rng(8)
    data = person(rng, 100).assign(hand=rng.choice(["left", "right"], 400))
    fit = IntegrationSSRT(by="hand").fit(data)
    assert fit.estimates["ssrt[hand=left]"].value == estimate(POOLED, data[data.hand == "left"]).value


def test_blocks_are_averaged_and_one_without_an_estimate_is_left_out():
    data = person(np.random.default_rng(9), 76).assign(block=np.arange(304) // 100)
    each = np.array([estimate(POOLED, data[data.block == block])[:3] for block in range(3)])
    fit = IntegrationSSRT(average_over="block", exclude="few_stop_trials").fit(data)
    value, _, upper = fit.estimates["ssrt"][:3]
    assert value == pytest.approx(each[:, 0].mean())
    assert upper - value == pytest.approx(np.linalg.norm(each[:, 2] - each[:, 0]) / 3)
    assert (fit.status, fit.notes) == ("ok", ("a block without an estimate is left out",))


def test_equal_go_rts_give_no_interval():
    for fixed in ((), np.repeat(ELEVEN, 2)):
        data = person(np.random.default_rng(10), 22, fixed)
        data["rt"] = data.rt * 0 + 0.5
        for estimator in (IntegrationSSRT(), MeanSSRT()):
            value, lower, upper = estimate(estimator, data)[:3]
            assert np.isfinite(value) and np.isnan(lower) and np.isnan(upper)


def test_very_coarse_rts_give_no_interval_without_a_width():
    rng = np.random.default_rng(1)
    people = [person(rng, 200, fixed=np.repeat([0.1, 0.2, 0.3, 0.4], 50)).round(1) for _ in range(5)]
    widths = np.array([(own := MeanSSRT().fit(one).estimates["ssrt"]).upper - own.lower for one in people])
    assert np.isnan(widths).any() and not (widths < 0.01).any()
