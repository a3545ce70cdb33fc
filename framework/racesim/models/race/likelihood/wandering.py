"""The likelihood of a race whose go side wanders, with the wandering summed out.

The AR(1) process is stood in for by a chain over a few levels (Rouwenhorst, 1995): the number of heads among
coins that each turn over now and then. It has the process's variance and autocorrelation at any persistence.
The levels of one trial share a vector, which makes these passes several times faster than the usual ones.
"""

import math
from functools import cache
from itertools import product
from typing import Annotated, Any, NamedTuple

import attrs
import numba
import numpy as np

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.models.race.departures import LEVEL
from racesim.models.race.likelihood.base import Drawer
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.chained import ChainedLikelihood, Smoothing, chain_at
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.likelihood.workspace import Rows
from racesim.models.race.structure import RaceStructure
from racesim.numerics import WIDTH, aligned_zeros, helper, kernel, lane_sum, load, splat, store
from racesim.numerics.compiling import entry_point
from racesim.numerics.forward_backward import LEAST_PROBABILITY
from racesim.numerics.memory import c_signature, unpacker
from racesim.parameters.tape import Tape
from racesim.trials import GO

# Fewer levels than these eight leave t0 too low where the wandering is strong.
COINS = WIDTH - 1
LEVELS = (2 * np.arange(WIDTH) - COINS) / math.sqrt(COINS)
_TRIALS_A_LOG = 8
# The rows of `LevelArrays.matrices`, each from a level to the lanes of the others.
_ONWARD, _BACK, _SLOPE = range(3)
# Rows that were sorted have under this share of the usual changes of kind, or of steps up or down in RT.
_FEWEST_CHANGES, _ENOUGH_TRIALS = 0.1, 20


class LevelArrays(NamedTuple):
    ways: Annotated[Floats, numba.float64[:, :, ::1], WIDTH]  # coins turned, from, to: in how many ways
    first: Rows  # [0] has the levels' long-run probabilities
    matrices: Annotated[Floats, numba.float64[:, :, ::1], WIDTH]
    filtered: Rows  # trial: each level's probability, given that trial and those before it
    step: Rows  # [0] is the vector that is being multiplied by a matrix


_levels_at = unpacker(LevelArrays)


class WanderingLikelihood(ChainedLikelihood):
    """The options are those of `RaceLikelihood`. Trials are taken in the order of their numbers."""

    def __init__(
        self, race: RaceStructure, trials: RaceTrials, kind: str, cut_offs: tuple[float, float]
    ) -> None:
        _check_order(trials)
        count = len(trials.rt)
        at_levels = (
            attrs.evolve(trials, columns={**trials.columns, LEVEL: np.full(count, z)}) for z in LEVELS
        )
        super().__init__([RaceLikelihood(race, own, kind, cut_offs) for own in at_levels])
        first = self._states[0]
        self.notes, self.layout = first.notes, first.layout
        self.parameters, self.quantities, self.fixed = first.parameters, first.quantities, first.fixed

        table, everything = self.layout.table, list(range(len(self.parameters)))
        ways, long_run = _ways()
        self._own = LevelArrays(ways, long_run, aligned_zeros(3, WIDTH, WIDTH), _rows(count), _rows(1))
        self._place = np.argsort(trials.order)
        self._chain_up(
            positions=[everything] * (len(LEVELS) + 1),
            table=table,
            tape=Tape(table.known()),
            sources=np.array([table.positions["wandering.persistence"]]),
            smoothing=Smoothing(_compiled().address, self._own),
            places=self._place,
        )

    def check_formulas(self, values: Floats) -> None:
        self._states[0].check_formulas(values)

    def derived(self, values: Floats) -> dict[str, Floats]:
        return self._states[0].derived(values)

    def uninformed(self) -> list[str]:
        return self._states[0].uninformed()

    def drawer(self, values: Floats, rng: np.random.Generator) -> Drawer:
        """Each row of values has a path of levels from its posterior, since the path is this person's too."""
        paths = np.zeros((len(values), len(self.used)), dtype=np.intp)
        for own, path in zip(values, paths, strict=True):
            self(own)
            _draw_path(self._own.filtered, self._own.matrices[_BACK], rng.random(len(path)), path)
        return self._states[0].drawer(values, rng, {LEVEL: LEVELS[paths[:, self._place]]})


def _rows(count: int) -> Floats:
    return aligned_zeros(count, WIDTH)


