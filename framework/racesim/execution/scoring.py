"""From a fit and its truth to rows of the store. This is the only place where the two meet."""

from collections.abc import Mapping
from math import isnan, nan
from typing import Any

import numpy as np
import pyarrow as pa

from racesim.arrays import Floats, Integers
from racesim.contracts import Estimate, Fit, SampleSimulation, Simulation, Truth
from racesim.execution.streams import stream
from racesim.metrics.states import state_score

RANKED_DRAWS = 99
STATE = "state"
DIAGNOSTIC_PREFIX = "design."
_NONE = Estimate(nan)

SCHEMA = pa.schema(
    [
        ("cell", pa.string()),
        ("replication", pa.int32()),
        ("fit", pa.int32()),
        ("fits", pa.int32()),
        ("participant", pa.string()),
        ("status", pa.string()),
        ("notes", pa.string()),
        ("traceback", pa.string()),
        ("seconds", pa.float32()),
        ("target", pa.string()),
        ("truth", pa.float64()),
        ("on_bound", pa.bool_()),
        ("rank", pa.float64()),
        ("draws", pa.int32()),
        *((name, pa.float64()) for name in ("estimate", *Estimate._fields[1:])),
    ]
)
Row = tuple[Any, ...]
NO_SCORES: list[Row] = [(None, nan, False, nan, 0, *_NONE)]


class MalformedFit(TypeError):
    """An estimator returned something that cannot be scored."""


def as_table(rows: list[Row]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(SCHEMA)
    arrays = [pa.array(column, field.type) for column, field in zip(columns, SCHEMA, strict=True)]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def scores(fit: Fit, truth: Truth, values: Mapping[str, float], fit_stream: str) -> list[Row]:
    """The columns from `target` on, for each target. `values` are the true ones."""
    try:
        rows = [
            (str(name), float(values.get(name, nan)), name in truth.on_bound, nan, 0, *map(float, estimate))
            for name, estimate in fit.estimates.items()
            if type(estimate) is Estimate
        ]
        if len(rows) < len(fit.estimates):
            raise TypeError("Fit.estimates must map each name to an rs.Estimate")
        if fit.draws:
            rows = _ranked(rows, fit.draws, truth, values, stream(f"{fit_stream}\0ties"))
        if fit.states is not None and truth.states is not None:
            rows.append(_state_score(np.asarray(fit.states), truth))
    except (TypeError, ValueError, AttributeError) as error:
        raise MalformedFit(f"The fit cannot be scored: {error}") from None
    return rows or NO_SCORES


def diagnostic_scores(truth: Truth) -> list[Row]:
    return [
        (name, value, False, nan, 0, *_NONE)
        for name, value in truth.values.items()
        if name.startswith(DIAGNOSTIC_PREFIX)
    ]


class TruthHooks:
    """Adds to the true values those that an estimator defines for targets of its own."""

    def __init__(self, estimator: Any) -> None:
        self._derived = getattr(estimator, "derived_truths", None)
        self._of_data = getattr(estimator, "data_truths", None)
        self._of_sample = getattr(estimator, "sample_truths", None)

    def of(self, data: Simulation | SampleSimulation) -> Mapping[str, float]:
        """The true values of a person, or of a sample's population."""
        values = self._with_derived(data.truth.values)
        more = self._of_data if isinstance(data, Simulation) else self._of_sample
        return {**values, **more(data)} if more else values

    def _with_derived(self, values: Mapping[str, float]) -> Mapping[str, float]:
        if "states" in values:
            values = {"states_aic": values["states"], "states_bic": values["states"], **values}
        if self._derived is None:
            return values
        try:
            return {**values, **self._derived(dict(values))}
        except KeyError:
            return values  # this generator lacks a parameter of the contrast, so the contrast has no truth


def _ranked(
    rows: list[Row],
    draws: Mapping[str, Floats],
    truth: Truth,
    values: Mapping[str, float],
    rng: np.random.Generator,
) -> list[Row]:
    by_target = {row[0]: row for row in rows}
    for target, chains in draws.items():
        value, flat = values.get(target, nan), np.ravel(chains)
        if flat.size and not isnan(value):
            count = min(flat.size, RANKED_DRAWS)
            kept = flat[(2 * np.arange(count) + 1) * flat.size // (2 * count)]
            below, tied = np.count_nonzero(kept < value), np.count_nonzero(kept == value)
            rank = nan if np.isnan(kept).any() else (below + (rng.integers(tied + 1) if tied else 0)) / count
            estimate = by_target[target][5:] if target in by_target else Estimate(flat.mean())
            by_target[target] = (target, value, target in truth.on_bound, rank, count, *estimate)
    return list(by_target.values())


def _state_score(fitted: Integers, truth: Truth) -> Row:
    true = np.asarray(truth.states)
    if fitted.shape != true.shape:
        raise ValueError(f"Fit.states needs one state for each of {len(true)} trials; got {fitted.shape}.")
    ceiling = nan if truth.best_states is None else np.mean(truth.best_states == true)
    return (STATE, ceiling, False, nan, 0, *state_score(fitted, true))
