"""What all likelihoods of one person's trials share."""

from collections.abc import Callable
from math import inf, isnan
from typing import Any

import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.contracts import Replicated, SetsDelays
from racesim.errors import InputError
from racesim.models.race.kinds import Finishes, KindTable
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.numerics.scaled import NEVER
from racesim.parameters.table import Entry, ParameterTable
from racesim.trials import STOP

NO_CUT_OFFS = (0.0, inf)
_MOST_REDRAWS = 10_000
# Draws the finishes of some pairs of a row of values and a trial, given the SSDs of all such pairs.
Drawer = Callable[[Integers, Integers, Floats], Finishes]


class BoundLikelihood:
    """A model's `Likelihood`. `trials` are those that are used.

    `right` has each one's right response, and `stops` marks those on which a stop runner starts.
    `follows_ssd` says whether a formula reads the delays.
    """

    parameters: list[Entry]
    quantities: list[Entry]
    fixed: dict[str, float]
    used: Booleans
    notes: list[str]
    function: int
    context: int
    trials: RaceTrials
    right: Integers
    stops: Booleans
    kinds: KindTable
    cut_offs: tuple[float, float]
    follows_ssd: bool
    layout: Any
    # Where there are modes in a row: from values and a number of modes onward, to the values there and the
    # log Jacobian of that map.
    moved_on: Callable[[Floats, int], tuple[Floats, float]] | None = None
    is_rugged = False

    def pointwise(self, values: Floats) -> Floats:
        raise NotImplementedError

    def held_out(self, values: Floats) -> Floats:
        raise NotImplementedError

    def check_formulas(self, values: Floats) -> None:
        """Refuse values at which a formula leaves its parameter's domain."""
        raise NotImplementedError

    def drawer(self, values: Floats, rng: np.random.Generator) -> Drawer:
        """What runs the trials again, under each row of values."""
        raise NotImplementedError

    def own_values(self) -> Floats:
        """The values that the model itself gives its free parameters. No estimator reads them."""
        values = self.layout.table.values()[[entry.free for entry in self.layout.table.entries]]
        self.check_formulas(values)
        return values

    def replicate(
        self, values: Floats, rng: np.random.Generator, delays: SetsDelays | None = None
    ) -> Replicated:
        """A trial is run again while it lies beyond the cut-offs, or was drawn at another delay."""
        seen, draw = self.trials, self.drawer(values, rng)
        ssd = np.tile(seen.ssd, (len(values), 1))
        finishes = Finishes(np.empty(ssd.shape), np.empty(ssd.shape, dtype=np.intp), np.empty(ssd.shape))
        stale = np.ones(ssd.shape, dtype=bool)
        for _ in range(_MOST_REDRAWS):
            rows, trials = np.nonzero(stale)
            for whole, part in zip(finishes, draw(rows, trials, ssd), strict=True):
                whole[stale] = part
            drawn_at = ssd
            if delays is not None:
                in_time = np.where(finishes.go_time < seen.deadline, finishes.go_time, np.nan)
                ssd = np.where(seen.kind == STOP, delays(in_time, in_time - finishes.stop_time), seen.ssd)
            rt, response = self.kinds.observe(seen.kind, ssd, finishes, seen.deadline)
            stale = (rt < self.cut_offs[0]) | (rt > self.cut_offs[1]) | ((ssd != drawn_at) & self.follows_ssd)
            if not stale.any():
                return Replicated(rt, response, ssd)
        raise InputError(f"The fitted model has next to no trials between the RT cut-offs {self.cut_offs}.")

    def why_impossible(self, values: Floats) -> str:
        try:
            self.check_formulas(values)
        except InputError as error:
            return f"The priors give no values that keep the formulas within bounds. {error}"
        logs = np.nan_to_num(self.pointwise(values), nan=NEVER)
        # An RT may be impossible at these values alone, so an impossible omission comes first.
        omissions = (logs < NEVER) & np.isnan(self.trials.rt)
        row = int(np.argmax(omissions) if omissions.any() else np.argmin(logs))
        number, rt = np.flatnonzero(self.used)[row] + 1, self.trials.rt[row]
        if np.isnan(rt):
            return f"Trial {number} has no response, which this model cannot produce. Give it a go_failure."
        remedy = 'Use likelihood="robust", or leave it out with min_rt.'
        return f"Trial {number} has an RT of {rt:g} s, which this model and its priors rule out. {remedy}"

    def contaminated(self, values: Floats, share: str) -> Floats:
        """The RTs that, at these values, more probably than not are of the contaminant with this share."""
        names = [entry.name for entry in self.parameters]
        if share not in names:
            return np.zeros(0)
        without = np.where(np.array(names) == share, 0.0, values)
        from_rest = self.likelihood_ratios(without, values) * (1 - values[names.index(share)])
        return self.trials.rt[(from_rest < 0.5) & (self.trials.winners > 0)]

    def likelihood_ratios(self, other: Floats, values: Floats) -> Floats:
        """Each trial's likelihood at the `other` values over that at `values`, where the rest keep these."""
        return np.exp(self.pointwise(other) - self.pointwise(values))

    def _as_values(self, values: Floats) -> Floats:
        values = np.array(values, dtype=float)
        if values.shape != (len(self.parameters),):
            raise InputError(f"Expected {len(self.parameters)} values, not an array of shape {values.shape}.")
        return values


def fixed_values(table: ParameterTable) -> dict[str, float]:
    """Those of the parameters that a fit takes as known."""
    for entry in (own for own in table.entries if not own.free):
        if isnan(entry.value):
            raise InputError(f"{entry.name} is fixed, but has no value.")
        entry.refuse_milliseconds(entry.value)
    return {entry.name: entry.value for entry in table.named if not entry.free}
