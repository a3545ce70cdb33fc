"""DIC, WAIC and PSIS-LOO of one person's trials, on the deviance scale: lower is better."""

import warnings
from collections.abc import Callable, Collection
from functools import cache
from math import log10, nan
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.comparison.draws import thinned
from racesim.inference.diagnostics import error_of_mean

# Draws are thinned so that a matrix of draws by trials has about this many cells, within these counts.
_CELLS, _DRAWS = 10_000_000, (400, 2000)
# Above this variance of a trial's log-likelihood, WAIC is unreliable (Vehtari, Gelman and Gabry, 2017).
_WAIC_VARIANCE = 0.4


class Score(NamedTuple):
    """A criterion's value and its Monte Carlo error.

    `parameters` is their effective number, `pointwise` each trial's part of the value, and `doubtful` the
    number of trials at which the criterion's approximation cannot be trusted.
    """

    value: float
    mcse: float
    parameters: float = nan
    pointwise: Floats | None = None
    doubtful: int = 0


def information_criteria(posterior: Posterior, draws: Floats, wanted: Collection[str]) -> dict[str, Score]:
    """Those of "dic", "waic" and "loo" that are wanted. `draws` is chains by draws by free parameters."""
    likelihood = posterior.likelihood
    centre = draws.mean(axis=(0, 1))
    draws = thinned(draws, int(np.clip(_CELLS // len(likelihood.trials.rt), *_DRAWS)))

    @cache
    def logs(terms: Callable[[Floats], Floats]) -> Floats:
        return np.array([[terms(draw) for draw in chain] for chain in draws])

    scorers = {
        "dic": lambda: dic(logs(likelihood.pointwise), likelihood.pointwise(centre)),
        "waic": lambda: waic(logs(likelihood.held_out)),
        "loo": lambda: loo(logs(likelihood.held_out)),
    }
    with np.errstate(invalid="ignore"):
        return {name: scorer() for name, scorer in scorers.items() if name in wanted}


def dic(logs: Floats, at_mean: Floats) -> Score:
    """Spiegelhalter et al.'s (2002). `logs` is chains by draws by trials, here as in the others."""
    mean = logs.mean(axis=(0, 1))
    pointwise = -2 * (2 * mean - at_mean)
    return _score(pointwise, 4 * logs.sum(axis=2), 2 * (at_mean - mean))


def waic(logs: Floats) -> Score:
    """Watanabe's (2010), with the variance of the log-likelihood as its penalty."""
    fitted, ratios = _log_mean_exp(logs)
    squares = (logs - logs.mean(axis=(0, 1))) ** 2
    penalty = squares.mean(axis=(0, 1))
    influence = 2 * (ratios.sum(axis=2) - squares.sum(axis=2))
    return _score(-2 * (fitted - penalty), influence, penalty, penalty > _WAIC_VARIANCE)


def loo(logs: Floats) -> Score:
    """Leaving one trial out, by ArviZ's Pareto-smoothed importance sampling."""
    # A trial whose likelihood is the same in all draws has no tail to smooth.
    left_out, shape, varies = logs[0, 0].copy(), np.zeros(logs.shape[2]), np.ptp(logs, axis=(0, 1)) > 1e-9
    left_out[varies], shape[varies] = _arviz_loo(logs[..., varies])
    limit = min(0.7, 1 - 1 / log10(logs[..., 0].size))
    influence = 2 * _log_mean_exp(-logs)[1].sum(axis=2)
    return _score(-2 * left_out, influence, _log_mean_exp(logs)[0] - left_out, shape > limit)


def _arviz_loo(logs: Floats) -> tuple[Any, Any]:
    """Each trial's log predictive density and Pareto shape."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its warning about large shapes becomes `Score.doubtful`
        import arviz

        groups = {"posterior": {"total": logs.sum(axis=2)}, "log_likelihood": {"trials": logs}}
        is_old = arviz.__version__.startswith("0.")
        data = arviz.from_dict(**groups) if is_old else arviz.from_dict(groups)
        found = arviz.loo(data, pointwise=True, **({"scale": "log"} if is_old else {}))
    return (found.loo_i if is_old else found.elpd_i).values, found.pareto_k.values


def _log_mean_exp(logs: Floats) -> tuple[Floats, Floats]:
    """For each trial, over the draws; and each draw's term relative to that mean."""
    largest = logs.max(axis=(0, 1))
    terms = np.exp(logs - largest)
    mean = terms.mean(axis=(0, 1))
    terms /= mean
    return largest + np.log(mean), terms


def _score(pointwise: Floats, influence: Floats, parameters: Floats, doubtful: Any = ()) -> Score:
    """To first order, the value varies as the mean of `influence` over the draws does."""
    count = int(np.count_nonzero(doubtful))
    return Score(float(pointwise.sum()), error_of_mean(influence), float(parameters.sum()), pointwise, count)
