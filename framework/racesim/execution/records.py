"""From a fit and its truth to rows of results. This is the only place where the two meet."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from racesim.arrays import Floats, Integers
from racesim.contracts import OK, Estimate, Fit, SampleFit, SampleSimulation, Simulation, Truth
from racesim.errors import unknown_name
from racesim.execution.adapters import Fitter
from racesim.execution.attempts import Attempt, failure
from racesim.execution.data_sets import DataSet, trials_digest
from racesim.execution.digests import value_digest
from racesim.execution.extras import Extras
from racesim.execution.streams import StreamName, stream
from racesim.metrics.states import accuracy, matched, names_a_state, state_score

RANKED_DRAWS = 99
STATE = "state"
DIAGNOSTIC_PREFIX = "design."
ATTEMPTS = "attempts"
_NONE = Estimate(nan)

SCHEMA = pa.schema(
    [
        ("cell", pa.string()),
        ("replication", pa.int32()),
        ("fit", pa.int32()),
        ("fits", pa.int32()),
        ("participant", pa.string()),
        ("status", pa.string()),
        ("notes", pa.string()),
        ("traceback", pa.string()),
        ("seconds", pa.float32()),
        ("observations", pa.string()),
        ("kept", pa.string()),
        ("target", pa.string()),
        ("truth", pa.float64()),
        ("on_bound", pa.bool_()),
        ("rank", pa.float64()),
        ("draws", pa.int32()),
        *((name, pa.float64()) for name in ("estimate", *Estimate._fields[1:])),
    ]
)
Row = tuple[Any, ...]
NO_SCORES: list[Row] = [(None, nan, False, nan, 0, *_NONE)]


# Where a fit belongs: its cell, its replication, its number there, and how many fits that replication takes.
Slot = tuple[str, int, int, int]


class MalformedFit(TypeError):
    """An estimator returned something that cannot be scored."""


class Records(NamedTuple):
    """A task's rows, its `Extras` and its attempts. `returned` counts the fits that could be scored."""

    rows: pa.Table
    extras: dict[tuple[str, str], pa.Table]
    attempts: dict[tuple[str, int, int], Attempt]
    returned: int


