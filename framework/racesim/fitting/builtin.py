"""Estimators by name, with their options."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.estimators.ssrt.methods import NonparametricSSRT
from racesim.parameters import with_changes
from racesim.study.user_files import load_object

BUILT_IN = {
    "ssrt-integration": "racesim.estimators.ssrt:IntegrationSSRT",
    "ssrt-mean": "racesim.estimators.ssrt:MeanSSRT",
    "binned-hmm": "racesim.estimators.hmm:BinnedHMM",
    "ordinal-hmm": "racesim.estimators.hmm:OrdinalHMM",
    "gaussian-hmm": "racesim.estimators.hmm:GaussianHMM",
    "hmm": "racesim.estimators.hmm:HMM",
    "rdex": "racesim.estimators.presets:rdex",
    "beests": "racesim.estimators.presets:beests",
}
# Where the hierarchical version is a class of its own. The others take `hierarchical=True`.
HIERARCHICAL = {"hmm": "racesim.estimators.hmm:HierarchicalHMM"}


def named_estimators(names: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The estimators for built-in names and for `FILE.py:OBJECT`. Each gets the options that it has."""
    estimators, offered = {}, set()
    for name in dict.fromkeys(names):
        own_class = bool(options.get("hierarchical")) and name.lower() in HIERARCHICAL
        make, accepted = _maker(name, own_class)
        if isinstance(options.get("by"), Mapping) and _by_is_columns(make):
            accepted -= {"by"}
        if (
            options.get("hierarchical")
            and not own_class
            and "hierarchical" not in accepted
            and "*" not in accepted
        ):
            raise InputError(f"{name} has no hierarchical version.")
        mine = {
            key: value
            for key, value in options.items()
            if "*" in accepted or re.split(r"[.\[]", key)[0] in accepted
        }
        if own_class:
            mine.pop("hierarchical", None)
        label = name.rpartition(":")[2] if name.rpartition(":")[2] not in estimators else name
        try:
            estimators[label] = make(**mine)
        except TypeError as error:
            raise InputError(f"{name} cannot be set up with {mine or 'no options'}: {error}") from None
        offered |= accepted | mine.keys()
    for key in options.keys() - offered - {"hierarchical"}:
        raise unknown_name("option", key, sorted(offered - {"*"} | {"deadline"}), " and ".join(estimators))
    return estimators


def _maker(name: str, own_class: bool) -> tuple[Callable[..., Any], set[str]]:
    """What makes the estimator from options, and the options' names: "*" stands for any."""
    if name.lower() in BUILT_IN:
        make = resolve_name((HIERARCHICAL if own_class else BUILT_IN)[name.lower()])
        return make, _keywords(make)
    if ":" not in name and Path(name).suffix != ".py":
        raise unknown_name("estimator", name, [*BUILT_IN, "FILE.py:OBJECT"])
    found = load_object(name)
    if isinstance(found, type):
        return found, _keywords(found)
    if attrs.has(type(found)):
        return partial(_changed, found), _keywords(type(found))
    if inspect.isfunction(found):
        return partial(_with_keywords, found), _keywords(found, skip=1) - {"rng"}
    return lambda: found, set()


def _by_is_columns(make: Callable[..., Any]) -> bool:
    """Whether `by` lists columns, as for an SSRT, and does not pair a model's parameters with factors."""
    owner = type(make.args[0]) if isinstance(make, partial) else make
    return isinstance(owner, type) and issubclass(owner, NonparametricSSRT)


def _keywords(function: Callable[..., Any], skip: int = 0) -> set[str]:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return {"*" if parameter.kind is parameter.VAR_KEYWORD else parameter.name for parameter in parameters}


def _changed(estimator: Any, /, **options: Any) -> Any:
    return with_changes(estimator, options)


def _with_keywords(function: Callable[..., Any], /, **options: Any) -> Callable[..., Any]:
    if not options:
        return function
    bound = partial(function, **options)
    vars(bound).update(vars(function))  # such as `whole_sample`
    return bound


def option_value(text: str) -> Any:
    """A value of `--set`: a number, true or false, none, a range `1-4`, a list `1,2,3`, or a word."""
    text = text.strip()
    if "," in text:
        return tuple(option_value(part) for part in text.split(",") if part.strip())
    if span := re.fullmatch(r"(\d{1,3})\s*-\s*(\d{1,3})", text):
        return tuple(range(int(span[1]), int(span[2]) + 1))
    try:
        return int(text) if re.fullmatch(r"[-+]?\d+", text) else float(text)
    except ValueError:
        return {"true": True, "false": False, "none": None}.get(text.lower(), text)
