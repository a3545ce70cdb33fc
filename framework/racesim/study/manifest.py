"""The record of a study: what it is, and which of the stored results are its current ones."""

import importlib.metadata
import platform
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from racesim.storage.fingerprints import BASE_LIBRARIES
from racesim.storage.store import Store
from racesim.study.describing import describe
from racesim.study.plan import Plan

if TYPE_CHECKING:
    from racesim.study.study import Study

Manifest = dict[str, Any]


def versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("racesim", *BASE_LIBRARIES)}
    return {**packages, "python": platform.python_version()}


def build_manifest(
    study: "Study",
    plan: Plan,
    replications: Mapping[str, int],
    store: Store,
    shard: tuple[int, int] | None = None,
) -> Manifest:
    """`replications` is by source. Of an earlier manifest, the names of its cells and its versions stay."""
    earlier, now = store.earlier_manifest() or {}, versions()
    used = earlier.get("versions_used", [])
    return {
        "description": {
            "title": study.title,
            "notes": study.notes,
            "seed": study.seed,
            "replications": max(replications.values()),
            "versions": now,
            "generator": _described(study, "generator"),
            "design": _described(study, "design"),
            "estimators": {name: _described(study, name, of_estimators=True) for name in study.estimators},
        },
        "conditions": [
            {
                "labels": condition.labels,
                "replications": replications[source.key],
                "record": source.record,
                "cells": {name: cell.key for name, cell in cells.items()},
            }
            for condition, source, cells in zip(plan.conditions, plan.source_of, plan.cells_of, strict=True)
        ],
        "estimator_of_cell": {
            **earlier.get("estimator_of_cell", {}),
            **{key: cell.name for key, cell in plan.cells.items()},
        },
        "versions_used": used if now in used else [*used, now],
        "shard": shard and list(shard),
    }


def conditions_of(manifest: Manifest) -> pd.DataFrame:
    labels = [condition["labels"] for condition in manifest["conditions"]]
    return pd.DataFrame(labels, index=pd.RangeIndex(len(labels), name="condition"))


def cells_of(manifest: Manifest) -> pd.DataFrame:
    """A row for each condition and estimator, with its `cell` and its number of `replications`."""
    rows = [
        (number, name, cell, condition["replications"])
        for number, condition in enumerate(manifest["conditions"])
        for name, cell in condition["cells"].items()
    ]
    return pd.DataFrame(rows, columns=["condition", "estimator", "cell", "replications"])


def index_of(manifest: Manifest) -> pd.DataFrame:
    """The cells beside their swept values, for other programs to join the estimates to."""
    return conditions_of(manifest).reset_index().merge(cells_of(manifest), on="condition")


def _described(study: "Study", name: str, of_estimators: bool = False) -> str:
    """A part as it was given, or each alternative where every condition replaces it."""
    path = f"estimators.{name}" if of_estimators else name
    if not all(path in variation.changes for variation in study.sweep.variations):
        return describe(study.estimators[name] if of_estimators else getattr(study, name))
    alternatives = {
        id(variation.changes[path]): (variation.labels.get(path), variation.changes[path])
        for variation in study.sweep.variations
    }
    return "\n".join(
        f"{label}: {describe(part)}" if isinstance(label, str) else describe(part)
        for label, part in alternatives.values()
    )
