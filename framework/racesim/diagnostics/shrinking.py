"""What the hierarchy does to each person's estimates."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.contracts import OK, Fit
from racesim.diagnostics.fitted import Model, one_model
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes import PosteriorMode
from racesim.execution.streams import stream
from racesim.parameters import with_changes
from racesim.report.labels import unit
from racesim.report.style import COLOURS, GREY, LIGHT_GREY, panels, shared_legend, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 28
_SHARED_OPTIONS = ("model", "likelihood", "min_rt", "max_rt", "derived")


def shrinkage(fits: Any, model: str | None = None, *, individual: Any = None, seed: int = 1) -> pd.DataFrame:
    """Each participant's `hierarchical` and `individual` estimate of each target, with their 95% intervals.

    fits: the result of `fit_trials`, or `Fitted(estimator, trials, fit)`.
    model: which estimator's fits, if there are several.
    individual: the result of fitting the same people one by one. Without it, their posterior modes under
        the default priors are found. `status` is that of the individual fit.
    """
    hierarchy = one_model(fits, model)
    if not hierarchy.is_hierarchical:
        raise InputError("Shrinkage needs a hierarchical fit.")
    if individual is not None and (individual := one_model(individual, None)).is_hierarchical:
        raise InputError("`individual` must hold fits that were made person by person.")
    return shrinkage_of(hierarchy, individual, seed)


def shrinkage_of(hierarchy: Model, individual: Model | None, seed: int) -> pd.DataFrame:
    people = [person for person in hierarchy.people if person.fit.draws]
    if individual is None:
        mode = PosteriorMode(**{name: getattr(hierarchy.estimator, name) for name in _SHARED_OPTIONS})
        alone = {who.name: _attempt(mode, who.trials, stream(f"mode {seed} {who.name}")) for who in people}
    else:
        alone = {person.name: person.fit for person in individual.people}
    rows = []
    for person in people:
        if person.name not in alone:
            raise unknown_name("participant", person.name, alone, "the individual fits")
        own = alone[person.name]
        for target, together in person.fit.estimates.items():
            apart = own.estimates.get(target, [np.nan] * 3)
            rows.append([*person.keys.values(), target, *together[:3], *apart[:3], own.status])
    kinds = [f"{kind}{part}" for kind in ("hierarchical", "individual") for part in ("", "_lower", "_upper")]
    return pd.DataFrame(rows, columns=[*people[0].keys, "target", *kinds, "status"])


def is_same_model(first: Model, second: Model) -> bool:
    one, other = (with_changes(own.estimator, {"model.responses": None}) for own in (first, second))
    return all(getattr(one, name) == getattr(other, name) for name in _SHARED_OPTIONS)


def _attempt(estimator: PosteriorMode, trials: pd.DataFrame, rng: np.random.Generator) -> Fit:
    try:
        return estimator.fit(trials, rng)
    except InputError as error:
        return Fit(status=f"error: {error}")


def shrinkage_summary(table: pd.DataFrame) -> pd.DataFrame:
    """For each target: the SD of the estimates over people and their median interval width, both ways."""
    known = table.dropna(subset=["hierarchical", "individual"])
    columns = {"n": known.groupby("target", sort=False).size()}
    for kind in ("individual", "hierarchical"):
        columns[f"sd {kind}"] = known[kind].groupby(known["target"], sort=False).std()
    for kind in ("individual", "hierarchical"):
        widths = known[f"{kind}_upper"] - known[f"{kind}_lower"]
        columns[f"width {kind}"] = widths.groupby(known["target"], sort=False).median()
    return pd.DataFrame(columns).reset_index()


@styled
def plot_shrinkage(table: pd.DataFrame, targets: str | Iterable[str] | None = None) -> "Figure":
    """Hierarchical against individual estimates, from `shrinkage`'s table: by default its first 28 targets.

    Points on the diagonal have not moved. The flatter the cloud, the more the hierarchy has shrunk it.
    """
    if not isinstance(table, pd.DataFrame) or not {"target", "hierarchical", "individual"} <= set(table):
        raise InputError("Give the table that shrinkage returns.")
    known = table.dropna(subset=["hierarchical", "individual"])
    names = chosen_targets(targets, list(known["target"].unique()), MOST_PANELS)
    figure, axes = panels(len(names), columns=4, height=2.1 if len(names) < 4 else 1.6)
    for panel, name in zip(axes, names, strict=True):
        own = known[known["target"] == name]
        panel.vlines(
            own["individual"], own["hierarchical_lower"], own["hierarchical_upper"], LIGHT_GREY, lw=0.6
        )
        panel.axline((own["individual"].mean(),) * 2, slope=1, color=GREY, lw=0.5)
        for rows, marker, colour, label in [
            (own[own["status"] == OK], "o", COLOURS[0], "a person, with the hierarchical 95% interval"),
            (own[own["status"] != OK], "X", COLOURS[1], "individual fit not converged"),
        ]:
            if len(rows):
                panel.plot(
                    rows["individual"], rows["hierarchical"], marker, color=colour, ms=3, mew=0, label=label
                )
        panel.update_datalim(np.repeat(own["individual"].to_numpy()[:, None], 2, axis=1))
        panel.set_title(wrapped(name + unit(name, table["target"]), 26))
        panel.locator_params(nbins=3)
    figure.supxlabel("Individual estimate")
    figure.supylabel("Hierarchical estimate")
    shared_legend(figure)
    return figure


def chosen_targets(given: str | Iterable[str] | None, known: list[str], most: int) -> list[str]:
    """A name without its cell stands for all the cells. By default, the first `most`."""
    names = known[:most] if given is None else []
    for name in [given] if isinstance(given, str) else given or ():
        if not (found := [target for target in known if name in (target, target.partition("[")[0])]):
            raise unknown_name("target", name, known)
        names += found
    if not 0 < len(names) <= most:
        raise InputError(f"A figure shows 1 to {most} targets, and there are {len(names)}.")
    return names
