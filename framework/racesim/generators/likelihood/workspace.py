"""The arrays that the compiled likelihood works on.

A *part* is a go runner, the stop runner (second to last) or the race's rates (last). A *tile* holds up to
WIDTH trials of one cell that may have ended in the same responses. An *inhibition* is one integral over
the stop runner's time, shared by all trials without a response that have its cell, SSD and deadline.
"""

from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from racesim.numerics.memory import unpacker

Floats1 = Annotated[NDArray[np.float64], numba.float64[::1]]
Floats2 = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Floats3 = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
Floats4 = Annotated[NDArray[np.float64], numba.float64[:, :, :, ::1]]
Integers1 = Annotated[NDArray[np.intp], numba.intp[::1]]
Integers2 = Annotated[NDArray[np.intp], numba.intp[:, ::1]]
Integers3 = Annotated[NDArray[np.intp], numba.intp[:, :, ::1]]

# The fields of the rates' part.
TRIGGER_FAILURE, GO_FAILURE, ANTICIPATION, ACCURACY = range(4)
# The columns of `Model.parts`.
ARGUMENTS, ESTIMABLE, DENSITY, SURVIVAL, LANDMARKS = range(5)
# What stands for a tile's winners when it has no response: by its deadline, or ever.
SILENT, ALWAYS_SILENT = 0, -1


class Model(NamedTuple):
    """A race over some cells."""

    parts: Integers2  # part, column: counts of arguments, and addresses of formulas
    where: Integers3  # part, cell, argument: its position among the values
    shares: Floats3  # go part, cell: a response's density is multiplied by [0] + [1] * accuracy
    racing: Integers1  # [0] is the number of go parts whose survival counts: 1 for a single process
    parameters: Floats4  # part, cell, argument, lane: the current values
    slopes: Floats2  # value, lane: the gradient so far, yet to be summed over lanes


class Tiles(NamedTuple):
    """Trials, and the calls of formulas that they need."""

    cell: Integers1
    winners: Integers1
    times: Floats2  # the tiles' times from the go signal, then from the stop signal
    weights: Floats2
    guesses: Floats2  # a trial's likelihood, were it an anticipation
    calls: Integers2  # call: address, first job, number of jobs
    jobs: Integers2
    out: Floats3
    density_at: Integers2  # tile, part: a tile of `out`, or -1
    survival_at: Integers2
    inhibition: Integers2  # tile, lane: which one, or -1
    terms: Floats3  # go part, (scale, factor), lane: scratch
    logs: Floats2  # tile, lane: the log-likelihood
    observed: Integers1  # [0] is the number of tiles of real trials. The rest serve `kept`
    kept: Integers2  # three flat lanes whose likelihoods a - b + c are the chance to pass the RT cut-offs
    kept_counts: Floats1


class Inhibitions(NamedTuple):
    """Integrals over the stop runner's time, and the scratch space of their quadrature."""

    cell: Integers1
    stop_set: Integers1  # the first cell that has the same stop parameters
    ssd: Floats1
    room: Floats1  # the time from the stop signal to the deadline
    landmark_jobs: Integers2
    landmarks: Floats3
    state: Floats2  # inhibition, column: see `inhibition.py`
    slopes: Floats4  # inhibition, part, argument, lane
    panels: Floats2  # a stack of (inhibition, low, high)
    batch: Floats2  # the panels in hand: (inhibition, low, high, grid)
    grids: Floats2  # their distinct sets of nodes: (stop set, low, high, middle)
    jobs: Integers3  # part, job
    times: Floats2
    weights: Floats2
    out: Floats4  # part, tile
    terms: Floats3


model_at, tiles_at, inhibitions_at = unpacker(Model), unpacker(Tiles), unpacker(Inhibitions)
