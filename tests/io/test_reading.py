"""Each kind of trap, set in trials whose right reading is known."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from racesim.errors import InputError
from racesim.io import convert_trials

CHOICES = "participant stimulus response correct rt ssd"


@pytest.fixture
def lab(logged):
    """The trials as a lab keeps them: in ms, with the kind of trial, and a delay on every row."""
    return pd.DataFrame(
        {
            "Subject": logged["participant"],
            "Kind": np.where(logged["ssd"].isna(), "Go", "Stop"),
            "StopDelay": (logged["before"] * 1000).round(),
            "RT": (logged["rt"] * 1000).round(),
        }
    )


@pytest.fixture
def choice(clean):
    return clean[clean["ssd"].isna()].drop(columns="ssd").reset_index(drop=True)


@pytest.mark.parametrize("code", [0, -1, -999, -5, "NA", "Inf", "None", "timeout", 999, 9999, 1500, 3000])
def test_codes_for_no_response(code, lab, read, same):
    same(read(lab.assign(RT=lab["RT"].astype(object).fillna(code))))


@pytest.mark.parametrize("overshoot", [8, 34])
def test_a_time_just_over_the_deadline_is_no_response(overshoot, lab, read, same):
    late = pd.Series(1500 + np.random.default_rng(1).uniform(0, overshoot, len(lab)))
    same(read(lab.assign(RT=lab["RT"].fillna(late))))


def test_each_person_may_have_a_deadline_of_their_own(lab, read, same):
    same(read(lab.assign(RT=lab["RT"].fillna(lab["Subject"].map({"007": 1500, "7": 1750, "NA": 2000})))))


def test_a_flag_overrules_a_time(lab, read, same):
    same(read(lab.assign(timed_out=lab["RT"].isna(), RT=lab["RT"].ffill())))


@pytest.mark.parametrize("resolution", [1, 1000 / 60, 50, 100])
def test_coarse_times_are_no_heaps(resolution, lab, clean, read, same):
    coarse = (lab["RT"] / resolution).round() * resolution
    same(read(lab.assign(RT=coarse)), expected=clean.assign(rt=coarse / 1000))


def test_a_response_column_overrules_a_time(lab, clean, read, same):
    stale = lab.assign(RT=lab["RT"].ffill().fillna(500))
    for word in ("NO_RESPONSE", "", "none"):
        same(read(stale.assign(key=clean["response"].fillna(word))))


def test_a_heap_of_times_that_nothing_explains_is_asked_about(choice, read, same):
    heaped = choice[["participant"]].assign(rt=choice["rt"].fillna(2))
    with pytest.raises(InputError, match=r"(?s)pile up at 2 s.*--set deadline=2"):
        read(heaped)
    same(read(heaped, deadline=2), "rt", choice)
    same(read(heaped, codes={"no_response": []}), "rt", heaped)
    same(read(heaped.assign(acc=choice["correct"].fillna(0))), "rt correct", choice)


def test_responses_before_the_stimulus_are_not_successful_stops(lab, clean, read, same):
    lab.loc[[3, 50], "RT"] = [-120, -37]
    trials = read(lab)
    same(trials, expected=clean.drop([3, 50]))
    assert "Left out 2 rows with a negative response time" in trials.attrs["reading"]


@pytest.mark.parametrize(("rt", "ssd"), [(1, 1), (1, 1000), (1000, 1), (1000, 1000)])
def test_units_are_found_column_by_column_in_spite_of_outliers(rt, ssd, clean, read, same):
    clean.loc[clean["rt"].dropna().index[:2], "rt"] = [0.004, 1174.8]
    same(read(clean.assign(rt=(clean["rt"] * rt).round(6), ssd=clean["ssd"] * ssd)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(RT=(t["RT"] * 0.06).round()), "unit of 'RT' is unclear"),
        (lambda t: t.assign(StopDelay=t["StopDelay"] * 0.06), "unit of 'StopDelay' is unclear"),
        (lambda t: t.assign(RT=t["RT"].where(t["RT"] < 1000, t["RT"] / 1000)), "thousands separator"),
        (lambda t: t.assign(RT=t["RT"].where(t.index % 3 == 0, t["RT"] / 1000)), "mixes units"),
        (lambda t: t.drop(columns="Kind"), "does not tell stop trials from go trials"),
        (lambda t: t.assign(group=t["Subject"], Subject=1), "--column participant=group,Subject"),
        (
            lambda t: t.assign(RT=t["RT"].fillna(t["StopDelay"] + 1500 + 7 * t.index)),
            "slower than nearly all",
        ),
        (
            lambda t: t.assign(
                GoRT=t["RT"].where(t["Kind"] == "Go"),
                StopRT=(t["RT"] - t["StopDelay"]).where(t["Kind"] == "Stop"),
            ).drop(columns="RT"),
            "may not all count from the go stimulus",
        ),
        (lambda t: t.drop(columns="StopDelay"), "--column ssd=NAME"),
        (lambda t: t.assign(Kind=t["Kind"].mask(t.index == 5, "catch")), "--code stop=Stop --code go=Go`"),
        (lambda t: t.assign(Kind=t["Kind"].mask(t.index == t["RT"].idxmax())), "'Kind' is empty"),
        (lambda t: t.assign(StopDelay=t["StopDelay"].where(t.index > 20)), "stop trials have no delay"),
        (lambda t: t.assign(ssd=t["StopDelay"] + 100), "delay could be any of"),
        (lambda t: t.rename(columns={"RT": "a.rt"}).assign(b_rt=t["RT"] + 9), "could be any of"),
        (lambda t: t.rename(columns={"Subject": "Nr"}).replace("NA", "8"), "--column participant=Nr"),
        (lambda t: t.assign(Subject=t["Subject"].mask(t.index == 160)), "row 161.*'Subject' is empty"),
    ],
)
def test_what_the_file_leaves_open_is_asked(change, message, lab, read):
    with pytest.raises(InputError, match=message):
        read(change(lab))


def test_a_stated_unit_that_cannot_be_right_is_refused(lab, read):
    for role, name in [("rt", "RT"), ("ssd", "StopDelay")]:
        with pytest.raises(InputError, match=f"'{name}' cannot be in s"):
            read(lab, units={role: "s"})


@pytest.mark.parametrize(
    ("name", "go", "stop"),
    [
        ("signal", 0, 1),
        ("IsStop", False, True),
        ("stop", "no", "yes"),
        ("TrialType", 0, 1),
        ("x", "no_signal", "signal"),
        ("signal", 1, 0),
        ("x", 3, 4),
        ("x", "GoLeft", "failed stop"),
    ],
)
def test_ways_to_mark_stop_trials(name, go, stop, lab, read, same):
    same(read(lab.assign(**{name: lab["Kind"].map({"Go": go, "Stop": stop})}).drop(columns="Kind")))


@pytest.mark.parametrize(("go", "stop"), [(0, 1), (1, 0), (1, 2), ("a", "b")])
def test_any_two_codes_are_settled_by_a_delay_of_zero_on_go_rows(go, stop, lab, clean, read, same):
    assert (clean["ssd"] == 0).any()
    lab["StopDelay"] *= lab["Kind"] == "Stop"
    same(read(lab.assign(Kind=lab["Kind"].map({"Go": go, "Stop": stop}))))
    with pytest.raises(InputError, match="0 may be a real delay"):
        read(lab.drop(columns="Kind"))


def test_columns_that_only_seem_to_mark_stop_trials(lab, clean, read, same):
    same(read(lab.assign(stop=(lab["Kind"] == "Stop") & lab["RT"].isna())))
    blocks = clean.assign(
        ssd=clean["ssd"].where(clean["trial"] > 40), condition=np.where(clean["trial"] > 40, "stop", "go")
    )
    with pytest.raises(InputError, match="--keep condition=stop"):
        read(blocks)
    same(read(blocks, keep={"condition": ["go", "stop"]}), expected=blocks)


def test_fixed_delays_on_every_row_leave_two_codes_open(lab, read):
    fixed = lab.assign(StopDelay=100 + lab.index % 7 * 50, Kind=lab["Kind"].map({"Go": 1, "Stop": 2}))
    with pytest.raises(InputError, match="--column signal=Kind --code stop=2"):
        read(fixed)


@pytest.mark.parametrize("code", [np.inf, -1, -99, -999, 9999, 0])
def test_codes_for_go_trials_among_the_delays(code, clean, read, same):
    clean["ssd"] += 0.1
    same(read(clean.assign(ssd=clean["ssd"].fillna(code))))


def test_delays_below_zero_are_real(lab, clean, read, same):
    same(read(lab.assign(StopDelay=lab["StopDelay"] - 200)), expected=clean.assign(ssd=clean["ssd"] - 0.2))


def test_the_scheduled_delay_is_taken_before_the_measured_one(lab, read, same):
    measured = (lab["StopDelay"] + np.random.default_rng(2).uniform(0, 8, len(lab))) / 1000
    measured[lab["RT"] < 430] = 0
    same(read(lab.assign(SSD=measured)))
    with pytest.raises(InputError, match="looks measured"):
        read(lab.assign(StopDelay=measured))


@pytest.mark.parametrize("on_go_rows", [True, False])
def test_a_delay_logged_after_the_staircase_moved(on_go_rows, lab, logged, read, same):
    after = logged["after"].where(on_go_rows | (lab["Kind"] == "Stop"))
    same(read(lab.assign(StopDelay=after)))
    same(read(lab.assign(SSD=after)))


def test_interleaved_staircases_logged_after_they_moved(lab, logged, clean, read, same):
    order = logged.sort_values("trial", kind="stable").index
    mixed = lab.assign(Subject="1", StopDelay=logged["after"] + 0.1).loc[order]
    with pytest.raises(InputError, match="--ssd-logged after"):
        read(mixed)
    error = read(mixed, ssd_logged="after")["ssd"].to_numpy() - clean["ssd"][order].to_numpy() - 0.1
    assert np.nanmax(np.abs(error[logged["after"][order] > 0])) < 1e-9


@pytest.mark.parametrize(
    ("name", "before", "during"),
    [("practice", True, False), ("is_practice", 1, 0), ("phase", "Training", "test"), ("x", "prac2", "main")],
)
def test_practice_is_left_out_unless_asked_for(name, before, during, lab, read, same):
    both = pd.concat([lab[:30].assign(**{name: before}), lab.assign(**{name: during})])
    same(read(both))
    assert len(read(both, keep={name: [before, during]})) == len(both)


def test_a_group_called_practice_is_no_practice(lab, read, same):
    same(read(lab.assign(group=np.where(lab["Subject"] == "7", "practice", "control"))))


def test_a_name_written_once_above_its_rows(lab, read, same):
    same(read(lab.assign(Subject=lab["Subject"].mask(lab["Subject"].duplicated()))))


def test_swept_values_beside_simulated_trials_are_no_times(clean, read, same):
    same(read(clean.assign(**{"design.ssd.lower": 0.05, "generator.rt.skew": 1.5})))


def test_times_split_over_two_columns(lab, read, same):
    stop = lab["Kind"] == "Stop"
    same(
        read(lab.assign(GoRT=lab["RT"].mask(stop), SignalRT=lab["RT"].where(stop) / 1000).drop(columns="RT"))
    )


def test_keys_in_mixed_case_and_strays(clean, read, same):
    keys = clean.assign(response=clean["response"].where(clean.index % 3 > 0, clean["response"].str.upper()))
    first = clean["response"].first_valid_index()
    keys.loc[first, "response"] = "{SHIFT}"
    clean.loc[first, ["response", "correct"]] = np.nan
    trials = read(keys.drop(columns="correct"))
    same(trials, CHOICES)
    assert (trials["response"] == trials["stimulus"]).sum() == clean["correct"].sum()


def test_counterbalanced_keys_and_accuracy_that_means_stopped(clean, read, same):
    keys = np.where((clean["response"] == "left") == (clean["participant"] == "7"), "f", "j")
    success = np.where(clean["ssd"].isna(), clean["correct"] == 1, clean["rt"].isna())
    trials = read(clean.assign(response=np.where(clean["rt"] > 0, keys, ""), correct=success))
    same(trials, "correct rt ssd")
    assert list(trials["file_stimulus"]) == list(clean["stimulus"])


def test_a_response_column_that_holds_accuracy(clean, read, same):
    success = np.where(clean["ssd"].isna(), clean["correct"] == 1, clean["rt"].isna()).astype(int)
    trials = read(clean[["participant", "rt", "ssd"]].assign(response=success))
    same(trials, "correct", clean.assign(correct=clean["correct"].where(clean["ssd"].isna())))
    assert "response" not in trials


def test_simulated_responses_called_correct_and_error_are_kept(clean, read, same):
    simulated = clean.drop(columns="stimulus").assign(
        response=clean["correct"].map({1: "correct", 0: "error"})
    )
    same(read(simulated), "response correct", simulated)


def test_a_stimulus_column_that_copies_the_response(choice, read, same):
    choice = choice.dropna()
    same(read(choice.assign(stimulus=choice["response"])), "stimulus response correct", choice)


def test_accuracy_as_one_and_two_needs_its_code(choice, read, same):
    coded = choice[["participant", "rt"]].assign(correct=2 - choice["correct"])
    with pytest.raises(InputError, match="--code correct="):
        read(coded)
    same(read(coded, codes={"correct": 1}), "correct", choice)


def test_a_jspsych_log(choice, read, same):
    screen = {"participant": "007", "trial_type": "html-keyboard-response", "time_elapsed": 1}
    trials = choice.assign(rt=choice["rt"] * 1000, correct=choice["correct"] == 1, task="response")
    others = pd.DataFrame([{**screen, "rt": 5200, "response": " "}, {**screen, "task": "cross"}])
    log = pd.concat([others, trials.assign(trial_type=screen["trial_type"], time_elapsed=2)])
    same(read(log), "participant correct rt", choice)
    with pytest.raises(InputError, match="--keep"):
        read(log.drop(columns="correct"))
    same(read(log.drop(columns="correct"), keep={"task": "response"}), "correct rt", choice)


def test_a_psychopy_log(choice, read, same):
    def rows(trials, loop, keyboard):
        answers = {
            "keys": trials["response"].fillna("None"),
            "corr": trials["correct"].fillna(0),
            "rt": trials["rt"],
        }
        named = {f"{keyboard}.{name}": values for name, values in answers.items()}
        return pd.DataFrame(
            {
                "corrAns": trials["stimulus"],
                f"{loop}.thisN": trials["trial"],
                **named,
                "participant": trials["participant"],
            }
        )

    welcome = pd.DataFrame([{"key_resp.keys": "space", "key_resp.rt": 6.1, "participant": "007"}])
    log = pd.concat(
        [welcome, rows(choice[:20], "practice", "prac_resp"), rows(choice, "trials", "key_resp_2")]
    )
    same(read(log), "participant stimulus response correct rt", choice)


def test_stop_it_for_jspsych_has_practice_in_block_zero(lab, clean, read, same):
    signal = lab["Kind"].map({"Go": "no", "Stop": "yes"})
    log = pd.DataFrame(
        {"participantID": lab["Subject"], "block_i": 1, "trial_i": clean["trial"], "signal": signal}
    )
    log = log.assign(SSD=lab["StopDelay"], response=clean["response"].fillna("undefined"), rt=lab["RT"])
    same(read(pd.concat([log[:32].assign(block_i=0), log]).to_csv(index=False, na_rep="null")))


def test_an_unknown_layout_prints_a_file_that_reads_it_once_filled_in(lab, read, same, tmp_path):
    odd = lab.set_axis(["wer", "art", "verzug", "zeit"], axis=1).replace({"Go": 3, "Stop": 4})
    with pytest.raises(InputError, match="--layout FILE") as error:
        read(odd)
    text = str(error.value).partition("\n\n")[2]
    assert tomllib.loads(text) == {"columns": {"rt": "zeit"}}
    (tmp_path / "lab.toml").write_text(f'{text}\nparticipant = "wer"\nsignal = "art"\nssd = "verzug"')
    same(read(odd, layout=tmp_path / "lab.toml"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"rtt": "RT"}}, "Did you mean 'rt'"),
        ({"columns": {"ssd": "StopDelai"}}, "Did you mean 'StopDelay'"),
        ({"units": {"rt": "msec"}}, "Did you mean 'ms'"),
        ({"keep": {"Kind": "Goo"}}, "no row has Kind 'Goo'"),
        ({"codes": {"stop": "halt"}}, "which column has the stop code"),
        ({"codes": {"stop": "halt"}, "columns": {"signal": "kind"}}, "which values of 'Kind'"),
        ({"deadline": 2000}, "in seconds"),
        ({"deadline": 0.2}, "past the deadline"),
        ({"layout": "nowhere.toml"}, "Cannot read the layout"),
    ],
)
def test_a_wrong_statement_is_refused(options, message, lab, read):
    with pytest.raises(InputError, match=message):
        read(lab, **options)


@pytest.mark.parametrize("layout", ["dmc", "emc2"])
def test_trials_come_back_from_dmc_and_emc2(layout, clean, read, same):
    table = convert_trials(clean, layout)
    assert np.isinf(table["SSD"]).sum() == clean["ssd"].isna().sum()
    same(read(table), CHOICES)


def test_beests_has_its_codes_and_no_go_omissions(clean, read, same):
    few = pd.DataFrame({"rt": [0.5, np.nan, np.nan, 0.4], "ssd": [np.nan, np.nan, 0, 0.25]})
    expected = [[1, 0, -999, -999, 500], [1, 1, 1, 0, -999], [1, 1, 0, 250, 400]]
    assert convert_trials(few, "BEESTS").to_numpy().tolist() == expected
    same(read(convert_trials(clean, "beests")), "rt ssd", clean.dropna(subset=["rt", "ssd"], how="all"))
