from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from racesim.numerics.forward_backward import Smoother, viterbi


def random_problem(states, trials, seed, spread=3.0):
    """Sixteen lanes, repeated symbols, and three matrices of which the first begins a sequence."""
    rng = np.random.default_rng(seed)
    symbols = rng.permutation(np.arange(trials) % max(trials - 2, 1))
    moves = rng.integers(0, 3, trials)
    moves[0] = 0
    transitions = np.moveaxis(rng.dirichlet(np.ones(states), (3, states, 16)), 2, -1)
    transitions[0] = transitions[0, 0]
    return symbols, moves, transitions, spread * rng.normal(size=(symbols.max() + 1, states, 16))


def every_path(symbols, moves, transitions, log_density):
    paths = np.array(list(product(range(log_density.shape[1]), repeat=len(symbols))))
    before = np.column_stack([np.zeros(len(paths), int), paths[:, :-1]])
    return (
        paths,
        before,
        (np.log(transitions[moves, before, paths]) + log_density[symbols, paths]).sum(axis=1),
    )


def smoothed(symbols, moves, transitions, log_density):
    smoother = Smoother(symbols, moves, len(transitions), *log_density.shape[1:])
    smoother.transitions[:], smoother.log_density[:] = transitions, log_density
    return smoother, smoother.run()


@pytest.mark.parametrize("spread", [3.0, 2000.0])
@pytest.mark.parametrize(("states", "trials"), [(1, 4), (2, 1), (2, 11), (3, 8), (4, 6), (5, 5), (16, 3)])
def test_forward_backward_and_viterbi_equal_enumeration(states, trials, spread):
    symbols, moves, transitions, log_density = problem = random_problem(states, trials, states, spread)
    paths, before, scores = every_path(*problem)
    smoother, loglik = smoothed(*problem)
    np.testing.assert_allclose(loglik, logsumexp(scores, axis=0), rtol=1e-12, atol=1e-12)

    probability = np.exp(scores - logsumexp(scores, axis=0))
    weights, counts = np.zeros_like(log_density), np.zeros_like(transitions)
    for t in range(trials):
        np.add.at(weights[symbols[t]], paths[:, t], probability)
        np.add.at(counts[moves[t]], (before[:, t], paths[:, t]), probability)
    np.testing.assert_allclose(smoother.weights, weights, atol=1e-10)
    np.testing.assert_allclose(smoother.counts[1:], counts[1:], atol=1e-10)
    np.testing.assert_allclose(smoother.counts[0].sum(axis=0), counts[0].sum(axis=0), atol=1e-10)
    for lane in range(16):
        path = viterbi(log_density[symbols, :, lane], transitions[..., lane], moves)
        np.testing.assert_array_equal(path, paths[scores[:, lane].argmax()])


def test_a_long_sequence_does_not_underflow():
    trials = 100_000
    log_density = np.random.default_rng(1).normal(-900, 5, (trials, 2, 8))
    shares = np.broadcast_to(np.array([0.3, 0.7])[:, None], (1, 2, 2, 8))
    smoother, loglik = smoothed(np.arange(trials), np.zeros(trials, dtype=np.int64), shares, log_density)
    independent = logsumexp(log_density + np.log(shares[0, 0]), axis=1).sum(axis=0)
    np.testing.assert_allclose(loglik, independent, rtol=1e-12)
    np.testing.assert_allclose(smoother.weights.sum(axis=1), 1, rtol=1e-9)


def test_impossible_responses_rule_out_states_without_nan():
    log_density = np.array([[0, -np.inf], [-np.inf, -np.inf], [np.nan, 0]])[..., None].repeat(8, axis=-1)
    smoother, loglik = smoothed(np.arange(3), np.zeros(3, np.int64), np.full((1, 2, 2, 8), 0.5), log_density)
    np.testing.assert_allclose(smoother.weights[..., 0], [[1, 0], [0.5, 0.5], [0, 1]], atol=1e-12)
    assert (loglik < -1e8).all()
