"""The states' targets with their 95% intervals.

A target's variance has two parts (Rubin, 1987): what it would be if the states were known, and how much
the target varies among the paths of states that the data allow. To first order a target is a sum of each
trial's influence, and the second part is then the response of that sum to a small reward for it in the log
density, with the parameters fitted anew (Meng and Rubin, 1991). That takes one step of EM from several
nudged starts, so it works for every emission.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from racesim.arrays import Floats, Integers
from racesim.contracts import Estimate
from racesim.estimators.hmm.em import Solution
from racesim.estimators.hmm.emissions.emission import Emission, SmoothEmission
from racesim.estimators.hmm.markov_model import CONTINUE, MarkovModel
from racesim.estimators.hmm.series import ResponseSeries
from racesim.inference.priors import Z_95
from racesim.numerics import WIDTH
from racesim.numerics.forward_backward import Smoother, whole_vectors

NUDGE = 1e-6
MOST_PARAMETERS = 1500
_NUMBERS_AT_ONCE = 2**21
_TINY = 1e-12

Limits = tuple[Floats, Floats]


class StateTarget(NamedTuple):
    """One target of every state. `influence` has what each trial adds to it, if the trial is in that state.

    `variance` holds if the states are known, and `limits` turns a variance into an interval.
    """

    value: Floats
    influence: Floats
    variance: Floats
    limits: Callable[[Floats], Limits]


def state_targets(
    observations: ResponseSeries, posterior: Floats, transitions: Floats, dependence: float = 1.0
) -> dict[str, StateTarget]:
    """Each state's share of the trials, and its responses, each trial weighted by its probability.

    With drift, it takes `dependence` trials to say as much about a mean as one independent trial does.
    """
    name, mean = observations.name, _mean(observations.values[:, None], posterior)
    targets = {
        "share": _share(posterior, transitions),
        f"{name}.mean": mean._replace(variance=dependence * mean.variance),
        f"{name}.sd": _sd(observations.values[:, None] - mean.value, posterior),
    }
    for category in observations.categories:
        if set(category.levels) <= {0, 1}:
            columns = {category.name: np.array(category.levels, dtype=float)[category.codes]}
        else:
            columns = {
                f"{category.name}.{own}": category.codes == code for code, own in enumerate(category.levels)
            }
        for label, column in columns.items():
            share = _mean(np.where(category.codes >= 0, column, np.nan)[:, None], posterior)
            trials = posterior[category.codes >= 0].sum(axis=0)
            targets[label] = share._replace(limits=partial(wilson, share.value, trials))
    return targets


def _mean(values: Floats, posterior: Floats) -> StateTarget:
    missing = np.isnan(values)
    weights, values = np.where(missing, 0, posterior), np.where(missing, 0, values)
    trials = weights.sum(axis=0)
    mean = (weights * values).sum(axis=0) / trials
    influence = np.where(missing, 0, values - mean) / trials
    squares = weights * influence * influence
    variance = squares.sum(axis=0)
    # Satterthwaite's degrees of freedom, which are few where a handful of trials make up the variance.
    fourth = (squares * influence * influence).sum(axis=0) + 1e-300
    freedom = np.clip(2 * variance * variance / fourth, 2, None)

    def limits(total: Floats) -> Limits:
        reach = stdtrit(freedom, 0.975) * np.sqrt(total)
        return mean - reach, mean + reach

    return StateTarget(mean, influence, variance, limits)


def _sd(deviations: Floats, posterior: Floats) -> StateTarget:
    square = _mean(deviations * deviations, posterior)
    sd = np.sqrt(square.value)

    def limits(total: Floats) -> Limits:
        """Symmetric in the logarithm."""
        factor = np.exp(
            np.minimum((square.limits(total)[1] - square.value) / (2 * square.value + 1e-300), 30)
        )
        return sd / factor, sd * factor

    return square._replace(value=sd, limits=limits)


def _share(posterior: Floats, transitions: Floats) -> StateTarget:
    """It stands for the long-run share, about which a session's varies more the longer states last."""
    trials, shares = len(posterior), posterior.mean(axis=0)
    fading = 1 - 2 / (trials + 1)  # A session has fewer pairs of trials at long lags.
    returns = np.linalg.inv(np.eye(len(shares)) - fading * (transitions - shares)).diagonal()
    variance = np.maximum(shares * (2 * returns - 1 - shares), 0) / trials
    influence = np.full(posterior.shape, 1 / trials)
    return StateTarget(shares, influence, variance, partial(wilson, shares, np.array(trials)))


