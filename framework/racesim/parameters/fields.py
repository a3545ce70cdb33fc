"""Declaring a model and its parameters once, for validation, names and default priors to follow."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from math import inf
from typing import Any, TypeVar, dataclass_transform

import attrs

from racesim.errors import InputError, unknown_name
from racesim.parameters.domains import ROLES, SECONDS, Declaration, Domain, Range
from racesim.parameters.formulas import Rule
from racesim.parameters.printing import WIDTH, as_written
from racesim.parameters.values import numbers_in, unfixed

# The key, in a field's metadata, of a value that gives a study the same random numbers as the default does.
SAME_STREAM_AS_DEFAULT = "same stream as the default"

ClassT = TypeVar("ClassT", bound=type)


def parameter(
    domain: Domain,
    *,
    default: Any = attrs.NOTHING,
    constant: bool = False,
    typical: Range | None = None,
    typical_stop: Range | None = None,
    is_evidence: bool = False,
    unit: str = "",
    role: str = "",
    label: str = "",
) -> Any:
    """Declare a field of a `model` as a parameter with values in `domain`.

    With `default=None` the parameter is absent unless given. A `constant` is never estimated.
    `typical` is the central 95% of the default prior, which is normal on the log scale for a positive range
    of a positive parameter, on the probit scale for a share, and otherwise linear, cut off at the domain.
    `typical_stop` replaces it where the runner is a race's stop runner. Where `is_evidence`, the range is
    in units of the runner's `noise`.

    unit: "s" for a time, whose priors are then refused if they look like milliseconds.
    role: "shift" for a time that is added to every run, so that fits start it below the RTs.
    label: the parameter in words, such as "non-decision time".
    """
    if role and role not in ROLES:
        raise unknown_name("role", role, ROLES, "parameter(...)")
    declaration = Declaration(
        domain, constant, typical, typical_stop or typical, is_evidence, unit, role, label
    )
    return attrs.field(default=default, validator=_validate, metadata={Declaration: declaration})


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(attrs.field,))
def model(cls: ClassT) -> ClassT:
    """Make a class frozen and keyword-only, with a field for each annotated attribute."""
    made: Any = attrs.frozen(cls, kw_only=True, slots=False, repr=False)
    made.__init__ = _explaining(made.__init__)
    made.__repr__ = as_written
    made._repr_pretty_ = _over_several_lines
    made.__getstate__ = _without_cached_properties
    return made


@cache
def declarations(cls: Any) -> dict[str, Declaration]:
    """The parameter fields of a class, by name."""
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {field.name: field.metadata[Declaration] for field in fields if Declaration in field.metadata}


def given_parameters(part: Any) -> Iterator[tuple[str, Declaration, Any]]:
    """Each parameter field that is not absent, with its declaration and value."""
    for name, declaration in declarations(part.__class__).items():
        if (value := getattr(part, name)) is not None:
            yield name, declaration, value


def nested_parameters(part: Any) -> Iterator[tuple[str, Declaration, Any]]:
    """As `given_parameters`, after those of the parts that its other fields hold, such as `rt.mean`."""
    for field in _other_fields(part.__class__):
        for name, declaration, value in nested_parameters(getattr(part, field)):
            yield f"{field}.{name}", declaration, value
    yield from given_parameters(part)


@cache
def _other_fields(cls: Any) -> list[str]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return [field.name for field in fields if Declaration not in field.metadata]


def with_values(part: Any, values: Mapping[str, Any]) -> Any:
    """An unvalidated copy whose fields may be arrays: how generators hand a part its trials' values.

    A name such as `rt.mean` reaches into the part that a field holds.
    """
    own = _without_cached_properties(part)
    inner: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        if "." in name:
            field, _, rest = name.partition(".")
            inner.setdefault(field, {})[rest] = value
        else:
            own[name] = value
    for field, nested in inner.items():
        own[field] = with_values(own[field], nested)
    copy = object.__new__(type(part))
    vars(copy).update(own)
    return copy


def _validate(part: object, field: attrs.Attribute, value: Any) -> None:
    if value is not None or field.default is not None:
        check_value(f"{type(part).__name__}'s {field.name}", field.metadata[Declaration], value)


def check_value(name: str, declaration: Declaration, value: Any) -> None:
    """Refuse what cannot stand for this parameter."""
    if isinstance(value, Rule):
        if declaration.constant:
            raise InputError(f"{name} is a constant, so it cannot be {value!r}.")
        value.check(name, declaration.domain)
    elif isinstance(unfixed(value), Rule):
        raise InputError(f"For {name}, put fixed() around each coefficient, not around the whole formula.")
    else:
        is_capped_time = declaration.unit == SECONDS and declaration.domain.upper < inf
        for number in numbers_in(value):
            declaration.domain.check(f"{name}, in seconds," if is_capped_time else name, number)


def _without_cached_properties(part: Any) -> dict[str, Any]:
    return {name: getattr(part, name) for name in _field_names(part.__class__)}


@cache
def _field_names(cls: Any) -> list[str]:
    return [field.name for field in attrs.fields(cls)]


def _explaining(init: Callable[..., None]) -> Callable[..., None]:
    """Python's own message for a wrong argument does not say which ones there are."""

    @wraps(init)
    def __init__(part: Any, /, *arguments: Any, **named: Any) -> None:
        try:
            init(part, *arguments, **named)
        except TypeError:
            _check_arguments(type(part), arguments, named)
            raise

    return __init__


def _check_arguments(cls: type, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
    known = inspect.signature(cls).parameters
    for name in named:
        if name not in known:
            raise unknown_name("argument", name, known, cls.__name__) from None
    by_name = [name for name, each in known.items() if each.kind is each.KEYWORD_ONLY]
    if by_name and len(arguments) > len(known) - len(by_name):
        raise InputError(f"{cls.__name__} takes these arguments by name: {', '.join(by_name)}.") from None


def _over_several_lines(part: Any, printer: Any, cycle: bool) -> None:
    """For IPython."""
    printer.text(as_written(part, WIDTH))
