"""The integration and mean methods (Verbruggen et al., 2019, eLife 46323)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from math import hypot, nan
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimate, Fit
from racesim.errors import InputError, unknown_name
from racesim.estimators.ssrt.fixed_delays import FEWEST_AT_A_DELAY, all_delays_at_once, delay_by_delay
from racesim.estimators.ssrt.intervals import stop_trial_variance, with_interval
from racesim.estimators.ssrt.performance import RULES, Performance, performances, stop_signal_columns
from racesim.estimators.ssrt.ranking import Ranking
from racesim.estimators.ssrt.staircases import suits_pooling
from racesim.parameters.values import cell_name
from racesim.trials import KIND, STOP, kinds_of, require_columns, usual_trials

DELAY_BY_DELAY = "delays not pooled: estimated delay by delay"
AT_ONCE = "delays not pooled: estimated from each trial's own delay"


def _rule_names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    for name in names:
        if name not in RULES:
            raise unknown_name("rule", name, RULES, "exclude")
    return tuple(rule for rule in RULES if rule in names)


def _columns(given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    return None if given is None else (given,) if isinstance(given, str) else tuple(given)


def _one_of(kind: str, *known: str) -> Callable[[Any, Any, str], None]:
    def check(_: Any, field: Any, name: str) -> None:
        if name not in known:
            raise unknown_name(kind, name, known, field.name)

    return check


@attrs.frozen(kw_only=True)
class NonparametricSSRT(ABC):
    """An SSRT from the go RTs, the delays and the outcomes of the stop trials."""

    exclude: tuple[str, ...] = attrs.field(default=(), converter=_rule_names)
    by: tuple[str, ...] | None = attrs.field(default=None, converter=_columns)
    average_over: tuple[str, ...] | None = attrs.field(default=None, converter=_columns)
    delays: str = attrs.field(default="auto", validator=_one_of("treatment", "auto", "pooled", "separate"))

    def __attrs_post_init__(self) -> None:
        for name in set(self.by or ()) & set(self.average_over or ()):
            raise InputError(f"{name!r} is in both by and average_over. Give it to one of them.")

    @abstractmethod
    def pooled(self, person: Performance) -> Estimate:
        """A point of the go RT distribution, minus the mean SSD."""

    @abstractmethod
    def separate(self, person: Performance) -> tuple[Estimate, str]:
        """The estimate for fixed delays, and a note on how it was made."""

    def check(self, data: pd.DataFrame) -> None:
        _, ssd = stop_signal_columns(usual_trials(data), type(self).__name__)
        if np.isnan(ssd).all():
            raise InputError(f"{type(self).__name__} needs stop trials, and the data have none.")
        require_columns(data, (*(self.by or ()), *(self.average_over or ())), type(self).__name__)

    def by_cell(self, factors: Mapping[str, Sequence[str]]) -> "NonparametricSSRT":
        """With an estimate for each cell that has its own true SSRT, unless `by` is given."""
        by = [name for name in factors.get("ssrt", ()) if name not in (self.average_over or ())]
        return attrs.evolve(self, by=by) if self.by is None and by else self

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | None = None) -> Fit:
        """The target `ssrt`, in seconds, from one person's `rt` and `ssd`, in the order in which they ran."""
        return self.fit_each(data, (0, len(data)))[0]

    def fit_each(self, data: pd.DataFrame, edges: Sequence[int]) -> list[Fit]:
        """`fit` for each run of rows between two edges, without the cost of a table for each."""
        if self.by or self.average_over:
            return [self._fit_cells(data.iloc[start:end]) for start, end in pairwise(edges)]
        return list(map(self.score, self._people(data, edges)))

    def score(self, person: Performance) -> Fit:
        if obstacle := person.obstacle():
            return Fit(estimates={"ssrt": Estimate(nan)}, status=obstacle)
        return self._judged(person, *self._estimate(person, self._pools(person)))

    def _people(self, data: pd.DataFrame, edges: Sequence[int]) -> Iterable[Performance]:
        if KIND in data:
            edges = np.r_[0, np.cumsum(kinds_of(data)[0] <= STOP)][list(edges)].tolist()
        return performances(*stop_signal_columns(usual_trials(data), type(self).__name__), edges)

    def _person(self, data: pd.DataFrame) -> Performance:
        return next(iter(self._people(data, (0, len(data)))))

    def _pools(self, person: Performance) -> bool:
        return suits_pooling(person) if self.delays == "auto" else self.delays == "pooled"

    def _estimate(self, person: Performance, pools: bool) -> tuple[Estimate, list[str]]:
        if pools:
            return self.pooled(person), []
        estimate, note = self.separate(person)
        return estimate, [note]

    def _judged(self, person: Performance, estimate: Estimate, notes: list[str]) -> Fit:
        """With the guide's rules applied."""
        status = OK
        for rule in person.broken_rules():
            notes.append(RULES[rule])
            if rule in self.exclude and status == OK:
                status = f"excluded: {RULES[rule]}"
        if estimate.value <= 0:
            notes.append("SSRT not above zero")
        return Fit(estimates={"ssrt": estimate}, status=status, notes=tuple(notes))

    def _fit_cells(self, data: pd.DataFrame) -> Fit:
        self.check(data)
        # A staircase that runs through several cells shows only in the whole session.
        pools = self._pools(self._person(data))
        if not self.by:
            return self._fit_cell(data, pools)
        fits = {
            cell_name("ssrt", dict(zip(self.by, levels, strict=True))): self._fit_cell(own, pools)
            for levels, own in data.groupby(list(self.by), observed=True)
        }
        failed = [f"{name}: {fit.status}" for name, fit in fits.items() if fit.status != OK]
        notes = [f"{name}: {note}" for name, fit in fits.items() for note in fit.notes]
        estimates = {name: fit.estimates["ssrt"] for name, fit in fits.items()}
        return Fit(estimates=estimates, status=failed[0] if failed else OK, notes=tuple(notes))

    def _fit_cell(self, data: pd.DataFrame, pools: bool) -> Fit:
        person = self._person(data)
        if person.obstacle():
            return self.score(person)
        pools = pools or self._pools(person)
        if not self.average_over:
            return self._judged(person, *self._estimate(person, pools))
        parts = [self._person(own) for _, own in data.groupby(list(self.average_over), observed=True)]
        parts = [part for part in parts if part.stop_trials]
        results = [self._estimate(part, pools) for part in parts if not part.obstacle()]
        name = " and ".join(self.average_over)
        if not results:
            return Fit(estimates={"ssrt": Estimate(nan)}, status=f"no {name} has an estimate of its own")
        notes = list(dict.fromkeys(note for _, own in results for note in own))
        if len(results) < len(parts):
            notes.append(f"a {name} without an estimate is left out")
        return self._judged(person, _average([estimate for estimate, _ in results]), notes)


