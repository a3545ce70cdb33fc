import numpy as np
import pytest
from scipy import signal, stats

import racesim as rs
from racesim.inference.density import LogDensity
from racesim.inference.diagnostics import diagnose
from racesim.inference.driver import Chains, Draws, StoppingRule, sample_until_converged
from racesim.inference.hamiltonian import run_chains
from racesim.inference.hmc import HMC
from racesim.inference.optimising import find_mode, laplace_root


def correlated_gaussian(size=22):
    sds = np.geomspace(0.3, 3, size)
    covariance = np.outer(sds, sds) * 0.8 ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    precision = np.linalg.inv(covariance)
    return LogDensity.from_python(lambda x: (-0.5 * x @ precision @ x, -precision @ x), size), covariance


def test_a_correlated_gaussians_sds_are_reproduced_within_3_percent():
    (density, covariance), rng = correlated_gaussian(), np.random.default_rng(1)
    samples = HMC().sample(
        density, lambda count, rng: rng.normal(size=(count, 22)), rng, StoppingRule(ess=8000)
    )
    assert samples.converged
    np.testing.assert_allclose(samples.points.std(axis=(0, 1)), np.sqrt(np.diag(covariance)), rtol=0.03)


@pytest.mark.parametrize("duration", [0.0, 1.9], ids=["nuts", "fixed"])
def test_each_kind_of_trajectory_samples_a_skewed_density_with_a_wall(duration):
    def log_density(x):
        if x[1] <= 0:
            return -np.inf, np.zeros(2)
        return 2 * x[0] - np.exp(x[0]) + 2 * np.log(x[1]) - x[1], np.array([2 - np.exp(x[0]), 2 / x[1] - 1])

    metric, rng = np.diag([0.8, 1.7]), np.random.default_rng(1)
    run = run_chains(
        LogDensity.from_python(log_density, 2), np.ones((4, 2)), metric, 0.5, 5000, rng, duration=duration
    )
    for draws, exact in zip(
        run.points[:, ::5].reshape(-1, 2).T, [stats.loggamma(2), stats.gamma(3)], strict=True
    ):
        assert stats.kstest(draws, exact.cdf).pvalue > 0.001


def test_chains_in_separate_modes_are_not_called_converged():
    def two_modes(x):
        return -0.5 * (abs(x[0]) - 30) ** 2, (30 - np.abs(x)) * np.sign(x)

    starts, rule = np.array([[-30.0], [30], [-30], [30]]), StoppingRule(budget=3000)
    samples = HMC().sample(
        LogDensity.from_python(two_modes, 1), lambda *_: starts, np.random.default_rng(1), rule
    )
    assert not samples.converged and samples.evaluations < 20_000


class Autoregressive(Chains):
    """Standard normal draws. Those of the first `rough` attempts have divergences."""

    attempts, first_run, most_kept = 3, 100, 1000

    def __init__(self, memory, rough=0):
        self.memory, self.rough, self.rng = memory, rough, np.random.default_rng(1)
        self.evaluations, self.state = 0, self.rng.standard_normal((4, 1))

    def warm_up(self, attempt):
        self.attempt = attempt

    def run(self, count):
        noise = np.sqrt(1 - self.memory**2) * self.rng.standard_normal((4, count * self.thin))
        draws = signal.lfilter([1], [1, -self.memory], noise, zi=self.memory * self.state)[0]
        self.state, draws = draws[:, -1:], draws[:, :: self.thin]
        self.evaluations += noise.size
        diverged = self.rng.random(draws.shape) < (0.1 if self.attempt < self.rough else 0)
        return Draws(draws[..., None], -0.5 * draws**2, diverged, draws[None])


def test_the_driver_thins_a_slow_chain_and_goes_on_until_the_rule_is_met():
    samples = sample_until_converged(Autoregressive(0.99), StoppingRule())
    # Such a chain has an effective draw in every (1 + 0.99) / (1 - 0.99) = 199.
    assert samples.converged and 0.7 < samples.evaluations / (199 * 400) < 4
    assert samples.points.shape[1] <= 1000
    assert np.array_equal(samples.points[..., 0], samples.quantities[0])


@pytest.mark.parametrize(("rough", "converged"), [(2, True), (3, False)])
def test_the_driver_discards_attempts_that_diverge(rough, converged):
    samples = sample_until_converged(Autoregressive(0.0, rough), StoppingRule())
    assert (samples.converged, samples.diverged.any()) == (converged, not converged)


