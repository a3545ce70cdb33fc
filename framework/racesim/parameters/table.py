"""From a model's named numbers to each trial's parameter values.

A *cell* is a combination of factors' levels. `by` gives each cell its own entry in the table, and a formula
makes a parameter of some entries and the trial's columns.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isnan, nan
from numbers import Real
from typing import Any, NamedTuple

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError, unknown_name
from racesim.parameters.domains import SECONDS, Declaration, Domain
from racesim.parameters.fields import nested_parameters, with_values
from racesim.parameters.formulas import Coefficient, Rule
from racesim.parameters.values import By, Cell, Fixed, cell_name, label, unfixed

# What tells a race's go runners apart: their response, and whether it is the right one.
ACCUMULATOR_FACTORS = ("accumulator", "match")
_TOO_LONG = 20.0
Parameters = Iterable[tuple[str, Declaration, Any]]


class Entry(NamedTuple):
    """One named number of a model. `value` is NaN where the model gives none.

    `family` is the name without the cell. `owner` is the path of the part that has the number, and `stopping`
    says whether that part is on the stop side.
    """

    name: str
    family: str
    cell: Cell
    declaration: Declaration
    value: float
    free: bool
    owner: str = ""
    stopping: bool = False

    def refuse_milliseconds(self, value: float) -> None:
        """Refuse a time for this parameter that can only have been meant in milliseconds."""
        if self.declaration.unit == SECONDS and value >= _TOO_LONG:
            raise InputError(f"{value:g} for {self.name} looks like milliseconds. Times are in seconds.")


class TrialRows(NamedTuple):
    """Some of a session's trials, as parameters see them.

    `cell` has the cell of each of these, and `index` its place in the session. A formula always sees the
    whole session's `columns`, so that `trial / trial.max()` means one thing. Where values come in several
    sets, `draw` may give each trial its own.
    """

    cell: Any
    index: Any
    session_cell: Integers
    columns: Mapping[str, Any]
    draw: Integers | None = None

    @classmethod
    def of(cls, cell: Integers, columns: Mapping[str, Any] | None = None) -> "TrialRows":
        return cls(cell, np.arange(len(cell)), cell, columns or {})

    def take(self, chosen: Any) -> "TrialRows":
        draw = None if self.draw is None else self.draw[chosen]
        return TrialRows(self.cell[chosen], self.index[chosen], self.session_cell, self.columns, draw)

    def pick(self, values: Floats, positions: Any) -> Any:
        return values.take(positions, axis=-1) if self.draw is None else values[self.draw, positions]


@attrs.define(eq=False)
class Binding:
    """Where a parameter comes from: the position in each cell of its one entry, or of its rule's entries.

    A `constant` one has the same entry in all cells.
    """

    name: str
    declaration: Declaration
    rule: Rule | None
    positions: Mapping[str, Integers]
    cells: Sequence[Cell]
    constant: bool

    def columns(self, rows: TrialRows) -> dict[str, Any]:
        """The session's columns that the rule reads."""
        return {
            name: np.array([cell[name] for cell in self.cells])[rows.session_cell]
            if name in ACCUMULATOR_FACTORS
            else rows.columns[name]
            for name in (self.rule.columns if self.rule else ())
        }

    def on(self, values: Floats, rows: TrialRows) -> Any:
        """Each trial's value on the last axis, or one for all, where `values` has the table's entries."""
        if self.constant and values.ndim == 1:
            return values[self.positions[""][0]]
        if self.rule is None:
            return rows.pick(values, self.positions[""].take(rows.cell))
        coefficients = {
            key: values.take(own.take(rows.session_cell), axis=-1) for key, own in self.positions.items()
        }
        shape = (*values.shape[:-1], len(rows.session_cell))
        return rows.pick(
            np.broadcast_to(np.asarray(self.evaluate(coefficients, self.columns(rows)), float), shape),
            rows.index,
        )

    def evaluate(self, coefficients: Mapping[str, Any], columns: Mapping[str, Any]) -> Any:
        assert self.rule is not None
        try:
            with np.errstate(all="ignore"):
                return self.rule.value(coefficients, columns, self.declaration.domain)
        except InputError as error:
            raise InputError(f"In the formula of {self.name}: {error}") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"The formula of {self.name} raised {type(error).__name__}: {str(error).rstrip('.')}. It "
                "gets arrays, so write it with NumPy's functions, and with np.where in place of `if`."
            ) from error

    def check(self, values: Floats, rows: TrialRows) -> None:
        """Refuse a formula that leaves the parameter's domain on one of these trials."""
        found, domain = self.on(values, rows), self.declaration.domain
        if not (inside := domain.holds(found)).all():
            row = int(np.argmin(inside))
            columns = {name: column[rows.index[row]] for name, column in self.columns(rows).items()}
            place = " and ".join(f"{name} is {label(level)}" for name, level in columns.items())
            advice = "ssd is infinite on go trials" if columns.get("ssd") == np.inf else 'Try link="auto"'
            raise InputError(
                f"On every trial, {self.name} must be {domain}. It is {found[row]:g}"
                f"{f' where {place}' if place else ''}. {advice}."
            )


