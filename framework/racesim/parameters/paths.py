"""Reading and changing a nested object by the names of its parts, such as `go.drift[match=True]`."""

import dataclasses
import functools
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.parameters.formulas import Formula
from racesim.parameters.values import By, Fixed, label, split_name, unfixed

ABSENT = "n/a"
_STEP = re.compile(r"\[.*\]|[^.\[]+")
_DEEPEST = 8
Changes = list[tuple[list[str], Any]]


class Routes:
    """An object whose paths are short for others."""

    __slots__ = ()

    def routed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The same changes, by the paths of the object's own fields."""
        raise NotImplementedError


def with_changes(root: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """A copy of a model, a design, an estimator or a mapping, with the given paths set.

    Each object takes all its changes at once and is then validated; a cell's own change beats one to part
    of a cell. A formula's coefficient is set by its name, wherever it is used. Paths also reach a dataclass's
    fields and a function's keywords. `prefix` is the root's own name in error messages.

        with_changes(race, {"go.drift[match=True]": 3.5, "stop.mu": 0.18})
    """
    return _changed(root, _parsed(changes), prefix)


def value_at(root: Any, path: str) -> Any:
    """What a path holds now, or `ABSENT`. Where it stands for a field's many values, that is "varies"."""
    node, steps = root, _STEP.findall(path)
    while steps:
        node = unfixed(node)
        if isinstance(node, By):
            cell = split_name(steps.pop(0))[1]
            node = node.at(cell) if set(node.factors) <= set(cell) else node
            continue
        routed, value = _in_full(node, [(steps, None)])[0]
        if value is not None:
            return "varies"
        node, steps = settings_of(node).get(routed[0], ABSENT), routed[1:]
    return unfixed(node)


def settings_of(node: Any) -> dict[str, Any]:
    """What can be set on an object: its items, its fields, a function's keywords, or what its class took."""
    if isinstance(node, Mapping):
        return {label(key): value for key, value in node.items()}
    if isinstance(node, list | tuple):
        return {str(position): value for position, value in enumerate(node)}
    if isinstance(node, By | Fixed | type):
        return {}
    if attrs.has(type(node)):
        return {field.alias: getattr(node, field.name) for field in attrs.fields(type(node)) if field.init}
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node) if field.init}
    if _is_function(node):
        keywords = list(inspect.signature(node).parameters.values())[1:]
        defaults = {each.name: None if each.default is each.empty else each.default for each in keywords}
        return {name: default for name, default in defaults.items() if name != "rng"}
    if not hasattr(node, "__dict__") or not inspect.isfunction(type(node).__init__):
        return {}
    arguments = inspect.signature(type(node)).parameters.values()
    named = {each.name for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    return {name: value for name, value in vars(node).items() if name in named}


def coefficient_paths(node: Any, name: str, depth: int = _DEEPEST) -> Iterator[list[str]]:
    """The steps from a node to each use of a formula's coefficient."""
    if isinstance(node, Formula):
        if name in node.coefficients:
            yield ["coefficients", name]
    elif depth and (attrs.has(type(node)) or isinstance(node, Mapping | list | tuple)):
        for step, child in settings_of(node).items():
            yield from ([step, *rest] for rest in coefficient_paths(child, name, depth - 1))


def _parsed(changes: Mapping[str, Any]) -> Changes:
    return [(_STEP.findall(path), value) for path, value in changes.items()]


def _in_full(node: Any, changes: Changes) -> Changes:
    """The changes with the node's own short paths, and the names of coefficients, written out."""
    if isinstance(node, Routes):
        changes = _parsed(node.routed({_join("", steps): value for steps, value in changes}))
    settings, found = settings_of(node), []
    for (first, *rest), value in changes:
        uses = [] if first in settings else list(coefficient_paths(node, first))
        found += [([*steps, *rest], value) for steps in uses or [[first]]]
    return found


def _changed(node: Any, changes: Changes, path: str) -> Any:
    for steps, value in changes:
        if not steps:
            node = Fixed(value) if isinstance(node, Fixed) and isinstance(value, Real) else value
    changes = [change for change in changes if change[0]]
    if not changes:
        return node
    if isinstance(node, Fixed):
        return Fixed(_changed(node.value, changes, path))
    if any(steps[0].startswith("[") for steps, _ in changes):
        return _with_cells(node, _by_first_step(changes), path)
    settings, new = settings_of(node), {}
    for step, inner in _by_first_step(_in_full(node, changes)).items():
        if step not in settings:
            raise _unknown_step(node, step, inner[0][0], path)
        new[step] = _changed(settings[step], inner, _join(path, [step]))
    try:
        return _rebuilt(node, new, path)
    except InputError as error:
        raise InputError(f"In {path}: {error}" if path else str(error)) from None


def _rebuilt(node: Any, new: dict[str, Any], path: str) -> Any:
    if isinstance(node, Mapping):
        return {key: new.get(label(key), value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return type(node)(new.get(str(position), item) for position, item in enumerate(node))
    if attrs.has(type(node)):
        return attrs.evolve(node, **new)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return dataclasses.replace(node, **new)
    if _is_function(node):
        bound = functools.partial(node, **new)
        vars(bound).update(vars(node))  # marks such as `whole_sample`
        return bound
    old = settings_of(node)
    if set(old) != set(inspect.signature(type(node)).parameters):
        raise InputError(
            f"Cannot set {next(iter(new))}: a {type(node).__name__} does not keep each argument under its "
            f"own name. Make it a dataclass, or sweep {path or 'it'} over whole instances."
        )
    return type(node)(**{**old, **new})  # made anew, so that all that __init__ derives follows


def _is_function(node: Any) -> bool:
    return inspect.isfunction(node) or isinstance(node, functools.partial)


def _by_first_step(changes: Changes) -> dict[str, Changes]:
    below: dict[str, Changes] = defaultdict(list)
    for steps, value in changes:
        below[steps[0]].append((steps[1:], value))
    return below


def _with_cells(node: Any, below: Mapping[str, Changes], path: str) -> By:
    if not isinstance(node, By):
        raise InputError(f"{path} does not vary by(...) any factor, so it has no cell {next(iter(below))}.")
    for step in sorted(below, key=lambda step: step.count("=")):
        steps, value = below[step][-1]
        cell = split_name(step)[1]
        if steps or not cell or not all(cell.values()):
            example = f"{path}[{node.factors[0]}=LEVEL]"
            raise InputError(f"Cannot read {_join(path, [step, *steps])}. Name a cell as in {example}.")
        node = node.changed(cell, value, path)
    return node


def _unknown_step(node: Any, step: str, rest: list[str], path: str) -> InputError:
    wanted = _join(path, [step, *rest])
    if not settings_of(node):
        return InputError(f"Cannot set {wanted}: {path or 'this'} is {node!r}, which has no settings.")
    return unknown_name("path", wanted, _paths(node, path, depth=1 + len(rest)))


def _paths(node: Any, path: str, depth: int) -> list[str]:
    found = []
    for step, child in settings_of(node).items():
        deeper = _paths(child, _join(path, [step]), depth - 1) if depth > 1 else []
        found += deeper or [_join(path, [step])]
    return found


def _join(path: str, steps: list[str]) -> str:
    return (path + "".join(step if step.startswith("[") else f".{step}" for step in steps)).lstrip(".")
