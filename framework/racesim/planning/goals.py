"""What an experiment must reach. A goal says which sessions it needs, and measures a pool of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Integers
from racesim.contracts import OK, Generator, offers
from racesim.errors import InputError
from racesim.metrics.correlation import pearson
from racesim.metrics.definitions import FOR_PARAMETERS
from racesim.metrics.jackknife import Jackknife
from racesim.models import as_generator
from racesim.parameters import POSITIVE, REAL, SHARE, Domain
from racesim.planning.people import Pool, Sitting
from racesim.planning.power import correlation_rate, welch_rate

FALSE_POSITIVES = "false positives"
NO_EFFECT = f"{FALSE_POSITIVES}: no effect"


def listed(given: Any) -> tuple[Any, ...]:
    """One thing, several or None, as a tuple."""
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _within(domain: Domain, **options: Any) -> Any:
    def check(goal: Any, field: attrs.Attribute, value: Any) -> None:
        domain.check(f"{type(goal).__name__}'s {field.name}", value)

    return attrs.field(validator=check, **options)


class Goal(ABC):
    """`metric` must reach `threshold`. `groups` is 0 where the number of people does not matter."""

    metric: ClassVar[str]
    higher_is_better: ClassVar[bool] = True
    groups: ClassVar[int] = 0

    @property
    @abstractmethod
    def threshold(self) -> float: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def measure(self, pool: Pool, people: Integers) -> pd.DataFrame:
        """Rows of `metric`, `value` and `mcse`, with `people` if their number matters."""

    def sessions(self) -> list[Sitting]:
        return [Sitting()]

    def recorded(self) -> list[str]:
        return []

    def lost(self, pool: Pool) -> Booleans:
        """The people whose fits give nothing to measure."""
        return np.logical_or.reduce([session["status"].to_numpy() != OK for session in pool.sessions])

    def check(self, pool: Pool, target: str) -> None:  # noqa: B027
        """Raise `InputError` if a few people already show that the goal cannot be measured."""


def _each_person(rows: pd.DataFrame) -> Jackknife:
    return Jackknife(np.zeros(len(rows), dtype=np.intp), 1, np.arange(len(rows)))


def _require_truth(pool: Pool, target: str) -> None:
    if pool.sessions[0]["truth"].isna().all():
        raise InputError(f"The generator has no true value of {target!r}, which this goal needs.")


@attrs.frozen
class _Limit(Goal):
    limit: float = _within(POSITIVE)
    higher_is_better: ClassVar[bool] = False

    @property
    def threshold(self) -> float:
        return self.limit

    def measure(self, pool: Pool, people: Integers) -> pd.DataFrame:
        rows = pool.sessions[0].dropna(subset="estimate")
        value, mcse, *_ = FOR_PARAMETERS[self.metric](rows, _each_person(rows))
        return pd.DataFrame({"metric": self.metric, "value": value, "mcse": mcse})


@attrs.frozen
class MaxRMSE(_Limit):
    """One person's estimate has a root mean squared error of at most `limit`, in the target's units."""

    metric: ClassVar[str] = "rmse"

    def describe(self) -> str:
        return f"RMSE at most {self.limit:g}"

    def check(self, pool: Pool, target: str) -> None:
        _require_truth(pool, target)


@attrs.frozen
class MaxIntervalWidth(_Limit):
    """One person's 95% interval is on average at most `limit` wide, in the target's units."""

    metric: ClassVar[str] = "interval_width"

    def describe(self) -> str:
        return f"interval width at most {self.limit:g}"

    def lost(self, pool: Pool) -> Booleans:
        return pool.sessions[0][["lower", "upper"]].isna().to_numpy().any(axis=1)

    def check(self, pool: Pool, target: str) -> None:
        if pool.sessions[0]["lower"].isna().all():
            raise InputError(
                f"The estimator gives no interval for {target!r}, so it has no width to plan for."
            )


@attrs.frozen
class MinReliability(Goal):
    """Two sessions of the same people correlate by at least `reliability`, between 0 and 1."""

    reliability: float = _within(SHARE)
    metric: ClassVar[str] = "reliability"

    @property
    def threshold(self) -> float:
        return self.reliability

    def describe(self) -> str:
        return f"test-retest reliability at least {self.reliability:g}"

    def sessions(self) -> list[Sitting]:
        return [Sitting(), Sitting(occasion=1)]

    def measure(self, pool: Pool, people: Integers) -> pd.DataFrame:
        jackknife = _each_person(pool.sessions[0])
        test, retest = (session["estimate"].to_numpy() for session in pool.sessions)
        value, mcse = jackknife.value_and_error(pearson(jackknife, test, retest))
        return pd.DataFrame({"metric": self.metric, "value": value, "mcse": mcse})


@attrs.frozen(kw_only=True)
class _Test(Goal):
    power: float = _within(SHARE, default=0.8)
    alpha: float = _within(SHARE, default=0.05)
    metric: ClassVar[str] = "power"

    @property
    def threshold(self) -> float:
        return self.power

    @staticmethod
    def _table(rates: dict[str, Any], people: Integers) -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame({"metric": name, "people": people, "value": value, "mcse": mcse})
            for name, (value, mcse) in rates.items()
        )


def _check_group(group: Any) -> None:
    if isinstance(group, Mapping) and group:
        for name, shift in group.items():
            REAL.check(f"The shift of {name}", shift)
    elif not offers(as_generator(group), Generator):
        raise InputError(f'A group is a generator, or shifts such as {{"stop.mu": 0.03}}; got {group!r}.')


@attrs.frozen
class GroupDifference(_Test):
    """Welch's two-sided t test at `alpha` tells two equal groups apart with at least this `power`.

    effect: how the second group differs. Either amounts that are added to each person's parameters, as
        in `{"stop.mu": 0.03}`, or that group's own generator.
    confounds: named groups in the same form, whose target does not differ. Each gets a false-positive rate.
    """

    effect: Any
    confounds: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    groups: ClassVar[int] = 2

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.confounds, Mapping):
            raise InputError('confounds names each group, as in {"lapses": {"trigger_failure": 0.1}}.')
        for group in (self.effect, *self.confounds.values()):
            _check_group(group)

    def describe(self) -> str:
        shifts = self.effect.items() if isinstance(self.effect, Mapping) else ()
        effect = ", ".join(f"{name} {shift:+g}" for name, shift in shifts)
        return f"power at least {self.power:g} for a group difference{f' ({effect})' if effect else ''}"

    def sessions(self) -> list[Sitting]:
        return [Sitting(), Sitting(self.effect), *map(Sitting, self.confounds.values())]

    def check(self, pool: Pool, target: str) -> None:
        for (name, group), rows in zip(self.confounds.items(), pool.sessions[2:], strict=True):
            same = np.allclose(rows["truth"], pool.sessions[0]["truth"], equal_nan=True)
            if isinstance(group, Mapping) and not same:
                raise InputError(f"The confound {name!r} changes the true {target}, so it is an effect.")

    def measure(self, pool: Pool, people: Integers) -> pd.DataFrame:
        control, effect, *confounded = (session["estimate"].to_numpy() for session in pool.sessions)
        groups = {self.metric: effect, NO_EFFECT: control}
        groups |= {
            f"{FALSE_POSITIVES}: {name}": group
            for name, group in zip(self.confounds, confounded, strict=True)
        }
        return self._table(
            {name: welch_rate(control, group, people, self.alpha) for name, group in groups.items()}, people
        )


@attrs.frozen
class Correlation(_Test):
    """Pearson's two-sided test at `alpha` finds a correlation with an outside measure with this `power`.

    strength: the correlation of that measure with the true target, between -1 and 1.
    confounds: parameters by name. Each gets the false-positive rate of a measure that correlates as
        strongly with that parameter, and not at all with the true target.
    """

    strength: float = _within(Domain(-1, 1, open_lower=True, open_upper=True))
    confounds: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=listed)
    groups: ClassVar[int] = 1

    def describe(self) -> str:
        return f"power at least {self.power:g} for a correlation of {self.strength:g}"

    def recorded(self) -> list[str]:
        return list(self.confounds)

    def check(self, pool: Pool, target: str) -> None:
        _require_truth(pool, target)

    def measure(self, pool: Pool, people: Integers) -> pd.DataFrame:
        truth, estimate = pool.sessions[0][["truth", "estimate"]].to_numpy().T
        if not np.ptp(truth) > 0:
            raise InputError("A correlation needs people whose true target differs.")
        causes = {self.metric: (truth, self.strength), NO_EFFECT: (truth, 0.0)}
        for name in self.confounds:
            values = pool.truths[name].to_numpy()
            apart = values - np.polyval(np.polyfit(truth, values, 1), truth)
            if not apart.std() > 1e-9 * abs(values).max():
                raise InputError(f"The confound {name!r} does not differ among people with the same target.")
            causes[f"{FALSE_POSITIVES}: {name}"] = apart, self.strength
        rates = {
            name: correlation_rate(estimate, *cause, people, self.alpha) for name, cause in causes.items()
        }
        return self._table(rates, people)
