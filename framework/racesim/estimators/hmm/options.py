"""Checks on the options of hidden Markov estimators, as attrs fields."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.errors import whole_number as checked_whole

MOST_STATES = 16


def whole_number(default: int | None, least: int, most: int) -> Any:
    def check(owner: object, field: attrs.Attribute, value: Any) -> None:
        if value is not None or default is not None:
            checked_whole(f"{type(owner).__name__}'s {field.name}", value, least, most)

    return attrs.field(default=default, converter=_as_integer, validator=check)


def one_of(default: str, *others: str) -> Any:
    def check(owner: object, field: attrs.Attribute, value: Any) -> None:
        if value not in (default, *others):
            raise unknown_name(field.name, value, (default, *others), type(owner).__name__)

    return attrs.field(default=default, converter=_lower_case, validator=check)


def state_counts(default: int | tuple[int, ...]) -> Any:
    def check(owner: object, field: attrs.Attribute, value: Any) -> None:
        for count in value if isinstance(value, tuple) and value else [value]:
            checked_whole(f"{type(owner).__name__}'s {field.name}", count, 1, MOST_STATES)

    return attrs.field(default=default, converter=_as_counts, validator=check)


def column_names(default: tuple[str, ...] | None = None) -> Any:
    def check(owner: object, field: attrs.Attribute, value: Any) -> None:
        if value is not None and not (isinstance(value, tuple) and all(isinstance(v, str) for v in value)):
            raise InputError(f"{type(owner).__name__}'s {field.name} must name columns; got {value!r}.")

    return attrs.field(default=default, converter=_as_names, validator=check)


def small_number(default: float) -> Any:
    def check(owner: object, field: attrs.Attribute, value: Any) -> None:
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(
                f"{type(owner).__name__}'s {field.name} must lie between 0 and 1; got {value!r}."
            )

    return attrs.field(default=default, validator=check)


def _as_integer(value: Any) -> Any:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole and not isinstance(value, bool) else value


def _as_counts(value: Any) -> Any:
    return tuple(dict.fromkeys(map(_as_integer, value))) if _is_list(value) else _as_integer(value)


def _as_names(value: Any) -> Any:
    return (value,) if isinstance(value, str) else tuple(dict.fromkeys(value)) if _is_list(value) else value


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value
