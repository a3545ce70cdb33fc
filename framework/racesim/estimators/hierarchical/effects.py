"""What a person's parameters have in common.

Somebody who is cautious in one cell is cautious in the others. A population of independent cells counts
that once for each cell, and so shrinks the people too hard, at the cost of the parameters that trade off.
The same holds, more mildly, between the parameters of one runner.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from racesim.arrays import Floats
from racesim.inference import Prior
from racesim.parameters.table import Entry


class Effect(NamedTuple):
    """Normal variables of each person, with one scale, that add to the locations of some cells.

    `loadings` is parameters by variables. The effect's SD in each of its cells is the scale, whose prior
    has the mean of the cells' own, or `widest` if that is less.
    """

    name: str
    loadings: Floats
    widest: float


class Tie(NamedTuple):
    """A slope on the effect `level`, for the cells of another parameter, where `cells` is 1."""

    name: str
    level: int
    cells: Floats
    prior_sd: float


def shared_effects(entries: Sequence[Entry], priors: Sequence[Prior]) -> tuple[list[Effect], list[Tie]]:
    """For each parameter with several cells, a level, and an effect of each factor that spans cells.

    Those of the same go runner's parameters that come later, or have no level, are tied to the level.
    """
    families, sds = _families(entries, priors), np.array([prior.sd for prior in priors])
    waiting, effects, ties = dict(families), list[Effect](), []
    for name, members in families.items():
        if len(members) == 1:
            continue
        del waiting[name]
        part, prior_sd = _part(entries[members[0]]), sds[members].mean()
        for other, cells in waiting.items():
            if _part(entries[cells[0]]) == part and part not in ("", "stop"):
                marked = np.isin(range(len(entries)), cells).astype(float)
                ties.append(Tie(f"{other} | {name}", len(effects), marked, sds[cells].mean() / prior_sd))
        # Stop trials say so little that a vaguer level would stray to where the runner sits on its bound.
        widest = prior_sd / 2 if part == "stop" else np.inf
        for label, own in _patterns([entries[at] for at in members]):
            loadings = np.zeros((len(entries), own.shape[1]))
            loadings[members] = own
            effects.append(Effect(name + label, loadings, widest))
    return effects, ties


def _families(entries: Sequence[Entry], priors: Sequence[Prior]) -> dict[str, list[int]]:
    """Each parameter's cells. Those whose priors are on different scales are kept apart."""
    scales, families = defaultdict(set), defaultdict(list)
    for entry, prior in zip(entries, priors, strict=True):
        scales[entry.family].add(prior.scale)
    for at, (entry, prior) in enumerate(zip(entries, priors, strict=True)):
        families[entry.family + f" | {prior.scale}" * (len(scales[entry.family]) > 1)].append(at)
    return families


def _part(entry: Entry) -> str:
    return entry.family.rpartition(".")[0]


def _patterns(cells: Sequence[Entry]) -> Iterator[tuple[str, Floats]]:
    yield "", np.ones((len(cells), 1))
    for factor in cells[0].cell:
        own = [entry.cell[factor] for entry in cells]
        levels = list(dict.fromkeys(own))
        # With a level for each cell, the effect would be the cells' own variation over again.
        if 1 < (count := len(levels)) < len(cells):
            contrasts = helmert(count).T * np.sqrt(count / (count - 1))
            yield f" | {factor}", contrasts[[levels.index(level) for level in own]]
