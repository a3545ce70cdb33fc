"""Does a few results of a user's code again, and compares. That needs no understanding of the code.

It shows whether stored results may be reused, and whether workers compute what this process would.
"""

import hashlib
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.errors import InputError
from racesim.execution.adapters import Fitter
from racesim.execution.digests import digest
from racesim.execution.engine import Engine, Source
from racesim.execution.scheduler import Job, Outcome
from racesim.execution.workers import ExecutorWorkers, Workers, new_process
from racesim.files import write_whole
from racesim.storage.folders import read_json
from racesim.storage.store import Store
from racesim.study.cells import Cells, Part

REPLAYS_A_CELL = 3
# A change to a file that the code names may alter only a few fits.
REPLAYS_IN_DOUBT = 400
# The parts' first replays may take so long by their stored times, and further ones so long by the clock.
# After a change to a named input, the further ones have the longer time too.
# There is no limit for a part that is about to get more results, or whose named inputs have changed.
FIRST_SECONDS = 5
FURTHER_SECONDS = 1.5
# Wide enough for another platform's last digits, even after an optimiser has magnified them.
RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE = 1e-12
FIT = ["replication", "fit"]
NUMBERS = ["truth", "estimate", "lower", "upper"]
COMPARED = ["status", "notes", "traceback", "seconds", "target", *NUMBERS]
INPUTS = "inputs.json"
MOST_TEXTS = 5_000
MOST_FOLDERS = 10
LARGEST_FILE_READ = 20_000_000
DATA = "generator or design"

_log = logging.getLogger(__name__)


class _Subject(NamedTuple):
    """A cell of custom code. One that differs condemns all with its `name`, since few are replayed."""

    name: str
    source: Source
    parts: list[Part]


class _Result(NamedTuple):
    """The rows of one fit, or those that describe one person's data."""

    cell: str
    rows: pd.DataFrame
    seconds: float


