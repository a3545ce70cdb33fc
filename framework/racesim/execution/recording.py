"""A task's results as rows of the store."""

from collections.abc import Hashable
from typing import Any

from racesim.contracts import OK, Fit, SampleFit, SampleSimulation, Simulation
from racesim.execution.attempts import Attempt, failure
from racesim.execution.keeping import Keeper
from racesim.execution.scoring import NO_SCORES, MalformedFit, Row, TruthHooks, diagnostic_scores, scores

# Where a fit belongs: its cell, its replication, its number there, and how many fits that replication takes.
Slot = tuple[str, int, int, int]


class Recorder:
    """`returned` counts the fits that gave something that could be scored."""

    def __init__(self, keep: tuple[str, ...]) -> None:
        self.rows: list[Row] = []
        self.keeper, self._keep = Keeper(keep), keep
        self.returned = 0

    def add_data(self, slot: Slot, participant: Hashable, person: Simulation) -> None:
        scored = diagnostic_scores(person.truth)
        if "trials" in self._keep:
            self.keeper.add_trials(*slot[:2], participant, person)
            scored = scored or NO_SCORES  # a row, so that they are kept only once
        if scored:
            head = (*slot, str(participant), OK, "", None, 0)
            self.rows += [head + row for row in scored]

    def add_person(
        self,
        slot: Slot,
        tried: Attempt,
        participant: Hashable,
        person: Simulation,
        truths: TruthHooks,
        stream: str,
    ) -> None:
        try:
            self._add(slot, tried, tried.fit, participant, person, truths, stream, slot[2] == 0)
        except MalformedFit as error:
            return self.add_person(slot, failure(error, tried.seconds), participant, person, truths, stream)
        self.returned += tried.traceback is None

    def add_sample(
        self, slot: Slot, tried: Attempt, sample: SampleSimulation, truths: TruthHooks, stream: str
    ) -> None:
        fit = tried.fit if isinstance(tried.fit, SampleFit) else SampleFit(people={}, population=tried.fit)
        fits, whole, before = (
            {str(name): own for name, own in fit.people.items()},
            fit.population,
            len(self.rows),
        )
        try:
            if strangers := fits.keys() - set(map(str, sample.people)):
                raise MalformedFit(f"The sample has no participant {min(strangers)}.")
            for place, (name, person) in enumerate(sample.people.items() if fits else ()):
                own = fits.get(str(name)) or Fit(status="missing from the sample's fit")
                self._add(slot, tried, own, name, person, truths, f"{stream}/{place}", place == 0)
            if not (fits and _says_nothing(whole)):
                self._add(slot, tried, whole, None, sample, truths, stream, False)
        except MalformedFit as error:
            del self.rows[before:]
            return self.add_sample(slot, failure(error, tried.seconds), sample, truths, stream)
        self.returned += tried.traceback is None

    def _add(
        self,
        slot: Slot,
        tried: Attempt,
        fit: Any,
        participant: Hashable,
        data: Simulation | SampleSimulation,
        truths: TruthHooks,
        stream: str,
        first_person: bool,
    ) -> None:
        if not isinstance(fit, Fit):
            raise MalformedFit(
                f"Expected an rs.Fit, not a {type(fit).__name__}. Should whole_sample be True?"
            )
        if not isinstance(fit.status, str):
            raise MalformedFit(f'Fit.status must be "ok", or text that says what went wrong: {fit.status!r}.')
        scored = (
            NO_SCORES if tried.traceback is not None else scores(fit, data.truth, truths.of(data), stream)
        )
        notes = ""
        if fit.notes or tried.warnings:
            notes = "; ".join(
                map(str, (*([fit.notes] if isinstance(fit.notes, str) else fit.notes), *tried.warnings))
            )
        who = None if participant is None else str(participant)
        head = (*slot, who, fit.status, notes, tried.traceback, tried.seconds)
        self.rows += [head + row for row in scored]
        if self._keep:
            self.keeper.add_fit(*slot[:2], participant, data, fit)
        if first_person and slot[1] == 1 and isinstance(data, Simulation):
            self.keeper.add_example(slot[0], participant, data, fit)


def _says_nothing(fit: Any) -> bool:
    return isinstance(fit, Fit) and not (fit.estimates or fit.draws or fit.notes) and fit.status == OK
