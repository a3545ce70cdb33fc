"""Ways in which people depart from the independent race: wandering, slowing, and a correlation."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

from racesim.arrays import Booleans, Floats
from racesim.errors import InputError
from racesim.numerics import kernel
from racesim.parameters import NON_NEGATIVE, Domain, Value, model, parameter
from racesim.parameters.domains import LOCATION, REAL, SECONDS, SHIFT, SLOPE
from racesim.parameters.fields import SAME_STREAM_AS_DEFAULT, given_parameters
from racesim.parameters.formulas import Rule
from racesim.parameters.links import IDENTITY
from racesim.parameters.table import Binding, Placed
from racesim.parameters.values import By, unfixed

# What the coefficients of these parts multiply is a column that has the coefficient's own name.
LEVEL, TRIALS_BEFORE, FOLLOWS_STOP = "wandering.sd", "slowing.per_trial", "slowing.after_stop"
_PERSISTENCE = Domain(lower=0, upper=1, open_upper=True)


def _as_fields(given: Any) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and names and all(isinstance(name, str) for name in names)):
        raise InputError(f'Wandering needs the name of a go parameter, such as "threshold"; got {given!r}.')
    return tuple(name.removeprefix("go.") for name in names)


@model
class Wandering:
    """A go parameter that drifts about its value through the session, as a stationary AR(1) process.

    of: the parameter's name, or several that move together. All cells and accumulators move alike.
    sd: how far. A positive parameter is multiplied by exp(`sd` * z), where z is standard normal. A share
        moves on the logit scale, and any other parameter in its own units.
    persistence: the correlation of z between neighbouring trials, from 0 to below 1.

        Wandering("threshold", sd=0.15, persistence=0.97)
    """

    of: Sequence[str] = attrs.field(converter=_as_fields, kw_only=False)
    sd: Value = parameter(NON_NEGATIVE, typical=(-0.5, 0.5), label="size of wandering")
    # Without much persistence, wandering is variability between trials, which trades off against the rest.
    persistence: Value = parameter(_PERSISTENCE, typical=(0.7, 0.997), label="persistence of wandering")

    def __attrs_post_init__(self) -> None:
        _refuse_formulas(self)
        if isinstance(unfixed(self.persistence), By):
            raise InputError("Wandering's persistence is one number for the whole session.")

    def path(self, trials: int, rng: np.random.Generator) -> Floats:
        """A session's z."""
        path = rng.standard_normal(trials)
        _carry_over(path, float(unfixed(self.persistence)))
        return path


@kernel(allocates=False, fastmath=False)  # Unfused, a seed gives the same path on every processor.
def _carry_over(path: Any, persistence: float) -> None:
    for trial in range(1, len(path)):
        path[trial] = persistence * path[trial - 1] + np.sqrt(1 - persistence * persistence) * path[trial]


def _added_time(most: float, typical: float, label: str) -> Any:
    field = parameter(
        Domain(-most, most), default=None, typical=(-typical, typical), unit=SECONDS, role=SLOPE, label=label
    )
    field.metadata[SAME_STREAM_AS_DEFAULT] = 0.0
    return field


@model
class Slowing:
    """Time that is added to the go side, in seconds. Below 0 it is a speeding up. Left out, each is 0.

    per_trial: for each trial that has gone before, as when people learn to wait for the stop signal.
    after_stop: on each trial that follows a stop trial in its block.
    """

    per_trial: Value | None = _added_time(0.1, 0.0005, "slowing by trial")
    after_stop: Value | None = _added_time(10, 0.15, "post-stop slowing")

    def __attrs_post_init__(self) -> None:
        _refuse_formulas(self)


def _refuse_formulas(part: Any) -> None:
    for name, _, given in given_parameters(part):
        if isinstance(given, Rule):
            raise InputError(f"{type(part).__name__}'s {name} can vary by factors, but cannot be a formula.")


