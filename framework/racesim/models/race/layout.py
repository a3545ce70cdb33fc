"""A race laid out over the cells of a design or a data set, for simulation and likelihood alike."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError, unknown_name
from racesim.models.choice import Choice
from racesim.parameters.fields import declarations, with_values
from racesim.parameters.table import ParameterTable, linear_fields
from racesim.parameters.values import Cell, cell_name, label
from racesim.runners import DDM, Runner

if TYPE_CHECKING:
    from racesim.models.race.model import Race


@attrs.frozen(eq=False)
class Placed:
    """A runner, with the position of each of its fields in the table's values for each cell.

    A `linear` field also has its intercept and slopes there. Where the cells lack its columns, the field
    itself points at the intercept.
    """

    runner: Runner
    fields: Mapping[str, Integers]

    def at(self, values: Floats, cells: Any, columns: Mapping[str, Any] | None = None) -> Any:
        """The runner with its fields filled for some cells. Values may have further axes, such as draws."""
        filled = {name: values[where[cells]] for name, where in self.fields.items()}
        for name, rule in linear_fields(self.runner).items() if columns else ():
            shift = sum(
                filled[f"{name}.slopes.{term}"] * x for term, x in rule.predictors(columns or {}).items()
            )
            filled[name] = rule.value(filled[f"{name}.intercept"], shift)
            for extreme in (filled[name].min(), filled[name].max()):
                domain = declarations(self.runner.__class__)[name].domain
                domain.check(f"On every trial, {type(self.runner).__name__}'s {name}", extreme)
        return with_values(self.runner, {name: value for name, value in filled.items() if "." not in name})

    @property
    def at_intercepts(self) -> "Placed":
        """The runner where all its predictors are 0."""
        intercepts = {name: self.fields[f"{name}.intercept"] for name in linear_fields(self.runner)}
        return Placed(
            self.runner, {name: at for name, at in self.fields.items() if "." not in name} | intercepts
        )


@attrs.frozen(kw_only=True, eq=False)
class Layout:
    """Where a race finds each of its numbers.

    `go` has a runner for each response. They race, unless `single_process` says that they are one DDM or
    one Choice seen from each response. `right` has the position of each cell's right response, or -1.
    `rates` holds those of `trigger_failure`, `go_failure` and `accuracy` that the race has.
    """

    table: ParameterTable
    cells: Sequence[Cell]
    responses: tuple[Any, ...]
    right: Integers
    go: Sequence[Placed]
    single_process: bool
    stop: Placed | None
    rates: Mapping[str, Integers]

    def derived(self, values: Floats) -> dict[str, Any]:
        """The mean and the SD of the stop runner, in each cell where it differs."""
        if self.stop is None:
            return {}
        stop = self.stop.at_intercepts
        found: dict[str, Any] = {}
        for cell in range(len(self.cells)):
            entries = [self.table.entries[where[cell]] for where in stop.fields.values()]
            levels = {factor: level for entry in entries for factor, level in entry.cell.items()}
            mean, sd = (cell_name(name, levels) if levels else name for name in ("ssrt", "ssrt_sd"))
            if mean not in found:
                found[mean], found[sd] = stop.at(values, cell).moments()
        return found


def lay_out(
    race: "Race", cells: Sequence[Cell], responses: Sequence[Any], prefixes: tuple[str, str] = ("", "go.")
) -> Layout:
    """`prefixes` go before the names of the race's parameters, and before those of its go side."""
    table, (prefix, go_prefix) = ParameterTable(), prefixes
    labels = [label(response) for response in responses]
    right = np.array([_right_response(cell, labels) for cell in cells], dtype=np.intp)
    single_process = race.is_single_process
    if race.needs_right_response and (right < 0).any():
        stimulus = cells[int(np.argmin(right))]["stimulus"]
        raise unknown_name(
            "response", stimulus, labels, "the levels of stimulus, which name the right response"
        )
    if isinstance(race.go, DDM) and len(labels) != 2:
        raise InputError(f"A DDM has two responses, but there are {len(labels)}: {', '.join(labels)}.")
    if isinstance(race.go, Choice) and len(labels) < 2:
        raise InputError(f"A Choice needs two responses or more, but there is only {labels[0]}.")

    go: list[Placed] = []
    rates: dict[str, Integers] = {}
    for position, response in enumerate(responses):
        runner, path = _go_runner(race.go, response)
        own = [
            {**cell, "accumulator": response, "match": bool(at == position)}
            for cell, at in zip(cells, right, strict=True)
        ]
        go.append(Placed(runner, table.add(go_prefix + path, runner, cells if single_process else own)))
    if isinstance(race.go, Choice):
        rates |= table.add(go_prefix, race.go, cells)
    stop = None if race.stop is None else Placed(race.stop, table.add(f"{prefix}stop.", race.stop, cells))
    rates |= table.add(prefix, race, cells)
    return Layout(
        table=table,
        cells=cells,
        responses=tuple(responses),
        right=right,
        go=go,
        single_process=single_process,
        stop=stop,
        rates=rates,
    )


def _right_response(cell: Cell, labels: list[str]) -> int:
    if "stimulus" not in cell:
        return 0
    return labels.index(label(cell["stimulus"])) if label(cell["stimulus"]) in labels else -1


def _go_runner(go: Any, response: Any) -> tuple[Runner, str]:
    if isinstance(go, Mapping):
        return go[response], f"{label(response)}."
    return (go.rt, "rt.") if isinstance(go, Choice) else (go, "")
