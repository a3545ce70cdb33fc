"""A race's likelihood, bound to one person's trials."""

from collections.abc import Mapping
from math import inf

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError, unknown_name
from racesim.models.race.contaminants import robust_contaminants
from racesim.models.race.departures import FOLLOWS_STOP
from racesim.models.race.kinds import Finishes
from racesim.models.race.layout import lay_out
from racesim.models.race.likelihood.algebra import (
    POINTWISE,
    STAGE,
    WEIGHTED,
    WHOLE,
    compiled_integrator,
    compiled_log_likelihood,
)
from racesim.models.race.likelihood.base import NO_CUT_OFFS, BoundLikelihood, Drawer, fixed_values
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.likelihood.tiling import tile_trials
from racesim.models.race.likelihood.wiring import Wiring
from racesim.models.race.structure import RaceStructure
from racesim.numerics.memory import Packed
from racesim.numerics.scaled import NEVER
from racesim.parameters.table import TrialRows
from racesim.parameters.tape import compiled_interpreter
from racesim.trials import GO

KINDS = ("robust", "censored", "paper")


class RaceLikelihood(BoundLikelihood):
    """A race's `Likelihood`. `prefixes` go before its parameters' names, as in `lay_out`.

    kind: "paper" is Tanis et al.'s, which knows no deadline. "censored" makes a trial without a response
        one whose runners had not finished by the deadline. "robust" adds the shares of two contaminants:
        `anticipation`, for guesses before the person's median RT, and `lapse`, for ones long after it.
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
        if race.correlation:
            self.notes.append("The fit leaves out the model's correlation.")
        self.trials = self._with_deadlines(trials, kind).rows(self.used)

        answered = self.trials.rt[self.trials.winners > 0]
        robust = (
            robust_contaminants(answered, float(self.trials.deadline.max())) if kind == "robust" else None
        )
        layout = lay_out(race, trials.cells, trials.responses, trials.kinds, prefixes, robust)
        self.layout = layout.moving(with_slowing=True)
        self.kinds = layout.kinds
        self.follows_ssd = "ssd" in race.columns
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
        history = trials.history() if race.slowing else {}
        if "after_stop" in layout.slowing.bindings and (gaps := trials.gaps):
            self.notes.append(
                f"By their numbers, {gaps} trials follow one that is not in the data, so they do not tell "
                "of post-stop slowing. To compare conditions, let it vary by them and fit all trials."
            )
        self._rows = TrialRows.of(trials.cell, {**trials.columns, **history}).take(self.used)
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

    def drawer(
        self, values: Floats, rng: np.random.Generator, columns: Mapping[str, Floats] | None = None
    ) -> Drawer:
        """`columns` take the place of the data's, with a row for each row of values."""
        every = self.layout.table.completed(values)
        known = {**self._rows.columns, **(columns or {})}
        if self.follows_ssd:
            known["ssd"] = np.tile(known["ssd"], (len(values), 1))

        def draw(row: Integers, trial: Integers, ssd: Floats) -> Finishes:
            if self.follows_ssd:
                known["ssd"][:, self.used] = ssd
            rows = self._rows.take(trial)._replace(draw=row, columns=known)
            return self.layout.draw(every, rows, self.stops[trial], rng, self.follows_ssd, correlated=False)

        return draw

    def uninformed(self) -> list[str]:
        layout = self.layout
        cells, stop_cells = np.unique(self._rows.cell), np.unique(self._stop_rows.cell)
        used = [placed.positions(cells) for placed in layout.go_parts]
        used += [placed.positions(stop_cells) for placed in layout.stop_parts]
        informed = set(np.concatenate(used).tolist())
        if after_stop := layout.slowing.bindings.get("after_stop"):
            at, follows = after_stop.positions[""], self._rows.columns[FOLLOWS_STOP][self.used] == 1
            informed -= set(at.tolist()) - set(at[self._rows.cell[follows]].tolist())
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
