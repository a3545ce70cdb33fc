"""The figure class, which needs no pyplot and no screen, and a figure's files."""

import re
from collections.abc import Iterable
from io import BytesIO
from math import ceil
from typing import Any, cast

import numpy as np
from matplotlib import rc_context, rcParams
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator
from PIL import Image

DPI = 200
ASIAN_SCRIPT = re.compile("[\u0900-\u1cff\u2e80-\ud7ff]")
LINE_COLOURS, MAP_COLOURS = 64, 256
DIGIT_WIDTH = 4.5  # points, in a tick label
LONGEST_WEBP_SIDE = 16383
# Without dates, the same figure gives the same file.
METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Canvas(Figure):
    """A figure that is drawn under its own Matplotlib `settings`, whenever it is saved."""

    settings: dict[Any, Any]

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with rc_context(self.settings):
            # Fonts of these scripts are often not TrueType, which a PDF's type 42 must be.
            if any(ASIAN_SCRIPT.search(text.get_text()) for text in self.findobj(Text)):
                rcParams["pdf.fonttype"] = 3
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return _encoded(_picture(self, dpi=120), "png")


class RoomyLocator(AutoLocator):
    """Ticks of a horizontal axis, thinned out where their labels would touch."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        axis = cast(Any, self.axis)
        inside = ticks[(min(vmin, vmax) <= ticks) & (ticks <= max(vmin, vmax))]
        if len(inside) < 3:
            return ticks
        step = inside[1] - inside[0]
        room = 72 * axis.axes.bbox.width / axis.figure.dpi * step / abs(vmax - vmin)
        digits = max(len(f"{tick:z.6g}") for tick in inside.round(12)) + 0.5 * (inside[0] < 0)
        every = min(ceil(DIGIT_WIDTH * (digits + 0.5) / max(room, 1)), len(inside) - 1)
        rounder = inside[np.round(inside / step) % every == 0]
        return rounder if len(rounder) > 1 else inside[::every]


def rendered(figure: Figure, formats: Iterable[str]) -> tuple[str, bytes, dict[str, bytes]]:
    """The media type and content of a small picture for a page, and the figure's file in each format."""
    picture = _picture(figure, DPI)
    # The layout stays as it is now. Any engine, even "none", would make each save draw the figure twice.
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    files = {}
    for kind in formats:
        if kind == "png":
            files[kind] = _encoded(picture, kind, dpi=(DPI, DPI))
        else:
            figure.savefig(buffer := BytesIO(), format=kind, dpi=DPI, metadata=METADATA[kind])
            files[kind] = buffer.getvalue()
    if max(picture.size) > LONGEST_WEBP_SIDE:
        return "image/png", _encoded(picture, "png"), files
    return "image/webp", _encoded(picture, "webp", lossless=True, method=2, quality=25), files


def with_palette(picture: Image.Image, colours: int = LINE_COLOURS) -> Image.Image:
    """The picture in few colours, which takes a third of the bytes."""
    return picture.convert("RGB").quantize(colours, Image.Quantize.MAXCOVERAGE)


def _picture(figure: Figure, dpi: int) -> Image.Image:
    figure.savefig(buffer := BytesIO(), format="tiff", dpi=dpi)
    has_map = any(isinstance(part, QuadMesh) for panel in figure.axes for part in panel.collections)
    return with_palette(Image.open(buffer), MAP_COLOURS if has_map else LINE_COLOURS)


def _encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    picture.save(buffer := BytesIO(), kind, **options)
    return buffer.getvalue()
