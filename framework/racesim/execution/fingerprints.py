"""A digest of a part of a study with all the code and constants that it may use.

Nothing here works out what code does. Whatever it mentions counts, so a doubt costs a recomputation. What no
digest can see, such as a file that a function opens, is left to `study/guard.py`.
"""

import dis
import functools
import gc
import random
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from ctypes import CDLL
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any
from weakref import WeakKeyDictionary

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.execution.digests import PLAIN, Walk, digest, enclosed, home, whole
from racesim.execution.modules import is_builtin, is_standard, is_uninstalled, is_users, origins, version

# The last bits of a computed constant differ between processors. Numbers written in a function count exactly.
SIGNIFICANT_DIGITS = 13
SIGNIFICANT_BITS = 40
# Code that mentions one of these may use any name of a module, or any name that stands in a text.
_READ_ANY_ATTRIBUTE = {"getattr", "vars", "dir", "__dict__", "attrgetter", "methodcaller", "getmembers"}
_READ_TEXT = {"eval", "exec", "globals", "evaluate"}
_IMPORT_TEXT = {"import_module", "__import__"}
_NO_BEHAVIOUR = {"__repr__", "__hash__", "__annotate__", "__annotate_func__", "_abc_impl"}
_METHODS = (types.FunctionType, staticmethod, classmethod)
_OS_MODULES = re.compile(r"^(nt|posix|os)(\.?path)?$")

_compiled_with: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def fingerprint(obj: Any) -> str:
    """A digest that changes when a result could, and is the same on every platform."""
    return Fingerprint(obj).digest


