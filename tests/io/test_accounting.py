"""Every row, file, kind of trial and repeated number is explained or asked about."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import racesim as rs
from racesim.cli import main
from racesim.errors import InputError


@pytest.fixture
def sessions(clean):
    return clean.assign(session=(clean["trial"] - 1) // 80 + 1, trial=(clean["trial"] - 1) % 80 + 1)


@pytest.mark.parametrize("name", ["session", "Day", "block", "run"])
@pytest.mark.parametrize("by", [["trial", "session"], ["rt"]])
def test_rows_come_back_in_the_order_in_which_they_ran(name, by, sessions, read, same):
    mixed = sessions.sort_values(["participant", *by]).rename(columns={"session": name})
    same(read(mixed))


def test_a_table_that_is_fitted_directly_is_put_in_the_same_order(sessions):
    mixed = sessions.sort_values(["participant", "trial", "session"])
    pd.testing.assert_frame_equal(rs.describe_trials(mixed), rs.describe_trials(sessions))


def test_blocks_out_of_order_may_be_counterbalanced_or_sorted(sessions, clean, read, same, answered):
    blocks = sessions.assign(block=3 - sessions.pop("session"))
    same(answered(read, blocks, "do not follow their numbers"))
    by_number = blocks.sort_values(["participant", "block", "trial"])
    same(answered(read, blocks, "do not follow their numbers", 1), expected=by_number)


def test_numbers_that_start_again_need_a_reason(sessions, read, same, answered):
    same(read(sessions.assign(condition=sessions["session"].map({1: "b", 2: "a"})).drop(columns="session")))
    same(answered(read, sessions.drop(columns="session"), "trial numbers in 'trial' repeat"))
    two = answered(read, sessions.rename(columns={"session": "age"}), "'age'.* tells people apart")
    assert two["participant"].nunique() == 6


def test_rows_that_were_pasted_twice_count_once(clean, read, same):
    same(read(pd.concat([clean, clean[:40]])))


def test_rows_sorted_by_time_without_numbers_are_asked_about(clean, read, answered):
    assert len(answered(read, clean.drop(columns="trial").sort_values("rt"), "sorted by 'rt'")) == len(clean)


def test_ids_that_differ_in_case_are_asked_about(clean, read, answered):
    twins = clean.replace({"participant": {"007": "aB", "7": "Ab"}})
    assert list(answered(read, twins, "'aB', 'Ab'")["participant"].unique()) == ["aB", "Ab", "NA"]
    with pytest.raises(InputError, match="trial numbers"):
        read(twins, accept="ids-same")


@pytest.mark.parametrize("parts", [("pre", "post"), ("session9", "session10"), ("day_1", "day_2")])
@pytest.mark.parametrize("headers", ["alike", "different"])
def test_sessions_in_the_names_of_files(parts, headers, sessions, same, tmp_path):
    for (who, number), own in sessions.groupby(["participant", "session"]):
        own = own.drop(columns=["participant", "session"])
        own = own.rename(columns={"rt": "latency"} if headers == "different" and number == 2 else {})
        own.to_csv(tmp_path / f"{who}_{parts[number - 1]}.csv", index=False)
    same(rs.read_trials(tmp_path, quiet=True))


def test_files_that_may_be_one_persons_are_asked_about(sessions, same, tmp_path, answered):
    for (who, number), own in sessions.replace("NA", "8").groupby(["participant", "session"]):
        own.drop(columns=["participant", "session"]).to_csv(tmp_path / f"p{who}_{number}.csv", index=False)
    trials = answered(lambda _, **options: rs.read_trials(tmp_path, **options), None, "same person's")
    same(trials, "rt ssd")
    assert list(trials["participant"].unique()) == ["p007", "p7", "p8"]


def test_a_file_like_the_others_is_not_left_out_for_its_column_names(clean, same, tmp_path, answered):
    for number, (_, own) in enumerate(clean.groupby("participant")):
        own.rename(columns={"rt": "Zeit"} if number == 1 else {}).to_csv(tmp_path / f"{number}.csv")
    same(answered(lambda _, **options: rs.read_trials(tmp_path, **options), None, "rt=Zeit"))


@pytest.mark.parametrize(
    ("name", "before", "during"),
    [
        ("phase", "staircase", "task"),
        ("block_type", "calibration", "mixed"),
        ("block", 0, 1),
        ("phase", 1, 2),
        ("is_test", False, True),
        ("type", "A", "exp"),
    ],
)
def test_an_unexplained_part_of_the_session_is_asked_about(name, before, during, clean, read, same, answered):
    both = pd.concat([clean[:30].assign(**{name: before}), clean.assign(**{name: during})]).drop(
        columns="trial"
    )
    same(answered(read, both, rf"'{before}' \(30\), '{during}' \(480\)"))
    assert len(answered(read, both, name, 1)) == len(both)


def test_a_column_that_says_stop_in_long_runs_marks_trials_or_blocks(clean, read, same, answered):
    lab = clean.assign(ssd=(clean["ssd"] + 0.2).fillna(0))
    by_kind = lab.assign(Kind=np.where(lab["ssd"] > 0, "stop", "go")).sort_values("Kind", kind="stable")
    same(read(by_kind.replace({"ssd": {0: 0.25}})), expected=clean.assign(ssd=clean["ssd"] + 0.2))
    blocks = lab.assign(Kind=np.where(lab["trial"] > 40, "stop", "go"), ssd=lab["ssd"] * (lab["trial"] > 40))
    assert answered(read, blocks, "no stop trials")["ssd"].count() == np.count_nonzero(blocks["ssd"])


def test_ordinary_factors_raise_no_question(clean, read, same):
    rng = np.random.default_rng(3)
    factors = {
        name: rng.choice(["easy", "hard"], len(clean)) for name in ("difficulty", "trial_type", "task")
    }
    same(read(clean.assign(**factors, condition=np.where(clean["trial"] > 80, "speed", "accuracy"))))


def test_signals_at_which_nobody_stops_are_asked_about(clean, read, same, answered):
    ignored = clean["ssd"].isna() & (clean["trial"] % 5 == 0) & (clean["rt"] > 0)
    coded = clean.assign(trial_type=clean["ssd"].notna() + 2 * ignored, ssd=clean["ssd"].mask(ignored, 0.2))
    same(answered(read, coded, "hardly anybody stops"), expected=clean[~ignored])


def test_stop_it_for_jspsych_counts_only_trials_in_focus_and_full_screen(clean, read, same):
    log = clean.rename(columns={"participant": "participantID", "trial": "trial_i", "ssd": "SSD"})
    log = log.assign(block_i=1, signal=np.where(clean["ssd"].isna(), "no", "yes"))
    log = log.assign(
        focus=np.where(log.index < 20, "blur", "focus"), Fullscreen=np.where(log.index > 469, "no", "yes")
    )
    same(read(log), expected=clean[20:470])
    same(read(log, keep={"Fullscreen": ["yes", "no"]}), expected=clean[20:])


def test_instructions_in_a_jspsych_log_without_accuracy_are_asked_about(clean, same, tmp_path):
    trials = clean[clean["ssd"].isna()][["participant", "stimulus", "response", "rt"]]
    welcome = pd.DataFrame([{"participant": "007", "stimulus": "Ready, set", "response": "left", "rt": 4.2}])
    crosses = trials[["participant"]].assign(stimulus="+")
    log = pd.concat([welcome, pd.concat([crosses, trials]).sort_index(kind="stable")], ignore_index=True)
    log.assign(trial_type="html-keyboard-response").to_csv(tmp_path / "a.csv", index_label="trial_index")
    command = ["convert", str(tmp_path / "a.csv"), "--out", str(tmp_path / "b.csv")]
    advice = re.findall(r"give `(.*)`", CliRunner().invoke(main, command).output)[0]
    assert CliRunner().invoke(main, [*command, *shlex.split(advice)]).exit_code == 0
    same(pd.read_csv(tmp_path / "b.csv"), "rt", trials)


def test_gorilla_has_a_trial_for_each_screen_that_takes_a_response(read):
    log = """Event Index,Participant Private ID,Trial Number,Screen,Zone Type,Reaction Time,Response,Correct
