"""Running until a metric's Monte Carlo error is small enough."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, isfinite, isnan
from numbers import Real
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from racesim.errors import InputError, unknown_name, whole_number

if TYPE_CHECKING:
    from racesim.metrics import StudyTables

FEWEST_REPLICATIONS, MOST_REPLICATIONS = 20, 10_000_000
FASTEST_GROWTH = 4
# An error that so many replications leave unknown is given up, since the fits keep failing.
REPLICATIONS_TO_GIVE_UP = 80
MARGIN = 1.1


@attrs.frozen
class Precision:
    """A goal for `Study.run(until=...)`: the Monte Carlo error of `metric` is at most `mcse`.

    It holds for every target and estimator that has the metric, or just for `target` and `estimator`.
    Each condition gets the replications that it needs, up to `most`.
    """

    metric: str
    mcse: float
    target: str | None = attrs.field(default=None, kw_only=True)
    estimator: str | None = attrs.field(default=None, kw_only=True)
    most: int = attrs.field(default=100_000, kw_only=True)

    def __attrs_post_init__(self) -> None:
        from racesim.metrics.summary import wanted_metrics

        wanted_metrics(self.metric)
        if not (isinstance(self.mcse, Real) and isfinite(self.mcse) and self.mcse > 0):
            raise InputError(f"The Monte Carlo error to reach must be above 0; got {self.mcse!r}.")
        whole_number("most", self.most, FEWEST_REPLICATIONS, MOST_REPLICATIONS)

    def errors(self, tables: "StudyTables") -> pd.DataFrame:
        """The `mcse` of each `condition`, `estimator` and target. It is NaN where too few fits worked."""
        from racesim.metrics.summary import by_condition

        summary = by_condition(tables, "exclude", self.metric, self.target)
        if self.estimator:
            summary = summary[summary["estimator"] == self.estimator]
        summary = summary[summary["metric"] == self.metric]
        if summary.empty:
            asked = " of ".join(repr(name) for name in (self.metric, self.target, self.estimator) if name)
            raise InputError(f"The results have no {asked}, so its error cannot be brought down.")
        return summary.astype({"mcse": float})

    def next_replications(
        self, now: Mapping[str, int], errors: pd.DataFrame, source_of: Sequence[str]
    ) -> dict[str, int]:
        """They follow from the results so far alone, so a resumed run takes the steps of a fresh one."""
        needed = dict(now)
        for condition, error in zip(errors["condition"], errors["mcse"], strict=True):
            count = now[source := source_of[condition]]
            if isnan(error):
                enough = REPLICATIONS_TO_GIVE_UP
            elif error > self.mcse:
                enough = ceil(count * min(FASTEST_GROWTH, MARGIN * (error / self.mcse) ** 2))
            else:
                enough = count
            needed[source] = max(needed[source], min(enough, int(self.most)))
        return needed

    def shortfalls(self, errors: pd.DataFrame) -> Iterator[str]:
        """Where a finished run has missed the goal, in words."""
        if (worst := errors["mcse"].max()) > self.mcse:
            yield (
                f"Stopped at the limit of {self.most:,} replications: the Monte Carlo error of {self.metric} "
                f"is still up to {worst:.2g}, above {self.mcse:g}."
            )
        for name, rows in errors[errors["mcse"].isna()].groupby("estimator", observed=True):
            conditions = ", ".join(map(str, rows["condition"].unique()))
            yield f"Gave up on {name!r} in condition {conditions}: too few of its fits work."

    def check(self, estimators: Mapping[str, Any]) -> None:
        if self.estimator is not None and self.estimator not in estimators:
            raise unknown_name("estimator", self.estimator, estimators, "until=")
