from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from racesim.cli import main

NAMES = ["=1+1", "<b>$x^$</b>"]


@pytest.fixture
def racesim(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(5)
    slow = np.tile(np.arange(100) >= 40, 2)
    rt = np.where(slow, 700, 400) + rng.integers(0, 150, 200)
    stop = np.arange(200) % 5 == 0
    table = {
        "who": np.repeat(NAMES, 100),
        "pace": np.where(slow, "slow", "fast"),
        "stop": stop * 1,
        "SSD": 200,
    }
    pd.DataFrame(table).assign(RT=np.where(stop & slow, 0, rt)).to_csv("lab.csv", index=False)
    return lambda command, rest: CliRunner().invoke(
        main, [command, "lab.csv", "--column", "participant=who", *rest.split()], catch_exceptions=False
    )


def test_an_ssrt_fit_writes_its_columns_and_keeps_names_as_text(racesim):
    result = racesim("fit", "--estimator ssrt-mean")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1].endswith("report.html")
    estimates = pd.read_csv("fits/ssrt-mean/estimates.csv")
    assert list(estimates) == ["participant", "target", "estimate", "lower", "upper", "status", "notes"]
    assert list(estimates["participant"]) == ["'=1+1", NAMES[1]]
    lab = pd.read_csv("lab.csv").query("stop == 0")
    np.testing.assert_allclose(
        estimates["estimate"], lab.groupby("who", sort=False)["RT"].mean() / 1000 - 0.2
    )
    assert NAMES[1] not in Path("fits/ssrt-mean/report.html").read_text()


def test_an_hmm_fit_keeps_the_rows_and_reports_on_known_conditions(racesim):
    assert racesim("fit", "--estimator gaussian-hmm --set states=2 --truth pace --out out").exit_code == 0
    trials = pd.read_csv("out/trials.csv")
    np.testing.assert_allclose(trials["rt"].fillna(0) * 1000, pd.read_csv("lab.csv")["RT"])
    answered = trials.dropna(subset="rt")
    assert (answered["fitted_state"] == 1 + (answered["pace"] == "slow")).all()
    np.testing.assert_allclose(trials["p_state_1"] + trials["p_state_2"], 1)
    figures = {path.stem for path in Path("out/figures").iterdir()}
    assert figures == {"accuracy", "state-behaviour", "states-over-time"}


def test_only_the_same_fit_replaces_a_fit(racesim):
    fit = "--estimator ssrt-integration --no-report"
    for _ in range(2):
        assert racesim("fit", fit).exit_code == racesim("fit", f"{fit} --out out").exit_code == 0
    assert {path.name for path in Path("fits").iterdir()} == {"ssrt-integration", "ssrt-integration-2"}
    assert "holds another fit" in racesim("fit", f"{fit} --out out --set omissions=drop").stderr
    Path("out/estimates.csv").write_text("my notes")
    for folder, cause in [("out", "was changed"), (".", "holds other files"), ("lab.csv", "is a file")]:
        result = racesim("fit", f"{fit} --out {folder}")
        assert (result.exit_code, cause in result.stderr) == (2, True)
    assert Path("out/estimates.csv").read_text() == "my notes"


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("--estimator binned", "Did you mean 'binned-hmm'"),
        ("--estimator binned-hmm --set states=0", "states"),
        ("--estimator binned-hmm --set states", "OPTION=VALUE"),
        ("--estimator ssrt-mean --by drift=pace", "Unknown option 'by'"),
        ("--estimator ssrt-mean --column ssd", "NAME=VALUE"),
        ("--estimator ssrt-mean --set deadline=soon", "in seconds"),
        ("--estimator ssrt-mean --workers 0", "workers"),
    ],
)
def test_bad_usage_leaves_one_message_and_no_folder(racesim, rest, message):
    result = racesim("fit", rest)
    assert (result.exit_code, message in result.stderr, Path("fits").exists()) == (2, True, False)


def test_describe_prints_each_person_and_draws_on_request(racesim):
    result = racesim("describe", "--split pace --out described")
    assert "a response on every stop trial" in result.stdout
    assert list(pd.read_csv("described/inhibition.csv")["p_respond"]) == [1, 0, 1, 0]
    assert racesim("describe", "--out described").exit_code == 2


def test_convert_writes_a_new_file_only(racesim):
    assert racesim("convert", "--to dmc --out dmc.csv").exit_code == 0
    assert Path("dmc.csv").read_text().splitlines()[0] == "s,S,pace,SS,R,RT,SSD"
    assert racesim("convert", "--out lab.csv").exit_code == 2
