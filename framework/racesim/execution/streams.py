"""Random streams that follow from names alone, and so from no order of work."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import shake_128
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

# Text is hashed. Whole numbers are the entropy of NumPy's own seed sequence.
StreamName = str | tuple[int, ...]


class _HashedName(ISpawnableSeedSequence):
    """A seed sequence that hashes a name. It starts a generator several times faster than NumPy's own."""

    def __init__(self, name: str) -> None:
        self.name, self.children = name, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(shake_128(self.name.encode()).digest(8 * n_words), dtype, n_words)

    def spawn(self, n_children: int) -> list[Any]:
        first, self.children = self.children, self.children + n_children
        return [_HashedName(f"{self.name}\0{child}") for child in range(first, self.children)]


def stream(name: StreamName) -> np.random.Generator:
    """The random stream of this name."""
    if not isinstance(name, str):
        return np.random.default_rng(name)
    return np.random.Generator(np.random.PCG64(_HashedName(name)))  # type: ignore[arg-type]


def seeding_stream(name: StreamName) -> np.random.Generator:
    """The stream of this name, which also seeds the global states. Use it inside `global_state_kept`.

    Code that calls `np.random.normal` or `data.sample()` is then as reproducible as code that takes `rng`.
    """
    _seed_globals(str(name))
    return stream(name)


@contextmanager
def global_state_kept() -> Iterator[None]:
    """Leaves the global random states of NumPy and Python as it found them."""
    numpys, pythons = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    _seed_globals("")
    try:
        yield
    finally:
        np.random.set_state(numpys)  # noqa: NPY002
        random.setstate(pythons)


def globals_were_used() -> bool:
    """Whether anything has drawn from the global states inside `global_state_kept`."""
    now = _next_global_draws()
    _seed_globals("")
    return now != _next_global_draws()


def _seed_globals(name: str) -> None:
    np.random.seed(_HashedName(f"{name}\0global").generate_state(4))  # noqa: NPY002
    random.seed(name)


def _next_global_draws() -> tuple[float, ...]:
    return np.random.random(), np.random.normal(), random.random()  # noqa: NPY002
