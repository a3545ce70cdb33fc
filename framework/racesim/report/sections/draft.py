"""What every section works from."""

from functools import cached_property

import attrs
import pandas as pd

from racesim.metrics.summary import Metrics, by_condition
from racesim.metrics.tables import StudyTables
from racesim.report.export import readable
from racesim.report.labels import condition_labels, labelled
from racesim.report.page import Page

BARS = "Bars are 95% Monte Carlo intervals."


@attrs.frozen(slots=False)
class Draft:
    """A report in the making. `metrics` are the user's own."""

    page: Page
    tables: StudyTables
    failures: str
    summary: pd.DataFrame
    metrics: Metrics = None

    @cached_property
    def by_family(self) -> pd.DataFrame:
        """The summary with a parameter's cells pooled, and conditions by number."""
        if not any("[" in target for target in self.tables.targets):
            return self.summary
        return by_condition(self.tables, self.failures, families=True)

    def table(self, rows: pd.DataFrame, caption: str, columns: str | None = None, rest: str = "") -> None:
        """Shows a table by condition, with the levels of `columns` side by side."""
        if rows.empty:
            return
        table = readable(rows, columns)
        if columns == "metric":
            keys = [key for key in rows if key not in ("metric", "value", "mcse", "n", "failed")]
            counts = rows.groupby(keys, sort=False, dropna=False)[["n", "failed"]].max()
            table = pd.concat([table.rename(columns=_heading), counts.reset_index(drop=True)], axis=1)
        self.page.table(labelled(self.tables, table), caption, rest=rest)

    def place(self, estimator: str, condition: int | None) -> str:
        """Whose figure it is, for a caption."""
        label = "" if condition is None else condition_labels(self.tables)[condition]
        return f"Estimator {estimator}{f' ({label})' if label else ''}."


def _heading(metric: str) -> str:
    return {"rmse": "RMSE", "sd": "SD"}.get(metric, metric.replace("_", " "))
