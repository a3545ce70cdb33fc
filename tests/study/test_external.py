import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs


def rscript(*arguments, needs, cwd):
    if not shutil.which("Rscript"):
        pytest.skip("R is absent")
    done = subprocess.run(["Rscript", *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    if f"no package called ‘{needs}’" in done.stderr.replace(f"'{needs}'", f"‘{needs}’"):  # noqa: RUF001
        pytest.skip(f"R lacks {needs}")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def outside(toy, tmp_path):
    """A study of samples, and the means of its exported trials."""
    study = toy.study(generator=toy.People(3), sweep=rs.grid({"design.trials": [2, 4]}), replications=2)
    assert study.export_trials(tmp_path / "trials.csv") == 4
    trials = pd.read_csv(tmp_path / "trials.csv")
    assert list(trials) == ["study_condition", "replication", "dataset", "participant", "x"]
    means = trials.groupby(["dataset", "participant"])["x"].mean().reset_index(name="estimate")
    return study, means.assign(target="mean")


def collected(toy, study, table, **options):
    results = toy.run(study.replace(estimators={"mean": toy.mean, "outside": rs.External(table, **options)}))
    rows = results.tables.estimates
    return [rows[rows["estimator"] == name].reset_index(drop=True) for name in ("mean", "outside")]


def test_estimates_come_back_to_their_data_sets_in_any_order_and_dialect(toy, tmp_path, outside):
    study, means = outside
    shuffled = means.sample(frac=1, random_state=1).rename(columns=str.title)
    text = shuffled.to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "r.csv").write_text("\ufeffMy fits\n" + text + ";;;;\n", encoding="utf-8", newline="")
    for table in (means, tmp_path / "r.csv"):
        own, theirs = collected(toy, study, table)
        columns = ["condition", "replication", "participant", "truth", "estimate"]
        pd.testing.assert_frame_equal(theirs[columns], own[columns])


def test_failed_fits_and_population_rows_come_back(toy, outside):
    study, means = outside
    grand = means.groupby("dataset")["estimate"].mean().reset_index().assign(target="grand")
    means.loc[0, ["target", "estimate", "status"]] = None, np.nan, "singular"
    _, theirs = collected(toy, study, pd.concat([means, grand]))
    assert theirs["status"].value_counts().to_dict() == {"ok": 15, "singular": 1}
    assert theirs[theirs["participant"].isna()]["truth"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[1:], "1 of 6 fits are missing"),
        (lambda rows: pd.concat([rows, rows[:2]]), "2 duplicate rows"),
        (lambda rows: pd.concat([rows, rows[:1].assign(target="sd")]), "row for 'sd' of .* is missing"),
        (lambda rows: rows.drop(columns="target"), "needs one column 'target'"),
        (lambda rows: rows.assign(estimate="high"), "must hold numbers"),
    ],
)
def test_missing_and_duplicate_rows_are_caught(toy, outside, spoil, message):
    study, means = outside
    with pytest.raises(rs.InputError, match=message):
        collected(toy, study, spoil(means))


def test_estimates_of_other_data_are_caught(toy, outside):
    study, means = outside
    with pytest.raises(rs.InputError, match="another seed"):
        collected(toy, study.replace(seed=2), means)


def test_names_follow_the_trials_and_not_the_code(toy, outside):
    study, means = outside

    class People(toy.People):
        shift = 0.0

        def simulate(self, design, rng):
            sample = super().simulate(design, rng)
            sample.people["002"].trials["x"] += self.shift
            return sample

    own, theirs = collected(toy, study.replace(generator=People(3)), means)
    np.testing.assert_allclose(theirs["estimate"], own["estimate"])
    People.shift = 0.001
    with pytest.raises(rs.InputError, match="another seed, generator"):
        collected(toy, study.replace(generator=People(3)), means)


def test_conditions_with_the_same_trials_are_exported_once(toy, tmp_path):
    twins = toy.study(sweep=rs.grid({"generator.sd": [0, 1e-60, 1]}), generator=toy.Normal(1))
    assert twins.export_trials(tmp_path / "trials.csv") == 12
    assert set(pd.read_csv(tmp_path / "trials.csv").groupby("participant").size()) == {5}


