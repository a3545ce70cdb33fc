"""After any edit a rerun equals a fresh run, and any workers give what the calling process gives."""

import importlib
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs
from racesim.execution import modules
from racesim.execution.fingerprints import fingerprint
from racesim.study import guard


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Writes files in a user's folder. `restart` forgets their modules, as a new Python would."""

    class Lab:
        folder = tmp_path / "lab"

        def write(self, files):
            for name, text in files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(textwrap.dedent(text))
            importlib.invalidate_caches()

        def restart(self):
            for name in [name for name in sys.modules if name.startswith("lab_")]:
                del sys.modules[name]

        def notebook(self, code):
            cells = {"__name__": "__main__"}
            exec(textwrap.dedent(code), cells)
            return cells

    Lab.folder.mkdir()
    monkeypatch.syspath_prepend(Lab.folder / "site-packages")
    monkeypatch.syspath_prepend(Lab.folder)
    monkeypatch.chdir(Lab.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield Lab()
    Lab().restart()


@pytest.fixture
def estimates(toy):
    """The distinct estimates of a study of one estimator, or of a sweep over several."""

    def run(*estimators, out=None, **options):
        sweep = rs.grid({"estimators.e": list(estimators)}) if len(estimators) > 1 else None
        study = toy.study(generator=toy.Normal(0.5, 0.0), estimators={"e": estimators[0]}, sweep=sweep)
        rows = toy.run(study, out, **options).tables.estimates
        assert set(rows["status"]) == {"ok"}
        return rows["estimate"].round(9).unique().tolist()

    return run


INSTALLED = {
    "site-packages/lab_package.py": """
        SHIFT = 0.0
        def method(q): return lambda data: {"mean": q}
        def default(q): return lambda data, q=q: {"mean": q}
        def shifted(data): return {"mean": SHIFT}
        LAMBDAS = [lambda data: {"mean": 0.3}, lambda data: {"mean": 0.7}]
    """
}
# Each gives 0.3 with the first filling and 0.7 with the second.
EDITS = {
    "keyword": ("def e(d): return {'mean': (d.x * 0 + 0.3).clip(?=0.7).mean()}", "upper", "lower"),
    "query": ("CUT = ?\ndef e(d): return {'mean': 0.3 + 0.08 * len(d.query('x > @CUT'))}", 1, 0),
    "query in a constant": (
        "CUT = ?\nRULE = 'x > @CUT'\ndef e(d): return {'mean': 0.3 + 0.08 * len(d.query(RULE))}",
        *(1, 0),
    ),
    "eval": ("Q = ?\ndef e(d): return {'mean': eval('Q')}", 0.3, 0.7),
    "computed name": ("Q1 = ?\ndef e(d): return {'mean': globals()[f'Q{1}']}", 0.3, 0.7),
    "installed closure": ("import lab_package\ne = lab_package.method(?)", 0.3, 0.7),
    "installed default": ("import lab_package\ne = lab_package.default(?)", 0.3, 0.7),
    "installed lambda": ("import lab_package\ne = lab_package.LAMBDAS[?]", 0, 1),
    "namesakes": (
        "from ? import e as c\ndef e(d): return {'mean': 0.7 if callable(c) else 0.3}",
        "math",
        "lab_e",
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_seen_by_a_rerun_a_sweep_and_the_digest(edit, lab, estimates, tmp_path, toy):
    lab.write({**INSTALLED, "lab_e.py": "def e(): pass"})
    code, *fillings = EDITS[edit]
    old, new = (lab.notebook(code.replace("?", str(filling)))["e"] for filling in fillings)
    assert estimates(old, out=tmp_path / "out") == [0.3]
    assert fingerprint(old) != fingerprint(new)
    assert estimates(new, out=tmp_path / "out") == [0.7]
    assert estimates(old, new) == [0.3, 0.7]


def test_workers_get_the_variables_that_only_a_text_names(lab, estimates):
    both = [
        lab.notebook(EDITS[edit][0].replace("?", q))["e"] for edit, q in (("query", "0"), ("eval", "0.2"))
    ]
    assert estimates(*both, workers=2) == [0.7, 0.2]


def test_parts_with_one_digest_stay_apart(estimates, toy):
    class Opaque:
        def __init__(self, q):
            self.q = q

        def __getstate__(self):
            return {}

        def __call__(self, data):
            return {"mean": self.q}

        def simulate(self, design, rng):
            return toy.Normal(self.q, 0.0).simulate(design, rng)

    both = [Opaque(0.3), Opaque(0.7)]
    assert fingerprint(both[0]) == fingerprint(both[1])
    assert estimates(*both) == [0.3, 0.7]
    study = toy.study(sweep=rs.grid({"generator": both}), estimators={"mean": toy.mean})
    assert toy.run(study).tables.estimates["estimate"].round(9).unique().tolist() == [0.3, 0.7]


def test_a_sweeps_copies_of_a_built_in_model_share_their_data_sets():
    race = rs.Race(
        go=rs.Wald(
            drift=rs.by("cue", values={"a": 3.0, "b": 2.0}), threshold=rs.linear(1.5, {"trial": 0.001})
        )
    )
    study = rs.Study(
        generator=rs.Population(model=race, people=3, parameters={"go.t0": stats.uniform(0.1, 0.1)}),
        design=rs.Design(trials=8, factors={"cue": ["a", "b"]}),
        estimators={"q": lambda data, q=0.5: {"q": data.rt.quantile(q)}},
        sweep=rs.grid({"generator.people": [2, 4], "design.trials": [4, 6], "estimators.q.q": [0.1, 0.2]}),
    )
    assert len(study._cells().sources) == 4


@pytest.mark.parametrize(
    "body",
    [
        "from lab_folder.helper import Q",
        "from lab_folder import helper; Q = helper.Q",
        "import lab_folder.helper; Q = lab_folder.helper.Q",
        "from lab_folder.outer import q; Q = q()",
        "import importlib; Q = importlib.import_module('lab_folder.helper').Q",
    ],
)
def test_a_helper_that_a_function_imports_from_a_plain_folder_counts(body, lab):
    found = []
    for helper in ("Q = 0.3", "Q = 0.3  # the same\nUNUSED = 1", "Q = 0.7"):
        outer = "def q():\n from .helper import Q\n return Q"
        lab.write({"lab_folder/helper.py": helper, "lab_folder/outer.py": outer})
        lab.restart()
        found.append(fingerprint(lab.notebook(f"def e(d): {body}; return Q")["e"]))
    assert found[0] == found[1] != found[2]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs a C compiler")
def test_a_rebuilt_extension_counts(lab, script, tmp_path):
    source = """
        #include <Python.h>
        static PyObject *q(PyObject *self, PyObject *none) { return PyFloat_FromDouble(Q); }
        static PyMethodDef methods[] = {{"q", q, METH_NOARGS}, {NULL}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "lab_c", NULL, -1, methods};
        PyMODINIT_FUNC PyInit_lab_c(void) { return PyModule_Create(&module); }
    """
    lab.write({"c.c": source})
    include, found = Path(sysconfig.get_path("include")), []
    if not (include / "Python.h").exists():
        pytest.skip("needs Python's headers")
    for q in (0.3, 0.7):
        build = ["cc", "-shared", "-fPIC", f"-DQ={q}", f"-I{include}", "c.c", "-o", tmp_path / "lab_c.so"]
        subprocess.run(build, check=True)
        code = """
            from racesim.execution.fingerprints import fingerprint
            from lab_c import q
            def late(data):
                import lab_c
            print(fingerprint(lambda data: q()), fingerprint(late))
        """
        found += script(code).communicate()[0].split()
    assert len(found) == len(set(found)) == 4


@pytest.mark.parametrize("decorator", ["numba.njit", "functools.cache"])
def test_a_compiled_or_cached_helper_follows_its_constants(decorator, lab, estimates, tmp_path):
    cells = lab.notebook(f"""
        import functools, numba
        Q = 0.1
        @{decorator}
        def inner(): return Q
        @{decorator}
        def outer(): return inner()
        def e(data): return {{"mean": outer()}}
        outer()
    """)
    for cells["Q"] in (0.3, 0.7, 0.3):
        assert estimates(cells["e"], out=tmp_path / "out") == [cells["Q"]]


def test_what_numba_cannot_compile_again_is_refused_after_a_change(lab, estimates):
    cells = lab.notebook("""
        import numba
        Q = 0.3
        helper = numba.vectorize(lambda x: Q)
        def e(data): return {"mean": helper(1.0)}
    """)
    assert estimates(cells["e"]) == estimates(cells["e"]) == [0.3]
    cells["Q"] = 0.7
    with pytest.raises(rs.InputError, match="Define it again"):
        estimates(cells["e"])


HELPER = """
    import threading
    LOCK = threading.Lock()
    Q = 0.5
    def locked(data):
        with LOCK:
            return {"mean": Q}
    def free(data): return {"mean": Q}
"""


@pytest.mark.parametrize(
    "use",
    [
        "e = lab_helper.locked",
        "def e(d): return lab_helper.locked(d)",
        "def e(d):\n import lab_helper\n return lab_helper.locked(d)",
        "def e(d):\n from lab_helper import free\n return free(d)",
    ],
)
def test_workers_get_what_the_study_set_in_a_helper(use, lab, estimates):
    lab.write({"lab_helper.py": HELPER})
    cells = lab.notebook(f"import lab_helper\nlab_helper.Q = 0.9\n{use}")
    assert estimates(cells["e"], workers=2) == estimates(cells["e"]) == [0.9]


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's C library")
def test_a_helper_with_a_c_library_travels_and_resumes(lab, estimates, tmp_path, toy):
    helper = """
        import ctypes
        LIBRARY, Q = ctypes.CDLL("libm.so.6"), 0.5
        root = LIBRARY.sqrt
        root.restype, root.argtypes = ctypes.c_double, [ctypes.c_double]
        def e(data): return {"mean": root(Q) if LIBRARY else 0}
    """
    lab.write({"lab_helper.py": helper})
    for workers in (2, 1):
        lab.restart()
        cells = lab.notebook("import lab_helper\nlab_helper.Q = 0.25")
        assert estimates(cells["lab_helper"].e, out=tmp_path / "out", workers=workers) == [0.5]
    assert rs.Results(tmp_path / "out").status().stale == {}


def test_workers_never_run_a_helper_as_edited_since_its_import(lab, estimates):
    lab.write({"lab_helper.py": HELPER})
    cells = lab.notebook("import lab_helper\ndef e(d):\n from lab_helper import free\n return free(d)")
    lab.write({"lab_helper.py": HELPER.replace(": Q", ": 2 * Q")})
    assert estimates(cells["e"], workers=2) == [0.5]
    with pytest.raises(rs.InputError, match=r"lab_helper\.locked is not what importing"):
        estimates(cells["lab_helper"].locked, workers=2)


def test_the_digest_owes_nothing_to_the_platform(lab):
    code = """
        import os, pathlib
        import numpy as np
        from {path} import join
        TABLE, TEXT, RELATIVE = pathlib.Path(__file__).parent / "table.csv", __file__, {relative!r}
        LEVELS, GRID, Q = np.array([1, 2], np.{integer}), np.array([0.1, 3.0]) * {one}, 0.3 * {one}
        def e(data): return TABLE, TEXT, RELATIVE, LEVELS, GRID, Q, join, '''two
            lines'''
    """
    linux = code.format(path="posixpath", relative="a/b.csv", integer="int64", one=1.0)
    windows = code.format(path="ntpath", relative="a\\b.csv", integer="int32", one=np.nextafter(1, 2))
    lab.write(
        {"here/study.py": linux, "there/study.py": "", "there/edited.py": linux.replace("0.3", "0.3000001")}
    )
    (lab.folder / "there/study.py").write_text(textwrap.dedent(windows), newline="\r\n")
    here, there, edited = (
        fingerprint(runpy.run_path(str(lab.folder / name), run_name="study")["e"])
        for name in ("here/study.py", "there/study.py", "there/edited.py")
    )
    assert here == there != edited


def test_a_class_is_not_taken_for_a_module_on_a_disk_that_ignores_case(monkeypatch):
    expected = modules.source_digest("racesim.api")
    monkeypatch.setattr(Path, "is_file", lambda path: path.with_name(path.name.lower()).exists())
    assert runpy.run_path(modules.__file__)["source_digest"]("racesim.api") == expected
    assert modules.origins("racesim.runners", ["DDM"]) == [rs.DDM.__module__]


# Each reads its number from cut.txt, or from the variable LAB_CUT.
READERS = {
    "file": "float(open('cut.txt').read())",
    "file of a computed name": "float(open('TUC'[::-1].lower() + '.TXT'.lower()).read())",
    "variable": "float(os.environ['LAB_CUT'])",
    "program": "float(subprocess.check_output([sys.executable, '-ISc', 'print(open(\"cut.txt\").read())']))",
}


@pytest.fixture
def set_cut(lab, monkeypatch):
    def set_cut(value):
        lab.write({"cut.txt": repr(value)})
        monkeypatch.setenv("LAB_CUT", repr(value))

    return set_cut


def reader(lab, name):
    return lab.notebook(f"import os, subprocess, sys\ndef e(data): return {{'mean': {READERS[name]}}}")["e"]


@pytest.mark.parametrize("name", READERS)
def test_what_a_function_reads_is_guarded(name, lab, set_cut, toy, tmp_path, exported, fits_made, caplog):
    study, out = toy.study(estimators={"e": reader(lab, name), "mean": toy.mean}), tmp_path / "out"
    set_cut(0.3)
    before = exported(toy.run(study, out))
    fits_made.clear()
    set_cut(0.3 * (1 + 1e-12))  # as another platform might
    assert exported(toy.run(study, out)) == before and not fits_made and not caplog.text
    set_cut(0.30001)
    assert study.status(out).stale == {"e": 6} and exported(rs.Results(out)) == before
    results = toy.run(study, out)
    assert fits_made == ["e"] * 6 and "estimator 'e' no longer gives" in caplog.text
    assert before != exported(results) == exported(toy.run(study))
    assert results.status().stale == {"e": 6} and results.delete_stale() == 6
    assert exported(rs.Results(out)) == exported(results)


@pytest.mark.parametrize("shard", [None, "7/8"])
@pytest.mark.parametrize("changed", ["trials", "truth"])
def test_what_a_generator_reads_is_guarded_for_built_in_estimators(changed, shard, set_cut, toy, tmp_path):
    class Reading:
        def simulate(self, design, rng):
            read = {"trials": 0.0, "truth": 0.0, changed: float(Path("cut.txt").read_text())}
            rt = rng.uniform(0.4, 0.6, 20) + read["trials"]
            trials = pd.DataFrame({"rt": rt, "ssd": np.tile([np.nan, 0.2], 10)})
            trials.loc[[1, 3, 5], "rt"] = np.nan
            return rs.Simulation(trials=trials, truth=rs.Truth(values={"ssrt": read["truth"]}))

    study = toy.study(generator=Reading(), estimators={"m": rs.MeanSSRT()}, replications=16, keep="trials")
    found = []
    for cut, out in ((0.3, "a"), (0.7, "a"), (0.7, "b")):
        set_cut(cut)
        results = toy.run(study, tmp_path / out, shard=shard)
        found.append((results.estimates().to_csv(), results.kept("trials").to_csv()))
    assert found[0] != found[1] == found[2]


def test_a_slow_estimator_is_replayed_only_for_a_reason(lab, set_cut, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "FIRST_SECONDS", 0)
    monkeypatch.setattr(guard, "FURTHER_SECONDS", 0)

    def slow(data):
        with Path("calls.txt").open("a") as calls:
            calls.write("x")
        return {"mean": float(Path(folder, "cut.txt").read_text()) // 0.1}

    def calls_of(study):
        before = len(Path("calls.txt").read_text())
        toy.run(study, tmp_path / "out")
        return len(Path("calls.txt").read_text()) - before

    folder = str(lab.folder)
    monkeypatch.chdir(tmp_path)
    Path("calls.txt").touch()
    study = toy.study(estimators={"slow": slow})
    set_cut(0.35)
    assert [calls_of(study), calls_of(study)] == [6, 0]
    assert calls_of(study.replace(replications=8)) == 1 + 2
    set_cut(0.36)
    assert [calls_of(study), calls_of(study)] == [1, 0]
    set_cut(0.75)
    assert [calls_of(study), calls_of(study)] == [1 + 6, 0]


def test_fits_of_people_and_of_whole_samples_are_replayed(set_cut, toy, tmp_path, fits_made):
    def pooled(data):
        people = {
            who: rs.Fit(estimates={"mean": rs.Estimate(own.x.mean())})
            for who, own in data.groupby("participant")
        }
        cut = rs.Estimate(float(Path("cut.txt").read_text()))
        return rs.SampleFit(people=people, population=rs.Fit(estimates={"grand": cut}))

    pooled.whole_sample = True
    study = toy.study(generator=toy.People(2, extra=3), estimators={"noisy": toy.noisy, "pooled": pooled})
    for cut, expected in ((0.3, {"noisy", "pooled"}), (0.3, set()), (0.7, {"pooled"})):
        set_cut(cut)
        fits_made.clear()
        toy.run(study, tmp_path / "out")
        assert set(fits_made) == expected


def test_a_part_that_cannot_reproduce_itself_is_never_reused(toy, tmp_path, fits_made, caplog):
    def unseeded(data):
        return {"mean": np.random.default_rng().normal()}

    study = toy.study(estimators={"mean": toy.mean, "unseeded": unseeded})
    assert toy.run(study, tmp_path, workers=2).status().complete
    assert toy.run(study, tmp_path).status().stale == {"unseeded": 6}
    assert fits_made == ["unseeded"] * 6 and "cannot reproduce itself" in caplog.text


@pytest.mark.parametrize("part", ["estimator", "generator"])
def test_a_setting_that_cannot_travel_is_refused(part, lab, toy, tmp_path):
    lab.write(INSTALLED)
    package = importlib.import_module("lab_package")
    package.SHIFT = 0.9

    class Shifted:
        def simulate(self, design, rng):
            return toy.Normal(package.SHIFT).simulate(design, rng)

    study = toy.study(
        **{"estimators": {"e": package.shifted}} if part == "estimator" else {"generator": Shifted()}
    )
    with pytest.raises(rs.InputError, match=f"The {part} .* other results in a new process"):
        toy.run(study, tmp_path / "out", workers=2)
    assert not list(tmp_path.glob("out/estimates/*"))


def test_a_rerun_keeps_what_the_first_release_stored(toy, tmp_path, exported, caplog):
    out = shutil.copytree(Path(__file__).parent / "stored" / "format-1", tmp_path / "out")
    before = exported(rs.Results(out))
    assert exported(toy.run(toy.study(), out)) == exported(toy.run(toy.study()))
    toy.run(toy.study(seed=2), out)
    (kept,) = out.glob("manifest-*.json")
    assert caplog.text.count(kept.name) == 1
    kept.replace(out / "manifest.json")
    assert exported(rs.Results(out)) == before


# A study's files. Each «owner:a|b» is a place to edit, with the estimator that it changes, or all, or none.
TEMPLATE = {
    "study.py": """
        import dataclasses, functools, os
        import numpy as np, pandas as pd
        import racesim as rs
        import lab_helper, lab_package
        from lab_helper import scaled

        «# a comment|# another»
        CUT = «query:0.0|0.3|-0.4»
        WEIGHTS = np.array([1, «weighted:2|3», 1, 1, 1, 1])
        lab_helper.SETTINGS["power"] = «helped:1|3»

        @dataclasses.dataclass
        class Generator:
            sd: float = «all:1.0|2.0»
            def simulate(self, design, rng):
                x = rng.«all:normal|laplace»(float(open("centre.txt").read()), self.sd, 6)
                truth = rs.Truth(values={"mean": «all:0|1»})
                return rs.Simulation(trials=pd.DataFrame({"x": x}), truth=truth)

        def query(data):
            «'Docs.'|pass»
            return {"mean": data.query("x «query:>|<» @CUT").x.clip(«query:lower|upper»=0.1).sum()}

        @functools.cache
        def offset():
            return «weighted:0.5|0.25»

        class Weighted:
            def fit(self, data, rng):
                value = np.average(data.x, weights=WEIGHTS) + offset() + rng.«weighted:normal|uniform»()
                return rs.Fit(estimates={"mean": rs.Estimate(value)})

        def helped(data):
            from lab_folder.late import SHIFT
            return {"mean": scaled(data.x.«helped:mean|median»()) + SHIFT + float(open("shift.txt").read())}

        estimators = {"query": query, "weighted": Weighted(), "helped": helped}
        estimators["installed"] = lab_package.method(«installed:0.3|0.7»)
        study = rs.Study(generator=Generator(), estimators=estimators, replications=5)
    """,
    "lab_helper.py": """
        SETTINGS = {"power": 1}
        def unused(): return «1|2»
        def scaled(x, by=«helped:2|5»): return by * x ** SETTINGS["power"]
    """,
    "lab_folder/late.py": "SHIFT = «helped:0|10»  «#|# more»",
    "shift.txt": "«helped:0.0|0.125»",
    "centre.txt": "«all:0.0|0.5»",
}


def test_after_random_edits_a_rerun_equals_a_fresh_run(lab, toy, tmp_path, exported, fits_made):
    lab.write(INSTALLED)
    rng, place = np.random.default_rng(1), re.compile(r"«(?:(\w+):)?(.*?)»")
    places = [found for text in TEMPLATE.values() for found in place.finditer(text)]
    chosen, before = {found[0]: found[2].split("|") for found in places}, None
    for edited in [None, *rng.permutation(len(places)), *rng.choice(len(places), 20)]:
        if edited is not None:
            options = chosen[places[edited][0]]
            options.append(options.pop(0))
        lab.write(
            {name: place.sub(lambda found: chosen[found[0]][0], text) for name, text in TEMPLATE.items()}
        )
        lab.restart()
        study = rs.load_study("study.py")
        fits_made.clear()
        rerun = exported(toy.run(study, tmp_path / "out"))
        if edited is not None:
            owner = places[edited][1]
            assert (rerun != before) == bool(owner), places[edited][0]
            assert owner == "all" or set(fits_made) <= {owner}, places[edited][0]
        assert rerun == exported(toy.run(study)) and b"error" not in rerun
        before = rerun
