"""Commands.

CPU time of the whole process, with one worker and a warm cache. For a study, which is that of `racesim new`
with six conditions and three estimators, sizes are replications; `validate` has half as many, and `plan` five
times as many people. For data they are people, of 400 trials each. The floor is a Python that imports NumPy
and pandas.
"""

import tempfile
from pathlib import Path

from models import RACE, SWITCHING, sample, stop_task
from timing import HERE, Floor, Timing, python

import racesim as rs

OWN = f"""
import sys
sys.path.append({str(HERE)!r})
import models
planner = models.planner(100)
def median(data):
    return {{"ssrt": data.rt[data.ssd.isna()].median() - data.ssd.mean()}}
"""


def for_a_study(replications):
    """Each job's name and arguments, in the order in which they need each other."""
    count = f"--replications {replications}"
    return {
        "run": f"run study.py {count} --workers 1 --out run",
        "status": "status run",
        "report": "report run",
        "export": "export run estimates.csv",
        "prune": "prune run",
        "simulate": f"simulate study.py {count} --condition 0 --out trials.csv",
        "merge": "merge run --out merged",
        "validate": f"validate own.py:median --battery ssrt --replications {replications // 2} --workers 1",
        "plan": f"plan own.py --simulations {5 * replications} --workers 1",
    }


def for_data(people):
    return {
        "describe": "describe stopping.csv",
        "convert": "convert stopping.csv --to emc2 --out converted.csv",
        **{
            f"fit --estimator {name}": f"fit {file}.csv --estimator {name} --workers 1"
            for name, file in [("ssrt-integration", "stopping"), ("hmm", "switching"), ("rdex", "stopping")]
        },
        "tailor": "tailor switching.csv --estimator hmm --replications 2 --workers 1",
    }


def timings(thorough):
    floor = Floor("importing pandas", min(python("-c", "import numpy, pandas").cpu for _ in range(3)))

    def timed(folder, size, jobs):
        for job, arguments in jobs.items():
            took = python("-m", "racesim", *arguments.split(), cwd=folder).cpu
            yield Timing(f"`racesim {job}`", size, took, floor)

    for replications, people in [(4, 1), (20, 4), (200, 40)]:
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath("own.py").write_text(OWN)
            sample(RACE, stop_task(400), people).trials.to_csv(folder / "stopping.csv", index=False)
            sample(SWITCHING, rs.Design(trials=400), people).trials.to_csv(
                folder / "switching.csv", index=False
            )
            if people == 1:
                yield from timed(
                    folder, "", {"list": "list", "new": "new study.py", "check": "check own.py:median"}
                )
            else:
                python("-m", "racesim", "new", "study.py", cwd=folder)
            yield from timed(folder, replications, for_a_study(replications))
            yield from timed(folder, people, for_data(people))
