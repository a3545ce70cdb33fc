"""Random numbers."""

from typing import Any

import numpy as np

from racesim.arrays import Floats
from racesim.numerics.compiling import kernel

# Handing a generator to compiled code costs as much as a thousand draws.
_MANY = 5000


def normals(size: int, rng: np.random.Generator) -> Floats:
    """The numbers of `rng.standard_normal(size)`, of which Numba draws many three times as fast."""
    if size < _MANY:
        return rng.standard_normal(size)
    _fill_normals(rng, drawn := np.empty(size))
    return drawn


@kernel(allocates=False, fastmath=False, nogil=False)
def _fill_normals(rng: Any, out: Any) -> None:
    for at in range(len(out)):
        out[at] = rng.standard_normal()
