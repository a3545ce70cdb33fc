"""Weighted sums of a model's parameters."""

from collections.abc import Mapping
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.parameters import REAL, model
from racesim.parameters.values import split_name


@model
class Contrast:
    """A weighted sum of parameters, for an estimator's `derived`.

    weights: by name. A name with part of its cell, or none, stands for the mean of the cells it covers.

        Contrast({"go.drift[difficulty=easy,match=True]": 1, "go.drift[difficulty=hard,match=True]": -1})
    """

    weights: Mapping[str, float] = attrs.field(kw_only=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.weights, Mapping) or not self.weights:
            raise InputError(f"A Contrast takes a mapping from names to weights; got {self.weights!r}.")
        for name, weight in self.weights.items():
            REAL.check(f"The weight of {name}", weight)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        known, total = {name: split_name(name) for name in values}, 0.0
        for name, weight in self.weights.items():
            family, cell = split_name(name)
            covered = [
                key for key, own in known.items() if own[0] == family and cell.items() <= own[1].items()
            ]
            if not covered:
                alike = [key for key, own in known.items() if own[0] == family]
                raise unknown_name("parameter", name, alike or known, "a Contrast")
            total = total + weight * sum(values[key] for key in covered) / len(covered)
        return total
