"""A study in shards, as for a job array, and their merger."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from racesim.errors import InputError
from racesim.storage.manifest import Manifest, index_of
from racesim.storage.status import status_of
from racesim.storage.store import Store


def as_shard(shard: Any) -> tuple[int, int] | None:
    """(I, N) from "I/N" or (I, N)."""
    if shard is None:
        return None
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"A shard is I/N, with I from 1 to N, such as 2/8; got {shard!r}.")
    return int(found[1]), int(found[2])


def merge_folders(folders: Iterable[str | Path], out: str | Path, partial: bool) -> None:
    stores = [Store(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    if not stores:
        raise InputError("Give the folders of the shards to merge.")
    manifests, target = [store.manifest() for store in stores], Store(out)
    first = manifests[0]
    seen: dict[int, Path] = {}
    for store, manifest in zip(stores, manifests, strict=True):
        if reason := _difference(first, manifest):
            raise InputError(f"{store.shown} does not belong with {stores[0].shown}: {reason}.")
        if shard := manifest.get("shard"):
            if shard[0] in seen:
                raise InputError(f"{seen[shard[0]]} and {store.shown} are both shard {shard[0]}/{shard[1]}.")
            seen[shard[0]] = store.shown
    target.check()
    if (earlier := target.earlier_manifest()) and (reason := _difference(first, earlier)):
        raise InputError(f"{target.shown} holds another study: {reason}. Give a new folder.")
    if not partial:
        _check_complete(stores, first, set(seen))
    merged = {**first, "shard": None}
    merged["estimator_of_cell"] = {k: v for one in manifests for k, v in one["estimator_of_cell"].items()}
    used = [versions for manifest in manifests for versions in manifest["versions_used"]]
    merged["versions_used"] = [
        versions for place, versions in enumerate(used) if versions not in used[:place]
    ]
    with target.claimed():
        target.write_manifest(merged, index_of(merged))
        for store in stores:
            store.copy_parts(target)


def _difference(one: Manifest, other: Manifest) -> str | None:
    ours, theirs = one["description"], other["description"]
    for name in ("seed", "replications"):
        if ours[name] != theirs[name]:
            return f"it has {name} = {theirs[name]}, not {ours[name]}"
    if one.get("shard") and other.get("shard") and one["shard"][1] != other["shard"][1]:
        return f"it is one of {other['shard'][1]} shards, not of {one['shard'][1]}"
    for part, words in (("labels", "conditions"), ("record", "generator or design"), ("cells", "estimators")):
        if [row[part] for row in one["conditions"]] != [row[part] for row in other["conditions"]]:
            versions = "" if ours["versions"] == theirs["versions"] else ", as do the versions that ran them"
            return f"they differ in their {words}{versions}"
    return None


def _check_complete(stores: list[Store], manifest: Manifest, shards: set[int]) -> None:
    status = status_of(_Together(stores), manifest)
    if status.complete:
        return
    count = (manifest.get("shard") or (0, 0))[1]
    absent = [f"{index}/{count}" for index in range(1, count + 1) if index not in shards]
    damaged = [str(part) for store in stores for part in sorted(store.damaged)]
    cause = f"Shard {', '.join(absent[:20])} is not among them" if absent else "A shard has not finished"
    raise InputError(
        f"The folders lack {status.table['missing'].sum():,} results. "
        f"{f'{damaged[0]} is damaged' if damaged else cause}. Run the rest, or ask for a partial merge."
    )


class _Together(Store):
    """Several folders, read as one."""

    def __init__(self, stores: list[Store]) -> None:
        super().__init__(stores[0].path)
        self._stores = stores

    def read_all(self, columns: Any) -> list[Any]:
        return [table for store in self._stores for table in store.read_all(columns)]
