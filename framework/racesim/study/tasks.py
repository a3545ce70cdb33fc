"""What goes to a worker, and what comes back."""

import pickle
from collections import defaultdict
from typing import Any

import attrs
import pyarrow as pa

from racesim.study.jobs import Job


@attrs.frozen
class Parcel:
    """A user's object: itself for this process, and `packed` for another."""

    content: Any = None
    packed: bytes | None = None

    def open(self) -> Any:
        return pickle.loads(self.packed) if self.content is None and self.packed else self.content


@attrs.frozen
class CellOrder:
    key: str
    name: str
    estimator: Parcel
    time_limit: float | None


@attrs.frozen(kw_only=True)
class Task:
    """A job with all that it takes. A `probe` only counts the people of the job's first replication."""

    run: str
    job: Job
    seed: int
    stream: str
    record: str
    source: Parcel
    cells: tuple[CellOrder, ...]
    keep: tuple[str, ...]
    seconds: float
    probe: bool
    remote: bool
    announce: bool
    package: str | None


@attrs.define
class Outcome:
    """What a task did, and the jobs that it leaves. `share` counts replications; times omit compiling."""

    rows: pa.Table = None
    kept: dict[tuple[str, str], pa.Table] = attrs.field(factory=dict)
    left: list[Job] = attrs.field(factory=list)
    share: float = 0
    people: int = 1
    fits: int = 0
    returned: int = 0
    seconds: float = 0
    fitting: dict[str, float] = attrs.field(factory=lambda: defaultdict(float))
    simulating: float = 0

    @property
    def not_fitting(self) -> float:
        """The other time that `share` took. A sample is simulated whole, however few of it are fitted."""
        return max(1e-7, self.seconds - sum(self.fitting.values()) - self.simulating * max(0, 1 - self.share))
