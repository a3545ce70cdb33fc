import numpy as np
import pandas as pd
import pytest

from racesim.errors import InputError
from racesim.estimators.ssrt import IntegrationSSRT, MeanSSRT
from racesim.parameters import with_changes
from racesim.study import load_study

GO_RTS = list(np.arange(300, 751, 50) / 1000)


def session(go_rts, failed, stopped, ssd=0.2, failed_rt=0.35):
    rt = [*go_rts, *[failed_rt] * failed, *[np.nan] * stopped]
    return pd.DataFrame({"rt": rt, "ssd": [np.nan] * len(go_rts) + [ssd] * (failed + stopped)})


def ssrt(estimator, data):
    return estimator.fit(data).estimates["ssrt"].value


@pytest.mark.parametrize(
    ("failed", "stopped", "go_rt"),
    [(7, 3, 0.6), (5, 15, 0.35), (7, 13, 0.45), (1, 99, 0.3)],
    ids=["no interpolation", "2.5 rounds down", "3.5 rounds up", "rank 0 is the fastest"],
)
def test_the_rank_rule(failed, stopped, go_rt):
    assert ssrt(IntegrationSSRT(), session(GO_RTS[::-1], failed, stopped)) == pytest.approx(go_rt - 0.2)


@pytest.mark.parametrize("seed", range(20))
def test_each_treatment_of_omissions_follows_its_definition(seed):
    rng = np.random.default_rng(seed)
    go = np.where(rng.random(60) < 0.3, np.nan, rng.uniform(0.3, 1, 60))
    failed = rng.integers(2, 23)
    data, p = session(go, failed, 23 - failed), failed / 23
    responses = np.sort(go[~np.isnan(go)])
    replaced = np.sort(np.nan_to_num(go, nan=responses[-1]))
    adjusted = min(1, 1 - (1 - p - np.isnan(go).mean()) / (1 - np.isnan(go).mean()))
    for name, rts, share in [
        ("replace", replaced, p),
        ("drop", responses, p),
        ("adjust", replaced, adjusted),
    ]:
        expected = rts[round(share * len(rts)) - 1] - 0.2
        assert ssrt(IntegrationSSRT(omissions=name), data) == pytest.approx(expected)
        type6 = np.quantile(rts, share, method="weibull") - 0.2
        assert ssrt(IntegrationSSRT(omissions=name, quantile="type6"), data) == pytest.approx(type6)
    assert ssrt(MeanSSRT(), data) == pytest.approx(np.nanmean(go) - 0.2)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (session(GO_RTS, 0, 0), "no stop trials"),
        (session([], 0, 0), "no stop trials"),
        (session([np.nan], 2, 2), "no go responses"),
        (session(GO_RTS, 0, 4), "no response on any stop trial"),
        (session(GO_RTS, 4, 0), "a response on every stop trial"),
    ],
)
def test_no_estimate_comes_with_its_reason(data, reason):
    for estimator in (IntegrationSSRT(), MeanSSRT()):
        assert estimator.fit(data).status == reason
        assert np.isnan(ssrt(estimator, data))


def test_broken_rules_are_notes_unless_they_exclude():
    assert IntegrationSSRT().fit(session(GO_RTS, 25, 25)).notes == ()
    data = session(GO_RTS, 8, 2, failed_rt=0.7)
    fit = IntegrationSSRT().fit(data)
    assert fit.status == "ok"
    assert len(fit.notes) == 3
    excluded = IntegrationSSRT(exclude="slow_failed_stops").fit(data)
    assert excluded.status == "excluded: failed stops slower than go responses"


def test_bad_options_and_data_are_refused():
    with pytest.raises(InputError, match="Did you mean 'replace'"):
        IntegrationSSRT(omissions="replaced")
    with pytest.raises(InputError, match="Did you mean 'p_respond'"):
        MeanSSRT(exclude=["prespond"])
    with pytest.raises(InputError, match="Did you mean 'pooled'"):
        MeanSSRT(delays="pool")
    with pytest.raises(InputError, match="both by and average_over"):
        MeanSSRT(by="block", average_over="block")
    with pytest.raises(InputError, match="needs the column 'block'"):
        MeanSSRT(average_over="block").check(session(GO_RTS, 5, 5))
    with pytest.raises(InputError, match="milliseconds"):
        MeanSSRT().check(session(GO_RTS, 5, 5) * 1000)
    with pytest.raises(InputError, match="needs the column 'ssd'"):
        MeanSSRT().check(pd.DataFrame({"rt": GO_RTS}))


def test_the_consensus_scenario_has_the_guides_start_and_number_of_omissions():
    study = load_study("ssrt_consensus")
    person = with_changes(study.generator, {"tau": 0.2, "omissions": 0.15})
    rng = np.random.default_rng(1)
    assert person.simulate(study.design, rng).trials.ssd.dropna().iloc[0] == pytest.approx(0.5)
    go_only = with_changes(study.design, {"stop_share": 0.005})
    assert all(person.simulate(go_only, rng).trials.rt.isna().sum() in (30, 31) for _ in range(5))
