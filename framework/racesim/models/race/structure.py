"""What a race consists of, apart from any design or data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs

from racesim.contracts import Contaminant, GoSide, Responses, ScoredGoSide, TrialKind, offers
from racesim.design.factors import Factor
from racesim.errors import InputError, unknown_name
from racesim.models.go_sides import Accumulators, has_one_boundary, is_go_side
from racesim.models.race.contaminants import ANTICIPATION, LAPSE, ROBUST_SHARES, Lapses, Outliers
from racesim.models.race.departures import Slowing, Wandering
from racesim.models.race.kinds import check_kinds
from racesim.parameters import PROBABILITY, Domain, Value, model, parameter
from racesim.parameters.domains import SECONDS, Declaration
from racesim.parameters.fields import declarations, given_parameters, nested_parameters
from racesim.parameters.formulas import Rule
from racesim.parameters.paths import Routes, coefficient_paths, settings_of
from racesim.parameters.table import (
    ACCUMULATOR_FACTORS,
    Parameters,
    check_coefficients,
    coefficients_of,
    columns_of,
    factors_of,
)
from racesim.parameters.values import By, Fixed, label
from racesim.runners import Runner
from racesim.runners.base import only_simulates

# What follows from the stop runner's parameters: its mean and its SD.
SSRT, SSRT_SD = "ssrt", "ssrt_sd"
QUANTITIES = {
    SSRT: Declaration(Domain(), unit=SECONDS, label="SSRT"),
    SSRT_SD: Declaration(Domain(lower=0), unit=SECONDS, label="SD of SSRT"),
}


@model
class RaceStructure(Routes):
    """See `Race`."""

    go: Runner | GoSide | Mapping[Any, Runner]
    stop: Runner | None = None
    trigger_failure: Value | None = parameter(
        PROBABILITY, default=None, typical=(0.001, 0.4), label="trigger failures"
    )
    go_failure: Value | None = parameter(
        PROBABILITY, default=None, typical=(0.0002, 0.3), label="go failures"
    )
    responses: int | Sequence[Any] | None = None
    correlation: float = 0.0
    slowing: Slowing | None = None
    wandering: Wandering | None = None
    fast_guesses: Outliers | None = None
    slow_outliers: Outliers | Lapses | None = None
    contaminants: Mapping[str, Contaminant] = attrs.field(factory=dict, hash=False)
    kinds: Mapping[str, TrialKind] = attrs.field(factory=dict, hash=False)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.go, Mapping):
            if not self.go or not all(map(has_one_boundary, self.go.values())) or self.responses is not None:
                raise InputError(
                    "As a mapping, Race's go names the responses and gives each a one-boundary runner."
                )
        elif not is_go_side(self.go):
            raise InputError(f"Race's go must be a runner, a DDM, a Choice or a GoSide; got {self.go!r}.")
        if self.stop is not None and not has_one_boundary(self.stop):
            raise InputError(f"Race's stop must be a runner with one boundary; got {self.stop!r}.")
        if self.stop is None and self.trigger_failure is not None:
            raise InputError("A Race without a stop runner cannot have a trigger_failure.")
        if isinstance(self.responses, int) and self.responses < 1:
            raise InputError(f"Race's responses must be at least 1; got {self.responses}.")
        Domain(-1, 1).check("Race's correlation", self.correlation)
        if not isinstance(self.slowing, Slowing | None):
            raise InputError(f"Race's slowing must be a Slowing; got {self.slowing!r}.")
        if self.wandering is not None:
            self._check_wandering()
        if not isinstance(self.contaminants, Mapping):
            raise InputError(f"Race's contaminants maps names to contaminants; got {self.contaminants!r}.")
        for prefix, part in self.all_contaminants.items():
            if not offers(part, Contaminant) or "share" not in declarations(type(part)):
                wanted = "Outliers, or another Contaminant whose share is declared with parameter(...)"
                raise InputError(f"Race's {prefix[:-1]} must be {wanted}; got {part!r}.")
        check_kinds(self.kinds, self.stop is not None)
        if self.has_formulas:
            check_coefficients(self.declared, {*settings_of(self), *QUANTITIES, *ROBUST_SHARES})

    def _check_wandering(self) -> None:
        if not isinstance(self.wandering, Wandering):
            raise InputError(f"Race's wandering must be a Wandering; got {self.wandering!r}.")
        parameters = [own for part in self.go_parts.values() for own in nested_parameters(part)]
        fields = [name for name, declaration, _ in parameters if not declaration.constant]
        for name in set(self.wandering.of) - set(fields):
            raise unknown_name("go parameter", name, dict.fromkeys(fields), "Wandering")

    def routed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Where a go side stands alone, as a bare `DDM` does, its fields need no `go.` before them."""

        def in_full(path: str) -> str:
            first = path.partition(".")[0].partition("[")[0]
            is_own = first in settings_of(self) or any(coefficient_paths(self, first))
            return f"go.{path}" if not is_own and first in settings_of(self.go) else path

        return dict(changes) if self.stop else {in_full(path): value for path, value in changes.items()}

    @property
    def departures(self) -> list[str]:
        """Which of the race's parts tie its trials or its runners to one another."""
        return [name for name in ("correlation", "slowing", "wandering") if getattr(self, name)]

    @cached_property
    def all_contaminants(self) -> dict[str, Any]:
        """By the prefix of their parameters' names. Each wraps the race and those before it."""
        usual = {"slow_outliers.": self.slow_outliers, "fast_guesses.": self.fast_guesses}
        own = {f"contaminants.{name}.": part for name, part in self.contaminants.items()}
        return {prefix: part for prefix, part in usual.items() if part is not None} | own

    @cached_property
    def go_parts(self) -> dict[str, Any]:
        """The go side, or its runners if they have names, by the prefix of their parameters after `go.`."""
        if isinstance(self.go, Mapping):
            return {f"{label(response)}.": runner for response, runner in self.go.items()}
        return {"": self.go}

    @cached_property
    def declared(self) -> list[tuple[str, Declaration, Any]]:
        """Every parameter field that is given: its path, its declaration and what it holds."""
        parts = {f"go.{prefix}": part for prefix, part in self.go_parts.items()}
        parts |= {"stop.": self.stop, **self.all_contaminants}
        parts |= {"slowing.": self.slowing, "wandering.": self.wandering}
        nested = [
            (prefix + name, declaration, given)
            for prefix, part in parts.items()
            for name, declaration, given in nested_parameters(part)
        ]
        return [*nested, *given_parameters(self)]

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the trials that formulas read."""
        return columns_of(self.declared)

    @property
    def has_formulas(self) -> bool:
        return any(isinstance(given, Rule) for _, _, given in self.declared)

    @cached_property
    def factors(self) -> list[str]:
        """The factors that any parameter varies by, `accumulator` and `match` among them."""
        return factors_of(self.declared)

    def free_families(self, likelihood: str = "censored") -> dict[str, tuple[str, ...]]:
        """The parameters that an estimator would estimate, without their cells, and the factors of each."""
        return families_of(self.declared, self.robust_shares(likelihood))

    @cached_property
    def only_simulates(self) -> str:
        """Why the race has no likelihood, if one of its parts has none."""
        parts = [*self.go_parts.values(), self.stop]
        inner = [] if self.has_accumulators else settings_of(self.go).values()
        for part in [*parts, *inner]:
            if isinstance(part, Runner) and not part.is_scored:
                return str(only_simulates(part, "logpdf and logsf"))
        if self.has_accumulators or offers(self.go, ScoredGoSide):
            return ""
        return str(only_simulates(self.go, "log_density and log_survival"))

    def robust_shares(self, likelihood: str) -> list[str]:
        """Those that this likelihood estimates: of each kind of contaminant that the race lacks."""
        own = {LAPSE: self.slow_outliers, ANTICIPATION: self.fast_guesses}
        return [name for name, part in own.items() if part is None and likelihood == "robust"]

    @cached_property
    def has_accumulators(self) -> bool:
        """Whether the go side is a runner for each response, rather than one process."""
        return not offers(self.go, GoSide)

    @property
    def responses_allowed(self) -> Responses:
        go: Any = Accumulators if self.has_accumulators else self.go
        return go.responses_allowed

    @property
    def needs_right_response(self) -> bool:
        """Whether the go side treats the right response differently from the wrong ones."""
        return self.responses_allowed.needs_right or "match" in self.factors

    @property
    def names_its_responses(self) -> bool:
        return isinstance(self.go, Mapping) or self.responses is not None

    def response_names(self, stimuli: Sequence[Any] | None) -> tuple[Any, ...]:
        """The responses, given the levels of `stimulus` if there is such a factor."""
        if isinstance(self.go, Mapping):
            return tuple(self.go)
        if self.responses is not None and not isinstance(self.responses, int):
            return tuple(Factor(self.responses).levels)
        if stimuli is not None and self.responses in (None, len(stimuli)):
            # Sorted, so that a design and a file agree on which is the first: a DDM starts toward it.
            return tuple(sorted(stimuli, key=lambda level: label(level).lower()))
        if stimuli is not None and self.responses != 1:
            raise InputError(
                f"Race has {self.responses} responses for {len(stimuli)} stimuli. Give their names."
            )
        tells_apart = self.needs_right_response or "accumulator" in self.factors
        count = self.responses or max(self.responses_allowed.fewest, 2 if tells_apart else 1)
        errors = ["error"] if count == 2 else [f"error{number}" for number in range(1, count)]
        return ("correct", *errors) if errors else ("go",)

    def cell_factors(self, available: Sequence[str], where: str) -> list[str]:
        """The factors, among the available ones, that the race's cells are made of."""
        needed = [name for name in self.factors if name not in ACCUMULATOR_FACTORS]
        for name in needed:
            if name not in available:
                raise unknown_name("factor", name, [*available, *ACCUMULATOR_FACTORS], where)
        return [name for name in available if name in needed or name == "stimulus"]


def families_of(declared: Parameters, robust_shares: Sequence[str]) -> dict[str, tuple[str, ...]]:
    found = {
        own.name: own.given.factors if isinstance(own.given, By) else ()
        for field in declared
        for own in coefficients_of(*field)
        if not own.declaration.constant and not isinstance(own.given, Fixed)
    }
    return found | dict.fromkeys(robust_shares, ())
