"""Which trials share their responses, and the emissions that score them."""

from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import NDArray

from racesim.estimators.hmm.chain import BEGIN, CONTINUE
from racesim.estimators.hmm.emissions.categorical import Categorical
from racesim.estimators.hmm.emissions.contract import Emission
from racesim.estimators.hmm.observations import Observations
from racesim.estimators.hmm.smoother import Floats, Integers


@attrs.frozen
class Layout:
    """Trials with equal responses are one symbol, scored once. Symbols rise with the continuous response.

    The first emission, that of the continuous response, covers the first `scored` symbols; the others have
    no such response. `ranks` places each symbol in the order of the trials' responses, from 0 to 1.
    """

    symbols: Integers
    moves: Integers
    emissions: list[Emission]
    scored: int
    ranks: Floats


def lay_out(
    observations: Observations,
    values: NDArray,
    make_emission: Callable[[NDArray], Emission],
    pseudo_count: float = 0.0,
) -> Layout:
    """`values` are the observed responses as the emission takes them: as they are, or their bins."""
    distinct, positions = np.unique(values, return_inverse=True)
    symbols = np.full(len(observations.values), len(distinct))
    symbols[observations.present] = positions
    positions = symbols
    for category in observations.categories:
        symbols = np.unique(symbols * (len(category.levels) + 1) + category.codes, return_inverse=True)[1]
    repeats = np.bincount(symbols)
    examples = np.empty(len(repeats), dtype=np.int64)
    examples[symbols] = np.arange(len(symbols))
    scored = int(observations.present[examples].sum())
    emissions = [make_emission(distinct[positions[examples[:scored]]])]
    emissions += [
        Categorical(c.codes[examples], len(c.levels), pseudo_count) for c in observations.categories
    ]
    ranks = (repeats.cumsum() - repeats / 2) / len(values)
    ranks[scored:] = 0.5
    return Layout(symbols, np.where(observations.begins, BEGIN, CONTINUE), emissions, scored, ranks)
