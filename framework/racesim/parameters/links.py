"""Links: maps between a parameter's own values and the whole real line."""

from collections.abc import Callable
from math import inf
from typing import Any

import attrs
import numpy as np


@attrs.frozen
class Link:
    """`forward` takes the values from `lower` to `upper` onto the real line, and `inverse` back."""

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    lower: float = -inf
    upper: float = inf

    def moved(self, origin: float, width: float) -> "Link":
        """The same link for `origin + width * value`."""
        return Link(
            lambda value: self.forward((value - origin) / width),
            lambda linked: origin + width * self.inverse(linked),
            *sorted([origin + width * self.lower, origin + width * self.upper]),
        )


def _special(name: str) -> Callable[[Any], Any]:
    """A function of `scipy.special`, which is slow to import."""

    def function(x: Any) -> Any:
        from scipy import special

        return getattr(special, name)(x)

    return function


IDENTITY = Link(np.positive, np.positive)
LOG = Link(np.log, np.exp, 0.0, inf)
LOGIT = Link(_special("logit"), _special("expit"), 0.0, 1.0)
PROBIT = Link(_special("ndtri"), _special("ndtr"), 0.0, 1.0)