def _average(estimates: list[Estimate]) -> Estimate:
    """The mean of independent estimates, whose errors add in squares."""
    count = len(estimates)
    mean = sum(each.value for each in estimates) / count
    below = hypot(*(each.value - each.lower for each in estimates)) / count
    above = hypot(*(each.upper - each.value for each in estimates)) / count
    return Estimate(mean, mean - below, mean + above)


@attrs.frozen(kw_only=True)
class IntegrationSSRT(NonparametricSSRT):
    """The go RT at rank `round(p_respond * n_go)` (halves to even), minus the SSD, with a 95% interval.

    delays: "auto" pools a staircase's delays into their mean, and takes other delays separately, since
        pooling those measures go speed. "pooled" and "separate" do so whatever the data.
    omissions: what becomes of go trials without a response. "replace" gives them the person's slowest
        go RT, as the consensus guide recommends. "drop" leaves them out. "adjust" is the guide's third
        variant: it replaces them and also divides p(respond) by the share of go trials with a response.
    quantile: "rank" is the rule above. "type6" interpolates at rank `p_respond * (n_go + 1)`, as the guide's
        simulation does.
    exclude: the guide's rules whose breach makes the estimate unusable, among "few_stop_trials",
        "p_respond" and "slow_failed_stops". Any breach is named in the notes.
    by: columns for each of whose cells there is an estimate, such as `ssrt[condition=easy]`. In a study they
        are by default the factors on which the true SSRT depends.
    average_over: columns, such as "block", whose cells are estimated one by one and then averaged.
    """

    omissions: str = attrs.field(
        default="replace", validator=_one_of("treatment", "replace", "drop", "adjust")
    )
    quantile: str = attrs.field(default="rank", validator=_one_of("quantile", "rank", "type6"))

    def pooled(self, person: Performance) -> Estimate:
        go, p_respond = self._ranking(person), person.p_respond
        sparsity = go.sparsity(p_respond)
        of_go_trials = p_respond * (1 - p_respond) * sparsity**2 / person.go_trials
        ssrt = go.quantile(person.failed_stops, person.stop_trials) - person.mean_ssd
        return with_interval(ssrt, of_go_trials + stop_trial_variance(person, sparsity), person.stop_trials)

    def separate(self, person: Performance) -> tuple[Estimate, str]:
        go = self._ranking(person)
        if estimate := delay_by_delay(person, go, FEWEST_AT_A_DELAY if self.delays == "auto" else 1):
            return estimate, DELAY_BY_DELAY
        return all_delays_at_once(person, go), AT_ONCE

    def _ranking(self, person: Performance) -> Ranking:
        responses = len(person.go_rts)
        count = responses if self.omissions == "drop" else person.go_trials
        adjustment = person.go_trials / responses if self.omissions == "adjust" else 1
        spacing = (count + 1) * adjustment if self.quantile == "type6" else None
        return Ranking(person.go_rts, count * adjustment, spacing)


@attrs.frozen(kw_only=True)
class MeanSSRT(NonparametricSSRT):
    """The mean RT of go responses, minus the mean SSD, with a 95% interval.

    It assumes that p(respond) is one half. With fixed delays, the mean of the inhibition function takes the
    place of the mean SSD, and the go RTs stand in for the part of it that the delays do not reach.

    delays, exclude, by, average_over: as in `IntegrationSSRT`.
    """

    def pooled(self, person: Performance) -> Estimate:
        rts = person.go_rts
        of_go_trials = (float(rts.dot(rts)) / len(rts) - person.mean_go_rt**2) / len(rts)
        sparsity = Ranking(rts, person.go_trials).sparsity(0.5)
        variance = of_go_trials + stop_trial_variance(person, sparsity) if sparsity else nan
        return with_interval(person.mean_go_rt - person.mean_ssd, variance, person.stop_trials)

    def separate(self, person: Performance) -> tuple[Estimate, str]:
        return all_delays_at_once(person, Ranking(person.go_rts, person.go_trials)), AT_ONCE
