"""Posterior predictive checks: do data simulated from a fit look like the data that it was fitted to?"""

from collections.abc import Hashable, Iterable
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.design.tracking import find_tracking
from racesim.diagnostics.replicating import Replicates, replicate
from racesim.diagnostics.sampled_fits import one_model
from racesim.diagnostics.statistics import PERCENTILES, Averaged, rt_distributions, stopping
from racesim.errors import InputError, unknown_name, whole_number
from racesim.execution.streams import stream
from racesim.io.groups import Groups, factor_columns
from racesim.parameters.values import label

Columns = str | Iterable[str] | None
MOST_SIMULATED_TRIALS = 1_000_000_000
RESULT_COLUMNS = (
    *("trial_type", "outcome", "bin", "ssd", "statistic"),
    *("people", "observed", "predicted", "lower", "upper", "p"),
)


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Predictive:
    """Each person's observed trials and their replicates, from `posterior_predictive`.

    The tables give each statistic as `observed`, and as `predicted` by the replicates, with their central
    95% from `lower` to `upper`. `p` is the share of replicates above the observed value, ties counting
    half. A statistic is found for each person, then averaged over the `people` who have trials for it.
    `by` names columns whose levels are kept apart, such as "stimulus" or "participant".

    `left_out` names the people whose fits have no draws.
    """

    people: list[Replicates]
    left_out: list[str]

    @property
    def has_stop_trials(self) -> bool:
        return any((person.ssd < np.inf).any() for person in self.people)

    def distributions(self, by: Columns = None) -> pd.DataFrame:
        """For go and for stop trials, each outcome's `share`, and its RT percentiles `rt_10` to `rt_90`."""
        return self.averaged_distributions(by, PERCENTILES).table()

    def inhibition(self, by: Columns = None, bins: int = 5) -> pd.DataFrame:
        """`p_respond` and the signal-respond `median_rt`, in equal-count bins of each person's SSDs.

        A staircase that is run again has other delays, so each bin's `mean_ssd` is then a statistic too.
        """
        columns = self.columns(by)
        count = whole_number("bins", bins, 1, 100)
        if not self.has_stop_trials:
            raise InputError("There are no stop trials, so there is no inhibition function.")
        table = stopping(self.people, columns, count).table()
        is_delay = table["statistic"] == "mean_ssd"
        table.insert(len(columns) + 1, "ssd", table["observed"].where(is_delay).ffill())
        is_tracked = any((person.delays != person.delays[0]).any() for person in self.people)
        return table[~is_delay | is_tracked].reset_index(drop=True)

    def of(self, participants: Hashable | Iterable[Hashable]) -> "Predictive":
        """The check of one participant, or of a list of them."""
        is_one = isinstance(participants, str) or not isinstance(participants, Iterable)
        given: Any = [participants] if is_one else participants
        known: dict[str, list[Replicates]] = {}
        for each in self.people:
            known.setdefault(label(each.person.keys["participant"]), []).append(each)
        names = list(dict.fromkeys(map(label, given)))
        for name in names or [""]:
            if name not in known:
                raise unknown_name("participant", name, known)
        return Predictive(people=[each for name in names for each in known[name]], left_out=[])

    def averaged_distributions(self, by: Columns, percentiles: Iterable[int]) -> Averaged:
        return rt_distributions(self.people, self.columns(by), list(percentiles))

    def columns(self, by: Columns) -> list[str]:
        """The columns that `by` means, with `participant` first."""
        names = factor_columns(self.people[0].trials, by)
        for name in set(names).intersection([*RESULT_COLUMNS, "rt", "response", "correct"]):
            raise InputError(f"A check cannot be split by {name!r}, which is one of its results.")
        return sorted(names, key=lambda name: name != "participant")

    def __repr__(self) -> str:
        return f"<Predictive: {len(self.people[0].rt) - 1} replicates of {len(self.people)} fits>"


def posterior_predictive(
    fits: Any, model: str | None = None, *, draws: int = 100, seed: int = 1
) -> Predictive:
    """Run each person's trials again, once for each of `draws` draws from their posterior.

    fits: the result of `fit_trials`, or `Fitted(estimator, trials, fit)`.
    model: which estimator's fits, if there are several.

    The cells are those observed. Where the SSDs follow a staircase, it is run again, and other SSDs stay as
    they were. The deadline, the RT cut-offs and the contaminants are as the fit's likelihood has them.
    """
    fitted = one_model(fits, model)
    draws = whole_number("draws", draws, 2, 10_000)
    if (size := draws * len(fitted.trials)) > MOST_SIMULATED_TRIALS:
        raise InputError(f"The check needs {size:,} trials, and the limit is {MOST_SIMULATED_TRIALS:,}.")
    tracking = find_tracking(Groups(fitted.trials).table, fitted.split)
    return Predictive(
        people=[
            replicate(fitted.estimator, person, draws, tracking, stream(f"replicates {seed} {person.name}"))
            for person in fitted.people
            if person.fit.draws
        ],
        left_out=[person.name for person in fitted.people if not person.fit.draws],
    )
