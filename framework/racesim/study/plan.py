"""What a study has to compute, keyed by everything that a result depends on.

A source is a generator with a design: it gives a data set for each replication. A cell is one estimator
on one source. Conditions share the sources and cells that they have in common.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from racesim.storage.fingerprints import digest, fingerprint, value_digest
from racesim.study.conditions import Condition

# Raise it when streams or scores change, so that results from before are stale.
SCORING_VERSION = 1

# A run in this process may fill a cache in a user's code. That is no edit: see `Plan.forgive_own_traces`.
_before_run: dict["_Prints", "_Prints"] = {}


class _Prints(NamedTuple):
    code: str
    values: str


@attrs.frozen(eq=False)
class Cell:
    key: str
    name: str
    estimator: Any
    time_limit: float | None

    @property
    def whole_sample(self) -> bool:
        return bool(getattr(self.estimator, "whole_sample", False))


@attrs.frozen(eq=False)
class Source:
    """`key` names the data, `stream` their random numbers, and `record` the rows of their diagnostics."""

    key: str
    stream: str
    record: str
    generator: Any
    design: Any
    condition: int
    cells: dict[str, Cell] = attrs.field(factory=dict)


class Plan:
    """The sources and cells of some conditions, as the code and its constants stand now."""

    def __init__(
        self, conditions: Sequence[Condition], seed: int, keep: tuple[str, ...], limits: Mapping[str, float]
    ) -> None:
        self.conditions, self.seed, self.keep = conditions, seed, keep
        self.imported_late: set[str] = set()
        self.sources: dict[str, Source] = {}
        self.cells: dict[str, Cell] = {}
        self.source_of: list[Source] = []
        self.cells_of: list[dict[str, Cell]] = []
        self._prints: dict[int, tuple[Any, _Prints]] = {}
        for number, condition in enumerate(conditions):
            source = self._source(condition, number)
            self.source_of.append(source)
            self.cells_of.append({})
            for name, estimator in condition.estimators.items():
                key = digest(source.key, name, self.prints(estimator).code, keep)
                cell = source.cells.setdefault(key, Cell(key, name, estimator, limits.get(name)))
                self.cells_of[-1][name] = self.cells[key] = cell

    def forgive_own_traces(self) -> None:
        """Let the state in which a run left the user's objects stand for the state in which it found them."""
        for part, before in self._prints.values():
            if (after := _Prints(fingerprint(part), value_digest(part))) != before:
                _before_run[after] = before

    def _source(self, condition: Condition, number: int) -> Source:
        generator, design = self.prints(condition.generator), self.prints(condition.design)
        stream = digest(self.seed, generator.values, design.values)
        key = digest(SCORING_VERSION, stream, generator.code, design.code)
        source = Source(key, stream, digest(key, self.keep), condition.generator, condition.design, number)
        return self.sources.setdefault(key, source)

    def prints(self, part: Any) -> _Prints:
        if id(part) not in self._prints:
            now = _Prints(fingerprint(part, self.imported_late), value_digest(part))
            self._prints[id(part)] = part, _before_run.get(now, now)
        return self._prints[id(part)][1]
