"""One look for every figure: journal sizes, and colours that come with a marker of their own."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from math import ceil
from textwrap import wrap
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from racesim.report.text import figure_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY, LIGHT_GREY = "#555555", "#DDDDDD"
PAGE_WIDTH = 7.2  # inches: two columns of a journal
Z95 = 1.959963984540054

SETTINGS: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "figure.labelsize": 8,
    "figure.titlesize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "text.usetex": False,
}

P = ParamSpec("P")
T = TypeVar("T")


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Runs a drawing function in racesim's style, and leaves the user's Matplotlib settings as they were."""

    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        from matplotlib import rc_context
        from matplotlib.rcsetup import cycler

        with rc_context({**SETTINGS, "axes.prop_cycle": cycler(color=COLOURS)}):
            return draw(*args, **kwargs)

    return in_style


def panels(
    count: int = 1, *, columns: int = 3, height: float = 2.1, width: float | None = None, **shared: Any
) -> tuple["Figure", list["Axes"]]:
    """A figure with `count` panels, each `height` inches high. `shared` takes `sharex` and `sharey`."""
    from racesim.report.canvas import Canvas

    rows = ceil(count / columns)
    columns = ceil(count / rows)
    width = width or min(PAGE_WIDTH, 1.4 + 2.9 * columns)
    figure = Canvas(figsize=(width, rows * height + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    for panel in axes[:count]:
        panel.tick_params(labelsize=SETTINGS["xtick.labelsize"], length=2.5, width=0.6)
    return figure, axes[:count]


def series_style(position: int) -> dict[str, Any]:
    """The colour and marker of the series at this position."""
    return {"color": COLOURS[position % len(COLOURS)], "marker": MARKERS[position % len(MARKERS)]}


def shared_legend(figure: "Figure", axes: Sequence["Axes"] | None = None) -> None:
    """One legend above the panels, with each label once."""
    entries: dict[str, Any] = {}
    for panel in axes or figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        entry_width = 0.6 + 0.065 * max(map(len, entries))
        rows = ceil(len(entries) / max(1, int(figure.get_figwidth() / entry_width)))
        figure.set_figheight(figure.get_figheight() + 0.17 * (rows - 1))
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=ceil(len(entries) / rows))


def wrapped(text: object, width: int = 32) -> str:
    """A user's label for a figure, broken into lines."""
    # A long name may break after its dots and commas, and before its cell.
    breakable = re.sub(r"(?<=[a-z]\.)|(?<=,)(?! )|(?=\[)", "\r", str(text))
    lines = wrap(
        breakable, width, max_lines=5, placeholder="…", break_on_hyphens=False, replace_whitespace=False
    )
    return figure_text("\n".join(lines).replace("\r", ""))
