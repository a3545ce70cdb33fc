"""Running until a metric's Monte Carlo error is small enough."""

from collections.abc import Mapping, Sequence
from math import ceil, isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from racesim.errors import InputError, unknown_name, whole_number

if TYPE_CHECKING:
    from racesim.metrics import StudyTables

FEWEST_REPLICATIONS, MOST_REPLICATIONS = 20, 100_000_000
FASTEST_GROWTH = 4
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

    def errors(self, tables: "StudyTables", source_of: Sequence[str]) -> dict[str, float]:
        """The largest error of each condition's source. It is infinite where too few fits worked to tell."""
        from racesim.metrics.summary import by_condition

        summary = by_condition(tables, "exclude", self.metric, self.target)
        if self.estimator:
            summary = summary[summary["estimator"] == self.estimator]
        summary = summary[summary["metric"] == self.metric]
        if summary.empty:
            asked = " of ".join(repr(name) for name in (self.metric, self.target, self.estimator) if name)
            raise InputError(f"The results have no {asked}, so its error cannot be brought down.")
        errors = summary["mcse"].astype(float).fillna(np.inf)
        return errors.groupby(summary["condition"].map(lambda n: source_of[n])).max().to_dict()

    def next_replications(self, now: Mapping[str, int], errors: Mapping[str, float]) -> dict[str, int]:
        """They follow from the results so far alone, so a resumed run takes the steps of a fresh one."""

        def needed(count: int, error: float) -> int:
            growth = min(FASTEST_GROWTH, MARGIN * (error / self.mcse) ** 2)
            return count if error <= self.mcse else max(count, min(ceil(count * growth), int(self.most)))

        return {key: needed(count, errors.get(key, 0)) for key, count in now.items()}

    def shortfall(self, errors: Mapping[str, float]) -> str:
        return (
            f"Stopped at the limit of {self.most:,} replications: the Monte Carlo error of {self.metric} is "
            f"still up to {max(errors.values()):.2g}, above {self.mcse:g}."
        )

    def check(self, estimators: Mapping[str, Any]) -> None:
        if self.estimator is not None and self.estimator not in estimators:
            raise unknown_name("estimator", self.estimator, estimators, "until=")
