"""The compiled likelihood against a published reference, SciPy's quadrature, differences and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import racesim as rs
from racesim.models.race.simulation import lay_out_in
from racesim.parameters.table import TrialRows


@rs.model
class Gamma(rs.Runner):
    shape: rs.Value = rs.parameter(rs.POSITIVE, typical=(2, 30))
    scale: rs.Value = rs.parameter(rs.POSITIVE, typical=(0.01, 0.2))

    def sample(self, size, rng):
        return rng.gamma(self.shape, self.scale, size)

    def logpdf(self, t):
        return stats.gamma.logpdf(t, self.shape, scale=self.scale)

    def logsf(self, t):
        return stats.gamma.logsf(t, self.shape, scale=self.scale)


def matched(right, wrong):
    return rs.by("match", values={True: right, False: wrong})


WALD = rs.Wald(drift=matched(3.0, 1.0), threshold=1.4, t0=0.15)
STOP = rs.ExGaussian(mu=0.18, sigma=0.05, tau=0.07, lower=0.05)
FAILURES = {"trigger_failure": 0.1, "go_failure": 0.03}
RACES = {
    "rdex": rs.Race(go=WALD, stop=STOP, **FAILURES),
    "no failures": rs.Race(go=WALD, stop=STOP),
    "three choices": rs.Race(go=WALD, stop=STOP, responses=3, **FAILURES),
    "one choice": rs.Race(go=rs.Wald(drift=3, threshold=1.4, t0=0.15), stop=STOP, **FAILURES),
    "start range": rs.Race(go=rs.with_changes(WALD, {"start_range": 0.7}), stop=STOP, **FAILURES),
    "beests": rs.Race(
        go=rs.ExGaussian(mu=matched(0.5, 0.7), sigma=0.1, tau=0.1, lower=0.0), stop=STOP, **FAILURES
    ),
    "lba": rs.Race(
        go=rs.LBA(drift=matched(2.5, 0.8), threshold=0.7, start_range=0.5, t0=0.15, drift_sd=0.9),
        stop=STOP,
        **FAILURES,
    ),
    "lognormal": rs.Race(
        go=rs.LogNormal(mu=matched(-0.9, -0.3), sigma=0.4, t0=0.15),
        stop=rs.LogNormal(mu=-1.8, sigma=0.4, t0=0.05),
        **FAILURES,
    ),
    "ddm": rs.Race(go=rs.DDM(drift=1.2, boundary=1.4, start=0.45, t0=0.25), stop=STOP, **FAILURES),
    "choice": rs.Race(
        go=rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.15, skew=1.2), accuracy=0.8),
        stop=STOP,
        responses=3,
        **FAILURES,
    ),
    "wald stop": rs.Race(go=WALD, stop=rs.Wald(drift=6, threshold=1.0, t0=0.07), **FAILURES),
    "bounded stop": rs.Race(go=WALD, stop=rs.with_changes(STOP, {"upper": 0.3}), **FAILURES),
    "mixed": rs.Race(
        go={
            "correct": rs.Wald(drift=3, threshold=1.4, t0=0.15),
            "error": rs.ExGaussian(mu=0.7, sigma=0.1, tau=0.2, lower=0.0),
        },
        stop=STOP,
    ),
    "scipy": rs.Race(
        go=Gamma(shape=matched(9.0, 14.0), scale=0.06), stop=Gamma(shape=8, scale=0.03), **FAILURES
    ),
}
each_race = pytest.mark.parametrize("race", RACES.values(), ids=RACES)


def simulated(race, trials=300, ssd=(-0.1, 0.1, 0.25, 0.4, 0.7), stop_share=0.4):
    design = rs.Design(trials=trials, stop_share=stop_share, ssd=ssd, deadline=0.9)
    return race.simulate(design, np.random.default_rng(1)).trials


@pytest.mark.parametrize("point", ["truth", "point_b", "point_c"])
def test_the_reference_participant(point, reference):
    race = rs.Race(
        go=rs.Wald(
            drift=rs.by("block_type", "difficulty", "match"),
            threshold=rs.by("block_type", "cue", "accumulator"),
            t0=0,
        ),
        stop=STOP,
        **FAILURES,
    )
    race = rs.with_changes(race, pd.read_csv(reference / "rdex_parameters.csv", index_col=0)[point].to_dict())
    ours = race.log_likelihood(pd.read_csv(reference / "rdex_trials.csv"), likelihood="paper")
    expected = pd.read_csv(reference / "rdex_loglik.csv")[point]
    np.testing.assert_allclose(ours, expected, atol=1e-6)
    assert ours.sum() == pytest.approx(expected.sum(), abs=1e-4)


def assert_gradient_matches_differences(likelihood, values, tolerance, stop_step=1e-5):
    total, gradient = likelihood(values)
    assert np.isfinite(total)
    for at, entry in enumerate(likelihood.parameters):
        if entry.free:
            # The likelihood bends sharply in t0 when an RT lies just above it.
            size = 1e-7 if entry.name == "go.t0" else stop_step if entry.name.startswith("stop.") else 1e-5
            step = size * values[at] * np.eye(len(values))[at]
            difference = (likelihood(values + step)[0] - likelihood(values - step)[0]) / (2 * size)
            assert gradient[at] * values[at] == pytest.approx(difference, rel=tolerance, abs=tolerance), (
                entry.name
            )


@each_race
@pytest.mark.parametrize(
    "options", [{"kind": "censored"}, {"kind": "robust", "cut_offs": (0.3, 0.8)}], ids=["plain", "cut"]
)
def test_gradients_match_differences(race, options):
    data = simulated(race)
    data.loc[::7, ["response", "correct"]] = np.nan
    likelihood = race.likelihood(data, **options)
    values = likelihood.own_values()
    if options["kind"] == "robust":
        values[-1] = 0.02
    assert_gradient_matches_differences(likelihood, values, 2e-4)
    assert likelihood.pointwise(values).sum() == pytest.approx(likelihood(values)[0])


def outcome_probabilities(race, ssd, edges, deadline, guesses=0.0, **options):
    """The probability of each response in each bin of RTs, and then that of none."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    halves = np.diff(edges)[:, None] / 2
    times, responses = (edges[:-1, None] + halves * (1 + nodes)).ravel(), race.response_names(None)
    data = pd.DataFrame(
        {
            "rt": [*np.tile(times, len(responses)), np.nan],
            "response": [*np.repeat(responses, len(times)), None],
        }
    )
    likelihood = race.likelihood(data.assign(ssd=ssd, deadline=deadline), **options)
    values = likelihood.own_values()
    if guesses:
        values[-1] = guesses
    each = np.exp(likelihood.pointwise(values))
    return np.r_[
        (each[:-1].reshape(len(responses), -1, len(nodes)) * weights * halves).sum(axis=2).ravel(), each[-1]
    ]