@attrs.define(eq=False)
class Placed:
    """A part of a model, with the binding of each of its parameters."""

    part: Any
    bindings: Mapping[str, Binding]
    # A part that is alike on all trials is kept, with the values that it was made of.
    _last: tuple[Floats | None, Any] = attrs.field(default=(None, None), init=False)

    def values_on(self, values: Floats, rows: TrialRows, tentative: bool = False) -> dict[str, Any]:
        """Each parameter's value on each trial.

        Trials that are `tentative` may yet be drawn again, so a value outside its domain is replaced.
        """
        found = {name: binding.on(values, rows) for name, binding in self.bindings.items()}
        for name, binding in self.bindings.items():
            if tentative and binding.rule:
                found[name] = _within(binding.declaration.domain, found[name])
        return found

    def at(self, values: Floats, rows: TrialRows, tentative: bool = False) -> Any:
        """The part with those values in its fields."""
        if self._last[0] is values:
            return self._last[1]
        part = with_values(self.part, self.values_on(values, rows, tentative))
        if values.ndim == 1 and all(binding.constant for binding in self.bindings.values()):
            self._last = values, part
        return part

    def check(self, values: Floats, rows: TrialRows) -> None:
        for binding in self.bindings.values():
            if binding.rule is not None:
                binding.check(values, rows)

    def positions(self, cells: Any) -> Integers:
        """The entries on which trials of these cells depend."""
        every = [own[cells] for binding in self.bindings.values() for own in binding.positions.values()]
        return np.concatenate([np.zeros(0, dtype=np.intp), *map(np.ravel, every)])


def _within(domain: Domain, values: Floats) -> Floats:
    return np.where(domain.holds(values), values, domain.link.inverse(0.0))


@attrs.define
class ParameterTable:
    """Collects the entries of a model's parts, each the first time that a cell uses it."""

    entries: list[Entry] = attrs.field(factory=list)
    positions: dict[str, int] = attrs.field(factory=dict)
    _tied: dict[str, By] = attrs.field(factory=dict)

    def place(
        self,
        prefix: str,
        part: Any,
        cells: Sequence[Cell],
        parameters: Parameters | None = None,
        stopping: bool = False,
    ) -> Placed:
        """Enter a part's parameters, or else those that are given, with `prefix` before their names."""
        bindings: dict[str, Binding] = {}
        for field, declaration, given in nested_parameters(part) if parameters is None else parameters:
            name, declaration = prefix + field, _in_units_of_noise(declaration, part)
            owner, rule = name.rpartition(".")[0], given if isinstance(given, Rule) else None
            positions = {}
            for coefficient in coefficients_of(name, declaration, given):
                positions[coefficient.key] = self._enter(coefficient, cells, owner, stopping)
            constant = rule is None and not isinstance(unfixed(given), By)
            bindings[field] = Binding(name, declaration, rule, positions, cells, constant)
        return Placed(part, bindings)

    @property
    def free(self) -> list[Entry]:
        """The entries that an estimator estimates."""
        return [entry for entry in self.entries if entry.free]

    @property
    def named(self) -> list[Entry]:
        """The entries that count as parameters, fixed or free."""
        return [entry for entry in self.entries if not entry.declaration.constant]

    def values(self) -> Floats:
        """Every entry's value, or an error that names the first to have none."""
        for entry in self.entries:
            if isnan(entry.value):
                raise InputError(f"{entry.name} has no value. Give it one in by(..., values=...).")
        return np.array([entry.value for entry in self.entries])

    def known(self) -> Floats:
        """Every entry's value as a fit may see it: 0 for the free ones."""
        return np.array([0.0 if entry.free else entry.value for entry in self.entries])

    def completed(self, free: Floats) -> Floats:
        """All the entries, given the free ones. Both are on the last axis."""
        every = np.empty((*free.shape[:-1], len(self.entries)))
        every[...] = [entry.value for entry in self.entries]
        every[..., [entry.free for entry in self.entries]] = free
        return every

    def check_changed_cells(self) -> None:
        """Refuse a change to a cell that does not exist, which would otherwise do nothing."""
        for family, tied in self._tied.items():
            for changed, _ in tied.changes:
                entries = [entry for entry in self.entries if entry.family == family]
                if not any(_has_levels(entry.cell, changed) for entry in entries):
                    raise unknown_name("cell", cell_name(family, changed), [entry.name for entry in entries])

    def _enter(self, coefficient: Coefficient, cells: Sequence[Cell], owner: str, stopping: bool) -> Integers:
        """The coefficient's position in each cell."""
        _, family, declaration, given = coefficient
        tied = unfixed(given)
        if not isinstance(tied, By):
            return np.array([self._position(family, coefficient, {}, given, owner, stopping)] * len(cells))
        self._tied[family] = tied
        found = []
        for factor in tied.factors:
            if factor not in cells[0]:
                raise unknown_name("factor", factor, cells[0], f"by(...) of {family}")
        for cell in cells:
            levels = {factor: cell[factor] for factor in tied.factors}
            name = cell_name(family, levels)
            if name not in self.positions:
                value = tied.at(cell)
                if value is not None:
                    declaration.domain.check(name, unfixed(value))
                if isinstance(given, Fixed):
                    value = Fixed(unfixed(value))
                self._position(name, coefficient, levels, value, owner, stopping)
            found.append(self.positions[name])
        return np.array(found, dtype=np.intp)

    def _position(
        self, name: str, coefficient: Coefficient, cell: Cell, given: Any, owner: str, stopping: bool
    ) -> int:
        if name not in self.positions:
            declaration = coefficient.declaration
            free = not (declaration.constant or isinstance(given, Fixed))
            value = nan if unfixed(given) is None else float(unfixed(given))
            self.positions[name] = len(self.entries)
            self.entries.append(
                Entry(name, coefficient.name, cell, declaration, value, free, owner, stopping)
            )
        return self.positions[name]


