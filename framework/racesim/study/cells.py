"""What a study has to compute, keyed by everything that a result depends on.

A source is a generator with a design: it gives a data set for each replication. A cell is one estimator
on one source. Conditions share the sources and cells that they have in common.
"""

import importlib.metadata
import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from racesim.errors import InputError
from racesim.execution.adapters import Fitter, as_estimator
from racesim.execution.data_sets import Simulated
from racesim.execution.digests import digest, identity, value_digest
from racesim.execution.engine import Source
from racesim.execution.fingerprints import Fingerprint, fingerprint
from racesim.execution.modules import BASE_LIBRARIES, package_digest, users_files
from racesim.execution.scheduler import Job
from racesim.storage.manifest import Manifest
from racesim.study.conditions import Condition

# Raise it when streams or scores change, so that results from before are stale.
SCORING_VERSION = 2

# A run in this process may fill a cache in a user's code. That is no edit: see `Cells.ignore_side_effects`.
_before_run: dict["_Digests", "_Digests"] = {}


class _Digests(NamedTuple):
    code: str
    values: str


class Part(NamedTuple):
    """A generator, design or estimator. No other part of its study has its `key`."""

    given: Any
    key: str
    digests: _Digests
    found: Fingerprint


class Cells:
    """The sources and cells of some conditions, as the code and its constants stand now.

    `source_of` and `keys_of` have each condition's source, and its cells by estimator.
    """

    def __init__(
        self, conditions: Sequence[Condition], seed: int, keep: tuple[str, ...], limits: Mapping[str, float]
    ) -> None:
        self.conditions, self.seed, self.keep = conditions, seed, keep
        self.sources: dict[str, Source] = {}
        self.fitters: dict[str, Fitter] = {}
        self.source_of: list[Source] = []
        self.keys_of: list[dict[str, str]] = []
        self.parts: dict[int, Part] = {}
        self._by_digests: dict[_Digests, dict[str, Part]] = defaultdict(dict)
        self._parts_of: dict[str, tuple[Part, Part]] = {}
        adapted: dict[tuple[str, int], Fitter] = {}
        for condition in conditions:
            source = self._source(condition)
            self.source_of.append(source)
            self.keys_of.append({})
            for name, estimator in condition.estimators.items():
                if (name, id(estimator)) not in adapted:
                    adapted[name, id(estimator)] = as_estimator(estimator, name, limits.get(name))
                key = self.keys_of[-1][name] = digest(source.key, name, self.part(estimator).key, keep)
                self.fitters[key] = source.cells.setdefault(key, adapted[name, id(estimator)])

    @property
    def loaded_code(self) -> object:
        """What idle workers must share with this run to serve it, or None if they must be new."""
        return None if any(part.found.imported_late for part in self.parts.values()) else users_files()

    def custom_parts(self, source: Source) -> list[Part]:
        """Those of a source's generator and design that are not just racesim's code."""
        return [part for part in self._parts_of[source.key] if part.found.is_custom]

    def worth_checking(self, jobs: Sequence[Job]) -> list[Job]:
        """One job for each kind of generator with each design and estimators, and all with stored fits."""
        chosen: dict[object, Job] = {}
        for job in jobs:
            fitters = [self.fitters[key] for key in job.cells]
            generator, design = self._parts_of[job.source]
            kind = type(generator.given), design.key, *(self.part(fitter.given).key for fitter in fitters)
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
            "package": package_digest(),
            "shard": shard and list(shard),
        }

    def ignore_side_effects(self) -> None:
        """Lets the state in which a run left the user's objects stand for that in which it found them."""
        for part in (
            part for parts in self._by_digests.values() for part in parts.values() if part.found.is_custom
        ):
            if (after := _Digests(fingerprint(part.given), value_digest(part.given))) != part.digests:
                _before_run[after] = part.digests

    def _source(self, condition: Condition) -> Source:
        generator, design = self.part(condition.generator), self.part(condition.design)
        stream = digest(self.seed, generator.digests.values, design.digests.values)
        key = digest(SCORING_VERSION, stream, generator.key, design.key)
        data = Simulated(condition.generator, condition.design, self.seed, stream)
        self._parts_of[key] = generator, design
        return self.sources.setdefault(key, Source(key, data, {}, digest(key, self.keep), condition.place))

    def part(self, given: Any) -> Part:
        if id(given) not in self.parts:
            self.parts[id(given)] = self._new_part(given)
        return self.parts[id(given)]

    def _new_part(self, given: Any) -> Part:
        found = Fingerprint(given)
        for function, name in found.shared_generators:
            raise InputError(
                f"{function} draws from `{name}`, a random generator outside it, so its results would "
                "depend on the workers and their order. Give the function a parameter `rng`."
            )
        now = _Digests(found.digest, value_digest(given))
        digests = _before_run.get(now, now)
        found.forget_results()
        # Equal digests prove nothing, since a digest may miss what two parts differ in.
        twins = self._by_digests[digests]
        return twins.setdefault(identity(given), Part(given, digest(digests, len(twins)), digests, found))
