"""The posterior of a switching model, in which each state keeps one label.

Two states of one structure can change places, so every mode has a mirror image. If their priors differ, these
say which image is meant: the heavier. If not, the state that is listed first is the faster one, and each draw
is taken to the image that lies nearest the mode.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from racesim.arrays import Booleans, Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.inference.optimising import Peak, find_mode, find_peaks, point_near
from racesim.models.switching.likelihood import SwitchingLikelihood

Pair = tuple[int, int]
# Mixtures have many modes, such as those in which a state is empty.
_SEARCHES_A_STATE = 2
_DRAWS_AVERAGED = 200
_DOUBTFUL = 0.05


def posterior_of(likelihood: Any, priors: Mapping[str, Any], uses_prior: bool = True) -> Posterior:
    kind = SwitchingPosterior if isinstance(likelihood, SwitchingLikelihood) else Posterior
    return kind(likelihood, priors, uses_prior)


class SwitchingPosterior(Posterior):
    likelihood: SwitchingLikelihood
    # The centre that settles the labels, and the matrix that whitens the posterior around it.
    _anchor: tuple[Floats, Any] | None = None

    def starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Points near the modes that have the chosen labels."""
        searches = max(count, _SEARCHES_A_STATE * len(self.likelihood.model.states))
        starts = super().starts(searches, rng)
        peaks = self._peaks(np.vstack([starts, *self._from_partitions(starts[0])]))
        told_apart = [pair for pair in self.likelihood.swappable if pair not in self.exchangeable]
        while True:
            before = peaks[0].log_mass
            images = [self._swapped(peaks[0].point, pair) for pair in told_apart]
            images += [self.point(self._by_rule(self.values(peak.point))) for peak in peaks]
            peaks = self._peaks(np.array([own for own in images if np.isfinite(self.density(own)[0])]))
            if peaks[0].log_mass < before + 1:
                break
        best, *others = peaks
        self._anchor = best.point, np.linalg.inv(best.root)

        names, kept, self.notes = self.likelihood.model.names, [best], []
        for i, j in self.exchangeable:
            self.notes.append(
                f"Nothing tells {names[i]} from {names[j]}, so {names[i]} is the faster of the two."
            )
        for peak in others:
            if self._has_same_labels(peak, best):
                kept.append(peak)
            elif not self.exchangeable and (odds := math.exp(peak.log_mass - best.log_mass)) > _DOUBTFUL:
                self.notes.append(
                    f"The states might be labelled the other way round, with odds of {odds:.2f}."
                )
        return np.array([point_near(self.density, kept[at % len(kept)], 1, rng) for at in range(count)])

    def labelled(self, points: Floats) -> Floats:
        if self._anchor is None or not self.exchangeable:
            return points
        points, has_changed = points.copy(), True
        while has_changed:
            has_changed = False
            for pair in self.exchangeable:
                images = self._swapped(points, pair)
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
        return math.prod(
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
        values = self.values(super().starts(1, np.random.default_rng(0))[0])
        found = []
        for pair in self.likelihood.swappable:
            mirrored = [self.priors[at] for at in self.likelihood.counterparts(pair)]
            is_symmetric = math.isclose(
                self.likelihood(values)[0],
                self.likelihood(self.likelihood.swapped(values, pair))[0],
                rel_tol=1e-9,
            )
            if is_symmetric and (mirrored == self.priors or not self.uses_prior):
                found.append(pair)
        return found

    def _from_partitions(self, start: Floats) -> Iterator[Floats]:
        """Modes with the trials shared out among the states by their RTs, so that no state starts empty."""
        rt, count = self.likelihood.trials.rt, len(self.likelihood.model.states)
        groups = np.argsort(np.argsort(rt)) * count // len(rt)
        for states in (groups, count - 1 - groups):
            with self.likelihood.favouring(states):
                point = find_mode(self.density, start, tolerance=1e-2).point
            yield point

    def _peaks(self, starts: Floats) -> list[Peak]:
        return find_peaks(self.density, starts, by_mass=self.uses_prior)[0]

    def _by_rule(self, values: Floats) -> Floats:
        """The pairs come in the order of a selection sort."""
        for i, j in self.exchangeable:
            paces = self._paces(self.likelihood.state_probabilities(values))
            if paces[j] < paces[i]:
                values = self.likelihood.swapped(values, (i, j))
        return values

    def _paces(self, probabilities: Floats) -> Floats:
        """Each state's mean log RT, with the trials weighted by their probabilities of that state."""
        rt = self.likelihood.trials.rt
        weights = probabilities[self.likelihood.used][~np.isnan(rt)] + 1e-300
        return np.log(rt[~np.isnan(rt)]) @ weights / weights.sum(axis=0)

    def _has_same_labels(self, peak: Peak, other: Peak) -> bool:
        first, second = (self.likelihood.state_probabilities(self.values(own.point)) for own in (peak, other))
        rows, columns = linear_sum_assignment(first.T @ second, maximize=True)
        return bool((rows == columns).all())

    def _swapped(self, points: Floats, pair: Pair) -> Floats:
        return self.point(self.likelihood.swapped(self.values(points), pair))

    def _distance(self, points: Floats) -> Floats:
        assert self._anchor is not None
        centre, whitening = self._anchor
        return np.linalg.norm((points - centre) @ whitening.T, axis=-1)
