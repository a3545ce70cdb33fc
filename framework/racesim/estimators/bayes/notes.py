"""What a fit tells its user besides the estimates."""

from collections.abc import Mapping

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.models.race.contaminants import ANTICIPATION, LAPSE
from racesim.models.race.departures import LEVEL
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.parameters.values import split_name

_BINS = 40
_RECENT, _REPLICATES = 10, 25
# In standard errors.
_BEYOND_CHANCE = 3.3


def beyond_the_data(posterior: Posterior, names: list[str]) -> tuple[list[str], list[str]]:
    """The targets on which the data say nothing, which get no estimate, and why."""
    trials = posterior.likelihood.trials
    if not (trials.winners > 0).any():
        return names, ["no responses"]
    if np.nanmin(trials.rt) == np.nanmax(trials.rt):
        return names, ["no variation in the RTs"]
    if not (unknown := posterior.likelihood.uninformed()):
        return [], []
    never_stops = not posterior.likelihood.stops.any()
    cause = "There are no stop trials" if never_stops else "Some cells have no trials that tell"
    parameters = [name for name in unknown if name in posterior.names] or unknown
    return unknown, [f"{cause}, so there is no estimate of {listed(parameters)}."]


def likelihood_notes(posterior: Posterior, values: Floats) -> list[str]:
    """What was done to the data and, at `values`, which responses are contaminants and whether RTs drift."""
    likelihood = posterior.likelihood
    notes = [*likelihood.notes, *posterior.notes]
    if len(fast := likelihood.contaminated(values, ANTICIPATION)):
        notes.append(f"Responses treated as anticipations: {len(fast)}, with RTs up to {fast.max():.3f} s.")
    if len(slow := likelihood.contaminated(values, LAPSE)):
        notes.append(f"Responses treated as lapses: {len(slow)}, with RTs from {slow.min():.3f} s.")
    if isinstance(likelihood, RaceLikelihood) and (correlation := _drift(likelihood, values)):
        notes.append(
            f"The go RTs drift: their residuals correlate {correlation:.2f} with the {_RECENT} before. That "
            "biases this model's estimates, and their intervals are too narrow. Give it a Wandering."
        )
    return notes


def _drift(likelihood: RaceLikelihood, values: Floats) -> float:
    """The correlation of the go trials' residuals with those just before them, or 0 if chance explains it."""
    trials = likelihood.trials
    order = trials.answered_go
    if len(order) < 5 * _RECENT:
        return 0.0
    logs, cell = np.log(trials.rt[order]), trials.cell[order]
    if likelihood.layout.race.columns or likelihood.layout.race.slowing:
        rng = np.random.default_rng(0)
        simulated = likelihood.replicate(np.tile(values, (_REPLICATES, 1)), rng).rt[:, order]
        logs -= np.ma.median(np.ma.log(np.ma.masked_invalid(simulated)), axis=0).filled(logs.mean())
    residuals = logs - (np.bincount(cell, logs) / np.maximum(np.bincount(cell), 1))[cell]
    # Ranks, so that a few wild RTs decide nothing.
    scores = np.searchsorted(np.sort(residuals), residuals).astype(float)
    recent = np.convolve(scores, np.ones(_RECENT), "valid")[:-1]
    with np.errstate(all="ignore"):
        correlation = float(np.corrcoef(recent, scores[_RECENT:])[0, 1])
    return correlation if correlation * np.sqrt(len(recent)) > _BEYOND_CHANCE else 0.0


def shape_notes(posterior: Posterior, draws: Mapping[str, Floats]) -> list[str]:
    """Which parameters have two modes, or pile up against a bound."""
    bimodal = [name for name in posterior.names if has_two_modes(draws[name].ravel())]
    notes = [f"The posterior has a second mode in {listed(bimodal)}."] if bimodal else []
    piled = []
    for entry, prior in zip(posterior.entries, posterior.priors, strict=True):
        low, first, third, high = np.quantile(draws[entry.name], [0.025, 0.25, 0.75, 0.975])
        # A rate near 0, or next to no wandering, is the usual state of affairs and no sign of trouble.
        lower, upper = (prior.lower, prior.upper) if prior.scale == "probit" else prior.bounds
        if min(low - lower, upper - high) < 0.07 * (third - first) and entry.family != LEVEL:
            piled.append(entry.name)
    return notes + ([f"The posterior piles up against a bound of {listed(piled)}."] if piled else [])


def has_two_modes(draws: Floats) -> bool:
    """Whether the smoothed histogram dips under half the lower of two peaks, each with 5% of the draws."""
    low, high = np.quantile(draws, [0.002, 0.998]).tolist()
    below = np.searchsorted(np.sort(draws), np.linspace(low, high, _BINS + 1))
    counts = below[1:] - below[:-1]
    smooth, share = np.convolve(counts, [1, 3, 4, 3, 1], "same") / 12, np.cumsum(counts) / len(draws)
    lower_peak = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1])
    is_valley = (smooth < 0.5 * lower_peak) & (lower_peak - smooth > 3 * np.sqrt(lower_peak))
    return bool((is_valley & (share > 0.05) & (share < 0.95)).any())


def listed(names: list[str]) -> str:
    """Names for a note: by family, where there are many."""
    return ", ".join(names if len(names) <= 3 else dict.fromkeys(split_name(name)[0] for name in names))
