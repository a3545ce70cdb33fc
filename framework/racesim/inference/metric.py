"""The linear map under which a density looks most like a standard normal one."""

from collections.abc import Sequence

import attrs
import numpy as np

from racesim.inference.density import Floats


@attrs.frozen(eq=False)
class Metric:
    """A block-diagonal matrix R, such that R R' is near the density's covariance."""

    blocks: Sequence[Floats]

    @property
    def edges(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.blocks)], dtype=np.intp)

    def spread(self, normal: Floats) -> Floats:
        """R times each row."""
        parts = np.split(normal, self.edges[1:-1], axis=-1)
        return np.concatenate(
            [part @ block.T for part, block in zip(parts, self.blocks, strict=True)], axis=-1
        )

    def refitted(self, points: Floats, gradients: Floats, weight: float = 10.0) -> "Metric":
        """The metric that minimises the Fisher divergence to a standard normal, as nutpie does.

        For a normal density it is exact from a few more draws than dimensions. The present metric counts
        as `weight` draws.
        """
        blocks = []
        for start, block in zip(self.edges, self.blocks, strict=False):
            own = slice(start, start + len(block))
            whitened = np.linalg.solve(block, points[:, own].T), (gradients[:, own] @ block).T
            spread, steepness = (
                np.atleast_2d(np.cov(rows)) * len(points) + weight * np.eye(len(block)) for rows in whitened
            )
            inverse_root = _power(steepness, -0.5)
            root = np.linalg.inv(inverse_root)
            blocks.append(block @ inverse_root @ _power(root @ spread @ root, 0.25))
        return Metric(blocks)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12 * values[-1]) ** exponent @ vectors.T
