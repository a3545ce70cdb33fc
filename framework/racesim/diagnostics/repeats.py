"""The same data fitted again and again from other starts, as in Figure 8 of Tanis et al."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Fit, SampleFit
from racesim.diagnostics.shrinking import MOST_PANELS, chosen_targets
from racesim.errors import InputError, unknown_name
from racesim.parameters.values import label
from racesim.report.labels import unit
from racesim.report.style import COLOURS, panels, shared_legend, styled, wrapped
from racesim.report.text import figure_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Repeats = Sequence[Fit | SampleFit]
_BINS = 240
_LINES = ("-", "--", ":", "-.")


def fit_agreement(fits: Repeats, participant: Hashable | None = None) -> pd.DataFrame:
    """How far repeated fits of the same data are apart, with a row for each target.

    `range` is that of the fits' means, in posterior SDs. `rhat` treats each fit as one chain.
    Of hierarchical fits it takes the population, or else `participant`.
    """
    from racesim.inference.diagnostics import diagnose

    repeats = _draws(fits, participant)
    if len(repeats) < 2:
        raise InputError("Agreement needs two fits or more.")
    rows = []
    for target in _common([repeats]):
        each = [np.ravel(draws[target]) for draws in repeats]
        fewest, means = min(map(len, each)), [own.mean() for own in each]
        chains = np.array([own[np.arange(fewest) * len(own) // fewest] for own in each])
        sd = float(np.sqrt(np.mean([own.var() for own in each])))
        rows.append(
            (target, np.mean(means), sd, np.ptp(means) / (sd or np.nan), diagnose(chains[None]).rhat[0])
        )
    return pd.DataFrame(rows, columns=["target", "mean", "sd", "range", "rhat"])


@styled
def plot_repeated_fits(
    fits: Repeats | Mapping[str, Repeats],
    targets: str | Iterable[str] | None = None,
    participant: Hashable | None = None,
) -> "Figure":
    """The posterior densities of repeated fits, laid over one another, with a panel for each target.

    fits: a list of fits, or such lists by name, as in `{"individual": [...], "hierarchical": [...]}`.
    targets: by default the first 28. A name without its cell stands for all the cells.
    participant: whose draws to take from hierarchical fits. By default, the population's.
    """
    named = fits if isinstance(fits, Mapping) else {"": fits}
    kinds = {str(name): _draws(own, participant) for name, own in named.items()}
    names = chosen_targets(targets, _common(kinds.values()), MOST_PANELS)
    figure, axes = panels(len(names), columns=4, height=1.9 if len(names) < 4 else 1.4)
    for panel, name in zip(axes, names, strict=True):
        ends = [np.nanquantile(draws[name], [0.001, 0.995]) for own in kinds.values() for draws in own]
        edges = np.histogram_bin_edges(ends, _BINS)
        for number, (kind, repeats) in enumerate(kinds.items()):
            style: dict[str, Any] = {
                "color": COLOURS[number % len(COLOURS)],
                "ls": _LINES[number % len(_LINES)],
            }
            for draws in repeats:
                heights = _density(np.ravel(draws[name]), edges)
                panel.plot((edges[1:] + edges[:-1]) / 2, heights, lw=0.6, label=figure_text(kind), **style)
        panel.set(xlabel=wrapped(name + unit(name, _common(kinds.values())), 26), yticks=[], ylim=(0, None))
        panel.locator_params(axis="x", nbins=4)
    figure.supylabel("Posterior density")
    shared_legend(figure)
    return figure


def _density(draws: Floats, edges: Floats) -> Floats:
    """A smoothed histogram. It is mirrored at the ends, so that a pile against a bound stays there."""
    from scipy.ndimage import gaussian_filter1d

    step, quartiles = edges[1] - edges[0], np.nanquantile(draws, [0.25, 0.75])
    width = 0.9 * np.ptp(quartiles) / 1.34 * len(draws) ** -0.2
    return gaussian_filter1d(np.histogram(draws, edges)[0] / (len(draws) * step), max(width / step, 0.5))


def _draws(fits: Any, participant: Hashable | None) -> list[Mapping[str, Floats]]:
    if (
        not isinstance(fits, Sequence)
        or not fits
        or not all(isinstance(fit, Fit | SampleFit) for fit in fits)
    ):
        raise InputError("Give a list of fits, such as [estimator.fit(trials, seed) for seed in range(9)].")
    found = []
    for number, fit in enumerate(fits, start=1):
        if isinstance(fit, SampleFit):
            people = {label(name): own for name, own in fit.people.items()}
            if participant is not None and label(participant) not in people:
                raise unknown_name("participant", participant, people)
            fit = fit.population if participant is None else people[label(participant)]
        if not fit.draws:
            raise InputError(f"Fit {number} has no posterior draws; its status is {fit.status!r}.")
        found.append(fit.draws)
    return found


def _common(kinds: Iterable[list[Mapping[str, Floats]]]) -> list[str]:
    every = [draws for repeats in kinds for draws in repeats]
    names = [name for draws in every[:1] for name in draws if all(name in other for other in every)]
    if not names:
        raise InputError("The fits have no target in common. For hierarchical fits, name a participant.")
    return names
