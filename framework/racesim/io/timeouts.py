"""Times that are no responses: a task may write down the moment at which it gave up waiting."""

from collections.abc import Iterator

import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names
from racesim.io.cells import Marks
from racesim.io.layout import UNITS_PER_SECOND, Question
from racesim.io.names import plain
from racesim.io.sheet import Sheet

FLAGS = {"responded": names.NO, **dict.fromkeys(["timedout", "timeout", "inhibited", "stopped"], names.YES)}
# A heap spreads over this share of its time: a few milliseconds, two frames, or not at all.
HEAP_WIDTHS = (0.012, 0.04, 0.0)
FEWEST_IN_A_HEAP = 5
HEAP_HEIGHT = 4  # times that of any window below it
MOST_HEAPS = 20


def read_deadline(sheet: Sheet) -> Floats | None:
    timed = filter(sheet.holds_numbers, sheet.candidates("deadline"))
    columns = sheet.take("deadline", [name for name in timed if set(sheet.levels(name)) != {"0", "1"}][:1])
    if sheet.stated.deadline is not None or not columns:
        return None if sheet.stated.deadline is None else np.full(len(sheet), float(sheet.stated.deadline))
    values = cells.blanked(values := sheet.times(columns[0], "no_response"), values <= 0)
    unit = sheet.stated.units.get("deadline", ["ms" if np.fmax.reduce(values) > 100 else "s"])[-1]
    return values / UNITS_PER_SECOND[unit]


def without_timeouts(sheet: Sheet, rt: Floats, deadline: Floats | None, accuracy: Marks | None) -> Floats:
    """The times, without those that a flag, the deadline or a heap shows to be no responses."""
    for name in [name for name in sheet.unused() if plain(name) in FLAGS]:
        if (said := {*map(str.casefold, sheet.levels(name))}) and said <= names.YES | names.NO | {"-999"}:
            rt = sheet.unanswered(rt, sheet.rows(name, FLAGS[plain(name)]), f"by {name!r}")
    if deadline is not None:
        if cells.share(rt >= deadline, rt > 0) > 0.5:
            question = sheet.ask("most times are past the deadline: `--set deadline=SECONDS`.", likely=False)
            raise question.offer("If the file has no deadline", columns={"deadline": ""})
        rt = sheet.unanswered(rt, rt >= deadline, "at or past the deadline")
    no_codes = not any(sheet.stated.codes.get("no_response", ["unstated"]))
    return rt if no_codes or "slow-times" in sheet.stated.accept else _without_heaps(sheet, rt, accuracy)


def _without_heaps(sheet: Sheet, rt: Floats, accuracy: Marks | None) -> Floats:
    """Slow times may pile up where no responses do: on stop trials, or on trials that are marked wrong."""
    stop, found = sheet.stop, False
    for _ in range(MOST_HEAPS):
        question = None
        for low, high, is_last in _heaps(np.sort(cells.sample(rt, rt > 0, 100_000))):
            rows = (rt >= low) & (rt <= high)
            heap = f"pile up at {low:g} s" if low == high else f"pile up from {low:g} to {high:.3g} s"
            wrong = accuracy is not None and cells.share(accuracy == 1, rows) < 0.05
            if _mostly_on_stop_trials(rows, stop) or (wrong and (is_last or rows.sum() >= 20)):
                if _mostly_on_stop_trials(rt > high, stop):  # The waiting time varies.
                    rows |= rt > min(high, rt[(rt > 0) & ~rows & ~stop].max(initial=0))
                rt, found = sheet.unanswered(rt, rows, f"whose times {heap}"), True
                break
            question = _question(sheet, f"{rows.sum():,} response times {heap}", low) if is_last else question
        else:
            if question:
                raise question
            break
    if (found or cells.share(rt > 0, stop) > 0.95) and (go := cells.sample(rt, (rt > 0) & ~stop)).size:
        # No race lets many failed stops be slower than nearly all go responses.
        late = stop & (rt > np.quantile(go, 0.99 if found else 0.9, method="higher"))
        if late.sum() >= 10 and (share := cells.share(late, stop)) > (0.04 if found else 0.3):
            finding = f"{share:.0%} of the stop trials are slower than nearly all go trials"
            raise _question(sheet, finding, float(np.ceil(go.max() * 100 + 0.01) / 100), likely=False)
    return rt


def _mostly_on_stop_trials(rows: Booleans, stop: Booleans) -> bool:
    enough = np.count_nonzero(rows & stop) >= FEWEST_IN_A_HEAP
    return bool(enough) and cells.share(rows, stop) > 2 * cells.share(rows, ~stop)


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
            if height[at := int(height.argmax())] <= HEAP_HEIGHT:
                break
            height[last[at] : ends[at]] = 0
            if inside[at] > HEAP_HEIGHT * inside[first[at] : last[at]].max(initial=1):
                heap = ordered[below[at] : below[ends[at]]]
                is_last = len(ordered) - below[ends[at]] <= 0.05 * len(heap)
                low, middle = np.quantile(heap, [0.1, 0.5], method="nearest").tolist()
                if cells.share(heap == middle) > 0.6:
                    yield middle, middle, is_last
                else:  # A deadline is a round number, and the window may begin with a late response or two.
                    yield float(np.floor(low * 100 + 1e-9) / 100), heap[-1] * (1 + width / 2), is_last


def _question(sheet: Sheet, finding: str, deadline: float, likely: bool = True) -> Question:
    question = sheet.ask(f"{finding}.", likely=likely).offer("If they ran out of time", deadline=deadline)
    return question.offer("If they are responses", accept="slow-times")
