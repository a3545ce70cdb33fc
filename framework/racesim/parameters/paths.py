"""Changing a nested model by the names of its parts, such as `go.drift[match=True]`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from numbers import Real
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.parameters.values import By, Fixed, label, split_name, unfixed

_STEP = re.compile(r"\[.*\]|[^.\[]+")
Changes = list[tuple[list[str], Any]]


def with_changes(root: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """A copy of a model, a design, an estimator or a mapping, with the given paths set.

    Each object takes all its changes at once and is then validated; a cell's own change beats one to part
    of a cell. `prefix` is the root's own name in error messages. An object with a method `routed(changes)`
    may first say what its paths stand for.

        with_changes(race, {"go.drift[match=True]": 3.5, "stop.mu": 0.18})
    """
    return _changed(root, [(_STEP.findall(path), value) for path, value in changes.items()], prefix)


def _changed(node: Any, changes: Changes, path: str) -> Any:
    below = _by_first_step(changes)
    for steps, value in changes:
        if not steps:
            node = _keeping_fixed(node, value)
    if not below:
        return node
    if isinstance(node, Fixed):
        return Fixed(_changed(node.value, [change for change in changes if change[0]], path))
    if any(step.startswith("[") for step in below):
        return _with_cells(node, below, path)

    if hasattr(node, "routed"):
        routed = node.routed({_join("", steps): value for steps, value in changes if steps})
        below = _by_first_step([(_STEP.findall(name), value) for name, value in routed.items()])
    children = _children(node)
    new = {}
    for step, inner in below.items():
        if step not in children:
            raise _unknown_step(node, step, inner[0][0], path)
        key, child = children[step]
        new[key] = _changed(child, inner, _join(path, [step]))
    if isinstance(node, Mapping):
        return {**node, **new}
    if isinstance(node, list | tuple):
        return type(node)(new.get(position, item) for position, item in enumerate(node))
    try:
        return attrs.evolve(node, **new)
    except InputError as error:
        raise InputError(f"In {path}: {error}" if path else str(error)) from None


def _by_first_step(changes: Changes) -> dict[str, Changes]:
    below: dict[str, Changes] = defaultdict(list)
    for steps, value in changes:
        if steps:
            below[steps[0]].append((steps[1:], value))
    return below


def _keeping_fixed(old: Any, new: Any) -> Any:
    return Fixed(new) if isinstance(old, Fixed) and isinstance(new, Real) else new


def _with_cells(node: Any, below: Mapping[str, Changes], path: str) -> By:
    if not isinstance(node, By):
        raise InputError(f"{path} does not vary by(...) any factor, so it has no cell {next(iter(below))}.")
    for step in sorted(below, key=lambda step: step.count("=")):
        (steps, value), cell = below[step][-1], split_name(step)[1]
        if steps or not cell or not all(cell.values()):
            example = f"{path}[{node.factors[0]}=LEVEL]"
            raise InputError(f"Cannot read {_join(path, [step, *steps])}. Name a cell as in {example}.")
        node = node.changed(cell, value, path)
    return node


def _children(node: Any) -> dict[str, tuple[Any, Any]]:
    """Each step that leads down from a node, with the key that sets it and what is there now."""
    if isinstance(node, Mapping):
        return {label(key): (key, child) for key, child in node.items()}
    if isinstance(node, list | tuple):
        return {str(position): (position, child) for position, child in enumerate(node)}
    if attrs.has(type(node)) and not isinstance(unfixed(node), By):
        fields = [field for field in attrs.fields(type(node)) if field.init]
        return {field.alias: (field.alias, getattr(node, field.name)) for field in fields}
    return {}


def _unknown_step(node: Any, step: str, rest: list[str], path: str) -> InputError:
    wanted = _join(path, [step, *rest])
    if not _children(node):
        return InputError(f"Cannot set {wanted}: {path or 'this'} is {node!r}, which has no parts to set.")
    return unknown_name("path", wanted, _paths(node, path, depth=1 + len(rest)))


def _paths(node: Any, path: str, depth: int) -> list[str]:
    found = []
    for step, (_, child) in _children(node).items():
        deeper = _paths(child, _join(path, [step]), depth - 1) if depth > 1 else []
        found += deeper or [_join(path, [step])]
    return found


def _join(path: str, steps: list[str]) -> str:
    return (path + "".join(step if step.startswith("[") else f".{step}" for step in steps)).lstrip(".")
