"""A race's likelihood, bound to one person's trials."""

from math import inf
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.errors import InputError, unknown_name
from racesim.models.race.layout import Layout, lay_out
from racesim.models.race.likelihood.algebra import compiled_integrator, compiled_log_likelihood
from racesim.models.race.likelihood.observations import Observations, observe
from racesim.models.race.likelihood.parts import tabulate
from racesim.models.race.likelihood.tiling import tile_trials
from racesim.numerics.memory import Packed
from racesim.numerics.scaled import NEVER
from racesim.parameters import PROBABILITY, Value, model, parameter

if TYPE_CHECKING:
    from racesim.models.race.model import Race

KINDS = ("robust", "censored", "paper")
NO_CUT_OFFS = (0.0, inf)


@model
class _Anticipations:
    anticipation: Value = parameter(PROBABILITY, default=0.0, typical=(0.00002, 0.1))


class Likelihood:
    """The log-likelihood of some trials as a function of the values in `layout.table`.

    kind: "paper" is Tanis et al.'s, which knows no deadline. "censored" makes a trial without a response
        one whose runners had not finished by the deadline. "robust" adds the parameter `anticipation`:
        the share of trials that are guesses, at a uniform time before the person's median RT.
    cut_offs: responses outside this range of RTs are left out, and the rest is scaled up to match.

    Compiled code calls the C function at `function` on `(context, values, gradient)`.
    One object serves one thread.
    """

    def __init__(
        self,
        layout: Layout,
        trials: Observations,
        kind: str = "censored",
        cut_offs: tuple[float, float] = NO_CUT_OFFS,
    ) -> None:
        if kind not in KINDS:
            raise unknown_name("likelihood", kind, KINDS)
        if kind == "robust":
            layout = attrs.evolve(
                layout, rates={**layout.rates, **layout.table.add("", _Anticipations(), layout.cells)}
            )
        self.layout = layout
        self.used = ~((trials.rt < cut_offs[0]) | (trials.rt > cut_offs[1]))
        if not self.used.any():
            raise InputError(f"No trial is left between the RT cut-offs {cut_offs}.")
        self.notes = list(trials.notes)
        if not self.used.all():
            self.notes.append(
                f"{np.count_nonzero(~self.used)} responses outside the RT cut-offs were left out."
            )
        self.trials = self._with_deadlines(trials, kind).rows(self.used)
        answered = self.trials.rt[self.trials.winners > 0]
        self.guess_window = float(np.median(answered)) if len(answered) else 1.0

        self._parts = tabulate(layout)
        self._tiling = tile_trials(
            self.trials,
            self._parts,
            NO_CUT_OFFS if kind == "paper" else cut_offs,
            self.guess_window,
        )
        self._packed = [self._parts.packed, Packed(self._tiling.tiles), Packed(self._tiling.inhibitions)]
        integrator = compiled_integrator().address if len(self._tiling.inhibitions.cell) else 0
        self._context = np.array([*(packed.address for packed in self._packed), integrator], dtype=np.intp)
        self.context, self.function = self._context.ctypes.data, compiled_log_likelihood().address

    @classmethod
    def of(cls, race: "Race", data: pd.DataFrame, **options: Any) -> "Likelihood":
        trials = observe(race, data)
        return cls(lay_out(race, trials.cells, trials.responses), trials, **options)

    def __call__(self, values: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and its gradient with respect to all that is no constant."""
        values = np.array(values, dtype=float)
        if values.shape != (len(self.layout.table.entries),):
            raise ValueError(f"Expected {len(self.layout.table.entries)} values, not shape {values.shape}.")
        gradient = np.empty_like(values)
        total = compiled_log_likelihood().ctypes(self.context, values.ctypes.data, gradient.ctypes.data)
        self.raise_errors()
        return total, gradient

    def pointwise(self, values: Floats) -> Floats:
        """The log-likelihood of each trial in `used`."""
        self(values)
        logs, kept = self._tiling.tiles.logs.ravel(), self._tiling.tiles.kept
        each = logs[self._tiling.lanes]
        if len(kept):
            early, late, last = logs[kept].T
            each -= (early + np.log1p(np.exp(last - early) - np.exp(late - early)))[self._tiling.kept_rows]
        return np.where(each <= NEVER / 2, -np.inf, each)

    def raise_errors(self) -> None:
        """Raise what a runner written in Python raised while compiled code was calling it."""
        for callback in self._parts.callbacks:
            if callback.error is not None:
                error, callback.error = callback.error, None
                raise error

    def _with_deadlines(self, trials: Observations, kind: str) -> Observations:
        if kind == "paper":
            return attrs.evolve(trials, deadline=np.full(len(trials.rt), inf))
        deadline, is_unknown, silent = trials.deadline, np.isnan(trials.deadline), trials.winners == 0
        if is_unknown.any():
            has_omissions = (silent & (trials.ssd == inf) & is_unknown).any() and not silent.all()
            slowest = np.nanmax(trials.rt) if has_omissions else inf
            deadline = np.where(is_unknown, slowest, deadline)
            if has_omissions:
                self.notes.append("No deadline was given, so the slowest RT stands for it.")
        if (late := trials.rt > deadline).any():
            self.notes.append(f"{np.count_nonzero(late)} responses after the deadline count as none.")
        rt, winners = np.where(late, np.nan, trials.rt), np.where(late, 0, trials.winners)
        return attrs.evolve(trials, deadline=deadline, rt=rt, winners=winners)
