"""Which conditions a correlation runs across, when the sweep is what moves the truth."""

import pandas as pd

from racesim.metrics.tables import StudyTables


def held_paths(tables: StudyTables, rows: pd.DataFrame) -> list[str] | None:
    """The swept paths that leave these rows' truth alone, or None if the sweep is not all that moves it."""
    truths = rows.groupby("condition")["truth"].agg(["min", "max"]).dropna()
    truth = truths["min"].map("{:.9g}".format)
    if truth.nunique() < 2 or (truth != truths["max"].map("{:.9g}".format)).any():
        return None
    levels = tables.conditions.loc[truth.index, tables.paths].map(str)
    return [path for path in levels if not _moves(path, levels, truth)]


def _moves(path: str, levels: pd.DataFrame, truth: pd.Series) -> bool:
    if levels[path].nunique() == 1:
        return False
    others = [levels[other] for other in levels if other != path]
    alike_but_for_path = truth.groupby(others or (lambda _: 0))
    if alike_but_for_path.size().max() > 1:
        return bool(alike_but_for_path.nunique().max() > 1)
    # The path never changes alone, so it is judged by where it points.
    return path.partition(".")[0] not in ("design", "estimators")


def representatives(tables: StudyTables, held: list[str]) -> pd.Series:
    """For each condition, the first that has the same levels of the held paths."""
    number = tables.conditions.index.to_series()
    levels = [tables.conditions[path].map(str) for path in held]
    return number.groupby(levels or (lambda _: 0)).transform("first")
