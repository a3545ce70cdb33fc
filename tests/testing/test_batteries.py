import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import racesim as rs
from racesim.cli import main


def test_the_command_says_where_an_estimator_wins_and_breaks(tmp_path):
    file, out = tmp_path / "mine.py", tmp_path / "out"
    file.write_text(
        "def mean(data):\n"
        "    if len(data) < 200:\n"
        "        raise ValueError('too short')\n"
        "    return {'ssrt': 0.23}  # the baseline's truth\n"
    )
    options = ["--battery", "ssrt", "--replications", "30", "--workers", "1", "--out", str(out)]
    result = CliRunner().invoke(main, ["validate", f"{file}:mean", *options])
    assert "trials: 100: 30 of 30 fits fail" in result.output
    assert "stopping: slow: the bias is -47% of the truth" in result.output
    verdicts = (
        pd.read_csv(out / "standings.csv").query("reference == 'integration'").set_index("manipulation")
    )
    guess = "does not follow the truth"
    assert verdicts.verdict["baseline"] == guess
    assert "wins 0: nowhere" in result.output
    assert verdicts.verdict["stopping"].tolist() == [guess, "loses"]
    assert verdicts.verdict["design.trials"].tolist() == ["no pairs", guess, guess]


def test_a_copy_of_a_rival_ties_with_it_everywhere():
    study = rs.battery("ssrt", rs.MeanSSRT()).replace(replications=5)
    table = rs.standings(study.run(workers=1, progress=False), "MeanSSRT")
    assert set(table.query("reference == 'mean'").verdict) == {"no clear difference"}


def test_guessing_states_loses_at_baseline():
    def guess(data, rng):
        return rs.Fit(states=rng.integers(1, 3, len(data)))

    table = rs.standings(
        rs.battery("strategies", guess).replace(replications=5).run(workers=1, progress=False), "guess"
    )
    assert set(table.query("manipulation == 'baseline'").verdict) == {"loses"}
    assert (table.value < 0).all()


@pytest.mark.parametrize(
    ("kind", "message"),
    [("ssrt", 'named "ssrt".*It gave SSRT'), ("strategies", "states="), ("srt", "mean 'ssrt'")],
)
def test_the_wrong_battery_is_refused(kind, message):
    with pytest.raises(rs.InputError, match=message):
        rs.battery(kind, lambda data: {"SSRT": np.nan})


def pooled_away(data):
    """Everybody gets the sample's mean, as under total shrinkage."""
    people = data.groupby("participant")
    ssrt = np.mean([rs.IntegrationSSRT().fit(own).estimates["ssrt"].value for _, own in people])
    fit = rs.Fit(estimates={"ssrt": rs.Estimate(ssrt)})
    return rs.SampleFit(people=dict.fromkeys(people.groups, fit), population=rs.Fit())


pooled_away.whole_sample = True


def test_an_estimator_of_samples_meets_people_who_differ_in_every_condition():
    study = rs.battery("ssrt", pooled_away).replace(replications=2)
    results = study.run(workers=1, progress=False)
    assert (results.tables.estimates.groupby("condition").truth.nunique() == 10).all()
    table = rs.standings(results, "pooled_away").query("reference == 'integration'")
    assert table.query("manipulation == 'baseline'").value.item() > 0.01


def test_the_strategies_battery_takes_a_hierarchical_model():
    study = rs.battery("strategies", rs.HierarchicalHMM(restarts=1, iterations=5))
    for condition in study.conditions.index:
        rt = study.simulate(condition=condition).trials.groupby("participant").rt.mean()
        assert rt[10] > 1.25 * rt[1]


def test_a_sample_estimator_without_peoples_fits_is_told_what_to_return():
    def group(data):
        return {"ssrt": 0.2}

    group.whole_sample = True
    with pytest.raises(rs.InputError, match=r"for each person of an rs\.SampleFit"):
        rs.battery("ssrt", group)


def test_the_verdict_outlives_a_new_title(tmp_path):
    study = rs.battery("ssrt", rs.MeanSSRT()).replace(title="Mine", sweep=None, replications=5)
    assert "Against integration" in study.run(tmp_path, workers=1, progress=False).report().read_text()
