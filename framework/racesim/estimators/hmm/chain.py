"""The Markov chain's own parameters: initial and transition probabilities."""

from typing import Any

from racesim.numerics import WIDTH, kernel, load, log, splat, sqrt, store
from racesim.numerics.markov_kernels import LEAST_PROBABILITY

BEGIN, CONTINUE = 0, 1


@kernel(allocates=False)
def fill_transitions(roots: Any, pseudo_counts: Any, transitions: Any, log_prior: Any) -> None:
    """The matrices `BEGIN` and `CONTINUE` from the square roots of their rows, and their log prior."""
    _, states, lanes = roots.shape
    for lane in range(0, lanes, WIDTH):
        prior = splat(0.0)
        for row in range(states + 1):
            total = splat(states * LEAST_PROBABILITY)
            for j in range(states):
                total += load(roots, (row, j, lane)) * load(roots, (row, j, lane))
            for j in range(states):
                share = load(roots, (row, j, lane)) * load(roots, (row, j, lane)) / total + LEAST_PROBABILITY
                prior += pseudo_counts[row, j] * log(share)
                if row:
                    store(transitions, (CONTINUE, row - 1, j, lane), share)
                else:
                    for i in range(states):
                        store(transitions, (BEGIN, i, j, lane), share)
        store(log_prior, lane, prior)


@kernel(allocates=False)
def estimate_roots(counts: Any, pseudo_counts: Any, roots: Any) -> None:
    """EM's M-step."""
    _, states, lanes = roots.shape
    for lane in range(0, lanes, WIDTH):
        for row in range(states + 1):
            total = splat(0.0)
            for j in range(states):
                count = splat(pseudo_counts[row, j] + LEAST_PROBABILITY)
                if row:
                    count += load(counts, (CONTINUE, row - 1, j, lane))
                else:
                    for i in range(states):
                        count += load(counts, (BEGIN, i, j, lane))
                store(roots, (row, j, lane), count)
                total += count
            for j in range(states):
                store(roots, (row, j, lane), sqrt(load(roots, (row, j, lane)) / total))
