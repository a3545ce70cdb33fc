"""A study's data sets and fits once more, in this process."""

from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import attrs
import pandas as pd

from racesim.contracts import Fit, SampleFit, SampleSimulation, Simulation, Truth
from racesim.display import Shown
from racesim.errors import InputError, unknown_name
from racesim.execution.adapters import as_estimator
from racesim.execution.sampling import Sampler, as_sample, dataset_id, participant_id, people_of
from racesim.execution.streams import global_state_kept, lent_stream
from racesim.execution.workers import one_thread
from racesim.files import replacing
from racesim.study.external import External
from racesim.study.plan import Plan, Source

ROWS_A_WRITE = 100_000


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


def sampler_of(plan: Plan, source: Source) -> Sampler:
    return Sampler(source.generator, source.design, plan.seed, source.stream)


def replay(plan: Plan, replication: int, names: Sequence[str], participant: Hashable) -> Replay:
    """Replays the plan's first condition."""
    source = plan.source_of[0]
    with global_state_kept(), one_thread():
        sampler = sampler_of(plan, source)
        simulation = sampler.simulate(replication)
        people = people_of(simulation)
        places = {str(name): place for place, (name, _) in enumerate(people)}
        if participant is not None and str(participant) not in places:
            raise unknown_name("participant", participant, places)
        chosen = [places[str(participant)]] if participant is not None else range(len(people))

        def fit(name: str, data: Simulation | SampleSimulation, place: int) -> Fit | SampleFit:
            estimator = plan.cells_of[0][name].estimator
            if isinstance(estimator, External):
                return estimator.look_up(dataset_id(source.key, replication), simulation, place)
            rng = lent_stream(sampler.fit_stream(replication, place, name))
            return as_estimator(estimator).fit(data.trials.copy(), rng)

        shown = simulation if participant is None else people[chosen[0]][1]
        fits: dict[str, Fit | SampleFit] = {}
        for name in names:
            if plan.cells_of[0][name].whole_sample:
                fits[name] = fit(name, as_sample(simulation), 0)
            elif isinstance(shown, Simulation):
                fits[name] = fit(name, shown, chosen[0])
            else:
                each = {people[place][0]: fit(name, people[place][1], place) for place in chosen}
                fits[name] = SampleFit(people=each, population=Fit())  # type: ignore[arg-type]
        return Replay(shown.trials, shown.truth, fits)


def write_trials(plan: Plan, conditions: Sequence[int], replications: int, path: Path) -> int:
    """Writes each data set once, without its truth, and returns how many there are."""
    from racesim.report.text import write_csv

    sources = list(dict.fromkeys(plan.source_of[number] for number in conditions))
    with global_state_kept(), replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        first = (people_of(sampler_of(plan, source).simulate(1))[0][1].trials for source in sources)
        own = dict.fromkeys(name for trials in first for name in trials)
        columns = ["study_condition", "replication", "dataset", "participant"]
        for name in set(columns[:3]) & set(own):
            raise InputError(
                f"The trials have a column {name!r}, which the file needs for itself. Rename it."
            )
        columns += [name for name in own if name != "participant"]
        write_csv(pd.DataFrame(columns=columns), file)
        for source in sources:
            for batch in _batches(sampler_of(plan, source), source, replications):
                write_csv(batch.reindex(columns=columns), file, header=False)
    return len(sources) * replications


def _batches(sampler: Sampler, source: Source, replications: int) -> Iterator[pd.DataFrame]:
    frames, labels, rows = [], [], 0
    for replication in range(1, replications + 1):
        simulation, dataset = sampler.simulate(replication), dataset_id(source.key, replication)
        for place, (_, person) in enumerate(people_of(simulation)):
            frames.append(person.trials)
            labels.append(
                (source.condition, replication, dataset, participant_id(dataset, simulation, place))
            )
            rows += len(person.trials)
        if rows >= ROWS_A_WRITE or replication == replications:
            names = pd.DataFrame(labels, columns=["study_condition", "replication", "dataset", "participant"])
            names = names.loc[names.index.repeat(list(map(len, frames)))].reset_index(drop=True)
            yield pd.concat(frames, ignore_index=True).assign(**names)
            frames, labels, rows = [], [], 0