def coefficients_of(family: str, declaration: Declaration, given: Any) -> Iterator[Coefficient]:
    """The named numbers behind a parameter. Without a formula, it is its own one coefficient."""
    if isinstance(given, Rule):
        yield from given.coefficients_of(family, declaration)
    else:
        yield Coefficient("", family, declaration, given)


def check_coefficients(parameters: Parameters, taken: Iterable[str]) -> None:
    """Refuse a formula's coefficient that has one of the names that are taken, or two values."""
    seen: dict[str, tuple[str, Any]] = {}
    for family, declaration, given in parameters:
        for key, name, _, value in coefficients_of(family, declaration, given):
            if key == name and name in taken:
                raise InputError(f"A coefficient of {family} cannot be called {name!r}: that name is taken.")
            first, earlier = seen.setdefault(name, (family, value))
            if earlier != value:
                raise InputError(
                    f"The coefficient {name!r} is {earlier!r} in {first} and {value!r} in {family}. Formulas "
                    "share a coefficient by its name: give it one value, or use two names."
                )


def factors_of(part: object) -> list[str]:
    """The factors that a part's parameters, or those in a list, vary by."""
    found: list[str] = []
    for name, declaration, given in part if isinstance(part, list) else nested_parameters(part):
        for coefficient in coefficients_of(name, declaration, given):
            if isinstance(tied := unfixed(coefficient.given), By):
                found += tied.factors
        if isinstance(given, Rule):
            found += [column for column in given.columns if column in ACCUMULATOR_FACTORS]
    return list(dict.fromkeys(found))


def columns_of(parameters: Parameters) -> list[str]:
    """The columns of the trials that some parameters' formulas read."""
    found = [column for _, _, given in parameters if isinstance(given, Rule) for column in given.columns]
    return [column for column in dict.fromkeys(found) if column not in ACCUMULATOR_FACTORS]


def is_uniform(part: object) -> bool:
    """Whether each of a part's parameters is one number."""
    return not any(isinstance(unfixed(given), By | Rule) for _, _, given in nested_parameters(part))


def _in_units_of_noise(declaration: Declaration, part: Any) -> Declaration:
    """A typical range of evidence is stated for a noise of 1."""
    if not declaration.is_evidence or declaration.typical is None:
        return declaration
    noise = unfixed(vars(part).get("noise", 1.0))
    if not isinstance(noise, Real):
        return declaration
    low, high = declaration.typical
    return attrs.evolve(declaration, typical=(low * float(noise), high * float(noise)))


def _has_levels(cell: Cell, levels: Mapping[str, str]) -> bool:
    return all(label(cell[factor]) == level for factor, level in levels.items())
