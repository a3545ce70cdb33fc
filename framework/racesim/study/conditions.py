"""A study's conditions, checked and labelled."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from racesim.contracts import ChecksDesign, FitsByCell, Generator, KnowsSampleSize, ListsEntries, offers
from racesim.errors import InputError, unknown_name
from racesim.execution.adapters import as_estimator
from racesim.execution.digests import identity
from racesim.execution.fingerprints import fingerprint
from racesim.parameters.printing import short_label
from racesim.parameters.table import Entry
from racesim.study.changes import changed_parts, held_at
from racesim.study.sweeps import Sweep

RESERVED_COLUMNS = (
    *("condition", "replication", "participant", "estimator", "target", "truth", "estimate", "lower"),
    *("upper", "status", "notes", "metric", "value", "mcse", "n", "failed"),
)

_checked: set[str] = set()  # checking a population of thousands takes a while


@attrs.frozen
class Condition:
    """One condition's labels by column, and its parts. Estimators that it leaves out are absent."""

    labels: dict[str, Any]
    generator: Any
    design: Any
    estimators: dict[str, Any]

    @property
    def place(self) -> str:
        """The condition in words, for errors."""
        return f"the condition {in_words(self.labels)}" if self.labels else ""

    @property
    def fits(self) -> int:
        """How many fits a replication takes, as far as the generator says."""
        people = self.generator.sample_size if offers(self.generator, KnowsSampleSize) else 1
        return people * len(self.estimators)


def build_conditions(
    generator: Any, design: Any, estimators: Mapping[str, Any], sweep: Sweep, only: Mapping[str, Any]
) -> list[Condition]:
    """Applies each variation, and refuses whatever could not run."""
    for column in set(sweep.columns) & set(RESERVED_COLUMNS):
        if all(column not in variation.changes for variation in sweep.variations):
            raise InputError(f"A factor cannot be called {column!r}: results have a column of that name.")
    base = {"generator": generator if generator is None else _generator(generator), "design": design}
    base |= {f"estimators.{name}": estimator for name, estimator in estimators.items()}
    all_parts, rows = [], []
    for variation in sweep.variations:
        try:
            parts = changed_parts(base, variation.changes)
            parts["generator"] = _generator(parts["generator"])
            _check(parts)
            parts |= _by_cell(parts)
        except InputError as error:
            place = f" (in the condition {in_words(variation.labels or variation.changes)})"
            raise InputError(f"{error}{place if variation.changes else ''}") from None
        all_parts.append(parts)
        given = {**variation.changes, **variation.labels}
        rows.append({name: given[name] if name in given else held_at(parts, name) for name in sweep.columns})
    columns = {name: _labels([row[name] for row in rows]) for name in sweep.columns}
    labels = [{name: column[number] for name, column in columns.items()} for number in range(len(rows))]
    for values, count in Counter(tuple(row.values()) for row in labels).items():
        if count > 1:
            raise InputError(
                f"The sweep has this condition twice: {in_words(dict(zip(columns, values, strict=True)))}."
            )
    for name in only:
        if name not in estimators:
            raise unknown_name("estimator", name, estimators, "only=")
    where = {name: set(matching(labels, only[name], f"only[{name!r}]")) for name in only}
    return [
        Condition(
            labels[number],
            parts["generator"],
            parts["design"],
            {name: parts[f"estimators.{name}"] for name in estimators if number in where.get(name, [number])},
        )
        for number, parts in enumerate(all_parts)
    ]


def matching(labels: Sequence[Mapping[str, Any]], wanted: Any, where: str) -> list[int]:
    """The conditions that `wanted` names: a number, a manipulation, `{column: value(s)}`, or a list."""
    if isinstance(wanted, list | tuple) and wanted:
        return sorted({number for one in wanted for number in matching(labels, one, where)})
    if isinstance(wanted, int | np.integer):
        if not 0 <= wanted < len(labels):
            raise InputError(f"{where} is {wanted}, but conditions run from 0 to {len(labels) - 1}.")
        return [int(wanted)]
    if isinstance(wanted, str) and "manipulation" in labels[0]:
        wanted = {"manipulation": wanted}
    if not isinstance(wanted, Mapping):
        raise InputError(f"{where} must be a condition's number or {{column: value}}; got {wanted!r}.")
    found = list(range(len(labels)))
    for column, values in wanted.items():
        if column not in labels[0]:
            raise unknown_name("column", column, labels[0], where)
        levels = list(dict.fromkeys(short_label(row[column]) for row in labels))
        several = isinstance(values, list | tuple | set) and short_label(values) not in levels
        texts = [short_label(value) for value in (values if several else [values])]
        for text in texts:
            if text not in levels:
                raise unknown_name(f"level of {column}", text, levels, where)
        found = [number for number in found if short_label(labels[number][column]) in texts]
    if not found:
        raise InputError(f"No condition has {in_words(wanted)}, which {where} asks for.")
    return found


def in_words(labels: Mapping[str, Any]) -> str:
    if "manipulation" in labels and "level" in labels:
        return ": ".join(dict.fromkeys([labels["manipulation"], labels["level"]]))
    return ", ".join(f"{name}={short_label(value)}" for name, value in labels.items())


def _generator(given: Any) -> Any:
    """A generator as it is, and a bare go side, such as a `DDM`, as a race. It refuses anything else."""
    if not offers(given, Generator):
        from racesim.models import as_generator  # here, since it loads Numba

        given = as_generator(given)
    if isinstance(given, type) or not offers(given, Generator):
        raise InputError(
            "The generator must be a model, such as rs.Race(...), or an object with a simulate(design, rng) "
            f"method; got {given!r}."
        )
    return given


def _check(parts: Mapping[str, Any]) -> None:
    generator, design = parts["generator"], parts["design"]
    if offers(generator, ChecksDesign) and (pair := fingerprint((generator, design))) not in _checked:
        generator.check(design)
        _checked.add(pair)
    for name, part in parts.items():
        if name.startswith("estimators."):
            as_estimator(part, name)


def entries_of(generator: Any, design: Any) -> list[Entry]:
    return generator.entries(design) if offers(generator, ListsEntries) else []


def _by_cell(parts: Mapping[str, Any]) -> dict[str, Any]:
    """The estimators that have no model of their own, told which cells have truths."""
    asking = {name: part for name, part in parts.items() if offers(part, FitsByCell)}
    entries = entries_of(parts["generator"], parts["design"]) if asking else []
    factors = {entry.family: list(entry.cell) for entry in entries}
    return {name: part.by_cell(factors) for name, part in asking.items()}


def _labels(values: list[Any]) -> list[Any]:
    """A column as flags, whole numbers, numbers or else text, with unlike objects told apart."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = set(map(type, values))
    if kinds in ({bool}, {int}, {str}):
        return values
    if kinds <= {int, float} and all(map(math.isfinite, values)):
        return [float(value) for value in values]
    distinct = {id(value): value for value in values}
    named = {key: (short_label(value), _identity(value)) for key, value in distinct.items()}
    alike: dict[str, list[str]] = {}
    for text, which in dict.fromkeys(named.values()):
        alike.setdefault(text, []).append(which)
    return [
        text if len(alike[text]) == 1 else f"{text} #{alike[text].index(which) + 1}"
        for text, which in (named[id(value)] for value in values)
    ]


def _identity(value: Any) -> str:
    return "" if isinstance(value, int | float | str) else identity(value)
