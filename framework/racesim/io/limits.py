"""The largest input that racesim takes. Each limit is far above what a lab brings."""

from racesim.errors import InputError

MOST_BYTES = 2 * 1024**3  # of one file, after decompression
MOST_SPREADSHEET_BYTES = 200 * 1024**2
MOST_ROWS = 25_000_000  # of all files together
MOST_COLUMNS = 5_000
MOST_LEVELS = 1_000  # of a column that splits estimates or holds true states


def within(limit: int, count: int, what: str, where: object) -> None:
    if count > limit:
        raise InputError(f"{where} has more than {limit:,} {what}, which is racesim's limit.")
