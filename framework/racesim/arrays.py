"""The types of arrays, for annotations."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Booleans = NDArray[np.bool_]


def checksum(*arrays: ArrayLike) -> str:
    """A short text that tells whether numbers are the same."""
    numbers = np.concatenate([np.ravel(each) for each in arrays], dtype=float)
    return hashlib.blake2b(np.nan_to_num(numbers, nan=-np.inf).tobytes(), digest_size=6).hexdigest()
