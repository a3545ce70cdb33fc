"""How results show themselves, at a prompt and in a notebook."""

from collections.abc import Iterable
from html import escape

import pandas as pd

MOST_ROWS = 60


class Shown:
    """Shows its `_parts`, which are lines of text and tables. An attrs subclass needs `repr=False`."""

    __slots__ = ()

    def _parts(self) -> Iterable[str | pd.DataFrame]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(
            part if isinstance(part, str) else part.to_string(**_TABLE) for part in self._parts()
        )

    def _repr_html_(self) -> str:
        parts = (
            f"<p>{escape(part)}</p>" if isinstance(part, str) else part.to_html(border=0, **_TABLE)
            for part in self._parts()
        )
        # Without these classes, a notebook typesets whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


_TABLE = {"index": False, "na_rep": "", "float_format": _number, "max_rows": MOST_ROWS}
