"""People who differ in their parameters."""

import re
import zlib
from collections.abc import Hashable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import (
    ChecksDesign,
    Generator,
    ListsEntries,
    NamesParameters,
    SampleSimulation,
    Truth,
    offers,
)
from racesim.design import Design
from racesim.design.design import RESERVED
from racesim.errors import InputError, unknown_name, whole_number
from racesim.models.race.model import as_generator
from racesim.parameters import model, with_changes
from racesim.parameters.domains import REAL
from racesim.parameters.fields import SAME_STREAM_AS_DEFAULT
from racesim.parameters.formulas import Formula
from racesim.parameters.paths import Routes, coefficient_paths
from racesim.parameters.table import Entry
from racesim.parameters.values import By, closest_cover, covers, split_name, unfixed

MOST_PEOPLE = 1_000_000
MOST_TRIALS_IN_A_SAMPLE = 25_000_000


@runtime_checkable
class _Distribution(Protocol):
    """A frozen SciPy distribution, or a `Prior`."""

    def rvs(self, size: Any, random_state: Any) -> Any: ...


@runtime_checkable
class _SciPyDistribution(_Distribution, Protocol):
    def mean(self) -> float: ...

    def std(self) -> float: ...


@model
class Population(Routes):
    """A sample of people, each with their own copy of `model`.

    people: how many. With a table, its first rows (by default all).
    parameters: where each parameter that differs comes from, by name. A source is a frozen SciPy
        distribution, a number, a list with a value a person, `by(covariate, values=...)` with a source
        for each level, or a function `(person, rng)`, where `person` holds the covariates and the
        parameters named before it. A `formula` of those may give values or a distribution. A name without its
        cell, such as `go.drift`, draws each cell anew.
    table: a row for each person, a column for each parameter, and optionally `participant`.
    covariates: what else is known of each person, such as a group or an age. Each is a list that is
        repeated, a distribution, or the name of a column of the table. They become columns of the trials.
    redraw: whether each replication of a study has new people. Unless you say, it has where they come
        from distributions or functions, without a `table` or a `seed`.
    seed: fixes who the kept people are. By default they follow from the study's seed.

        Population(model=race, people=18, parameters={"stop.mu": scipy.stats.uniform(0.15, 0.1)})
    """

    model: Any = attrs.field(converter=as_generator)
    people: int | None = None
    parameters: Mapping[str, Any] = attrs.field(factory=dict)
    table: pd.DataFrame | None = attrs.field(
        default=None, eq=False, repr=lambda rows: f"<{len(rows)} people>"
    )
    covariates: Mapping[str, Any] = attrs.field(factory=dict)
    redraw: bool | None = attrs.field(default=None, metadata={SAME_STREAM_AS_DEFAULT: False})
    seed: int | None = None

    def __attrs_post_init__(self) -> None:
        if isinstance(self.model, Population) or not offers(self.model, Generator):
            raise InputError(f"Population's model must generate one person's trials; got {self.model!r}.")
        if self.table is not None and not isinstance(self.table, pd.DataFrame):
            raise InputError(f"Population's table must be a DataFrame; got {type(self.table).__name__}.")
        if len(set(self._participants)) < self.sample_size:
            raise InputError("The table's participant column names someone twice.")

    def routed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """A parameter's own name, or `model.NAME`, sets it for everybody, or to a new source."""
        routed: dict[str, Any] = {}
        sources: dict[str, Any] = {}
        differing = {
            split_name(str(name))[0]
            for name in [*self.parameters, *(() if self.table is None else self.table)]
        }
        for path, value in changes.items():
            name = re.sub(r"^(model|parameters)\.", "", path)
            if name == path and path.partition(".")[0] in attrs.fields_dict(Population):  # type: ignore[arg-type]
                routed[path] = value
            elif users := [key for key, own in self.parameters.items() if any(coefficient_paths(own, name))]:
                sources |= {
                    key: with_changes(sources.get(key, self.parameters[key]), {name: value}) for key in users
                }
            elif (
                path.startswith("parameters.")
                or split_name(name)[0] in differing
                or offers(value, _Distribution)
            ):
                sources[name] = value
            else:
                routed[f"model.{name}"] = value
        if sources:
            before = routed.get("parameters", self.parameters)
            kept = {
                key: source
                for key, source in before.items()
                if key in sources or not closest_cover(sources, key)
            }
            routed["parameters"] = kept | sources
        return routed

    def settle(self, rng: np.random.Generator) -> "Population":
        """The population with its people chosen, unless each replication is to have new ones."""
        return (
            self if self._redraws or self.seed is not None else with_changes(self, {"seed": self._seed(rng)})
        )

    def check(self, design: Design) -> None:
        """Raise `InputError` unless a sample of these people can be run in the design."""
        for person, _ in self._models(design, self.seed or 0).values():
            if offers(person, ChecksDesign):
                person.check(design)

    def entries(self, design: Design) -> list[Entry]:
        """Those of the model, if it declares any."""
        return self.model.entries(design) if offers(self.model, ListsEntries) else []

    def draw(self, design: Design, rng: np.random.Generator | int | None = None) -> pd.DataFrame:
        """The covariates and the parameters that differ, a row for each person."""
        return pd.DataFrame(
            self._columns(design, self._seed(rng)), index=pd.Index(self._participants, name="participant")
        )

    def log_density(self, people: pd.DataFrame) -> Floats:
        """For each row of a table such as `draw` gives, the log density of the parameters that are drawn."""
        total = np.zeros(len(people))
        for name in people.columns:
            key = closest_cover(self.parameters, name)
            for row, person in enumerate(people.to_dict("records")) if key else ():
                source = self.parameters[key]  # type: ignore[index]
                source = source.at(person) if isinstance(source, By) else source
                if isinstance(source, _SciPyDistribution):
                    total[row] += source.logpdf(person[name])  # type: ignore[attr-defined]
                elif _is_random(source):
                    raise InputError(f"{name} has no known density: its source is no SciPy distribution.")
        return total

    def simulate(self, design: Design, rng: np.random.Generator | int | None = None) -> SampleSimulation:
        """Everybody's session. The sample's truth has `mean(NAME)` and `sd(NAME)` of each distribution."""
        people, rng = {}, np.random.default_rng(rng)
        for participant, (person, covariates) in self._models(design, self._seed(rng)).items():
            people[participant] = simulation = person.simulate(design, rng)
            for name, value in {"participant": participant, **covariates}.items():
                simulation.trials[name] = value
        sources = self._sources(design)
        moments = {
            f"{kind}({name})": value
            for name, key in sources.items()
            for kind, value in self._moments[key].items()
        }
        for source in self.parameters.values():
            if isinstance(source, Formula):
                moments |= {name: float(unfixed(value)) for name, value in source.coefficients.items()}
        first, *others = (person.truth.values for person in people.values())
        shared = [name for name in first if others and all(own.get(name) == first[name] for own in others)]
        no_spread = {f"sd({name})": 0.0 for name in shared if name not in sources}
        return SampleSimulation(
            people=people, truth=Truth(values=no_spread | moments, on_bound=frozenset(no_spread))
        )

    @property
    def _redraws(self) -> bool:
        if self.redraw is not None:
            return self.redraw
        sources = [*self.parameters.values(), *self.covariates.values()]
        return self.table is None and self.seed is None and any(map(_is_random, sources))

    @cached_property
    def sample_size(self) -> int:
        """The number of people."""
        most = MOST_PEOPLE if self.table is None else len(self.table)
        people = most if self.people is None and self.table is not None else self.people
        return whole_number("Population's people", people, 1, most)

    @cached_property
    def _participants(self) -> list[Hashable]:
        if self.table is not None and "participant" in (*self.table.columns, self.table.index.name):
            return self.table.reset_index()["participant"].tolist()[: self.sample_size]
        return list(range(1, self.sample_size + 1))

    @cached_property
    def _moments(self) -> dict[str, dict[str, float]]:
        return {
            name: {"mean": float(source.mean()), "sd": float(source.std())}
            if isinstance(source, _SciPyDistribution)
            else {}
            for name, source in self.parameters.items()
        }

    def _seed(self, rng: np.random.Generator | int | None) -> int:
        if rng is not None and (self.redraw or self.seed is None):
            return int(np.random.default_rng(rng).integers(2**63))
        return self.seed or 0

    def _sources(self, design: Design) -> dict[str, str]:
        """For each parameter to draw, the key of its source."""
        return self._cell_by_cell(self.parameters, design)

    def _cell_by_cell(self, keys: Any, design: Design) -> dict[str, str]:
        """Each parameter that the keys cover, with the most specific key. Other keys stand for themselves."""
        known = self.model.parameter_names(design) if offers(self.model, NamesParameters) else []
        covered = {key: [name for name in known if covers(key, name)] or [key] for key in keys}
        return {name: closest_cover(keys, name) or key for key, names in covered.items() for name in names}

    def _columns(self, design: Design, seed: int) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {}
        if self.table is not None:
            rows = self.table.drop(columns="participant", errors="ignore").iloc[: self.sample_size]
            rows = rows.rename(columns=str)
            columns = {
                name: rows[key].tolist() for name, key in self._cell_by_cell(list(rows), design).items()
            }
        drawn = {name: self.parameters[key] for name, key in self._sources(design).items()}
        for name, source in {**self.covariates, **drawn}.items():
            if isinstance(source, str):
                if source not in columns:
                    raise unknown_name("column", source, columns, "the population's table")
                columns[name] = columns.pop(source)
            else:
                # A stream for each name, so that changing one source leaves the others' draws alone.
                rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
                columns[name] = _draw(name, source, columns, self.sample_size, rng)
        return columns

    def _models(self, design: Design, seed: int) -> dict[Hashable, tuple[Any, dict[str, Any]]]:
        last = vars(self).get("_last_sample")
        if last is not None and last[0] is design and last[1] == seed:
            return last[2]
        if isinstance(design, Design) and self.sample_size * design.trials > MOST_TRIALS_IN_A_SAMPLE:
            raise InputError(
                f"{self.sample_size:,} people with {design.trials:,} trials each are more than the limit of "
                f"{MOST_TRIALS_IN_A_SAMPLE:,} trials in a sample."
            )
        for name in self.covariates:
            if name in (*RESERVED, *getattr(design, "factors", ()), *getattr(design, "covariates", ())):
                raise InputError(f"The population's covariate {name!r} would replace a column of the trials.")
        columns, people = self._columns(design, seed), {}
        for row, participant in enumerate(self._participants):
            changes = {name: values[row] for name, values in columns.items()}
            covariates = {name: changes.pop(name) for name in self.covariates}
            try:
                people[participant] = with_changes(self.model, changes), covariates
            except InputError as error:
                raise InputError(f"For participant {participant} of the population: {error}") from None
        vars(self)["_last_sample"] = design, seed, people
        return people


