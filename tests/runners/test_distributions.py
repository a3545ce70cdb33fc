"""Every runner against an independent statement of its distribution, far into the tails."""

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import racesim as rs

mp.mp.dps = 60


def wald(t, drift, threshold, t0=0):
    t = mp.mpf(t) - t0
    root = mp.sqrt(t)
    pdf = threshold / t * mp.npdf(threshold, drift * t, root)
    image = mp.exp(2 * mp.mpf(drift) * threshold) * mp.ncdf(-(drift * t + threshold) / root)
    return pdf, mp.ncdf((threshold - drift * t) / root) - image


def over_gaps(at_gap, threshold, start_range):
    """Gauss-Legendre panels over the start point, in high precision."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    shares = ((np.arange(8)[:, None] + (nodes + 1) / 2) / 8).ravel()
    values = np.array([at_gap(threshold + start_range * mp.mpf(share)) for share in shares])
    return tuple(np.tile(weights, 8) @ values / 16)


def ranged_wald(t, drift, threshold, t0, start_range):
    return over_gaps(lambda gap: wald(t, drift, gap, t0), threshold, start_range)


def shifted_wald(t, mean=None, sd=None, skew=None, mu=None, shape=None, shift=0):
    if mean is not None:
        mu = 3 * mp.mpf(sd) / skew
        shape, shift = mu**3 / sd**2, mean - mu
    return wald(t, mp.sqrt(shape) / mu, mp.sqrt(shape), shift)


def ex_gaussian(t, mu, sigma, tau, lower=None, upper=None):
    def whole(t):
        z, ratio = (mp.mpf(t) - mu) / sigma, mp.mpf(sigma) / tau
        term = mp.exp(ratio**2 / 2 - z * ratio) * mp.ncdf(z - ratio)
        return term / tau, mp.ncdf(-z) + term

    first, last = 1 if lower is None else whole(lower)[1], 0 if upper is None else whole(upper)[1]
    return whole(t)[0] / (first - last), (whole(t)[1] - last) / (first - last)


def log_normal(t, mu, sigma, t0):
    z = (mp.log(mp.mpf(t) - t0) - mu) / sigma
    return mp.npdf(z) / sigma / (t - t0), mp.ncdf(-z)


def lba(t, drift, threshold, t0, start_range=0, drift_sd=1):
    t, positive = mp.mpf(t) - t0, mp.ncdf(drift, 0, drift_sd)

    def at_gap(gap):
        pdf = gap / t**2 * mp.npdf(gap / t, drift, drift_sd)
        return pdf / positive, (mp.ncdf(gap / t, drift, drift_sd) - mp.ncdf(0, drift, drift_sd)) / positive

    return over_gaps(at_gap, threshold, start_range)


def ddm(t, drift, boundary, t0, start=0.5, noise=1):
    """The Fourier series alone, with enough terms and digits to hold at short times too."""
    pdf = sf = 0
    with mp.workdps(150):
        t, boundary, start = mp.mpf(t) - t0, mp.mpf(boundary) / noise, mp.mpf(start)
        for rate, share in [(mp.mpf(drift) / noise, start), (-mp.mpf(drift) / noise, 1 - start)]:
            for k in range(1, 10 + int(8 * boundary / mp.sqrt(t))):
                decay = (rate**2 + (k * mp.pi / boundary) ** 2) / 2
                term = (
                    mp.pi
                    * k
                    / boundary**2
                    * mp.sinpi(k * share)
                    * mp.exp(-rate * boundary * share - decay * t)
                )
                pdf, sf = pdf + term, sf + term / decay
    return pdf, sf


TIMES = [0.21, 0.25, 0.33, 0.4, 0.6, 1.0, 2.5, 20.0, 400.0]
CASES = [
    (rs.Wald, wald, {"drift": 3, "threshold": 1.8, "t0": 0.2}),
    (rs.Wald, wald, {"drift": 0, "threshold": 0.3}),
    (rs.Wald, wald, {"drift": 40, "threshold": 12, "t0": 0.1}),
    (rs.Wald, ranged_wald, {"drift": 2, "threshold": 1, "t0": 0.2, "start_range": 0.8}),
    (rs.Wald, ranged_wald, {"drift": 0.01, "threshold": 1, "t0": 0.2, "start_range": 0.5}),
    (rs.Wald, ranged_wald, {"drift": 2, "threshold": 1, "t0": 0.2, "start_range": 1e-9}),
    (rs.ShiftedWald, shifted_wald, {"mean": 0.4, "sd": 0.1, "skew": 1.5}),
    (rs.ShiftedWald, shifted_wald, {"mu": 0.4, "shape": 2.25, "shift": 0.1}),
    (rs.ShiftedWald, shifted_wald, {"mu": 0.4, "shape": 2.25}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.5, "sigma": 0.05, "tau": 0.1}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.5, "sigma": 0.2, "tau": 0.0001}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.3, "sigma": 0.002, "tau": 0.3}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.2, "sigma": 0.1, "tau": 0.05, "lower": 0.15}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.05, "sigma": 0.01, "tau": 0.01, "lower": 0.2}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.4, "sigma": 0.1, "tau": 0.2, "lower": 0.2, "upper": 0.7}),
    (rs.ExGaussian, ex_gaussian, {"mu": 0.4, "sigma": 0.1, "tau": 0.2, "upper": 0.7}),
    (rs.LogNormal, log_normal, {"mu": -1, "sigma": 0.4, "t0": 0.2}),
    (rs.LBA, lba, {"drift": 2.5, "threshold": 0.3, "t0": 0.17, "start_range": 0.5}),
    (rs.LBA, lba, {"drift": -4, "threshold": 0.2, "t0": 0.1, "start_range": 0.5, "drift_sd": 0.6}),
    (rs.LBA, lba, {"drift": 2.5, "threshold": 0.8, "t0": 0.1}),
    (rs.DDM, ddm, {"drift": 1.2, "boundary": 1.5, "t0": 0.2}),
    (rs.DDM, ddm, {"drift": 0, "boundary": 1.3, "t0": 0.2, "start": 0.9}),
    (rs.DDM, ddm, {"drift": -0.3, "boundary": 0.2, "t0": 0.1, "start": 0.83, "noise": 0.1}),
    (rs.DDM, ddm, {"drift": 25, "boundary": 2.5, "t0": 0.2, "start": 0.2}),
]
each_case = pytest.mark.parametrize(
    ("kind", "exact", "values"), CASES, ids=[str(k(**v)) for k, _, v in CASES]
)


@each_case
def test_density_and_survival_match_mpmath(kind, exact, values):
    runner = kind(**values)
    times = [t for t in TIMES if t < runner.support()[1]]
    expected = np.array([[float(mp.log(x)) for x in exact(t, **values)] for t in times])
    np.testing.assert_allclose(runner.logpdf(times), expected[:, 0], rtol=1e-9, atol=1e-8)
    np.testing.assert_allclose(runner.logsf(times), expected[:, 1], rtol=1e-9, atol=1e-8)


@each_case
def test_draws_match_the_survival_function(kind, exact, values):
    runner = kind(**values)
    draws = runner.sample(50_000, np.random.default_rng(1))
    assert stats.kstest(-np.expm1(runner.logsf(draws)), "uniform").pvalue > 0.001 / len(CASES)


@each_case
def test_outside_the_support(kind, exact, values):
    runner = kind(**values)
    lower, upper = runner.support()
    outside = [-np.inf, lower - 0.01, upper + 0.01, np.inf, np.nan]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(runner.logpdf(outside), [-np.inf] * 4 + [np.nan])
    np.testing.assert_array_equal(runner.logsf(outside), [0, 0, -np.inf, -np.inf, np.nan])


@each_case
def test_moments_and_quantiles_match_quadrature(kind, exact, values):
    runner = kind(**values)
    p = np.array([1e-12, 1e-6, 0.01, 0.5, 0.99, 1 - 1e-6])
    edges = runner.quantile(p)
    np.testing.assert_allclose(-np.expm1(runner.logsf(edges)), p, atol=1e-9)
    mean, sd = runner.moments()
    if mean < 10:
        grid = np.unique(np.linspace(edges, [*edges[1:], runner.quantile(1 - 1e-13)], 2001))
        pdf = np.exp(runner.logpdf(grid))
        assert mean == pytest.approx(integrate.simpson(grid * pdf, x=grid), rel=1e-6)
        assert sd**2 == pytest.approx(integrate.simpson((grid - mean) ** 2 * pdf, x=grid), rel=1e-5)


def test_ex_gaussian_does_not_overflow_when_tau_is_small():
    assert np.exp(rs.ExGaussian(mu=0.5, sigma=0.2, tau=0.005).logpdf(0.5)) == pytest.approx(1.993467038)
    assert np.exp(rs.ExGaussian(mu=500, sigma=50, tau=1).logpdf(500)) == pytest.approx(0.007975658)


def test_wald_draws_with_a_huge_mean_are_positive_and_finite():
    draws = rs.ShiftedWald(mu=1e8, shape=2.25).sample(200_000, np.random.default_rng(1))
    assert np.all((draws > 0) & np.isfinite(draws))
    assert np.median(draws) == pytest.approx(stats.levy(scale=2.25).median(), rel=0.02)


@pytest.mark.parametrize(
    ("boundary", "mean", "accuracy"), [(0.081, 0.158384, 0.658384), (0.203, 0.847385, 0.838119)]
)
def test_ddm_has_no_step_size_bias(boundary, mean, accuracy):
    model, size = rs.DDM(drift=0.081, boundary=boundary, noise=0.1), 1_000_000
    times, upper = model.sample_choices(size, np.random.default_rng(1))
    assert times.mean() == pytest.approx(mean, abs=4 * times.std() / size**0.5)
    assert upper.mean() == pytest.approx(accuracy, abs=4 * upper.std() / size**0.5)
    assert model.moments()[0] == pytest.approx(mean, abs=1e-6)


def test_ddm_draws_match_each_boundarys_density():
    model = rs.DDM(drift=0.7, boundary=1.4, start=0.3, t0=0.2)
    times, upper = model.sample_choices(200_000, np.random.default_rng(1))
    grid = np.linspace(0.2, 8, 20_001)
    for side in (True, False):
        cdf = integrate.cumulative_trapezoid(np.exp(model.logpdf(grid, upper=side)), grid, initial=0)
        assert np.mean(upper == side) == pytest.approx(cdf[-1], abs=0.004)
        assert stats.kstest(np.interp(times[upper == side], grid, cdf / cdf[-1]), "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.Wald(drift=-0.5, threshold=1), "drift must be a finite number at least 0; got -0.5"),
        (lambda: rs.Wald(drift=rs.by("match", values={True: 1, False: -1}), threshold=1), "drift"),
        (lambda: rs.Wald(drift="1", threshold=1), "drift"),
        (lambda: rs.ExGaussian(mu=0.2, sigma=np.nan, tau=0.1), "sigma"),
        (lambda: rs.ExGaussian(mu=0.2, sigma=0.1, tau=0.1, lower=0.5, upper=0.4), "lower"),
        (lambda: rs.ExGaussian(mu=2, sigma=0.1, tau=0.1, upper=0.4), "next to no probability"),
        (lambda: rs.ShiftedWald(mean=0.6, sd=0.1), "mean, sd and skew"),
        (lambda: rs.ShiftedWald(mean=0.3, sd=0.3, skew=0.5), "negative times"),
        (lambda: rs.DDM(drift=1, boundary=1, start=1), "start must be a finite number above 0 and below 1"),
        (lambda: rs.Wald(drift=rs.by("match", values=1), threshold=1).logpdf(1), "needs a design"),
    ],
)
def test_impossible_parameters_are_refused_by_name(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()


@rs.model
class Delayed(rs.Runner):
    scale: rs.Value = rs.parameter(rs.POSITIVE, typical=(0.05, 1))
    t0: rs.Value = rs.parameter(rs.NON_NEGATIVE, default=rs.fixed(0.1), typical=(0.05, 0.5))

    def sample(self, size, rng):
        return self.t0 + rng.exponential(self.scale, size)

    def logpdf(self, t):
        return np.where(t > self.t0, self.logsf(t) - np.log(self.scale), -np.inf)

    def logsf(self, t):
        return -np.maximum(t - self.t0, 0) / self.scale


def test_a_users_runner_with_fixed_fields_works_outside_a_race():
    runner = Delayed(scale=rs.fixed(0.25))
    assert runner.logpdf(0.6) == pytest.approx(-2 + np.log(4))
    assert runner.quantile(0.5) == pytest.approx(0.1 + 0.25 * np.log(2))
    assert runner.moments() == pytest.approx((0.35, 0.25))
    assert runner.sample(1000, np.random.default_rng(1)).min() == pytest.approx(0.1, abs=0.005)
    assert runner.t0 == rs.fixed(0.1)


def test_many_draws_follow_numpys_stream():
    ours, numpys = np.random.default_rng(1), np.random.default_rng(1)
    drawn = rs.LogNormal(mu=0, sigma=1).sample(100_000, ours)
    np.testing.assert_array_equal(drawn, np.exp(numpys.standard_normal(100_000)))
    assert ours.random() == numpys.random()
