"""A simulation study: what it is, and what can be done with it."""

import sys
import tempfile
from collections.abc import Hashable, Iterable, Mapping
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from racesim.contracts import SampleSimulation, Simulation
from racesim.errors import InputError, unknown_name, whole_number
from racesim.execution.keeping import KINDS
from racesim.execution.streams import global_state_kept
from racesim.execution.workers import open_workers
from racesim.files import new_file
from racesim.storage.store import Store
from racesim.study.conditions import Condition, build_conditions, matching
from racesim.study.loading import stop_loading_at
from racesim.study.manifest import build_manifest, index_of
from racesim.study.plan import Plan
from racesim.study.precision import FEWEST_REPLICATIONS, MOST_REPLICATIONS, Precision
from racesim.study.replaying import Replay, replay, sampler_of, write_trials
from racesim.study.results import Results
from racesim.study.shards import as_shard
from racesim.study.status import Status, status_of
from racesim.study.sweeps import Sweep, as_sweep

if TYPE_CHECKING:
    from racesim.study.forecast import Forecast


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

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.only, Mapping):
            raise InputError(f'only must be a dict such as {{"name": "baseline"}}; got {self.only!r}.')
        self._time_limits()
        self._conditions()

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
        from racesim.study.running import Run

        stop_loading_at(self)
        part = as_shard(shard)
        self._check_goal(until, part, out)
        plan = self._plan()
        counts = dict.fromkeys(plan.sources, max(self.replications, FEWEST_REPLICATIONS if until else 1))
        temporary = tempfile.TemporaryDirectory(prefix="racesim-") if out is None else None
        store = Store(temporary.name if temporary else str(out))
        store.check_usable()
        with ExitStack() as stack:
            pool = stack.enter_context(open_workers(workers, executor, plan.imported_late))
            stack.callback(plan.forgive_own_traces)
            claim = store.claimed(f"shard-{part[0]}-of-{part[1]}" if part else "run")
            run = Run(plan, store, pool, progress=progress, shard=part, stop_early=stop_early)
            if store.folder.exists():
                stack.enter_context(claim)
                jobs = run.missing(counts, retry_failed)
            else:  # input that is refused leaves no folder behind
                jobs = run.missing(counts)
                stack.enter_context(claim)
            while True:
                manifest = build_manifest(self, plan, counts, store, part)
                store.write_manifest(manifest, index_of(manifest))
                run.perform(jobs)
                results = Results._of(store, manifest, temporary)
                errors = until.errors(results.tables, plan) if until else {}
                if until is None or (more := until.next_replications(counts, errors)) == counts:
                    break
                counts, jobs = more, run.missing(more)
        if until and max(errors.values()) > until.mcse:
            print(until.shortfall(errors), file=sys.stderr)
        if progress and (tracebacks := run.never_worked()):
            print(tracebacks, file=sys.stderr)
        return results

    def dry_run(
        self,
        out: str | Path | None = None,
        *,
        workers: int | None = None,
        executor: Any = None,
        shard: str | tuple[int, int] | None = None,
    ) -> "Forecast":
        """Times a few replications, and forecasts the time and disk of `run`. It stores nothing."""
        from racesim.study.forecast import forecast
        from racesim.study.running import Run

        stop_loading_at(self)
        plan = self._plan()
        with (
            tempfile.TemporaryDirectory() as empty,
            open_workers(workers, executor, plan.imported_late) as pool,
        ):
            store = Store(empty if out is None else out)
            store.check_usable()
            run = Run(plan, store, pool, progress=True, shard=as_shard(shard))
            try:
                return forecast(run, run.missing(dict.fromkeys(plan.sources, self.replications)), pool.count)
            finally:
                run.tidy()
                plan.forgive_own_traces()

    def status(self, out: str | Path) -> Status:
        """What the folder `out` holds of this study as it stands now. It changes nothing."""
        store, plan = Store(out), self._plan()
        store.manifest()
        return status_of(
            store, build_manifest(self, plan, dict.fromkeys(plan.sources, self.replications), store)
        )

    def simulate(self, replication: int = 1, condition: Any = None) -> Simulation | SampleSimulation:
        """The data set that the estimators get, with its truth. The arguments are those of `replay`."""
        plan = self._plan(condition or 0)
        with global_state_kept():
            return sampler_of(plan, plan.source_of[0]).simulate(_replications(replication))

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
        plan = self._plan(condition or 0)
        if estimator is not None and estimator not in plan.cells_of[0]:
            raise unknown_name("estimator", estimator, plan.cells_of[0], "this condition")
        names = list(plan.cells_of[0]) if estimator is None else [estimator]
        who = None if pd.isna(participant) else participant
        try:
            return replay(plan, _replications(replication), names, who)
        finally:
            plan.forgive_own_traces()

    def export_trials(self, path: str | Path, condition: Any = None, overwrite: bool = False) -> int:
        """Writes the data sets, without their truths, to a CSV file, and returns how many there are.

        `condition` limits them as `only` does. `External` reads back what is fitted to them elsewhere.
        """
        stop_loading_at(self)
        path, plan = new_file(path, overwrite), self._plan()
        labels = [one.labels for one in plan.conditions]
        chosen = range(len(labels)) if condition is None else matching(labels, condition, "condition")
        return write_trials(plan, chosen, self.replications, path)

    def __repr__(self) -> str:
        count = len(self.sweep.variations)
        return (
            f"<Study{f' {self.title!r}' if self.title else ''}: {count} condition{'s' * (count > 1)}, "
            f"{self.replications} replications of {', '.join(self.estimators)}, seed {self.seed}>"
        )

    def _conditions(self) -> list[Condition]:
        return build_conditions(self.generator, self.design, self.estimators, self.sweep, self.only)

    def _plan(self, condition: Any = None) -> Plan:
        conditions = self._conditions()
        if condition is not None:
            found = matching([one.labels for one in conditions], condition, "condition")
            if len(found) > 1:
                raise InputError(f"{condition!r} fits {len(found)} conditions. Name one, or give its number.")
            conditions = [conditions[found[0]]]
        return Plan(conditions, self.seed, self.keep, self._time_limits())

    def _time_limits(self) -> dict[str, float]:
        given = self.time_limit
        limits: dict[str, Any] = (
            dict(given) if isinstance(given, Mapping) else dict.fromkeys(self.estimators, given)
        )
        for name, seconds in limits.items():
            if name not in self.estimators:
                raise unknown_name("estimator", name, self.estimators, "time_limit=")
            if seconds is not None and not (isinstance(seconds, Real) and 0 < float(seconds) < 1e7):
                raise InputError(f"time_limit must be in seconds, above 0 and under 1e7; got {seconds!r}.")
        return {name: float(seconds) for name, seconds in limits.items() if seconds is not None}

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
