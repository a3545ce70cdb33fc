"""What a study has to compute, keyed by everything that a result depends on.

A source is a generator with a design: it gives a data set for each replication. A cell is one estimator
on one source. Conditions share the sources and cells that they have in common.
"""

import importlib.metadata
import platform
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from racesim.execution.adapters import Fitter, as_estimator
from racesim.execution.data_sets import Simulated
from racesim.execution.engine import Source
from racesim.execution.scheduler import Job
from racesim.storage.fingerprints import BASE_LIBRARIES, digest, fingerprint, value_digest
from racesim.storage.manifest import Manifest
from racesim.study.conditions import Condition

# Raise it when streams or scores change, so that results from before are stale.
SCORING_VERSION = 1

# A run in this process may fill a cache in a user's code. That is no edit: see `Cells.ignore_side_effects`.
_before_run: dict["_Digests", "_Digests"] = {}


class _Digests(NamedTuple):
    code: str
    values: str


class Cells:
    """The sources and cells of some conditions, as the code and its constants stand now.

    `source_of` and `keys_of` have each condition's source, and its cells by estimator.
    """

    def __init__(
        self, conditions: Sequence[Condition], seed: int, keep: tuple[str, ...], limits: Mapping[str, float]
    ) -> None:
        self.conditions, self.seed, self.keep = conditions, seed, keep
        self.imported_late: set[str] = set()
        self.sources: dict[str, Source] = {}
        self.fitters: dict[str, Fitter] = {}
        self.source_of: list[Source] = []
        self.keys_of: list[dict[str, str]] = []
        self._digests: dict[int, tuple[Any, _Digests]] = {}
        self._data_kinds: dict[str, tuple[type, _Digests]] = {}
        adapted: dict[tuple[str, int], Fitter] = {}
        for condition in conditions:
            source = self._source(condition)
            self.source_of.append(source)
            self.keys_of.append({})
            for name, estimator in condition.estimators.items():
                if (name, id(estimator)) not in adapted:
                    adapted[name, id(estimator)] = as_estimator(estimator, name, limits.get(name))
                key = self.keys_of[-1][name] = digest(source.key, name, self._digested(estimator).code, keep)
                self.fitters[key] = source.cells.setdefault(key, adapted[name, id(estimator)])

    def worth_checking(self, jobs: Sequence[Job]) -> list[Job]:
        """One job for each kind of generator with each design and estimators, and all with stored fits."""
        chosen: dict[object, Job] = {}
        for job in jobs:
            fitters = [self.fitters[key] for key in job.cells]
            kind = self._data_kinds[job.source], *(self._digested(fitter.given) for fitter in fitters)
            chosen.setdefault(job if any(fitter.stored for fitter in fitters) else kind, job)
        return list(chosen.values())

    def manifest(
        self,
        description: Mapping[str, Any],
        replications: Mapping[str, int],
        earlier: Manifest | None,
        shard: tuple[int, int] | None = None,
    ) -> Manifest:
        """`replications` is by source. An earlier manifest's names of cells and versions stay."""
        versions = {name: importlib.metadata.version(name) for name in ("racesim", *BASE_LIBRARIES)}
        versions["python"] = platform.python_version()
        earlier = earlier or {"versions_used": [], "estimator_of_cell": {}}
        used = earlier["versions_used"]
        names = {key: fitter.name for key, fitter in self.fitters.items()}
        return {
            "description": {**description, "replications": max(replications.values()), "versions": versions},
            "conditions": [
                {
                    "labels": condition.labels,
                    "replications": replications[source.key],
                    "record": source.record,
                    "cells": keys,
                }
                for condition, source, keys in zip(self.conditions, self.source_of, self.keys_of, strict=True)
            ],
            "estimator_of_cell": earlier["estimator_of_cell"] | names,
            "versions_used": used if versions in used else [*used, versions],
            "shard": shard and list(shard),
        }

    def ignore_side_effects(self) -> None:
        """Lets the state in which a run left the user's objects stand for that in which it found them."""
        for part, before in self._digests.values():
            if (after := _Digests(fingerprint(part), value_digest(part))) != before:
                _before_run[after] = before

    def _source(self, condition: Condition) -> Source:
        generator, design = self._digested(condition.generator), self._digested(condition.design)
        stream = digest(self.seed, generator.values, design.values)
        key = digest(SCORING_VERSION, stream, generator.code, design.code)
        data = Simulated(condition.generator, condition.design, self.seed, stream)
        self._data_kinds[key] = type(condition.generator), design
        return self.sources.setdefault(key, Source(key, data, {}, digest(key, self.keep), condition.place))

    def _digested(self, part: Any) -> _Digests:
        if id(part) not in self._digests:
            now = _Digests(fingerprint(part, self.imported_late), value_digest(part))
            self._digests[id(part)] = part, _before_run.get(now, now)
        return self._digests[id(part)][1]
