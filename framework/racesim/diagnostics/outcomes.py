"""The kinds of response that a check tells apart, which can be no finer than the data recorded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from racesim.arrays import Booleans, Integers
from racesim.diagnostics.replicating import NO_RESPONSE, UNKNOWN_CHOICE, Replicates

RESPONSE, CORRECT, ANY = "response", "correct", "any"
NONE = "no response"
# With no more than this share of responses unclassified, those trials are left out, simulated ones too.
_STRAYS = 0.05


class Outcomes(NamedTuple):
    """A way of sorting responses, and its categories."""

    kind: str
    names: list[str]

    def of(self, person: Replicates, rows: Booleans) -> Integers:
        """The category of some trials in each replicate, or `NO_RESPONSE` or `UNKNOWN_CHOICE`."""
        response = person.response[:, rows]
        if self.kind == RESPONSE:
            positions = [*map(self.names.index, person.responses), UNKNOWN_CHOICE, NO_RESPONSE]
            return np.array(positions)[response]
        found = np.zeros(response.shape, dtype=np.intp)
        if self.kind == CORRECT:
            found[:] = response != person.right[rows]
            found[0, _is_unknown(CORRECT, person)[rows]] = UNKNOWN_CHOICE
        return np.where(response == NO_RESPONSE, NO_RESPONSE, found)


def finest_outcomes(people: Sequence[Replicates], is_stop: bool, by_stimulus: bool) -> Outcomes:
    """Responses by name within a stimulus, right and wrong across stimuli, or else all as one."""
    names = list(dict.fromkeys(name for person in people for name in person.responses))
    by_name, scored = Outcomes(RESPONSE, names), Outcomes(CORRECT, ["correct", "error"])
    mixes_stimuli = not by_stimulus and any(person.has_stimulus for person in people)
    answered = [(person.winners > 0) & ((person.ssd < np.inf) == is_stop) for person in people]
    for outcomes in [] if len(names) == 1 else [scored, by_name] if mixes_stimuli else [by_name, scored]:
        unknown = [
            np.count_nonzero(_is_unknown(outcomes.kind, person) & rows)
            for person, rows in zip(people, answered, strict=True)
        ]
        if sum(unknown) <= _STRAYS * sum(map(np.count_nonzero, answered)):
            return outcomes
    return Outcomes(ANY, ["any response"])


def _is_unknown(kind: str, person: Replicates) -> Booleans:
    is_open = person.response[0] == UNKNOWN_CHOICE
    if kind == RESPONSE:
        return is_open
    may_be_right = (person.winners >> np.maximum(person.right, 0) & 1) > 0
    return (is_open & may_be_right) | (person.right < 0)
