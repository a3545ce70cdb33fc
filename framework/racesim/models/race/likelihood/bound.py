"""A race's likelihood, bound to one person's trials."""

from math import inf, isnan
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.errors import InputError, unknown_name
from racesim.models.race.layout import lay_out
from racesim.models.race.likelihood.algebra import (
    POINTWISE,
    STAGE,
    WEIGHTED,
    WHOLE,
    compiled_integrator,
    compiled_log_likelihood,
)
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.likelihood.tiling import tile_trials
from racesim.models.race.likelihood.wiring import Wiring
from racesim.models.race.structure import ANTICIPATION, RaceStructure
from racesim.numerics.memory import Packed
from racesim.numerics.scaled import NEVER
from racesim.parameters.table import Entry, ParameterTable, TrialRows
from racesim.parameters.tape import compiled_interpreter
from racesim.trials import GO

KINDS = ("robust", "censored", "paper")
NO_CUT_OFFS = (0.0, inf)
_MOST_REDRAWS = 10_000


class BoundLikelihood:
    """What the likelihoods of races and of switching models share. `trials` are those that are used.

    `right` has each one's right response, and `stops` marks those on which a stop runner starts.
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
    layout: Any

    def pointwise(self, values: Floats) -> Floats:
        raise NotImplementedError

    def held_out(self, values: Floats) -> Floats:
        raise NotImplementedError

    def check_formulas(self, values: Floats) -> None:
        """Refuse values at which a formula leaves its parameter's domain."""
        raise NotImplementedError

    def own_values(self) -> Floats:
        """The values that the model itself gives its free parameters. No estimator reads them."""
        values = self.layout.table.values()[[entry.free for entry in self.layout.table.entries]]
        self.check_formulas(values)
        return values

    def why_impossible(self, values: Floats) -> str:
        try:
            self.check_formulas(values)
        except InputError as error:
            return f"The priors give no values that keep the formulas within bounds. {error}"
        row = int(np.argmin(np.nan_to_num(self.pointwise(values), nan=NEVER)))
        number, rt = np.flatnonzero(self.used)[row] + 1, self.trials.rt[row]
        if np.isnan(rt):
            return f"Trial {number} has no response, which this model cannot produce. Give it a go_failure."
        remedy = 'Use likelihood="robust", or leave it out with min_rt.'
        return f"Trial {number} has an RT of {rt:g} s, which this model and its priors rule out. {remedy}"

    def anticipated(self, values: Floats) -> Floats:
        """The RTs that, at these values, are more probably anticipations than not."""
        names = [entry.name for entry in self.parameters]
        if ANTICIPATION not in names:
            return np.zeros(0)
        without = np.where(np.array(names) == ANTICIPATION, 0.0, values)
        from_race = (
            self.held_out(without) + np.log1p(-values[names.index(ANTICIPATION)]) - self.held_out(values)
        )
        return self.trials.rt[(from_race < np.log(0.5)) & (self.trials.winners > 0)]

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


