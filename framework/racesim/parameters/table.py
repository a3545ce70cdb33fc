"""A model's parameters laid out over the cells of a design: one name and one position for each."""

from collections.abc import Mapping, Sequence
from math import nan
from numbers import Real
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError, unknown_name
from racesim.parameters.fields import Declaration, given_parameters, named_values
from racesim.parameters.linear import Linear
from racesim.parameters.values import By, Cell, Fixed, cell_name, label, unfixed


@attrs.frozen
class Entry:
    """One number of a model. `value` is NaN where the model gives none."""

    name: str
    family: str
    cell: Cell
    declaration: Declaration
    value: float
    free: bool


@attrs.frozen
class Varying:
    """An entry that follows from others: a `linear` parameter at some values of its predictors."""

    position: int
    rule: Linear
    intercept: int
    slopes: tuple[int, ...]
    predictors: tuple[float, ...]


@attrs.define
class ParameterTable:
    """Collects the entries of a model's parts, each the first time that a cell uses it."""

    entries: list[Entry] = attrs.field(factory=list)
    positions: dict[str, int] = attrs.field(factory=dict)
    varying: list[Varying] = attrs.field(factory=list)
    _tied: dict[str, By] = attrs.field(factory=dict)

    def add(self, prefix: str, part: object, cells: Sequence[Cell]) -> dict[str, Integers]:
        """Enter a part's parameters. For each field, returns its entry's position in each cell."""
        found = {}
        for field, declaration, given in named_values(part):
            family = prefix + field
            declaration = _in_units_of_noise(declaration, part)
            if isinstance(tied := unfixed(given), By):
                self._tied[family] = tied
                where = [self._add_cell(family, declaration, given, cell) for cell in cells]
            else:
                where = [self._enter(family, family, {}, declaration, given)] * len(cells)
            found[field] = np.array(where, dtype=np.intp)
        for field, rule in linear_fields(part).items():
            found[field] = found[f"{field}.intercept"]
            if cells[0].keys() >= set(rule.columns):
                slopes = np.column_stack([found[f"{field}.slopes.{name}"] for name in rule.slopes])
                found[field] = self._add_varying(rule, found[field], slopes, cells)
        return found

    def completed(self, values: Floats) -> Floats:
        """Fill in the entries that follow from others, in place. They are on the first axis."""
        for each in self.varying:
            shift = sum(values[at] * x for at, x in zip(each.slopes, each.predictors, strict=True))
            values[each.position] = each.rule.value(values[each.intercept], shift)
        return values

    def add_constant(self, name: str, value: float, declaration: Declaration) -> int:
        """Enter a number that no field holds, and return its position."""
        return self._enter(name, name, {}, declaration, Fixed(value))

    def values(self) -> Floats:
        """Every entry's value, or an error that names the first to have none."""
        for entry in self.entries:
            if np.isnan(entry.value):
                raise InputError(f"{entry.name} has no value. Give it one in by(..., values=...).")
        return self.completed(np.array([entry.value for entry in self.entries]))

    def check_changed_cells(self) -> None:
        """Refuse a change to a cell that does not exist, which would otherwise do nothing."""
        for family, tied in self._tied.items():
            for changed, _ in tied.changes:
                entries = [entry for entry in self.entries if entry.family == family]
                if not any(_has_levels(entry.cell, changed) for entry in entries):
                    raise unknown_name("cell", cell_name(family, changed), [entry.name for entry in entries])

    def _add_varying(self, rule: Linear, intercepts: Any, slopes: Any, cells: Sequence[Cell]) -> Integers:
        columns = {name: [cell[name] for cell in cells] for name in rule.columns}
        predictors, where = np.column_stack(list(rule.predictors(columns).values())), []
        for intercept, own, at in zip(intercepts.tolist(), slopes.tolist(), predictors.tolist(), strict=True):
            base, count = self.entries[intercept], len(self.entries)
            constant = attrs.evolve(base.declaration, constant=True)
            where.append(self.add_constant(f"{base.name} with slopes {own} at {at}", 0.0, constant))
            if where[-1] == count:
                self.varying.append(Varying(count, rule, intercept, tuple(own), tuple(at)))
        return np.array(where, dtype=np.intp)

    def _add_cell(self, family: str, declaration: Declaration, given: Any, cell: Cell) -> int:
        tied = unfixed(given)
        for factor in tied.factors:
            if factor not in cell:
                raise unknown_name("factor", factor, cell, f"by(...) of {family}")
        own_cell = {factor: cell[factor] for factor in tied.factors}
        name = cell_name(family, own_cell)
        if name in self.positions:
            return self.positions[name]
        value = tied.at(cell)
        if value is not None:
            declaration.domain.check(name, unfixed(value))
        if isinstance(given, Fixed):
            value = Fixed(unfixed(value))
        return self._enter(name, family, own_cell, declaration, value)

    def _enter(self, name: str, family: str, cell: Cell, declaration: Declaration, given: Any) -> int:
        if name not in self.positions:
            free = not (declaration.constant or isinstance(given, Fixed))
            value = nan if unfixed(given) is None else float(unfixed(given))
            self.positions[name] = len(self.entries)
            self.entries.append(Entry(name, family, cell, declaration, value, free))
        return self.positions[name]


def factors_of(part: object) -> list[str]:
    """The factors that a part's own parameters vary by."""
    tied = [value for _, _, given in named_values(part) if isinstance(value := unfixed(given), By)]
    return list(dict.fromkeys(factor for value in tied for factor in value.factors))


def linear_fields(part: object) -> dict[str, Linear]:
    """A part's parameters that depend on columns of the trials."""
    return {name: value for name, _, value in given_parameters(part) if isinstance(value, Linear)}


def is_uniform(part: object) -> bool:
    """Whether each of a part's parameters is one number."""
    return not factors_of(part) and not linear_fields(part)


def _in_units_of_noise(declaration: Declaration, part: Any) -> Declaration:
    """A typical range of evidence is stated for a noise of 1."""
    noise = unfixed(getattr(part, "noise", 1.0))
    if not declaration.is_evidence or declaration.typical is None or not isinstance(noise, Real):
        return declaration
    low, high = declaration.typical
    return attrs.evolve(declaration, typical=(low * float(noise), high * float(noise)))


def _has_levels(cell: Cell, levels: Mapping[str, str]) -> bool:
    return all(label(cell[factor]) == level for factor, level in levels.items())
