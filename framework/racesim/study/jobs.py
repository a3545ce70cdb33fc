"""The work that a plan still lacks, given the fits that are stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.study.plan import Plan, Source


@attrs.frozen(eq=False)
class Job:
    """Some cells of a source, on some replications. With `people`, just those of a single replication.

    A sample's size may vary, so `onward` adds whoever comes after them.
    `record` says whether the data's own diagnostics are to be stored too.
    """

    source: str
    cells: tuple[str, ...]
    replications: Integers
    people: Integers | None = None
    record: bool = True
    onward: bool = False
    deaths: int = 0

    def places(self, sample_size: int) -> Sequence[int]:
        """The job's people in a sample, counted from 0."""
        if self.people is None:
            return range(sample_size)
        later = range(self.people[-1] + 1, sample_size) if self.onward else ()
        return [*self.people[self.people < sample_size].tolist(), *later]

    def after(self, replication: int, place: int, sample_size: int) -> list["Job"]:
        """What is left once the work has got to this person of this replication."""
        people = np.array([later for later in self.places(sample_size) if later > place], int)
        later = self.replications[self.replications > replication]
        begun = attrs.evolve(self, replications=np.array([replication]), people=people, onward=False)
        return [begun] * bool(len(people)) + [attrs.evolve(self, replications=later)] * bool(len(later))

    def share(self, sample_size: int | None) -> float:
        """The job's size in replications."""
        if self.people is None:
            return len(self.replications)
        return len(self.people) / (sample_size or int(self.people.max()) + 1)

    def split_people(self, first: int, sample_size: int) -> tuple["Job", "Job"]:
        people = np.arange(sample_size) if self.people is None else self.people
        rest = attrs.evolve(self, people=people[first:], onward=self.onward or self.people is None)
        return attrs.evolve(self, people=people[:first], onward=False), rest


class Ledger:
    """Which fits are stored. A replication takes one fit for each person, or one for the whole sample."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._replication, self._fit, self._fits = (
            rows[name].to_numpy() for name in ("replication", "fit", "fits")
        )
        self._rows = rows.groupby("cell", observed=True).indices

    def progress(self, cell: str, replications: int) -> Floats:
        """The share of each replication that is done, from replication 1 on."""
        rows = self._rows.get(cell, [])
        _, first = np.unique(
            self._replication[rows].astype(np.int64) << 32 | self._fit[rows], return_index=True
        )
        replication, fits = self._replication[rows][first], self._fits[rows][first]
        wanted = replication <= replications
        needed = np.ones(replications + 1)
        needed[replication[wanted]] = fits[wanted]
        return (np.bincount(replication[wanted], minlength=replications + 1) / needed)[1:]

    def people_done(self, cell: str, replication: int) -> tuple[set[int], int]:
        """The people of a replication that are fitted, and how many it has (0 if that is not known)."""
        rows = self._rows.get(cell, np.empty(0, int))
        rows = rows[self._replication[rows] == replication]
        return set(self._fit[rows].tolist()), int(self._fits[rows].max(initial=0))


def wanted_replications(
    plan: Plan, replications: Mapping[str, int], shard: tuple[int, int] | None
) -> dict[str, Integers]:
    """By source. Each source starts at another shard, so that a few replications are spread too."""
    index, shards = shard or (1, 1)
    return {
        key: np.arange((index - 1 - place) % shards + 1, replications[key] + 1, shards)
        for place, key in enumerate(sorted(plan.sources))
    }


def missing_jobs(plan: Plan, ledger: Ledger, wanted: Mapping[str, Integers]) -> list[Job]:
    jobs: list[Job] = []
    for source in plan.sources.values():
        kinds = [
            [key for key, cell in source.cells.items() if cell.whole_sample == whole]
            for whole in (False, True)
        ]
        for order, cells in enumerate(filter(None, kinds)):
            jobs += _missing(source, cells, order == 0, ledger, wanted[source.key])
    return jobs


def _missing(
    source: Source, cells: list[str], record: bool, ledger: Ledger, wanted: Integers
) -> Iterator[Job]:
    keys = [*cells, source.record]
    done = np.array([ledger.progress(key, int(wanted.max(initial=0)))[wanted - 1] for key in keys])
    if not record:
        done[-1] = 1
    open_ = (done[:-1] < 1).any(axis=0)
    begun = open_ & ((done > 0) & (done < 1)).any(axis=0) & (not source.cells[cells[0]].whole_sample)
    for replication in wanted[begun]:
        stored = [ledger.people_done(key, replication) for key in keys]
        people = defaultdict(list)
        for person in range(max(count for _, count in stored)):
            people[tuple(person not in fitted for fitted, _ in stored)].append(person)
        for lacks, which in people.items():
            if any(lacks[:-1]):
                chosen = tuple(key for key, lack in zip(cells, lacks, strict=False) if lack)
                yield Job(source.key, chosen, np.array([replication]), np.array(which), record and lacks[-1])
    left, lacking = wanted[open_ & ~begun], done[:, open_ & ~begun] < 1
    while len(left):
        pattern = lacking[:, 0]
        alike = (lacking == pattern[:, None]).all(axis=0)
        chosen = tuple(key for key, lack in zip(cells, pattern, strict=False) if lack)
        yield Job(source.key, chosen, left[alike], None, bool(pattern[-1]))
        left, lacking = left[~alike], lacking[:, ~alike]
