"""The same trials as other labs would save them: read right, or right after the answer to one question."""

import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim.errors import InputError


@pytest.fixture
def folder(tmp_path):
    """Saves tables under their names, and reads the folder."""

    def save_and_read(files, **options):
        for name, table in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            table.to_csv(tmp_path / name, index=False)
        return rs.read_trials(tmp_path, quiet=True, **options)

    return save_and_read


@pytest.fixture
def files(clean):
    return {f"p{place}.csv": own for place, (_, own) in enumerate(clean.groupby("participant"))}


@pytest.fixture
def extra(clean):
    """Go trials that play another kind."""
    return clean["ssd"].isna() & (clean["trial"] % 5 == 0) & (clean["rt"] > 0)


@pytest.mark.parametrize(
    ("name", "first", "later", "question"),
    [
        ("blockcode", "practiceblock", "testblock", ""),
        ("PracticeMode", "yes", "no", ""),
        ("bloc", "entraînement", "tâche", ""),
        ("mode", "demo", "real", "no trials of the task"),
        ("Abschnitt", "Probe", "Haupt", "no trials of the task"),
        ("practice", 2, 1, "no trials of the task"),
        ("practice", "x", None, "no trials of the task"),
        ("feedback", 1, 0, "no trials of the task"),
        ("block", "P", 1, "'P' .120."),
        ("block", 99, 1, "so short|plain number elsewhere"),
        ("block", None, 1, "plain number elsewhere"),
    ],
)
def test_practice_under_other_marks(name, first, later, question, clean, read, same, answered):
    practice = clean["trial"] <= 40
    table = clean.assign(**{name: [first if own else later for own in practice]})
    same(answered(read, table, question) if question else read(table), expected=clean[~practice])


def test_practice_with_negative_trial_numbers(clean, read, same, answered):
    table = clean.assign(trial=clean["trial"] - 11)
    same(answered(read, table, "plain number elsewhere"), expected=clean[clean["trial"] > 10])
    same(answered(read, table, "plain number elsewhere", 1))


def test_columns_that_only_sound_like_practice_raise_no_question(clean, read, same):
    table = clean.assign(
        arm=np.where(clean["participant"] == "7", "training", "control"),
        practice_passed=1,
        end_practice_key=np.where(clean["trial"] == 1, "space", None),
        reward=np.where(clean["trial"] <= 80, "high", "low"),
    )
    same(read(table))


def test_a_stretch_without_stop_trials_is_asked_about_whatever_its_column(clean, read, same, answered):
    kept = clean[(clean["trial"] <= 80) | clean["ssd"].isna()]
    table = kept.assign(context=np.where(kept["trial"] <= 80, "mixed", "pure"))
    same(answered(read, table, "no stop trials"), expected=clean[clean["trial"] <= 80])


@pytest.mark.parametrize(
    ("name", "odd", "stop", "go", "question"),
    [
        ("rule", "ignore", "halt", "none", ""),
        ("tone", "low", "high", "none", "hardly anybody stops"),
        ("signal", "stop_irrelevant", "stop_relevant", "go", "hardly anybody stops"),
    ],
)
def test_signals_that_ask_for_no_stop(name, odd, stop, go, question, clean, extra, read, same, answered):
    kinds = np.select([extra, clean["ssd"].notna()], [odd, stop], go)
    table = clean.assign(**{name: kinds}, ssd=clean["ssd"].mask(extra, 0.2))
    same(answered(read, table, question) if question else read(table), expected=clean[~extra])


@pytest.mark.parametrize(
    ("name", "odd", "usual"), [("nogo", 1, 0), ("letter", "X", "O"), ("cond", "null", "A"), ("type", 3, 1)]
)
def test_no_go_trials_are_no_omissions(name, odd, usual, clean, extra, read, same, answered):
    table = clean.assign(**{name: np.where(extra, odd, usual)})
    table.loc[extra, ["rt", "response", "correct"]] = np.nan, None, 1
    same(answered(read, table, repr(name)), expected=clean[~extra])


def test_omissions_that_a_column_names_raise_no_question(clean, extra, read, same):
    clean.loc[extra, ["rt", "response", "correct"]] = np.nan, None, 0
    same(read(clean.assign(type=np.where(extra, "too slow", "fine"), pressed=clean["rt"].notna())))


def test_a_delay_far_beyond_the_responses_is_asked_about(clean, read, same, answered):
    coded = clean["ssd"].notna() & (clean["trial"] % 7 == 0)
    table = clean.assign(ssd=(clean["ssd"] * 1000).mask(coded, 5000))
    same(answered(read, table, "5000 .* a code"), expected=clean[~coded])


def test_a_column_that_only_stop_trials_have_is_offered_as_their_delay(clean, read, same, answered):
    stop = clean["ssd"].notna()
    table = clean.assign(signal=stop, beep=clean["trial"].where(stop), wait=clean["ssd"] + 0.1)
    trials = answered(read, table.drop(columns="ssd"), "named like an SSD")
    same(trials, expected=clean.assign(ssd=clean["ssd"] + 0.1))


def test_times_with_their_unit_in_the_cell(clean, read, same):
    same(read(clean.assign(rt=[f"{1000 * rt:.0f} ms" if rt > 0 else "--" for rt in clean["rt"]])))


def test_times_whose_sign_is_a_code_or_that_count_from_the_signal_are_refused(clean, read):
    with pytest.raises(InputError, match="sign codes the choice"):
        read(clean.assign(rt=clean["rt"].mask(clean["correct"] == 0, -clean["rt"])))
    with pytest.raises(InputError, match="count from the go stimulus"):
        read(clean.assign(rt=clean["rt"].mask(clean["ssd"].notna(), clean["rt"] - 0.3)))


