import importlib
import runpy
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs
from racesim.execution import modules
from racesim.execution.digests import value_digest
from racesim.execution.fingerprints import fingerprint

CODE = """
import dataclasses, enum, functools, attrs, numba
import numpy as np, pandas as pd

CUT = 0.1
WEIGHTS = np.array([1.0, 2.0])
TABLE = pd.DataFrame({"level": ["a", "b"]})
UNUSED = 5

class Side(enum.Enum):
    LEFT = 10

@attrs.frozen
class Shift:
    by: float = 0.25

@dataclasses.dataclass
class Scale:
    by: float = 0.75
    @property
    def twice(self):
        return 2.5 * self.by
    @staticmethod
    def one():
        return 1.5

@numba.njit
def compiled(x):
    return x + 3.5

@functools.cache
def factorial(n):
    return 17 if n == 0 else n * factorial(n - 1)

def timed(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) + 4.5
    return wrapper

@timed
def helper(x, power=6):
    return x**power if x in {"u", "v", "w"} else [CUT * y for y in x]

def adder(step):
    return lambda x: x + step

add = adder(7.5)

def unrelated():
    return 8.5

def estimator(data):
    # a comment
    return helper(data), WEIGHTS, TABLE, Side, Shift(), Scale, compiled, factorial, add, np.median(data)

estimator.derived_truths = lambda values: {"a": 9.5}
"""


def printed(code):
    namespace = {"__name__": "__main__"}
    exec(code, namespace)
    return fingerprint(namespace["estimator"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((number, number + "1") for number in ("0.1", "2.0", "0.25", "0.75", "2.5", "1.5", "3.5", "4.5")),
        *((number, number + "1") for number in ("7.5", "9.5", "= 10", "17", "power=6")),
        ('"b"', '"c"'),
        ('"w"', '"z"'),
        ("CUT * y", "CUT + y"),
        ("np.median", "np.mean"),
    ],
)
def test_an_edit_to_anything_that_a_function_uses_changes_it(old, new):
    assert old in CODE and printed(CODE.replace(old, new)) != printed(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("# a comment", '"""Docs."""\n\n    # more'), ("UNUSED = 5", "\n\nUNUSED = 6"), ("8.5", "8.6")],
)
def test_comments_layout_and_unused_code_do_not(old, new):
    assert old in CODE and printed(CODE.replace(old, new)) == printed(CODE)


@pytest.mark.parametrize(
    "code",
    [
        "import re\nheld = re.compile('a?')",
        "import numpy as np\nheld = np.frompyfunc(lambda x: ?, 1, 1)",
        "class Kind(type): q = ?\nclass held(metaclass=Kind): pass",
        "import pandas as pd\nheld = pd.DataFrame()\nheld.attrs['q'] = ?",
        "import functools\nheld = functools.singledispatch(lambda x: 0)\nheld.register(int, lambda x: ?)",
        "CUT = ?\nheld = 'rt ~ I(ssd > CUT)'",
    ],
)
def test_what_an_object_hides_counts(code):
    one, same, other = (printed(code.replace("?", q) + "\ndef estimator(d): return held") for q in "112")
    assert one == same != other


def test_it_is_the_same_in_another_process_and_after_use(script):
    ending = "\nfrom racesim.execution.fingerprints import fingerprint"
    ending += "\nfactorial(3)\nprint(fingerprint(estimator))"
    assert script(CODE + ending).communicate()[0].strip() == printed(CODE)


@pytest.mark.parametrize(
    "use",
    [
        "import lab_helpers\ndef estimator(d): return lab_helpers.trim(d)",
        "import lab_helpers\ndef estimator(d): return getattr(lab_helpers, 'trim')(d)",
        "from lab_helpers import trim\ndef estimator(d): return trim(d)",
        "def estimator(d):\n from lab_helpers import trim\n return trim(d)",
    ],
)
def test_helpers_in_other_files_count(use, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "lab_helpers.py").write_text("from lab_constants import CUT\ndef trim(d): return d > CUT")
    found = []
    for constants in ("CUT = 1", "CUT = 1  # the same", "CUT = 22"):
        (tmp_path / "lab_constants.py").write_text(constants)
        importlib.invalidate_caches()
        found.append(printed(use))
        for name in ("lab_helpers", "lab_constants"):
            sys.modules.pop(name, None)
    assert found[0] == found[1] != found[2]


def test_a_built_ins_algorithm_counts_for_those_that_use_it(tmp_path):
    def digests(edit):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        (root / "tools").mkdir(parents=True)
        files = {
            "tools/__init__.py": "from racesim.tools.a import first\nfrom .b import second",
            "tools/a.py": "def first(): return 1",
            "tools/b.py": "def second(): return 2",
            "one.py": "def fit():\n    from racesim.tools import first",
            "two.py": "from racesim.tools import second",
        }
        for name, text in (files | edit).items():
            (root / name).write_text(textwrap.dedent(text))
        sources = runpy.run_path(modules.__file__)["source_digest"].__wrapped__.__globals__
        sources["PACKAGE_FOLDER"] = root
        return np.array([sources["source_digest"](f"racesim.{name}") for name in ("one", "two")])

    before = digests({})
    assert (digests({"tools/a.py": "def first(): return 3"}) != before).tolist() == [True, False]
    assert (digests({"tools/a.py": 'def first():\n "Docs."\n return 1  # one'}) == before).all()


def test_values_are_told_apart_and_equal_ones_are_not():
    frozen = stats.norm(1, 2)
    before = fingerprint(frozen)
    frozen.rvs()
    assert before == fingerprint(frozen) == fingerprint(stats.norm(1, 2))
    histograms = [stats.rv_histogram((counts, [0, 1, 2]))() for counts in ([1, 2], [2, 1])]
    frames = [pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": [2, 1]}), pd.DataFrame({"b": [1, 2]})]
    values = [
        frozen,
        stats.norm(1, 3),
        stats.uniform(1, 2),
        *histograms,
        *frames,
        1,
        1.0,
        True,
        "1",
        [1],
        {1},
    ]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint(rs.Wald(drift=3, threshold=1)) == fingerprint(
        rs.Wald(drift=np.float64(3), threshold=1.0)
    )


def test_streams_follow_values_and_not_code(toy):
    assert value_digest(toy.Normal(1)) == value_digest(toy.Normal(1.0, sd=1)) != value_digest(toy.Normal(2))
    # Fixed for good: another value would give every user's study other data.
    assert toy.study().simulate().trials["x"].iloc[0] == pytest.approx(0.12521325481139892)
