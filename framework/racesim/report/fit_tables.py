"""Fits of real trials as tables, and their scores where the true states are known."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Fit
from racesim.errors import InputError

CRITERIA = {"states": "chosen", "states_bic": "BIC", "states_aic": "AIC"}


@attrs.frozen(kw_only=True, eq=False, repr=False)
class FitTables:
    """`estimates` and `trials` are the files of those names. `groups` has a row for each participant and
    level of a split, and `people` each estimator's fits in that order. `populations` has a whole-sample
    estimator's fit of the population for each level: `()` without a split. `truth` names the column of known
    conditions, and `true_states` gives each state's label there. `reading` says how the files were read.
    """

    trials: pd.DataFrame
    estimates: pd.DataFrame
    groups: pd.DataFrame
    estimators: Mapping[str, Any]
    people: Mapping[str, Sequence[Fit]]
    populations: Mapping[str, Mapping[tuple, Fit]]
    truth: str | None
    true_states: Mapping[int, str]
    seed: int
    reading: str

    @property
    def split(self) -> list[str]:
        return list(self.groups.columns[1:])

    @property
    def named_estimates(self) -> pd.DataFrame:
        """`estimates`, with the column `estimator` even if there is only one."""
        alone = "estimator" not in self.estimates
        return self.estimates.assign(estimator=next(iter(self.estimators))) if alone else self.estimates

    @property
    def state_columns(self) -> dict[str, str]:
        """The column of `trials` that holds each estimator's states."""
        columns = {name: f"fitted_state[{name}]" for name in self.people}
        if len(self.estimators) == 1:
            columns[next(iter(self.estimators))] = "fitted_state"
        return {
            name: column
            for name, column in columns.items()
            if any(fit.states is not None for fit in self.people[name])
        }

    def summary(self) -> pd.DataFrame:
        """Each target over the participants whose estimate is usable, with the number of the others."""
        estimates = self.named_estimates.dropna(subset=["participant", "target"])
        keys = ["estimator", *self.split, "target"]
        usable = estimates["estimate"].where(estimates["status"] == OK)
        by_target = usable.groupby([estimates[key] for key in keys], observed=True, sort=False)
        table = by_target.agg(
            n="count", mean="mean", sd="std", median="median", min="min", max="max"
        ).reset_index()
        people = self.groups.groupby(self.split, observed=True).size() if self.split else None
        total = (
            len(self.groups)
            if people is None
            else table.join(people.rename("people"), on=self.split)["people"]
        )
        table.insert(len(keys) + 1, "without", total - table["n"])
        return table

    def accuracy(self) -> pd.DataFrame:
        """Each participant's share of trials in the true state, in a column for each estimator.

        Trials without a response or a true state are not scored, and a failed fit has no score. `chance` is
        the share of the commonest true state.
        """
        if not (self.truth and self.state_columns):
            raise InputError("Accuracy needs fitted states, and `truth=COLUMN` to name the known conditions.")
        trials = self.trials[self.trials["true_state"].notna() & self.trials["rt"].notna()]
        keys = [
            trials[name] if name in trials else pd.Series(1, trials.index, name=name) for name in self.groups
        ]
        right = {
            name: (trials[column] == trials["true_state"]).fillna(False)
            for name, column in self.state_columns.items()
        }
        shares = pd.DataFrame(right).astype(float).groupby(keys, observed=True).mean()
        shares["chance"] = (
            pd.get_dummies(trials["true_state"], dtype=float).groupby(keys, observed=True).mean().max(axis=1)
        )
        table = self.groups.join(shares, on=list(self.groups))
        for name in self.state_columns:
            table[name] = table[name].where([fit.status == OK for fit in self.people[name]])
        return table

    def mean_accuracy(self) -> pd.DataFrame:
        """`accuracy` over the participants, with its standard error."""
        scores = self.accuracy().drop(columns=list(self.groups))
        table = scores.agg(["mean", "sem", "std", "min", "max", "count"]).T.rename(
            columns={"sem": "se", "std": "sd", "count": "n"}
        )
        return (
            table.assign(failed=len(scores) - table["n"])
            .astype({"n": int, "failed": int})
            .reset_index(names="estimator")
        )

    def paired_differences(self) -> pd.DataFrame:
        """For each pair of estimators, the first one's accuracy minus the second one's, person by person."""
        scores = self.accuracy()
        rows = []
        for first, second in combinations(self.state_columns, 2):
            if (first in self.estimators) != (second in self.estimators):
                continue  # one chose its number of states, and the other was given the true one
            gaps = (scores[first] - scores[second]).dropna()
            spread = [gaps.mean(), gaps.sem(), gaps.std(), gaps.min(), gaps.max()]
            rows.append(
                [first, second, *spread, *(int((np.sign(gaps) == sign).sum()) for sign in (1, 0, -1))]
            )
        return pd.DataFrame(
            rows, columns=["first", "second", "mean", "se", "sd", "min", "max", "better", "equal", "worse"]
        )

    def model_selection(self) -> pd.DataFrame:
        """How many participants get each number of states, by estimator and criterion."""
        estimates = self.named_estimates
        counts = estimates[
            estimates["target"].isin(CRITERIA)
            & (estimates["status"] == OK)
            & estimates["participant"].notna()
        ]
        table = pd.crosstab(
            [counts["estimator"], counts["target"].map(CRITERIA).rename("criterion")],
            counts["estimate"].astype(int),
        )
        return table.rename_axis(columns=None).reset_index()
