"""A user's own go side, kind of trial, contaminant, controller, runner and generator: each is one class."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import racesim as rs

GO = rs.Wald(drift=rs.by("match", values={True: 3.5, False: 1.0}), threshold=1.6, t0=0.2)
STOP = rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04)
SIDES = {"stimulus": ["left", "right"]}
DESIGN = rs.Design(trials=600, factors=SIDES, stop_share=0.25, ssd=rs.Staircase(), deadline=2.0)


def assert_recovers(race, design, names, **options):
    simulation = race.simulate(design, 1)
    fit = rs.PosteriorMode(race, starts=1, **options).fit(simulation.trials, 1)
    assert fit.status == "ok"
    for name in names:
        value, lower, upper = fit.estimates[name][:3]
        assert abs(value - simulation.truth.values[name]) < 0.9 * (upper - lower), name


@rs.model
class Hasty(rs.GoSide):
    """A gamma time, after which the longer it took, the likelier the right response is."""

    scale: rs.Value = rs.parameter(rs.POSITIVE, typical=(0.01, 0.3), unit="s")
    gain: rs.Value = rs.parameter(rs.POSITIVE, typical=(0.5, 10))

    def error_rate(self, t, responses):
        return np.exp(-self.gain * t) * (responses - 1) / responses

    def draw(self, right, responses, rng):
        times = rng.gamma(12, self.scale, len(right))
        is_wrong = rng.random(len(right)) < self.error_rate(times, responses)
        return times, (right + is_wrong * rng.integers(1, responses, len(right))) % responses

    def log_density(self, t, response, right, responses):
        errors = self.error_rate(t, responses)
        share = np.where(response == right, 1 - errors, errors / (responses - 1))
        return stats.gamma.logpdf(t, 12, scale=self.scale) + np.log(share)

    def log_survival(self, t, right, responses):
        return np.log(stats.gamma.sf(t, 12, scale=self.scale))


def test_a_go_side_races_a_stop_runner_and_is_fitted():
    go = Hasty(scale=0.05, gain=2.0)
    trials = pd.DataFrame({"stimulus": ["a", "b", "c"], "response": ["a", "c", None], "rt": [0.5, 0.6, None]})
    errors = np.exp(-2 * trials["rt"]) * 2 / 3
    time = stats.gamma(12, scale=0.05)
    stopped = integrate.quad(lambda s: np.exp(STOP.logpdf(s)) * time.sf(s + 0.3), -0.2, 2)[0]
    expected = [time.pdf(0.5) * (1 - errors[0]), time.pdf(0.6) * errors[1] / 2, stopped]
    found = rs.Race(go=go, stop=STOP).log_likelihood(trials.assign(ssd=[None, None, 0.3]))
    np.testing.assert_allclose(np.exp(found), expected, rtol=1e-5)
    varying = rs.with_changes(go, {"gain": rs.by("stimulus", values={"left": 2.0, "right": 4.0})})
    assert_recovers(rs.Race(go=varying, stop=STOP), DESIGN, ["go.scale", "go.gain[stimulus=left]", "ssrt"])


class Ignore(rs.TrialKind):
    """A signal that starts nothing."""


class NoGo(rs.TrialKind):
    starts: ClassVar = {"stop": 0.35}


class Change(rs.TrialKind):
    starts: ClassVar = {"stop": 0.0}

    def seen(self, winner):
        return "up" if winner == "stop" else winner


KINDS = {"ignore": Ignore(), "nogo": NoGo(), "change": Change()}


def test_kinds_of_trial_are_simulated_and_fitted():
    race = rs.Race(go=GO, stop=STOP, kinds=KINDS)
    shares = {"ignore": rs.TrialShare(0.2, ssd=[0.1, 0.2]), "nogo": 0.1}
    design = rs.with_changes(DESIGN, {"trials": 4000, "blocks": 4, "kinds": shares})
    trials = race.simulate(design, 1).trials
    by_kind = trials.assign(responded=trials["rt"].notna()).groupby("trial_kind", observed=True)
    assert by_kind.size().to_dict() == {"go": 1800, "stop": 1000, "ignore": 800, "nogo": 400}
    assert (pd.crosstab(trials["trial_kind"], trials["stimulus"]).diff(axis=1)["right"].abs() <= 4).all()
    responded = by_kind["responded"].mean()
    assert responded["ignore"] > 0.99 and responded["stop"] == pytest.approx(0.5, abs=0.02)

    nogo = trials[trials["trial_kind"] == "nogo"]
    as_stops = rs.Race(go=GO, stop=STOP).log_likelihood(nogo.drop(columns="trial_kind").assign(ssd=0.35))
    np.testing.assert_allclose(race.log_likelihood(trials)[nogo.index], as_stops)
    assert 1 - responded["nogo"] == pytest.approx(np.exp(as_stops[nogo["rt"].isna()][0]), abs=0.07)
    assert_recovers(race, design, ["ssrt", "go.t0"])
    assert rs.IntegrationSSRT().fit(trials).estimates["ssrt"].value == pytest.approx(0.22, abs=0.02)
    assert rs.describe_trials(trials)["stop_trials"].item() == 1000
    again = race.simulate(rs.infer_design(trials), 2).trials
    assert again["trial_kind"].value_counts().equals(trials["trial_kind"].value_counts())


def test_a_kind_that_changes_what_is_seen_simulates_and_is_refused_by_name():
    race = rs.Race(go=GO, stop=STOP, kinds=KINDS)
    design = rs.Design(trials=400, factors=SIDES, kinds={"change": rs.TrialShare(0.5, ssd=rs.Staircase())})
    trials = race.simulate(design, 1).trials
    changed = trials[trials["response"] == "up"]
    assert len(changed) == pytest.approx(100, abs=8) and set(changed["trial_kind"]) == {"change"}
    assert 0.19 < (changed["rt"] - changed["ssd"]).mean() < 0.22
    with pytest.raises(rs.InputError, match="kind 'change' only simulate"):
        rs.Bayes(race).check(trials)
    with pytest.raises(rs.InputError, match="Unknown kind of trial 'change'"):
        rs.Race(go=GO, stop=STOP).check(design)


@rs.model
class StuckKey(rs.Contaminant):
    """The first response, at an exponential time."""

    share: rs.Value = rs.parameter(rs.PROBABILITY, typical=(0.01, 0.4))

    def draw(self, right, responses, rng):
        return rng.exponential(2.0, len(right)), np.zeros(len(right), int)

    def log_density(self, t, response, right, responses):
        return np.where(response == 0, -t / 2 - np.log(2), -np.inf)

    def log_survival(self, t):
        return -t / 2


def test_a_contaminant_simulates_and_scores():
    clean = rs.Race(go=GO, stop=STOP)
    guesses = rs.Outliers(share=0.05, low=0.1, high=0.3)
    race = rs.with_changes(clean, {"contaminants": {"stuck": StuckKey(share=0.2)}, "fast_guesses": guesses})
    trials = race.simulate(DESIGN, 1).trials
    rt = trials["rt"]
    guessed = 0.95 * np.exp(clean.log_likelihood(trials)) + 0.05 * rt.between(0.1, 0.3) / 0.2 / 2
    stuck = np.where(rt.isna(), np.exp(-1), (trials["response"] == "left") * np.exp(-rt / 2) / 2)
    np.testing.assert_allclose(np.exp(race.log_likelihood(trials)), 0.8 * guessed + 0.2 * stuck, rtol=1e-6)
    assert_recovers(race, DESIGN, ["contaminants.stuck.share", "fast_guesses.share", "ssrt"])


@pytest.mark.parametrize("cut_offs", [(0, np.inf), (0.45, 0.9)])
def test_weights_count_as_repeats_of_trials(cut_offs):
    race = rs.Race(go=GO, stop=STOP, trigger_failure=0.1)
    trials = race.simulate(rs.with_changes(DESIGN, {"trials": 80}), 1).trials
    likelihood = race.likelihood(trials, cut_offs=cut_offs)
    values, used = likelihood.own_values(), trials[likelihood.used]
    before = likelihood(values)[0]
    counts = np.random.default_rng(1).integers(0, 4, len(used))
    expected = race.likelihood(used.loc[used.index.repeat(counts)], cut_offs=cut_offs)(values)
    np.testing.assert_allclose(np.hstack(likelihood(values, counts)), np.hstack(expected), rtol=1e-6)
    assert likelihood(values)[0] == before


class Ramp(rs.Controller):
    def delays(self, schedule, own, rt, critical, rng):
        return np.where(own, 0.01 * np.cumsum(own), np.nan)


def test_a_controller_needs_only_its_delays():
    trials = rs.Race(go=GO, stop=STOP).simulate(rs.Design(trials=8, stop_share=0.5, ssd=Ramp()), 1).trials
    np.testing.assert_allclose(trials["ssd"].dropna(), [0.01, 0.02, 0.03, 0.04])


def delayed(parent):
    @rs.model
    class Delayed(parent):
        def sample(self, size, rng):
            return super().sample(size, rng) + 0.5

        def logpdf(self, t, upper=None):
            return super().logpdf(np.subtract(t, 0.5), *([upper] if parent is rs.DDM else []))

        def logsf(self, t):
            return super().logsf(np.subtract(t, 0.5))

    return Delayed


@pytest.mark.parametrize(
    ("parent", "values"),
    [
        (rs.Wald, {"drift": 3, "threshold": 1.5, "t0": 0.2}),
        (rs.ExGaussian, {"mu": 0.4, "sigma": 0.1, "tau": 0.1, "lower": 0.3}),
        (rs.DDM, {"drift": 1.0, "boundary": 1.5, "t0": 0.2, "start": 0.7}),
    ],
)
def test_a_subclasss_own_methods_win_over_its_parents(parent, values):
    own, plain = delayed(parent)(**values), parent(**values)
    design = rs.Design(trials=4000, factors=SIDES)
    trials = rs.Race(go=own).simulate(design, 1).trials
    earlier = trials.assign(rt=trials["rt"] - 0.5)
    np.testing.assert_allclose(
        rs.Race(go=own).log_likelihood(trials), rs.Race(go=plain).log_likelihood(earlier)
    )
    columns = ["rt", "correct"]
    usual = rs.Race(go=plain).simulate(design, 2).trials.groupby("stimulus", observed=True)[columns].mean()
    np.testing.assert_allclose(earlier.groupby("stimulus", observed=True)[columns].mean(), usual, atol=0.05)
    np.testing.assert_allclose(own.moments(), np.add(plain.moments(), [0.5, 0]), rtol=1e-5)


@rs.model
class Exponential(rs.Runner):
    mu: rs.Value = rs.parameter(rs.POSITIVE)

    def sample(self, size, rng):
        return rng.exponential(1 / self.mu, size)


@rs.model
class ScoredExponential(Exponential):
    def logsf(self, t):
        return -self.mu * np.maximum(t, 0)

    def logpdf(self, t):
        return np.where(np.asarray(t) > 0, np.log(self.mu) + self.logsf(t), -np.inf)


def test_a_parameter_is_a_time_by_its_declaration_and_not_by_its_name():
    race = rs.Race(go=ScoredExponential(mu=25))
    assert_recovers(race, rs.Design(trials=300), ["go.mu"], priors={"go.mu": (15, 40)}, likelihood="censored")
    with pytest.raises(rs.InputError, match="milliseconds"):
        rs.Bayes(rs.Race(go=GO), priors={"go.t0": (100, 400)}).priors_in(rs.Design(trials=9))


def test_a_runner_that_only_samples_has_a_truth_and_is_refused_by_name():
    race = rs.Race(go=GO, stop=Exponential(mu=5))
    assert race.simulate(DESIGN, 1).truth.values["ssrt"] == pytest.approx(0.2, abs=0.002)
    with pytest.raises(rs.InputError, match="Exponential only simulates"):
        rs.Bayes(race)
    states = {"a": rs.Choice(rt=Exponential(mu=5), accuracy=0.9), "b": rs.DDM(drift=1, boundary=1)}
    assert (
        rs.MarkovSwitching(states=states, stay=0.9).simulate(rs.Design(trials=9), 1).truth.best_states is None
    )


@dataclass
class Steady:
    rt: float = 0.5

    def simulate(self, design, rng):
        return rs.Simulation(trials=pd.DataFrame({"rt": [self.rt]}), truth=rs.Truth(values={"rt": self.rt}))


def test_a_dataclass_and_a_bare_diffusion_serve_in_a_population():
    population = rs.Population(model=Steady(), people=2, parameters={"rt": [0.3, 0.4]})
    assert population.simulate(None, 1).trials["rt"].tolist() == [0.3, 0.4]
    people = rs.Population(model=rs.DDM(drift=1, boundary=1), people=2, parameters={"go.drift": [1, 2]})
    assert people.simulate(rs.Design(trials=5), 1).people[2].truth.values["go.drift"] == 2


def test_a_population_gives_the_density_of_its_people():
    sources = {"young": stats.norm(0.19, 0.02), "old": stats.norm(0.23, 0.03)}
    population = rs.Population(
        model=rs.Race(go=GO, stop=STOP),
        people=2,
        covariates={"group": ["young", "old"]},
        parameters={"stop.mu": rs.by("group", values=sources), "go.drift": stats.uniform(1, 4), "go.t0": 0.3},
    )
    people = population.draw(DESIGN, 1)
    expected = stats.norm([0.19, 0.23], [0.02, 0.03]).logpdf(people["stop.mu"]) - 2 * np.log(4)
    np.testing.assert_allclose(population.log_density(people), expected)
