"""The stop-signal model.

The 22 parameters of Tanis et al., with the paper's likelihood and the same prior on both sides. Sizes are
trials. Each simulated person has the reference participant's values, each times a random factor. Warm-up
counts, and compilation does not. Likelihoods agree to 1e-3, and posterior means to 0.35 SD.

NumPyro has a dense mass matrix, its own transforms, and four chains of 1,000 draws after 1,000 of warm-up;
racesim stops at its default rule. The effective size is the lower of bulk and tail, of the worst parameter.
nutpie gets racesim's own compiled density and coordinates, and is charged only for its gradients, at what
racesim's whole fit spends for each.
"""

from numpyro_rdex import NAMES, PRIORS, TABLE, jax_gradient, numpyro_fits  # isort: skip (it sets JAX's threads)
import numpy as np
from gradients import RECOVERY, SIZES, seconds_a_gradient
from timing import Peer, Timing, once

import racesim as rs
from racesim.inference.diagnostics import diagnose

MODEL = RECOVERY.generator.model
BAYES = rs.Bayes(MODEL, priors=PRIORS, likelihood="paper")


def people(count, trials):
    """Each one's race and trials."""
    rng, design = (
        np.random.default_rng(2027),
        rs.with_changes(RECOVERY.design, {"deadline": None, "trials": trials}),
    )
    for _ in range(count):
        truth = TABLE.truth * np.exp(rng.normal(0, 0.15, len(TABLE)))
        yield truth, rs.with_changes(MODEL, truth.to_dict()).simulate(design, rng).trials


def middle(job, size, pairs, peer, target):
    """The person with the median ratio, given racesim's and the peer's seconds for each."""
    ours, theirs = sorted(pairs, key=lambda pair: pair[1] / pair[0])[(len(pairs) - 1) // 2]
    ratios = [theirs / ours for ours, theirs in pairs]
    note = f"Median of {len(pairs)} people at {size} trials, from {min(ratios):.1f} to {max(ratios):.1f}."
    return Timing(job, size, ours, Peer(peer, theirs, target), note if len(pairs) > 1 else "")


def gradient(count, size, target):
    pairs = []
    for truth, trials in people(count, size):
        likelihood = rs.Bayes(rs.with_changes(MODEL, truth.to_dict()), likelihood="paper").bound_likelihood(
            trials
        )
        theirs, total = jax_gradient(truth, trials)
        assert abs(likelihood(likelihood.own_values())[0] - total) < 1e-3
        pairs.append((seconds_a_gradient(likelihood), theirs))
    return middle("likelihood with gradient", size, pairs, "JAX", target)


def fits(count, size, rng):
    from nutpie_rdex import with_nutpie

    sample, whole, draws, nutpie = [trials for _, trials in people(count, size)], [], [], []
    BAYES.fit(sample[0], rng)
    for trials, (theirs, their_seconds) in zip(sample, numpyro_fits(sample, rng), strict=True):
        took, fit = once(lambda trials=trials: BAYES.fit(trials, rng))
        ours = fit.table().loc[NAMES]
        gap = (np.abs(theirs.mean(axis=(1, 2)) - ours.estimate) / ours.sd).max()
        assert fit.status == "ok" and gap < 0.35, (fit.status, gap)
        gradients, ess = with_nutpie(BAYES.posterior(trials), rng)
        whole.append((took, their_seconds))
        draws.append((400 * took / ours.ess.min(), 400 * their_seconds / diagnose(theirs).ess.min()))
        nutpie.append((draws[-1][0], 400 * gradients / ess * took / fit.gradients))
    yield middle("`Bayes`, a whole fit", size, whole, "NumPyro", 20)
    yield middle("`Bayes`, 400 effective draws", size, draws, "NumPyro", 15)
    yield middle("`Bayes`, 400 effective draws", size, nutpie, "nutpie", 1)


def timings(thorough):
    rng = np.random.default_rng(1)
    for size in SIZES:
        yield gradient(20 if size == 960 else 1, size, 4 if size == 960 else 2)
    for size in SIZES if thorough else [960]:
        yield from fits((20 if thorough else 3) if size == 960 else 1, size, rng)
