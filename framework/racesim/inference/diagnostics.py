"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., 2021), for many quantities at once."""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from racesim.arrays import Floats

# Quantities are taken in groups of about this many draws in all, to bound the memory.
_DRAWS_AT_ONCE = 1_000_000


class Diagnostics(NamedTuple):
    """An element for each quantity. One that never varies has NaN."""

    rhat: Floats
    bulk: Floats
    tail: Floats

    @property
    def ess(self) -> Floats:
        return np.fmin(self.bulk, self.tail)


def diagnose(draws: Floats) -> Diagnostics:
    """`draws` is quantities by chains by draws."""
    groups = np.array_split(draws, min(len(draws), 1 + draws.size // _DRAWS_AT_ONCE))
    with np.errstate(divide="ignore", invalid="ignore"):
        return Diagnostics(*np.concatenate([_diagnose(group) for group in groups], axis=1))


def _diagnose(draws: Floats) -> Floats:
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    scores = _normal_scores(split)
    rhat = np.fmax(_rhat(scores), _rhat(_normal_scores(np.abs(split - median))))
    bulk, below, above = _ess(np.concatenate([scores, split <= low, split <= high])).reshape(3, -1)
    return np.where(np.ptp(split, axis=(1, 2)) > 0, [rhat, bulk, np.fmin(below, above)], np.nan)


def _normal_scores(draws: Floats) -> Floats:
    flat = draws.reshape(len(draws), -1)
    count, order = flat.shape[1], np.argsort(flat, axis=1)
    # Tied draws share the mean of their first and last rank.
    places, is_first = np.arange(count), np.diff(np.take_along_axis(flat, order, axis=1), prepend=np.nan) != 0
    first = np.maximum.accumulate(np.where(is_first, places, 0), axis=1)
    is_last = np.roll(is_first, -1, axis=1)
    last = np.minimum.accumulate(np.where(is_last, places, count)[:, ::-1], axis=1)[:, ::-1]
    table = special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, table[first + last], axis=1)
    return scores.reshape(draws.shape)


def _rhat(draws: Floats) -> Floats:
    within, between = draws.var(axis=2, ddof=1).mean(axis=1), draws.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(1 - 1 / draws.shape[2] + between / within)


def _ess(draws: Floats) -> Floats:
    """Geyer's initial monotone sequence, over all chains."""
    _, chains, length = draws.shape
    means, padded = draws.mean(axis=2), fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft((draws - means[..., None]).astype(np.float32), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1, dtype=float)
    covariance = fft.irfft(power, padded)[:, : length - length % 2] / length
    variance = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, 0::2] + correlation[:, 1::2], axis=1)
    pairs[:, -1] = 0
    next_even = correlation[np.arange(len(pairs)), 2 * np.argmax(pairs <= 0, axis=1)]
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1 + np.maximum(next_even, 0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def effective_size(series: Floats) -> float:
    """Of one quantity, as chains by draws. It never counts for more than independent draws would."""
    return float(np.fmin(diagnose(series[None]).bulk[0], series.size))


def error_of_mean(series: Floats) -> float:
    """The Monte Carlo error of its mean."""
    return float(series.std(ddof=1) / np.sqrt(effective_size(series)))
