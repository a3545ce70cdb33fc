"""What a fit tells its user besides the estimates."""

from collections.abc import Mapping

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.parameters.values import split_name

_BINS = 40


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
    """What was done to the data, and how many responses are probably anticipations at `values`."""
    notes = [*posterior.likelihood.notes, *posterior.notes]
    if len(guesses := posterior.likelihood.anticipated(values)):
        notes.append(
            f"Responses treated as anticipations: {len(guesses)}, with RTs up to {guesses.max():.3f} s."
        )
    return notes


def shape_notes(posterior: Posterior, draws: Mapping[str, Floats]) -> list[str]:
    """Which parameters have two modes, or pile up against a bound."""
    bimodal = [name for name in posterior.names if has_two_modes(draws[name].ravel())]
    notes = [f"The posterior has a second mode in {listed(bimodal)}."] if bimodal else []
    piled = []
    for name, prior in zip(posterior.names, posterior.priors, strict=True):
        low, first, third, high = np.quantile(draws[name], [0.025, 0.25, 0.75, 0.975])
        # A rate near 0 is the usual state of affairs, not a sign of trouble.
        lower, upper = (prior.lower, prior.upper) if prior.scale == "probit" else prior.bounds
        if min(low - lower, upper - high) < 0.07 * (third - first):
            piled.append(name)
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