class Recorder:
    """Checks and scores a task's fits. One that is malformed becomes a failed fit, or with `strict` an error.

    keep: the kinds of `Extras` to gather, or `ATTEMPTS`.
    targets: if given, every fit gets a row for just these, with their truths, even if it failed. A fit
        that lacks the first of them has failed.
    simulated: whether the data have a truth.
    """

    def __init__(
        self, keep: tuple[str, ...], targets: tuple[str, ...], simulated: bool, strict: bool
    ) -> None:
        self.rows: list[Row] = []
        self._keep, self._targets, self._strict = keep, targets, strict
        self._simulated = simulated
        self._extras = Extras(keep)
        self._attempts: dict[tuple[str, int, int], Attempt] = {}
        self._returned = 0

    def records(self) -> Records:
        columns = zip(*self.rows, strict=True) if self.rows else [()] * len(SCHEMA)
        arrays = [pa.array(column, field.type) for column, field in zip(columns, SCHEMA, strict=True)]
        rows = pa.Table.from_arrays(arrays, schema=SCHEMA)
        return Records(rows, self._extras.tables(), self._attempts, self._returned)

    def add_data(self, slot: Slot, participant: Hashable, person: Simulation, seconds: float | None) -> None:
        """Given the `seconds` that they took to simulate, a digest of the data goes in the rows' notes."""
        scored: list[Row] = [
            (name, value, False, nan, 0, *_NONE)
            for name, value in person.truth.values.items()
            if name.startswith(DIAGNOSTIC_PREFIX)
        ]
        if "trials" in self._keep:
            self._extras.add_trials(*slot[:2], participant, person)
            scored = scored or NO_SCORES  # a row, so that they are kept only once
        notes = ""
        if seconds is not None:
            states = None if person.truth.states is None else np.asarray(person.truth.states).tolist()
            notes = value_digest([trials_digest(person.trials), sorted(person.truth.values.items()), states])
            scored = scored or NO_SCORES
        if scored:
            kept = "trials" if "trials" in self._keep else None
            head = (*slot, str(participant), OK, notes, None, seconds or 0, None, kept)
            self.rows += [head + row for row in scored]

    def add_fit(
        self,
        slot: Slot,
        tried: Attempt,
        fitter: Fitter,
        name: StreamName,
        data: DataSet,
        who: Hashable = None,
    ) -> None:
        """The fit of the person `who` or of a whole sample, which had the random stream of this `name`."""
        before = len(self.rows)
        try:
            if isinstance(data, Simulation):
                self._add(slot, tried, tried.fit, fitter, name, data, who, slot[2] == 0)
            else:
                self._add_sample(slot, tried, fitter, name, data)
        except MalformedFit as error:
            if self._strict:
                raise
            del self.rows[before:]
            return self.add_fit(slot, failure(error, tried.seconds), fitter, name, data, who)
        self._returned += tried.traceback is None
        if ATTEMPTS in self._keep:
            self._attempts[slot[:3]] = tried

    def _add_sample(
        self, slot: Slot, tried: Attempt, fitter: Fitter, name: StreamName, sample: SampleSimulation
    ) -> None:
        population, fits = split_sample_fit(tried.fit, list(sample.people))
        people = fitter.people(sample) if self._simulated and fits else list(sample.people.values())
        for place, (fit, who, person) in enumerate(zip(fits, sample.people, people, strict=False)):
            self._add(slot, tried, fit, fitter, f"{name}/{place}", person, who, place == 0)
        if not (fits and _says_nothing(population)):
            population = _matched(population, list(zip(fits, people, strict=False)))
            self._add(slot, tried, population, fitter, name, sample, None, False)

    def _add(
        self,
        slot: Slot,
        tried: Attempt,
        fit: Any,
        fitter: Fitter,
        name: StreamName,
        data: DataSet,
        who: Hashable,
        first_person: bool,
    ) -> None:
        _check_form(fit, data)
        if fit.states is not None and not fitter.built_in:
            _check_numbering(fit, data)
        if fit.states is not None:
            fit = _matched(fit, [(fit, data)])
        if self._targets:
            if fit.status == OK and self._targets[0] not in fit.estimates:
                fit = Fit(status=str(unknown_name("target", self._targets[0], fit.estimates)))
            scored = _target_scores(self._targets, fit, fitter, data)
        elif tried.traceback is None:
            scored = _scores(fit, data.truth, fitter.truths(data) if self._simulated else {}, name)
        else:
            scored = NO_SCORES
        notes = "; ".join(tried.notes(fit)) if fit.notes or tried.warnings else ""
        kept = None
        if fit.states is not None or fit.draws:
            kept = self._extras.add_fit(*slot[:2], who, data, fit, example=first_person and slot[1] == 1)
        participant = None if who is None else str(who)
        head = (*slot, participant, fit.status, notes, tried.traceback, tried.seconds, fit.observations, kept)
        self.rows += [head + row for row in scored]


def split_sample_fit(fit: Fit | SampleFit, participants: list[Hashable]) -> tuple[Fit, list[Fit]]:
    """The population's fit, and one for each participant unless nobody has any."""
    if not isinstance(fit, SampleFit):
        return fit, []
    fits = {str(name): own for name, own in fit.people.items()}
    if strangers := fits.keys() - set(map(str, participants)):
        raise MalformedFit(f"The sample has no participant {min(strangers)}.")
    missing = Fit(status="missing from the sample's fit")
    return fit.population, [fits.get(str(name), missing) for name in participants] if fits else []


def _says_nothing(fit: Any) -> bool:
    return isinstance(fit, Fit) and not (fit.estimates or fit.draws or fit.notes) and fit.status == OK


def _check_form(fit: Any, data: DataSet) -> None:
    if not isinstance(fit, Fit):
        raise MalformedFit(f"Expected an rs.Fit, not a {type(fit).__name__}. Should whole_sample be True?")
    if not isinstance(fit.status, str):
        raise MalformedFit(f'Fit.status must be "ok", or text that says what went wrong: {fit.status!r}.')
    if not isinstance(fit.observations, str | None):
        raise MalformedFit(f"Fit.observations must be text: {fit.observations!r}.")
    if STATE in fit.estimates:
        raise MalformedFit(f"The target {STATE!r} is the accuracy of Fit.states. Give yours another name.")
    for values in (fit.states, fit.state_probabilities):
        if values is not None and np.shape(values)[:1] != (len(data.trials),):
            raise MalformedFit(
                f"The fit's states have the shape {np.shape(values)}, for {len(data.trials)} trials."
            )


