"""Which prior each free parameter of a race gets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from racesim.errors import InputError, unknown_name
from racesim.inference import Prior
from racesim.parameters import POSITIVE, Domain
from racesim.parameters.table import Entry
from racesim.parameters.values import closest_cover, split_name


def priors_for(entries: Sequence[Entry], given: Mapping[str, Any]) -> list[Prior]:
    """The prior of the most specific name that fits each entry, or else its field's default."""
    return [_prior(entry, given) for entry in entries]


def check_names(given: Iterable[str], families: Mapping[str, Sequence[str]], option: str) -> None:
    """Refuse a name that fits no free parameter. `families` has each one's factors."""
    for name in given:
        family, cell = split_name(name)
        if family not in families:
            raise unknown_name("free parameter", family, families, option)
        for factor in cell.keys() - set(families[family]):
            raise unknown_name("factor", factor, families[family], f"{option}, for {name}")


def _prior(entry: Entry, given: Mapping[str, Any]) -> Prior:
    declared = entry.declaration
    default = declared.typical_stop if entry.stopping else declared.typical
    name = closest_cover(given, entry.name)
    if name is None and declared.needs_prior:
        raise InputError(
            f"The coefficient {entry.family} needs a prior, since nothing says what its units are. Give the "
            f'range that holds it with 95% probability, as in priors={{"{entry.family}": (low, high)}}.'
        )
    chosen = given[name] if name is not None else default or _vague(declared.domain)
    try:
        if isinstance(chosen, Prior):
            prior = chosen.within(declared.domain)
        elif isinstance(chosen, tuple | list) and len(chosen) == 2:
            is_positive = declared.needs_prior and chosen[0] > 0
            prior = Prior.typical(chosen[0], chosen[1], POSITIVE if is_positive else declared.domain)
        else:
            raise InputError(f"give a Prior or a 95% range (low, high), not {chosen!r}.")
        if name is not None:
            entry.refuse_milliseconds(float(prior.quantile(0.5)))
        return prior
    except InputError as error:
        raise InputError(f"The prior of {name or entry.name}: {error}") from None


def _vague(domain: Domain) -> tuple[float, float]:
    """The range for a field that declares no typical one."""
    if math.isfinite(domain.upper - domain.lower):
        margin = 0.01 * (domain.upper - domain.lower)
        return domain.lower + margin, domain.upper - margin
    if domain.lower >= 0:
        return domain.lower + 0.005, domain.lower + 50
    return min(domain.upper, 10) - 20, min(domain.upper, 10)
