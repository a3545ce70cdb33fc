"""A trial table as people: their likelihoods, which share one set of parameters, and their covariates."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Likelihood
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.base import RaceEstimator
from racesim.estimators.bayes.labels import posterior_of
from racesim.estimators.bayes.notes import listed
from racesim.estimators.bayes.posterior import Posterior
from racesim.parameters.table import Entry
from racesim.parameters.values import covers, label
from racesim.trials import numeric_column, require_columns

MOST_PEOPLE = 2_000


@attrs.frozen(kw_only=True, eq=False)
class Cohort:
    """`everybody` also has those who never responded, of whom the model can say nothing."""

    everybody: list[Hashable]
    trials: dict[Hashable, pd.DataFrame]
    posteriors: dict[Hashable, Posterior]
    common_notes: tuple[str, ...]

    @classmethod
    def of(cls, estimator: RaceEstimator, data: pd.DataFrame) -> "Cohort":
        require_columns(data, ["participant"], "A hierarchical fit")
        observed: Any = estimator.model.observe(data)
        codes, labels = pd.factorize(data["participant"])
        if codes.min() < 0:
            raise InputError(f"Column 'participant' is empty in row {np.argmin(codes) + 1}.")
        if len(labels) > MOST_PEOPLE:
            raise InputError(
                f"A hierarchical fit takes {MOST_PEOPLE:,} people; the data have {len(labels):,}."
            )
        cut_offs = estimator.min_rt, estimator.max_rt
        is_used = (observed.rt >= cut_offs[0]) & (observed.rt <= cut_offs[1])
        trials, posteriors = {}, {}
        rows_by_person = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for participant, rows in zip(labels.tolist(), rows_by_person, strict=True):
            if is_used[rows].any():
                own = attrs.evolve(observed.rows(rows), notes=())
                likelihood = estimator.model.bind(own, estimator.likelihood, cut_offs)
                trials[participant] = data.iloc[rows]
                posteriors[participant] = posterior_of(likelihood, estimator.priors)
        if posteriors and np.nanmin(observed.rt) == np.nanmax(observed.rt):
            raise InputError("A hierarchical fit needs RTs that vary, and these are all equal.")
        if len(posteriors) < 2:
            raise InputError(
                f"A hierarchical fit needs two people with responses; the data have {len(posteriors)}. "
                "Fit one person with Bayes."
            )
        return cls(
            everybody=labels.tolist(), trials=trials, posteriors=posteriors, common_notes=observed.notes
        )

    @property
    def first(self) -> Posterior:
        """Stands for all, as far as names and layout go."""
        return next(iter(self.posteriors.values()))

    @property
    def likelihoods(self) -> list[Likelihood]:
        return [posterior.likelihood for posterior in self.posteriors.values()]

    def notes(self, participant: Hashable, unknown: list[str]) -> list[str]:
        own = self.posteriors[participant]
        names = [name for name in own.likelihood.uninformed() if name in own.names and name not in unknown]
        return [f"No trial informs {listed(names)}: the estimates are the population's."] if names else []


Effects = str | Sequence[str] | Mapping[str, str | Sequence[str]]
MOST_GROUPS = 20


def columns_of(effects: Effects, entry: Entry | None = None) -> list[str]:
    """The columns that act on an entry's location, or on any."""
    if isinstance(effects, Mapping):
        own = [columns for name, columns in effects.items() if entry is None or covers(name, entry.name)]
        return list(dict.fromkeys(column for columns in own for column in columns_of(columns)))
    return [effects] if isinstance(effects, str) else list(effects)


@attrs.frozen(eq=False)
class Between:
    """`levels` and `numbers` have a row for each person, and a column for each grouping and covariate."""

    levels: pd.DataFrame
    numbers: pd.DataFrame

    @classmethod
    def of(cls, people: Mapping[Hashable, pd.DataFrame], groups: Effects, covariates: Effects) -> "Between":
        levels, numbers = (_constants(people, columns_of(effects)) for effects in (groups, covariates))
        for name in levels:
            if (count := levels[name].nunique()) == 1:
                raise InputError(
                    f"Everybody's {name!r} is {levels[name].iloc[0]}, so there is only one group."
                )
            if count > MOST_GROUPS:
                raise InputError(
                    f"Column {name!r} makes {count} groups; the limit is {MOST_GROUPS}. Is it a covariate?"
                )
        for name in numbers:
            numbers[name] = numeric_column(numbers, name)
            if numbers[name].nunique() == 1:
                raise InputError(f"Everybody's {name!r} is the same, so it can have no effect.")
        return cls(levels, numbers)

    def cells(self, columns: Sequence[str]) -> dict[str, Floats]:
        """Who is in each combination of levels that anybody has, by a label such as ` | group=old`."""
        if not columns:
            return {"": np.ones(len(self.levels))}
        found = self.levels.groupby(list(columns), observed=True)
        numbers, cells = found.ngroup().to_numpy(), {}
        for number, (key, _) in enumerate(found):
            levels = (f"{name}={label(level)}" for name, level in zip(columns, key, strict=True))
            cells[" | " + ",".join(levels)] = (numbers == number).astype(float)
        return cells

    def shares(self, columns: Sequence[str]) -> dict[str, Floats]:
        """Each person's weight in the mean of everybody, and of each group."""
        cells = self.cells([])
        for column in columns:
            cells |= self.cells([column])
        return {name: members / members.sum() for name, members in cells.items()}

    def differences(self, columns: Sequence[str]) -> dict[str, tuple[str, str]]:
        """Each later group against a column's first, by a label such as ` | group=young - old`."""
        found: dict[str, tuple[str, str]] = {}
        for column in columns:
            first, *others = self.cells([column])
            found |= {f"{other} - {first.removeprefix(f' | {column}=')}": (other, first) for other in others}
        return found

    def notes(self) -> list[str]:
        return [
            f"The group {name.removeprefix(' | ')} has one person, so its location is very uncertain."
            for column in self.levels
            for name, members in self.cells([column]).items()
            if members.sum() == 1
        ]


def _constants(people: Mapping[Hashable, pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in names:
        found = []
        for participant, trials in people.items():
            if name not in trials:
                raise unknown_name("column", name, trials.columns, "groups or covariates")
            found.append(own := trials[name].dropna().drop_duplicates())
            if len(own) != 1:
                raise InputError(
                    f"Column {name!r} must have one value a person; participant {participant} has {len(own)}."
                )
        columns[name] = pd.concat(found, ignore_index=True)
    return pd.DataFrame(columns, index=range(len(people)))
