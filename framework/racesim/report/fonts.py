"""Installed fonts for the scripts that the figures' own font lacks, such as Chinese or Hindi."""

import warnings
from functools import cache
from typing import Any

FONT = "DejaVu Sans"


@cache
def font_with(character: str) -> str | None:
    """The figures' font if it has the character, or else the plainest installed one that has."""
    if character.isascii():
        return FONT
    from matplotlib.font_manager import fontManager

    # Matplotlib's Last Resort claims every character, and draws a box for it.
    fonts = [font for font in fontManager.ttflist if not font.name.startswith("Last Resort")]
    fonts.sort(key=_preference)
    return next((font.name for font in fonts if ord(character) in _characters(font.fname)), None)


def drawable(text: str) -> str:
    """The text with its number in place of each character that no font has, so that names still differ."""
    numbers = {ord(character): f"<{ord(character):X}>" for character in text if not font_with(character)}
    if numbers:
        _warn_once()
    return text.translate(numbers)


@cache
def _warn_once() -> None:
    from matplotlib import get_cachedir

    warnings.warn(
        "No installed font has the script of some names, so figures show their Unicode numbers. Install one, "
        f"such as Noto Sans CJK, and delete Matplotlib's list of fonts in {get_cachedir()}.",
        stacklevel=1,
    )


def _preference(font: Any) -> tuple[Any, ...]:
    return font.name != FONT, (font.style, font.weight) != ("normal", 400), "Sans" not in font.name, font.name


@cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # Matplotlib's list outlives a font that was removed.
        return frozenset()
