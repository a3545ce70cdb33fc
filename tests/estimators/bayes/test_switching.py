import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import racesim as rs

DESIGN = rs.Design(trials=300)


def choice(mu, accuracy=0.8):
    return rs.Choice(rt=rs.LogNormal(mu=mu, sigma=0.2), accuracy=accuracy)


def switching(**states):
    return rs.MarkovSwitching(states=states, stay=dict(zip(states, [0.9, 0.75, 0.8], strict=False)))


PERSON = switching(fast=choice(-0.9, 0.6), slow=choice(-0.2, 0.9))
SIMULATION = PERSON.simulate(DESIGN, 1)


def test_a_fit_has_the_generators_names_and_each_trials_state():
    fit = rs.Bayes(PERSON, ess=200).fit(SIMULATION.trials, 1)
    truth = SIMULATION.truth
    assert fit.status == "ok" and fit.state_names == ("fast", "slow")
    for name in PERSON.parameter_names(DESIGN):
        if name in fit.estimates:
            assert fit.estimates[name].value == pytest.approx(
                truth.values[name], abs=3.5 * fit.estimates[name].sd
            )
    assert {"states.fast.rt.mu", "states.slow.accuracy", "stay.slow"} <= fit.estimates.keys()
    assert np.mean(fit.states == truth.best_states) > 0.97
    np.testing.assert_allclose(fit.state_probabilities.sum(axis=1), 1)


