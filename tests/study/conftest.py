import subprocess
import sys
import textwrap
from types import SimpleNamespace

import attrs
import pandas as pd
import pytest

import racesim as rs


@attrs.frozen
class Trials:
    trials: int = 5


@attrs.frozen
class Normal:
    """The smallest generator: `x` is normal."""

    mean: float = 0.0
    sd: float = 1.0

    def simulate(self, design, rng):
        trials = pd.DataFrame({"x": rng.normal(self.mean, self.sd, design.trials)})
        return rs.Simulation(
            trials=trials, truth=rs.Truth(values={"mean": self.mean, "design.n": design.trials})
        )


@attrs.frozen
class People:
    people: int = 4
    extra: int = 0

    def simulate(self, design, rng):
        people = {}
        for number in range(self.people + rng.integers(self.extra + 1)):
            people[f"{number:03}"] = person = Normal(mean=number).simulate(design, rng)
            person.trials["participant"] = f"{number:03}"
        return rs.SampleSimulation(people=people, truth=rs.Truth(values={"grand": (self.people - 1) / 2}))


def mean(data):
    return {"mean": data["x"].to_numpy().mean()}


def noisy(data, rng, scale=1.0):
    value = data["x"].iloc[0] + scale * rng.normal()
    return {"mean": (value, value - 2, value + 2)}


def study(**changes):
    parts = {"generator": Normal(), "design": Trials(), "estimators": {"mean": mean, "noisy": noisy}}
    return rs.Study(**{**parts, "replications": 6, "seed": 1, **changes})


def run(study, out=None, **options):
    return study.run(out, **{"workers": 1, "progress": False, **options})


@pytest.fixture
def toy():
    return SimpleNamespace(
        Normal=Normal, People=People, Trials=Trials, mean=mean, noisy=noisy, study=study, run=run
    )


@pytest.fixture
def exported(tmp_path):
    """The bytes of an export."""
    return lambda results: results.export(tmp_path / "export.csv", overwrite=True).read_bytes()


@pytest.fixture
def fits_made(monkeypatch):
    """The names of the estimators of all the fits made in this process, but for the guard's replays."""
    from racesim.execution import engine
    from racesim.study.guard import Guard

    names, original, repeats = [], engine._Work.attempt, Guard._repeats

    def counting(work, fitter, *rest):
        names.append(fitter.name)
        return original(work, fitter, *rest)

    def uncounted(*arguments):
        before = len(names)
        try:
            return repeats(*arguments)
        finally:
            del names[before:]

    monkeypatch.setattr(Guard, "_repeats", uncounted)
    monkeypatch.setattr(engine._Work, "attempt", counting)
    return names


@pytest.fixture
def script(tmp_path):
    """Writes a Python file, and starts it in its folder."""

    def start(source, *arguments, name="script.py", **options):
        (tmp_path / name).write_text(textwrap.dedent(source))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, name, *arguments], cwd=tmp_path, **pipes, **options)

    return start