def _is_random(source: Any) -> bool:
    if isinstance(source, By):
        return callable(source.values) or any(map(_is_random, source.given()))
    return offers(source, _Distribution) or isinstance(source, Formula) or callable(source)


def _draw(
    name: str, source: Any, earlier: Mapping[str, list[Any]], size: int, rng: np.random.Generator
) -> list[Any]:
    if isinstance(source, Formula):
        for column in set(source.columns) - set(earlier):
            raise unknown_name("covariate", column, earlier, f"the formula of {name}")
        columns = {column: np.array(earlier[column]) for column in source.columns}
        source = source.value({key: unfixed(own) for key, own in source.coefficients.items()}, columns, REAL)
        source = source if offers(source, _Distribution) else np.broadcast_to(source, size).tolist()
    if offers(source, _Distribution):
        return source.rvs(size=size, random_state=rng).tolist()
    if isinstance(source, Real):
        return [source] * size
    if isinstance(source, By) or callable(source):
        people = [{key: values[row] for key, values in earlier.items()} for row in range(size)]
        if callable(source):
            return [source(person, rng) for person in people]
        if strays := [factor for factor in source.factors if factor not in earlier]:
            raise unknown_name("covariate", strays[0], earlier, f"by(...) of {name}")
        return [_draw(name, source.at(person), {}, 1, rng)[0] for person in people]
    if np.iterable(source) and len(values := list(source)):
        return [values[row % len(values)] for row in range(size)]
    raise InputError(
        f"{name} must come from a SciPy distribution, a number, a list or a function; got {source!r}."
    )
