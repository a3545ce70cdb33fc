"""The progress bar."""

import sys
from typing import Any

from tqdm import tqdm

SECONDS_BETWEEN_LOG_LINES = 30


def progress_bar(show: bool, **options: Any) -> tqdm:
    """A bar on standard error that moves often where somebody watches, and seldom in a log file."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.2 if watched else SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        disable=not show, mininterval=interval, maxinterval=3600, miniters=0, dynamic_ncols=watched, **options
    )
