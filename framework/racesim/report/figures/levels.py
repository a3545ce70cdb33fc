"""One panel of a metric: each estimator's values at the levels of a view."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.report.export import cell_text
from racesim.report.figures.views import BASELINE, MOST_TICKS, View
from racesim.report.style import (
    GREY,
    Z95,
    one_line,
    shade_rows,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHARACTERS_PER_INCH = 18
WILD_ERROR, WILD_VALUE = 50, 10  # times the median error, and times the largest of the other values
BENCHMARKS: dict[str, dict[str, Any]] = {
    "ceiling": {"color": "black", "ls": "--"},
    "chance": {"color": GREY, "ls": ":"},
}


def draw_view(
    panel: "Axes", view: View, summary: pd.DataFrame, metric: str, series: dict[str, Any], sideways: bool
) -> None:
    levels, places, gap = view.places()
    rows = summary[summary["metric"] == metric].astype({"value": float, "mcse": float})
    rows = rows.assign(wild=_is_wild(rows))
    step = gap * (0.12 if view.is_numeric else 0.7) / max(len(series), 3 - sideways)
    for position, (name, style) in enumerate(series.items()):
        own = rows[rows["estimator"] == name].set_index("condition").reindex(levels.index)
        at, wild = places + step * (position - (len(series) - 1) / 2), own["wild"].eq(True).to_numpy()
        value, bar = own["value"].mask(wild), Z95 * own["mcse"]
        if sideways:
            panel.errorbar(value, at, xerr=bar, ls="", **style)
        else:
            panel.errorbar(at, value, bar, ls="-" if view.is_numeric else "", **style)
        for place, beyond in zip(at[wild], own["value"][wild], strict=True):
            _point_beyond(panel, place, beyond, style["color"], sideways)
    for name, style in BENCHMARKS.items():
        level = summary[summary["metric"] == name].groupby("condition")["value"].mean().reindex(levels.index)
        if level.notna().any():
            lines = panel.vlines if sideways else panel.hlines
            lines(level, places - 0.4 * gap, places + 0.4 * gap, lw=0.8, label=name, **style)
    if sideways:
        panel.set_ylim(places[-1] + 0.5, -0.5)
        panel.tick_params(left=False)
        panel.locator_params(axis="x", nbins=4)
        shade_rows(panel, len(places))
    else:
        every = -(-len(places) // MOST_TICKS) if view.is_numeric else 1
        _label_levels(panel, places[::every], [cell_text(level) for level in levels[::every]])
        panel.set(title=wrapped(view.title, 28), xlabel=wrapped(view.axis, 28))
        panel.set_xlim(places[0] - 0.5 * gap, places[-1] + 0.5 * gap)


def _is_wild(rows: pd.DataFrame) -> pd.Series:
    """Values that a few runaway fits have carried so far off that they would flatten all the others."""
    errors = rows["mcse"]
    noisy = errors > WILD_ERROR * errors[errors > 0].quantile(0.5, "lower")
    return noisy & (rows["value"].abs() > WILD_VALUE * (rows["value"].abs() + Z95 * errors)[~noisy].max())


def _point_beyond(panel: "Axes", place: float, value: float, colour: str, sideways: bool) -> None:
    """Writes a value at the edge of its panel, with an arrow."""
    number, high = f"{float(f'{value:.3g}'):,g}".replace("-", "\N{MINUS SIGN}"), value > 0
    text = f"{number} →" if high else f"← {number}"
    style: dict[str, Any] = {"ha": "right" if high else "left", "va": "center", "size": 6.5, "color": colour}
    if sideways:
        panel.text(high, place, text, transform=panel.get_yaxis_transform(), **style)
    else:
        style |= {"rotation": 90, "rotation_mode": "anchor"}
        panel.text(place, high, text, transform=panel.get_xaxis_transform(), **style)


def _label_levels(panel: "Axes", places: np.ndarray, labels: list[str]) -> None:
    """Level labels in lines as wide as there is room for or, if neighbours would still touch, slanted."""
    figure: Any = panel.figure
    inches = (figure.get_figwidth() - 0.6) / figure.axes[0].get_gridspec().ncols - 0.15
    room = inches * CHARACTERS_PER_INCH / len(labels)
    longest_words = [max(map(len, label.split()), default=0) for label in labels]
    texts = [
        wrapped(label, word if label.endswith(BASELINE) else max(int(room), word, 1))
        for label, word in zip(labels, longest_words, strict=True)
    ]
    widths = np.array([max(map(len, text.split("\n"))) for text in texts])
    if ((widths[1:] + widths[:-1]) / 2 + 0.5 <= room).all() and widths.max() < 2 * room:
        panel.set_xticks(places, texts)
    else:
        texts = [one_line(label, 24) for label in labels]
        panel.set_xticks(places, texts, rotation=40, ha="right", rotation_mode="anchor")
