"""A simulation study: what it is, and what can be done with it."""

import logging
import tempfile
from collections.abc import Hashable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from racesim.contracts import SampleSimulation, Simulation
from racesim.errors import InputError, unknown_name, whole_number
from racesim.execution.engine import check_size
from racesim.execution.extras import KINDS
from racesim.execution.isolation import time_limits
from racesim.execution.streams import global_state_kept
from racesim.execution.workers import Workers, open_workers
from racesim.files import new_file
from racesim.parameters.printing import describe
from racesim.storage.manifest import index_of, stored_rows
from racesim.storage.shards import as_shard
from racesim.storage.status import Status, status_of
from racesim.storage.store import Store
from racesim.study.cells import Cells
from racesim.study.conditions import Condition, build_conditions, entries_of, matching
from racesim.study.forecast import Forecast, forecast
from racesim.study.guard import Guard
from racesim.study.precision import FEWEST_REPLICATIONS, MOST_REPLICATIONS, Precision
from racesim.study.replay import Replay, replay, write_trials
from racesim.study.results import Results
from racesim.study.run import Run
from racesim.study.sweeps import Sweep, as_sweep
from racesim.study.user_files import load_from, locate_study, stop_loading_at

_log = logging.getLogger(__name__)


def _replications(value: Any) -> int:
    return whole_number("replications", value, 1, MOST_REPLICATIONS)


def _seed(value: Any) -> int:
    return whole_number("seed", value, 0, 2**128)


