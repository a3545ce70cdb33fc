"""Where data sets come from, and how their people and their fits' random streams are named."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, ClassVar

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import SampleSimulation, Settles, Simulation, offers
from racesim.errors import InputError
from racesim.execution.digests import digest
from racesim.execution.streams import StreamName, global_state_kept, seeding_stream

DataSet = Simulation | SampleSimulation
StartStream = Callable[[StreamName], np.random.Generator]


class DataSets(ABC):
    """A data set for each replication, counted from 1. It is the same whenever and wherever it is made."""

    simulated: ClassVar[bool] = True

    @abstractmethod
    def data_set(self, replication: int, start: StartStream = seeding_stream) -> DataSet:
        """Call it inside `global_state_kept`. `start` gives the random stream of a name."""

    @abstractmethod
    def fit_stream(self, replication: int, place: int, estimator: str) -> StreamName:
        """The stream for the fit of the person at this place in the sample."""

    def part(self, replications: Sequence[int]) -> "DataSets":
        """What another process needs for these replications."""
        return self


@attrs.frozen(eq=False, slots=False)
class Simulated(DataSets):
    """A generator in a design. `stream` is the stem of the names of its streams."""

    generator: Any
    design: Any
    seed: int
    stream: str

    def data_set(self, replication: int, start: StartStream = seeding_stream) -> DataSet:
        try:
            simulation = self._settled.simulate(self.design, start(f"{self.stream}/{replication}"))
        except Exception as error:
            error.add_note(f"Raised by the generator in replication {replication}.")
            raise
        if isinstance(simulation, Simulation):
            return simulation
        if not isinstance(simulation, SampleSimulation):
            raise InputError(
                f"{type(self.generator).__name__}.simulate must return rs.Simulation(trials=..., truth=...) "
                f"or an rs.SampleSimulation, not a {type(simulation).__name__}."
            )
        if not simulation.people:
            raise InputError(f"{type(self.generator).__name__}.simulate returned a sample of nobody.")
        return simulation

    def fit_stream(self, replication: int, place: int, estimator: str) -> str:
        return f"{self.stream}/{replication}/{place}/{estimator}"

    @cached_property
    def _settled(self) -> Any:
        if not offers(self.generator, Settles):
            return self.generator
        # The same stream in every condition, so that a population keeps its people throughout.
        with global_state_kept():
            return self.generator.settle(seeding_stream(f"settle/{self.seed}"))


@attrs.frozen(eq=False)
class Observed(DataSets):
    """Trials that were recorded. Both functions take a replication."""

    read: Callable[[int], DataSet]
    stream_of: Callable[[int], str]
    simulated: ClassVar[bool] = False

    def data_set(self, replication: int, start: StartStream = seeding_stream) -> DataSet:
        return self.read(replication)

    def fit_stream(self, replication: int, place: int, estimator: str) -> str:
        return self.stream_of(replication)

    def part(self, replications: Sequence[int]) -> "Observed":
        data = {replication: self.read(replication) for replication in replications}
        streams = {replication: self.stream_of(replication) for replication in replications}
        return Observed(data.__getitem__, streams.__getitem__)


def people_of(simulation: DataSet) -> list[tuple[Hashable, Simulation]]:
    return [(1, simulation)] if isinstance(simulation, Simulation) else list(simulation.people.items())


def require_same_trials(once: DataSet, again: DataSet) -> None:
    """Refuses a generator with a state of its own, which would repeat its data in each process and run."""
    pairs = zip_longest(people_of(once), people_of(again))
    if not all(one and other and one[1].trials.equals(other[1].trials) for one, other in pairs):
        raise InputError(
            "The generator gives other trials when it gets the same `rng` again, so data sets could be "
            "counted twice. In the generator and the design, draw only from the `rng` that is passed in, "
            "and keep nothing from one data set to the next."
        )


def as_sample(simulation: DataSet) -> SampleSimulation:
    """One person is a sample of one, whose truth is the population's too."""
    if isinstance(simulation, SampleSimulation):
        return simulation
    return SampleSimulation(people={1: simulation}, truth=simulation.truth)


def dataset_id(people: Iterable[pd.DataFrame], replication: int) -> str:
    """A data set's name in files. It follows from each person's trials, so it lasts just as long as they do.

    It starts with a letter, so that no program reads it as a number.
    """
    return f"d{digest(*map(trials_digest, people))[:10]}-{replication}"


def id_of(simulation: DataSet, replication: int) -> str:
    return dataset_id((person.trials for _, person in people_of(simulation)), replication)


def trials_digest(trials: pd.DataFrame) -> str:
    """A digest of one person's trials that outlasts another platform's last digits, and a CSV file."""
    columns: dict[str, object] = {}
    for name, column in trials.items():
        try:
            with np.errstate(over="ignore"):
                numbers = column.to_numpy(float, na_value=np.nan).astype(np.float32)
        except (TypeError, ValueError):
            texts = column.to_numpy(object, na_value="")
            if any(texts):
                columns[str(name)] = [str(text).lstrip("'") for text in texts]  # as a formula is defused
        else:
            if not (empty := np.isnan(numbers)).all():
                columns[str(name)] = hashlib.sha256(np.where(empty, np.nan, numbers + 0).tobytes()).digest()
    columns.pop("participant", None)
    return digest(sorted(columns.items()))


def participant_id(dataset: str, simulation: DataSet, person: int) -> str:
    """A person's name in files, which is unique in the study."""
    return dataset if isinstance(simulation, Simulation) else f"{dataset}-{person + 1}"
