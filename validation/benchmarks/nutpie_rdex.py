"""The peer: nutpie on racesim's own compiled posterior, with the same coordinates."""

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from racesim.inference.diagnostics import diagnose


def with_nutpie(posterior, rng):
    """The gradients that it takes with its low-rank metric, and the worst effective size."""
    calls, size = [0], posterior.density.size

    def density(point):
        calls[0] += 1
        return posterior.density(point)

    def start(seed):
        return posterior.starts(1, np.random.default_rng(seed))[0]

    model = from_pyfunc(
        size,
        lambda: density,
        lambda *_: lambda x: {"x": np.array(x)},
        [np.dtype(float)],
        [(size,)],
        ["x"],
        make_initial_point_fn=start,
    )
    options = {"chains": 4, "cores": 1, "tune": 300, "draws": 400, "progress_bar": False}
    trace = nutpie.sample(
        model,
        low_rank_modified_mass_matrix=True,
        seed=int(rng.integers(2**31)),
        **options,
    )
    return calls[0], diagnose(
        np.moveaxis(posterior.values(np.asarray(trace.posterior["x"])), -1, 0)
    ).ess.min()