def test_the_driver_keeps_to_its_budget():
    samples = sample_until_converged(Autoregressive(0.99), StoppingRule(budget=3000))
    assert not samples.converged and 3000 <= samples.evaluations <= 3040


def log_of_gamma(x):
    return 3 * x[0] - np.exp(x[0]), [3 - np.exp(x[0])]


@pytest.mark.parametrize("sampler", [None, rs.DEMCMC()])
def test_a_users_density_is_sampled(sampler):
    fit = rs.sample_density(rs.LogDensity.from_python(log_of_gamma, 1), ["x"], 1, ess=4000, sampler=sampler)
    found, exact = fit.estimates["x"], stats.loggamma(3)
    assert fit.status == "ok" and abs(found.value - exact.mean()) < 4 * exact.std() / np.sqrt(4000)
    assert (found.lower, found.upper) == pytest.approx(exact.interval(0.95), abs=0.15)


def test_chains_that_cannot_move_are_not_called_converged():
    spike = rs.LogDensity.from_python(lambda x: (0.0 if x[0] == 0 else -np.inf, [0.0]), 1)
    assert rs.sample_density(spike, ["x"], 1, budget=5000).status.startswith("not converged")


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: 0.0, {}, r"must return \(value, gradient of 1\)"),
        (lambda x: (0.0, [1, 2]), {}, "gradient of 1"),
        (lambda x: (np.nan, x), {}, "nan at the start"),
        (lambda x: (0.0, x + np.nan), {}, "gradient"),
        (log_of_gamma, {"names": ["x", "y"]}, "list of 1 different names"),
        (log_of_gamma, {"start": [1, 2]}, "start must be"),
        (log_of_gamma, {"chains": 1}, "chains"),
        (log_of_gamma, {"rhat": 1}, "rhat"),
    ],
)
def test_a_bad_density_or_option_is_named(function, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.sample_density(rs.LogDensity.from_python(function, 1), **{"names": ["x"], **options})


def test_an_error_within_a_trajectory_reaches_the_user():
    def fragile(x):
        return -0.5 * x @ x if abs(x[0]) < 2.5 else 1 / 0, -x

    with pytest.raises(ZeroDivisionError):
        rs.sample_density(rs.LogDensity.from_python(fragile, 1), ["x"], 1)


def test_the_mode_and_curvature_of_a_gaussian_are_found():
    density, covariance = correlated_gaussian()
    mode = find_mode(density, np.full(22, 3.0), tolerance=1e-10)
    root = laplace_root(density, mode.point)
    assert mode.converged and np.abs(mode.point).max() < 1e-3
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("memory", "offset", "decimals"), [(0.0, 0, 9), (0.9, 0, 9), (-0.3, 0, 9), (0.5, 0.1, 1)]
)
def test_diagnostics_match_arviz(memory, offset, decimals):
    arviz = pytest.importorskip("arviz")
    noise = np.random.default_rng(1).standard_t(4, (4, 1001))
    draws = (signal.lfilter([1], [1, -memory], noise) + offset * np.arange(4)[:, None]).round(decimals)
    ours, data = (
        diagnose(draws[None]),
        arviz.convert_to_dataset(draws) if hasattr(arviz, "convert_to_dataset") else draws,
    )
    for value, expected in zip(
        ours,
        [arviz.rhat(data), arviz.ess(data), arviz.ess(data, method="tail", prob=(0.05, 0.95))],
        strict=True,
    ):
        assert value[0] == pytest.approx(float(expected["x"]), rel=1e-3)


@pytest.mark.parametrize(
    ("scale", "link"), [("linear", lambda x: x), ("log", np.log), ("probit", stats.norm.ppf)]
)
@pytest.mark.parametrize("bounds", [(0.2, 0.6), (0.99, 0.999)])
def test_priors_are_truncated_normals_on_their_scale(scale, link, bounds):
    prior = rs.Prior.between(0.1, 0.4, scale=scale, lower=bounds[0], upper=bounds[1])
    np.testing.assert_allclose(
        stats.norm.cdf(link(np.array([0.1, 0.4])), prior.mean, prior.sd), [0.025, 0.975]
    )
    exact = stats.truncnorm(*(link(np.array(bounds)) - prior.mean) / prior.sd, prior.mean, prior.sd)
    inside = link(prior.quantile([0.01, 0.5, 0.99]))
    np.testing.assert_allclose(exact.cdf(inside), [0.01, 0.5, 0.99], atol=1e-8)
    np.testing.assert_allclose(
        -0.5 * ((inside - prior.mean) / prior.sd) ** 2 - prior.log_normaliser, exact.logpdf(inside)
    )