def history(number: Floats, block: Any, is_stop: Booleans) -> dict[str, Any]:
    """The columns of a `Slowing`, for trials in their order.

    A trial after a gap in the numbers follows a stop trial as often as the others do, and is slowed by that
    share. Taking it for one that does not would shrink the estimate.
    """
    goes_on, is_next = block[1:] == block[:-1], np.diff(number) == 1
    follows_stop = (is_stop[:-1] & goes_on & is_next) * 1.0
    if (is_unknown := goes_on & ~is_next).any() and follows_stop.any():
        follows_stop[is_unknown] = follows_stop[goes_on & is_next].mean()
    return {TRIALS_BEFORE: number - number[0], FOLLOWS_STOP: np.r_[0.0, follows_stop]}


@attrs.frozen(slots=False, repr=False)
class _Moved(Rule):
    """A parameter, plus each of the `terms` times its column. `keys` are those of the `inner` rule.

    `domain` is the parameter's own, which a slowed one may leave.
    """

    inner: Rule | None
    domain: Domain
    keys: Sequence[str]
    terms: Sequence[str]
    is_linked: bool

    @property
    def columns(self) -> list[str]:
        return [*(self.inner.columns if self.inner else ()), *self.terms]

    def value(self, coefficients: Mapping[str, Any], columns: Mapping[str, Any], domain: Domain) -> Any:
        own, domain = {key: coefficients[key] for key in self.keys}, self.domain
        base = self.inner.value(own, columns, domain) if self.inner else own[""]
        first, *others = (coefficients[name] * columns[name] for name in self.terms)
        shift, link = sum(others, first), domain.link if self.is_linked else IDENTITY
        if link is IDENTITY:
            return base + shift
        if domain.lower == 0 and domain.upper == np.inf:  # A product, so that the parameter may be 0.
            return base * np.exp(shift)
        return link.inverse(link.forward(base) + shift)


def _moved(go: Placed, fields: Sequence[str], by: Sequence[Binding], is_linked: bool) -> Placed:
    terms = {own.name: own.positions[""] for own in by}
    bindings = dict(go.bindings)
    for field in bindings.keys() & set(fields):
        old = bindings[field]
        rule = _Moved(old.rule, old.declaration.domain, list(old.positions), list(terms), is_linked)
        # A speeding up may exceed t0, as in a generator. A limit there would be a wall to the samplers.
        declaration = old.declaration if is_linked else attrs.evolve(old.declaration, domain=REAL)
        bindings[field] = attrs.evolve(
            old, declaration=declaration, rule=rule, positions={**old.positions, **terms}, constant=False
        )
    return Placed(go.part, bindings)


def wandered(go: Placed, wandering: Placed) -> Placed:
    """A go part whose wandering parameters follow the column `LEVEL`."""
    return _moved(go, wandering.part.of, [wandering.bindings["sd"]], is_linked=True)


def slowed(go: Placed, slowing: Placed) -> Placed:
    """A go part whose times are shifted through its own parameters, so that a likelihood can follow."""
    roles = {field: own.declaration.role for field, own in go.bindings.items()}
    shifts = [field for role in (SHIFT, LOCATION) for field in roles if roles[field] == role]
    if not shifts:
        raise InputError(
            f"A fit of slowing moves the go side's non-decision time, and {type(go.part).__name__} has none. "
            'Leave slowing out of the model to fit, or declare a parameter with role="shift".'
        )
    # The bounds of a truncated runner move with it.
    bounds = [field for field in roles if field.rpartition(".")[2] in ("lower", "upper")]
    return _moved(go, [shifts[0], *bounds], list(slowing.bindings.values()), is_linked=False)


def correlated_times(
    stop: Any, go_log_survival: Floats, correlation: float, rng: np.random.Generator
) -> Floats:
    """Stop times whose normal scores have this correlation with those of the go side's finishing times."""
    go_score = -special.ndtri_exp(np.minimum(go_log_survival, -1e-15))
    score = correlation * go_score + np.sqrt(1 - correlation**2) * rng.standard_normal(len(go_score))
    return stop.quantile(special.ndtr(np.clip(score, -8, 8)))
