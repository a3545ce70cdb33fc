"""Estimates that were made outside Python, as one more estimator."""

from typing import Any


class External:
    def look_up(self, dataset: str, simulation: Any, place: int) -> Any: ...