1,9,1,gap,timelimit_screen,500,,0
2,9,1,target,response_keyboard,612,left,0
3,9,1,target,response_keyboard,880,right,1
4,9,1,target,timelimit_screen,2001,,0
5,9,2,gap,timelimit_screen,500,,0
6,9,2,target,timelimit_screen,2003,,0
7,9,3,target,response_keyboard,455,left,1
END OF FILE
"""
    np.testing.assert_array_equal(read(log)[["rt", "correct"]], [[0.612, 0], [np.nan, np.nan], [0.455, 1]])


def test_a_time_that_e_prime_logs_once_a_session_is_no_trials_time(clean, read, same):
    export = clean.rename(columns={"rt": "Probe.RT"}).assign(**{"Button.RT": 6.8, "Procedure": "Trial"})
    same(read(export))


def test_an_e_prime_log_gives_trials_the_entries_of_their_block(tmp_path):
    def frame(level, entries):
        return f"\tLevel: {level}\n\t*** LogFrame Start ***\n\t{entries}\n\t*** LogFrame End ***\n"

    log = "*** Header Start ***\nSubject: 12\nSession: 1\n*** Header End ***\n"
    for mode, times in [("yes", [900]), ("no", [500, 0, 700])]:
        log += "".join(frame(3, f"Procedure: TrialProc\n\tProbe.RT: {time}") for time in times)
        log += frame(2, f"Procedure: BlockProc\n\tPractice: {mode}")
    (tmp_path / "a.txt").write_text(log + frame(1, "Subject: 12"), encoding="utf-16", newline="\r\n")
    trials = rs.read_trials(tmp_path / "a.txt", quiet=True)
    np.testing.assert_array_equal(trials["rt"], [0.5, np.nan, 0.7])
    assert set(trials["participant"]) == {"12"}
