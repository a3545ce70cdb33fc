"""Summaries of real studies that once looked surer or better than they were."""

import numpy as np
import pytest
from scipy import stats

import racesim as rs
from racesim.parameters import with_changes
from racesim.report.labels import unit

RACE = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.5, False: 1.0}), threshold=1.6, t0=0.2),
    stop=rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04),
    trigger_failure=0.05,
)
DESIGN = rs.Design(trials=200, stop_share=0.25, ssd=rs.Staircase(start=0.3, step=0.05))


def run(generator, estimators, replications, design=DESIGN, seed=1, **options):
    parts = {"generator": generator, "design": design, "estimators": estimators}
    return rs.Study(**parts, replications=replications, seed=seed, **options).run(workers=1, progress=False)


@pytest.mark.parametrize(("options", "over"), [({}, "replications"), ({"redraw": False}, "people")])
def test_a_populations_errors_are_like_the_spread_over_seeds(options, over):
    sources = {"stop.mu": stats.norm(0.2, 0.03), "trigger_failure": stats.beta(1, 9)}
    people = rs.Population(model=RACE, people=20, parameters=sources, **options)
    summaries = [
        run(people, {"it": rs.IntegrationSSRT()}, 8, seed=seed).summary(
            metrics=["truth", "bias", "correlation"], errors_over=over
        )
        for seed in range(16)
    ]
    value, mcse = np.array([summary[["value", "mcse"]] for summary in summaries]).T
    # The SD of 16 values is known to 18%.
    assert np.sqrt(np.mean(mcse**2, axis=1)) / value.std(axis=1, ddof=1) == pytest.approx([1, 1, 1], abs=0.5)


def test_fits_without_an_interval_count_against_coverage():
    def sometimes_without(data, rng):
        estimate = rs.PosteriorMode(RACE).fit(data, rng).estimates["ssrt"]
        return rs.Fit(estimates={"ssrt": estimate if rng.random() < 0.6 else rs.Estimate(estimate.value)})

    results = run(RACE, {"it": sometimes_without}, 40)
    rows = results.estimates().query("target == 'ssrt' and status == 'ok'")
    summary = results.summary(targets="ssrt").set_index("metric").value
    assert summary["no_interval"] == pytest.approx(rows.lower.isna().mean())
    assert summary["no_interval"] > 0.1
    assert summary["coverage"] == pytest.approx(rows.truth.between(rows.lower, rows.upper).mean())


@pytest.mark.parametrize("kind", ["maximum likelihood", "Bayes", "HMM"])
def test_criteria_of_other_observations_are_refused(kind, tmp_path):
    race = rs.Race(go=rs.Wald(drift=rs.by("match", values={True: 2.0, False: 0.5}), threshold=1.6, t0=0.2))
    make = (
        rs.MaximumLikelihood
        if kind != "Bayes"
        else lambda *a, **k: rs.WithCriteria(rs.Bayes(*a, **k), criteria="dic")
    )
    whole, trimmed = make(race), make(race, max_rt=1.2)
    if kind == "HMM":
        whole, trimmed = rs.GaussianHMM(), rs.BinnedHMM()
    design = rs.Design(trials=200, deadline=5)
    assert rs.model_recovery(run(race, {"one": whole, "same": whole}, 2, design)).n.min() == 2
    results = run(race, {"whole": whole, "trimmed": trimmed}, 2, design)
    with pytest.raises(rs.InputError, match=r"whole and trimmed cannot be compared.*in 2 of 2 data sets"):
        rs.model_recovery(results)
    if kind == "maximum likelihood":
        assert "cannot be compared" in results.report(tmp_path, formats=()).read_text()


def test_an_ssrt_that_differs_by_condition_is_estimated_in_each(caplog):
    mu = rs.by("task", values={"easy": 0.16, "hard": 0.24})
    race = with_changes(RACE, {"stop.mu": mu, "trigger_failure": 0})
    design = with_changes(DESIGN, {"factors": {"task": ["easy", "hard"]}, "trials": 800})
    people = rs.Population(model=race, people=2)
    summary = run(people, {"it": rs.IntegrationSSRT()}, 25, design).summary()
    found = summary.pivot(index="target", columns="metric", values="value")
    assert found.truth.to_dict() == pytest.approx({"ssrt[task=easy]": 0.2, "ssrt[task=hard]": 0.28})
    assert (found.bias.abs() < 0.012).all()
    assert not caplog.text
    run(race, {"pooled": rs.IntegrationSSRT(by=())}, 2, design).summary(metrics="bias")
    assert "without bias or coverage: ssrt" in caplog.text


def test_a_study_knows_its_generators_units():
    @rs.model
    class Rate(rs.Runner):
        mu: float = rs.parameter(rs.POSITIVE, unit="1/s")
        delay: float = rs.parameter(rs.POSITIVE, unit="s")

        def sample(self, size, rng):
            return self.delay + rng.exponential(1 / self.mu, size)

    tables = run(with_changes(RACE, {"stop": Rate(mu=20, delay=0.1)}), {"it": rs.MeanSSRT()}, 1).tables
    names = ["stop.mu", "generator.stop.delay", "mean(go.t0)", "go.drift[match=True]", "design.deadline"]
    assert [unit(name, tables) for name in names] == [" (1/s)", " (s)", " (s)", "", " (s)"]