@each_race
@pytest.mark.parametrize("ssd", [np.nan, 0.25])
def test_outcomes_sum_to_one_and_match_simulation(race, ssd):
    edges = np.linspace(0, 0.9, 19)
    expected = outcome_probabilities(race, ssd, edges, 0.9)
    assert expected.sum() == pytest.approx(1, abs=2e-6)

    data = simulated(race, 60_000, ssd=0.25, stop_share=float(ssd == ssd))
    counts = [np.histogram(data.rt[data.response == name], edges)[0] for name in race.response_names(None)]
    observed, expected = np.r_[np.concatenate(counts), data.rt.isna().sum()], expected * len(data)
    common = expected > 10
    assert abs(observed[~common].sum() - expected[~common].sum()) <= 4 * np.sqrt(expected[~common].sum() + 1)
    statistic = ((observed - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(statistic, common.sum() - 1) > 0.001 / len(RACES)


@pytest.mark.parametrize("ssd", [np.nan, -0.05, 0.25])
def test_truncated_outcomes_with_anticipations_sum_to_one(ssd):
    # The anticipations end at the median RT, which is on an edge.
    edges = np.linspace(0.35, 0.75, 9)
    total = outcome_probabilities(
        RACES["rdex"], ssd, edges, 0.9, 0.1, kind="robust", cut_offs=(0.35, 0.75)
    ).sum()
    assert total == pytest.approx(1, abs=1e-6)


def prior_extremes(race, count):
    """Races from all over the default priors, with each parameter in a far tail half of the time."""
    rng, priors = np.random.default_rng(1), rs.Bayes(race).priors_in(rs.Design(trials=1))
    for _ in range(count):
        shares = np.where(
            rng.random(len(priors)) < 0.5, rng.choice([0.0005, 0.9995], len(priors)), rng.random(len(priors))
        )
        values = {
            name: float(prior.quantile(p)) for (name, prior), p in zip(priors.items(), shares, strict=True)
        }
        yield rs.with_changes(race, values)


def log_silence_by_quadrature(race, ssd, deadline):
    layout = lay_out_in(race, rs.Design(trials=1))
    go = layout.go_side(layout.table.values(), TrialRows.of(np.zeros(1, int)).take(0))

    runners = go.runners if race.has_accumulators else [getattr(go, "rt", go)]

    def log_running(t):
        return go.log_survival(t, 0, 2)

    def log_integrand(s):
        return race.stop.logpdf(s) + log_running(s + ssd)

    start, end = race.stop.support()[0], min(deadline - ssd, 1e4)
    terms = [race.stop.logsf(deadline - ssd) + log_running(deadline)]
    if start < end:
        kinks = [runner.support()[0] - ssd for runner in runners]
        edges = np.unique(np.clip([start, *(start + np.geomspace(1e-6, 1e4, 300)), *kinks], start, end))
        pieces = integrate.tanhsinh(
            lambda s: np.maximum(log_integrand(s), -1e9), edges[:-1], edges[1:], log=True, maxlevel=6
        )
        terms += list(pieces.integral.real[np.isfinite(pieces.integral)])
    return np.logaddexp.reduce(terms)


@pytest.mark.parametrize("name", ["rdex", "beests", "lba", "ddm", "start range", "wald stop", "lognormal"])
def test_the_stop_integral_matches_adaptive_quadrature_at_the_priors_extremes(name):
    """Without failures, so that nothing hides the integral's own relative error."""
    data = pd.DataFrame(
        {"ssd": [-0.3, 0.2, 0.9], "deadline": [1.0, np.inf, 2.0], "rt": np.nan, "response": "correct"}
    )
    for race in prior_extremes(rs.Race(go=RACES[name].go, stop=RACES[name].stop, responses=2), 25):
        expected = [log_silence_by_quadrature(race, row.ssd, row.deadline) for row in data.itertuples()]
        np.testing.assert_allclose(
            race.log_likelihood(data), expected, atol=2e-5, rtol=1e-7, err_msg=str(race)
        )


@pytest.mark.parametrize("name", ["rdex", "beests", "lba", "ddm"])
def test_gradients_and_total_probability_hold_at_the_priors_extremes(name):
    for race in prior_extremes(RACES[name], 25):
        likelihood = race.likelihood(simulated(race, 40))
        # Stop parameters move the nodes, so their step must be large beside the quadrature's error.
        assert_gradient_matches_differences(likelihood, likelihood.own_values(), 2e-3, stop_step=1e-3)
        start = race.parameters(rs.Design(trials=1)).get("go.t0", 0.0)
        edges = np.unique(
            np.clip([0.25, *np.linspace(0, 3, 200), *(start + np.geomspace(1e-9, 1, 60))], 0, 3)
        )
        assert outcome_probabilities(race, 0.2, edges, 3.0).sum() == pytest.approx(1, abs=2e-5), race


def test_there_is_no_floor():
    data = pd.DataFrame({"rt": [0.1501, 0.1, 60.0], "response": "correct", "ssd": [np.nan, np.nan, 0.2]})
    fast, impossible, slow = RACES["no failures"].log_likelihood(data)
    assert fast == pytest.approx(stats.invgauss.logpdf(1e-4, 1 / (3 * 1.4), scale=1.4**2))
    assert impossible == -np.inf and -2000 < slow < -1000


def test_an_unrecorded_choice_sums_over_the_runners():
    rows = {"response": ["correct", "error1", "error2", None, None], "correct": [1, 0, 0, 0, np.nan]}
    right, first, second, wrong, any_ = np.exp(
        RACES["three choices"].log_likelihood(pd.DataFrame(rows).assign(rt=0.5, ssd=0.2))
    )
    assert wrong == pytest.approx(first + second) and any_ == pytest.approx(right + first + second)


@pytest.mark.parametrize(
    "respell",
    [
        lambda data: data.drop(columns=["stimulus", "response"]),
        lambda data: data.drop(columns="correct").assign(response=data.response.str.upper()),
        lambda data: data.assign(response=data.response.map({"left": "z", "right": "m"})),
        lambda data: data.drop(columns="stimulus"),
    ],
    ids=["only correct", "upper case", "keys", "no stimulus"],
)
def test_each_way_to_record_choices_gives_the_same_likelihood(respell):
    design = rs.Design(
        factors={"stimulus": ["left", "right"]}, trials=200, stop_share=0.25, ssd=rs.Staircase()
    )
    data = RACES["rdex"].simulate(design, np.random.default_rng(1)).trials
    np.testing.assert_allclose(
        RACES["rdex"].log_likelihood(respell(data)), RACES["rdex"].log_likelihood(data)
    )


def test_an_error_in_a_users_runner_reaches_the_user():
    class Broken(Gamma):
        def logsf(self, t):
            raise ZeroDivisionError("in my runner")

    race = rs.Race(go=Broken(shape=9, scale=0.05), responses=2)
    with pytest.raises(ZeroDivisionError, match="in my runner"):
        race.log_likelihood(pd.DataFrame({"rt": [0.5]}))


@pytest.mark.parametrize("sigma", [8.0, 8.3, 12.0])
def test_a_stop_density_too_sharp_to_resolve_is_never_overcounted(sigma):
    race = rs.Race(go=WALD, stop=rs.LogNormal(mu=-3, sigma=sigma, t0=0.1))
    stopped = race.simulate(
        rs.Design(trials=40_000, stop_share=1, ssd=0.3), np.random.default_rng(1)
    ).trials.rt.isna()
    assert (
        -0.07
        < np.exp(race.log_likelihood(pd.DataFrame({"rt": [np.nan], "ssd": 0.3}))[0]) - stopped.mean()
        < 0.01
    )
