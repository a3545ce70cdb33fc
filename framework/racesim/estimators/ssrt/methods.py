"""The integration and mean methods (Verbruggen et al., 2019, eLife 46323)."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import nan
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimate, Fit
from racesim.errors import InputError, unknown_name
from racesim.estimators.ssrt.performance import RULES, Performance, performances, stop_signal_columns
from racesim.parameters.values import cell_name
from racesim.trials import KIND, STOP, kinds_of, require_columns, usual_trials

OMISSION_TREATMENTS = ("replace", "drop", "adjust")


def _rule_names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    for name in names:
        if name not in RULES:
            raise unknown_name("rule", name, RULES, "exclude")
    return tuple(rule for rule in RULES if rule in names)


def _columns(given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    return None if given is None else (given,) if isinstance(given, str) else tuple(given)


def _known_treatment(_: Any, __: Any, name: str) -> None:
    if name not in OMISSION_TREATMENTS:
        raise unknown_name("treatment", name, OMISSION_TREATMENTS, "omissions")


@attrs.frozen(kw_only=True)
class NonparametricSSRT(ABC):
    """A point of the go RT distribution, minus the mean SSD."""

    exclude: tuple[str, ...] = attrs.field(default=(), converter=_rule_names)
    by: tuple[str, ...] | None = attrs.field(default=None, converter=_columns)

    @abstractmethod
    def stop_finishing_time(self, person: Performance) -> float:
        """When the stop runner finishes on average, from the onset of the go stimulus."""

    def check(self, data: pd.DataFrame) -> None:
        _, ssd = stop_signal_columns(usual_trials(data), type(self).__name__)
        if np.isnan(ssd).all():
            raise InputError(f"{type(self).__name__} needs stop trials, and the data have none.")
        require_columns(data, self.by or (), type(self).__name__)

    def by_cell(self, factors: Mapping[str, Sequence[str]]) -> "NonparametricSSRT":
        """With an estimate for each cell that has its own true SSRT, unless `by` is given."""
        return attrs.evolve(self, by=factors["ssrt"]) if self.by is None and factors.get("ssrt") else self

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | None = None) -> Fit:
        """The target `ssrt`, in seconds, from one person's `rt` and `ssd`."""
        return self.fit_each(data, (0, len(data)))[0]

    def fit_each(self, data: pd.DataFrame, edges: Sequence[int]) -> list[Fit]:
        """`fit` for each run of rows between two edges, without the cost of a table for each."""
        if self.by:
            return [self._fit_cells(data.iloc[start:end], self.by) for start, end in pairwise(edges)]
        return self._fit_runs(data, edges)

    def _fit_cells(self, data: pd.DataFrame, by: tuple[str, ...]) -> Fit:
        self.check(data)
        fits = {
            cell_name("ssrt", dict(zip(by, levels, strict=True))): self._fit_runs(own, (0, len(own)))[0]
            for levels, own in data.groupby(list(by), observed=True)
        }
        failed = [f"{name}: {fit.status}" for name, fit in fits.items() if fit.status != OK]
        notes = [f"{name}: {note}" for name, fit in fits.items() for note in fit.notes]
        estimates = {name: fit.estimates["ssrt"] for name, fit in fits.items()}
        return Fit(estimates=estimates, status=failed[0] if failed else OK, notes=tuple(notes))

    def _fit_runs(self, data: pd.DataFrame, edges: Sequence[int]) -> list[Fit]:
        if KIND in data:
            edges = np.r_[0, np.cumsum(kinds_of(data)[0] <= STOP)][list(edges)].tolist()
        rt, ssd = stop_signal_columns(usual_trials(data), type(self).__name__)
        return list(map(self.score, performances(rt, ssd, edges)))

    def score(self, person: Performance) -> Fit:
        if obstacle := person.obstacle():
            return Fit(estimates={"ssrt": Estimate(nan)}, status=obstacle)
        ssrt = self.stop_finishing_time(person) - person.mean_ssd
        broken = person.broken_rules()
        notes = [RULES[rule] for rule in broken]
        if ssrt <= 0:
            notes.append("SSRT not above zero")
        excluding = [rule for rule in broken if rule in self.exclude]
        status = f"excluded: {RULES[excluding[0]]}" if excluding else OK
        return Fit(estimates={"ssrt": Estimate(ssrt)}, status=status, notes=tuple(notes))


@attrs.frozen(kw_only=True)
class IntegrationSSRT(NonparametricSSRT):
    """The go RT at rank `round(p_respond * n_go)` (halves to even), minus the mean SSD.

    omissions: what becomes of go trials without a response. "replace" gives them the person's slowest
        go RT, as the consensus guide recommends. "drop" leaves them out. "adjust" leaves them out and
        divides p(respond) by the share of go trials with a response.
    exclude: the guide's rules whose breach makes the estimate unusable, among "few_stop_trials",
        "p_respond" and "slow_failed_stops". Any breach is named in the notes.
    by: columns for each of whose cells there is an estimate, such as `ssrt[condition=easy]`. In a study they
        are by default the factors on which the true SSRT depends.
    """

    omissions: str = attrs.field(default="replace", validator=_known_treatment)

    def stop_finishing_time(self, person: Performance) -> float:
        responses = len(person.go_rts)
        # Adjusting p(respond) moves the rank exactly as far as replacing the omissions does.
        ranked = responses if self.omissions == "drop" else person.go_trials
        rank = round(person.failed_stops * ranked / person.stop_trials)
        return float(person.go_rts[min(max(rank, 1), responses) - 1])


@attrs.frozen(kw_only=True)
class MeanSSRT(NonparametricSSRT):
    """The mean RT of go responses, minus the mean SSD. It assumes that p(respond) is one half.

    exclude, by: as in `IntegrationSSRT`.
    """

    def stop_finishing_time(self, person: Performance) -> float:
        return person.mean_go_rt
