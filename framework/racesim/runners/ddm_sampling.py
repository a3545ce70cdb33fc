"""Exact first exits of a diffusion from an interval.

From any point, the diffusion leaves the widest interval centred on it at a time that is independent of
the side. Such times are drawn by Devroye's (2009) alternating series method, as tilted by Polson, Scott
and Windle (2013), until the side that is left is a boundary.
"""

import math
from typing import Any

from racesim.numerics import kernel

_SPLIT = 0.64


@kernel
def first_exits(drifts: Any, starts: Any, rng: Any, times: Any, upper: Any) -> None:
    """Fill `times` and `upper` for diffusions on (0, 1) with unit noise and drifts `drifts`."""
    known_tilt, early_share = -1.0, 0.0
    for trial in range(len(times)):
        position, elapsed = starts[trial], 0.0
        while 0 < position < 1:
            radius = min(position, 1 - position)
            tilt = drifts[trial] * radius
            if abs(tilt) != known_tilt:
                known_tilt = abs(tilt)
                early_share = _early_share(known_tilt)
            elapsed += radius * radius * _centred_exit(known_tilt, early_share, rng)
            position += radius if rng.random() * (1 + math.exp(-2 * tilt)) < 1 else -radius
        times[trial], upper[trial] = elapsed, position >= 1


@kernel
def _early_share(tilt: float) -> float:
    """The share of the envelope's mass that lies before the split."""
    if tilt > 20:
        return 1.0
    rate, root = math.pi**2 / 8 + tilt * tilt / 2, math.sqrt(2 * _SPLIT)
    late = math.pi / 2 * math.exp(-rate * _SPLIT) / rate
    early = math.exp(-tilt) * math.erfc((1 - tilt * _SPLIT) / root)
    early += math.exp(tilt) * math.erfc((1 + tilt * _SPLIT) / root)
    return early / (early + late)


@kernel
def _centred_exit(tilt: float, early_share: float, rng: Any) -> float:
    """When a diffusion from 0 with drift `tilt` leaves (-1, 1)."""
    while True:
        if rng.random() < early_share:
            time = _early_passage(tilt, rng)
            decay = 2 / time
        else:
            time = _SPLIT + rng.standard_exponential() / (math.pi**2 / 8 + tilt * tilt / 2)
            decay = math.pi**2 * time / 2
        level, bound, n = rng.random(), 1.0, 1
        while True:
            bound += (-1) ** n * (2 * n + 1) * math.exp(-n * (n + 1) * decay)
            if n % 2 == 1 and level <= bound:
                return time
            if n % 2 == 0 and level > bound:
                break
            n += 1


@kernel
def _early_passage(tilt: float, rng: Any) -> float:
    """A one-boundary passage time, given that it comes before the split."""
    while tilt * _SPLIT < 1:
        excess = rng.standard_exponential()
        time = _SPLIT / (1 + _SPLIT * excess) ** 2
        if excess * excess * _SPLIT + tilt * tilt * time <= 2 * rng.standard_exponential():
            return time
    while True:
        square = rng.standard_normal() ** 2
        root = tilt + 0.5 * (square + math.sqrt(square * (square + 4 * tilt)))
        time = 1 / root if rng.random() * (root + tilt) <= root else root / (tilt * tilt)
        if time < _SPLIT:
            return time
