"""Any continuous distribution of SciPy's as a runner."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from racesim.arrays import Floats
from racesim.errors import InputError, unknown_name
from racesim.parameters import POSITIVE, REAL, Value, fixed, model, parameter
from racesim.parameters.domains import SECONDS, SHIFT
from racesim.parameters.table import is_uniform
from racesim.runners.base import Runner

_SHAPES = ("shape", "shape2", "shape3")


@model
class SciPyRunner(Runner):
    """A finishing time in seconds from a distribution in `scipy.stats`.

    distribution: its name, or the unfrozen object.
    shape, shape2, shape3: its shape parameters, in SciPy's order.
    loc, scale: as in SciPy. Left out, they are 0 and 1.

        SciPyRunner("gamma", shape=4, scale=0.08, loc=0.25)
    """

    distribution: Any = attrs.field(kw_only=False, repr=lambda given: repr(getattr(given, "name", given)))
    shape: Value | None = parameter(REAL, default=None, typical=(-10, 20), label="shape")
    shape2: Value | None = parameter(REAL, default=None, typical=(-10, 20), label="second shape")
    shape3: Value | None = parameter(REAL, default=None, typical=(-10, 20), label="third shape")
    loc: Value = parameter(
        REAL, default=fixed(0.0), typical=(-0.2, 0.8), unit=SECONDS, role=SHIFT, label="location"
    )
    scale: Value = parameter(POSITIVE, default=fixed(1.0), typical=(0.01, 2.0), unit=SECONDS, label="scale")

    def __attrs_post_init__(self) -> None:
        from scipy import stats

        family = self._family
        if not isinstance(family, stats.rv_continuous):
            if hasattr(family, "dist"):
                raise InputError("SciPyRunner takes an unfrozen distribution, and its parameters by keyword.")
            known = [name for name in dir(stats) if isinstance(getattr(stats, name), stats.rv_continuous)]
            raise unknown_name("continuous distribution", self.distribution, known, "scipy.stats")
        if [name for name in _SHAPES if getattr(self, name) is not None] != list(_SHAPES[: family.numargs]):
            needed = ", ".join(_SHAPES[: family.numargs]) or "no shape"
            raise InputError(
                f"SciPy's {family.name} takes {needed} ({family.shapes or 'only loc and scale'})."
            )
        if is_uniform(self) and np.isnan(self.support()[0]):
            raise InputError(f"{self} has a shape that SciPy's {family.name} does not allow.")

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self._call("rvs", size=size, random_state=rng)

    def logpdf(self, t: ArrayLike) -> Floats:
        return self._call("logpdf", t)

    def logsf(self, t: ArrayLike) -> Floats:
        # SciPy's default logsf solves for the median once an element, which is thousands of times slower.
        with np.errstate(divide="ignore"):
            return np.log(self._call("sf", t))

    def support(self) -> tuple[Any, Any]:
        return self._call("support")

    def quantile(self, p: ArrayLike) -> Floats:
        return self._call("ppf", p)

    def moments(self) -> tuple[Any, Any]:
        return self._call("mean"), self._call("std")

    @cached_property
    def _family(self) -> Any:
        from scipy import stats

        given = self.distribution
        return getattr(stats, given, None) if isinstance(given, str) else given

    def _call(self, method: str, *first: Any, **options: Any) -> Any:
        *shapes, loc, scale = self.numbers(*_SHAPES[: self._family.numargs], "loc", "scale")
        return getattr(self._family, method)(*first, *shapes, loc=loc, scale=scale, **options)
