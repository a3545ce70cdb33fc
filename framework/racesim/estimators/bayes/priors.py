"""Which prior each free parameter of a race gets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from racesim.errors import InputError, unknown_name
from racesim.inference import Prior
from racesim.parameters import Domain
from racesim.parameters.table import Entry


def priors_for(entries: Sequence[Entry], given: Mapping[str, Any]) -> list[Prior]:
    """The prior of the most specific name that fits each entry, or else its field's default."""
    return [_prior(entry, given) for entry in entries]


def check_names(given: Iterable[str], families: Mapping[str, Sequence[str]]) -> None:
    """Refuse a name that fits no free parameter. `families` has each one's factors."""
    for name in given:
        family, cell = split_name(name)
        if family not in families:
            raise unknown_name("free parameter", family, families, "priors")
        for factor in cell.keys() - set(families[family]):
            raise unknown_name("factor", factor, families[family], f"the prior of {name}")


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """`go.drift[match=True]` as `go.drift` and its levels."""
    family, _, cell = name.removesuffix("]").partition("[")
    pairs = [pair.partition("=") for pair in cell.split(",") if pair]
    return family, {factor.strip(): level.strip() for factor, _, level in pairs}


def fits(name: str, entry: Entry) -> bool:
    """Whether a name, with all of its cell, part of it or none, covers an entry."""
    family, cell = split_name(name)
    return family == entry.family and cell.items() <= split_name(entry.name)[1].items()


def _prior(entry: Entry, given: Mapping[str, Any]) -> Prior:
    declared = entry.declaration
    default = declared.typical_stop if entry.family.startswith("stop.") else declared.typical
    name = max((name for name in given if fits(name, entry)), key=lambda name: name.count("="), default=None)
    chosen = given[name] if name is not None else default or _vague(declared.domain)
    try:
        if isinstance(chosen, Prior):
            return chosen.within(declared.domain)
        if not isinstance(chosen, tuple | list) or len(chosen) != 2:
            raise InputError(f"give a Prior or a 95% range (low, high), not {chosen!r}.")
        return Prior.typical(chosen[0], chosen[1], declared.domain)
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
