"""One look for every figure: journal sizes, and colours that come with a marker of their own."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from math import ceil
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from racesim.report.text import figure_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Matplotlib takes each character from the first that has it. After its own two come the wide-ranging fonts
# of Linux, macOS and Windows.
FONTS = (
    *("DejaVu Sans", "STIXGeneral", "Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari"),
    *("Noto Sans Thai", "FreeSerif", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY, LIGHT_GREY = "#555555", "#DDDDDD"
PAGE_WIDTH = 7.2  # inches: two columns of a journal
MOST_LINES = 5
# Where a label may break, from the best places to the worst. A unit stays with its name.
_BREAKS = (r"(?<= )(?!\(s\))", r"(?<=[,(])(?!s\))|(?=\[)", r"(?<=[a-z][._=/])")

SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "figure.labelsize": 8,
    "figure.titlesize": 9,
    "legend.columnspacing": 1.4,
    "legend.frameon": False,
    "legend.handlelength": 1.7,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "svg.hashsalt": "racesim",
    "text.usetex": False,
}

P = ParamSpec("P")
T = TypeVar("T")


@cache
def settings() -> dict[Any, Any]:
    """`SETTINGS` with the installed fonts, since Matplotlib complains of any other at each label."""
    from matplotlib.font_manager import get_font_names

    return SETTINGS | {"font.family": sorted(set(FONTS) & set(get_font_names()), key=FONTS.index)}


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Runs a drawing function in racesim's style, and leaves the user's Matplotlib settings as they were."""

    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        from matplotlib import rc_context

        with rc_context(settings()):
            return draw(*args, **kwargs)

    return in_style


def panels(
    count: int = 1, *, columns: int = 3, height: float = 2.1, width: float | None = None, **shared: Any
) -> tuple["Figure", list["Axes"]]:
    """A figure with `count` panels, each `height` inches high. `shared` takes `sharex` and `sharey`."""
    from racesim.report.canvas import Canvas, RoomyLocator

    rows = ceil(count / columns)
    columns = ceil(count / rows)
    width = width or min(PAGE_WIDTH, 1.4 + 2.9 * columns)
    figure = Canvas(figsize=(width, rows * height + 0.5), layout="constrained")
    figure.settings = settings()
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    for panel in axes[:count]:
        panel.xaxis.set_major_locator(RoomyLocator())
        panel.tick_params(labelsize=SETTINGS["xtick.labelsize"], length=2.5, width=0.6)
    return figure, axes[:count]


def series_style(position: int) -> dict[str, Any]:
    """The colour and marker of the series at this position."""
    return {"color": COLOURS[position % len(COLOURS)], "marker": MARKERS[position % len(MARKERS)]}


def bars(summary: Any) -> Any:
    """How far the intervals of a summary's rows reach below and above their values."""
    value, lower, upper = summary[["value", "lower", "upper"]].to_numpy(float).T
    return [abs(value - lower), abs(upper - value)]


def shade_rows(panel: "Axes", count: int) -> None:
    """A faint band behind every second row, where the rows lie at 0, 1, 2 and so on."""
    for row in range(1, count, 2):
        panel.axhspan(row - 0.5, row + 0.5, color="#F2F2F2", lw=0, zorder=-1)


def ink_on(colour: Any) -> str:
    """Black or white, whichever has the more contrast with this RGB colour."""
    luminance = 0.2126 * colour[0] ** 2.2 + 0.7152 * colour[1] ** 2.2 + 0.0722 * colour[2] ** 2.2
    return "black" if luminance > 0.2 else "white"


def shared_legend(figure: "Figure", axes: Sequence["Axes"] | None = None) -> None:
    """One legend above the panels, with each label once, and series with error bars first."""
    entries: dict[str, Any] = {}
    for panel in axes or figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if not entries:
        return
    labels = sorted(entries, key=lambda label: not hasattr(entries[label], "has_yerr"))
    for rows in range(1, len(labels) + 1):
        across = ceil(len(labels) / rows)
        columns = [labels[first::across] for first in range(across)]
        if sum(0.42 + 0.066 * max(map(len, column)) for column in columns) < figure.get_figwidth():
            break
    figure.set_figheight(figure.get_figheight() + 0.17 * (rows - 1))
    labels = [label for column in columns for label in column]  # Matplotlib fills a column at a time.
    handles = [entries[label] for label in labels]
    legend = figure.legend(handles, labels, loc="outside upper center", ncols=across)
    for line in legend.get_lines():
        line.set_markersize(max(line.get_markersize(), SETTINGS["lines.markersize"]))


def wrapped(text: object, width: int = 32) -> str:
    """A user's label for a figure, broken into at most five lines."""
    lines = [""]
    for piece in _pieces(" ".join(str(text).split()), width):
        if lines[-1] and len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    ending = "…" if len(lines) > MOST_LINES else ""
    return figure_text("\n".join(line.rstrip() for line in lines[:MOST_LINES]) + ending)


def most_lines(labels: Iterable[str]) -> int:
    return max(label.count("\n") + 1 for label in labels)


def one_line(text: object, width: int = 72) -> str:
    """A user's label for a row. One that is too long loses its cell's factor names, and then its middle."""
    text = " ".join(str(text).split())
    if len(text) > width:
        text = re.sub(r"(?<=[\[,])\w+=", "", text)
    return figure_text(text if len(text) <= width else f"{text[: width // 3]}…{text[-2 * width // 3 + 1 :]}")


def _pieces(text: str, width: int, breaks: Sequence[str] = _BREAKS) -> list[str]:
    if len(text.rstrip()) <= width:
        return [text]
    if not breaks:
        return [text[start : start + width] for start in range(0, len(text), width)]
    return [piece for part in re.split(breaks[0], text) for piece in _pieces(part, width, breaks[1:])]
