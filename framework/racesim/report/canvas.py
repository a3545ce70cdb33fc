"""The figure class: it needs no pyplot and no screen, and shows itself in a notebook."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from racesim.report.style import styled

PNG_DPI = 200
PNG_COLOURS = 128


class Canvas(Figure):
    @styled
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return as_png(self, dpi=120)


def as_png(figure: Figure, dpi: int = PNG_DPI) -> bytes:
    """A PNG with a palette, which is a third of the size of a full-colour one."""
    full, small = BytesIO(), BytesIO()
    figure.savefig(full, format="png", dpi=dpi, pil_kwargs={"compress_level": 0})
    image = Image.open(full).convert("RGB").quantize(PNG_COLOURS, Image.Quantize.MAXCOVERAGE)
    image.save(small, format="png", dpi=(dpi, dpi))
    return small.getvalue()


def as_pdf(figure: Figure) -> bytes:
    """A PDF without a date, so that the same figure gives the same file."""
    buffer = BytesIO()
    figure.savefig(buffer, format="pdf", dpi=PNG_DPI, metadata={"CreationDate": None})
    return buffer.getvalue()
