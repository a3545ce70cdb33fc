"""Users' text stays text: in spreadsheets, figures, file names, LaTeX and Markdown."""

import re
from pathlib import Path
from typing import IO, Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
    }
)
LONGEST_FILE_NAME = 80


def spreadsheet_text(value: Any) -> Any:
    """The value, behind an apostrophe if it is text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def write_csv(frame: pd.DataFrame, path: str | Path | IO[str], **options: Any) -> None:
    """Writes the frame without its index, so that no cell is a formula. `options` go to `to_csv`."""
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufcmM":
            risky = {text: safer for text in column.unique() if (safer := spreadsheet_text(text)) is not text}
            if risky:
                safe.isetitem(position, column.astype(object).replace(risky))
    safe.rename(columns=spreadsheet_text).to_csv(path, index=False, **options)


def figure_text(value: object) -> str:
    """A label that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    text = str(value).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def file_name(value: object) -> str:
    """A part of a file name, of lower-case letters, digits, `_` and `-` alone."""
    return re.sub(r"[^a-z0-9_]+", "-", str(value).lower()).strip("-")[:LONGEST_FILE_NAME] or "unnamed"


def latex_text(value: object) -> str:
    """One line that LaTeX prints as it is."""
    return re.sub(r"^-(?=\d)", "$-$", " ".join(str(value).split()).translate(_LATEX))


def markdown_text(value: object) -> str:
    """One line that Markdown shows as it is, in a table too."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(str(value).split()))
