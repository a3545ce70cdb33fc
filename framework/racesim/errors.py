"""The one error for bad input, and the wording of its commonest causes."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

MOST_NAMES_LISTED = 20


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the place."""


def unknown_name(kind: str, name: object, valid: Iterable[object], where: str = "") -> InputError:
    """The error for a name that is not among the valid ones, with the nearest of them."""
    names = [str(option) for option in valid]
    by_lower_case = {option.lower(): option for option in names}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    message = f"Unknown {kind} {name!r}{f' in {where}' if where else ''}."
    if nearest:
        message += f" Did you mean {by_lower_case[nearest[0]]!r}?"
    if names:
        more = ", ..." if len(names) > MOST_NAMES_LISTED else ""
        message += f" Valid: {', '.join(names[:MOST_NAMES_LISTED])}{more}."
    return InputError(message)


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """The value as an int, or an error that names it. 1e6 is whole, and True is not."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}.")
    return int(value)