class RaceLikelihood(BoundLikelihood):
    """A race's `Likelihood`. `prefixes` go before its parameters' names, as in `lay_out`.

    kind: "paper" is Tanis et al.'s, which knows no deadline. "censored" makes a trial without a response
        one whose runners had not finished by the deadline. "robust" adds the parameter `anticipation`:
        the share of trials that are guesses, at a uniform time before the person's median RT.
    cut_offs: responses outside this range of RTs are left out, and the rest is scaled up to match.
    """

    def __init__(
        self,
        race: RaceStructure,
        trials: RaceTrials,
        kind: str = "censored",
        cut_offs: tuple[float, float] = NO_CUT_OFFS,
        prefixes: tuple[str, str] = ("", "go."),
    ) -> None:
        if kind not in KINDS:
            raise unknown_name("likelihood", kind, KINDS)
        if race.only_simulates:
            raise InputError(race.only_simulates)
        self.cut_offs = cut_offs
        self.used = ~((trials.rt < cut_offs[0]) | (trials.rt > cut_offs[1]))
        if not self.used.any():
            raise InputError(f"No trial is left between the RT cut-offs {cut_offs}.")
        self.notes = list(trials.notes)
        if not self.used.all():
            self.notes.append(
                f"{np.count_nonzero(~self.used)} responses outside the RT cut-offs were left out."
            )
        if race.departures:
            self.notes.append(f"The fit leaves out the model's {' and '.join(race.departures)}.")
        self.trials = self._with_deadlines(trials, kind).rows(self.used)

        answered = self.trials.rt[self.trials.winners > 0]
        window = float(np.median(answered)) if len(answered) else 1.0
        self.layout = lay_out(
            race,
            trials.cells,
            trials.responses,
            trials.kinds,
            prefixes,
            guess_window=window if race.anticipates(kind) else None,
        )
        for name in self.layout.kinds.only_simulate:
            raise InputError(
                f"Trials of the kind {name!r} only simulate: the likelihood takes it that a go response "
                "is seen as it is, and that nothing is seen when the stop runner wins."
            )
        table = self.layout.table
        self.parameters = table.free
        self.quantities = self.layout.quantities
        self.fixed = fixed_values(table)

        onset = self.layout.kinds.onsets(self.trials.kind, self.trials.ssd)
        self.stops = onset < inf
        self.right = self.layout.right[self.trials.cell]
        self._rows = TrialRows.of(trials.cell, trials.columns).take(self.used)
        self._stop_rows = self._rows.take(self.stops)
        self._wiring = Wiring(self.layout, self._rows, self.stops)
        tiles, inhibitions = tile_trials(
            self.trials, onset, self._wiring, NO_CUT_OFFS if kind == "paper" else cut_offs
        )
        self.each = tiles.each
        self._packed = [Packed(part) for part in (self._wiring.model, tiles, inhibitions, self._wiring.steps)]
        # A race without inhibitions, or without formulas, never compiles what these need.
        integrator = compiled_integrator().address if len(inhibitions.cell) else 0
        interpreter = compiled_interpreter().address if len(self._wiring.steps.results) else 0
        self._context = np.array(
            [*(own.address for own in self._packed), integrator, interpreter, WHOLE], dtype=np.intp
        )
        self.context = self._context.ctypes.data
        self.function = compiled_log_likelihood().address

    def __call__(self, values: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
        if weights is None:
            return self._run(WHOLE, values)
        if not np.isfinite((outcome := self._run(POINTWISE, values))[0]):
            return outcome
        self.each[:] = weights
        outcome = self._run(WEIGHTED, values)
        self.each[:] = 1
        self._run(WEIGHTED, values)
        return outcome

    def _run(self, stage: int, values: Floats) -> tuple[float, Floats]:
        values = self._as_values(values)
        gradient = np.zeros_like(values)
        self._context[STAGE] = stage
        total = compiled_log_likelihood().ctypes(self.context, values.ctypes.data, gradient.ctypes.data)
        self._context[STAGE] = WHOLE
        self.raise_errors()
        return total, gradient

    def check_formulas(self, values: Floats) -> None:
        self.layout.check(self.layout.table.completed(values), self._rows, self.stops)

    def pointwise(self, values: Floats) -> Floats:
        self._run(POINTWISE, values)
        return np.where(self.each <= NEVER / 2, -np.inf, self.each)

    held_out = pointwise

    def derived(self, values: Floats) -> dict[str, Floats]:
        return self.layout.derived(self.layout.table.completed(values), self._stop_rows)

    def replicate(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """The delays are those observed. A trial beyond the cut-offs is run again."""
        every, seen = self.layout.table.completed(values), self.trials
        shape = len(values), len(seen.rt)
        rt, response = np.empty(shape), np.empty(shape, dtype=np.intp)
        draw, trial = np.indices(shape).reshape(2, -1)
        for _ in range(_MOST_REDRAWS):
            rows = self._rows.take(trial)._replace(draw=draw)
            finishes = self.layout.draw(every, rows, self.stops[trial], rng, correlated=False)
            times, response[draw, trial] = self.layout.kinds.observe(
                seen.kind[trial], seen.ssd[trial], finishes, seen.deadline[trial]
            )
            rt[draw, trial] = times
            outside = (times < self.cut_offs[0]) | (times > self.cut_offs[1])
            if not outside.any():
                return rt, response
            draw, trial = draw[outside], trial[outside]
        raise InputError(f"The fitted model has next to no trials between the RT cut-offs {self.cut_offs}.")

    def uninformed(self) -> list[str]:
        layout = self.layout
        cells, stop_cells = np.unique(self._rows.cell), np.unique(self._stop_rows.cell)
        used = [placed.positions(cells) for placed in layout.go_parts]
        used += [placed.positions(stop_cells) for placed in layout.stop_parts]
        informed = set(np.concatenate(used).tolist())
        names = [own.name for own in self.parameters if layout.table.positions[own.name] not in informed]
        for levels, own_cells in layout.stop_cells:
            positions = layout.stop.positions(own_cells).tolist()
            lacks_trials = bool(layout.stop_columns) and not np.isin(own_cells, stop_cells).any()
            if lacks_trials or any(layout.table.entries[at].name in names for at in positions):
                names += [quantity.name for quantity in self.quantities if quantity.cell == levels]
        return names

    def raise_errors(self) -> None:
        for callback in self._wiring.callbacks:
            if callback.error is not None:
                error, callback.error = callback.error, None
                raise error

    def _with_deadlines(self, trials: RaceTrials, kind: str) -> RaceTrials:
        if kind == "paper":
            return attrs.evolve(trials, deadline=np.full(len(trials.rt), inf))
        deadline, is_unknown, silent = trials.deadline, np.isnan(trials.deadline), trials.winners == 0
        if is_unknown.any():
            has_omissions = (silent & (trials.kind == GO) & is_unknown).any() and not silent.all()
            slowest = np.nanmax(trials.rt) if has_omissions else inf
            deadline = np.where(is_unknown, slowest, deadline)
            if has_omissions:
                self.notes.append("No deadline was given, so the slowest RT stands for it.")
        if (late := trials.rt > deadline).any():
            self.notes.append(f"{np.count_nonzero(late)} responses after the deadline count as none.")
        rt, winners = np.where(late, np.nan, trials.rt), np.where(late, 0, trials.winners)
        return attrs.evolve(trials, deadline=deadline, rt=rt, winners=winners)
