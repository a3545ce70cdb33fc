"""The two standard stop-signal models, ready to fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.sampled import Bayes
from racesim.estimators.hierarchical import HierarchicalBayes
from racesim.inference import DEMCMC
from racesim.models import Race, Slowing, Wandering
from racesim.parameters import by as tied
from racesim.parameters import fixed, with_changes
from racesim.parameters.values import closest_cover, split_name
from racesim.runners import ExGaussian, Wald

ByFactors = Mapping[str, str | Sequence[str]]
_SAMPLERS = {"hmc": None, "demcmc": DEMCMC()}
_SLOWINGS = ("per_trial", "after_stop")
_BY_PARAMETER = ("priors", "scales", "groups", "covariates")
# The values in these models are placeholders: an estimator reads only their structure.
_STOP = ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05)
# A few errors fit a wide wrong runner as well as a sharp one with a tail of many seconds. Priors that allow
# both make a posterior with two modes, which differ in nothing that anybody measures.
_WRONG_RUNNER = {"go.sigma": (0.07, 0.7), "go.tau": (0.02, 0.3)}


def rdex(by: ByFactors | None = None, **options: Any) -> Any:
    """`Bayes` for Wald go runners against an ex-Gaussian stop runner, with both kinds of failure.

    by: the factors of each parameter, as in `{"drift": ["difficulty", "match"]}`. Drift keeps varying by
        `match` unless it is given `accumulator` or no factors. Naming `start_range` adds it to the model.
    wandering: by default the thresholds wander. It names another go parameter, or is False for none.
    slowing: "after_stop", "per_trial", or True for both, adds these to the model.
    sampler: also by name, "hmc" or "demcmc".
    hierarchical: if true, the estimator is a `HierarchicalBayes`.
    Other options are those of the estimator, or paths into it, such as `model.stop.lower` or `priors.go.t0`.
    A value for a parameter, as in `model.go.t0`, fixes it.
    """
    return _estimator(Wald(drift=tied("match", values=2.0), threshold=1.5, t0=0.2), "threshold", by, options)


def beests(by: ByFactors | None = None, **options: Any) -> Any:
    """As `rdex`, with ex-Gaussian go runners whose three parameters vary by `match`, and wander together."""
    go = {name: tied("match", values=value) for name, value in {"mu": 0.5, "sigma": 0.1, "tau": 0.1}.items()}
    return _estimator(ExGaussian(**go, lower=0.0), list(go), by, options)


def _race(go: Any, wanders: str | Sequence[str], wandering: Any, slowing: Any) -> Race:
    parts: dict[str, Any] = {}
    if wandering:
        parts["wandering"] = Wandering(wanders if wandering is True else wandering, sd=0.1, persistence=0.95)
    if slowing:
        names = _SLOWINGS if slowing is True else slowing if isinstance(slowing, list | tuple) else [slowing]
        if not all(name in _SLOWINGS for name in names):
            raise InputError(f'slowing must be "after_stop", "per_trial", or True for both; got {slowing!r}.')
        parts["slowing"] = Slowing(**dict.fromkeys(names, 0.0))
    return Race(go=go, stop=_STOP, trigger_failure=0.05, go_failure=0.01, **parts)


def _estimator(go: Any, wanders: str | Sequence[str], by: ByFactors | None, options: dict[str, Any]) -> Any:
    race = _race(go, wanders, options.pop("wandering", True), options.pop("slowing", False))
    paths = [*race.free_families(), *(["go.start_range"] if isinstance(go, Wald) else [])]
    changes = {}
    for name, factors in (by or {}).items():
        path = name if name in paths else f"go.{name}"
        if path not in paths:
            raise unknown_name("parameter", name, [path.removeprefix("go.") for path in paths], "by")
        factors = [factors] if isinstance(factors, str) else list(factors)
        keeps_match = "match" in race.free_families().get(path, ()) and not {"match", "accumulator"} & {
            *factors
        }
        if factors and keeps_match:
            factors.append("match")
        changes[path] = tied(*factors, values=0.1) if factors else 0.1
    parameters = {f"model.{path}" for path in paths}
    given: dict[str, Any] = {
        key: fixed(value) if split_name(key)[0] in parameters else value for key, value in options.items()
    }
    if isinstance(sampler := given.get("sampler"), str):
        if sampler.lower() not in _SAMPLERS:
            raise unknown_name("sampler", sampler, _SAMPLERS)
        given["sampler"] = _SAMPLERS[sampler.lower()]
    kind = HierarchicalBayes if given.pop("hierarchical", False) else Bayes
    for key in options:
        option, _, name = key.partition(".")
        if name and option in _BY_PARAMETER:
            if not isinstance(given.setdefault(option, {}), Mapping):
                raise InputError(f"Give {option} for all parameters or by parameter ({key}), not both.")
            given[option] = {**given[option], name: given.pop(key)}
    estimator = with_changes(kind(with_changes(race, changes)), given)
    if kind is HierarchicalBayes:
        return estimator
    families = estimator.model.free_families()
    own = {
        f"{name}[match=False]": ends
        for name, ends in _WRONG_RUNNER.items()
        if "match" in families.get(name, ())
    }
    unstated = {name: ends for name, ends in own.items() if closest_cover(estimator.priors, name) is None}
    return attrs.evolve(estimator, priors={**unstated, **estimator.priors})