class Guard:
    def __init__(self, cells: Cells, store: Store, workers: Workers) -> None:
        self._cells, self._store, self._workers = cells, store, workers
        self._subjects: dict[str, _Subject] = {}
        for source in cells.sources.values():
            if parts := cells.custom_parts(source):
                self._subjects[source.record] = _Subject(DATA, source, parts)
            for key, fitter in source.cells.items():
                if (part := cells.part(fitter.given)).found.is_custom:
                    self._subjects[key] = _Subject(f"estimator {fitter.name!r}", source, [part])
        self._tried_here: set[str] = set()
        self._has_compared = not self._subjects

    @property
    def columns(self) -> list[str]:
        """What `changed` needs of the stored rows."""
        return [] if self._has_compared else COMPARED

    def changed(self, rows: pd.DataFrame, jobs: Sequence[Job] = ()) -> set[str]:
        """The cells whose stored `rows` the code no longer gives. `jobs` would add to them."""
        found = set() if self._has_compared else self._differing(rows, jobs)
        self._has_compared = True
        for name in sorted(found):
            _log.warning(
                "The %s no longer gives its stored results, so they are stale. Either something that it "
                "reads has changed, or it cannot reproduce itself: draw random numbers only from `rng`.",
                name,
            )
        return {
            stale
            for key, subject in self._subjects.items()
            if subject.name in found
            for stale in [key, *(subject.source.cells if subject.name == DATA else ())]
        }

    def note_inputs(self) -> None:
        """Records the state of the files and variables that the code names, for the next run to compare."""
        earlier, now = read_json(self._store.path / INPUTS), self._inputs()
        if any(earlier.get(key) != state for key, state in now.items()):
            write_whole(self._store.path / INPUTS, json.dumps(earlier | now).encode())

    def check_worker(self, outcome: Outcome) -> None:
        """Refuses a part whose first result from another process is not what this process gets."""
        for key in outcome.results.rows["cell"].unique().to_pylist():
            subject = self._subjects.get(key)
            if subject is None or subject.name in self._tried_here:
                continue
            self._tried_here.add(subject.name)
            limited = subject.name != DATA and subject.source.cells[key].time_limit is not None
            if self._workers.remote or limited:
                rows = outcome.results.rows.to_pandas()
                for result in self._choose(key, rows[rows["cell"] == key])[:1]:
                    if result.seconds < FIRST_SECONDS and self._differs_only_here(result):
                        raise InputError(
                            f"The {subject.name} gives other results in a new process than in this one. It "
                            "relies on something that was set here and cannot travel, such as an option of a "
                            "package. Set that inside the function, or run with one worker and no time limit."
                        )

    def _differs_only_here(self, result: _Result) -> bool:
        # This machine may lack what a cluster has. What differs in every process is no fault of the workers.
        with suppress(Exception):
            if not self._repeats(result, Workers()):
                with new_process() as process:
                    return self._repeats(result, ExecutorWorkers(process, 1))
        return False

    def _differing(self, rows: pd.DataFrame, jobs: Sequence[Job]) -> set[str]:
        places: dict[Any, Any] = rows.groupby("cell", observed=True).indices
        stored = {key: subject for key, subject in self._subjects.items() if key in places}
        if not stored:
            return set()
        earlier, now = read_json(self._store.path / INPUTS), self._inputs()
        touched = {key for job in jobs for key in (*job.cells, self._cells.sources[job.source].record)}
        growing = {subject.name for key, subject in self._subjects.items() if key in touched}
        # A cluster may have files and programs that this machine lacks.
        workers = self._workers if isinstance(self._workers, ExecutorWorkers) else Workers()
        doubted = {key for key in stored if earlier.get(key) != now[key]}
        more = max(REPLAYS_A_CELL, REPLAYS_IN_DOUBT // max(1, len(doubted)))
        most = {key: more if key in doubted else REPLAYS_A_CELL for key in stored}
        chosen = cache(lambda key: self._choose(key, rows.iloc[places[key]], most[key]))
        verdicts: dict[str, bool] = {}

        def replay(key: str) -> float:
            result, name = chosen(key).pop(0), stored[key].name
            verdicts[name] = verdicts.get(name, True) and self._repeats(result, workers)
            return result.seconds

        spent = 0.0
        for key, (name, _, _) in stored.items():
            in_doubt = key in doubted
            if (name in verdicts and not in_doubt) or not chosen(key):
                continue
            if in_doubt or name in growing or spent + chosen(key)[0].seconds <= FIRST_SECONDS:
                spent += replay(key)
        deadline = time.monotonic() + (FIRST_SECONDS if doubted else FURTHER_SECONDS)
        # Keys are digests, so their order is spread over the conditions and estimators.
        for key in sorted(stored) * (REPLAYS_A_CELL - 1) + sorted(doubted) * more:
            left = deadline - time.monotonic()
            if left > 0 and chosen(key) and chosen(key)[0].seconds < left:
                replay(key)
        for name in sorted({subject.name for subject in stored.values()} - verdicts.keys()):
            _log.warning(
                "The %s is too slow to replay. Its code and the files that it names are as before.", name
            )
        return {name for name, repeats in verdicts.items() if not repeats}

    def _choose(self, key: str, rows: pd.DataFrame, most: int = REPLAYS_A_CELL) -> list[_Result]:
        """Results from first to last, the quickest first. An error may be chance, so others are preferred."""
        returned = rows["notes"] != "" if self._subjects[key].name == DATA else rows["traceback"].isna()
        usable = rows[returned] if returned.any() else rows[rows["status"].str.startswith("error")]
        fits = usable.drop_duplicates(FIT)
        fits = fits.iloc[np.unique(np.linspace(0, len(fits) - 1, min(len(fits), most), dtype=int))]
        results = [_Result(key, own, own["seconds"].iloc[0]) for _, own in rows.merge(fits[FIT]).groupby(FIT)]
        return sorted(results, key=lambda result: result.seconds)

    def _repeats(self, result: _Result, workers: Workers) -> bool:
        key, stored, _ = result
        name, source, _ = self._subjects[key]
        replication, place = stored[FIT].to_numpy()[0]
        job = Job(source.key, (), np.array([replication]), people=np.array([place]), record=True)
        source = attrs.evolve(source, witnessed=replication)
        if name != DATA:
            fitter = Fitter(source.cells[key].given, source.cells[key].name, time_limit=None)
            source = attrs.evolve(source, cells={key: fitter})
            job = attrs.evolve(job, cells=(key,), record=False, whole_sample=fitter.whole_sample)
        again = Engine([source], workers).try_out(job, 0).results.rows.to_pandas()
        return _labels(again, name) == _labels(stored, name) and np.allclose(
            _numbers(again), _numbers(stored), RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True
        )

    def _inputs(self) -> dict[str, str | None]:
        named = cache(_named_inputs)  # a sweep's parts mostly have the same texts
        states = {
            key: [named(frozenset(part.found.texts), *part.found.folders) for part in subject.parts]
            for key, subject in self._subjects.items()
        }
        return {key: digest(state) if any(state) else None for key, state in states.items()}


def _labels(rows: pd.DataFrame, name: str) -> list[tuple[Any, ...]]:
    """What must agree exactly. The wording of a failure may hold a path or an address."""
    targets = rows["target"].astype(object).fillna("")
    labels = zip(targets, rows["status"] == OK, rows["notes"] if name == DATA else targets, strict=True)
    return sorted(labels)


def _numbers(rows: pd.DataFrame) -> np.ndarray:
    """By target, since an estimator may give them in the order of a set."""
    order = np.argsort(rows["target"].astype(object).fillna("").to_numpy(), kind="stable")
    return rows[NUMBERS].to_numpy()[order]


def _named_inputs(texts: frozenset[str], *homes: Path) -> list[object]:
    """The state of every file, program and environment variable that one of these texts could name."""
    some = sorted(texts)[:MOST_TEXTS]
    words = sorted({word for text in some for word in (text, *re.split(r"[\s'\"<>=(),]+", text)) if word})
    folders = [Path(), *homes]
    inside = (folder / word for folder in folders for word in words)
    folders += list(filter(os.path.isdir, inside))[:MOST_FOLDERS]  # `Path.is_dir` refuses long texts
    return [state for word in words for state in _state_of(word, *folders)]


def _state_of(word: str, *folders: Path) -> list[object]:
    states: list[object] = []
    with suppress(OSError, ValueError):  # not every text can be a file's name
        if word in os.environ:
            states.append(os.environ[word])
        for file in dict.fromkeys((folder / word).absolute() for folder in folders):
            if file.is_file():
                states.append(_file_state(file))
        if program := shutil.which(word):
            states.append(_file_state(Path(program)))
    return states


def _file_state(file: Path) -> object:
    found = file.stat()
    if found.st_size > LARGEST_FILE_READ:
        return found.st_size, found.st_mtime_ns
    return hashlib.sha256(file.read_bytes()).digest()
