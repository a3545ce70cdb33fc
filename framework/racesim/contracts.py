"""What each kind of part promises, and what generators and estimators return."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from math import isinf, nan
from typing import Any, ClassVar, NamedTuple, Protocol, TypeGuard, TypeVar, runtime_checkable

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.display import Shown
from racesim.parameters.table import Entry
from racesim.trials import Schedule

OK = "ok"
TRIALS_SHOWN = 5
Parts = Iterator[str | pd.DataFrame]
Offered = TypeVar("Offered")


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
    `state_names` has the states in that order, if the model names them.
    Each array in `draws` is chains by draws. An infinite estimate, or an interval that runs backwards,
    takes the place of "ok" as the status. A fit with a criterion such as `aic` names in `observations` what
    its likelihood is of, by a checksum or any other text. Criteria are compared only where that agrees.
    """

    estimates: Mapping[str, Estimate] = attrs.field(factory=dict)
    status: str = OK
    notes: tuple[str, ...] = ()
    states: Integers | None = None
    state_probabilities: Floats | None = None
    draws: Mapping[str, Floats] | None = None
    state_names: tuple[str, ...] = ()
    observations: str | None = None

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


def offers(part: object, protocol: Callable[..., Offered]) -> TypeGuard[Offered]:
    """Whether a part has what a protocol asks for.

    `isinstance` is slower, and from Python 3.12 misses what a wrapper passes on through `__getattr__`.
    """
    return all(getattr(part, name, None) is not None for name in vars(protocol) if name[0] != "_")


@runtime_checkable
class Generator(Protocol):
    """Simulates data sets: one person's `Simulation`, or a `SampleSimulation` of several.

    It may also have `check(design)`, `settle(rng)`, `parameter_names(design)` and `entries(design)`.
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
class KnowsSampleSize(Protocol):
    """A generator of samples that says how many people each has."""

    @property
    def sample_size(self) -> int: ...


@runtime_checkable
class NamesParameters(Protocol):
    """A generator that lists its parameters in a design, cell by cell."""

    def parameter_names(self, design: Any) -> list[str]: ...


@runtime_checkable
class ListsEntries(Protocol):
    """A generator that declares its parameters and derived quantities in a design, with cells and units."""

    def entries(self, design: Any) -> list[Entry]: ...


@runtime_checkable
class Estimator(Protocol):
    """Fits one person's trials or, if its `whole_sample` attribute is true, everybody's at once.

    `fit` may return a dict of estimates instead.
    It may also have `check(data)`, `fit_each(data, edges)`, `derived_truths(values)`,
    `data_truths(simulation)`, `sample_truths(simulation)`, `people_truths(simulation)`,
    `by_cell(factors)` and `model`.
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
    return offers(estimator, MayFitSamples) and bool(estimator.whole_sample)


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
class ReadsPeoplesTruths(Protocol):
    """An estimator of a whole sample whose people's targets are relative to the others, by participant."""

    def people_truths(self, simulation: SampleSimulation) -> Mapping[Hashable, Mapping[str, float]]: ...


@runtime_checkable
class FitsByCell(Protocol):
    """An estimator without a model, which a study tells on which factors each of the truths depends."""

    def by_cell(self, factors: Mapping[str, Sequence[str]]) -> Estimator: ...


@runtime_checkable
class FitsModel(Protocol):
    """An estimator that fits a generator's own parameters, under the same names."""

    @property
    def model(self) -> Generator: ...


@runtime_checkable
class ChoosesStates(Protocol):
    """An estimator whose setting `states` is a number of hidden states, or several to choose from."""

    @property
    def states(self) -> Any: ...


@runtime_checkable
class People(Protocol):
    """A population, of a generator or of an estimator: it draws people, and gives their density."""

    def draw(self, design: Any, rng: np.random.Generator) -> pd.DataFrame:
        """A row for each person, and a column for each parameter that differs."""

    def log_density(self, people: pd.DataFrame) -> Floats:
        """A term for each row of such a table."""


@runtime_checkable
class Controller(Protocol):
    """Sets the delays of a whole session's signals. A subclass needs only `delays`."""

    def delays(
        self, schedule: Schedule, own: Booleans, rt: Floats, critical: Floats, rng: np.random.Generator
    ) -> Floats:
        """The SSD of each of the `own` trials, which are all of one kind, and NaN for the others.

        A trial ends in a response at `rt` unless that is NaN or its SSD is at most `critical`.
        A delay may depend on these for earlier trials only.
        """

    def check(self, factors: Sequence[str]) -> None:
        """Refuse a design that lacks a factor that the controller needs."""
        return

    def diagnostics(self, delays: Floats) -> Mapping[str, float]:
        """Figures about the delays of a session's stop trials, for the report."""
        return {}


