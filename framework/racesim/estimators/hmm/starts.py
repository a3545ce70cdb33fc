"""Random starting values."""

import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.estimators.hmm.layout import Layout
from racesim.numerics.markov import whole_vectors

_NOISE_PERIOD = 128


def random_starts(
    layout: Layout, states: int, restarts: int, rng: np.random.Generator, arbitrary: bool
) -> list[Floats]:
    """The chain's parameters and each emission's, for states that last and differ in speed.

    With `arbitrary`, every other start assumes neither: the highest likelihood may lie with odd states.
    """
    orderly = (np.arange(whole_vectors(restarts)) % 2 == 0) | (not arbitrary)
    weights = _weights(layout, states, orderly, rng)
    starts = [emission.start(values, weights[: len(values)]) for emission, values in layout.responses]
    return [start[..., : restarts if states > 1 else 1] for start in (_chains(states, orderly, rng), *starts)]


def _weights(layout: Layout, states: int, orderly: Booleans, rng: np.random.Generator) -> Floats:
    """In an orderly lane, each state leans to a random stretch of the ordered responses."""
    shape = states, len(orderly)
    centres = (np.arange(states)[:, None] + rng.uniform(-0.25, 1.25, shape)) / states
    weights = layout.ranks[:, None, None] - centres
    weights /= np.where(orderly, rng.uniform(0.3, 1.2, shape) / states, 1.0)
    weights *= weights
    weights *= weights
    weights += 1
    noise = rng.exponential(size=(min(len(weights), _NOISE_PERIOD), *shape)) + 0.05
    np.divide(noise[np.arange(len(weights)) % len(noise)], weights, out=weights)
    weights *= np.bincount(layout.symbols)[:, None, None] / weights.sum(axis=1, keepdims=True)
    return weights


def _chains(states: int, sticky: Booleans, rng: np.random.Generator) -> Floats:
    """A chain for each lane, as roots: the initial row, then one for each state. Sticky ones mostly stay."""
    shares = np.ones((states + 1, states, len(sticky)))
    shares[1:] = rng.exponential(size=shares[1:].shape)
    leaving = np.where(sticky, rng.uniform(0.15, 0.8, size=len(sticky)) ** 2, 1.0)
    shares[1:] *= leaving / shares[1:].sum(axis=1, keepdims=True)
    shares[1:] += np.eye(states)[..., None] * (1 - leaving)
    return np.sqrt(shares)
