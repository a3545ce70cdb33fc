"""A folder that `racesim fit` of version 0.1.0 wrote, without its page and figures."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import racesim as rs
from racesim.cli import main


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored", tmp_path / "lab") / "format-1"


def fit(folder, *options):
    line = ["fit", str(folder.parent / "trials.csv"), "--estimator", "gaussian-hmm", "--set", "states=2"]
    return CliRunner().invoke(main, [*line, "--workers", "1", "--out", str(folder), *options])


def test_the_same_fit_takes_it_over_and_writes_its_report(folder):
    before = pd.read_csv(folder / "trials.csv")
    assert fit(folder).exit_code == 0
    assert pd.read_csv(folder / "trials.csv")["fitted_state"].equals(before["fitted_state"])
    assert (folder / "report.html").exists() and not (folder / "fit.json").exists()
    assert fit(folder, "--no-report").exit_code == 0


def test_another_fit_and_an_edit_are_still_noticed(folder):
    assert "holds another fit" in fit(folder, "--seed", "2").output
    (folder / "estimates.csv").write_text("mine")
    assert "was changed after the fit" in fit(folder).output
    assert (folder / "estimates.csv").read_text() == "mine"


def test_its_tables_are_not_taken_for_data(folder):
    assert len(rs.read_trials(folder.parent)) == 60
