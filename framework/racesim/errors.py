"""The one error for bad input, and the wording of a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches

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
