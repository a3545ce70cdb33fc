"""A quadratic approximation to each person's log-likelihood, learnt from draws and their gradients."""

import attrs
import numpy as np

from racesim.arrays import Floats, Integers

# In a refit, the approximation so far counts as this many draws.
_WEIGHT = 10.0


@attrs.frozen(eq=False)
class Approximation:
    """`pulls x - x curvatures x / 2`, on the linked scale. All arrays have the people first.

    `centres` are typical values of x.
    """

    curvatures: Floats
    pulls: Floats
    centres: Floats

    def refitted(self, linked: Floats, slopes: Floats, precision: Floats) -> "Approximation":
        """Regress gradients on draws, both people by draws by parameters, for a symmetric curvature.

        `precision` is typical of the population. It sets the units, in which the draws have an SD near 1.
        """
        # A chain can stray to where a person's trials are impossible, which teaches nothing.
        slopes = np.where(np.isfinite(slopes), slopes, self.pulls[:, None] - linked @ self.curvatures)
        roots = np.linalg.cholesky(self.curvatures + precision)
        inverses, centres = np.linalg.inv(roots), linked.mean(axis=1)
        offsets = linked - centres[:, None]
        points = offsets @ roots
        misses = (slopes + offsets @ self.curvatures) @ inverses.mT
        spreads, axes = np.linalg.eigh(points.mT @ points + _WEIGHT * np.eye(len(precision)))
        products = axes.mT @ points.mT @ misses @ axes
        change = axes @ ((products + products.mT) / (spreads[:, None] + spreads[..., None])) @ axes.mT
        values, axes = np.linalg.eigh(inverses @ self.curvatures @ inverses.mT - change)
        halves = roots @ axes * np.sqrt(np.maximum(values, 0))[:, None]
        return self.through(halves @ halves.mT, centres, slopes.mean(axis=1))

    @classmethod
    def through(cls, curvatures: Floats, centres: Floats, slopes: Floats) -> "Approximation":
        """The approximation with these gradients at the centres."""
        return cls(curvatures, slopes + np.einsum("pij,pj->pi", curvatures, centres), centres)

    def orders(self, precision: Floats, bounds: Floats, loadings: Floats) -> Integers:
        """Each person's variables, the nearest to a bound first: only the first is truncated exactly.

        An effect comes before all the cells that it acts on, as it does in the population.
        """
        variances = np.diagonal(np.linalg.inv(self.curvatures + precision), axis1=1, axis2=2)
        room = np.minimum(self.centres - bounds[:, 0], bounds[:, 1] - self.centres) / np.sqrt(variances)
        least = np.where(loadings != 0, room[..., None], np.inf).min(axis=1)
        return np.argsort(np.hstack([room, np.nextafter(least, -np.inf)]), axis=1, kind="stable")
