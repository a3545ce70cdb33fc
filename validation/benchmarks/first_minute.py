"""The first minute.

By the clock, from the start of Python. A first study begins with no compiled code, ends with its report, and
must say once that it is compiling. Its second run must compile nothing. The stop-signal study is the
README's, and the other is the `MarkovSwitching` study of the manual with two hidden Markov estimators. Two
workers together must compile no more than one does. The read-only install is a copy of the package that its
user cannot write to.
"""

import os
import shutil
import stat
import tempfile
from importlib.util import find_spec
from pathlib import Path

from timing import Floor, Limit, Timing, python

ALL_CORES = True
DEPENDENCIES = "import attrs, filelock, loky, numba, pandas, pyarrow.parquet, scipy.fft, scipy.linalg, tqdm"
SWITCHING = """
import racesim as rs
fast = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7)
slow = rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9)
study = rs.Study(
    generator=rs.MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8),
    design=rs.Design(trials=500),
    estimators={"binned": rs.BinnedHMM(states=2, bins=20), "gaussian": rs.GaussianHMM(states=2)},
    sweep=rs.grid({"generator.states.slow.rt.mean": [0.75, 0.9, 1.05], "design.trials": [100, 500]}),
    replications=20,
)
"""
README = Path(__file__).parents[2] / "README.md"
STUDIES = {"switching": SWITCHING, "stop-signal": README.read_text().split("```python")[1].split("```")[0]}
UNUSED = {"switching": ("nuts", "ex_gaussian", "inhibition", "ddm"), "stop-signal": ("markov", "hmm", "ddm")}
NOTICE = "Compiling for this processor"


def quickest(*arguments):
    return min(python(*arguments).clock for _ in range(3))


def run(folder, kind, out, workers=1, **options):
    """The seconds that it takes, and what Numba has saved."""
    (folder / "study.py").write_text(STUDIES[kind])
    options["env"] = os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"} | options["env"]
    used = python(
        "-m", "racesim", "run", "study.py", "--out", out, "--workers", workers, cwd=folder, **options
    )
    saved = [line for line in used.output.splitlines() if "data saved to" in line]
    assert used.errors.count(NOTICE) == bool(saved), used.errors
    assert not [line for line in saved if any(name in line for name in UNUSED[kind])], saved
    return used.clock, saved


def first_studies(folder, kind):
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    cold, saved = run(folder, kind, "first", env=cache)
    warm, again = run(folder, kind, "second", env=cache)
    assert saved and not again, again
    yield Timing(f"first {kind} study", "", cold, Limit(30), f"It compiles {len(saved)} functions.")
    yield Timing(f"second {kind} study", "", warm, Limit(30))
    took, together = run(folder, kind, "third", workers=2, env={"NUMBA_CACHE_DIR": str(folder / "shared")})
    assert len(together) <= len(saved), together
    yield Timing(f"first {kind} study, on two workers", "", took, Limit(30))


def read_only(folder):
    package = Path(find_spec("racesim").origin).parent
    shutil.copytree(package, folder / "site" / "racesim", ignore=shutil.ignore_patterns("__pycache__"))
    places = [folder / "site", *(folder / "site").rglob("*")]
    (home := folder / "home").mkdir()
    options = {"env": {"PYTHONPATH": str(folder / "site"), "HOME": str(home), "XDG_CACHE_HOME": str(home)}}
    if not os.getuid():  # Nothing is read-only to root, unless it gives up that power.
        options["before"] = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    for place in places:
        place.chmod(stat.S_IMODE(place.stat().st_mode) & 0o555)
    took, saved = run(home, "switching", "first", **options)
    assert (
        saved
        and all(str(home) in line for line in saved)
        and not run(home, "switching", "next", **options)[1]
    )
    yield Timing("first switching study, in a read-only install", "", took, Limit(30))


def timings(thorough):
    yield Timing("`racesim --help`", "", quickest("-m", "racesim", "--help"), Limit(0.3))
    yield Timing("`import racesim`", "", quickest("-c", "import racesim"), Limit(0.3))
    floor = Floor("importing its dependencies", quickest("-c", DEPENDENCIES), 1.5)
    yield Timing("`from racesim import *`", "", quickest("-c", "from racesim import *"), floor)
    for kind in STUDIES:
        with tempfile.TemporaryDirectory() as folder:
            yield from first_studies(Path(folder), kind)
    with tempfile.TemporaryDirectory() as folder:
        yield from read_only(Path(folder))