@pytest.mark.parametrize("keys", [{"left": 0, "right": 1}, {"left": "f", "right": "j"}])
def test_a_column_called_correct_may_hold_the_right_key(keys, clean, read, same, answered):
    table = clean.assign(correct=clean["stimulus"].map(keys), response=clean["response"].map(keys))
    same(answered(read, table.drop(columns="stimulus"), "mostly equals the response"), "rt correct")


def test_accuracy_far_below_chance_is_asked_about(clean, read, same, answered):
    table = clean.assign(oops=1 - clean["correct"]).drop(columns=["stimulus", "response", "correct"])
    same(answered(read, table, "most responses are wrong", columns={"correct": "oops"}), "correct")


@pytest.mark.parametrize(
    "labels", [("28/01/2020", "03/02/2020"), ("12/28/2020", "01/02/2021"), ("pretest", "posttest")]
)
def test_sessions_by_their_dates_or_words(labels, clean, read, same):
    table = clean.assign(session=np.where(clean["trial"] <= 80, *labels), trial=(clean["trial"] - 1) % 80)
    same(read(table.sort_values(["participant", "session", "trial"])))


def test_rows_sorted_by_condition_with_an_unusual_counter(clean, read, same, answered):
    table = clean.assign(signal=clean["ssd"].notna()).rename(columns={"trial": "n"})
    same(answered(read, table.sort_values(["participant", "signal", "n"]), "sorted by 'signal'"))
    lost = read(table.sort_values(["participant", "signal"]).drop(columns="n"))
    assert "order in which they ran is unknown" in lost.attrs["reading"]


def test_a_trial_number_that_is_a_place_in_a_shuffled_list(clean, read, same, answered):
    same(
        answered(read, clean.assign(order=clean["trial"], trial=clean["trial"] * 37 % 160), "follow 'order'")
    )


def test_a_participant_column_that_holds_only_its_default(clean, read, same, answered):
    table = clean.assign(subject_nr=clean["participant"].replace("NA", "8"), participant="anon")
    assert answered(read, table.drop(columns="trial"), "'subject_nr'")["participant"].nunique() == 3


@pytest.mark.parametrize("odd", ["summary", "merged", "part", "excluded", "go only"])
def test_odd_files_in_a_folder(odd, clean, files, folder, same, answered):
    first = files["p0.csv"]
    other = first.assign(rt=first["rt"] + 0.01)
    name, table, question = {
        "summary": ("means.csv", clean.groupby("participant")[["rt"]].mean().reset_index(), "a summary"),
        "merged": ("all.csv", clean, "holds the times of"),
        "part": ("p0_old.csv", first[:70], "starts with the same times"),
        "excluded": ("excluded/p9.csv", other.assign(participant="9"), "going by its path"),
        "go only": ("choice.csv", other[["participant", "rt"]].dropna(), "no stop trials"),
    }[odd]
    same(answered(folder, files | {name: table}, question))


def test_an_answer_keeps_the_files_that_were_dropped_before(clean, files, folder, same, answered):
    files |= {"all.csv": clean, "notes.csv": clean[:30]}
    same(answered(folder, files, "holds the times of", drop={"file": "notes.csv"}))


@pytest.mark.parametrize("parts", [("a", "b"), ("r1", "r2")])
def test_parts_that_are_joined_to_the_id_in_a_files_name(parts, files, folder, same, answered):
    halves = {
        name.replace(".", f"{part}."): own[start : start + 80].drop(columns="participant")
        for name, own in files.items()
        for part, start in zip(parts, (0, 80), strict=True)
    }
    trials = answered(folder, halves, "same person's")
    same(trials, "rt ssd")
    assert list(trials["participant"].unique()) == ["p0", "p1", "p2"]


def test_psychopys_breaks_are_no_trials(clean, read, same):
    log = clean.rename(columns={"rt": "resp.rt", "trial": "trials.thisN"}).assign(**{"blocks.thisN": 0})
    breaks = log[["participant", "blocks.thisN"]][9::10].assign(**{"space.rt": 2 + np.arange(48) / 10})
    same(read(pd.concat([log, breaks]).sort_index(kind="stable")))


def test_lab_js_has_a_trial_for_each_screen_that_takes_a_response(read):
    log = """sender,sender_type,ended_on,duration,response,correct
Cross,canvas.Screen,timeout,500,,
Arrow,canvas.Screen,response,612,left,false
Trial,flow.Sequence,completion,1112,,
Cross,canvas.Screen,timeout,500,,
Arrow,canvas.Screen,timeout,1500,,
Arrow,canvas.Screen,response,455,left,true
"""
    np.testing.assert_array_equal(read(log)[["rt", "correct"]], [[0.612, 0], [np.nan, np.nan], [0.455, 1]])


def test_osari_numbers_trials_anew_in_each_repeat_of_a_block(clean, read, same):
    own = clean[:160].reset_index(drop=True)
    lines = [
        f"3 {row // 80} testBlocks {row % 80} {int(ssd >= 0)} {int(rt > 0)} {ssd} {rt}"
        for row, (ssd, rt) in enumerate(zip(own["ssd"], own["rt"], strict=True))
    ]
    header = "block\tblockRep\t trialType\ttrial\tsignal\tresponse\tssd\trt"
    same(read("\n".join([header, "0 0 practiceGoTrials 0 0 1 NaN 0.8", *lines])), "rt ssd", own)
