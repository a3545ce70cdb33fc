"""Simulation-based calibration: each target's ECDF of ranks, less the uniform one."""

from typing import TYPE_CHECKING, Any

from racesim.errors import InputError
from racesim.metrics.ranks import PASSES, verdicts_by_condition
from racesim.metrics.tables import as_tables, chosen_names
from racesim.metrics.uniformity import GRID, band
from racesim.report.style import COLOURS, GREY, LIGHT_GREY, panels, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TARGETS = 32


@styled
def plot_calibration(
    results: Any,
    estimator: str | None = None,
    condition: int = 0,
    failures: str = "exclude",
    *,
    level: float = 0.05,
) -> "Figure":
    """ECDF differences of the truths' ranks, in a band that holds for all points and targets at `level`.

    Of more than 32 targets, those with the smallest p are shown.
    """
    tables = as_tables(results)
    verdicts = verdicts_by_condition(tables, level, failures)
    estimator = chosen_names("estimator", estimator, list(verdicts["estimator"].unique()))[0]
    own = verdicts[(verdicts["estimator"] == estimator) & (verdicts["condition"] == condition)]
    if own.empty:
        raise InputError(f"{estimator!r} has no ranks in condition {condition!r}.")
    own = own.nsmallest(MOST_TARGETS, "p").sort_index()
    figure, axes = panels(len(own), columns=4, height=1.35 + 0.85 * (len(own) < 3), sharex=True, sharey=True)
    for panel, row in zip(axes, own.itertuples(), strict=True):
        lower, upper = band(row.n, row.target_level)
        panel.fill_between(GRID, lower / row.n - GRID, upper / row.n - GRID, color=LIGHT_GREY, lw=0)
        panel.axhline(0, color=GREY, lw=0.5)
        panel.plot(GRID, row.counts / row.n - GRID, color=COLOURS[row.verdict != PASSES])
        panel.set_title(f"{wrapped(row.target, 26)}\n{row.verdict}", size=7)
        panel.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    figure.supxlabel("Rank of the truth among the draws, as a share")
    figure.supylabel("ECDF minus uniform")
    return figure