def _check_order(trials: RaceTrials) -> None:
    """In rows that were sorted, neighbours are alike for another reason than wandering."""
    is_go, rt = trials.kind[trials.order] == GO, trials.rt[trials.order]
    changes = np.count_nonzero(is_go[1:] != is_go[:-1])
    rarer_kind = min(np.count_nonzero(is_go), np.count_nonzero(~is_go))
    steps = np.diff(rt[is_go & ~np.isnan(rt)])
    rarer_step, commoner_step = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    for seen, usual, column in [(changes, rarer_kind, "kind of trial"), (rarer_step, commoner_step, "RT")]:
        if usual >= _ENOUGH_TRIALS and seen < _FEWEST_CHANGES * usual:
            raise InputError(
                f"The rows seem to be sorted by {column}, and wandering needs the order in which the trials "
                "ran. Give their numbers in a column 'trial', or fit without it: rdex(wandering=False)."
            )


@cache
def _ways() -> tuple[Floats, Floats]:
    ways, first = aligned_zeros(WIDTH, WIDTH, WIDTH), _rows(1)
    for heads, lost, gained in product(range(WIDTH), repeat=3):
        if lost <= heads and gained <= COINS - heads:
            count = math.comb(heads, lost) * math.comb(COINS - heads, gained)
            ways[lost + gained, heads, heads - lost + gained] = count
    first[0] = [math.comb(COINS, heads) / 2**COINS for heads in range(WIDTH)]
    return ways, first


@cache
def _compiled() -> Any:
    return entry_point(_smooth, c_signature(2))


def _smooth(chain_address: int, own_address: int) -> float:
    chain, own = chain_at(chain_address), _levels_at(own_address)
    trials = len(own.filtered)
    _fill_matrices(own, chain.numbers[0])

    total, scale, reached = 0.0, 1.0, load(own.first, 0)
    for trial in range(trials):
        joint = reached * load(chain.densities, trial)
        store(own.step, 0, joint)
        likelihood = lane_sum(joint)
        chain.surprises[trial] = surprise = 1 / likelihood
        store(own.filtered, trial, joint * surprise)
        reached = _times(own.step[0], own.matrices[_ONWARD]) * surprise
        scale *= likelihood
        if trial % _TRIALS_A_LOG == _TRIALS_A_LOG - 1:
            total, scale = total + math.log(scale), 1.0

    later, slope = splat(1.0), splat(0.0)
    for trial in range(trials - 1, -1, -1):
        store(chain.weights, trial, load(own.filtered, trial) * later)
        onward = later * (load(chain.densities, trial) * chain.surprises[trial])
        if trial:
            slope += _times(own.filtered[trial - 1], own.matrices[_SLOPE]) * onward
        store(own.step, 0, onward)
        later = _times(own.step[0], own.matrices[_BACK])
    chain.slopes[0] = lane_sum(slope)
    return total + math.log(scale)


@helper
def _times(row: Any, matrix: Any) -> Any:
    """Two sums run side by side, since each step of the passes waits for this."""
    even, odd = row[0] * load(matrix, 0), row[1] * load(matrix, 1)
    for level in range(2, WIDTH, 2):
        even += row[level] * load(matrix, level)
        odd += row[level + 1] * load(matrix, level + 1)
    return even + odd


@helper
def _fill_matrices(own: Any, persistence: float) -> None:
    """The transitions, their transpose, and their derivative by the persistence."""
    turn = max(0.5 * (1 - persistence), 1e-300)
    own.matrices.fill(0.0)
    for turned in range(WIDTH):
        chance = turn**turned * (1 - turn) ** (COINS - turned)
        slope = -0.5 * chance * (turned / turn - (COINS - turned) / (1 - turn))
        for level in range(WIDTH):
            ways = load(own.ways, (turned, level))
            store(own.matrices, (_ONWARD, level), load(own.matrices, (_ONWARD, level)) + chance * ways)
            store(own.matrices, (_SLOPE, level), load(own.matrices, (_SLOPE, level)) + slope * ways)
    for level in range(WIDTH):
        for other in range(WIDTH):
            own.matrices[_ONWARD, level, other] = max(own.matrices[_ONWARD, level, other], LEAST_PROBABILITY)
            own.matrices[_BACK, other, level] = own.matrices[_ONWARD, level, other]


@kernel(allocates=False)
def _draw_path(filtered: Any, back: Any, uniforms: Any, path: Any) -> None:
    """Backward sampling."""
    for trial in range(len(path) - 1, -1, -1):
        is_last, total = trial == len(path) - 1, 0.0
        for level in range(WIDTH):
            total += filtered[trial, level] * (1.0 if is_last else back[path[trial + 1], level])
        left = uniforms[trial] * total
        for level in range(WIDTH):
            path[trial] = level
            left -= filtered[trial, level] * (1.0 if is_last else back[path[trial + 1], level])
            if left < 0:
                break
