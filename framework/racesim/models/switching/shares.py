"""Probabilities that sum to 1, as parameters that each lie from 0 to 1 whatever the others are."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from racesim.design.factors import as_shares, in_order
from racesim.errors import unknown_name
from racesim.parameters import PROBABILITY
from racesim.parameters.domains import Declaration
from racesim.parameters.fields import check_value
from racesim.parameters.values import Fixed, label, unfixed

STAY = Declaration(PROBABILITY, typical=(0.2, 0.995), label="probability of staying")
# Gives a long run even to a chain that cannot leave its states.
_TINY = 1e-100


class Shares:
    """A probability for each state, broken off a stick.

    The first that is not fixed is the parameter `PREFIX.STATE`. Each later one is a share of what is left,
    `PREFIX.STATE.of_rest`, and the last needs no parameter. In a row of transitions the state that is left,
    `leading`, comes first. Of two states one may be given alone, and then as any value of a parameter.
    """

    def __init__(self, prefix: str, given: Any, states: Sequence[str], leading: str | None = None) -> None:
        self.prefix = prefix
        self.states = list(states)
        self._alone = isinstance(given, Mapping) and len(given) == 1 and len(states) == 2
        if self._alone:
            ((key, value),) = given.items()
            if (leading := label(key)) not in states:
                raise unknown_name("state", leading, states, prefix)
            check_value(f"{prefix}.{leading}", STAY, value)
            self._given = {state: value if state == leading else None for state in states}
        else:
            listed = in_order(unfixed(given), states, prefix)
            as_shares([unfixed(share) for share in listed], states)
            listed = [Fixed(unfixed(share)) for share in listed] if isinstance(given, Fixed) else listed
            self._given = dict(zip(states, listed, strict=True))
        self._fixed = (
            {} if self._alone else {s: own for s, own in self._given.items() if isinstance(own, Fixed)}
        )
        self._room = max(0.0, 1 - sum(own.value for own in self._fixed.values()))
        self._free = sorted((s for s in states if s not in self._fixed), key=lambda state: state != leading)
        self._sticks = {
            state: f"{prefix}.{state}" if at == 0 and self._room == 1 else f"{prefix}.{state}.of_rest"
            for at, state in enumerate(self._free[:-1])
        }

    @property
    def declared(self) -> list[tuple[str, Declaration, Any]]:
        """Each parameter's name, declaration and value. The default priors are near a uniform Dirichlet."""
        found = [(f"{self.prefix}.{state}", STAY, own) for state, own in self._fixed.items()]
        values = self._own_sticks()
        for at, (state, name) in enumerate(self._sticks.items()):
            low, high = (1 - beyond ** (1 / (len(self._sticks) - at)) for beyond in (0.975, 0.025))
            is_stay = self.prefix == f"transitions.{state}"
            found.append(
                (name, STAY if is_stay else Declaration(PROBABILITY, typical=(low, high)), values[name])
            )
        return found

    @property
    def derived(self) -> dict[str, int]:
        """The probabilities that are no parameter, nor the complement of one, and their positions."""
        names = {f"{self.prefix}.{state}": self.states.index(state) for state in self._free}
        is_plain = len(self._free) < 2 or (len(self._free) == 2 and self._room == 1)
        return (
            {} if is_plain else {name: at for name, at in names.items() if name not in self._sticks.values()}
        )

    @property
    def possible(self) -> list[bool]:
        """For each state, whether its probability can be above 0."""
        return [(self._fixed[s].value if s in self._fixed else self._room) > 0 for s in self.states]

    def probabilities(self, values: Mapping[str, Any]) -> list[Any]:
        """In the order of the states."""
        found, rest = {state: own.value for state, own in self._fixed.items()}, self._room
        for state, name in self._sticks.items():
            found[state] = rest * values[name]
            rest = rest * (1 - values[name])
        return [found.get(state, rest) for state in self.states]

    def sticks(self, probabilities: Sequence[Any]) -> dict[str, Any]:
        """The inverse of `probabilities`."""
        shares = [probabilities[self.states.index(state)] for state in self._free]
        return {
            name: shares[at] / np.maximum(sum(shares[at:]), 1e-300)
            for at, name in enumerate(self._sticks.values())
        }

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any] | None:
        """The shares by state after changes to their parameters. None if these name something else too."""
        own = {path: value for path, value in changes.items() if path.startswith(f"{self.prefix}.")}
        if self._alone or not own or None in own.values():
            return None
        if not own.keys() <= set(self._sticks.values()):
            return self._with_shares({path.removeprefix(f"{self.prefix}."): own[path] for path in own})
        if len(self.states) == 2 and not isinstance(value := next(iter(own.values())), Real):
            return {self._free[0]: value}
        for name, value in own.items():
            PROBABILITY.check(name, value)
        return dict(zip(self.states, self.probabilities(self._own_sticks() | own), strict=True)) | self._fixed

    def _with_shares(self, new: Mapping[str, Any]) -> dict[str, Any] | None:
        """The free probabilities that are not set share what is left, in their old proportions."""
        if not new.keys() <= set(self.states) or not all(
            isinstance(unfixed(own), Real) for own in new.values()
        ):
            return None
        for state, value in new.items():
            PROBABILITY.check(f"{self.prefix}.{state}", unfixed(value))
        settled = self._fixed | {
            s: Fixed(unfixed(own)) if s in self._fixed else own for s, own in new.items()
        }
        left = max(0.0, 1 - sum(map(unfixed, settled.values())))
        others: dict[str, Any] = {state: self._given[state] for state in self._free if state not in new}
        total = sum(others.values())
        found = settled | {s: left * (own / total if total else 1 / len(others)) for s, own in others.items()}
        return {state: found[state] for state in self.states}

    def _own_sticks(self) -> dict[str, Any]:
        if self._alone:
            return {name: self._given[state] for state, name in self._sticks.items()}
        return {name: float(own) for name, own in self.sticks(list(self._given.values())).items()}


def long_run(rows: Any) -> list[Any]:
    """A chain's stationary shares, by the elimination of Grassmann, Taksar and Heyman."""
    flows = [[own + _TINY for own in row] for row in rows]
    for last in range(len(flows) - 1, 0, -1):
        leaving = sum(flows[last][:last])
        for i in range(last):
            flows[i][last] = flows[i][last] / leaving
            for j in range(last):
                flows[i][j] = flows[i][j] + flows[i][last] * flows[last][j]
    visits = [1.0]
    for j in range(1, len(flows)):
        visits.append(sum(visits[i] * flows[i][j] for i in range(j)))
    return [own / sum(visits) for own in visits]
