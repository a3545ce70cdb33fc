"""Times that are no responses: a task may write down the moment at which it gave up waiting."""

from collections.abc import Iterator

import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names, times
from racesim.io.cells import Marks
from racesim.io.layout import UNITS_PER_SECOND, option
from racesim.io.names import plain
from racesim.io.sheet import Sheet

FLAGS = {"responded": names.NO, **dict.fromkeys(["timedout", "timeout", "inhibited", "stopped"], names.YES)}
# A heap spreads over this share of its time: a few milliseconds, two frames, or not at all.
HEAP_WIDTHS = (0.012, 0.04, 0.0)
FEWEST_IN_A_HEAP = 5
HEAP_HEIGHT = 4  # times that of any window below it
MOST_HEAPS = 20


def read_deadline(sheet: Sheet) -> Floats | None:
    if sheet.stated.deadline is not None:
        sheet.take("deadline")
        return np.full(len(sheet), float(sheet.stated.deadline))
    for name in sheet.take("deadline"):
        if "deadline" in sheet.stated.columns or sheet.holds_numbers(name):
            values = sheet.numbers(name)
            values = np.where(np.isfinite(values) & (values > 0), values, np.nan)
            unit = times.stated_unit(sheet, "deadline") or ("ms" if np.fmax.reduce(values) > 100 else "s")
            seconds = values / UNITS_PER_SECOND[unit]
            if "deadline" in sheet.stated.columns or len(sheet.few_labels(name, 2).keys() & {"0", "1"}) < 2:
                return seconds
    sheet.roles["deadline"] = []
    return None


def past_deadline(sheet: Sheet, rt: Floats, deadline: Floats) -> Booleans:
    late = rt >= deadline
    if 2 * np.count_nonzero(late) > np.count_nonzero(rt > 0):
        raise sheet.refuse(
            "most response times are past the deadline. Give it in seconds with `--set deadline=SECONDS`, "
            f"or if the file has no deadline, give {option('columns', 'deadline', '')}."
        )
    if late.any():
        sheet.notes.append(
            f"{np.count_nonzero(late):,} times at or past the deadline are read as no response."
        )
    return late


def flagged(sheet: Sheet, timed: Booleans) -> Booleans:
    """The trials with a time, of which a column such as `timed_out` says that they had no response."""
    none = np.zeros(len(sheet), dtype=bool)
    for name in sheet.unused():
        if plain(name) in FLAGS and (tally := sheet.few_labels(name, 3)):
            rows = timed & cells.among(sheet.labels(name), FLAGS[plain(name)])
            if rows.any() and {label.casefold() for label in tally} <= names.YES | names.NO | {"-999"}:
                sheet.notes.append(
                    f"By {name!r}, {np.count_nonzero(rows):,} trials with a time have no response."
                )
                none |= rows
    return none


def heaped(sheet: Sheet, rt: Floats, stop: Booleans | None, accuracy: Marks | None) -> Booleans:
    """Slow times that pile up where no responses do: on stop trials, or on trials that are marked wrong."""
    none = np.zeros(len(rt), dtype=bool)
    if not any(sheet.stated.codes.get("no_response", ["unstated"])):
        return none
    timed, spans = rt > 0, []
    for _ in range(MOST_HEAPS):
        unexplained = None
        for low, high, is_last in _heaps(np.sort(cells.sample(rt, timed & ~none, 100_000))):
            rows = (rt >= low) & (rt <= high) & ~none
            wrong = accuracy is not None and cells.share(accuracy == 1, rows) < 0.05
            if _mostly_on_stop_trials(rows, stop) or (wrong and (is_last or np.count_nonzero(rows) >= 20)):
                none |= rows
                if stop is not None and _mostly_on_stop_trials(above := (rt > high) & ~none, stop):
                    none |= above | (
                        rt > rt[timed & ~none & ~stop].max(initial=0)
                    )  # The waiting time varies.
                spans.append(_span(low, high))
                break
            unexplained = (rows, low, high) if is_last else unexplained
        else:
            if unexplained:
                rows, low, high = unexplained
                raise _ask(
                    sheet,
                    f"{np.count_nonzero(rows):,} response times pile up at {_span(low, high)}",
                    f"{low:g}",
                )
            break
    if spans:
        sheet.notes.append(
            f"{np.count_nonzero(none):,} times that pile up at {', '.join(spans)} are read as no response."
        )
    if (
        stop is not None
        and (spans or cells.share(timed, stop) > 0.95)
        and (go := timed & ~none & ~stop).any()
    ):
        # No race lets many failed stops be slower than nearly all go responses.
        slow = float(np.quantile(cells.sample(rt, go), 0.99 if spans else 0.9, method="higher"))
        late = stop & ~none & (rt > slow)
        if np.count_nonzero(late) >= 10 and cells.share(late, stop) > (0.04 if spans else 0.3):
            raise _ask(
                sheet,
                f"{cells.share(late, stop):.0%} of the stop trials are slower than nearly all go trials",
                "SECONDS",
            )
    return none


def _mostly_on_stop_trials(rows: Booleans, stop: Booleans | None) -> bool:
    if stop is None or np.count_nonzero(rows & stop) < FEWEST_IN_A_HEAP:
        return False
    return cells.share(rows, stop) > 2 * cells.share(rows, ~stop)


def _heaps(ordered: Floats) -> Iterator[tuple[float, float, bool]]:
    """From where to where the slower half of some sorted times has a heap, and whether it is their end."""
    values, counts = np.unique(ordered, return_counts=True)
    below = np.r_[0, np.cumsum(counts)]
    for width in HEAP_WIDTHS if len(ordered) >= 20 else ():
        ends = values.searchsorted(values * (1 + width), "right")
        inside = below[ends] - below[:-1]
        first, last = values.searchsorted(values / 1.3), values.searchsorted(values / (1 + width))
        height = inside / (1 + (below[last] - below[first]) * max(width, 0.001) / 0.3)
        height[(inside < FEWEST_IN_A_HEAP) | (2 * below[:-1] < len(ordered))] = 0
        for _ in range(MOST_HEAPS):
            at = int(height.argmax())
            if height[at] <= HEAP_HEIGHT:
                break
            height[last[at] : ends[at]] = 0
            if inside[at] > HEAP_HEIGHT * inside[first[at] : last[at]].max(initial=1):
                heap = ordered[below[at] : below[ends[at]]]
                yield *_bounds(heap, width), len(ordered) - below[ends[at]] <= 0.05 * len(heap)


def _bounds(heap: Floats, width: float) -> tuple[float, float]:
    low, middle = np.quantile(heap, [0.1, 0.5], method="nearest").tolist()
    if cells.share(heap == middle) > 0.6:
        return middle, middle
    # A deadline is a round number, and the window may begin with a late response or two.
    return np.floor(low * 100 + 1e-9) / 100, heap[-1] * (1 + width / 2)


def _span(low: float, high: float) -> str:
    return f"{low:g} s" if low == high else f"{low:g} to {high:.3g} s"


def _ask(sheet: Sheet, finding: str, deadline: str) -> Exception:
    return sheet.refuse(
        f"{finding}. If these trials ran out of time, give `--set deadline={deadline}`; if "
        f"they are responses, give {option('codes', 'no_response', '')}."
    )
