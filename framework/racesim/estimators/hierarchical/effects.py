"""What a person's cells of one parameter have in common.

Somebody who is cautious in one cell is cautious in the others. A population of independent cells counts
that once for each cell, and so shrinks the people too hard, at the cost of the parameters that trade off.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from racesim.inference import Prior
from racesim.inference.density import Floats
from racesim.parameters.table import Entry


class Effect(NamedTuple):
    """Normal variables of each person, with one scale, that add to the locations of some cells.

    `loadings` is parameters by variables. The effect's SD in each of its cells is the scale.
    """

    name: str
    loadings: Floats


def shared_effects(entries: Sequence[Entry], priors: Sequence[Prior]) -> list[Effect]:
    """For each parameter with several cells, a level, and an effect of each factor that spans cells."""
    families = defaultdict(list)
    for at, (entry, prior) in enumerate(zip(entries, priors, strict=True)):
        families[entry.family, prior.scale].append(at)
    effects = []
    for (family, scale), members in families.items():
        is_split = sum(other == family for other, _ in families) > 1
        name = f"{family} | {scale}" if is_split else family
        for label, own in _patterns([entries[at] for at in members]):
            loadings = np.zeros((len(entries), own.shape[1]))
            loadings[members] = own
            effects.append(Effect(name + label, loadings))
    return effects


def _patterns(cells: Sequence[Entry]) -> Iterator[tuple[str, Floats]]:
    if len(cells) > 1:
        yield "", np.ones((len(cells), 1))
    for factor in cells[0].cell:
        own = [entry.cell[factor] for entry in cells]
        levels = list(dict.fromkeys(own))
        # With a level for each cell, the effect would be the cells' own variation over again.
        if 1 < (count := len(levels)) < len(cells):
            contrasts = helmert(count).T * np.sqrt(count / (count - 1))
            yield f" | {factor}", contrasts[[levels.index(level) for level in own]]
