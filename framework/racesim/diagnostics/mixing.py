"""Whether the chains mixed: within each fit, and among fits of the same data from other starts."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import OK, Fit, SampleFit
from racesim.diagnostics.sampled_fits import some_models
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.result import BayesFit
from racesim.fitted import Fitted
from racesim.inference.diagnostics import diagnose
from racesim.parameters.values import label

if TYPE_CHECKING:
    pass

Repeats = Sequence[Fit | SampleFit]


def convergence(fits: Any) -> pd.DataFrame:
    """A row for each model: its fits by outcome, its worst diagnostics, and the target with the least ESS.

    fits: the result of `fit_trials`, or `Fitted(estimator, trials, fit)`.
    """
    rows = []
    for name, model in some_models(fits).items():
        targets = target_diagnostics(model)
        fits = [person.fit for person in model.people]
        slowest = targets.loc[targets["ess"].idxmin()]
        diverged = [np.ravel(fit.diverged) for fit in fits if isinstance(fit, BayesFit)]
        rows.append(
            {
                "model": name,
                "converged": sum(bool(fit.draws) and fit.status == OK for fit in fits),
                "not_converged": sum(bool(fit.draws) and fit.status != OK for fit in fits),
                "no_draws": sum(not fit.draws for fit in fits),
                "diverged_share": np.concatenate(diverged).mean() if diverged else np.nan,
                "largest_rhat": targets["rhat"].max(),
                "least_ess": slowest["ess"],
                "slowest": f"{slowest['target']} of {slowest['name']}",
            }
        )
    return pd.DataFrame(rows)


def target_diagnostics(model: Fitted) -> pd.DataFrame:
    """A row for each sampled target of each person and population, with its `fit`, `ess` and `rhat`."""
    fits = [("people", person.name, person.fit) for person in model.people]
    for levels, sample in model.samples.items():
        fits.append(("population", ", ".join(["population", *map(label, levels)]), sample.population))
    rows = [
        (whose, name, fit, target, estimate.ess, estimate.rhat)
        for whose, name, fit in fits
        for target, estimate in fit.estimates.items()
        if target in (fit.draws or ())
    ]
    return pd.DataFrame(rows, columns=["whose", "name", "fit", "target", "ess", "rhat"]).dropna(subset="ess")


def fit_agreement(fits: Repeats, participant: Hashable | None = None) -> pd.DataFrame:
    """How far repeated fits of the same data are apart, with a row for each target.

    `range` is that of the fits' means, in posterior SDs. `rhat` treats each fit as one chain.
    Of hierarchical fits it takes the population, or else `participant`.
    """
    repeats = repeated_draws(fits, participant)
    if len(repeats) < 2:
        raise InputError("Agreement needs two fits or more.")
    rows = []
    for target in common_targets([repeats]):
        each = [np.ravel(draws[target]) for draws in repeats]
        fewest = min(map(len, each))
        means = [own.mean() for own in each]
        chains = np.array([own[np.arange(fewest) * len(own) // fewest] for own in each])
        sd = float(np.sqrt(np.mean([own.var() for own in each])))
        rhat = diagnose(chains[None]).rhat[0]
        rows.append((target, np.mean(means), sd, np.ptp(means) / (sd or np.nan), rhat))
    return pd.DataFrame(rows, columns=["target", "mean", "sd", "range", "rhat"])


def repeated_draws(fits: Any, participant: Hashable | None) -> list[Mapping[str, Floats]]:
    if not (isinstance(fits, Sequence) and fits and all(isinstance(fit, Fit | SampleFit) for fit in fits)):
        raise InputError("Give a list of fits, such as [estimator.fit(trials, seed) for seed in range(9)].")
    found = []
    for number, fit in enumerate(fits, start=1):
        if isinstance(fit, SampleFit):
            people = {label(name): own for name, own in fit.people.items()}
            if participant is not None and label(participant) not in people:
                raise unknown_name("participant", participant, people)
            fit = fit.population if participant is None else people[label(participant)]
        if not fit.draws:
            raise InputError(f"Fit {number} has no posterior draws; its status is {fit.status!r}.")
        found.append(fit.draws)
    return found


def common_targets(kinds: Iterable[list[Mapping[str, Floats]]]) -> list[str]:
    every = [draws for repeats in kinds for draws in repeats]
    names = [name for draws in every[:1] for name in draws if all(name in other for other in every)]
    if not names:
        raise InputError("The fits have no target in common. For hierarchical fits, name a participant.")
    return names
