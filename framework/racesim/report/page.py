"""One self-contained HTML page, with its figures and tables as files beside it."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from racesim.errors import unknown_name
from racesim.report.export import cell_text, is_numeric
from racesim.report.text import file_name, write_csv
from racesim.storage.folders import OutputFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "report.html"
MOST_ROWS = 200
MOST_OPEN_ROWS = 50
LONGEST_UNBROKEN = 30
PIXELS_PER_INCH = 125
FORMATS = ("png", "pdf", "svg")
DEFAULT_FORMATS = FORMATS[:2]


class Page:
    """Collects headings, text, tables and figures in order; `write(folder)` then saves them all.

    All text is escaped, so give it as it is. `formats` are those of the figures' files.
    """

    def __init__(self, title: str, formats: str | Sequence[str] = DEFAULT_FORMATS) -> None:
        self.title = title
        self.formats = [formats] if isinstance(formats, str) else list(formats)
        for kind in self.formats:
            if kind not in FORMATS:
                raise unknown_name("format", kind, FORMATS)
        self._blocks: list[dict[str, Any]] = []
        self._files: dict[str, bytes] = {}

    def heading(self, text: str) -> None:
        """Starts a section, which the contents link to."""
        self._add("heading", text=text, anchor=f"section-{len(self._blocks)}")

    def paragraph(self, text: str, *, alert: bool = False) -> None:
        """Text. An `alert` stands out."""
        self._add("paragraph", text=text, alert=alert)

    def facts(self, facts: Mapping[str, object], *, code: bool = False, fold: str = "") -> None:
        """Names with their values, which `code` sets in fixed width with their line breaks.

        With a `fold`, they are hidden behind those words until the reader opens them.
        """
        self._add("facts", facts=dict(facts), code=code, fold=fold)

    def table(
        self, frame: pd.DataFrame, caption: str = "", *, rest: str = "", open_rows: int = MOST_OPEN_ROWS
    ) -> None:
        """A table without its index. A long one is cut short, and `rest` names the full file.

        With more than `open_rows` rows it starts folded.
        """
        shown = frame.head(MOST_ROWS)
        cells = {
            "header": [str(name) for name in frame.columns],
            "numeric": [is_numeric(column) for _, column in shown.items()],
            "rows": [[_breakable(cell_text(cell)) for cell in row] for row in shown.itertuples(index=False)],
        }
        self._add(
            "table", caption=caption, total=len(frame), folded=len(frame) > open_rows, rest=rest, **cells
        )

    def figure(self, figure: "Figure", name: str, caption: str = "") -> None:
        """Shows a figure, and keeps it as figures/NAME in each format."""
        from racesim.report.canvas import rendered

        stem = f"figures/{file_name(name)}"
        if any(block.get("stem") == stem for block in self._blocks):
            stem += f"-{len(self._blocks)}"
        media_type, picture, files = rendered(figure, self.formats)
        self._files |= {f"{stem}.{kind}": content for kind, content in files.items()}
        source = f"data:{media_type};base64,{b64encode(picture).decode()}"
        width = round(figure.get_figwidth() * PIXELS_PER_INCH)
        self._add("figure", caption=caption, stem=stem, source=source, width=width)

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def csv(self, frame: pd.DataFrame, name: str) -> None:
        """Keeps a table as the file `name` beside the page."""
        buffer = StringIO()
        write_csv(frame, buffer)
        self._files[name] = buffer.getvalue().encode()

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        loader = PackageLoader(__package__, "templates")
        environment = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
        template = environment.get_template("page.html")
        return template.render(title=self.title, blocks=self._blocks, formats=self.formats)

    def write(self, folder: str | Path) -> Path:
        """Saves the page and its files, and returns the page's path.

        The files of an earlier report are replaced. Any other file in the way is an `InputError`.
        """
        output = OutputFolder(folder)
        output.write_report(self._files | {PAGE: self.html().encode()})
        return output.shown / PAGE


def _breakable(text: str) -> list[str]:
    """The pieces between which a long name may break: before its cell, and after the commas there."""
    return re.split(r"(?<=\w)(?=\[)|(?<=,)(?=[^\W\d])", text) if len(text) > LONGEST_UNBROKEN else [text]
