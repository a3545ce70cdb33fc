"""A fit that comes with posterior draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.contracts import OK, Estimate, Fit
from racesim.inference.diagnostics import Diagnostics
from racesim.inference.driver import Samples, StoppingRule


@attrs.frozen(kw_only=True, eq=False, repr=False)
class BayesFit(Fit):
    """Estimates are posterior means with central 95% intervals; `ess` is the lower of bulk and tail.

    `diverged` marks each draw whose trajectory diverged, and `gradients` is what the whole fit cost.
    """

    draws: Mapping[str, Floats]
    diverged: Booleans
    gradients: int

    @classmethod
    def of(cls, names: Sequence[str], samples: Samples, rule: StoppingRule) -> "BayesFit":
        status, notes = sampling_status(names, samples, rule)
        return cls(
            estimates=summarised(names, samples.quantities, samples.diagnostics),
            status=status,
            notes=(*divergence_notes(samples.diverged), *notes),
            draws=dict(zip(names, samples.quantities, strict=True)),
            diverged=samples.diverged,
            gradients=samples.evaluations,
        )

    @property
    def medians(self) -> dict[str, float]:
        return {name: float(np.median(draws)) for name, draws in self.draws.items()}

    def table(self) -> pd.DataFrame:
        table = super().table()
        table.insert(1, "median", pd.Series(self.medians, dtype=float))
        return table

    def to_arviz(self) -> Any:
        """The draws and their divergences, for ArviZ (the extra `racesim[arviz]`)."""
        import arviz

        groups = {"posterior": dict(self.draws), "sample_stats": {"diverging": self.diverged}}
        return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)


def summarised(names: Sequence[str], draws: Floats, diagnostics: Diagnostics) -> dict[str, Estimate]:
    """`draws` is quantities by chains by draws."""
    flat = draws.reshape(len(draws), -1)
    with np.errstate(invalid="ignore"):
        columns = [flat.mean(axis=1), *np.quantile(flat, [0.025, 0.975], axis=1), flat.std(axis=1, ddof=1)]
    rows = np.column_stack([*columns, diagnostics.ess, diagnostics.rhat]).tolist()
    return {name: Estimate(*row) for name, row in zip(names, rows, strict=True)}


def divergence_notes(diverged: Booleans) -> list[str]:
    return [f"{np.count_nonzero(diverged)} of {diverged.size} draws diverged."] if diverged.any() else []


def sampling_status(names: Sequence[str], samples: Samples, rule: StoppingRule) -> tuple[str, list[str]]:
    """The status, the same text for all fits that fail in one way, and notes with the particulars."""
    diagnostics = samples.diagnostics
    if samples.converged:
        return OK, []
    if rule.shortfall(diagnostics) < 1:
        return "not converged: too many divergences", []
    worst, fewest = int(np.nanargmax(diagnostics.rhat)), int(np.nanargmin(diagnostics.ess))
    note = (
        f"After {samples.evaluations:,} gradients, {names[worst]} has an R-hat of "
        f"{diagnostics.rhat[worst]:.3f} and {names[fewest]} an ESS of {diagnostics.ess[fewest]:.0f}."
    )
    reason = "the chains disagree" if diagnostics.rhat[worst] >= rule.rhat else "too few effective draws"
    return f"not converged: {reason} at the end of the budget", [note]
