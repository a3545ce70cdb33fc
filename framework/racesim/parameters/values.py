"""What may stand for a parameter: a number, `by(...)` or `fixed(...)`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.parameters.printing import Pieces, Written, call

Cell = Mapping[str, Any]
"""A level for each of some factors."""


def label(level: object) -> str:
    """A level as text. Levels are compared in this form, so that 1, 1.0 and "1" from a file agree."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def cell_name(name: str, cell: Cell) -> str:
    """A parameter's name in one cell, such as `go.drift[difficulty=easy,match=True]`."""
    return f"{name}[{','.join(f'{factor}={label(level)}' for factor, level in cell.items())}]"


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """`go.drift[match=True]` as `go.drift` and its levels."""
    family, _, cell = name.removesuffix("]").partition("[")
    pairs = [pair.partition("=") for pair in re.split(r",(?=[^,]*=)", cell) if pair]
    return family, {factor.strip(): level.strip() for factor, _, level in pairs}


def covers(general: str, name: str) -> bool:
    """Whether a name with all of a parameter's cell, part of it or none stands for that parameter."""
    (family, levels), (own_family, own_levels) = split_name(general), split_name(name)
    return family == own_family and levels.items() <= own_levels.items()


def closest_cover(names: Iterable[str], name: str) -> str | None:
    """The most specific of the names that cover a parameter; the last, among equals."""
    covering = [general for general in names if covers(general, name)]
    return max(reversed(covering), key=lambda general: general.count("="), default=None)


@attrs.frozen(repr=False)
class Fixed(Written):
    """A value that estimators take as known."""

    value: Any

    def _pieces(self) -> Pieces:
        return call("fixed", [self.value], {})


@attrs.frozen(repr=False)
class By(Written):
    """A parameter with a value for each cell of some factors. Later `changes` override earlier ones."""

    factors: tuple[str, ...]
    values: Any
    changes: tuple[tuple[Mapping[str, str], Any], ...] = ()

    def _pieces(self) -> Pieces:
        values = {} if self.values is None else {"values": self.values}
        return call("by", self.factors, values | {cell_name("", cell): value for cell, value in self.changes})

    def given(self) -> Iterator[Any]:
        """The values that are known without a design."""
        if isinstance(self.values, Mapping):
            yield from self.values.values()
        elif self.values is not None and not callable(self.values):
            yield self.values
        yield from (value for _, value in self.changes)

    def at(self, cell: Cell) -> Any:
        """The value in one cell, or None if it has none."""
        levels = [cell[factor] for factor in self.factors]
        labels = dict(zip(self.factors, map(label, levels), strict=True))
        if isinstance(self.values, Mapping):
            wanted = tuple(labels.values())
            value = next((value for key, value in self.values.items() if _labels(key) == wanted), None)
        else:
            value = self.values(*levels) if callable(self.values) else self.values
        for changed, new in self.changes:
            if changed.items() <= labels.items():
                value = fixed(new) if isinstance(value, Fixed) else new
        return value

    def changed(self, cell: Mapping[str, str], value: Any, where: str) -> "By":
        """A copy with a new value in all cells that have the given levels."""
        for factor in cell:
            if factor not in self.factors:
                raise unknown_name("factor", factor, self.factors, where)
        return attrs.evolve(self, changes=(*self.changes, (dict(cell), value)))


Value = float | By | Fixed
"""The type of a parameter field. Inside a runner's methods it is a number, or an array of one a draw."""


def by(*factors: str, values: float | Fixed | Mapping[Any, Any] | Callable[..., Any] | None = None) -> By:
    """Let a parameter differ between the levels of design factors, `accumulator` or `match`.

    `values` is one number for every cell, a mapping from levels (tuples of them, with several factors)
    to numbers, or a function of the levels. A model that is only fitted can leave it out.
    """
    if not factors or not all(isinstance(name, str) for name in factors) or len(set(factors)) < len(factors):
        raise InputError(f'by() takes distinct factor names, as in by("match", values=...); got {factors}.')
    if isinstance(values, Mapping):
        for key in values:
            if len(_labels(key)) != len(factors):
                raise InputError(f"Each key of by{factors} needs a level for each factor; got {key!r}.")
        values = dict(values)
    return By(factors, values)


def fixed(value: float | By) -> Fixed:
    """Mark a value as known, so that an estimator given the model does not estimate it."""
    return value if isinstance(value, Fixed) else Fixed(value)


def unfixed(value: Any) -> Any:
    """The value without its `fixed` mark."""
    return value.value if isinstance(value, Fixed) else value


def numbers_in(value: Any) -> list[Any]:
    """The numbers that a value holds, as far as they are known without a design."""
    value = unfixed(value)
    return [unfixed(number) for number in (value.given() if isinstance(value, By) else [value])]


def _labels(key: object) -> tuple[str, ...]:
    return tuple(map(label, key)) if isinstance(key, tuple) else (label(key),)
