import subprocess
import sys

import numpy as np

import racesim as rs
from racesim.numerics import compiling

PROGRAM = """
import numpy as np, racesim as rs
from numba.core import compiler
compiled = []
original = compiler.compile_extra
compiler.compile_extra = lambda *given, **named: compiled.append(given[2]) or original(*given, **named)
race = rs.Race(go=rs.Wald(drift=3, threshold=1, t0=0.2), stop=rs.ExGaussian(mu=0.2, sigma=0.03, tau=0.05))
design = rs.Design(trials=100, stop_share=0.3, ssd=rs.Staircase())
trials = race.simulate(design, np.random.default_rng(1)).trials
rs.Bayes(race, ess=20, rhat=1.5).fit(trials, 1)
print(compiled)
"""


def test_a_second_run_compiles_nothing():
    runs = [
        subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
        for _ in range(2)
    ]
    assert runs[1].stdout.strip() == "[]"


def test_the_cache_goes_stale_when_an_imported_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_PACKAGE_PARENT", tmp_path)
    (package := tmp_path / "racesim").mkdir()
    (package / "a.py").write_text("from racesim.b import x\n")
    (package / "b.py").write_text("from racesim.c import x\n")
    stamps = []
    for changed, text in [("c", "x = 1"), ("unrelated", "x = 5"), ("c", "x = 2")]:
        (package / f"{changed}.py").write_text(text)
        compiling._stamp.cache_clear()
        compiling._source_and_imports.cache_clear()
        stamps.append(compiling._stamp(package / "a.py"))
    assert stamps[0] == stamps[1] != stamps[2]


def test_formulas_broadcast_like_numpy():
    from racesim.parameters.fields import with_values

    drifts, times = np.linspace(0.5, 4, 37)[:, None], np.linspace(0.1, 2, 11)
    together = with_values(rs.Wald(drift=1, threshold=1), {"drift": drifts}).logsf(times)
    one_by_one = [rs.Wald(drift=drift, threshold=1).logsf(times) for drift in drifts.ravel()]
    np.testing.assert_array_equal(together, one_by_one)


def test_a_cache_whose_types_were_since_renamed_is_passed_over(tmp_path):
    source = """
from typing import NamedTuple
from racesim.numerics import kernel
class NAME(NamedTuple):
    x: float
@kernel
def first(pair):
    return pair.x
print(first(NAME(2.0)))
"""
    for name in ("Before", "After"):
        (tmp_path / "kernels.py").write_text(source.replace("NAME", name))
        command = [sys.executable, "-B", "-c", "import kernels"]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "2.0\n"
