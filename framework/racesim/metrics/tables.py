"""The tables that a study leaves, which are all that metrics and reports read."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import pandas as pd

from racesim.errors import InputError, unknown_name

STATE = "state"
STATE_COUNTS = ("states", "states_bic", "states_aic")
LOG_LIKELIHOOD = "log_likelihood"
NO_PARAMETERS = (STATE, *STATE_COUNTS, LOG_LIKELIHOOD)
# The sign that makes lower better.
CRITERIA = {"dic": 1, "waic": 1, "loo": 1, "log_marginal_likelihood": -1, "aic": 1, "bic": 1}
LABEL_COLUMNS = ("manipulation", "level")
LONGEST_VALUE = 80
DATA_SET = ["condition", "replication", "participant"]


@attrs.frozen(kw_only=True, eq=False, repr=False)
class StudyTables:
    """A study's results as plain tables.

    `estimates` has a row for each `condition`, `replication`, `participant`, `estimator` and `target`,
    with `truth`, `estimate`, `lower`, `upper`, `on_bound`, `rank`, `draws`, `status` and `notes`, and
    perhaps `sd` and `observations`.
    `conditions` is indexed by condition and has a column for each swept path. `truths` holds the
    design's diagnostics, `description` the study in words, and `example` one data set with its true and
    fitted states.
    """

    estimates: pd.DataFrame
    conditions: pd.DataFrame = attrs.field(factory=lambda: pd.DataFrame(index=pd.RangeIndex(1)))
    truths: pd.DataFrame = attrs.field(factory=lambda: pd.DataFrame(columns=[*DATA_SET, "target", "truth"]))
    description: Mapping[str, Any] = attrs.field(factory=dict)
    example: pd.DataFrame | None = None

    @property
    def paths(self) -> list[str]:
        """The swept paths."""
        labels = LABEL_COLUMNS if "manipulation" in self.conditions else ()
        return [column for column in self.conditions if column not in labels]

    @property
    def varied_paths(self) -> list[str]:
        """The swept paths that have more than one level."""
        return [path for path in self.paths if self.conditions[path].map(str).nunique(dropna=False) > 1]

    @property
    def estimators(self) -> list[str]:
        """The estimators that have results, in the study's order."""
        present = list(self.estimates["estimator"].unique())
        described = [name for name in self.description.get("estimators", ()) if name in present]
        return described + [name for name in present if name not in described]

    @property
    def targets(self) -> list[str]:
        """All that was estimated, in order of appearance, with each parameter's cells together."""
        families: dict[str, list[str]] = {}
        for target in filter(pd.notna, self.estimates["target"].unique()):
            families.setdefault(family(target), []).append(target)
        return [target for cells in families.values() for target in cells]

    def checked_condition(self, condition: int) -> int:
        if condition not in self.conditions.index:
            raise unknown_name("condition", condition, self.conditions.index)
        return condition

    def with_conditions(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with its `condition` column replaced by the swept values.

        Where levels have labels, a value that is too long to read is named by the first level that has it.
        """
        return beside(_shortened(self.conditions) if "level" in self.conditions else self.conditions, frame)


def beside(conditions: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with those rows of `conditions` in place of its column `condition`.

    A factor that is called like one of the frame's own columns becomes `sweep.NAME`.
    """
    conditions = conditions.rename(columns={name: f"sweep.{name}" for name in frame})
    own = conditions.reindex(frame["condition"]).reset_index(drop=True)
    return pd.concat([own, frame.drop(columns="condition").reset_index(drop=True)], axis=1)


def _shortened(conditions: pd.DataFrame) -> pd.DataFrame:
    short = conditions.copy()
    for path in conditions.columns.difference(LABEL_COLUMNS):
        text = conditions[path].map(str)
        if (long := text.str.len() > LONGEST_VALUE).any():
            names = conditions["level"].astype(object).groupby(text).transform("first")
            short[path] = conditions[path].astype(object).mask(long, names)
    return short


def as_tables(results: Any) -> StudyTables:
    """The tables themselves, or those of a study's results."""
    tables = getattr(results, "tables", results)
    if not isinstance(tables, StudyTables):
        raise InputError(f"Expected the results of a study, as study.run() gives them; got {type(results)}.")
    return tables


def family(target: str) -> str:
    """A parameter's name without its cell: `go.drift` for `go.drift[match=True]`, also within `sd(...)`."""
    return re.sub(r"\[.*\]", "", target)


def chosen_names(kind: str, wanted: str | Iterable[str] | None, valid: list[str]) -> list[str]:
    """The wanted names, all of which must be valid. None stands for all."""
    names = valid if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        if name not in valid:
            raise unknown_name(kind, name, valid)
    return names
