import attrs
import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim import (
    Fitted,
    compare_models,
    convergence,
    plot_shrinkage,
    posterior_predictive,
    shrinkage,
)
from racesim.diagnostics.pooling import is_same_model
from racesim.diagnostics.sampled_fits import sampled_fits
from racesim.report.page import Page
from racesim.report.sections.checks import add_checks


@pytest.fixture(scope="module")
def hierarchy():
    """Eight alike people of whom little is known. One sees a single stimulus, and is never wrong."""
    race = rs.Race(go=rs.LogNormal(mu=rs.by("match", values={True: -0.8, False: 0.0}), sigma=0.4))
    design = rs.Design(factors={"stimulus": ["left", "right"]}, trials=30)
    trials = rs.Population(model=race, people=8).simulate(design, np.random.default_rng(1)).trials
    trials = trials[(trials.participant > 1) | ((trials.stimulus == "left") & (trials.correct == 1))]
    estimator = rs.WithCriteria(
        rs.HierarchicalBayes(race, likelihood="censored", ess=100, rhat=1.05), criteria="waic"
    )
    return rs.fit_trials(trials, {"together": estimator}, workers=1, progress=False)


def test_a_hierarchy_is_scored_checked_and_shrinks(hierarchy):
    (population,) = hierarchy.populations["together"].values()
    total = compare_models(hierarchy, "waic", progress=False).total
    assert total.value[0] == pytest.approx(population.estimates["waic"].value)
    assert posterior_predictive(hierarchy).people[0].responses == ["left", "right"]
    with pytest.raises(rs.InputError, match="individual fits"):
        compare_models(hierarchy, "log_marginal_likelihood")
    table = shrinkage(hierarchy).query("target == 'go.sigma'")
    assert table.hierarchical.std() < 0.7 * table.individual.std()
    np.testing.assert_array_equal(
        plot_shrinkage(table).axes[0].lines[1].get_ydata(), table.hierarchical[table.status == "ok"]
    )


def test_convergence_counts_every_fit(fits):
    first, second, third = fits.people["with"]
    slow = attrs.evolve(
        second,
        status="not converged",
        estimates={**second.estimates, "go.t0": rs.Estimate(0.2, ess=7, rhat=1.4)},
    )
    row = convergence(
        attrs.evolve(fits, people={**fits.people, "with": [rs.Fit(status="error"), slow, third]})
    ).iloc[0]
    assert list(row[["converged", "not_converged", "no_draws", "largest_rhat", "slowest"]]) == [
        1,
        1,
        1,
        1.4,
        "go.t0 of $a$",
    ]
    with pytest.raises(rs.InputError, match="hierarchical"):
        shrinkage(Fitted(fits.estimators["with"], fits.trials.query("participant == 'z'"), first))


@pytest.fixture
def quick_figures(monkeypatch):
    monkeypatch.setattr(Page, "figure", lambda page, figure, name, caption: page.paragraph(f"figure {name}"))


def test_the_page_of_two_models(fits, tmp_path, quick_figures):
    page = Page("")
    add_checks(
        page,
        attrs.evolve(
            fits, people={**fits.people, "with": [rs.Fit(status="error"), *fits.people["with"][1:]]}
        ),
    )
    text = page.write(tmp_path).read_text(encoding="utf-8")
    for part in ["figure convergence-with", "figure comparison", "figure inhibition-without", "no draws: z."]:
        assert part in text
    assert "Shrinkage" not in text
    checks = pd.read_csv(tmp_path / "checks.csv").query(
        "model == 'without' and scope == 'all' and bin.isna()"
    )
    np.testing.assert_allclose(
        checks.predicted, posterior_predictive(fits, "without").distributions().predicted
    )


def test_the_saved_page_of_a_hierarchy(hierarchy, tmp_path):
    assert "Model comparison" not in hierarchy.save(tmp_path).read_text(encoding="utf-8")
    assert (tmp_path / "figures" / "shrinkage-together.pdf").exists()
    assert len(pd.read_csv(tmp_path / "shrinkage.csv")) == 8 * 3


def test_individual_fits_of_the_same_model_are_recognised(hierarchy):
    (together,) = sampled_fits(hierarchy).values()
    race = hierarchy.estimators["together"].estimator.model
    assert is_same_model(together, attrs.evolve(together, estimator=rs.Bayes(race, likelihood="censored")))
    assert not is_same_model(together, attrs.evolve(together, estimator=rs.Bayes(race)))


def test_a_split_in_which_one_level_has_no_stop_trials(race, trials, tmp_path, quick_figures):
    rows = trials[(trials.participant != "m") & (trials.ssd.isna() | (trials.session == 2))]
    estimator = rs.Bayes(race, ess=50, rhat=1.1)
    fits = rs.fit_trials(rows, estimator, split="session", workers=1, progress=False)
    fits.save(tmp_path)
    checks = pd.read_csv(tmp_path / "checks.csv")
    assert set(checks.session[checks.trial_type == "stop"]) == {2}
    omitted = checks.query("scope == 'participant' and session == 10 and outcome == 'no response'")
    expected = rows[rows.session == 10].groupby("participant", sort=False).rt.agg(lambda rt: rt.isna().mean())
    np.testing.assert_allclose(omitted.observed, expected)
