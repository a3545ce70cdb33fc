"""How a sweep's conditions are shared out among panels, and placed along their axes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from racesim.metrics.tables import StudyTables
from racesim.report.export import cell_text
from racesim.report.labels import condition_labels, levels_label, path_label

MOST_TICKS = 8
BASELINE = "baseline"


class View(NamedTuple):
    """The conditions of one panel, and their levels along its axis."""

    title: str
    axis: str
    levels: pd.Series

    @property
    def is_numeric(self) -> bool:
        return self.levels.dtype.kind in "if" and bool(np.isfinite(self.levels.astype(float)).all())

    def places(self) -> tuple[pd.Series, np.ndarray, float]:
        """The levels in order, where they lie, and the room around each. Wide ranges are on a log scale."""
        if not self.is_numeric:
            return self.levels, np.arange(len(self.levels), dtype=float), 1.0
        levels = self.levels.sort_values()
        x = levels.to_numpy(float)
        if len(x) > 2 and x[0] > 0 and x[-1] / x[0] >= 8 and np.median(x) < x[-1] / 2.5:
            x = np.log(x)
        return levels, x, min(np.diff(x).min(), np.ptp(x) / 3) if len(x) > 1 else 1.0


def views(tables: StudyTables) -> list[View]:
    """A panel for each manipulation or, in a grid, for each setting of all paths but the longest."""
    conditions, paths = tables.conditions, tables.varied_paths
    if {"manipulation", "level"} <= set(conditions.columns) and len(conditions) > 1:
        baseline = conditions["manipulation"] == BASELINE
        changed = conditions[~baseline].groupby("manipulation", sort=False, observed=True)
        return [
            _around_baseline(tables, str(name), own, conditions[baseline], paths) for name, own in changed
        ]
    if not paths:
        return [View("", "", pd.Series("", index=conditions.index))]
    text = conditions[paths].map(str)
    along = max(paths, key=lambda path: (text[path].nunique(), conditions[path].dtype.kind in "if"))
    others = [path for path in paths if path != along]
    settings = conditions.groupby([text[path] for path in others] or (lambda _: 0), sort=False)
    if settings.ngroups == len(conditions) > MOST_TICKS:
        return [View("", "Condition (row of the sweep, from 0)", conditions.index.to_series())]
    if settings.ngroups == len(conditions):
        return [View("", "", condition_labels(tables))]
    names = {path: path_label(path, tables) for path in paths}
    return [
        View(levels_label(own[others].rename(columns=names)), names[along], own[along]) for _, own in settings
    ]


def _around_baseline(
    tables: StudyTables, name: str, own: pd.DataFrame, baseline: pd.DataFrame, paths: list[str]
) -> View:
    both = pd.concat([baseline, own])
    is_baseline = both["manipulation"] == BASELINE
    levels = both["level"].map(cell_text).astype(object).mask(is_baseline, BASELINE)
    moved = [path for path in paths if both[path].nunique() > 1]
    if moved:
        numbers = pd.to_numeric(both[moved[0]].astype(object), errors="coerce")
        known = numbers.dropna().map(cell_text)
        # Where the labels are the path's own values, the baseline shows its value too.
        alike = all(levels[row].startswith((text, BASELINE)) for row, text in known.items())
        if alike and (len(known) > 1 or len(moved) == 1):
            levels = levels.mask(is_baseline & numbers.notna(), numbers.map(cell_text) + f" {BASELINE}")
        if len(known) == len(numbers):
            levels = levels[numbers.sort_values(kind="stable").index]
    return View(path_label(name, tables), "", levels)