class Fingerprint(Walk):
    """The `digest` of an object, and what it met on the way.

    is_custom: whether it has code besides that of Python, racesim and the base libraries.
    texts: every string among its constants. `folders` are those of the user's files.
    variables: what it reads of the user's modules, by module and name, each after all that it needs.
    read_by_text: the variables that a function names only in a text, as `data.query("rt > @CUT")` does.
    imported_late: the user's modules that are imported in a function's body.
    shared_generators: the functions that draw from a random generator outside them, with its name.

    Leaving out the `versions` of racesim and of libraries saves reading their source.
    """

    def __init__(self, obj: Any, versions: bool = True) -> None:
        super().__init__()
        self._version = version if versions else str
        self.shared_generators: list[tuple[str, str]] = []
        self.is_custom = False
        self.imported_late: set[str] = set()
        self.texts: set[str] = set()
        self.folders: list[Path] = []
        self.variables: dict[tuple[str, str], Any] = {}
        self.read_by_text: list[tuple[types.FunctionType, str, Any]] = []
        self._names: set[str] = set()
        self._scopes: dict[int, types.FunctionType] = {}
        self._modules: dict[str, types.ModuleType] = {}
        self._built_in: set[str] = set()
        self._caches: dict[int, Any] = {}
        found = {("", ""): self.of(obj)}
        while more := {place: owner for place, owner in self._mentioned() if place not in found}:
            found |= {place: self.of(self._take(owner, place[1])) for place, owner in more.items()}
        used = {origin for module in self._built_in for origin in origins(module, self._names)}
        self.digest = digest(found, *map(self._version, sorted(used)))

    def forget_results(self, compiled: bool = True) -> None:
        """Empties the caches of the user's functions, and compiles again those whose constants may be old."""
        for function in self._caches.values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()
            elif compiled and _compiled_with.get(function) != (now := fingerprint(function)):
                if hasattr(function, "recompile"):
                    function.recompile()
                elif function in _compiled_with:
                    raise InputError(
                        f"Numba compiled {function.__name__} before its constants changed. Define it again."
                    )
                _compiled_with[function] = now

    def _mentioned(self) -> Iterator[tuple[tuple[str, str], Any]]:
        """The variables that the code so far may read as attributes or through texts, each with its owner."""
        words = self._words() if self._scopes else set()
        for label, module in self._modules.items():
            for name in sorted(vars(module)):
                in_doubt = self._names & _READ_ANY_ATTRIBUTE and not name.startswith("__")
                if in_doubt or name in self._names or name in words:
                    yield (label, name), module
        for number, function in enumerate(self._scopes.values()):
            for name, value in sorted(function.__globals__.items()):
                in_doubt = "globals" in self._names and type(value) in PLAIN and not name.startswith("_")
                if in_doubt or name in words:
                    yield (str(number), name), function

    def _words(self) -> set[str]:
        """The names in texts that may be code: queries, model formulas, and all where `eval` is about."""
        code = (text for text in self.texts if self._names & _READ_TEXT or "~" in text)
        return {*re.findall(r"\w+", " ".join(code)), *re.findall(r"@(\w+)", " ".join(self.texts))}

    def _take(self, owner: types.ModuleType | types.FunctionType, name: str) -> Any:
        if isinstance(owner, types.ModuleType):
            return self._variable(vars(owner), name)
        self.read_by_text.append((owner, name, owner.__globals__[name]))
        return self._variable(owner.__globals__, name)

    def _variable(self, namespace: dict[str, Any], name: str) -> Any:
        self.of(value := namespace[name])
        self.variables[namespace.get("__name__", ""), name] = value
        return value

    def _plain(self, value: Any) -> str:
        if isinstance(value, str):
            self.texts.add(value)
            value = self._from_folder(value).replace("\\", "/")
        return ascii(float(f"{value:.{SIGNIFICANT_DIGITS}g}") if isinstance(value, float) else value)

    def _from_folder(self, text: str) -> str:
        """A path from the folder of the user's code on, since that folder moves between machines."""
        for folder in self.folders:
            if text.startswith((str(folder), folder.as_posix())) and Path(text).is_relative_to(folder):
                return f"./{Path(text).relative_to(folder).as_posix()}"
        return text

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind in "iu" and array.itemsize == 4:  # C's long, on Windows
            array = array.astype(f"{array.dtype.kind}8")
        return super()._array(array)

    def _bytes(self, array: np.ndarray) -> bytes:
        if array.dtype != np.float64:
            return array.tobytes()
        fraction, exponent = np.frexp(np.where(np.isnan(array), np.nan, array))
        with np.errstate(over="ignore"):
            return np.ldexp(np.round(fraction * 2**SIGNIFICANT_BITS), exponent - SIGNIFICANT_BITS).tobytes()

    def _parts(self, obj: Any) -> list[Any]:
        if isinstance(obj, pd.DataFrame | pd.Series):
            return [*super()._parts(obj), obj.attrs]
        if not callable(obj) or not (name := _importable_name(obj)):
            return super()._parts(obj)
        if not is_users(obj.__module__):
            return [name, *self._library(obj.__module__)]
        parts = super()._parts(obj)
        if "." not in name:
            self.variables[obj.__module__, name] = obj
        return parts

    def _other(self, obj: Any) -> list[Any]:
        if isinstance(obj, CDLL):  # its state is an address
            self.is_custom = True
            return ["library", PurePath(obj._name or "").name]
        if isinstance(obj, re.Pattern):
            return [ascii(obj.pattern), obj.flags]
        parts = super()._other(obj)
        if isinstance(obj, np.ufunc):  # only the collector knows the function behind `np.frompyfunc`
            return parts + [held for held in gc.get_referents(obj) if isinstance(held, types.FunctionType)]
        if is_users(type(obj).__module__):
            cached = (name for name in getattr(obj, "__dict__", ()) if _is_cached(type(obj), name))
            return [*parts, {name: vars(obj)[name] for name in cached}]
        remembers = hasattr(obj, "cache_clear") or type(obj).__module__.startswith("numba.")
        if remembers and hasattr(obj, "__wrapped__") and not is_standard(obj.__wrapped__.__module__):
            self.of(obj.__wrapped__)  # so that those which it calls are compiled first
            self._caches[id(obj)] = obj
        return parts

    def _fields(self, obj: Any) -> Iterator[Any]:
        own = is_builtin(type(obj).__module__)
        for field in attrs.fields(type(obj)):
            if field.init or (not own and hasattr(obj, field.name)):
                value = getattr(obj, field.name)
                yield from (field.name, whole(value) if own else value)
        if not own:
            yield getattr(obj, "__dict__", None)

    def _class(self, kind: type) -> list[Any]:
        if not is_users(kind.__module__) and "<locals>" not in kind.__qualname__:
            return [kind.__qualname__, *self._library(kind.__module__)]
        members = {
            name: member
            for name, member in sorted(vars(kind).items())
            if name not in _NO_BEHAVIOUR and (not name.startswith("__") or isinstance(member, _METHODS))
        }
        fields = attrs.fields(kind) if attrs.has(kind) else ()
        declared = [(field.name, field.default, field.converter, dict(field.metadata)) for field in fields]
        return [kind.__name__, type(kind), kind.__bases__, members, declared]

    def _module(self, module: types.ModuleType) -> list[Any]:
        name = module.__name__
        if is_users(name):
            self._modules[name] = module
            self._note_file(vars(module))
        elif is_builtin(name):
            self._built_in.add(name)
        else:
            return self._library(name)
        return [digest(name)]

    def _library(self, module: str) -> list[Any]:
        self.is_custom |= not is_standard(module)
        public = re.sub(r"\._.*", "", module)  # the rest moves between versions
        return [digest(_OS_MODULES.sub("os", public), self._version(module))]

    def _note_file(self, namespace: dict[str, Any]) -> None:
        self.is_custom = True
        if (file := namespace.get("__file__")) and (
            folder := Path(file).absolute().parent
        ) not in self.folders:
            self.folders.append(folder)

    def _function(self, function: types.FunctionType) -> list[Any]:
        if function.__code__.co_filename.startswith("<attrs generated"):
            return ["generated"]
        held = [
            *enclosed(function),
            function.__defaults__,
            function.__kwdefaults__,
            dict(sorted(vars(function).items())),
        ]
        steps, own = _read_code(function.__code__)
        if not is_users(home(function)):
            return [own, *self._library(home(function) or ""), *held]
        self._scopes.setdefault(id(function.__globals__), function)
        self._note_file(function.__globals__)
        read = dict(zip(function.__code__.co_freevars, enclosed(function), strict=True))
        imported, names, texts = [], set(), set()
        for action, argument in steps:
            if action.startswith(("LOAD_GLOBAL", "LOAD_NAME")) and argument in function.__globals__:
                read[argument] = self._variable(function.__globals__, argument)
            elif action == "IMPORT_NAME":
                imported += self._imported(argument, function, steps)
            if action.startswith("CONSTANT"):
                texts.update(argument[1])
            elif isinstance(argument, str) and not action.endswith("FAST"):
                names.add(argument)
        if names & _IMPORT_TEXT:
            imported += filter(None, map(self._users_module, sorted(texts)))
        self._names |= names
        self.texts |= texts
        for name, value in read.items():
            if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
                self.shared_generators.append((function.__name__, name))
        return [own, read, imported, *held]

    def _imported(self, name: str, function: types.FunctionType, steps: list[tuple[str, Any]]) -> list[Any]:
        """Every module that an import in a function's body could mean. A user's are imported now."""
        if is_builtin(name):
            self._built_in.add(name)
            return []
        packages = (function.__globals__.get("__package__") or "").split(".")
        meant = [".".join([*packages[:depth], name]).strip(".") for depth in range(len(packages) + 1)]
        taken = [argument for action, argument in steps if action == "IMPORT_FROM"]
        meant += [f"{module}.{part}" for module in meant for part in taken]
        modules = [module for module in map(self._users_module, dict.fromkeys(meant)) if module]
        return modules or self._library(name.partition(".")[0])

    def _users_module(self, name: str) -> types.ModuleType | None:
        with suppress(Exception):  # the fit that imports it reports the error
            if is_uninstalled(name):
                module = import_module(name)
                self.imported_late.add(name)
                return module
        return None


