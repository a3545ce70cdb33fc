"""Whether a file logs each delay before or after the staircase has moved, and the delay that was in force."""

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.io.sheet import Sheet

SAME = 1e-4  # seconds
EVIDENCE = 50_000  # stop trials


class StopTrials:
    """The rows of the stop trials, person by person, and how each ended."""

    def __init__(self, stop: Booleans, rt: Floats, people: pd.Categorical) -> None:
        rows = np.flatnonzero(stop)
        self.people = people.codes
        who = self.people.take(rows)
        if (who[1:] < who[:-1]).any():
            rows, who = rows[np.argsort(who, kind="stable")], np.sort(who)
        self.rows = rows
        self.stopped = np.isnan(rt).take(rows)
        self.follows = np.r_[False, who[1:] == who[:-1]]

    def share_logged_after(self, logged: Floats) -> float:
        """How often the delay moves with the outcome of its own trial rather than of the trial before.

        Only where the two outcomes differ does this tell them apart. It is 0 for a staircase logged as it was
        in force, under one half for fixed delays, and 1 for one logged after it moved. Weak evidence gives 0.
        """
        moves = np.diff(logged[self.rows[:EVIDENCE]])
        stopped = self.stopped[:EVIDENCE]
        telling = self.follows[1:EVIDENCE] & (stopped[1:] != stopped[:-1]) & (np.abs(moves) > SAME)
        count = np.count_nonzero(telling)
        own = np.count_nonzero(((moves > 0) == stopped[1:]) & telling)
        return own / count if count and (own - count / 2 > 1.5 * np.sqrt(count) or own == count >= 7) else 0.0


def delays_in_force(sheet: Sheet, name: str, logged: Floats, delays: Floats, stops: StopTrials) -> Floats:
    """The delay of each of `stops`, from what is `logged` on all rows: `delays` on those of `stops`."""
    if sheet.stated.ssd_logged is None:
        after = stops.share_logged_after(logged)
        if 0.6 < after < 0.95:
            raise sheet.refuse(
                f"{name!r} mostly moves with the outcome of its own trial, as if it were logged after the "
                "staircase moved. If it was, give `--ssd-logged after`; if it is the delay in force, "
                "`--ssd-logged before`."
            )
        if after < 0.95:
            return delays
    elif sheet.stated.ssd_logged == "before":
        return delays
    previous = np.where(stops.follows, np.roll(delays, 1), np.nan)
    direction = np.where(stops.stopped, 1.0, -1.0)
    moves = np.round((delays - previous) * direction, 5)
    step = np.zeros(len(delays))
    for outcome in (stops.stopped, ~stops.stopped):
        sizes, counts = np.unique(moves[outcome & (moves > SAME)], return_counts=True)
        if not len(sizes):
            raise sheet.refuse(
                f"{name!r} follows no staircase, so the delays in force cannot be worked out from it."
            )
        step[outcome] = sizes[counts.argmax()]
    # The last value logged is the one in force, unless the staircase was reset or is one of several.
    at_bound = np.abs(delays - np.where(stops.stopped, np.nanmax(delays), np.nanmin(delays))) < SAME
    row_above = np.where(
        (stops.rows > 0) & (stops.people[stops.rows - 1] == stops.people[stops.rows]),
        logged[stops.rows - 1],
        np.nan,
    )
    in_force = delays - direction * step
    for candidate in (row_above, previous):
        move = (delays - candidate) * direction
        in_force = np.where(
            (np.abs(move - step) < SAME) | (at_bound & (move > -SAME) & (move < step)), candidate, in_force
        )
    if sheet.stated.ssd_logged is None and np.mean(np.abs(in_force - previous)[stops.follows] < SAME) < 0.9:
        raise sheet.refuse(
            f"{name!r} is logged after the staircase moved, and its steps vary. Name the delay in force with "
            "`--column ssd=NAME`, or give `--ssd-logged after` to undo the commonest step."
        )
    sheet.notes.append(
        f"{name!r} is logged after the staircase moved; each trial gets the delay that was in force."
    )
    return in_force
