"""Telling a staircase from fixed delays, by the delays and the responses alone."""

from math import sqrt

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.ssrt.performance import Performance
from racesim.trials import TIMING_ERROR

# One move in so many may break a staircase's rule, as after a restart or a lost trial.
MOVES_PER_LAPSE = 15


def delay_levels(delays: Floats) -> Integers:
    """Each delay's position among the distinct ones, to the millisecond."""
    return np.unique(np.rint(1000 * delays), return_inverse=True)[1]


def suits_pooling(person: Performance) -> bool:
    """Whether the delays follow a staircase, or several interleaved ones, or are all the same."""
    moves = person.stop_trials - 1
    needed = moves - moves // MOVES_PER_LAPSE
    return person.steps >= needed or person.steps + _held_at_bounds(person) >= needed or _interleaved(person)


def _held_at_bounds(person: Performance) -> int:
    """The times that the delay stayed, where a step would have taken it beyond the shortest or longest."""
    delays, failed = person.delays, person.responded[:-1] > 0
    now, following = delays[:-1], delays[1:]
    bound = np.where(failed, delays.min(), delays.max())
    stepped = np.where(failed, following < now, following > now)
    return int(
        np.count_nonzero(~stepped & (np.abs(now - bound) + np.abs(following - bound) < 2 * TIMING_ERROR))
    )


def _interleaved(person: Performance) -> bool:
    """Whether a few staircases account for all delays: each either starts one, or is one's next step."""
    levels = delay_levels(person.delays)
    top = int(levels.max())
    following = np.clip(np.where(person.responded > 0, levels - 1, levels + 1), 0, top)
    # Among fixed delays, the starts grow in step with the number of trials.
    starts_left = min(person.stop_trials / 6, 0.8 * sqrt(person.stop_trials))
    waiting = [0] * (top + 1)
    for level, next_level in zip(levels.tolist(), following.tolist(), strict=True):
        if waiting[level]:
            waiting[level] -= 1
        elif (starts_left := starts_left - 1) < 0:
            return False
        waiting[next_level] += 1
    return True
