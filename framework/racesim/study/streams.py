"""Random streams that follow from names alone, and so from no order of work."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import shake_128
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class _HashedName(ISpawnableSeedSequence):
    """A seed sequence that hashes a name. It starts a generator several times faster than NumPy's own."""

    def __init__(self, name: str) -> None:
        self.name, self.children = name, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        word = np.dtype(dtype)
        return np.frombuffer(shake_128(self.name.encode()).digest(n_words * word.itemsize), word)

    def spawn(self, n_children: int) -> list[Any]:
        first, self.children = self.children, self.children + n_children
        return [_HashedName(f"{self.name}\0{child}") for child in range(first, self.children)]


def stream(name: str) -> np.random.Generator:
    """The random stream of this name."""
    return np.random.Generator(np.random.PCG64(_HashedName(name)))  # type: ignore[arg-type]


def lent_stream(name: str) -> np.random.Generator:
    """The stream of this name, which also stands in for NumPy's global state, inside `global_state_kept`.

    Code that calls `np.random.normal` or `data.sample()` is then as reproducible as code that takes `rng`.
    """
    rng = stream(name)
    set_bit_generator(rng.bit_generator)
    return rng


@contextmanager
def global_state_kept() -> Iterator[None]:
    bit_generator, state = get_bit_generator(), np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        yield
    finally:
        set_bit_generator(bit_generator)
        np.random.set_state(state)  # noqa: NPY002
