"""What a switching model consists of, apart from any design or data: its states, and a chain between them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.design.design import RESERVED
from racesim.design.factors import in_order
from racesim.errors import InputError, unknown_name
from racesim.models.go_sides import is_go_side
from racesim.models.race.contaminants import ROBUST_SHARES
from racesim.models.race.model import Race
from racesim.models.race.structure import families_of
from racesim.models.switching.shares import Shares
from racesim.models.switching.smoothers import Smoothing, markov_smoothing
from racesim.numerics.forward_backward import MOST_STATES
from racesim.parameters import POSITIVE, Domain, model
from racesim.parameters.domains import Declaration
from racesim.parameters.fields import check_value
from racesim.parameters.paths import Routes, settings_of
from racesim.parameters.table import (
    check_coefficients,
    columns_of,
    factors_of,
)
from racesim.parameters.values import By, Fixed, fixed, label

Declared = list[tuple[str, Declaration, Any]]
_LARGEST_ITEM_EFFECT = 5.0


@model
class SwitchingStructure(Routes):
    """A subclass declares its chain's parameters, and says what follows from them."""

    states: Mapping[str, Any]
    time_scale: float = 1.0
    item_effects: Any = attrs.field(default=None, eq=False, repr=lambda effects: f"<{len(effects)} items>")

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.states, Mapping) or not self.states:
            raise InputError(
                f'states maps names to models, as in {{"fast": Choice(...)}}; got {self.states!r}.'
            )
        if len(self.states) > MOST_STATES:
            raise InputError(f"There can be {MOST_STATES} states at most; got {len(self.states)}.")
        for name, state in self.states.items():
            if not (isinstance(state, Race) or is_go_side(state)):
                raise InputError(f"State {name!r} must be a Choice, a DDM or a Race; got {state!r}.")
        for name, (race, _) in zip(self.states, self.races, strict=True):
            if race.departures:
                raise InputError(f"State {name!r} cannot have {race.departures[0]}.")
        POSITIVE.check("time_scale", self.time_scale)
        check_coefficients(self.declared, {*settings_of(self), *ROBUST_SHARES})

    # What a subclass says.

    @cached_property
    def chain_declared(self) -> Declared:
        """The chain's parameters: each one's name, declaration and value."""
        return [own for shares in self.all_shares for own in shares.declared]

    @property
    def all_shares(self) -> list[Shares]:
        return []

    @cached_property
    def chain_columns(self) -> list[str]:
        """The columns of the trials that the chain reads."""
        return columns_of(self.chain_declared)

    def chain_numbers(
        self, values: Mapping[str, Any], columns: Mapping[str, Any], as_array: Callable[[Any], Any]
    ) -> Any:
        """What `walk` and the smoother go by, from the chain's parameters on each trial or on all alike.

        Values may be traced. `as_array` turns a result into floats, or into its positions on the tape.
        """
        return as_array(np.ones((1, len(self.states), len(self.states))))

    def check_fittable(self) -> None:
        """Raise `InputError` if the chain keeps a state from every fit."""

    def walk(self, numbers: Floats, trials: int, rng: np.random.Generator) -> Integers:
        """Each trial's position among the states."""
        raise NotImplementedError

    def known_path(self, data: pd.DataFrame) -> Integers | None:
        """Each trial's state, if the model settles it."""
        return None

    def smoothing(self, numbers: Any, trials: int) -> Smoothing:
        return markov_smoothing(len(numbers), trials, len(self.states))

    def swapped(self, values: Mapping[str, Any], order: Sequence[int]) -> dict[str, Any]:
        """The chain's parameters that belong to no one state, when state k becomes what `order[k]` was."""
        by_prefix = {shares.prefix: shares.probabilities(values) for shares in self.all_shares}
        rows = {
            f"transitions.{self.names[k]}": f"transitions.{self.names[old]}" for k, old in enumerate(order)
        }
        found: dict[str, Any] = {}
        for shares in self.all_shares:
            probabilities = by_prefix[rows.get(shares.prefix, shares.prefix)]
            found |= shares.sticks([probabilities[old] for old in order])
        return found

    # What follows.

    @cached_property
    def names(self) -> list[str]:
        return [label(name) for name in self.states]

    @cached_property
    def races(self) -> list[tuple[Race, tuple[str, str]]]:
        """Each state as a race, with the prefixes of its parameters' names."""
        return [
            (state, (f"states.{name}.", f"states.{name}.go."))
            if isinstance(state, Race)
            else (_as_race(state), (f"states.{name}.",) * 2)
            for name, state in self.states.items()
        ]

    @cached_property
    def declared(self) -> Declared:
        """Every parameter that is given: its path, its declaration and what it holds."""
        found = [
            (go_prefix + name[3:] if name.startswith("go.") else prefix + name, declaration, given)
            for race, (prefix, go_prefix) in self.races
            for name, declaration, given in race.declared
        ]
        return found + self.chain_declared

    @property
    def factors(self) -> list[str]:
        """What a design needs for the states and the chain, besides the columns that every design has."""
        columns = [name for name in self.chain_columns if name not in RESERVED]
        return list(dict.fromkeys([*factors_of(self.declared), *columns]))

    @cached_property
    def only_simulates(self) -> str:
        """Why the model has no likelihood, if one of its states has none."""
        return next((race.only_simulates for race, _ in self.races if race.only_simulates), "")

    def free_families(self, likelihood: str = "censored") -> dict[str, tuple[str, ...]]:
        """The parameters that an estimator would estimate, without their cells, and the factors of each."""
        shares = [name for race, _ in self.races for name in race.robust_shares(likelihood)]
        return families_of(self.declared, shares)

    def cell_factors(self, available: Sequence[str], where: str) -> list[str]:
        """The factors, among the available ones, that the cells of a state or of the chain are made of."""
        needed = {name for race, _ in self.races for name in race.cell_factors(available, where)}
        return [name for name in available if name in needed or name in self.chain_factors(available, where)]

    def chain_factors(self, available: Sequence[str], where: str) -> list[str]:
        needed = factors_of(self.chain_declared)
        for name in set(needed) - set(available):
            raise unknown_name("factor", name, available, where)
        return [name for name in available if name in needed]

    def stretches(self, items: Sequence[Any] | None, codes: Integers | None) -> Floats | float:
        """By how much each trial's times are stretched, given the levels of `item` and each trial's."""
        if self.item_effects is None:
            return self.time_scale
        if items is None:
            raise InputError('item_effects needs a design with the factor "item".')
        effects = in_order(self.item_effects, items, "item_effects")
        for effect in effects:
            Domain(-_LARGEST_ITEM_EFFECT, _LARGEST_ITEM_EFFECT).check(
                "Each item effect, a log factor,", effect
            )
        return self.time_scale * np.exp(effects)[codes]

    def routed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """A parameter of the chain is set by its name, however the field that holds it was written."""
        routed = dict(changes)
        for shares in self.all_shares:
            if (new := shares.changed(changes)) is not None:
                routed = {
                    path: own for path, own in routed.items() if not path.startswith(f"{shares.prefix}.")
                }
                routed[shares.prefix] = new
        for path, value in list(routed.items()):
            field, _, rest = path.partition(".")
            held = settings_of(self).get(field) if field in ("stay", "dwell", "transitions") else None
            is_by_state = rest.partition(".")[0].partition("[")[0] in self.names
            if is_by_state and value is not None and held is not None and not isinstance(held, Mapping):
                routed.setdefault(field, dict(zip(self.states, self._each(field, held), strict=True)))
        return routed

    def by_state(self, field: str, declaration: Declaration) -> Declared:
        """A field that has one value for all states, or one for each."""
        given = settings_of(self)[field]
        found = {field: given}
        if np.iterable(given.value if isinstance(given, Fixed) else given):
            found = {
                f"{field}.{name}": own for name, own in zip(self.names, self._each(field, given), strict=True)
            }
        for value in found.values():
            check_value(f"{type(self).__name__}'s {field}", declaration, value)
        return [(name, declaration, value) for name, value in found.items()]

    def rows_of_transitions(self, given: Any, fixed_stays: bool = False) -> list[Shares]:
        found = []
        for at, (name, row) in enumerate(zip(self.names, self._each("transitions", given), strict=True)):
            if fixed_stays:
                row = [
                    fixed(own) if to == at else own for to, own in enumerate(self._each("transitions", row))
                ]
            found.append(Shares(f"transitions.{name}", row, self.names, name))
        return found

    def _each(self, field: str, given: Any) -> list[Any]:
        if isinstance(given, Fixed) and np.iterable(given.value):
            return [Fixed(own) for own in self._each(field, given.value)]
        is_one = isinstance(given, By | Fixed) or not np.iterable(given)
        return [given] * len(self.states) if is_one else in_order(given, list(self.states), field)


def _as_race(go: Any) -> Race:
    """Kept with the go side, so that people who share a state share what is worked out about it."""
    if "_as_race" not in vars(go):
        vars(go)["_as_race"] = Race(go=go)
    return vars(go)["_as_race"]
