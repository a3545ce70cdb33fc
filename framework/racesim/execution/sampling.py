"""A source's data sets."""

from collections.abc import Callable, Hashable
from typing import Any

from racesim.contracts import SampleSimulation, Simulation
from racesim.errors import InputError
from racesim.execution.streams import lent_stream

People = list[tuple[Hashable, Simulation]]


class Sampler:
    """Simulates a replication from its own stream. Use it inside `global_state_kept`."""

    def __init__(
        self, generator: Any, design: Any, seed: int, stream: str, start: Callable[[str], Any] = lent_stream
    ) -> None:
        # The same stream in every condition, so that a population keeps its people throughout.
        settle = getattr(generator, "settle", None)
        self._generator = settle(start(f"settle/{seed}")) if settle else generator
        self._design, self._stream, self._start = design, stream, start

    def simulate(self, replication: int) -> Simulation | SampleSimulation:
        simulation = self._generator.simulate(self._design, self._start(f"{self._stream}/{replication}"))
        if isinstance(simulation, Simulation):
            return simulation
        if not isinstance(simulation, SampleSimulation):
            raise InputError(
                f"{type(self._generator).__name__}.simulate must return rs.Simulation(trials=..., truth=...) "
                f"or an rs.SampleSimulation, not a {type(simulation).__name__}."
            )
        if not simulation.people:
            raise InputError(f"{type(self._generator).__name__}.simulate returned a sample of nobody.")
        return simulation

    def fit_stream(self, replication: int, person: int, estimator: str) -> str:
        return f"{self._stream}/{replication}/{person}/{estimator}"


def people_of(simulation: Simulation | SampleSimulation) -> People:
    return [(1, simulation)] if isinstance(simulation, Simulation) else list(simulation.people.items())


def as_sample(simulation: Simulation | SampleSimulation) -> SampleSimulation:
    """One person is a sample of one, whose truth is the population's too."""
    if isinstance(simulation, SampleSimulation):
        return simulation
    return SampleSimulation(people={1: simulation}, truth=simulation.truth)


def dataset_id(source_key: str, replication: int) -> str:
    """A data set's name in files. It starts with a letter, so that no program reads it as a number."""
    return f"d{source_key[:10]}-{replication}"


def participant_id(dataset: str, simulation: Simulation | SampleSimulation, person: int) -> str:
    """A person's name in files, which is unique in the study."""
    return dataset if isinstance(simulation, Simulation) else f"{dataset}-{person + 1}"
