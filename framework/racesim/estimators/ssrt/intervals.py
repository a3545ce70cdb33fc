"""Sampling error of an SSRT from pooled delays, and the interval that follows from a variance."""

from math import nan, sqrt

from racesim.contracts import Estimate
from racesim.estimators.ssrt.performance import Performance


def critical_value(stop_trials: int) -> float:
    """Close to Student's 97.5% point, with a degree of freedom for every two stop trials."""
    return 1.96 + 5 / stop_trials


def with_interval(ssrt: float, variance: float, stop_trials: int) -> Estimate:
    """There is none without a variance, as when all go RTs are the same."""
    half = critical_value(stop_trials) * sqrt(variance) if variance > 0 else nan
    return Estimate(ssrt, ssrt - half, ssrt + half)


def stop_trial_variance(person: Performance, sparsity: float) -> float:
    """What the luck of the stop trials adds to the variance of a pooled SSRT.

    That is the variance of p(respond) about the inhibition function, over the square of its slope, which
    holds although a staircase's delays depend on each other. The function is as steep as the distribution of
    go RTs if stopping takes a constant time, and flatter if not. So its slope comes from the regression of
    responding on delay, as far as the staircase was free to move. `run` is one over that slope.
    """
    trials, p_respond = person.stop_trials, person.p_respond
    covariance = p_respond * (person.mean_failed_stop_ssd - person.mean_ssd)
    run = sparsity
    if covariance > 0 and sparsity > 0:
        observed = min(max(person.ssd_variance / covariance, sparsity), 3 * sparsity)
        run += (observed - sparsity) * person.steps / (trials - 1)
    binomial = p_respond * (1 - p_respond)
    explained = min(max(covariance, 0) / run, binomial / 2) if run else 0
    return (binomial - explained) * run**2 / trials
