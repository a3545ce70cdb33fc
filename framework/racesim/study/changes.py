"""Setting and reading a sweep's paths on a study's generator, design and estimators."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.parameters import with_changes
from racesim.parameters.values import By, label, split_name, unfixed
from racesim.study.sweeps import ROOTS

ALL_ESTIMATORS = "estimators.*"
ABSENT = "n/a"


def changed_parts(parts: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The parts (`generator`, `design`, `estimators.NAME`) after one condition's changes."""
    by_part: dict[str, dict[str, Any]] = {}
    # What names an estimator comes last, and so overrides what names them all.
    for path in sorted(changes, key=lambda path: not str(path).startswith(ALL_ESTIMATORS)):
        for name, inner in _places(parts, str(path)):
            by_part.setdefault(name, {})[inner] = changes[path]
    return {**parts, **{name: _changed(parts[name], inner, name) for name, inner in by_part.items()}}


def value_at(parts: Mapping[str, Any], path: str) -> Any:
    """What a path holds now, or `ABSENT`."""
    name, inner = _places(parts, path)[0]
    node = parts[name]
    if inner and hasattr(node, "routed"):
        ((routed, _),) = node.routed({inner: None}).items()
        if routed == "parameters" != inner:
            return "varies"
        inner = routed
    for step in re.findall(r"\[.*\]|[^.\[]+", inner):
        node = unfixed(node)
        if isinstance(node, By):
            cell = split_name(step)[1]
            node = node.at(cell) if set(node.factors) <= set(cell) else node
        else:
            node = _settings(node).get(step, ABSENT)
    return unfixed(node)


def _places(parts: Mapping[str, Any], path: str) -> list[tuple[str, str]]:
    """The parts that a path reaches, each with the rest of the path."""
    estimators = [name for name in parts if name.startswith("estimators.")]
    if path.startswith(f"{ALL_ESTIMATORS}."):
        inner = path.removeprefix(f"{ALL_ESTIMATORS}.")
        field = re.split(r"[.\[]", inner)[0]
        places = [(name, inner) for name in estimators if field in _settings(parts[name])]
        if not places:
            valid = {f"{ALL_ESTIMATORS}.{field}" for name in estimators for field in _settings(parts[name])}
            raise unknown_name("path", path, sorted(valid))
        return places
    for name in sorted(parts, key=len, reverse=True):
        if path == name or path.startswith(f"{name}."):
            return [(name, path[len(name) + 1 :])]
    root, _, rest = path.partition(".")
    if root == "estimators":
        valid_names = [name.removeprefix("estimators.") for name in estimators]
        raise unknown_name("estimator", rest.partition(".")[0], valid_names, f"the path {path}")
    meant = [f"{name}.{path}" for name in parts if root in _settings(parts[name])]
    error = unknown_name("path", path, meant or [f"{name}.{rest}".rstrip(".") for name in ROOTS])
    raise InputError(f"{error} A path starts with generator, design or estimators.NAME.")


def _changed(part: Any, changes: dict[str, Any], name: str) -> Any:
    part = changes.pop("", part)
    if not changes:
        return part
    if attrs.has(type(part)) or isinstance(part, Mapping):
        return with_changes(part, changes, prefix=name)
    old = _settings(part)
    if not old:
        raise InputError(f"Cannot set {name}.{next(iter(changes))}: {name} has no settings.")
    new = {key: value for key, value in with_changes(old, changes, name).items() if value is not old[key]}
    if _is_function(part):
        bound = functools.partial(part, **new)
        vars(bound).update(vars(part))  # marks such as `whole_sample`
        return bound
    if dataclasses.is_dataclass(part) and not isinstance(part, type):
        return dataclasses.replace(part, **new)
    if set(old) != set(inspect.signature(type(part)).parameters):
        raise InputError(
            f"Cannot set {name}.{next(iter(changes))}: a {type(part).__name__} does not keep each argument "
            f"under its own name. Make it a dataclass, or sweep {name} over whole instances."
        )
    return type(part)(**{**old, **new})  # made anew, so that all that __init__ derives follows


def _is_function(part: Any) -> bool:
    return inspect.isfunction(part) or isinstance(part, functools.partial)


def _settings(node: Any) -> dict[str, Any]:
    """What can be set on an object: its fields, a function's keywords, or what its class was given."""
    if isinstance(node, Mapping):
        return {label(key): value for key, value in node.items()}
    if isinstance(node, list | tuple):
        return {str(position): value for position, value in enumerate(node)}
    if attrs.has(type(node)):
        return {field.alias: getattr(node, field.name) for field in attrs.fields(type(node)) if field.init}
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node) if field.init}
    if _is_function(node):
        _, *keywords = inspect.signature(node).parameters.values() or [None]
        return {
            keyword.name: None if keyword.default is keyword.empty else keyword.default
            for keyword in keywords
            if keyword and keyword.name != "rng"
        }
    if not hasattr(node, "__dict__"):
        return {}
    given = inspect.signature(type(node)).parameters
    return {name: value for name, value in vars(node).items() if name in given}
