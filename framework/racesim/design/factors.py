"""Experimental factors, and how likely each combination of their levels is."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.errors import InputError, unknown_name
from racesim.parameters import NON_NEGATIVE, model
from racesim.parameters.values import label

MOST_CELLS = 100_000


def _as_levels(levels: Any) -> tuple[Any, ...]:
    if isinstance(levels, str | Mapping | set) or not np.iterable(levels):
        raise InputError(f'A factor\'s levels are a list, such as ["left", "right"]; got {levels!r}.')
    levels = list(islice(levels, MOST_CELLS + 1))
    if len(levels) > MOST_CELLS:
        raise InputError(f"A factor has more levels than the limit of {MOST_CELLS:,}.")
    levels = tuple(level.item() if isinstance(level, np.generic) else level for level in levels)
    if not levels or len(set(map(label, levels))) < len(levels):
        raise InputError(f"A factor needs one or more distinct levels; got {levels}.")
    return levels


@model
class Factor:
    """A factor whose levels are not simply equally common from trial to trial.

    levels: its levels.
    shares: each level's share of the trials, as a list or by level, summing to 1.
        With `given`, a mapping from each level of that factor to such shares.
    given: the name of an earlier factor that the shares depend on.
    per: "trial", or "block" for a factor that stays the same through each block.

        Factor(["blue", "orange"], given="cue", shares={"blue": [0.7, 0.3], "orange": [0.3, 0.7]})
    """

    levels: Sequence[Any] = attrs.field(converter=_as_levels, kw_only=False)
    shares: Any = None
    given: str | None = None
    per: str = "trial"

    def __attrs_post_init__(self) -> None:
        if self.per not in ("trial", "block"):
            raise unknown_name("per", self.per, ("trial", "block"), "Factor")
        if self.given is not None and not isinstance(self.shares, Mapping):
            raise InputError(
                f"With given={self.given!r}, shares maps each of its levels to a list of shares."
            )
        for shares in [self.shares] if self.given is None else self.shares.values():
            as_shares(shares, self.levels)


def as_shares(shares: Any, levels: Sequence[Any]) -> Floats:
    """Shares given as a list, by level, or as None for equal ones, in the order of the levels."""
    if shares is None:
        return np.full(len(levels), 1 / len(levels))
    listed = in_order(shares, levels, "shares")
    for share in listed:
        NON_NEGATIVE.check("Each share", share)
    if abs(sum(listed) - 1) > 1e-6:
        raise InputError(f"Shares must sum to 1; {shares} sum to {sum(listed):g}.")
    return np.array(listed, dtype=float) / sum(listed)


def in_order(values: Any, levels: Sequence[Any], what: str) -> list[Any]:
    """One value for each level, from a list or from a mapping by level."""
    labels = [label(level) for level in levels]
    if isinstance(values, Mapping):
        by_label = {label(key): value for key, value in values.items()}
        if strays := [key for key in by_label if key not in labels]:
            raise unknown_name("level", strays[0], labels, what)
        values = [by_label[name] for name in labels if name in by_label]
    if not np.iterable(values) or len(list(values)) != len(labels):
        raise InputError(f"{what} needs one value for each of {', '.join(labels)}; got {values!r}.")
    return list(values)


def joint_shares(factors: Mapping[str, Factor]) -> Floats:
    """The share of each cell, with an axis for each factor."""
    joint = np.ones(())
    for position, (name, factor) in enumerate(factors.items()):
        shape = [1] * position + [len(factor.levels)]
        if factor.given is None:
            shares = as_shares(factor.shares, factor.levels)
        else:
            earlier = list(factors)[:position]
            if factor.given not in earlier:
                raise unknown_name("earlier factor", factor.given, earlier, f"given= of factor {name!r}")
            parent = factors[factor.given]
            rows = in_order(factor.shares, parent.levels, f"shares of factor {name!r}")
            shares = np.array([as_shares(row, factor.levels) for row in rows])
            shape[earlier.index(factor.given)] = len(parent.levels)
        joint = joint[..., None] * shares.reshape(shape)
    return joint
