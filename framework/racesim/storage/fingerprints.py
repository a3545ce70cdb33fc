"""Digests of generators, designs and estimators that are the same in every process."""

import dis
import functools
import hashlib
import importlib.metadata
import random
import sys
import types
from collections.abc import Iterator, Mapping
from importlib.util import resolve_name
from pathlib import PurePath
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.execution.modules import is_builtin, is_users, source_digest, source_file
from racesim.parameters.fields import SAME_STREAM_AS_DEFAULT

# Upgrading these leaves results current. A run records their versions.
BASE_LIBRARIES = ("numpy", "scipy", "pandas", "numba")
_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, range, types.EllipsisType)
_NO_BEHAVIOUR = {"__repr__", "__hash__", "__annotate__", "__annotate_func__", "_abc_impl"}
_METHODS = (types.FunctionType, staticmethod, classmethod)


def digest(*parts: object) -> str:
    """A short digest of plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def value_digest(obj: Any) -> str:
    """Follows names and settings but no code, so that a random stream outlives an edit or a release."""
    return digest(_Values().of(obj))


def fingerprint(obj: Any, imported_late: set[str] | None = None) -> str:
    """Follows settings and all the code that they reach, so that it changes when a result could.

    `imported_late` gathers digests of the user's modules that are imported inside functions.
    """
    return digest(_ValuesAndCode(set() if imported_late is None else imported_late).of(obj))


class _Values:
    def __init__(self) -> None:
        self._open: list[int] = []
        self._closed: dict[int, tuple[Any, str]] = {}

    def of(self, obj: Any) -> str:
        if isinstance(obj, np.generic):
            obj = obj.item()
        if type(obj) in _PLAIN:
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
        return ascii(_whole(float(f"{value:.10g}")) if isinstance(value, float) else value)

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
            flat = obj.ravel().tolist() if obj.dtype.hasobject else hashlib.sha256(self._bytes(obj)).digest()
            return ["array", obj.dtype.str, obj.shape, flat]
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
            is_like_default = value is field.metadata.get(SAME_STREAM_AS_DEFAULT, attrs.NOTHING)
            if not is_like_default and not self._is_default(value, field.default):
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
        if _home(function) and not is_users(_home(function)) and not is_builtin(_home(function)):
            return [function.__name__]
        return [function.__name__, function.__defaults__, function.__kwdefaults__, *_enclosed(function)]


class _ValuesAndCode(_Values):
    def __init__(self, imported_late: set[str]) -> None:
        super().__init__()
        self._imported_late = imported_late

    def _plain(self, value: Any) -> str:
        return ascii(value)

    def _bytes(self, array: np.ndarray) -> bytes:
        return array.tobytes()

    def _fields(self, obj: Any) -> Iterator[Any]:
        own = is_builtin(type(obj).__module__)
        for field in attrs.fields(type(obj)):
            if field.init or (not own and hasattr(obj, field.name)):
                value = getattr(obj, field.name)
                yield from (field.name, _whole(value) if own else value)

    def _class(self, kind: type) -> list[Any]:
        if not is_users(kind.__module__):
            return [kind.__qualname__, _release(kind.__module__)]
        members = {
            name: member
            for name, member in sorted(vars(kind).items())
            if name not in _NO_BEHAVIOUR and (not name.startswith("__") or isinstance(member, _METHODS))
        }
        fields = attrs.fields(kind) if attrs.has(kind) else ()
        declared = [(field.name, field.default, field.converter, dict(field.metadata)) for field in fields]
        return [kind.__name__, kind.__bases__, members, declared]

    def _module(self, module: types.ModuleType) -> list[Any]:
        if is_users(module.__name__):
            return [{name: value for name, value in sorted(vars(module).items()) if name[:2] != "__"}]
        return [module.__name__, _release(module.__name__)]

    def _function(self, function: types.FunctionType) -> list[Any]:
        home = _home(function)
        if function.__code__.co_filename.startswith("<attrs generated"):
            return ["generated"]
        if not is_users(home):
            # A library's decorator holds the user's function, and its own caches.
            held = [part for part in _enclosed(function) if is_builtin(home) or callable(part)]
            marks = {name: value for name, value in vars(function).items() if name[0] != "_"}
            return [function.__code__.co_qualname, _release(home), *held, marks if held else None]
        codes = list(_nested(function.__code__))
        steps = [(step.opname, step.argval) for code in codes for step in dis.get_instructions(code)]
        steps = [step for step in steps if step[0] not in ("EXTENDED_ARG", "NOP")]
        return [
            [(action, None if isinstance(what, types.CodeType) else what) for action, what in steps],
            [_signature(code) for code in codes],
            list(_used(function, steps)),
            list(self._imports(steps, function.__globals__.get("__package__"))),
            function.__defaults__,
            function.__kwdefaults__,
            dict(sorted(vars(function).items())),
        ]

    def _imports(self, steps: list[tuple[str, Any]], package: str | None) -> Iterator[Any]:
        for position, (action, name) in enumerate(steps):
            if action == "IMPORT_NAME":
                (_, level), (_, taken) = steps[position - 2 : position]
                module = resolve_name("." * level + name, package) if level and package else name
                if source_file(module):
                    self._imported_late.add(found := source_digest(module, taken or ()))
                    yield found
                else:
                    yield _release(module)


def _used(function: types.FunctionType, steps: list[tuple[str, Any]]) -> Iterator[Any]:
    """The globals and enclosed variables that a function reads. Of `module.name`, just that name."""
    enclosed = dict(zip(function.__code__.co_freevars, _enclosed(function), strict=True))
    scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_NAME": function.__globals__}
    scopes |= dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), enclosed)
    for position, (action, name) in enumerate(steps):
        if action in scopes and name in scopes[action]:
            part = scopes[action][name]
            if isinstance(part, np.random.Generator | np.random.RandomState | random.Random):
                raise InputError(
                    f"{function.__name__} draws from `{name}`, a random generator outside it, so its results "
                    "would depend on the workers and their order. Give the function a parameter `rng`."
                )
            for action, attribute in steps[position + 1 : position + 9]:
                followed = isinstance(part, types.ModuleType) and (
                    is_users(part.__name__) or is_builtin(part.__name__)
                )
                if not followed or action not in ("LOAD_ATTR", "LOAD_METHOD"):
                    break
                part = getattr(part, attribute, None)
            yield part


def scipy_name(obj: Any) -> str | None:
    """The name of a frozen SciPy distribution, if it is one of SciPy's own."""
    if not any(kind.__name__ == "rv_frozen" for kind in type(obj).__mro__):
        return None
    name, kind = str(obj.dist.name), type(obj.dist)
    return name if type(getattr(sys.modules["scipy.stats"], name, None)) is kind else None


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _home(function: types.FunctionType) -> str | None:
    return function.__globals__.get("__name__")


def _enclosed(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield None


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _signature(code: types.CodeType) -> tuple[Any, ...]:
    return code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable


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


@functools.cache
def _release(module: str | None) -> str | None:
    """What tells one version of an installed module from another."""
    top = (module or "").partition(".")[0]
    if module and is_builtin(module):
        return source_digest(module)
    if not top or top in BASE_LIBRARIES or top in sys.stdlib_module_names:
        return None
    try:
        return importlib.metadata.version(top)
    except importlib.metadata.PackageNotFoundError:
        owners = _distributions().get(top, ())
        return " ".join(map(importlib.metadata.version, sorted(owners)))


_distributions = functools.cache(importlib.metadata.packages_distributions)