def test_fits_of_the_trials_that_the_first_release_exported_come_back(toy):
    file = Path(__file__).parent / "stored" / "trials-0.1.0.csv"
    stop = rs.ExGaussian(mu=0.2, sigma=0.03, tau=0.04)
    race = rs.Race(go=rs.Wald(drift=3.0, threshold=1.5, t0=0.2), stop=stop)
    people = rs.Population(model=race, people=2, parameters={"go.t0": stats.uniform(0.1, 0.1)}, redraw=True)
    staircase = rs.Staircase(start=0.2, step=0.05)
    design = rs.Design(trials=4, factors={"cue": ["=left", "NA"]}, stop_share=0.25, ssd=staircase)
    means = pd.read_csv(file).groupby("participant")["rt"].mean().reset_index(name="estimate")
    means["target"] = "mean"

    def run(seed=0, **options):
        estimators = {"own": lambda data: {"mean": data.rt.mean()}, "outside": rs.External(means, **options)}
        study = rs.Study(generator=people, design=design, estimators=estimators, replications=2, seed=seed)
        return toy.run(study).tables.estimates.groupby("estimator")["estimate"].apply(list)

    found = run(trials=file)
    assert len(found["own"]) == 4 and found["outside"] == pytest.approx(found["own"])
    for options in ({}, {"trials": file, "seed": 1}):
        with pytest.raises(rs.InputError, match="trials="):
            run(**options)


@pytest.fixture
def switching():
    fast = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.08, skew=0.5), accuracy=0.7)
    slow = rs.Choice(rt=rs.ShiftedWald(mean=1.0, sd=0.12, skew=0.5), accuracy=0.9)
    return rs.Study(
        generator=rs.MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8),
        design=rs.Design(trials=200),
        estimators={"gaussian": rs.GaussianHMM(states=2)},
        replications=4,
    )


def test_states_are_matched_by_trial(toy, switching, tmp_path):
    switching.export_trials(tmp_path / "trials.csv")
    trials = pd.read_csv(tmp_path / "trials.csv").sample(frac=1, random_state=1)
    states = trials.assign(fitted_state=1 + (trials["rt"] > 0.8))
    estimators = {"cut": lambda data: rs.Fit(states=1 + (data["rt"] > 0.8).to_numpy())}
    rows = toy.run(
        switching.replace(estimators={**estimators, "outside": rs.External(states=states)})
    ).tables.estimates
    assert rows["estimate"][:4].tolist() == rows["estimate"][4:].tolist() and rows["estimate"].min() > 0.9
    with pytest.raises(rs.InputError, match="199 rows of states"):
        toy.run(switching.replace(estimators={"outside": rs.External(states=states[1:])}))


def test_a_round_trip_through_depmixs4_is_reported_beside_our_hmm(toy, switching, tmp_path):
    switching.export_trials(tmp_path / "trials.csv")
    rscript(Path(__file__).with_name("depmix.R"), needs="depmixS4", cwd=tmp_path)
    depmix = rs.External(tmp_path / "estimates.csv", states=tmp_path / "states.csv")
    results = toy.run(
        switching.replace(estimators={**switching.estimators, "depmixS4": depmix}), tmp_path / "out"
    )
    both = results.tables.estimates.pivot(
        index=["target", "replication"], columns="estimator", values="estimate"
    )
    for target in ("loglik", "state"):
        np.testing.assert_allclose(both.loc[target, "depmixS4"], both.loc[target, "gaussian"], atol=0.011)
    assert "depmixS4" in results.report().read_text(encoding="utf-8")
    accuracy = pd.read_csv(tmp_path / "out/summary.csv").query("metric == 'accuracy'")
    assert accuracy["estimator"].tolist() == ["gaussian", "depmixS4"]


def test_pandas_and_r_read_a_folder_directly(tmp_path):
    stored = Path(__file__).parent / "stored" / "format-1"
    expected = rs.Results(stored).tables.estimates["estimate"]
    rows = pd.read_parquet(stored / "index.parquet").merge(pd.read_parquet(stored / "estimates"), on="cell")
    assert (len(rows), rows["estimate"].sum()) == pytest.approx((len(expected), expected.sum()))
    code = """
        parts <- lapply(list.files("estimates", full.names = TRUE), arrow::read_parquet)
        rows <- merge(arrow::read_parquet("index.parquet"), do.call(rbind, parts), by = "cell")
        cat(nrow(rows), format(sum(rows$estimate, na.rm = TRUE), digits = 15))
    """
    found = list(map(float, rscript("-e", code, needs="arrow", cwd=stored).split()))
    assert found == pytest.approx([len(expected), expected.sum()])