def _estimators(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not given:
        raise InputError(f'estimators must be a dict such as {{"name": estimator}}; got {given!r}.')
    for name in given:
        if not isinstance(name, str) or not name.strip() or name == "*":
            raise InputError(f"An estimator's name must be text, other than '*'; got {name!r}.")
    return dict(given)


def _kinds(given: Any) -> tuple[str, ...]:
    kinds = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for kind in kinds:
        if kind not in KINDS:
            raise unknown_name("kind", kind, KINDS, "keep=")
    return tuple(kind for kind in KINDS if kind in kinds)


def _text(given: Any) -> str:
    return "" if given is None else str(given)


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Study:
    """Several estimators on the same simulated data sets, in each condition of a sweep.

    - `generator`, `design`: what simulates a data set, which is one person or a sample.
    - `estimators`: by name. Each is a function of the trials, or has `fit(data, rng)`.
    - `sweep`: `grid(...)`, `one_at_a_time(...)`, or a table with a row a condition and a column a path.
    - `replications`: data sets in each condition. `seed`: a whole number, from which all else follows.
    - `only`: limits estimators to some conditions, as in `{"choose": "baseline"}` or
      `{"bayes": {"design.trials": [100, 500]}}`.
    - `time_limit`: seconds for one fit, for all estimators or by name.
    - `keep`: any of "trials", "states" and "draws", to store beside the estimates.
    - `title`, `notes`: text for the report.
    - `newcomer`: the name of an estimator. The report opens with its verdict against the others.
    """

    generator: Any
    design: Any = None
    estimators: Mapping[str, Any] = attrs.field(converter=_estimators)
    sweep: Sweep = attrs.field(default=None, converter=as_sweep)
    replications: int = attrs.field(default=100, converter=_replications)
    seed: int = attrs.field(default=0, converter=_seed)
    only: Mapping[str, Any] = attrs.field(factory=dict)
    time_limit: float | Mapping[str, float] | None = None
    keep: tuple[str, ...] = attrs.field(default=(), converter=_kinds)
    title: str = attrs.field(default="", converter=_text)
    notes: str = attrs.field(default="", converter=_text)
    newcomer: str | None = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.only, Mapping):
            raise InputError(f'only must be a dict such as {{"name": "baseline"}}; got {self.only!r}.')
        time_limits(self.time_limit, self.estimators)
        # The least that it can be comes first, since a large sweep takes a while to build.
        check_size(len(self.sweep.variations) * self.replications, "The conditions and replications alone")
        fits = sum(condition.fits for condition in self._conditions()) * self.replications
        check_size(fits, "The conditions, replications, people and estimators")
        if self.newcomer is not None and self.newcomer not in self.estimators:
            _log.warning("The newcomer %r is not among the estimators, so it gets no verdict.", self.newcomer)

    @property
    def conditions(self) -> pd.DataFrame:
        """The swept values, indexed by condition."""
        labels = [condition.labels for condition in self._conditions()]
        return pd.DataFrame(labels, index=pd.RangeIndex(len(labels), name="condition"))

    def replace(self, **changes: Any) -> "Study":
        """The same study with other arguments, as in `study.replace(replications=1000)`."""
        for name in changes.keys() - attrs.fields_dict(Study):
            raise unknown_name("argument", name, attrs.fields_dict(Study), "Study")
        return attrs.evolve(self, **changes) if changes else self

    def run(
        self,
        out: str | Path | None = None,
        *,
        workers: int | None = None,
        executor: Any = None,
        progress: bool = True,
        until: Precision | None = None,
        shard: str | tuple[int, int] | None = None,
        retry_failed: bool = False,
        stop_early: bool = True,
    ) -> Results:
        """Computes what the folder `out` lacks, and returns the results. Without `out` nothing stays on disk.

        - `workers`: processes, by default one a core. 1 runs in this process. The numbers are the same.
        - `executor`: a Dask `Client` or a `concurrent.futures.Executor` to run on instead.
        - `until`: a `Precision`, for which conditions get more replications.
        - `shard`: "I/N" does one of N parts of the work, for `merge` to gather.
        - `retry_failed`: does the stored failures again, on the same data.
        - `stop_early`: raises `EverythingFailed` if the first fits of all conditions and estimators fail.
        """
        stop_loading_at(self)
        part = as_shard(shard)
        self._check_goal(until, part, out)
        cells, description = self._cells(), self._description()
        counts = dict.fromkeys(cells.sources, max(self.replications, FEWEST_REPLICATIONS if until else 1))
        temporary = tempfile.TemporaryDirectory(prefix="racesim-") if out is None else None
        store = Store(temporary.name if temporary else str(out))
        store.check()
        with ExitStack() as stack:
            pool = stack.enter_context(open_workers(workers, executor, code=cells.loaded_code))
            claim = store.claimed(f"shard-{part[0]}-of-{part[1]}" if part else "run")
            run = Run(cells, store, pool, progress=progress, shard=part, stop_early=stop_early)
            stack.enter_context(run)
            if store.path.exists():
                stack.enter_context(claim)
                jobs = run.missing(counts, retry_failed)
            else:  # input that is refused leaves no folder behind
                jobs = run.missing(counts)
                stack.enter_context(claim)
            while True:
                manifest = cells.manifest(description, counts, store.earlier_manifest(), part)
                store.write_manifest(manifest, index_of(manifest))
                run.perform(jobs)
                results = Results._of(store, manifest, temporary)
                if until is None:
                    break
                errors, sources = until.errors(results.tables), [one.key for one in cells.source_of]
                if (more := until.next_replications(counts, errors, sources)) == counts:
                    for shortfall in until.shortfalls(errors):
                        _log.warning(shortfall)
                    break
                fits = sum(one.fits * more[key] for one, key in zip(cells.conditions, sources, strict=True))
                check_size(fits, "The replications that this precision needs")
                counts, jobs = more, run.missing(more)
        if progress and (tracebacks := run.never_worked()):
            _log.warning(tracebacks)
        return results

    def dry_run(
        self,
        out: str | Path | None = None,
        *,
        workers: int | None = None,
        executor: Any = None,
        shard: str | tuple[int, int] | None = None,
    ) -> Forecast:
        """Times a few replications, and forecasts the time and disk of `run`. It stores nothing."""
        stop_loading_at(self)
        cells = self._cells()
        with (
            tempfile.TemporaryDirectory() as empty,
            open_workers(workers, executor, code=cells.loaded_code) as pool,
            Run(cells, Store(out or empty), pool, progress=True, shard=as_shard(shard)) as run,
        ):
            run.store.check()
            return forecast(run, run.missing(dict.fromkeys(cells.sources, self.replications)))

    def status(self, out: str | Path) -> Status:
        """What the folder `out` holds of this study as it stands now. It changes nothing."""
        store, cells = Store(out), self._cells()
        counts = dict.fromkeys(cells.sources, self.replications)
        manifest = cells.manifest({}, counts, store.manifest())
        guard = Guard(cells, store, Workers())
        try:
            return status_of(store, manifest, guard.changed(stored_rows(store, guard.columns)))
        finally:
            cells.ignore_side_effects()

    def simulate(self, replication: int = 1, condition: Any = None) -> Simulation | SampleSimulation:
        """The data set that the estimators get, with its truth. The arguments are those of `replay`."""
        cells = self._cells(condition or 0)
        with global_state_kept():
            return cells.source_of[0].data.data_set(_replications(replication))

    def replay(
        self,
        replication: int = 1,
        condition: Any = None,
        estimator: str | None = None,
        participant: Hashable = None,
    ) -> Replay:
        """Fits a replication again in this process, with the same data and random numbers, for a debugger.

        Errors are raised, and no time limit holds. Replications count from 1. `condition` is a number, from
        0, or `{path: value}`. `estimator` and `participant` narrow the replay to one of each.
        """
        cells = self._cells(condition or 0)
        if estimator is not None and estimator not in cells.keys_of[0]:
            raise unknown_name("estimator", estimator, cells.keys_of[0], "this condition")
        names = list(cells.keys_of[0]) if estimator is None else [estimator]
        who = None if pd.isna(participant) else participant
        try:
            return replay(cells, _replications(replication), names, who)
        finally:
            cells.ignore_side_effects()

    def export_trials(self, path: str | Path, condition: Any = None, overwrite: bool = False) -> int:
        """Writes the data sets, without their truths, to a CSV file, and returns how many there are.

        `condition` limits them as `only` does. `External` reads back what is fitted to them elsewhere.
        """
        stop_loading_at(self)
        path, cells = new_file(path, overwrite), self._cells()
        labels = [one.labels for one in cells.conditions]
        chosen = range(len(labels)) if condition is None else matching(labels, condition, "condition")
        return write_trials(cells, chosen, self.replications, path)

    def __repr__(self) -> str:
        count = len(self.sweep.variations)
        conditions = "conditions" if count > 1 else "condition"
        return (
            f"<Study{f' {self.title!r}' if self.title else ''}: {count} {conditions}, "
            f"{self.replications} replications of {', '.join(self.estimators)}, seed {self.seed}>"
        )

    def _conditions(self) -> list[Condition]:
        return build_conditions(self.generator, self.design, self.estimators, self.sweep, self.only)

    def _cells(self, condition: Any = None) -> Cells:
        conditions = self._conditions()
        if condition is not None:
            found = matching([one.labels for one in conditions], condition, "condition")
            if len(found) > 1:
                raise InputError(f"{condition!r} fits {len(found)} conditions. Name one, or give its number.")
            conditions = [conditions[found[0]]]
        return Cells(conditions, self.seed, self.keep, time_limits(self.time_limit, self.estimators))

    def _description(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "notes": self.notes,
            "seed": self.seed,
            "newcomer": self.newcomer,
            "units": self._units(),
            "generator": self._described("generator", self.generator),
            "design": self._described("design", self.design),
            "estimators": {
                name: self._described(f"estimators.{name}", given) for name, given in self.estimators.items()
            },
        }

    def _units(self) -> dict[str, str]:
        """The declared unit of each family, and none where the conditions' generators disagree."""
        units: dict[str, str] = {}
        for condition in self._conditions():
            for entry in entries_of(condition.generator, condition.design):
                unit = entry.declaration.unit
                units[entry.family] = unit if units.get(entry.family, unit) == unit else ""
        return units

    def _described(self, path: str, given: Any) -> str:
        """A part as it was given, or each alternative where every condition replaces it."""
        if not all(path in variation.changes for variation in self.sweep.variations):
            return describe(given)
        alternatives = {
            id(variation.changes[path]): (variation.labels.get(path), variation.changes[path])
            for variation in self.sweep.variations
        }
        return "\n".join(
            f"{label}: {describe(part)}" if isinstance(label, str) else describe(part)
            for label, part in alternatives.values()
        )

    def _check_goal(self, until: Any, shard: tuple[int, int] | None, out: Any) -> None:
        if shard and out is None:
            raise InputError("A shard needs a folder to leave its results in: give out=.")
        if until is None:
            return
        if not isinstance(until, Precision):
            raise InputError(f'until must be such as rs.Precision("bias", 0.001); got {until!r}.')
        if shard:
            raise InputError("A shard sees only part of the results, so it cannot run until a precision.")
        until.check(self.estimators)


def load_study(source: str | Path) -> Study:
    """The study of a file that defines `study`, of `"FILE.py:NAME"`, or of a shipped scenario."""
    path, name = locate_study(source)
    study = load_from(path, name)
    if not isinstance(study, Study):
        raise InputError(f"`{name}` in {path} must be an rs.Study, not a {type(study).__name__}.")
    return study