def _check_numbering(fit: Fit, data: DataSet) -> None:
    """0 stands for no state. Where it seems to be the first state, all its trials would count as wrong."""
    states = np.asarray(fit.states)
    if "rt" not in data.trials or states.ndim != 1 or states.dtype.kind not in "biuf":
        return
    expected = 2 if data.truth.states is None else np.max(data.truth.states)
    if states.max(initial=0) < expected and (states[data.trials["rt"].notna().to_numpy()] == 0).any():
        raise MalformedFit(
            "Fit.states count from 1, but these seem to count from 0. Add 1, or write -1 for no state."
        )


def _matched(fit: Fit, decoded: Sequence[tuple[Fit, DataSet]]) -> Fit:
    """The fit with the states that these fits have decoded numbered like the true ones."""
    pairs: list[Any] = [(own.states, data.truth.states) for own, data in decoded]
    if not (known := [pair for pair in pairs if pair[0] is not None and pair[1] is not None]):
        return fit
    try:
        fitted, true = np.concatenate(known, axis=1).astype(np.intp)
        return matched(fit, fitted, true)
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise MalformedFit(f"The fit's states cannot be scored: {error}") from None


def _scores(fit: Fit, truth: Truth, values: Mapping[str, float], fit_stream: StreamName) -> list[Row]:
    """The columns from `target` on, for each target. `values` are the true ones."""
    try:
        if (
            "states" in values
            and "states" in fit.estimates
            and fit.estimates["states"][0] != values["states"]
        ):
            # With another number of states, none of them is a true one.
            values = {name: own for name, own in values.items() if not names_a_state(name)}
        rows = [
            (str(name), float(values.get(name, nan)), name in truth.on_bound, nan, 0, *map(float, estimate))
            for name, estimate in fit.estimates.items()
            if type(estimate) is Estimate
        ]
        if len(rows) < len(fit.estimates):
            raise TypeError("Fit.estimates must map each name to an rs.Estimate")
        if fit.draws:
            rows = _ranked(rows, fit.draws, truth, values, stream(f"{fit_stream}\0ties"))
        if fit.states is not None and truth.states is not None:
            rows.append(_state_score(np.asarray(fit.states), truth))
    except (TypeError, ValueError, AttributeError) as error:
        raise MalformedFit(f"The fit cannot be scored: {error}") from None
    return rows or NO_SCORES


def _target_scores(targets: tuple[str, ...], fit: Fit, fitter: Fitter, data: DataSet) -> list[Row]:
    values = data.truth.values
    with suppress(*() if fit.status == OK else [Exception]):  # what failed a fit may fail its truths too
        values = fitter.truths(data)
    estimates = {name: fit.estimates.get(name, _NONE) for name in targets}
    return _scores(Fit(estimates=estimates), data.truth, values, "")


def _ranked(
    rows: list[Row],
    draws: Mapping[str, Floats],
    truth: Truth,
    values: Mapping[str, float],
    rng: np.random.Generator,
) -> list[Row]:
    by_target = {row[0]: row for row in rows}
    for target, chains in draws.items():
        value, flat = values.get(target, nan), np.ravel(chains)
        if flat.size and not isnan(value):
            count = min(flat.size, RANKED_DRAWS)
            kept = flat[(2 * np.arange(count) + 1) * flat.size // (2 * count)]
            below, tied = np.count_nonzero(kept < value), np.count_nonzero(kept == value)
            rank = nan if np.isnan(kept).any() else (below + (rng.integers(tied + 1) if tied else 0)) / count
            estimate = by_target[target][5:] if target in by_target else Estimate(flat.mean())
            by_target[target] = (target, value, target in truth.on_bound, rank, count, *estimate)
    return list(by_target.values())


def _state_score(fitted: Integers, truth: Truth) -> Row:
    true = np.asarray(truth.states)
    ceiling = nan if truth.best_states is None else accuracy(truth.best_states, true)
    return (STATE, ceiling, False, nan, 0, *state_score(fitted, true))
