"""All the criteria of one person's fit."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from math import isfinite, log

import numpy as np

from racesim.arrays import Floats
from racesim.contracts import Fit
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.labels import SwitchingPosterior
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.comparison.bridge import log_normaliser
from racesim.estimators.comparison.criteria import Score, information_criteria
from racesim.estimators.comparison.draws import free_draws, thinned

MARGINAL = "log_marginal_likelihood"
CRITERIA = ("dic", "waic", "loo", MARGINAL)
NEEDS_ARVIZ = "PSIS-LOO needs ArviZ: pip install 'racesim[arviz]'."
_BRIDGED_DRAWS = 10_000
_LARGE_BRIDGE_ERROR = 0.25


def chosen_criteria(given: str | Iterable[str] | None, is_hierarchical: bool) -> tuple[str, ...]:
    """The criteria asked for or, by default, all that can be had."""
    obstacles = {} if find_spec("arviz") else {"loo": NEEDS_ARVIZ}
    if is_hierarchical:
        obstacles[MARGINAL] = "Marginal likelihoods are for individual fits, and this one is hierarchical."
    if given is None:
        return tuple(name for name in CRITERIA if name not in obstacles)
    names = [given] if isinstance(given, str) else list(given)
    if not names:
        raise InputError(f"No criterion was given. Valid: {', '.join(CRITERIA)}.")
    for name in names:
        if name not in CRITERIA:
            raise unknown_name("criterion", name, CRITERIA)
        if name in obstacles:
            raise InputError(obstacles[name])
    return tuple(name for name in CRITERIA if name in names)


def score_fit(
    posterior: Posterior, fit: Fit, criteria: tuple[str, ...], rng: np.random.Generator
) -> dict[str, Score]:
    draws = free_draws(posterior, fit, rng)
    scores = information_criteria(posterior, draws, criteria) if criteria != (MARGINAL,) else {}
    if MARGINAL in criteria:
        scores[MARGINAL] = _marginal(posterior, posterior.point(thinned(draws, _BRIDGED_DRAWS)), rng)
    return scores


def _marginal(posterior: Posterior, points: Floats, rng: np.random.Generator) -> Score:
    """Draws with labelled states cover one of several equal parts of the posterior."""
    within, parts = None, 1
    if isinstance(posterior, SwitchingPosterior):
        posterior.anchor_at(points)
        within, parts = posterior.is_labelled, posterior.images
    value, error = log_normaliser(posterior.density, posterior.labelled(points), rng, within)
    return Score(value + log(parts) - posterior.log_prior_normaliser, error)


def cautions(scores: Mapping[str, Score]) -> list[str]:
    """What a reader should know before trusting these scores."""
    notes = []
    for name, score in scores.items():
        if not isfinite(score.value):
            notes.append(f"{name} cannot be computed from these draws.")
        elif score.doubtful:
            notes.append(f"Trials with too much influence for {name}: {score.doubtful}.")
        elif name == "dic" and score.parameters < 0:
            notes.append("dic has a negative number of parameters: the posterior is far from normal.")
        elif name == MARGINAL and score.mcse > _LARGE_BRIDGE_ERROR:
            notes.append(f"{name} has a large error of {score.mcse:.2f}. Raise ess for more draws.")
    return notes
