"""Keeps an estimator object from carrying anything from one fit to the next."""

import copy
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import MethodType
from typing import Any

import cloudpickle
import numpy as np

from racesim.errors import InputError


class Copies:
    """Lends each fit the object as it was given, so that no result depends on the order of the work.

    Copying may be slow, so an object that a whole fit has left as it was serves the later fits too.
    """

    def __init__(self, given: Any) -> None:
        self._given = given
        self._unchanging: Any = None
        self._changes = False

    @contextmanager
    def lend(self) -> Iterator[Any]:
        own, before = self._unchanging, None
        if own is None:
            own = _copy_of(self._given)
            if own is self._given:
                self._unchanging = own
            elif not self._changes:
                before = _state(own)
        yield own
        if before is not None:
            self._changes = _state(own) != before
            self._unchanging = None if self._changes else own


def refuse_own_randomness(given: Any) -> None:
    """Every copy of a random generator would give its fit the same numbers."""
    for name, value in _held(given).items():
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            raise InputError(
                f"it keeps a random generator in `{name}`, so fits would share their random numbers. Draw "
                "from the `rng` that each fit gets."
            )


def _copy_of(given: Any) -> Any:
    """The object itself if it cannot be copied whole, as when it holds a lock."""
    with suppress(Exception):
        own = copy.deepcopy(given)
        if _held(own).keys() >= _held(given).keys():
            return own
    return given


def _held(given: Any) -> Mapping[str, Any]:
    if isinstance(given, partial):
        return given.keywords
    return getattr(given.__self__ if isinstance(given, MethodType) else given, "__dict__", {})


def _state(obj: Any) -> bytes | None:
    with suppress(Exception):
        return cloudpickle.dumps(obj)
    return None
