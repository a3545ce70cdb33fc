"""Setting and reading a sweep's paths on a study's generator, design and estimators."""

import re
from collections.abc import Mapping
from typing import Any

from racesim.errors import InputError, unknown_name
from racesim.parameters import with_changes
from racesim.parameters.paths import settings_of, value_at
from racesim.study.sweeps import ROOTS

ALL_ESTIMATORS = "estimators.*"


def changed_parts(parts: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The parts (`generator`, `design`, `estimators.NAME`) after one condition's changes."""
    by_part: dict[str, dict[str, Any]] = {}
    # What names an estimator comes last, and so overrides what names them all.
    for path in sorted(changes, key=lambda path: not str(path).startswith(ALL_ESTIMATORS)):
        for name, inner in _places(parts, str(path)):
            by_part.setdefault(name, {})[inner] = changes[path]
    return {**parts, **{name: with_changes(parts[name], inner, name) for name, inner in by_part.items()}}


def held_at(parts: Mapping[str, Any], path: str) -> Any:
    """What a path holds now, or None if it is misspelt: the condition that sets it refuses that."""
    try:
        name, inner = _places(parts, path)[0]
    except InputError:
        return None
    return value_at(parts[name], inner)


def _places(parts: Mapping[str, Any], path: str) -> list[tuple[str, str]]:
    """The parts that a path reaches, each with the rest of the path."""
    estimators = [name for name in parts if name.startswith("estimators.")]
    if path.startswith(f"{ALL_ESTIMATORS}."):
        inner = path.removeprefix(f"{ALL_ESTIMATORS}.")
        field = re.split(r"[.\[]", inner)[0]
        places = [(name, inner) for name in estimators if field in settings_of(parts[name])]
        if not places:
            valid = {f"{ALL_ESTIMATORS}.{field}" for name in estimators for field in settings_of(parts[name])}
            raise unknown_name("path", path, sorted(valid))
        return places
    for name in sorted(parts, key=len, reverse=True):
        if path == name or path.startswith(f"{name}."):
            return [(name, path[len(name) + 1 :])]
    root, _, rest = path.partition(".")
    if root == "estimators":
        valid_names = [name.removeprefix("estimators.") for name in estimators]
        raise unknown_name("estimator", rest.partition(".")[0], valid_names, f"the path {path}")
    meant = [f"{name}.{path}" for name in parts if root in settings_of(parts[name])]
    error = unknown_name("path", path, meant or [f"{name}.{rest}".rstrip(".") for name in ROOTS])
    raise InputError(f"{error} A path starts with generator, design or estimators.NAME.")
