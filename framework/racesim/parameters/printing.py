"""The one printer of models, designs and estimators, for `repr`, for reports and for labels."""

import dataclasses
import functools
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

WIDTH = 88
MOST_ITEMS = 24
DEEPEST = 8


class Pieces(NamedTuple):
    """The text before an object's parts, each part behind its own text, and the text after them."""

    opening: str
    parts: tuple[tuple[str, Any], ...] = ()
    closing: str = ""


class Written:
    """An object that is printed as the call that makes it."""

    __slots__ = ()

    def _pieces(self) -> Pieces:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_written(self)


class _Style(NamedTuple):
    """With `exact`, numbers keep all their digits and collections all their items."""

    exact: bool
    defaults: bool


def as_written(obj: Any, width: int = sys.maxsize) -> str:
    """The object as one would write it, without the settings that are at their defaults."""
    return _text(obj, _Style(exact=True, defaults=False), width)


def describe(obj: Any) -> str:
    """The object for a report, with its defaults, on as many lines as it takes."""
    return _text(obj, _Style(exact=False, defaults=True), WIDTH)


def short_label(obj: Any) -> str:
    """One line for a table, without the settings that are at their defaults."""
    return obj if isinstance(obj, str) else _text(obj, _Style(exact=False, defaults=False), sys.maxsize)


def call(name: str, arguments: Any, keywords: Mapping[str, Any]) -> Pieces:
    named = [(f"{key}=", value) for key, value in keywords.items()]
    return Pieces(f"{name}(", (*(("", value) for value in arguments), *named), ")")


def scipy_name(obj: Any) -> str | None:
    """The name of a frozen SciPy distribution, if it is one of SciPy's own."""
    if not any(kind.__name__ == "rv_frozen" for kind in type(obj).__mro__):
        return None
    name, kind = str(obj.dist.name), type(obj.dist)
    return name if type(getattr(sys.modules["scipy.stats"], name, None)) is kind else None


def _text(obj: Any, style: _Style, width: int, depth: int = 0) -> str:
    if isinstance(obj, np.generic | np.ndarray):
        obj = obj.tolist()
    opening, parts, closing = _pieces(obj, style)
    if depth > DEEPEST and parts:
        return f"{opening}...{closing}"
    shown = parts if style.exact else parts[:MOST_ITEMS]
    texts = [name + _text(part, style, width - 4, depth + 1) for name, part in shown]
    if len(shown) < len(parts):
        texts.append(f"... ({len(parts)} in all)")
    line = opening + ", ".join(texts) + closing
    if not texts or (len(line) <= width and "\n" not in line):
        return line
    return opening + "".join(f"\n{text},".replace("\n", "\n    ") for text in texts) + f"\n{closing}"


def _pieces(obj: Any, style: _Style) -> Pieces:
    if isinstance(obj, Pieces):
        return obj
    if isinstance(obj, Written):
        return obj._pieces()
    if isinstance(obj, float):
        return Pieces(repr(obj) if style.exact else f"{obj:.10g}")
    if isinstance(obj, pd.DataFrame):
        return Pieces(f"<table of {len(obj)} rows: {', '.join(map(str, obj.columns[:MOST_ITEMS]))}>")
    if isinstance(obj, Mapping):
        return Pieces("{", tuple((f"{key!r}: ", value) for key, value in obj.items()), "}")
    if isinstance(obj, list | tuple | set | frozenset | pd.Series):
        items = sorted(obj, key=repr) if isinstance(obj, set | frozenset) else obj
        opening, closing = "()" if isinstance(obj, tuple) and (len(obj) != 1 or not style.exact) else "[]"
        return Pieces(opening, tuple(("", item) for item in items), closing)
    if isinstance(obj, functools.partial):
        return call(short_label(obj.func), obj.args, obj.keywords)
    if distribution := scipy_name(obj):
        return call(distribution, obj.args, obj.kwds)
    if callable(obj) and hasattr(obj, "__name__"):
        return Pieces(obj.__name__)
    if attrs.has(type(obj)) or dataclasses.is_dataclass(obj):
        return call(type(obj).__name__, (), _fields(obj, style))
    if type(obj).__repr__ is object.__repr__:
        public = {key: part for key, part in getattr(obj, "__dict__", {}).items() if key[0] != "_"}
        return call(type(obj).__name__, (), public)
    return Pieces(repr(obj))


def _fields(obj: Any, style: _Style) -> dict[str, Any]:
    """The fields that are worth showing. In `exact` text, one that may be long can give its own."""
    fields: Any = attrs.fields(type(obj)) if attrs.has(type(obj)) else dataclasses.fields(obj)
    shown = {}
    for field in (field for field in fields if field.init and field.repr):
        value = getattr(obj, field.name)
        if isinstance(value, Mapping | tuple | list) and not value:
            continue
        at_default = value is field.default or (
            isinstance(value, int | float | str) and value == field.default
        )
        if not at_default or (style.defaults and value is not None):
            own = style.exact and callable(field.repr)
            shown[getattr(field, "alias", field.name)] = Pieces(field.repr(value)) if own else value
    return shown
