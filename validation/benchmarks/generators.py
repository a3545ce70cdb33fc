"""Generators and controllers.

One session, from the design to a DataFrame and its truth. Sizes are trials. The floor is drawing as many
random numbers with NumPy, and building the same DataFrame from finished columns. A session with hidden states
also decodes them under the true parameters, for its ceiling, which the floor does not. Nor does it call
Python on each stop trial, search for the stop runner's quantiles, which a correlation needs, or redraw stop
trials until their delays settle, as a parameter that follows the SSD does.
"""

from functools import partial

import numpy as np
import pandas as pd
from models import GO, RACE, STATES, STOP, SWITCHING, stop_task
from scipy import stats
from timing import Floor, Timing, seconds

import racesim as rs

SIZES = (96, 960, 9600)
PEOPLE = 20
rng = np.random.default_rng(1)


def floor(simulation, normals, uniforms):
    """`normals` and `uniforms` are how many of each a trial needs."""
    people = list(simulation.people.values()) if isinstance(simulation, rs.SampleSimulation) else [simulation]
    columns, trials = {name: column.array for name, column in people[0].trials.items()}, len(people[0].trials)

    def work():
        rng.standard_normal(int(normals * trials)), rng.random(int(uniforms * trials))
        return pd.DataFrame(columns)

    return len(people) * seconds(work)


def own_controller(history):
    return history.rng.uniform(0.1, 0.5)


def cases(trials):
    """Each job's generator and design, and the normal and uniform numbers that a trial needs."""
    stopping, plain = partial(stop_task, trials), rs.Design(trials=trials, blocks=4)
    broken = {
        "slowing": rs.Slowing(after_stop=0.03),
        "fast_guesses": rs.Outliers(share=0.02, low=0.05, high=0.2),
    }
    drifting = {
        "wandering": rs.Wandering("threshold", sd=0.16, persistence=0.97),
        "slow_outliers": rs.Lapses(share=0.02, median=1.8),
    }
    diffusing = rs.Race(go=rs.DDM(drift=1.3, boundary=1.4, t0=0.25), stop=STOP)
    with_ssd = rs.Race(go=GO, stop=rs.with_changes(STOP, {"mu": rs.linear(0.19, {"ssd": -0.1})}))
    people = {"model": RACE, "people": PEOPLE, "parameters": {"stop.mu": stats.uniform(0.15, 0.1)}}
    return {
        "`Race`, `Staircase`": (RACE, stopping(), 2.5, 4.25),
        "`Race`, `FixedSSD`": (RACE, stopping(rs.FixedSSD([0.1, 0.3, 0.5])), 2.5, 4.5),
        "`Race`, `ReplaySSD`": (RACE, stopping(rs.ReplaySSD(rng.uniform(0.1, 0.5, 50))), 2.5, 4.25),
        "`Race`, a controller in Python": (RACE, stopping(own_controller), 2.5, 4.5),
        "`Race` of a DDM": (diffusing, stopping(), 2.5, 4),
        "`Race` with `Slowing` and `Outliers`": (rs.with_changes(RACE, broken), stopping(), 2.5, 5.25),
        "`Race` with `Wandering` and `Lapses`": (rs.with_changes(RACE, drifting), stopping(), 3.5, 5.25),
        "`Race` with a correlation": (rs.with_changes(RACE, {"correlation": 0.4}), stopping(), 2.5, 4.25),
        "`Race` with a parameter that follows the SSD": (with_ssd, stopping(), 2.5, 3),
        "`Choice`": (rs.Race(go=STATES["fast"]), plain, 1, 4),
        "`MarkovSwitching`": (SWITCHING, plain, 1, 5),
        "`DwellSwitching`": (rs.DwellSwitching(states=STATES, dwell=7, regularity=4), plain, 1, 4.3),
        "`ScheduledSwitching`": (
            rs.ScheduledSwitching(states=STATES, schedule=["slow", "fast"]),
            plain,
            1,
            4,
        ),
        f"`Population`, {PEOPLE} kept people": (rs.Population(**people, seed=3), stopping(), 2.5, 4.25),
        f"`Population`, {PEOPLE} new people": (rs.Population(**people, redraw=True), stopping(), 2.5, 4.25),
    }


def timings(thorough):
    for trials in SIZES:
        for job, (generator, design, normals, uniforms) in cases(trials).items():
            work = partial(generator.simulate, design, rng)
            most = 3 if (job, trials) == ("`Race`, `Staircase`", 960) else np.inf
            beside = Floor("random numbers and a DataFrame", floor(work(), normals, uniforms), most)
            yield Timing(job, trials, seconds(work), beside)
