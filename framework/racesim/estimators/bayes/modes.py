"""Finding a posterior's modes from dispersed starts, and cautions about its shape."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.inference.optimising import find_mode, laplace_factor

# A mode with less than exp(-this) of the best one's mass is ignored.
_NEGLIGIBLE = 5.0
_BINS = 40


class Peak(NamedTuple):
    """A mode, the root of the covariance there, and the log of the mass that this suggests."""

    point: Floats
    value: float
    root: Floats
    log_mass: float
    converged: bool


def find_peaks(
    posterior: Posterior, starts: int, rng: np.random.Generator, tolerance: float, least_curvature: float
) -> tuple[list[Peak], int]:
    """The distinct modes that matter, the heaviest first, and the number of gradients that it took."""
    modes = [find_mode(posterior.density, start, tolerance) for start in posterior.starts(starts, rng)]
    peaks: list[Peak] = []
    for mode in sorted(modes, key=lambda mode: -mode.value):
        is_near = (np.linalg.norm(np.linalg.solve(peak.root, mode.point - peak.point)) < 2 for peak in peaks)
        if not peaks or (mode.value > peaks[0].value - 3 * _NEGLIGIBLE and not any(is_near)):
            root = laplace_factor(posterior.density, mode.point, least_curvature)
            log_mass = mode.value + posterior.uses_prior * np.linalg.slogdet(root)[1]
            peaks.append(Peak(mode.point, mode.value, root, log_mass, mode.converged))
    evaluations = sum(mode.evaluations for mode in modes) + len(peaks) * (posterior.density.size + 1)
    peaks.sort(key=lambda peak: -peak.log_mass)
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE], evaluations


def point_near(posterior: Posterior, peak: Peak, reach: float, rng: np.random.Generator) -> Floats:
    """A random start for a chain, no more than about `reach` a coordinate below the peak's log density."""
    offset = peak.root @ rng.standard_normal(len(peak.point))
    while not posterior.density(peak.point + offset)[0] > peak.value - reach * (len(offset) + 5):
        offset *= 0.7
    return peak.point + offset


def shape_notes(posterior: Posterior, draws: Mapping[str, Floats]) -> list[str]:
    """Which parameters have two modes, or pile up against a bound."""
    bimodal = [name for name in posterior.names if has_two_modes(draws[name].ravel())]
    notes = [f"The posterior has a second mode in {listed(bimodal)}."] if bimodal else []
    piled = []
    for name, prior in zip(posterior.names, posterior.priors, strict=True):
        low, first, third, high = np.quantile(draws[name], [0.025, 0.25, 0.75, 0.975])
        # A rate near 0 is the usual state of affairs, not a sign of trouble.
        lower, upper = (prior.lower, prior.upper) if prior.scale == "probit" else prior.bounds
        if min(low - lower, upper - high) < 0.07 * (third - first):
            piled.append(name)
    return notes + ([f"The posterior piles up against a bound of {listed(piled)}."] if piled else [])


def has_two_modes(draws: Floats) -> bool:
    """Whether the smoothed histogram dips under half the lower of two peaks, each with 5% of the draws."""
    low, high = np.quantile(draws, [0.002, 0.998]).tolist()
    below = np.searchsorted(np.sort(draws), np.linspace(low, high, _BINS + 1))
    counts = below[1:] - below[:-1]
    smooth, share = np.convolve(counts, [1, 3, 4, 3, 1], "same") / 12, np.cumsum(counts) / len(draws)
    lower_peak = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1])
    is_valley = (smooth < 0.5 * lower_peak) & (lower_peak - smooth > 3 * np.sqrt(lower_peak))
    return bool((is_valley & (share > 0.05) & (share < 0.95)).any())


def listed(names: list[str]) -> str:
    """Names for a note: by family, where there are many."""
    return ", ".join(names if len(names) <= 3 else dict.fromkeys(name.partition("[")[0] for name in names))
