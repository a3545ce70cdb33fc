"""Public data sets, from their owners' files and with no options."""

import numpy as np
import pandas as pd
import pytest

import racesim as rs

FILES = [
    ("hedge2018", "hedge2018/ds_sst.csv"),
    ("hedge2018", "hedge2018/ds_sst.RData"),
    ("stopsignalmetrics_mturk", "stopsignalmetrics/mturk_group.csv"),
    ("stopsignalmetrics_inlab", "stopsignalmetrics/inlab_group.csv"),
    ("bids_ds000030", "bids_ds000030"),
    ("bids_ds000007", "bids_ds000007"),
    ("ssrtcalc_adaptive", "ssrtcalc/adaptive.RData"),
    ("ssrtcalc_fixed", "ssrtcalc/fixed.RData"),
    ("ssrtcalc_fixed", "ssrtcalc/fixed.csv.gz"),
    ("beests_group", "beests/example_data_group.csv"),
    ("beests_ind", "beests/example_data_ind.csv"),
    ("stopit", "stopit/STOP-IT_raw.csv"),
    ("dmc_ari_fd", "dmc_ari/FD_dmc.csv.gz"),
    ("dmc_ari_fd", "dmc_ari/FD_final.csv.gz"),
    ("dmc_ari_fd", "tidy/flashing_dots.csv"),
    ("dmc_ari_anticipated", "dmc_ari/ARIDat.RData"),
]
WITHOUT_STAIRCASE = {
    "stopsignalmetrics_inlab",
    "bids_ds000007",
    "ssrtcalc_fixed",
    "beests_group",
    "beests_ind",
}
COLUMNS = {
    "n_trials": "trials",
    "n_stop": "stop_trials",
    "p_respond_given_stop": "p_respond",
    "mean_ssd_s": "mean_ssd",
    "mean_go_rt_s": "mean_rt",
    "go_omission_rate": "omissions",
    "ssrt_integration_s": "ssrt",
}


@pytest.fixture
def public(shared):
    return lambda name, **options: rs.read_trials(shared / "data" / name, quiet=True, **options)


@pytest.mark.parametrize(("name", "file"), FILES)
def test_each_stop_signal_set_gives_its_expected_values(name, file, shared, public):
    expected = pd.read_csv(shared / "data/expected.csv", dtype={"participant": str}, index_col=[0, 1]).loc[
        name
    ]
    trials = public(file)
    found = rs.describe_trials(trials).set_index("participant")
    assert found["notes"].str.contains("not pooled").any() == (name in WITHOUT_STAIRCASE)
    if name in WITHOUT_STAIRCASE:  # The expected values pool the delays of these too.
        pooled = rs.IntegrationSSRT(delays="pooled")
        for person, own in trials.groupby("participant", observed=True):
            found.loc[person, "ssrt"] = pooled.fit(own).estimates["ssrt"].value
    assert sorted(found.index) == sorted(expected.index)
    np.testing.assert_allclose(
        found.loc[expected.index, COLUMNS.values()], expected[list(COLUMNS)], atol=1e-6, rtol=0
    )


def test_with_fixed_delays_the_ssrt_of_real_people_is_not_their_go_speed(public):
    people = rs.describe_trials(public("stopsignalmetrics/inlab_group.csv"))
    assert people["ssrt"].corr(people["mean_rt"]) < 0.3  # With the delays pooled, it is 0.86.


def test_the_published_ssrts_are_reproduced_and_so_is_one_from_its_raw_log(shared, public):
    published = pd.read_csv(shared / "data/stopsignalmetrics/mturk_published.csv", index_col=0)["SSRT"]
    for file, people in [("mturk_group.csv", 33), ("mturk_individual.csv", 1)]:
        found = rs.fit_trials(public(f"stopsignalmetrics/{file}"), "ssrt-integration").estimates
        assert len(found) == people
        np.testing.assert_allclose(
            found["estimate"] * 1000, published[found["participant"]], atol=1e-6, rtol=0
        )


@pytest.mark.parametrize("options", [{}, {"columns": {"ssd": "ss_delay", "response": ""}}])
def test_the_raw_flashing_dots_are_the_recoded_ones(options, public):
    raw, recoded = public("dmc_ari/FD_final.csv.gz", **options), public("dmc_ari/FD_dmc.csv.gz")
    columns = ["rt", "ssd"] if options else ["rt", "ssd", "correct"]
    np.testing.assert_allclose(raw[columns], recoded[columns], atol=1e-6, rtol=0)


def test_lexical_decisions_are_in_seconds_and_their_states_are_speed_and_accuracy(public):
    trials = public("speed_acc/speed_acc.RData")
    assert trials["rt"].max() == pytest.approx(1174.8, abs=0.05)
    fits = rs.fit_trials(trials, "binned-hmm", truth="condition", workers=1, progress=False)
    means = fits.estimates.pivot(index="participant", columns="target", values="estimate")
    assert means["share[state=1]"].between(0.2, 0.8).all()
    assert fits.accuracy()["binned-hmm"].mean() > 0.85


def test_the_deadline_blocks_have_their_published_means(public):
    trials = public("miletic2019/choiceDat.csv.gz", keep={"include": True}, drop={"block": "Palmer"})
    means = trials.groupby(["block", "participant"])[["rt", "correct"]].mean().groupby("block").mean()
    np.testing.assert_allclose(
        means.loc[["highUrg", "lowUrg"]], [[0.5103, 0.728], [0.8306, 0.798]], atol=6e-4
    )


def test_a_folder_of_people_is_the_tidy_file(public):
    raw = public("dutilh2011", columns={"correct": "accumulator"}, codes={"correct": 1})
    columns = ["participant", "correct", "rt"]
    pd.testing.assert_frame_equal(raw[columns], public("tidy/dutilh2011.csv")[columns])
