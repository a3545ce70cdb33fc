"""Do the samplers agree? It exits with 1 unless they do.

    python validation/hierarchical_samplers.py gaussian     each against a correlated normal distribution
    python validation/hierarchical_samplers.py person       DE-MCMC against HMC, one person's 960 trials
    python validation/hierarchical_samplers.py numpyro      HMC against NumPyro, 8 people x 240 trials
    python validation/hierarchical_samplers.py demcmc       DE-MCMC against HMC, the same sample

The model is the paper's, with 22 parameters; for `demcmc`, `rs.rdex`'s with 9.
Rates are compared on the probit scale.
"""

import sys
from pathlib import Path

import attrs
import numpy as np

import racesim as rs
from racesim.inference.density import LogDensity
from racesim.inference.diagnostics import diagnose
from racesim.inference.driver import StoppingRule
from racesim.inference.hmc import HMC
from racesim.study import load_study

sys.path.append(str(Path(__file__).parent / "benchmarks"))

RECOVERY = load_study("rdex_recovery")
DESIGN = attrs.evolve(RECOVERY.design, trials=240, blocks=4, deadline=None)
HIERARCHY = rs.HierarchicalBayes(RECOVERY.generator.model, likelihood="paper", ess=3000, threads=1)
PRIORS = HIERARCHY.priors_in(DESIGN)


def agree(label, ours, theirs):
    """Both are chains by draws, and then by quantities."""
    both = [np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0) for draws in (ours, theirs)]
    (mean, sd), (other_mean, other_sd) = ((own.mean(axis=(1, 2)), own.std(axis=(1, 2))) for own in both)
    gaps, ratios = np.abs(other_mean - mean) / sd, np.abs(other_sd / sd - 1)
    sizes = np.array([diagnose(own).bulk for own in both])
    print(
        f"{label}, {len(sd)} quantities: means within {gaps.max():.3f} SD (Monte Carlo error up to "
        f"{np.sqrt((1 / sizes).sum(axis=0)).max():.3f}), SDs within {ratios.max():.1%}; "
        f"least effective sizes {sizes[0].min():.0f} and {sizes[1].min():.0f}"
    )
    # A heavy tail makes an SD far less certain than a mean.
    squares = [(own - own.mean(axis=(1, 2), keepdims=True)) ** 2 for own in both]
    errors = np.hypot(*(_error_of_mean(own) / (2 * own.mean(axis=(1, 2))) for own in squares))
    for at in np.argsort(-ratios)[:3]:
        place = tuple(map(int, np.unravel_index(at, ours.shape[2:])))
        print(f"  SD at {place}: {sd[at]:.4g} against {other_sd[at]:.4g}, Monte Carlo error {errors[at]:.1%}")
    return gaps.max() < 0.15 and ratios.max() < 0.10


def _error_of_mean(draws, batches=20):
    means = [batch.mean(axis=1) for batch in np.array_split(draws.reshape(len(draws), -1), batches, axis=1)]
    return np.std(means, axis=0, ddof=1) / np.sqrt(batches)


def gaussian():
    rng, size = np.random.default_rng(1), 22
    sds = np.geomspace(0.1, 10, size)
    precision = np.linalg.inv(0.9 ** np.abs(np.subtract.outer(*[np.arange(size)] * 2)) * np.outer(sds, sds))
    density = LogDensity.from_python(lambda x: (-0.5 * x @ precision @ x, -precision @ x), size)

    def starts(count, rng):
        return rng.uniform(-5, 5, (count, size))

    rule = StoppingRule(ess=10_000, budget=2_000_000)
    runs = {
        "HMC": HMC().sample(density, starts, rng, rule),
        "DE-MCMC": rs.DEMCMC().sample(density, starts, rng, rule),
    }
    misses = {name: np.abs(run.points.std(axis=(0, 1)) / sds - 1).max() for name, run in runs.items()}
    for name, miss in misses.items():
        print(
            f"{name}: SDs within {miss:.1%}, at an effective size of {runs[name].diagnostics.ess.min():.0f}"
        )
    return max(misses.values()) < 0.03


def person():
    trials = HIERARCHY.model.simulate(RECOVERY.design, np.random.default_rng(1)).trials
    bayes = rs.Bayes(HIERARCHY.model, likelihood="paper", ess=4000)
    fits = [attrs.evolve(bayes, sampler=sampler).fit(trials, 1) for sampler in (None, rs.DEMCMC())]
    print([fit.status for fit in fits])
    draws = [np.stack([p.link(fit.draws[name]) for name, p in PRIORS.items()], axis=-1) for fit in fits]
    return agree("DE-MCMC against HMC", *draws)


def eight_people():
    return attrs.evolve(RECOVERY.generator, people=8).simulate(DESIGN, np.random.default_rng(1)).trials


def numpyro():
    from numpyro_hierarchy import Hierarchy, linked_draws

    fit = HIERARCHY.fit(trials := eight_people(), 1)
    ours = linked_draws(fit, PRIORS)
    theirs, _, _, diverged = Hierarchy(trials, PRIORS).sample(np.concatenate(ours), 24_000, 0.9)
    print(f"racesim: {fit.population.status}; NumPyro: {diverged:.2%} diverged")
    return agree("NumPyro against HMC", ours, theirs[None])


def demcmc():
    from numpyro_hierarchy import linked_draws

    hmc, trials = (
        rs.rdex(
            hierarchical=True, wandering=False, likelihood="paper", ess=15_000, budget=5_000_000, threads=1
        ),
        eight_people(),
    )
    fits = [own.fit(trials, 1) for own in (hmc, attrs.evolve(hmc, sampler=rs.DEMCMC(), ess=10_000, rhat=1.1))]
    print([fit.population.status for fit in fits])
    return agree("DE-MCMC against HMC", *(linked_draws(fit, hmc.priors_in(DESIGN)) for fit in fits))


if __name__ == "__main__":
    sys.exit(not {check.__name__: check for check in (gaussian, person, numpyro, demcmc)}[sys.argv[1]]())