def wilson(share: Floats, trials: Floats, variance: Floats) -> Limits:
    """Wilson's interval, for as many trials as give this variance. At 0 or 1 that is `trials`."""
    share = np.clip(share, 0, 1)
    weight = Z_95**2 * (variance + 1e-6 / (trials + _TINY)) / (share * (1 - share) + 1e-6)
    reach = np.sqrt(weight * share * (1 - share) + weight * weight / 4)
    lower, upper = ((share + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    return np.maximum(lower, 0), np.minimum(upper, 1)


def emission_targets(solution: Solution) -> dict[str, StateTarget]:
    """What the continuous response's emission describes, where each state has parameters of its own."""
    emission, values, span = solution.model.parts[0]
    parameters, symbols = solution.parameters[span], solution.model.layout.symbols
    nudges = NUDGE * np.eye(len(parameters))[..., None]
    scores = np.zeros((symbols.max() + 1, parameters.shape[1], len(parameters)))
    scores[: len(values)] = _scores(emission, values, parameters)
    scores = scores[symbols]
    information = np.einsum("ts,tsp,tsq->spq", solution.posterior, scores, scores)
    if isinstance(emission, SmoothEmission):
        information += np.diag(emission.prior_precision.ravel())
    covariance = np.linalg.pinv(information, hermitian=True)

    def limits(name: str, direction: Floats, total: Floats) -> Limits:
        """Found among the parameters, so that they stay within the target's domain."""
        step = Z_95 * np.sqrt(total) * direction
        return emission.describe(parameters - step)[name], emission.describe(parameters + step)[name]

    targets = {}
    for name, value in emission.describe(parameters).items():
        gradient = np.array([emission.describe(parameters + nudge)[name] - value for nudge in nudges]) / NUDGE
        along = np.einsum("spq,qs->ps", covariance, gradient)
        variance = (gradient * along).sum(axis=0)
        influence = np.einsum("tsp,ps->ts", scores, along)
        targets[name] = StateTarget(
            value, influence, variance, partial(limits, name, along / (variance + 1e-300))
        )
    return targets


def _scores(emission: Emission, values: NDArray, parameters: Floats) -> Floats:
    """The log density's derivatives, as values by states by parameters."""
    count = len(parameters)
    nudged = parameters[..., None] + NUDGE * np.eye(count, whole_vectors(count + 1))[:, None]
    logs = np.zeros((len(values), *nudged.shape[1:]))
    emission.add_log_density(values, nudged, logs)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((logs[..., :count] - logs[..., -1:]) / NUDGE, posinf=0, neginf=0)


class Rewards:
    """The influences of some targets, on symbols and on moves, as small rewards in a `Smoother`'s lanes.

    The targets are numbered: each of `influences` for each state, and then each transition.
    """

    def __init__(self, influences: Sequence[Floats], symbols: Integers, transitions: Floats) -> None:
        repeats, self.states = np.bincount(symbols), len(transitions)
        self._of_symbols = np.array(
            [[np.bincount(symbols, own) / repeats for own in each.T] for each in influences]
        )
        self._of_moves = np.eye(self.states) - transitions[..., None]
        largest = np.abs(self._of_symbols).max(axis=-1).ravel()
        self.sizes = 100 * NUDGE / np.append(largest + _TINY, np.ones(transitions.size))

    def add(self, amounts: Floats, smoother: Smoother) -> None:
        """`amounts` is targets by lanes."""
        amounts = amounts.reshape(-1, self.states, amounts.shape[-1])
        of_symbols, of_moves = amounts[: -self.states], amounts[-self.states :]
        smoother.log_density += (self._of_symbols.transpose(1, 2, 0) @ of_symbols.swapaxes(0, 1)).swapaxes(
            0, 1
        )
        smoother.transitions[CONTINUE:] *= np.exp(self._of_moves.swapaxes(1, 2) @ of_moves)

    def sums(self, smoother: Smoother) -> Floats:
        """The expected sums of the influences after a run, as targets by lanes."""
        of_symbols = (self._of_symbols.swapaxes(0, 1) @ smoother.weights.swapaxes(0, 1)).swapaxes(0, 1)
        of_moves = self._of_moves @ smoother.counts[CONTINUE:].sum(axis=0)
        return np.concatenate([of_symbols, of_moves]).reshape(len(self.sizes), -1)


def path_variances(solution: Solution, influences: Sequence[Floats]) -> Floats:
    """How much each sum of influences varies among the paths, with a column for each state.

    The last rows are of the transitions out of each state, in trials. All are NaN if the model is huge.
    """
    model, parameters = solution.model, solution.parameters
    rewards = Rewards(influences, model.layout.symbols, solution.transitions[CONTINUE])
    count, targets = parameters.size, len(rewards.sizes)
    if model.states == 1 or count > MOST_PARAMETERS:
        return np.full((targets // model.states, model.states), 0.0 if model.states == 1 else np.nan)
    # A lane for each parameter, one for each target, and then at least one with no change.
    sizes = np.append(np.full(count, NUDGE), rewards.sizes)
    changes = sizes[:, None] * np.eye(len(sizes), whole_vectors(len(sizes) + 1))
    at_once = max(_NUMBERS_AT_ONCE // (len(model.smoother.repeats) * model.states * WIDTH), 1) * WIDTH
    found = []
    for first in range(0, changes.shape[1], at_once):
        nudges, amounts = np.split(changes[:, first : first + at_once], [count])
        starts = parameters[..., None] + nudges.reshape(*parameters.shape, -1)
        nudged = MarkovModel(
            model.layout, [starts[span] for span in model.spans], model.pseudo_counts, model.power
        )
        nudged.score(starts)
        rewards.add(amounts, nudged.smoother)
        nudged.smoother.run()
        found.append(np.vstack([nudged.update(starts).reshape(count, -1), rewards.sums(nudged.smoother)]))
    outcomes = np.hstack(found)
    slopes = (outcomes[:, : len(sizes)] - outcomes[:, -1:]) / sizes
    # Directions in which EM stands still, such as those that change no density, are left out.
    refitted = np.linalg.lstsq(np.eye(count) - slopes[:count, :count], slopes[:count, count:], rcond=1e-6)[0]
    held = slopes[count:, count:].diagonal()
    through_parameters = np.einsum("tp,pt->t", slopes[count:, :count], refitted)
    # It is negative only where the fit is no peak. Its size then still shows how flat the likelihood is.
    return np.abs(held + np.abs(through_parameters)).reshape(-1, model.states)


def state_estimates(
    targets: dict[str, StateTarget], variances: Floats, order: Integers
) -> dict[str, Estimate]:
    """Such as `rt.mean[state=1]`. `variances` are among paths, and `order` begins with the fastest."""
    estimates = {}
    for (name, target), variance in zip(targets.items(), variances, strict=False):
        lower, upper = target.limits(target.variance + variance)
        for state, own in enumerate(order, start=1):
            estimates[f"{name}[state={state}]"] = within(target.value[own], lower[own], upper[own])
    return estimates


def chain_estimates(transitions: Floats, limits: Limits, order: Integers) -> dict[str, Estimate]:
    """Such as `stay[state=1]` and `transition[from=1,to=2]`."""
    stays, switches = {}, {}
    for i, j in np.ndindex(transitions.shape):
        at = int(order[i]), int(order[j])
        estimate = within(transitions[at], limits[0][at], limits[1][at])
        if i == j:
            stays[f"stay[state={i + 1}]"] = estimate
        else:
            switches[f"transition[from={i + 1},to={j + 1}]"] = estimate
    return stays | switches


def within(value: float, lower: float, upper: float) -> Estimate:
    """With limits that rounding has not moved past the value."""
    return Estimate(float(value), float(min(lower, value)), float(max(upper, value)))
