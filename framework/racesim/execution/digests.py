"""Digests of the settings of generators, designs and estimators, which are the same in every process."""

import functools
import hashlib
import random
import types
from abc import ABC
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.execution.modules import is_builtin, is_users
from racesim.parameters.fields import SAME_STREAM_AS_DEFAULT
from racesim.parameters.printing import scipy_name

PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, range, types.EllipsisType)


def digest(*parts: object) -> str:
    """A short digest of plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def value_digest(obj: Any) -> str:
    """Follows names and settings but no code, so that a random stream outlives an edit or a release."""
    return digest(Walk().of(obj))


def identity(obj: Any) -> str:
    """Equal only for objects built alike from the same code, as a sweep's copies are, in one process."""
    return _Identity().of(obj)


class Walk:
    """Digests an object by its parts. A change here gives every study other data."""

    def __init__(self) -> None:
        self._open: list[int] = []
        self._closed: dict[int, tuple[Any, str]] = {}

    def of(self, obj: Any) -> str:
        if isinstance(obj, np.generic):
            obj = obj.item()
        if type(obj) in PLAIN:
            return self._plain(obj)
        if id(obj) in self._open:
            return f"cycle {self._open[::-1].index(id(obj))}"
        if id(obj) not in self._closed:
            self._open.append(id(obj))
            self._closed[id(obj)] = obj, digest(*map(self.of, self._parts(obj)))
            self._open.pop()
        return self._closed[id(obj)][1]

    def _plain(self, value: Any) -> str:
        # Rounded, because the last bits of a computed value differ between processors.
        return ascii(whole(float(f"{value:.10g}")) if isinstance(value, float) else value)

    def _array(self, array: np.ndarray) -> list[Any]:
        flat = (
            array.ravel().tolist() if array.dtype.hasobject else hashlib.sha256(self._bytes(array)).digest()
        )
        return ["array", array.dtype.str, array.shape, flat]

    def _bytes(self, array: np.ndarray) -> bytes:
        with np.errstate(over="ignore"):
            return (array.astype(np.float32) if array.dtype.kind == "f" else array).tobytes()

    def _parts(self, obj: Any) -> list[Any]:
        kind = type(obj)
        if kind in (list, tuple):
            return ["sequence", *obj]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self.of, obj))]
        if kind in (dict, types.MappingProxyType):
            return ["mapping", *(part for item in obj.items() for part in item)]
        if isinstance(obj, np.ndarray) and not isinstance(obj, np.ma.MaskedArray):
            return self._array(obj)
        if isinstance(obj, pd.DataFrame):
            return ["frame", obj.index, *(part for item in obj.items() for part in (item[0], item[1].array))]
        if isinstance(obj, pd.Series):
            return ["series", obj.name, obj.index, obj.array]
        if isinstance(obj, pd.Categorical):
            return ["categorical", obj.categories, obj.codes]
        if isinstance(obj, pd.Index | pd.api.extensions.ExtensionArray):
            return [np.asarray(obj)]
        if isinstance(obj, PurePath):
            return ["path", obj.as_posix()]
        if isinstance(obj, type):
            return self._class(obj)
        if isinstance(obj, types.FunctionType):
            return self._function(obj)
        if isinstance(obj, types.ModuleType):
            return self._module(obj)
        if isinstance(obj, types.MethodType):
            return [obj.__self__, obj.__func__]
        if isinstance(obj, functools.partial):
            return [obj.func, obj.args, dict(sorted(obj.keywords.items())), vars(obj)]
        if isinstance(obj, property | functools.cached_property):
            return [getattr(obj, name, None) for name in ("fget", "fset", "func")]
        if attrs.has(kind):
            return [kind, *self._fields(obj)]
        if name := scipy_name(obj):
            return ["scipy", name, obj.args, dict(sorted(obj.kwds.items()))]
        return self._other(obj)

    def _other(self, obj: Any) -> list[Any]:
        kind = type(obj)
        if not is_users(kind.__module__) and hasattr(obj, "__wrapped__"):  # as by Numba or functools
            settings = [getattr(obj, name, None) for name in ("targetoptions", "otypes", "whole_sample")]
            return [kind, obj.__wrapped__, *settings]
        return [kind, *_state(obj)]

    def _fields(self, obj: Any) -> Iterator[Any]:
        # Leaving defaults out keeps the streams when a class gains a field.
        for field in attrs.fields(type(obj)):
            if not field.init:
                continue
            value = getattr(obj, field.name)
            defaults = field.default, field.metadata.get(SAME_STREAM_AS_DEFAULT, attrs.NOTHING)
            if not any(self._is_default(value, default) for default in defaults):
                yield from (field.name, value)

    def _is_default(self, value: Any, default: Any) -> bool:
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            return isinstance(value, Mapping | tuple | list) and not value
        return default is not attrs.NOTHING and self.of(value) == self.of(default)

    def _class(self, kind: type) -> list[Any]:
        return [kind.__name__]

    def _module(self, module: types.ModuleType) -> list[Any]:
        return [module.__name__]

    def _function(self, function: types.FunctionType) -> list[Any]:
        if home(function) and not is_users(home(function)) and not is_builtin(home(function)):
            return [function.__name__]
        return [function.__name__, function.__defaults__, function.__kwdefaults__, *enclosed(function)]


class _Identity(Walk):
    """Takes values exactly, and all that could hide a difference by its address."""

    def _plain(self, value: Any) -> str:
        return ascii(whole(value))

    def _bytes(self, array: np.ndarray) -> bytes:
        return array.tobytes()

    def _class(self, obj: Any) -> list[Any]:
        return [id(obj)]

    _module = _function = _class  # type: ignore[assignment]

    def _other(self, obj: Any) -> list[Any]:
        kinds = [kind for kind in type(obj).__mro__ if kind not in (object, ABC)]
        is_python = all(is_users(kind.__module__) or is_builtin(kind.__module__) for kind in kinds)
        shows_all = kinds and is_python and not any("__slots__" in vars(kind) for kind in kinds)
        return [type(obj), vars(obj)] if shows_all else [id(obj)]


def whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def home(function: types.FunctionType) -> str | None:
    return function.__globals__.get("__name__")


def enclosed(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield None


def _state(obj: Any) -> list[Any]:
    """What pickling would keep of any other object, less the global random state and cached properties."""
    if any(obj is getattr(draw, "__self__", None) for draw in (np.random.normal, random.gauss)):
        return []
    try:
        reduced = obj.__reduce_ex__(4)
    except Exception:
        reduced = None  # a lock or an open file
    if reduced is None or isinstance(reduced, str):
        own = reduced is None and is_users(type(obj).__module__)
        return [reduced or getattr(obj, "__name__", None), getattr(obj, "__dict__", None) if own else None]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        cached = functools.cached_property
        names = [name for name in state if not isinstance(getattr(type(obj), str(name), None), cached)]
        state = {name: state[name] for name in sorted(names, key=str) if name != "__doc__"}
    return [arguments, state, list(items or ()), list(pairs or ())]