@functools.lru_cache(maxsize=1024)
def _read_code(code: types.CodeType) -> tuple[list[tuple[str, Any]], str]:
    steps = list(_steps(code))
    return steps, digest(steps)


def _steps(code: types.CodeType) -> Iterator[tuple[str, Any]]:
    """A function's instructions and those of the functions in it. Docstrings and layout leave no trace."""
    yield "SIGNATURE", (code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable)
    for step in dis.get_instructions(code):
        constant = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else None
        if isinstance(constant, types.CodeType):
            yield from _steps(constant)
            yield "END", None
        elif step.opcode in dis.hasconst:
            values = sorted(constant, key=ascii) if isinstance(constant, frozenset) else constant
            yield f"CONSTANT {step.opname}", (values, list(_strings(values)))
        elif step.opname not in ("EXTENDED_ARG", "NOP"):
            yield step.opname, step.argval


def _strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | list):
        for item in constant:
            yield from _strings(item)


def _importable_name(obj: Any) -> str | None:
    """The name under which its module has a function or class. A closure has none."""
    with suppress(Exception):
        if functools.reduce(getattr, obj.__qualname__.split("."), sys.modules[obj.__module__]) is obj:
            return str(obj.__qualname__)
    return None


def _is_cached(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), functools.cached_property)
