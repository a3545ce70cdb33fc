"""Sweeps: the conditions of a study, as changes to its generator, design and estimators."""

import itertools
from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import attrs
import pandas as pd

from racesim.errors import InputError
from racesim.parameters.printing import short_label

ROOTS = ("generator", "design", "estimators")
BASELINE = "baseline"
MOST_CONDITIONS = 100_000


@attrs.frozen
class Variation:
    """One condition: the paths that it sets, and the labels that stand for levels in tables."""

    changes: Mapping[str, Any] = attrs.field(factory=dict)
    labels: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(repr=False)
class Sweep:
    """The conditions of a study, and the columns that tell them apart."""

    variations: tuple[Variation, ...] = (Variation(),)
    columns: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.variations):,} conditions: {', '.join(self.columns)}>"


def grid(factors: Mapping[str, Any]) -> Sweep:
    """Every combination of the factors' levels.

    A factor is `path: [value, ...]`, or `path: {label: value, ...}` to name the levels, or
    `name: {label: {path: value, ...}, ...}` to move several paths together. A path starts with
    `generator`, `design`, `estimators.NAME` or `estimators.*`.
    """
    levels = _factors(factors, "grid")
    if "manipulation" in levels:
        raise InputError("A grid's factor cannot be called 'manipulation': that is one_at_a_time's column.")
    _check_size(prod(map(len, levels.values())))
    moved: dict[str, str] = {}
    for name, options in levels.items():
        for path in {path for _, changes in options for path in changes}:
            if moved.setdefault(path, name) != name:
                raise InputError(f"The grid's factors {moved[path]!r} and {name!r} both set {path}.")
    variations = [
        Variation(
            {path: value for _, changes in chosen for path, value in changes.items()},
            {name: label for name, (label, _) in zip(levels, chosen, strict=True)},
        )
        for chosen in itertools.product(*levels.values())
    ]
    return Sweep(tuple(variations), tuple(levels))


def one_at_a_time(manipulations: Mapping[str, Any]) -> Sweep:
    """The study as it stands, called "baseline", and each level of each manipulation on its own.

    Manipulations are written like the factors of `grid`.
    """
    variations = [Variation({}, {"manipulation": BASELINE, "level": BASELINE})]
    for name, options in _factors(manipulations, "one_at_a_time").items():
        if name == BASELINE:
            raise InputError(f"{BASELINE!r} is the study as it stands. Give the manipulation another name.")
        for label, changes in options:
            own = {name: label} if is_path(name) else {}
            variations.append(Variation(changes, {"manipulation": name, "level": short_label(label), **own}))
    _check_size(len(variations))
    return Sweep(tuple(variations), (*_paths(variations), "manipulation", "level"))


def as_sweep(sweep: Any) -> Sweep:
    """A sweep from itself, from None, or from a table with a row a condition and a column a path."""
    if sweep is None or isinstance(sweep, Sweep):
        return sweep or Sweep()
    if isinstance(sweep, pd.DataFrame):
        # An empty cell makes pandas turn a column's whole numbers into floats.
        rows = sweep.convert_dtypes().astype(object).to_dict("records")
        sweep = [{path: value for path, value in row.items() if pd.isna(value) is not True} for row in rows]
    if not isinstance(sweep, list | tuple) or not all(isinstance(row, Mapping) for row in sweep):
        raise InputError(
            "sweep must be rs.grid({...}), rs.one_at_a_time({...}), or a table (a DataFrame or a list of "
            f"dicts) with a row for each condition; got {type(sweep).__name__}."
        )
    if not sweep:
        raise InputError("The sweep's table has no rows.")
    _check_size(len(sweep))
    variations = [Variation(dict(row)) for row in sweep]
    return Sweep(tuple(variations), _paths(variations))


def is_path(name: object) -> bool:
    return str(name).partition(".")[0] in ROOTS


def _factors(factors: Any, where: str) -> dict[str, list[tuple[Any, dict[str, Any]]]]:
    if not isinstance(factors, Mapping) or not factors:
        raise InputError(f'{where} takes a dict such as {{"design.trials": [100, 500]}}; got {factors!r}.')
    return {str(name): _levels(str(name), levels) for name, levels in factors.items()}


def _levels(name: str, levels: Any) -> list[tuple[Any, dict[str, Any]]]:
    """Each level's label, which may be the value itself, with its changes."""
    if isinstance(levels, str | bytes | set | frozenset) or not isinstance(levels, Iterable):
        raise InputError(f"The levels of {name} must be a list, or a dict by label; got {levels!r}.")
    labelled = isinstance(levels, Mapping)
    pairs = levels.items() if isinstance(levels, Mapping) else ((level, level) for level in levels)
    found = list(itertools.islice(pairs, MOST_CONDITIONS + 1))
    if not found:
        raise InputError(f"{name} has no levels.")
    if not is_path(name) and all(isinstance(changes, Mapping) for _, changes in found):
        if not labelled:
            raise InputError(f"Name the levels of {name}: {{label: {{path: value, ...}}, ...}}.")
        return [(label, dict(changes)) for label, changes in found]
    return [(label, {name: value}) for label, value in found]


def _paths(variations: list[Variation]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for variation in variations for path in variation.changes))


def _check_size(conditions: int) -> None:
    if conditions > MOST_CONDITIONS:
        raise InputError(f"The sweep has more conditions than the limit of {MOST_CONDITIONS:,}.")