def test_the_models_values_do_not_say_which_state_is_which():
    backwards = switching(fast=choice(0.5), slow=choice(-2))
    first, second = (rs.PosteriorMode(model).fit(SIMULATION.trials, 1) for model in (PERSON, backwards))
    assert first.estimates == second.estimates and "so fast is the faster" in first.notes[0]
    assert first.estimates["states.fast.rt.mu"].value == pytest.approx(-0.9, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_priors_that_differ_say_which_state_is_which(seed):
    model = switching(careful=choice(0), hasty=choice(0))
    priors = {"states.careful.accuracy": (0.8, 0.99), "states.hasty.accuracy": (0.4, 0.7)}
    fit = rs.PosteriorMode(model, priors=priors).fit(SIMULATION.trials, seed)
    assert fit.state_names == ("hasty", "careful") and not fit.notes
    assert fit.estimates["states.careful.rt.mu"].value == pytest.approx(-0.2, abs=0.06)


def test_a_study_labels_the_truth_by_the_fits_rule():
    model = switching(slow=choice(-0.2), fast=choice(-0.9))
    study = rs.Study(
        generator=model, design=DESIGN, estimators={"e": rs.PosteriorMode(model)}, replications=2
    )
    found = study.run(workers=1, progress=False).estimates().query("target == 'states.slow.rt.mu'")
    np.testing.assert_allclose(found[["truth", "estimate"]], -0.9, atol=0.06)


def test_draws_whose_states_changed_places_are_put_back():
    model = switching(a=choice(-0.9), b=choice(-0.2), c=choice(0.5))
    posterior = rs.Bayes(model).posterior(model.simulate(DESIGN, 1).trials)
    points = posterior.starts(6, np.random.default_rng(1))
    values, likelihood = posterior.values(points), posterior.likelihood
    mixed = likelihood.swapped(values, (0, 1))
    mixed[::2] = likelihood.swapped(mixed[::2], (1, 2))
    np.testing.assert_allclose(
        posterior.values(posterior.labelled(posterior.point(mixed))), values, rtol=1e-6
    )
    means = values[:, [posterior.names.index(f"states.{name}.rt.mu") for name in "abc"]]
    assert (np.diff(means) > 0).all() and posterior.images == 6


@pytest.mark.parametrize("gap", [0.1, 0.8])
def test_the_marginal_likelihood_counts_every_labelling(gap):
    states = {
        name: rs.LogNormal(mu=mu, sigma=rs.fixed(0.2))
        for name, mu in [("a", -0.5 - gap / 2), ("b", gap / 2 - 0.5)]
    }
    model = rs.MarkovSwitching(states=states, stay=rs.fixed(0.5))
    trials = model.simulate(rs.Design(trials=30), 1).trials
    prior = rs.Prior(mean=-0.5, sd=0.5)
    bayes = rs.Bayes(model, priors={"states.a.mu": prior, "states.b.mu": prior}, likelihood="censored")
    fit = rs.WithCriteria(bayes, criteria="log_marginal_likelihood").fit(trials, 1)

    grid = np.linspace(-2.5, 1.5, 401)
    densities = stats.lognorm.pdf(trials["rt"].to_numpy(), 0.2, scale=np.exp(grid)[:, None])
    logs = np.log((densities[:, None] + densities) / 2).sum(axis=2)
    log_prior = stats.norm.logpdf(grid, -0.5, 0.5) + np.log(0.01)
    expected = special.logsumexp(logs + log_prior + log_prior[:, None])
    assert fit.estimates["log_marginal_likelihood"].value == pytest.approx(expected, abs=0.12)


def test_criteria_and_checks_prefer_two_states_only_where_there_are_two():
    for person, winner in [(PERSON, "two"), (rs.Race(go=choice(-0.5)), "one")]:
        trials = person.simulate(DESIGN, 1).trials
        models = {"one": rs.MaximumLikelihood(choice(0)), "two": rs.MaximumLikelihood(PERSON)}
        assert min(models, key=lambda name: models[name].fit(trials, 1).estimates["bic"].value) == winner
    models = {"one": rs.Bayes(choice(0), ess=100), "two": rs.Bayes(PERSON, ess=100)}
    fits = rs.fit_trials(SIMULATION.trials, models, workers=1, progress=False)
    tails = {name: rs.posterior_predictive(fits, name).distributions()["p"] for name in models}
    assert tails["two"].between(0.01, 0.99).all() and not tails["one"].between(0.01, 0.99).all()
    scored = {
        name: rs.WithCriteria(own, criteria=["dic", "waic"]).fit(SIMULATION.trials, 1)
        for name, own in models.items()
    }
    for criterion in ("dic", "waic"):
        assert scored["two"].estimates[criterion].value < scored["one"].estimates[criterion].value - 50


@pytest.mark.parametrize(
    ("prior", "peer"),
    [(rs.Prior.beta(8, 2), stats.beta(8, 2)), (rs.Prior.exponential(rate=5), stats.expon(scale=0.2))],
)
def test_beta_and_exponential_priors_have_their_densities(prior, peer):
    np.testing.assert_allclose(prior.quantile([0.01, 0.5, 0.9]), peer.ppf([0.01, 0.5, 0.9]))
    race = rs.Race(go=rs.LogNormal(mu=rs.fixed(0), sigma=1.0))
    posterior = rs.Bayes(race, priors={"go.sigma": prior}, likelihood="censored").posterior(
        pd.DataFrame({"rt": [1.2]})
    )
    points = posterior.point(peer.ppf(np.linspace(0.02, 0.7, 400))[:, None])
    density = np.exp(posterior.log_prior(points) - posterior.log_prior_normaliser)
    assert integrate.simpson(density, x=points[:, 0]) == pytest.approx(0.68, abs=1e-4)
    step = (posterior.density(points[200] + 1e-6)[0] - posterior.density(points[200] - 1e-6)[0]) / 2e-6
    assert posterior.density(points[200])[1][0] == pytest.approx(step, rel=1e-5)


def test_a_hierarchy_gives_everybody_the_same_labels():
    people = rs.Population(model=PERSON, people=4, parameters={"states.slow.rt.mu": stats.norm(-0.2, 0.08)})
    sample = people.simulate(rs.Design(trials=120), 1)
    fit = rs.HierarchicalBayes(PERSON, likelihood="censored", ess=50, rhat=1.1).fit(sample.trials, 1)
    assert fit.population.estimates["mean(states.slow.rt.mu)"].value == pytest.approx(-0.2, abs=0.15)
    for who, person in sample.people.items():
        assert fit.people[who].state_names == ("fast", "slow")
        assert np.mean(fit.people[who].states == person.truth.best_states) > 0.93


def test_a_person_who_is_stretched_has_no_true_state_parameters():
    with pytest.raises(rs.InputError, match="no time_scale"):
        rs.Bayes(slower := rs.with_changes(PERSON, {"time_scale": 1.5}))
    assert np.isnan(rs.Bayes(PERSON).data_truths(slower.simulate(DESIGN, 1))["states.fast.rt.mu"])


def test_a_late_non_decision_time_does_not_leave_a_state_empty():
    """From the priors, every search ends with one state and a t0 near 0."""
    bayes = rs.load_study("switching_lba").estimators["bayes"]
    truth = {
        "states.controlled.threshold": 0.79,
        "states.guessing.threshold": 0.25,
        "t0": 0.9,
        "drift_sd": 0.3,
    }
    trials = rs.with_changes(bayes.model, truth).simulate(rs.Design(trials=200), 1).trials
    for seed in range(5):
        fit = rs.PosteriorMode(bayes.model, priors=bayes.priors, likelihood="censored").fit(trials, seed)
        assert {name: fit.estimates[name].value for name in truth} == pytest.approx(truth, abs=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_of_states_that_are_as_fast_the_first_is_the_less_accurate(seed):
    model = rs.MarkovSwitching(states={"a": choice(-0.7, 0.98), "b": choice(-0.7, 0.5)}, stay=0.97)
    simulation, mode = model.simulate(rs.Design(trials=800), seed), rs.PosteriorMode(model)
    fit = mode.fit(simulation.trials, 1)
    assert fit.estimates["states.a.accuracy"].value == pytest.approx(0.5, abs=0.12)
    assert mode.data_truths(simulation)["states.a.accuracy"] == 0.5
    assert "so a is the less accurate" in fit.notes[0]


def test_clear_speed_decides_before_accuracy():
    model = switching(a=choice(-0.9, 0.98), b=choice(-0.5, 0.5))
    fit = rs.PosteriorMode(model).fit(model.simulate(DESIGN, 1).trials, 1)
    assert fit.estimates["states.a.accuracy"].value > 0.9 and "so a is the faster" in fit.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_that_runs_in_a_circle_begins_with_its_fastest_state(seed):
    never = rs.fixed(0)
    model = rs.MarkovSwitching(
        states={"a": choice(0.5), "b": choice(-0.2), "c": choice(-0.9)},
        transitions=[[0.8, 0.2, never], [never, 0.7, 0.3], [0.1, never, 0.9]],
    )
    simulation, mode = model.simulate(DESIGN, seed), rs.PosteriorMode(model)
    fit, truth = mode.fit(simulation.trials, seed), mode.data_truths(simulation)
    for state, mu in zip("abc", [-0.9, 0.5, -0.2], strict=True):
        assert fit.estimates[f"states.{state}.rt.mu"].value == pytest.approx(mu, abs=0.1)
        assert truth[f"states.{state}.rt.mu"] == mu
    assert truth["transitions.a.a"] == pytest.approx(0.9) and mode.posterior(simulation.trials).images == 3


@pytest.mark.parametrize(
    ("chain", "priors", "images"),
    [
        ({"transitions": [[0.7, 0.3], [0.1, 0.9]]}, {"transitions.a.a": rs.Prior.beta(90, 10)}, 1),
        ({"stay": 0.8, "shares": [0.3, 0.7]}, {"shares.a": rs.Prior.beta(14, 6)}, 1),
        ({"stay": 0.8, "covariates": {"pay": {"a": -1.0}}}, {"covariates.pay.a": (0.2, 2)}, 1),
        ({"stay": 0.8, "shares": [0.3, 0.7]}, {"shares.a": rs.Prior.beta(3, 3)}, 2),
        ({"stay": 0.8, "covariates": {"pay": {"a": -1.0}}}, {"covariates.pay.a": (-3, 3)}, 2),
    ],
)
def test_the_chains_priors_tell_states_apart_unless_they_are_symmetric(chain, priors, images):
    model = rs.MarkovSwitching(states={"a": choice(-0.9), "b": choice(-0.2)}, **chain)
    trials = model.simulate(rs.Design(factors={"pay": [-1, 1]}, trials=300), 1).trials
    mode = rs.PosteriorMode(model, priors=priors)
    assert mode.posterior(trials).images == images
    expected = -0.2 if images == 1 else -0.9
    assert mode.fit(trials, 1).estimates["states.a.rt.mu"].value == pytest.approx(expected, abs=0.07)


THREE = rs.MarkovSwitching(
    states={"a": choice(-0.9), "b": choice(-0.2), "c": choice(0.5)},
    transitions=[[0.8, 0.19, 0.01], [0.01, 0.7, 0.29], [0.1, 0.01, 0.89]],
)


def test_a_rare_transitions_interval_holds_only_probabilities():
    fit = rs.PosteriorMode(THREE).fit(THREE.simulate(DESIGN, 1).trials, 1)
    for name in ("transitions.a.c", "transitions.b.a", "transitions.c.b"):
        assert 0 < fit.estimates[name].lower < fit.estimates[name].value < fit.estimates[name].upper < 0.3


def test_any_transition_can_be_set_by_its_name():
    changed = rs.with_changes(THREE, {"transitions.a.c": 0.505, "transitions.b.b": 0.4})
    np.testing.assert_allclose(changed.matrix, [[0.4, 0.095, 0.505], [0.02, 0.4, 0.58], THREE.matrix[2]])
    with pytest.raises(rs.InputError):
        rs.with_changes(THREE, {"transitions.a.b": 0.7, "transitions.a.c": 0.7})


def test_a_state_that_is_left_for_good_needs_a_start():
    learner = {"states": PERSON.states, "transitions": [[rs.fixed(1), rs.fixed(0)], [0.02, 0.98]]}
    with pytest.raises(rs.InputError, match=r"back from fast to slow.*first="):
        rs.Bayes(rs.MarkovSwitching(**learner))
    model = rs.MarkovSwitching(**learner, first=rs.fixed([0, 1]))
    simulation = model.simulate(DESIGN, 1)
    fit = rs.PosteriorMode(model).fit(simulation.trials, 1)
    assert np.mean(fit.states == simulation.truth.states) > 0.99


@pytest.mark.parametrize(
    "model",
    [
        THREE,
        rs.MarkovSwitching(states=PERSON.states, stay=0.8, covariates={"pay": {"slow": 1.0}}),
        rs.ScheduledSwitching(states=PERSON.states, schedule="asked"),
        rs.DwellSwitching(states=PERSON.states, dwell=6, regularity=4),
    ],
)
def test_fitted_people_become_the_truths_of_a_study(model):
    design = rs.Design(factors={"pay": [-1, 1], "asked": ["fast", "slow"]}, trials=200)
    trials = rs.Population(model=model, people=2).simulate(design, 1).trials
    fits = rs.fit_trials(trials, rs.PosteriorMode(model), workers=1, progress=False)
    found = fits.study(replications=1).run(workers=1, progress=False).estimates()
    both = found.merge(fits.estimates, on=["participant", "target"], suffixes=("", "_before"))
    both = both[~both["target"].isin(["anticipation", "lapse"])]
    assert len(both) >= 12 and (both["status"] == "ok").all()
    np.testing.assert_allclose(both["truth"], both["estimate_before"], rtol=1e-9)


@pytest.mark.parametrize(("min_rt", "is_noted"), [(0.42, True), (0.28, False)])
def test_cut_offs_that_take_much_of_a_state_are_noted(min_rt, is_noted):
    fit = rs.PosteriorMode(PERSON, min_rt=min_rt).fit(SIMULATION.trials, 1)
    assert any("trials of fast" in note for note in fit.notes) == is_noted


def test_a_covariate_cannot_have_a_free_effect_on_every_state():
    def model(effect):
        return rs.with_changes(PERSON, {"covariates": {"pay": {"fast": effect, "slow": 0.4}}})

    with pytest.raises(rs.InputError, match="differences between the effects of pay"):
        rs.MaximumLikelihood(model(-0.4))
    assert "covariates.pay.slow" in rs.MaximumLikelihood(model(rs.fixed(0))).model.free_families()


def test_a_mirror_image_is_no_second_mode(monkeypatch):
    mode = rs.PosteriorMode(PERSON)
    kind = type(mode.posterior(SIMULATION.trials))
    usual = kind.starts

    def with_mirror(self, count, rng):
        points = usual(self, count, rng)
        return np.vstack([points, self.point(self.likelihood.swapped(self.values(points), (0, 1)))])

    monkeypatch.setattr(kind, "starts", with_mirror)
    fit = mode.fit(SIMULATION.trials, 1)
    assert not any("second mode" in note for note in fit.notes)
    assert fit.estimates["states.fast.rt.mu"].value == pytest.approx(-0.9, abs=0.05)


def test_states_that_differ_in_accuracy_alone_are_found():
    """Searches from the priors, or from fast and slow trials, miss them in one fit of seven."""
    rt = rs.LogNormal(mu=-0.7, sigma=0.12)
    states = {"a": rs.Choice(rt=rt, accuracy=0.5), "b": rs.Choice(rt=rt, accuracy=0.98)}
    model = rs.MarkovSwitching(states=states, stay=0.97)
    for seed in range(25):
        found = (
            rs.PosteriorMode(model).fit(model.simulate(rs.Design(trials=600), seed).trials, seed).estimates
        )
        assert found["states.a.accuracy"].value < 0.68 and found["states.b.accuracy"].value > 0.9
