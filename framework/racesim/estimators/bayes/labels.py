"""The posterior of a switching model, in which each state keeps one label.

Two states of one structure can change places, so every mode has a mirror image. If their priors differ, these
say which image is meant: the heavier. If not, the state that is listed first is the faster one, or where
they are as fast the less accurate, and each draw is taken to the image that lies nearest the mode.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment

from racesim.arrays import Booleans, Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.inference.optimising import Peak, find_mode, find_peaks, point_near
from racesim.models.switching.likelihood import Order, SwitchingLikelihood
from racesim.parameters.values import closest_cover

Pair = tuple[int, int]
# Mixtures have many modes, such as those in which a state is empty.
_SEARCHES_A_STATE = 2
_DRAWS_AVERAGED = 200
_DOUBTFUL = 0.05
# Two states are clearly apart in speed at this many standard errors.
_CLEAR = 4.0
_MOST_PERMUTED = 6
_NEIGHBOURS = 5
_MUCH_LOST = 0.15
_STEP = 1e-5


def posterior_of(likelihood: Any, priors: Mapping[str, Any], uses_prior: bool = True) -> Posterior:
    kind = SwitchingPosterior if isinstance(likelihood, SwitchingLikelihood) else Posterior
    return kind(likelihood, priors, uses_prior)


class SwitchingPosterior(Posterior):
    likelihood: SwitchingLikelihood
    # The centre that settles the labels, and the matrix that whitens the posterior around it.
    _anchor: tuple[Floats, Any] | None = None

    def __init__(self, likelihood: Any, priors: Mapping[str, Any], uses_prior: bool = True) -> None:
        super().__init__(likelihood, priors, uses_prior)
        self._has_given_prior = np.array([closest_cover(priors, name) is not None for name in self.names])

    def starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Points near the modes that have the chosen labels."""
        searches = max(count, _SEARCHES_A_STATE * len(self.likelihood.model.states))
        starts = super().starts(searches, rng)
        peaks = self._peaks(np.vstack([starts, *self._from_partitions(starts[0])]))
        told_apart = [pair for pair in self.likelihood.swappable if pair not in self.exchangeable]
        while True:
            before = peaks[0].log_mass
            images = [self._image(peaks[0].point, self.likelihood.order_of(pair)) for pair in told_apart]
            images += [self.point(self._by_rule(self.values(peak.point))) for peak in peaks]
            peaks = self._peaks(np.array([own for own in images if np.isfinite(self.density(own)[0])]))
            if peaks[0].log_mass < before + 1:
                break
        best, *others = peaks
        self._anchor = best.point, np.linalg.inv(best.root)

        kept, self.notes = [best], self._rule_notes(self.values(best.point))
        self.notes += self._cut_off_notes(self.values(best.point))
        for peak in others:
            if self._has_same_labels(peak, best):
                kept.append(peak)
            elif self.images == 1 and (odds := math.exp(peak.log_mass - best.log_mass)) > _DOUBTFUL:
                self.notes.append(
                    f"The states might be labelled the other way round, with odds of {odds:.2f}."
                )
        return np.array([point_near(self.density, kept[at % len(kept)], 1, rng) for at in range(count)])

    def labelled(self, points: Floats) -> Floats:
        if self._anchor is None or self.images == 1:
            return points
        points, has_changed = points.copy(), True
        while has_changed:
            has_changed = False
            for order in (*map(self.likelihood.order_of, self.exchangeable), *self._rotations):
                images = self._image(points, order)
                is_nearer = self._distance(images) < self._distance(points) - 1e-6
                points[is_nearer] = images[is_nearer]
                has_changed |= bool(is_nearer.any())
        return points

    def anchor_at(self, points: Floats) -> None:
        """Settle the labels by those of some draws."""
        flat = points.reshape(-1, points.shape[-1])
        variances, axes = np.linalg.eigh(np.cov(flat, rowvar=False))
        self._anchor = flat.mean(axis=0), (axes / np.sqrt(np.maximum(variances, 1e-12))).T

    def is_labelled(self, points: Floats) -> Booleans:
        return (self.labelled(points) == points).all(axis=-1)

    @property
    def images(self) -> int:
        """How many labellings are exactly as probable as any one."""
        return (1 + len(self._rotations)) * math.prod(
            1 + sum(j == state for _, j in self.exchangeable)
            for state in range(len(self.likelihood.model.states))
        )

    def state_fields(self, values: Floats) -> dict[str, Any]:
        chosen = values[:: max(1, len(values) // _DRAWS_AVERAGED)]
        probabilities = self.likelihood.state_probabilities(chosen)
        order = np.argsort(self._paces(probabilities), kind="stable")
        return {
            "states": probabilities[:, order].argmax(axis=1) + 1,
            "state_probabilities": probabilities[:, order],
            "state_names": tuple(self.likelihood.model.names[state] for state in order),
        }

    def relabelled_truth(self, values: Floats) -> Floats:
        return self._by_rule(values)

    @cached_property
    def exchangeable(self) -> list[Pair]:
        """The pairs of states that neither the likelihood nor their priors can tell apart."""
        return [
            pair for pair in self.likelihood.swappable if self._is_symmetry(self.likelihood.order_of(pair))
        ]

    @cached_property
    def _rotations(self) -> list[Order]:
        """The other orders that are as probable, such as the turns of a chain that only runs in a circle."""
        count, swappable = len(self.likelihood.model.states), self.likelihood.swappable
        orders = list(permutations(range(count)))[1:] if count <= _MOST_PERMUTED else []
        return [
            order
            for order in orders
            if all(order[i] < order[j] for i, j in self.exchangeable)
            and all(k == old or (min(k, old), max(k, old)) in swappable for k, old in enumerate(order))
            and self._is_symmetry(order)
        ]

    @cached_property
    def _any_point(self) -> Floats:
        return super().starts(1, np.random.default_rng(0))[0]

    def _is_symmetry(self, order: Order) -> bool:
        likelihood, point = self.likelihood, self._any_point
        values, counterparts = self.values(point), likelihood.counterparts(order)
        image = likelihood.reordered(values, order)
        if not math.isclose(likelihood(values)[0], likelihood(image)[0], rel_tol=1e-9):
            return False
        if not self.uses_prior:
            return True
        if [self.priors[at] for at in counterparts] != self.priors:
            return False
        # Shares and slopes turn into functions of each other. Their default priors favour no state.
        if not (self._has_given_prior & ~np.isclose(image, values[counterparts], rtol=1e-9)).any():
            return True
        images = self._image(point + _STEP * np.vstack([0 * point, np.eye(len(point))]), order)
        stretch = np.linalg.slogdet((images[1:] - images[0]) / _STEP)[1]
        return bool(abs(self.log_prior(images[0]) + stretch - self.log_prior(point)) < 1e-3)

    def _from_partitions(self, start: Floats) -> Iterator[Floats]:
        """Modes with no state empty: trials are shared out by RT, and by how well those nearby went."""
        rt, count = self.likelihood.trials.rt, len(self.likelihood.model.states)
        accuracy = gaussian_filter1d(self._correct, _NEIGHBOURS)
        for measure in (rt, accuracy) if np.ptp(self._correct) else (rt,):
            groups = np.argsort(np.argsort(measure)) * count // len(rt)
            for states in (groups, count - 1 - groups):
                with self.likelihood.favouring(states):
                    point = find_mode(self.density, start, tolerance=1e-2).point
                yield point

    @cached_property
    def _correct(self) -> Floats:
        """Omissions and failed stops count as errors."""
        likelihood, trials = self.likelihood, self.likelihood.trials
        is_right = trials.winners == 1 << np.maximum(likelihood.right, 0)
        return np.where(likelihood.stops, np.isnan(trials.rt), is_right).astype(float)

    def _peaks(self, starts: Floats) -> list[Peak]:
        return find_peaks(self.density, starts, by_mass=self.uses_prior)[0]

    def _by_rule(self, values: Floats) -> Floats:
        """Of the rotations, the one whose states come soonest, beginning with the first that is listed."""
        images = [values, *(self.likelihood.reordered(values, order) for order in self._rotations)]
        return min(
            map(self._in_order, images), key=lambda own: (self._leads(own)[0] > 0).sum(axis=1).tolist()
        )

    def _in_order(self, values: Floats) -> Floats:
        """The pairs come in the order of a selection sort."""
        for pair in self.exchangeable:
            if self._leads(values)[0][pair] > 0:
                values = self.likelihood.swapped(values, pair)
        return values

    def _leads(self, values: Floats) -> tuple[Floats, Booleans]:
        """By how much each state should come after each other, and where accuracy says so and not speed."""
        likelihood, trials = self.likelihood, self.likelihood.trials
        weights = likelihood.state_probabilities(values)[likelihood.used] + 1e-300
        responded = ~np.isnan(trials.rt)
        slower = _contrasts(np.log(trials.rt[responded]), weights[responded])
        better = _contrasts(self._correct, weights)
        by_accuracy = np.abs(slower) < np.minimum(_CLEAR, np.abs(better))
        return np.where(by_accuracy, better, slower), by_accuracy

    def _rule_notes(self, values: Floats) -> list[str]:
        names, by_accuracy = self.likelihood.model.names, self._leads(values)[1]
        notes = [
            f"Nothing tells {names[i]} from {names[j]}, so {names[i]} is the "
            f"{'less accurate' if by_accuracy[i, j] else 'faster'} of the two."
            for i, j in self.exchangeable
        ]
        if self._rotations:
            moved = [name for at, name in enumerate(names) if any(own[at] != at for own in self._rotations)]
            notes.append(
                f"The chain is the same with {', '.join(moved)} in another order, so {moved[0]} is the "
                "fastest that it can be, or among equals the least accurate."
            )
        return notes

    def _cut_off_notes(self, values: Floats) -> list[str]:
        """The chain takes such trials as missing at random, which they are not if one state has most."""
        probabilities = self.likelihood.state_probabilities(values)
        lost = probabilities[~self.likelihood.used].sum(axis=0) / (probabilities.sum(axis=0) + 1e-300)
        return [
            f"The cut-offs take some {share:.0%} of the trials of {name}, or more, which biases the chain's "
            "parameters. Widen them."
            for name, share in zip(self.likelihood.model.names, lost, strict=True)
            if share > _MUCH_LOST and self.likelihood.model.chain_declared
        ]

    def _paces(self, probabilities: Floats) -> Floats:
        """Each state's mean log RT, with the trials weighted by their probabilities of that state."""
        rt = self.likelihood.trials.rt
        weights = probabilities[self.likelihood.used][~np.isnan(rt)] + 1e-300
        return np.log(rt[~np.isnan(rt)]) @ weights / weights.sum(axis=0)

    def _has_same_labels(self, peak: Peak, other: Peak) -> bool:
        first, second = (self.likelihood.state_probabilities(self.values(own.point)) for own in (peak, other))
        rows, columns = linear_sum_assignment(first.T @ second, maximize=True)
        return bool((rows == columns).all())

    def _image(self, points: Floats, order: Order) -> Floats:
        return self.point(self.likelihood.reordered(self.values(points), order))

    def _distance(self, points: Floats) -> Floats:
        assert self._anchor is not None
        centre, whitening = self._anchor
        return np.linalg.norm((points - centre) @ whitening.T, axis=-1)


def _contrasts(measure: Floats, weights: Floats) -> Floats:
    """Each state's weighted mean less each other's, in standard errors."""
    counts = weights.sum(axis=0)
    means = measure @ weights / counts
    errors = np.sqrt(1 / counts[:, None] + 1 / counts) * max(measure.std(), 1e-6)
    return (means[:, None] - means) / errors
