"""What every section works from."""

import re
from collections.abc import Iterable
from functools import cached_property

import attrs
import numpy as np
import pandas as pd

from racesim.metrics.summary import MEASURED, Metrics, by_condition
from racesim.metrics.tables import NO_PARAMETERS, StudyTables, beside, family
from racesim.report.export import readable
from racesim.report.labels import condition_columns, condition_labels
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

    @cached_property
    def population_targets(self) -> set[str]:
        """The targets and families that belong to the whole sample, in a study that has people's too."""
        estimates = self.tables.estimates
        personal = {*estimates["target"][estimates["participant"].notna()].dropna().unique()} - {
            *NO_PARAMETERS
        }
        targets = set(self.tables.targets) - personal - set(NO_PARAMETERS) if personal else set()
        return {*targets, *map(family, targets)} - set(map(family, personal))

    def of_people(self, summary: pd.DataFrame) -> pd.DataFrame:
        """A summary's rows on the people's parameters."""
        return summary[~summary["target"].isin([*NO_PARAMETERS, *self.population_targets])]

    def table(
        self, rows: pd.DataFrame, caption: str, columns: str | None = None, rest: str = "", **options: int
    ) -> None:
        """Shows a table by condition, with the levels of `columns` side by side."""
        if rows.empty:
            return
        if columns == "metric" and {"estimator", "target"} <= set(rows.columns):
            # Rivals stand next to each other.
            rows = rows.iloc[np.lexsort([pd.factorize(rows["target"])[0], rows["condition"].to_numpy(int)])]
        table = readable(rows, columns)
        if columns == "metric":
            keys = [key for key in rows if key not in ("metric", *MEASURED, "failed")]
            counts = rows.groupby(keys, sort=False, dropna=False)[["n", "failed"]].max()
            table = pd.concat([table.rename(columns=_heading), counts.reset_index(drop=True)], axis=1)
        self.page.table(beside(condition_columns(self.tables), table), caption, rest=rest, **options)

    def metric_table(self, summary: pd.DataFrame, metrics: Iterable[str], caption: str) -> None:
        """Shows these metrics of a summary side by side."""
        self.table(summary[summary["metric"].isin(list(metrics))], caption, "metric", "summary.csv")

    def whose(self, estimators: str | list[str], condition: int | None) -> str:
        """Whose figure it is, for a caption."""
        label = "" if condition is None else condition_labels(self.tables)[condition]
        names = [estimators] if isinstance(estimators, str) else estimators
        text = f"{'Estimators' if len(names) > 1 else 'Estimator'} {'; '.join(names)}"
        return f"{text} ({label})." if label else f"{text}."


def _heading(metric: str) -> str:
    return re.sub(r"\b(rmse|sd|se)\b", lambda short: short[0].upper(), metric.replace("_", " "))
