"""A study's data sets and fits once more, in this process."""

from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import Fit, SampleFit, Simulation, Truth
from racesim.display import Shown
from racesim.errors import InputError, unknown_name
from racesim.execution.data_sets import id_of, participant_id, people_of
from racesim.execution.engine import Engine, Source
from racesim.execution.streams import global_state_kept
from racesim.execution.workers import Workers
from racesim.files import replacing
from racesim.study.cells import Cells

ROWS_A_WRITE = 100_000
LABELS = ["study_condition", "replication", "dataset", "participant"]


@attrs.frozen(eq=False, repr=False)
class Replay(Shown):
    """The trials and truth of a replication, or of one participant in it, and each estimator's fit."""

    trials: pd.DataFrame
    truth: Truth
    fits: dict[str, Fit | SampleFit]

    def _parts(self) -> Iterator[str | pd.DataFrame]:
        yield f"Replay: {len(self.trials):,} .trials, .truth and .fits"
        for name, fit in self.fits.items():
            yield name
            yield from fit._parts()


def replay(cells: Cells, replication: int, names: Sequence[str], participant: Hashable) -> Replay:
    """Replays the first condition."""
    source, keys = cells.source_of[0], cells.keys_of[0]
    source = attrs.evolve(source, cells={keys[name]: source.cells[keys[name]] for name in names})
    with Engine([source], Workers(), debugging=True) as engine:
        shown = engine.data_set(source, replication)
        people, jobs, place = people_of(shown), source.jobs([replication]), 0
        if participant is not None:
            places = {str(name): place for place, (name, _) in enumerate(people)}
            if str(participant) not in places:
                raise unknown_name("participant", participant, places)
            place = places[str(participant)]
            shown = people[place][1]
            jobs = [job if job.whole_sample else attrs.evolve(job, people=np.array([place])) for job in jobs]
        attempts = dict(engine.attempts(jobs))
    fits: dict[str, Any] = {}
    for key, fitter in source.cells.items():
        if fitter.whole_sample or isinstance(shown, Simulation):
            fits[fitter.name] = attempts[key, replication, 0 if fitter.whole_sample else place].fit
        else:
            each: Any = {who: attempts[key, replication, n].fit for n, (who, _) in enumerate(people)}
            fits[fitter.name] = SampleFit(people=each, population=Fit())
    return Replay(shown.trials, shown.truth, fits)


def write_trials(cells: Cells, conditions: Sequence[int], replications: int, path: Path) -> int:
    """Writes each data set once, without its truth, and returns how many there are."""
    from racesim.report.text import write_csv

    first_condition = {source: number for number, source in reversed(list(enumerate(cells.source_of)))}
    sources = list(dict.fromkeys(cells.source_of[number] for number in conditions))
    with global_state_kept(), replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        first = (people_of(source.data.data_set(1))[0][1].trials for source in sources)
        own = dict.fromkeys(name for trials in first for name in trials)
        for name in set(LABELS[:3]) & set(own):
            raise InputError(
                f"The trials have a column {name!r}, which the file needs for itself. Rename it."
            )
        columns = [*LABELS, *(name for name in own if name != "participant")]
        write_csv(pd.DataFrame(columns=columns), file)
        written: set[str] = set()
        for source in sources:
            for batch in _batches(source, first_condition[source], replications, written):
                write_csv(batch.reindex(columns=columns), file, header=False)
    return len(written)


def _batches(source: Source, condition: int, replications: int, written: set[str]) -> Iterator[pd.DataFrame]:
    frames, labels, rows = [], [], 0
    for replication in range(1, replications + 1):
        simulation = source.data.data_set(replication)
        dataset = id_of(simulation, replication)
        for place, (_, person) in enumerate(() if dataset in written else people_of(simulation)):
            frames.append(person.trials)
            labels.append((condition, replication, dataset, participant_id(dataset, simulation, place)))
            rows += len(person.trials)
        written.add(dataset)
        if rows >= ROWS_A_WRITE or (frames and replication == replications):
            names = pd.DataFrame(labels, columns=LABELS)
            names = names.loc[names.index.repeat(list(map(len, frames)))].reset_index(drop=True)
            yield pd.concat(frames, ignore_index=True).assign(**names)
            frames, labels, rows = [], [], 0
