"""What each kind of part promises, and what generators and estimators return."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import isinf, nan
from typing import Any, NamedTuple, Protocol, runtime_checkable

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.display import Shown

OK = "ok"
TRIALS_SHOWN = 5
Parts = Iterator[str | pd.DataFrame]


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Truth(Shown):
    """What generated one person's trials, or a population's own parameters.

    `values` holds parameters and derived quantities by name. Those in `on_bound` lie on the edge of
    their domain, where no interval can cover them. `states` has each trial's hidden state, 1 being the
    fastest, and `best_states` its most probable state under the true parameters: the ceiling.
    """

    values: Mapping[str, float] = attrs.field(factory=dict)
    on_bound: frozenset[str] = frozenset()
    states: Integers | None = None
    best_states: Integers | None = None

    def _parts(self) -> Parts:
        yield "Truth" + " (with .states)" * (self.states is not None)
        if self.values:
            yield pd.DataFrame(self.values.items(), columns=["name", "value"])


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Simulation(Shown):
    """One person's trials and the truth behind them."""

    trials: pd.DataFrame
    truth: Truth

    def _parts(self) -> Parts:
        yield f"Simulation of {len(self.trials):,} trials. The first rows of .trials:"
        yield self.trials.head(TRIALS_SHOWN)
        yield from self.truth._parts()


@attrs.frozen(kw_only=True, eq=False, repr=False)
class SampleSimulation(Shown):
    """Several people, by participant, and the truth of the population that they come from."""

    people: Mapping[Hashable, Simulation]
    truth: Truth

    @property
    def trials(self) -> pd.DataFrame:
        """Everybody's trials in one table."""
        return pd.concat([person.trials for person in self.people.values()], ignore_index=True)

    def _parts(self) -> Parts:
        count = sum(len(person.trials) for person in self.people.values())
        yield f"SampleSimulation of {len(self.people):,} people and {count:,} trials, in .people and .trials"
        yield from self.truth._parts()


class Estimate(NamedTuple):
    """A point estimate, `value`, with its 95% interval from `lower` to `upper`. NaN stands for none.

    A sampler adds the posterior's `sd`, the effective number of draws `ess`, and `rhat`.
    """

    value: float
    lower: float = nan
    upper: float = nan
    sd: float = nan
    ess: float = nan
    rhat: float = nan


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Fit(Shown):
    """What an estimator makes of one person's trials.

    `status` is "ok" when the estimates are usable, and otherwise says what went wrong. `notes` holds
    cautions. `states` (1 is the fastest) and `state_probabilities` have a row for each row of the data.
    Each array in `draws` is chains by draws. An infinite estimate, or an interval that runs backwards,
    takes the place of "ok" as the status.
    """

    estimates: Mapping[str, Estimate] = attrs.field(factory=dict)
    status: str = OK
    notes: tuple[str, ...] = ()
    states: Integers | None = None
    state_probabilities: Floats | None = None
    draws: Mapping[str, Floats] | None = None

    def __attrs_post_init__(self) -> None:
        if self.status == OK and (problem := flaw_in(self.estimates)):
            object.__setattr__(self, "status", problem)

    def table(self) -> pd.DataFrame:
        """The estimates, a row for each target."""
        columns = ["estimate", *Estimate._fields[1:]]
        targets = pd.Index(list(self.estimates), name="target")
        return pd.DataFrame(list(self.estimates.values()), index=targets, columns=columns)

    def _parts(self) -> Parts:
        more = [
            name for name in ("states", "state_probabilities", "draws") if getattr(self, name) is not None
        ]
        yield f"{type(self).__name__}: {self.status}" + f" (with .{', .'.join(more)})" * bool(more)
        yield from (f"Note: {note}" for note in self.notes)
        if self.estimates:
            yield self.table().dropna(axis="columns", how="all").reset_index()


def flaw_in(estimates: Mapping[str, Estimate]) -> str:
    """What makes these estimates unusable, if anything does."""
    for name, estimate in estimates.items():
        if not isinstance(estimate, Estimate):
            continue  # Whoever scores the fit refuses it.
        if isinf(estimate.value):
            return f"the estimate of {name!r} is infinite; NaN stands for no estimate"
        if estimate.lower > estimate.upper:
            return f"the interval of {name!r} runs backwards; the order is (value, lower, upper)"
    return ""


@attrs.frozen(kw_only=True, eq=False, repr=False)
class SampleFit(Shown):
    """What an estimator makes of a whole sample: `people` has each participant's `Fit`, by name."""

    people: Mapping[Hashable, Fit]
    population: Fit

    def _parts(self) -> Parts:
        usable = sum(fit.status == OK for fit in self.people.values())
        yield f"SampleFit: {usable:,} of the {len(self.people):,} fits in .people are ok. Its .population:"
        yield from self.population._parts()


@runtime_checkable
class Generator(Protocol):
    """Simulates data sets: one person's `Simulation`, or a `SampleSimulation` of several.

    It may also have `check(design)`, `settle(rng)` and `parameter_names(design)`.
    """

    def simulate(self, design: Any, rng: np.random.Generator) -> Simulation | SampleSimulation: ...


@runtime_checkable
class ChecksDesign(Protocol):
    """A generator that raises `InputError` if it cannot be run in a design."""

    def check(self, design: Any) -> None: ...


@runtime_checkable
class Settles(Protocol):
    """A generator that draws, once for a study, all that stays the same through the replications."""

    def settle(self, rng: np.random.Generator) -> Generator: ...


@runtime_checkable
class NamesParameters(Protocol):
    """A generator that lists its parameters in a design, cell by cell."""

    def parameter_names(self, design: Any) -> list[str]: ...


@runtime_checkable
class Estimator(Protocol):
    """Fits one person's trials or, if its `whole_sample` attribute is true, everybody's at once.

    It may also have `check(data)`, `fit_each(data, edges)`, `derived_truths(values)`,
    `data_truths(simulation)`, `sample_truths(simulation)` and `model`.
    """

    def fit(self, data: pd.DataFrame, rng: np.random.Generator) -> Fit | SampleFit: ...


@runtime_checkable
class ChecksData(Protocol):
    """An estimator that raises `InputError` if data with these columns can never be fitted."""

    def check(self, data: pd.DataFrame) -> None: ...


@runtime_checkable
class MayFitSamples(Protocol):
    """An estimator, or a function, that says whether it takes everybody's trials at once."""

    @property
    def whole_sample(self) -> bool: ...


def fits_whole_sample(estimator: object) -> bool:
    return isinstance(estimator, MayFitSamples) and bool(estimator.whole_sample)


@runtime_checkable
class FitsInBulk(Protocol):
    """An estimator that fits each run of rows between two edges, without the cost of a table for each."""

    def fit_each(self, data: pd.DataFrame, edges: Sequence[int]) -> list[Fit]: ...


@runtime_checkable
class DerivesTruths(Protocol):
    """An estimator with targets of its own that follow from the true parameters."""

    def derived_truths(self, values: Mapping[str, Any]) -> Mapping[str, Any]: ...


@runtime_checkable
class ReadsTruths(Protocol):
    """An estimator with targets whose true values depend on a person's simulated trials."""

    def data_truths(self, simulation: Simulation) -> Mapping[str, float]: ...


@runtime_checkable
class ReadsSampleTruths(Protocol):
    """An estimator with targets whose true values depend on a whole simulated sample."""

    def sample_truths(self, simulation: SampleSimulation) -> Mapping[str, float]: ...


@runtime_checkable
class FitsModel(Protocol):
    """An estimator that fits a generator's own parameters, under the same names."""

    @property
    def model(self) -> Generator: ...
