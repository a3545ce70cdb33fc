import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from racesim.cli import main
from racesim.scenario_files import scenario_files
from racesim.study import load_study


@pytest.fixture
def racesim(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return call


STUDY = """
import pandas as pd
import racesim as rs

class Coin:
    def simulate(self, design, rng):
        return rs.Simulation(trials=pd.DataFrame({"x": rng.random(3)}), truth=rs.Truth())

def first(data):
    return {"=x": data["x"][0] + 0}

study = rs.Study(generator=Coin(), estimators={"first": first}, replications=4)
study.run(out="elsewhere")
raise SystemExit("the command reads no further")
"""


def test_from_a_new_file_to_its_report_and_export(racesim, tmp_path):
    racesim("new mine.py")
    assert racesim("run mine.py --replications 3 --workers 1").rstrip().endswith("report.html")
    assert (tmp_path / "runs/mine/report.html").is_file()
    racesim("export runs/mine all.csv")
    rows = pd.read_csv("all.csv")
    assert len(rows) == 6 * 3 * 3 and list(rows) == [
        *("generator.trigger_failure", "design.trials", "replication", "participant", "estimator"),
        *("target", "truth", "estimate", "lower", "upper", "status", "notes"),
    ]
    racesim("simulate mine.py --replications 2 --condition 0 --out trials.csv")
    racesim("fit trials.csv --estimator ssrt-integration --workers 1 --out fits")
    refitted = pd.read_csv("fits/estimates.csv").query("target == 'ssrt'")["estimate"]
    assert refitted.tolist() == pytest.approx(rows["estimate"][:2].tolist())


def test_status_shards_precision_and_reports_without_the_code(racesim, tmp_path, caplog):
    (tmp_path / "s.py").write_text(STUDY)
    for shard in (1, 2):
        racesim(f"run s.py --workers 1 --shard {shard}/2")
    racesim("export runs/s-shard-1-2 part.csv")
    assert "Incomplete" in caplog.text
    racesim("merge runs/s-shard-1-2 runs/s-shard-2-2 --out all")
    assert "Nothing is left" in racesim("run s.py --out all --workers 1 --dry-run")
    assert not (tmp_path / "elsewhere").exists()

    (tmp_path / "s.py").write_text(STUDY.replace("+ 0", "+ 1"))
    assert racesim("status all --study s.py").splitlines()[1].split() == ["first", "0", "4", "0", "0", "4"]
    racesim("run s.py --out all --workers 1 --quiet --until mean=0.05")
    (tmp_path / "s.py").unlink()
    assert "Deleted 4 stale" in racesim("prune all")
    racesim("report all --failures include --out page")
    summary = pd.read_csv("page/summary.csv").query("metric == 'mean'").iloc[0]
    assert summary["target"] == "'=x" and summary["mcse"] <= 0.05 and summary["value"] > 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run nowhere.py", "no file nowhere.py"),
        ("run nowhere", "Unknown study file or scenario"),
        ("run broken.py", "broken.py, line 2: NameError"),
        ("run other.py", "Did you mean 'Study'"),
        ("run s.py --replications 0", "replications must be"),
        ("run s.py --workers 0", "workers must be"),
        ("run s.py --shard 3/2", "A shard is I/N"),
        ("run s.py --until bias", "METRIC=MCSE"),
        ("run s.py --out .", "holds other files"),
        ("simulate s.py --out mine.csv", "exists already"),
        ("new s.py", "exists already"),
        ("new t.py --like nothing", "Unknown scenario"),
        ("report .", "holds no study"),
        ("status nowhere", "no folder"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(racesim, tmp_path, line, message):
    files = {"s.py": STUDY, "broken.py": "\nnonsense", "other.py": "Study = 1", "mine.csv": "mine"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    output = racesim(line, status=2)
    assert message in output and len(output.splitlines()) == 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_study_that_only_fails_shows_the_traceback(racesim, tmp_path):
    (tmp_path / "s.py").write_text(STUDY.replace("+ 0", "+ typo"))
    assert 'File "s.py", line 10, in first' in racesim("run s.py --workers 1", status=1)


def test_every_scenario_is_listed_and_can_be_copied(racesim, tmp_path):
    listed = racesim("list")
    assert "strategy_sim1" in listed and all(name in listed for name in scenario_files())
    racesim("new copy.py --like strategy_sim1")
    assert load_study("copy.py").conditions.equals(load_study("strategy_sim1").conditions)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "racesim", "--help"], capture_output=True
    )
    assert b"simulate" in done.stdout and b"numpy" not in done.stderr
