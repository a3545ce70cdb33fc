"""A laid-out race as the tables that the compiled likelihood reads."""

from typing import Any

import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.errors import InputError
from racesim.models.go_sides import Choice, response_shares
from racesim.models.race.layout import RaceLayout
from racesim.models.race.likelihood.callbacks import PythonScorer
from racesim.models.race.likelihood.workspace import (
    ACCURACY,
    FIRST_SHARE,
    GO_FAILURE,
    TRIGGER_FAILURE,
    RaceArrays,
)
from racesim.numerics import WIDTH, aligned_zeros
from racesim.numerics.formulas import MOST_PARAMETERS, address_of, arguments
from racesim.parameters.table import Binding, Placed, TrialRows
from racesim.parameters.tape import Tape
from racesim.runners import Runner


class Wiring:
    """Trials that agree in all their parameters share a *set*, and `set_of` has each trial's.

    Without formulas, the sets are the cells. A response's density in a set is multiplied by
    `shares[response, set]` @ (1, accuracy). `callbacks` are the parts written in Python, which must outlive
    the tables that point to them.
    """

    def __init__(self, layout: RaceLayout, rows: TrialRows, stops: Booleans) -> None:
        self._layout = layout
        self._rows = rows
        self._known = layout.table.known()
        self._tape = Tape(self._known)
        self._scorers: dict[int, PythonScorer] = {}
        self._traced = self._trace_formulas(stops)
        self.set_of = rows.cell
        for positions in self._traced.values():
            self.set_of = np.unique(self.set_of * (positions.max() + 1) + positions, return_inverse=True)[1]
        _, self._firsts, self.set_of = np.unique(self.set_of, return_index=True, return_inverse=True)
        self._right = layout.right[rows.cell[self._firsts]]

        responses, sets = len(layout.responses), len(self._firsts)
        self._parts = np.zeros((responses + 2, 5), dtype=np.intp)
        self._where = np.full((responses + 2, sets, MOST_PARAMETERS), self._tape.constants(0.0))
        self.shares = np.tile([1.0, 0.0], (responses, sets, 1))
        for response in range(responses):
            self._wire_response(response)
        if layout.stop is not None:
            self._wire(responses, layout.stop, {}, is_stop=True)
        self._wire_rates()

        self.callbacks = list(self._scorers.values())
        self.steps = self._tape.finished()
        sources, where = np.unique(self._where, return_inverse=True)
        self.model = RaceArrays(
            parts=self._parts,
            where=where.reshape(self._where.shape),
            racing=np.array([len(layout.go)], dtype=np.intp),
            free=np.flatnonzero([entry.free for entry in layout.table.entries]),
            sources=sources,
            parameters=aligned_zeros(*self._where.shape, WIDTH),
            slopes=aligned_zeros(len(sources), WIDTH),
        )

    def contaminant_likelihoods(self, trial: Integers, time: Floats, winners: Integers) -> Floats:
        """Contaminants by trials: the likelihood of ending so, at such a time, or of no response by then."""
        rows, responses = self._rows.take(trial), len(self._layout.responses)
        right = self._layout.right[rows.cell]
        found = np.zeros((len(self._layout.contaminants), len(trial)))
        for own, placed in zip(found, self._layout.contaminants, strict=True):
            contaminant = placed.at(self._known, rows)
            with np.errstate(all="ignore"):
                for response in range(responses):
                    given = np.full(len(time), response)
                    density = np.exp(contaminant.log_density(time, given, right, responses))
                    own += np.where(winners >> response & 1, density, 0.0)
                np.copyto(
                    own,
                    np.where(time < np.inf, np.exp(contaminant.log_survival(time)), 0.0),
                    where=winners <= 0,
                )
        return found

    def _trace_formulas(self, stops: Booleans) -> dict[Binding, Integers]:
        """Where each trial's value of each formula is. The stop side's are not asked about other trials."""
        found = {}
        for parts, chosen in [(self._layout.go_parts, np.ones_like(stops)), (self._layout.stop_parts, stops)]:
            for binding in (own for placed in parts for own in placed.bindings.values() if own.rule):
                unused = self._tape.constants(binding.declaration.domain.link.inverse(0.0))
                found[binding] = np.full(len(stops), unused)
                found[binding][chosen] = self._tape.positions(binding, self._rows.take(chosen))
        return found

    def _positions(self, binding: Binding) -> Integers:
        if binding.rule:
            return self._traced[binding][self._firsts]
        return binding.positions[""][self._rows.cell[self._firsts]]

    def _wire_response(self, response: int) -> None:
        layout, count = self._layout, len(self._layout.responses)
        if layout.race.has_accumulators:
            return self._wire(response, layout.go[response], {})
        (go,) = layout.go
        if type(go.part) is not Choice:
            return self._wire(response, go, {"response": response, "right": self._right, "responses": count})
        # The runner's own compiled density serves, times the response's share.
        bindings = {name[3:]: own for name, own in go.bindings.items() if name.startswith("rt.")}
        self._wire(response, Placed(go.part.rt, bindings), {})
        self.shares[response] = np.column_stack(response_shares(response, self._right, count))
        self._where[-1, :, ACCURACY] = self._positions(go.bindings["accuracy"])

    def _wire(self, part: int, placed: Placed, given: dict[str, Any], is_stop: bool = False) -> None:
        """`given` has the arguments that a go side gets besides its fields."""
        if isinstance(placed.part, Runner) and (formulas := placed.part.formulas()):
            names, constants = arguments(formulas.density)
            landmarks = address_of(formulas.landmarks) if is_stop and formulas.landmarks else 0
            addresses = [address_of(formulas.density), address_of(formulas.survival), landmarks]
        else:
            if id(placed.part) not in self._scorers:
                self._scorers[id(placed.part)] = PythonScorer(placed, tuple(given))
            scorer = self._scorers[id(placed.part)]
            names, constants, addresses = scorer.names, scorer.constants, scorer.addresses
        self._parts[part] = len(names + constants), len(names), *addresses
        for argument, name in enumerate(names + constants):
            if name in placed.bindings:
                self._where[part, :, argument] = self._positions(placed.bindings[name])
            else:
                value = given[name] if name in given else placed.part.constant(name)
                self._where[part, :, argument] = self._tape.constants(value)

    def _wire_rates(self) -> None:
        layout = self._layout
        if len(layout.contaminants) > MOST_PARAMETERS - FIRST_SHARE:
            raise InputError(f"A fit allows {MOST_PARAMETERS - FIRST_SHARE} contaminants.")
        self._parts[-1, 0] = FIRST_SHARE + len(layout.contaminants)
        for argument, rate in [(TRIGGER_FAILURE, layout.trigger), (GO_FAILURE, layout.failures)]:
            for binding in rate.bindings.values():
                self._where[-1, :, argument] = self._positions(binding)
        for argument, placed in enumerate(layout.contaminants, start=FIRST_SHARE):
            self._where[-1, :, argument] = self._positions(placed.bindings["share"])
            shape = Placed(None, {name: own for name, own in placed.bindings.items() if name != "share"})
            for entry in (layout.table.entries[at] for at in shape.positions(slice(None))):
                if entry.free:
                    raise InputError(
                        f"Of a contaminant, a fit estimates only the share. Make {entry.name} fixed."
                    )
