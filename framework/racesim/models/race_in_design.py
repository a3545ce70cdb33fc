"""A race that is made ready for one design."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.contracts import Truth
from racesim.design import Design
from racesim.design.schedule import Schedule
from racesim.errors import InputError
from racesim.models.finishes import Finishes, draw_finishes
from racesim.models.race.layout import Layout

if TYPE_CHECKING:
    from racesim.models.race.model import Race


@attrs.frozen(kw_only=True, eq=False)
class RaceInDesign:
    """All that stays the same when a race is run in a design again and again."""

    race: "Race"
    design: Design
    layout: Layout
    values: Floats
    truth: Truth
    _factors: list[str]
    _positions: Integers

    @classmethod
    def of(cls, race: "Race", design: Design, prefixes: tuple[str, str] = ("", "go.")) -> "RaceInDesign":
        if not isinstance(design, Design):
            raise InputError(f"design must be a Design; got {design!r}.")
        if design.stop_share > 0 and race.stop is None:
            raise InputError(
                f"The design has stop trials, but {prefixes[0][:-1] or 'the race'} has no stop runner."
            )
        layout = race.laid_out(design, prefixes)
        layout.table.check_changed_cells()
        values = layout.table.values()
        entries = [entry for entry in layout.table.entries if not entry.declaration.constant]
        derived = {prefixes[0] + name: float(value) for name, value in layout.derived(values).items()}
        edges = {
            e.name for e in entries if e.value in (e.declaration.domain.lower, e.declaration.domain.upper)
        }
        truth = Truth(
            values={entry.name: entry.value for entry in entries} | derived, on_bound=frozenset(edges)
        )
        factors = list(layout.cells[0])
        positions = design.cells(factors)[1]
        return cls(
            race=race,
            design=design,
            layout=layout,
            values=values,
            truth=truth,
            factors=factors,
            positions=positions,
        )

    def cells(self, schedule: Schedule) -> Integers:
        """Each trial's position among the layout's cells."""
        return self._positions[schedule.cells(self._factors)]

    def draw(
        self,
        cells: Integers,
        is_stop: Booleans,
        rng: np.random.Generator,
        columns: Mapping[str, Any] | None = None,
        added_time: Any = 0.0,
    ) -> Finishes:
        finishes = draw_finishes(
            self.layout, self.values, cells, is_stop, rng, columns, self.race.correlation
        )
        finishes.go_time[:] += added_time
        for outliers in self.race.outliers:
            outliers.replace(finishes, len(self.layout.responses), rng)
        return finishes
