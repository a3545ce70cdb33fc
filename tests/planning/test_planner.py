"""The planner on a model whose answers are known: the mean of normal RTs."""

import attrs
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import racesim as rs
from racesim.cli import main

BETWEEN, WITHIN = 0.05, 0.2


@attrs.frozen
class Normal:
    mean: float = 2.0
    lapse: float = 0.0

    def simulate(self, design, rng):
        rt = self.mean + self.lapse + WITHIN * rng.standard_normal(design.trials)
        return rs.Simulation(trials=pd.DataFrame({"rt": rt}), truth=rs.Truth(values=attrs.asdict(self)))


def sample_mean(data):
    rt = data["rt"].to_numpy()
    arm = 1.96 * WITHIN / np.sqrt(len(rt))
    return {"mean": (rt.mean(), rt.mean() - arm, rt.mean() + arm)}


def planner(*goals, **options):
    people = rs.Population(model=Normal(), people=1, parameters={"mean": stats.norm(2, BETWEEN)})
    usual = {
        "generator": people,
        "estimator": sample_mean,
        "target": "mean",
        "trials": [16, 64],
        "simulations": 50,
    }
    return rs.Planner(design=rs.Design(trials=16), goals=goals, **usual | options)


def run(planner, **options):
    return planner.run(**{"workers": 1, "progress": False} | options)


def t_test_power(difference, trials, people):
    shift = difference / np.sqrt(2 * (BETWEEN**2 + WITHIN**2 / trials) / people)
    return stats.ncf.sf(stats.f.isf(0.05, 1, 2 * people - 2), 1, 2 * people - 2, shift**2)


@pytest.fixture(scope="module")
def plan():
    difference = rs.GroupDifference({"mean": 0.04}, confounds={"lapses": {"lapse": 0.02}})
    goals = rs.MaxRMSE(0.03), rs.MaxIntervalWidth(0.2), rs.MinReliability(0.4), difference
    return run(planner(*goals, people=[10, 20, 40, 80], simulations=2000))


@pytest.mark.parametrize(
    ("metric", "closed_form"),
    [
        ("rmse", lambda trials, _: WITHIN / np.sqrt(trials)),
        ("interval_width", lambda trials, _: 2 * 1.96 * WITHIN / np.sqrt(trials)),
        ("reliability", lambda trials, _: BETWEEN**2 / (BETWEEN**2 + WITHIN**2 / trials)),
        ("power", lambda trials, people: t_test_power(0.04, trials, people)),
        ("false positives: lapses", lambda trials, people: t_test_power(0.02, trials, people)),
        ("false positives: no effect", lambda trials, _: 0.05),
    ],
)
def test_against_closed_forms(plan, metric, closed_form):
    rows = plan.table[plan.table.metric == metric]
    expected = closed_form(rows.trials.to_numpy(float), rows.people.to_numpy(float, na_value=np.nan))
    assert len(rows) >= 2
    assert (abs(rows.value - expected) <= 3 * rows.mcse + 1e-12).all()
    assert rows.mcse.max() < 0.02


def test_the_recommendation_is_the_cheapest_that_meets_every_goal(plan):
    assert (plan.design.trials, plan.people) == (64, 40)
    assert plan.best.hours == pytest.approx(80 * (0.25 + 64 * 2.5 / 3600))
    assert "Caution (lapses)" in str(plan)
    assert "no effect" not in str(plan)


def test_the_report(plan, tmp_path):
    assert "40 people in each group" in plan.report(tmp_path).read_text()
    assert len(list(tmp_path.glob("figures/*.pdf"))) == 4
    assert len(pd.read_csv(tmp_path / "plan.csv")) == len(plan.table)


def test_a_goal_out_of_reach_is_said_to_be(tmp_path):
    plan = run(planner(rs.MaxRMSE(0.001), rs.Correlation(0.1), people=[5, 10]), out=tmp_path)
    assert (plan.best, plan.design, plan.people) == (None, None, None)
    assert "None of the designs tried is enough" in (tmp_path / "report.html").read_text()


def test_a_design_in_which_many_fits_fail_is_not_enough():
    def fussy(data):
        if len(data) < 20 and data.rt.iloc[0] > 2:
            raise ValueError("too short")
        return sample_mean(data)

    plan = run(planner(rs.MaxRMSE(1), estimator=fussy))
    assert plan.design.trials == 64
    assert plan.failures.message.tolist() == ["error: ValueError: too short"]


@pytest.mark.parametrize(
    ("goal", "options", "message"),
    [
        (rs.MaxRMSE(1), {"target": "maen"}, "Did you mean 'mean'"),
        (rs.MaxRMSE(1), {"vary": {"blcks": [1, 2]}}, "design.blocks"),
        (rs.MaxRMSE(1), {"people": [1]}, "people must be a whole number"),
        (rs.MinReliability(0.8), {"generator": Normal()}, "people who differ"),
        (rs.GroupDifference({"maen": 0.1}), {}, "Did you mean 'mean'"),
        (rs.GroupDifference({"mean": 0.1}, confounds={"c": {"mean": 0.1}}), {}, "so it is an effect"),
        (rs.MaxIntervalWidth(1), {"estimator": lambda data: {"mean": 2.0}}, "no interval"),
        (0.02, {}, "one or more goals"),
    ],
)
def test_bad_input_is_named(goal, options, message):
    with pytest.raises(rs.InputError, match=message):
        run(planner(goal, **options))


def test_the_command_gives_the_same_on_any_number_of_workers(tmp_path):
    for workers in "12":
        options = ["--simulations", "20", "--workers", workers, "--out", str(tmp_path / workers)]
        file = tmp_path / "mine.py"
        file.write_text(
            "import racesim as rs\nrace = rs.Race(go=rs.Wald(drift=4, threshold=1.5), "
            "stop=rs.ExGaussian(mu=0.2, sigma=0.02, tau=0.02))\ndesign = rs.Design(trials=100, "
            "stop_share=0.25, ssd=rs.Staircase())\nplanner = rs.Planner(generator=race, design=design, "
            "estimator=rs.MeanSSRT(), goals=rs.MaxRMSE(0.1))\n"
        )
        result = CliRunner().invoke(main, ["plan", str(file), *options])
        assert "The cheapest design" in result.output
    assert (tmp_path / "1/plan.csv").read_text() == (tmp_path / "2/plan.csv").read_text()


def test_an_estimator_that_draws_from_the_global_state_is_reproducible():
    def resampled(data):
        return {"mean": data["rt"].sample(frac=1, replace=True).mean()}

    plans = []
    for _ in range(2):
        np.random.random()  # noqa: NPY002
        plans.append(run(planner(rs.MaxRMSE(0.1), estimator=resampled, simulations=20)))
    pd.testing.assert_frame_equal(plans[0].table, plans[1].table)


def test_an_estimator_of_samples_is_pointed_to_a_study():
    with pytest.raises(rs.InputError, match=r"individual version.*rs\.Study"):
        planner(rs.MaxRMSE(0.1), estimator=rs.HierarchicalHMM())
