"""Small files laid out as labs' are. Each is right with no options, or after one question's first answer."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import racesim as rs
from racesim.cli import main

CASES = Path(__file__).with_name("cases")

WITHOUT_A_QUESTION = {
    "jspsych_survey_rows.csv": {"trials": [48], "mean_rt": [0.5107], "ssrt": [0.2228]},
    "psychopy_practice_loop.csv": {"trials": [40], "ssrt": [0.264]},
    "gorilla_zones.csv": {"trials": [10, 10], "mean_rt": [1.0631, 1.0136], "accuracy": [0.9, 0.9]},
    "warm_up.csv": {"trials": [18]},
    "ignore_trials.csv": {"stop_trials": [24], "ssrt": [0.2685]},
    "selective_stop": {"stop_trials": [7], "ssrt": [0.2291]},
    "runs_as_people": {"trials": [24]},
    "file_and_its_copy": {"trials": [96]},
    "header_in_first_file": {"trials": [10, 10, 10]},
    "thousands.csv": {"ssrt": [0.2605]},
    "late_ssd_sorted_by_rt.csv": {"mean_ssd": [0.2875], "ssrt": [0.2605]},
    "accuracy_response_accuracy.tsv": {"accuracy": [0.8]},
    "accuracy_correctness.tsv": {"accuracy": [0.8]},
    "accuracy_error_column.tsv": {"accuracy": [0.8]},
    "tab_header_space_rows.txt": {"trials": [32], "ssrt": [0.242]},
    "eprime_log.txt": {"trials": [4], "mean_rt": [0.55]},
}
AFTER_A_QUESTION = {
    "block_type_as_signal.txt": (r"'onlygo' \(16\)", {"stop_trials": [12], "ssrt": [0.214]}),
    "nogo_labels.csv": ("frames", {"trials": [20], "stop_trials": [5], "mean_ssd": [84 / 5 / 60]}),
    "two_people_one_id": ("trial numbers that repeat", {"trials": [96, 96]}),
    "ssd_mixed_units.csv": (r"row 26 .* '0.25' \(1\), '0.2' \(1\)", {"ssrt": [0.2605]}),
    "ssd_9999.csv": ("9999 on 2 stop trials", {"stop_trials": [22], "mean_ssd": [6.45 / 22]}),
    "no_header": ("no header", {"trials": [24, 24], "ssrt": [0.239, 0.2013]}),
}


def convert(case, folder, *options):
    return CliRunner().invoke(main, ["convert", str(CASES / case), "--out", str(folder / "t.csv"), *options])


def check(trials, expected):
    found = rs.describe_trials(trials)
    for name, values in expected.items():
        assert list(found[name]) == pytest.approx(values, abs=6e-5), name


def test_every_case_has_its_right_value():
    assert {path.name for path in CASES.iterdir()} == {*WITHOUT_A_QUESTION, *AFTER_A_QUESTION}


@pytest.mark.parametrize("case", WITHOUT_A_QUESTION)
def test_a_case_needs_no_options(case):
    check(rs.read_trials(CASES / case, quiet=True), WITHOUT_A_QUESTION[case])


@pytest.mark.parametrize("by_layout", [False, True])
@pytest.mark.parametrize("case", AFTER_A_QUESTION)
def test_a_case_is_right_after_the_printed_advice(case, by_layout, tmp_path):
    cause, expected = AFTER_A_QUESTION[case]
    question = convert(case, tmp_path)
    assert question.exit_code and re.search(cause, question.output)
    (layout := tmp_path / "lab.toml").write_text(question.output.partition("\n\n")[2])
    flags = shlex.split(re.findall(r"^  .*, give `(.*)`\.$", question.output, re.MULTILINE)[0])
    answered = convert(case, tmp_path, *(["--layout", str(layout)] if by_layout else flags))
    assert answered.exit_code == 0, answered.output
    check(pd.read_csv(tmp_path / "t.csv"), expected)


@pytest.mark.parametrize(
    ("case", "options", "expected"),
    [
        ("psychopy_practice_loop.csv", {"columns": {"rt": "key_resp.rt"}}, {"ssrt": [0.264]}),
        ("thousands.csv", {"units": {"rt": "ms"}}, {"ssrt": [0.2605]}),
        ("accuracy_error_column.tsv", {"columns": {"correct": "Error"}}, {"accuracy": [0.8]}),
        ("ignore_trials.csv", {"codes": {"stop": "stop"}}, {"trials": [72], "ssrt": [0.2685]}),
        ("selective_stop", {"columns": {"signal": "TrialType"}}, {"ssrt": [0.2291]}),
        ("gorilla_zones.csv", {"drop": {"Trial Number": "END TASK"}}, {"trials": [10, 10]}),
        ("two_people_one_id", {"columns": {"session": "file"}}, {"trials": [192]}),
        (
            "no_header",
            {"header": ["block", "trial", "SSD", "signal", "correct", "RT"]},
            {"ssrt": [0.239, 0.2013]},
        ),
    ],
)
def test_stated_options_leave_the_rest_of_the_reading_right(case, options, expected):
    check(rs.read_trials(CASES / case, quiet=True, **options), expected)


@pytest.mark.parametrize(
    ("case", "options", "question"),
    [
        ("block_type_as_signal.txt", {"deadline": 1.99}, "--keep blocktype=gonogo"),
        ("ssd_mixed_units.csv", {"units": {"ssd": "ms"}}, "--unit ssd=mixed"),
        ("ssd_9999.csv", {"units": {"ssd": "ms"}, "columns": {"ssd": "SSD"}}, "no_ssd=9999"),
        ("two_people_one_id", {"columns": {"participant": "Subject"}, "accept": "row-order"}, "monday"),
        ("no_header", {"columns": {"rt": 6}}, "--column ssd=3"),
    ],
)
def test_stated_options_do_not_switch_the_checks_off(case, options, question):
    with pytest.raises(rs.InputError, match=question):
        rs.read_trials(CASES / case, **options)


def test_the_summary_accounts_for_every_row_and_names_the_roles_without_a_column():
    summary = rs.read_trials(CASES / "ignore_trials.csv", quiet=True).attrs["reading"]
    counts = re.findall(r"(Kept|Left out) \d+ rows .*'TrialType' is '(\w+)' \((\d+)\)", summary)
    assert counts == [("Left out", "ignore", "24"), ("Kept", "stop", "24"), ("Kept", "go", "48")]
    assert "No column was found for stimulus, response, correct." in summary
