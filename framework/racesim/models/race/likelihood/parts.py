"""A laid-out race as the tables that the compiled likelihood reads."""

from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.models.race.layout import Layout, Placed
from racesim.models.race.likelihood.callbacks import PythonRunner
from racesim.models.race.likelihood.workspace import Model
from racesim.numerics import WIDTH, aligned_zeros
from racesim.numerics.formulas import MOST_PARAMETERS, address_of, arguments
from racesim.numerics.memory import Packed
from racesim.parameters import REAL
from racesim.parameters.fields import Declaration
from racesim.runners import DDM
from racesim.runners.base import CompiledRunner

RATES = ("trigger_failure", "go_failure", "anticipation", "accuracy")
_CONSTANT = Declaration(REAL, constant=True, typical=None, typical_stop=None)


@attrs.frozen(eq=False)
class Parts:
    """A response's density in a cell is multiplied by `shares[response, cell]` @ (1, accuracy).

    `callbacks` are the runners written in Python, which must outlive the tables that point to them.
    """

    packed: Packed
    shares: Floats
    callbacks: list[PythonRunner]


def tabulate(layout: Layout) -> Parts:
    """Constants that the formulas need and the race lacks are added to the layout's table."""
    count, cells = len(layout.go) + 2, len(layout.cells)
    parts, where = (
        np.zeros((count, 5), dtype=np.intp),
        np.zeros((count, cells, MOST_PARAMETERS), dtype=np.intp),
    )
    callbacks: dict[int, PythonRunner] = {}

    def constant(value: float) -> int:
        return layout.table.add_constant(f"constant {value}", value, _CONSTANT)

    for part, placed in enumerate([*layout.go, layout.stop]):
        if placed is None:
            continue
        runner, is_stop = placed.runner, placed is layout.stop
        if isinstance(runner, CompiledRunner):
            density, survival, landmarks = runner.formulas()
            names, constants = arguments(density)
            addresses = [
                address_of(density),
                address_of(survival),
                address_of(landmarks) if is_stop and landmarks else 0,
            ]
        else:
            wrapped = callbacks.setdefault(id(runner), PythonRunner(runner))
            names, constants, addresses = wrapped.names, wrapped.constants, wrapped.addresses
        parts[part] = len(names + constants), len(names), *addresses
        for argument, name in enumerate(names + constants):
            where[part, :, argument] = _positions(layout, placed, part, name, constant)
    parts[-1, 0] = len(RATES)
    for argument, name in enumerate(RATES):
        where[-1, :, argument] = layout.rates[name] if name in layout.rates else constant(0.0)

    shares = np.zeros((len(layout.go), cells, 2))
    shares[..., 0] = 1.0
    if "accuracy" in layout.rates:
        is_right = np.arange(len(layout.go))[:, None, None] == layout.right[:, None]
        shares[:] = np.where(is_right, [0.0, 1.0], np.array([1.0, -1.0]) / (len(layout.go) - 1))
    varying, entries = layout.table.varying, layout.table.entries
    terms = max((len(each.slopes) for each in varying), default=0)
    positions, predictors = (
        np.zeros((len(varying), 3 + terms), dtype=np.intp),
        np.zeros((len(varying), 2 + terms)),
    )
    for row, each in enumerate(varying):
        domain = entries[each.position].declaration.domain
        positions[row, : 3 + len(each.slopes)] = (
            each.position,
            each.intercept,
            each.rule.link == "log",
            *each.slopes,
        )
        predictors[row, : 2 + len(each.slopes)] = domain.lower, domain.upper, *each.predictors
    model = Model(
        values=np.zeros(len(entries)),
        varying=positions,
        predictors=predictors,
        parts=parts,
        where=where,
        racing=np.array([1 if layout.single_process else len(layout.go)], dtype=np.intp),
        parameters=aligned_zeros(count, cells, MOST_PARAMETERS, WIDTH),
        slopes=aligned_zeros(len(layout.table.entries), WIDTH),
    )
    return Parts(Packed(model), shares, list(callbacks.values()))


def _positions(layout: Layout, placed: Placed, part: int, name: str, constant: Any) -> Any:
    runner: Any = placed.runner
    if name in placed.fields:
        return placed.fields[name]
    if isinstance(runner, DDM) and name == "upper":
        return constant(float(part == 0))
    if isinstance(runner, DDM) and name == "direction":
        return np.where(layout.right == 0, constant(1.0), constant(-1.0))
    return constant(runner.constant(name))