class Responses(NamedTuple):
    """The responses that a go side can have: from `fewest` to `most` of them.

    `needs_right` says whether it treats the right response differently from the wrong ones.
    """

    fewest: int = 2
    most: int = 32
    needs_right: bool = True


@runtime_checkable
class GoSide(Protocol):
    """What leads from a stimulus to a response and its time: accumulators, a diffusion or a `Choice`.

    A subclass is decorated with `model` and declares its fields with `parameter`. In its methods each
    is a number, or an array with a value for each trial. Responses are given by their positions: `right` has
    each trial's right one, and `responses` is their number. It may set `responses_allowed` to a `Responses`.
    To be fitted, it also needs the methods of `ScoredGoSide`.
    """

    responses_allowed: ClassVar[Responses] = Responses()

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Each trial's finishing time and response."""


@runtime_checkable
class ScoredGoSide(GoSide, Protocol):
    """A `GoSide` that has a likelihood. Its methods broadcast like NumPy."""

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Floats:
        """The log density of finishing at `t` with this response."""

    def log_survival(self, t: Floats, right: Integers, responses: int) -> Floats:
        """The log probability of not having finished by `t`."""


@runtime_checkable
class TrialKind(Protocol):
    """A kind of trial, for `Race(kinds=...)`: which runners start, when, and what is seen when each wins.

    The go side starts with the stimulus. `starts` names the race's other runners that the trial's signal
    starts, of which there is "stop", each with its lag in seconds. The signal comes at the trial's SSD, or
    with the stimulus if it has none. Left as they are, the members describe a go trial.
    """

    starts: ClassVar[Mapping[str, float]] = {}

    def seen(self, winner: Any) -> Any:
        """The response that is recorded, or None, when "stop" or the go side's response `winner` wins.

        A kind that changes this is simulated, and estimators that need a likelihood refuse it.
        """
        return None if winner == "stop" else winner


@runtime_checkable
class Contaminant(Protocol):
    """Trials that do not come from the race, for `Race(contaminants=...)`. It both simulates and scores.

    A subclass is decorated with `model`, and declares `share`, the probability of such a trial, with
    `parameter`. A stop signal has no effect on these trials, though the deadline has. `right` and
    `responses` are as for a `GoSide`.
    """

    share: Any

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """The times of such trials, and the positions of their responses."""

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Floats:
        """The log density of a response at `t`."""

    def log_survival(self, t: Floats) -> Floats:
        """The log probability of no response by `t`."""


class Replicated(NamedTuple):
    """Sessions by trials. A trial without a response has NaN and -1, and one without a signal infinity."""

    rt: Floats
    response: Integers
    ssd: Floats


SetsDelays = Callable[[Floats, Floats], Floats]
"""From a `Controller`'s `rt` and `critical`, as sessions by trials, to the stop trials' delays."""


class Likelihood(Protocol):
    """A model bound to one person's trials, as `model.likelihood(data)` gives it. It serves one thread.

    `values` are those of the free `parameters`, in their order and on the last axis. `used` marks the rows
    of the data that count, and `notes` says what was done to them. Compiled code calls the C function at the
    address `function` on the addresses `(context, values, gradient)`.
    """

    parameters: Sequence[Entry]
    fixed: Mapping[str, float]
    quantities: Sequence[Entry]
    used: Booleans
    notes: list[str]
    function: int
    context: int

    def __call__(self, values: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
        """The log-likelihood and its gradient. `weights` are for the `used` trials, if independent."""

    def pointwise(self, values: Floats) -> Floats:
        """The log-likelihood of each of the `used` trials, given those before it."""

    def held_out(self, values: Floats) -> Floats:
        """The same given all the other trials, as cross-validation needs it."""

    def derived(self, values: Floats) -> dict[str, Floats]:
        """The `quantities` that follow from the parameters, such as `ssrt`, by name."""

    def replicate(
        self, values: Floats, rng: np.random.Generator, delays: SetsDelays | None = None
    ) -> Replicated:
        """The `used` trials run again under each row of values, by default at the observed delays."""

    def uninformed(self) -> list[str]:
        """The parameters and quantities that none of the trials depends on."""

    def why_impossible(self, values: Floats) -> str:
        """Which trial these values rule out, and what the user can do."""

    def raise_errors(self) -> None:
        """Raise what a part written in Python raised while compiled code was calling it."""
