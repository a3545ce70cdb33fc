"""The arrays that the compiled likelihood works on.

A *part* is a go runner, the stop runner (second to last) or the race's rates (last). A *tile* holds up to
WIDTH trials of one cell (here, any set of trials with equal parameters) that may have ended in the same
responses. A *way* is one of those responses, or
the lack of any: a product of go runners' densities and survivals. An *inhibition* is one integral over
the stop runner's time, shared by all trials without a response that have its cell, SSD and deadline.
"""

from typing import Annotated, NamedTuple

import numba

from racesim.arrays import Floats, Integers
from racesim.numerics import WIDTH
from racesim.numerics.formulas import MOST_PARAMETERS, OUTPUTS
from racesim.numerics.memory import unpacker

Floats1 = Annotated[Floats, numba.float64[::1]]
Floats2 = Annotated[Floats, numba.float64[:, ::1]]
Rows = Annotated[Floats, numba.float64[:, ::1], WIDTH]
Pairs = Annotated[Floats, numba.float64[:, :, ::1], 2, WIDTH]
Outputs = Annotated[Floats, numba.float64[:, :, ::1], OUTPUTS, WIDTH]
Arguments = Annotated[Floats, numba.float64[:, :, :, ::1], MOST_PARAMETERS, WIDTH]
Integers1 = Annotated[Integers, numba.intp[::1]]
Uses = Annotated[Integers, numba.intp[:, ::1], 2]
Jobs = Annotated[Integers, numba.intp[:, ::1], 4]
Integers2 = Annotated[Integers, numba.intp[:, ::1]]

# The fields of the rates' part. Each contaminant's share follows the others.
TRIGGER_FAILURE, GO_FAILURE, ACCURACY, FIRST_SHARE = range(4)
# The columns of `RaceArrays.parts`.
ARGUMENTS, ESTIMABLE, DENSITY, SURVIVAL, LANDMARKS = range(5)
# A *use* pairs a runner's derivatives with the derivative of the log-likelihood that they are multiplied by.
SOURCE, ADJOINT = range(2)
# A *run* is the uses that share their parameters: the first, the end, the flat position in `where` of
# their first argument, and the number of arguments to estimate.
FIRST, END, WHERE, COUNT = range(4)


class RaceArrays(NamedTuple):
    """A race over some cells. Its *values* are those of the tape's numbers that its parts read."""

    # part, column: counts of arguments, and addresses of formulas
    parts: Annotated[Integers, numba.intp[:, ::1], 5]
    # part, cell, argument: its position among the values
    where: Annotated[Integers, numba.intp[:, :, ::1], MOST_PARAMETERS]
    racing: Integers1  # [0] is the number of go parts whose survival counts: 1 for a single process
    free: Integers1  # free parameter: its position among the tape's numbers
    sources: Integers1  # value: likewise
    parameters: Arguments  # part, cell, argument, lane: the current values
    slopes: Rows  # value, lane: the gradient so far, yet to be summed over lanes


class Tiles(NamedTuple):
    """Trials, and the calls of formulas that they need."""

    cell: Integers1
    silent: Floats1  # 1 for a tile without responses, else 0
    times: Rows  # the tiles' times from the go signal, then from the stop signal
    weights: Rows
    guesses: Annotated[
        Floats, numba.float64[:, :, ::1], WIDTH
    ]  # tile, contaminant: a trial's likelihood under it
    excesses: Rows  # contaminant: by how much that exceeds the likelihood of all that it wraps
    calls: Integers2  # call: address, first job, number of jobs
    jobs: Jobs
    out: Outputs
    stop_at: Integers1  # tile: where the stop runner's survival is in `out`, or -1
    inhibition: Annotated[Integers, numba.intp[:, ::1], WIDTH]  # tile, lane: which one, or -1
    first_ways: Integers1  # tile, and one more
    ways: Pairs  # way, (scale, factor), lane
    shares: Annotated[Floats, numba.float64[:, ::1], 2]  # a way counts [0] + [1] * accuracy times
    first_factors: Integers1  # way, and one more
    factors: Integers1  # the rows of `out` that the ways are products of
    uses: Uses  # rows of `out` and of `adjoints`
    runs: Jobs
    adjoints: Rows  # a row for each way, then for each tile's stop runner, then for each tile's inhibitions
    scaled: Pairs  # tile, (scale, factor), lane: the likelihood
    logs: Rows  # tile, lane: the log-likelihood
    observed: Integers1  # [0] is the number of tiles of real trials. The rest serve `kept`
    kept: Integers2  # three flat lanes whose likelihoods a - b + c are the chance to pass the RT cut-offs
    kept_counts: Floats1
    kept_logs: Floats1  # the logarithm of that chance
    lanes: Integers1  # trial: its flat lane
    kept_rows: Integers1  # trial: its row of `kept`, if there are cut-offs
    each: Floats1  # trial: its log-likelihood on the way out, or its weight on the way in


class Inhibitions(NamedTuple):
    """Integrals over the stop runner's time, and the scratch space of their quadrature."""

    cell: Integers1
    stop_set: Integers1  # the first cell that has the same stop parameters
    ssd: Floats1
    room: Floats1  # the time from the stop signal to the deadline
    uses: Uses  # inhibitions, and flat lanes of `Tiles.adjoints`
    runs: Jobs
    landmark_jobs: Jobs
    landmarks: Outputs
    state: Floats2  # inhibition, column: see `inhibition.py`
    slopes: Arguments  # inhibition, part, argument, lane
    panels: Floats2  # a stack of (inhibition, low, high)
    batch: Floats2  # the panels in hand: (inhibition, low, high, grid)
    grids: Floats2  # their distinct sets of nodes: (stop set, low, high, middle)
    jobs: Annotated[Integers, numba.intp[:, :, ::1], 4]  # part, job
    times: Rows
    weights: Rows
    out: Annotated[Floats, numba.float64[:, :, :, ::1], OUTPUTS, WIDTH]  # part, tile
    terms: Pairs


model_at, tiles_at, inhibitions_at = unpacker(RaceArrays), unpacker(Tiles), unpacker(Inhibitions)
