"""Generators, designs and estimators as readable text."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.parameters.values import By, Fixed, cell_name
from racesim.storage.fingerprints import scipy_name

WIDTH = 88
MOST_ITEMS = 24
DEEPEST = 8


def describe(obj: Any) -> str:
    """The object much as one would write it, with its defaults, on as many lines as it takes."""
    return _text(obj, defaults=True, width=WIDTH, depth=0)


def short_label(obj: Any) -> str:
    """One line, without the settings that are at their defaults."""
    return obj if isinstance(obj, str) else _text(obj, defaults=False, width=10**9, depth=0)


def _text(obj: Any, defaults: bool, width: int, depth: int) -> str:
    if isinstance(obj, np.generic | np.ndarray):
        obj = obj.tolist()
    opening, parts, closing = _layout(obj, defaults)
    if depth > DEEPEST and parts:
        return f"{opening}...{closing}"
    texts = [name + _text(part, defaults, width - 4, depth + 1) for name, part in parts[:MOST_ITEMS]]
    texts += [f"... ({len(parts)} in all)"] if len(parts) > MOST_ITEMS else []
    line = opening + ", ".join(texts) + closing
    if not texts or (len(line) <= width and "\n" not in line):
        return line
    return opening + "".join(f"\n{text},".replace("\n", "\n    ") for text in texts) + f"\n{closing}"


def _layout(obj: Any, defaults: bool) -> tuple[str, list[tuple[str, Any]], str]:
    """The text before an object's parts, the parts with their names, and the text after."""
    name = type(obj).__name__
    if isinstance(obj, float):
        return f"{obj:.10g}", [], ""
    if isinstance(obj, pd.DataFrame):
        return f"<table of {len(obj)} rows: {', '.join(map(str, obj.columns[:MOST_ITEMS]))}>", [], ""
    if isinstance(obj, Mapping):
        return "{", [(f"{key!r}: ", value) for key, value in obj.items()], "}"
    if isinstance(obj, list | tuple | set | frozenset | pd.Series):
        items = sorted(obj, key=repr) if isinstance(obj, set | frozenset) else obj
        return (
            "(["[not isinstance(obj, tuple)],
            [("", item) for item in items],
            ")]"[not isinstance(obj, tuple)],
        )
    if isinstance(obj, By | Fixed):
        return _varying(obj)
    if isinstance(obj, functools.partial):
        return _call(short_label(obj.func), obj.args, obj.keywords)
    if distribution := scipy_name(obj):
        return _call(distribution, obj.args, obj.kwds)
    if callable(obj) and hasattr(obj, "__name__"):
        return obj.__name__, [], ""
    if attrs.has(type(obj)) or dataclasses.is_dataclass(obj):
        fields: Any = attrs.fields(type(obj)) if attrs.has(type(obj)) else dataclasses.fields(obj)
        settings = {
            getattr(field, "alias", field.name): getattr(obj, field.name)
            for field in fields
            if field.init and field.repr and _worth_showing(getattr(obj, field.name), field.default, defaults)
        }
        return _call(name, (), settings)
    if type(obj).__repr__ is object.__repr__:
        return _call(
            name, (), {key: part for key, part in getattr(obj, "__dict__", {}).items() if key[0] != "_"}
        )
    return repr(obj), [], ""


def _varying(obj: By | Fixed) -> tuple[str, list[tuple[str, Any]], str]:
    if isinstance(obj, Fixed):
        return _call("fixed", [obj.value], {})
    changes = {cell_name("", cell): value for cell, value in obj.changes}
    return _call("by", obj.factors, {**({} if obj.values is None else {"values": obj.values}), **changes})


def _call(name: str, arguments: Any, keywords: Mapping[str, Any]) -> tuple[str, list[tuple[str, Any]], str]:
    named = [(f"{key}=", value) for key, value in keywords.items()]
    return f"{name}(", [*(("", value) for value in arguments), *named], ")"


def _worth_showing(value: Any, default: Any, defaults: bool) -> bool:
    if isinstance(value, Mapping | tuple | list) and not value:
        return False
    at_default = value is default or (isinstance(value, int | float | str) and value == default)
    return not at_default or (defaults and value is not None)
