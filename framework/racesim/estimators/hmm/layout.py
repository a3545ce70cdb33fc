"""Which trials share their responses, and the emissions that score them."""

import attrs
import numpy as np
from numpy.typing import NDArray

from racesim.arrays import Floats, Integers
from racesim.estimators.hmm.chain import BEGIN, CONTINUE
from racesim.estimators.hmm.emissions.categorical import Categorical
from racesim.estimators.hmm.emissions.contract import Emission
from racesim.estimators.hmm.observations import Observations


@attrs.frozen
class Layout:
    """Trials with equal responses are one symbol, scored once. Symbols rise with the continuous response.

    `responses` has each emission with its symbols' values. The first is the continuous response's, and
    stops short of the symbols that lack it. `ranks` places the symbols among the trials, from 0 to 1.
    """

    symbols: Integers
    moves: Integers
    responses: list[tuple[Emission, NDArray]]
    ranks: Floats


def lay_out(
    observations: Observations, values: NDArray, emission: Emission, pseudo_count: float = 0.0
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
    scored = observations.present[examples]
    responses = [(emission, distinct[positions[examples[scored]]])]
    responses += [
        (Categorical(len(c.levels), pseudo_count), c.codes[examples]) for c in observations.categories
    ]
    ranks = np.where(scored, (repeats.cumsum() - repeats / 2) / len(values), 0.5)
    return Layout(symbols, np.where(observations.begins, BEGIN, CONTINUE), responses, ranks)
