"""Whether the samplers converged: all the fits' diagnostics at a glance, and the slowest chains."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.diagnostics.fitted import Model, Person, one_model, some_models
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    GREY,
    PAGE_WIDTH,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRACES, _MOST_CHAINS, _MOST_TRACED_DRAWS = 4, 6, 1000


def convergence(fits: Any) -> pd.DataFrame:
    """A row for each model: its fits by outcome, its worst diagnostics, and the target with the least ESS.

    fits: the result of `fit_trials`, or `Fitted(estimator, trials, fit)`.
    """
    return convergence_of(some_models(fits))


def convergence_of(models: dict[str, Model]) -> pd.DataFrame:
    rows = []
    for name, model in models.items():
        targets, fits = _diagnostics(model), [person.fit for person in model.people]
        slowest = targets.loc[targets["ess"].idxmin()]
        diverged = [np.ravel(fit.diverged) for fit in fits if hasattr(fit, "diverged")]
        rows.append(
            {
                "model": name,
                "converged": sum(bool(fit.draws) and fit.status == OK for fit in fits),
                "not_converged": sum(bool(fit.draws) and fit.status != OK for fit in fits),
                "no_draws": sum(not fit.draws for fit in fits),
                "diverged_share": np.concatenate(diverged).mean() if diverged else np.nan,
                "largest_rhat": targets["rhat"].max(),
                "least_ess": slowest["ess"],
                "slowest": f"{slowest['target']} of {slowest['person'].name}",
            }
        )
    return pd.DataFrame(rows)


def plot_convergence(fits: Any, model: str | None = None) -> "Figure":
    """Every target's R-hat and effective size, and the chains of those with the fewest effective draws."""
    return convergence_figure(one_model(fits, model))


@styled
def convergence_figure(model: Model) -> "Figure":
    from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

    targets = _diagnostics(model)
    slowest = targets.sort_values("ess").drop_duplicates("target").head(_TRACES + 1)
    figure, (overview, *traces) = panels(1 + len(slowest), height=1.7, width=PAGE_WIDTH)
    for number, (whose, own) in enumerate(targets.groupby("whose")):
        style: dict[str, Any] = series_style(number) | {"ms": 2.5, "mew": 0, "alpha": 0.6, "rasterized": True}
        overview.plot(own["ess"], own["rhat"], ls="", label=whose, **style)
    overview.axhline(model.estimator.rhat, color=GREY, ls=":", label="stopping rule")
    overview.axvline(model.estimator.ess, color=GREY, ls=":")
    overview.set(xscale="log", xlabel="Effective draws", ylabel="R-hat", title="All targets")
    is_narrow = targets["ess"].max() < 30 * min(targets["ess"].min(), model.estimator.ess)
    overview.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    overview.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    for panel, (target, person) in zip(traces, slowest[["target", "person"]].to_numpy(), strict=True):
        draws = person.fit.draws[target][:_MOST_CHAINS]
        shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_TRACED_DRAWS))
        for chain, colour in zip(draws, COLOURS, strict=False):
            panel.plot(shown + 1, chain[shown], color=colour, lw=0.3, alpha=0.7, rasterized=True)
        whose = (
            ""
            if any(person is each for each in model.populations)
            else f"\nparticipant {wrapped(person.name, 20)}"
        )
        panel.set(title=wrapped(target + unit(target, person.fit.draws), 32) + whose, xlabel="Draw")
    shared_legend(figure)
    return figure


def _diagnostics(model: Model) -> pd.DataFrame:
    kinds: dict[str, list[Person]] = {"people": model.people, "population": model.populations}
    rows = [
        (whose, person, target, estimate.ess, estimate.rhat)
        for whose, people in kinds.items()
        for person in people
        for target, estimate in person.fit.estimates.items()
        if target in (person.fit.draws or ())
    ]
    return pd.DataFrame(rows, columns=["whose", "person", "target", "ess", "rhat"]).dropna(subset="ess")
