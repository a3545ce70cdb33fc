"""What generators and estimators promise, and all that a study knows of them."""

from collections.abc import Hashable, Mapping
from math import nan
from typing import Any, NamedTuple, Protocol, runtime_checkable

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

OK = "ok"


@attrs.frozen(kw_only=True, eq=False)
class Truth:
    """What generated one person's trials, or a population's own parameters.

    `values` holds parameters and derived quantities by name. Those in `on_bound` lie on the edge of
    their domain, where no interval can cover them. `states` has each trial's hidden state, 1 being the
    fastest, and `best_states` its most probable state under the true parameters: the ceiling.
    """

    values: Mapping[str, float] = attrs.field(factory=dict)
    on_bound: frozenset[str] = frozenset()
    states: NDArray[np.int64] | None = None
    best_states: NDArray[np.int64] | None = None


@attrs.frozen(kw_only=True, eq=False)
class Simulation:
    """One person's trials and the truth behind them."""

    trials: pd.DataFrame
    truth: Truth


@attrs.frozen(kw_only=True, eq=False)
class SampleSimulation:
    """Several people, by participant, and the truth of the population that they come from."""

    people: Mapping[Hashable, Simulation]
    truth: Truth

    @property
    def trials(self) -> pd.DataFrame:
        """Everybody's trials in one table."""
        return pd.concat([person.trials for person in self.people.values()], ignore_index=True)


@runtime_checkable
class Generator(Protocol):
    """Simulates data sets.

    Two more methods are optional. `check(design)` raises `InputError` if the two do not go together.
    `settle(rng)` returns the generator with all that stays the same through the replications drawn.
    """

    def simulate(self, design: Any, rng: np.random.Generator) -> Simulation | SampleSimulation: ...


class Estimate(NamedTuple):
    """A point estimate with its 95% interval and a sampler's diagnostics. NaN stands for none."""

    value: float
    lower: float = nan
    upper: float = nan
    sd: float = nan
    ess: float = nan
    rhat: float = nan


@attrs.frozen(kw_only=True, eq=False)
class Fit:
    """What an estimator makes of one person's trials.

    `status` is "ok" when the estimates are usable, and otherwise says what went wrong. `notes` holds
    cautions. `states` (1 is the fastest) and `state_probabilities` have a row for each row of the data.
    Each array in `draws` is chains by draws.
    """

    estimates: Mapping[str, Estimate] = attrs.field(factory=dict)
    status: str = OK
    notes: tuple[str, ...] = ()
    states: NDArray[np.int64] | None = None
    state_probabilities: NDArray[np.float64] | None = None
    draws: Mapping[str, NDArray[np.float64]] | None = None

    def table(self) -> pd.DataFrame:
        """The estimates, a row for each target."""
        columns = ["estimate", *Estimate._fields[1:]]
        targets = pd.Index(list(self.estimates), name="target")
        return pd.DataFrame(list(self.estimates.values()), index=targets, columns=columns)


@attrs.frozen(kw_only=True, eq=False)
class SampleFit:
    """What an estimator makes of a whole sample: a fit for each participant, and the population's."""

    people: Mapping[Hashable, Fit]
    population: Fit


@runtime_checkable
class Estimator(Protocol):
    """Fits one person's trials or, if its `whole_sample` attribute is true, everybody's at once.

    `check(data)` is optional. It raises `InputError` if data with these columns can never be fitted.
    """

    def fit(self, data: pd.DataFrame, rng: np.random.Generator) -> Fit | SampleFit: ...
