"""The likelihood of a race whose go side wanders, with the wandering summed out over a chain of levels."""

import math

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.models.race.departures import LEVEL
from racesim.models.race.likelihood.base import Drawer
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.chained import ChainedLikelihood
from racesim.models.race.likelihood.levels import drawn_path, level_smoothing, levels
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.structure import RaceStructure
from racesim.numerics import WIDTH
from racesim.parameters.tape import Tape

_MOST_LEVELS = 4 * WIDTH
# In SDs of the RTs about their current level. Wider steps bias t0, and give the posterior a mode for each way
# of laying the levels over the session.
_WIDEST_STEP = 0.5
_LAGS = 3
_ENOUGH_TRIALS = 20


class WanderingLikelihood(ChainedLikelihood):
    """The options are those of `RaceLikelihood`. Trials are taken in the order of their numbers."""

    def __init__(
        self, race: RaceStructure, trials: RaceTrials, kind: str, cut_offs: tuple[float, float]
    ) -> None:
        trials.check_order("wandering")
        count, values = len(trials.rt), levels(_levels_needed(trials)).values
        at_levels = (
            attrs.evolve(trials, columns={**trials.columns, LEVEL: np.full(count, z)}) for z in values
        )
        super().__init__([RaceLikelihood(race, own, kind, cut_offs) for own in at_levels])
        first = self._states[0]
        self.notes, self.layout = first.notes, first.layout
        self.parameters, self.quantities, self.fixed = first.parameters, first.quantities, first.fixed

        table, everything = self.layout.table, list(range(len(self.parameters)))
        self._smoothing = level_smoothing(len(values), count)
        self._step = values[1] - values[0]
        self.moved_on = self._moved_on
        self.is_rugged = len(values) > WIDTH
        self._place = np.argsort(trials.order)
        self._chain_up(
            positions=[everything] * (len(values) + 1),
            table=table,
            tape=Tape(table.known()),
            sources=np.array([table.positions["wandering.persistence"]]),
            smoothing=self._smoothing,
            places=self._place,
        )

    def check_formulas(self, values: Floats) -> None:
        self._states[0].check_formulas(values)

    def derived(self, values: Floats) -> dict[str, Floats]:
        return self._states[0].derived(values)

    def uninformed(self) -> list[str]:
        return self._states[0].uninformed()

    def _moved_on(self, values: Floats, steps: int) -> tuple[Floats, float]:
        """Moved by a whole step, a wandering parameter has the same levels, but for the outermost."""
        layout, moved, log_jacobian = self.layout, values.copy(), 0.0
        sd = layout.table.completed(values)[layout.wandering.bindings["sd"].positions[""]].mean()
        names = {own.name for go in layout.go for own in go.bindings.values() if LEVEL in own.positions}
        for at, entry in enumerate(self.parameters):
            if entry.family in names:
                link, domain = entry.declaration.domain.link, entry.declaration.domain
                moved[at] = link.inverse(link.forward(values[at]) + steps * self._step * sd)
                for bound in filter(math.isfinite, (domain.lower, domain.upper)):
                    log_jacobian += np.log((moved[at] - bound) / (values[at] - bound))
        return moved, log_jacobian

    def drawer(self, values: Floats, rng: np.random.Generator) -> Drawer:
        """Each row of values has a path of levels from its posterior, since the path is this person's too."""
        paths = np.zeros((len(values), len(self.used)))
        for own, path in zip(values, paths, strict=True):
            self(own)
            path[:] = drawn_path(self._smoothing.own, rng)[self._place]
        return self._states[0].drawer(values, rng, {LEVEL: paths})


def _levels_needed(trials: RaceTrials) -> int:
    """The go RTs' autocorrelation is about the share of their variance that wanders."""
    rt = trials.rt[trials.answered_go]
    if len(rt) < _ENOUGH_TRIALS or np.ptp(rt) == 0:
        return WIDTH
    ranks = np.searchsorted(np.sort(rt), rt)
    scores = (ranks - ranks.mean()) / ranks.std()
    share = np.clip(np.mean([scores[lag:] @ scores[:-lag] for lag in range(1, _LAGS + 1)]) / len(rt), 0, 0.99)
    widest = _WIDEST_STEP / max(math.sqrt(share / (1 - share)), 1e-9)
    counts = range(WIDTH, _MOST_LEVELS, WIDTH)
    return next((count for count in counts if np.diff(levels(count).values)[0] <= widest), _MOST_LEVELS)
