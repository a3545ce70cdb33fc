"""Time all of racesim, and write the tables of docs/speed.md.

    python validation/benchmarks/run.py [GROUP...] [--thorough] [--print-only]

Each group replaces its own section of the page. The exit status is 1 if an answer is wrong, if a target is
missed and no profile says why, or if something public has no row.
"""

import argparse
import ast
import inspect
import os
import platform
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Protocol

from table import is_missed, table
from timing import HERE

GROUPS = [
    "first_minute",
    "runners",
    "generators",
    "hmm",
    "switching",
    "rdex",
    "hierarchical",
    "gradients",
    "estimators",
    "study",
    "reading",
    "metrics",
    "figures",
    "commands",
    "avx2",
]
PAGE = HERE.parents[1] / "docs" / "speed.md"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
MISSED = 3


def source(group):
    """A group's docstring and settings, read without importing it, since they go before its imports."""
    tree = ast.parse((HERE / f"{group}.py").read_text())
    given = {
        node.targets[0].id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign) and hasattr(node.targets[0], "id")
    }
    settings = {name: ast.literal_eval(given[name]) for name in given.keys() & {"ALL_CORES", "ENVIRONMENT"}}
    return ast.get_docstring(tree), settings


def heading(group):
    return source(group)[0].splitlines()[0].removesuffix(".")


def hardware():
    from llvmlite import binding

    described = Path("/proc/cpuinfo").read_text()
    vectors = "AVX-512" if "avx512f" in described else "AVX2" if "avx2" in described else platform.machine()
    name = re.search(r"model name\s*: (.*)", described)
    return f"{name[1] if name else ''} ({binding.get_host_cpu_name()}, {vectors}, {os.cpu_count()} cores)"


def measure(group, options):
    """In the group's own process."""
    text, settings = source(group)
    if not settings.get("ALL_CORES"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        os.environ |= ONE_THREAD
    os.environ |= settings.get("ENVIRONMENT", {})
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    timings = list(import_module(group).timings(options.thorough))
    took = f"{sum(os.times()[:4]):.0f} s of CPU on {hardware()}, Python {platform.python_version()}"
    parts = [heading(group), text.partition("\n")[2].strip(), table(timings)]
    section = "\n\n".join([*parts, f"From `run.py {group}{' --thorough' * options.thorough}`, in {took}.\n"])
    print(f"## {section}", flush=True)
    if not options.print_only:
        write(section)
    return MISSED if any(is_missed(timing) and not timing.why for timing in timings) else 0


def write(section):
    top, *sections = PAGE.read_text().split("\n## ")
    by_heading = {each.partition("\n")[0]: each for each in [*sections, section]}
    ordered = [by_heading[name] for name in map(heading, GROUPS) if name in by_heading]
    PAGE.write_text("\n## ".join([top, *ordered]))


def without_a_row():
    """The runners, generators, controllers, estimators, metrics, figures and commands that no job names."""
    import racesim as rs
    from racesim import cli, metrics, models
    from racesim.estimators import bayes
    from racesim.metrics.definitions import METRIC_NAMES

    def is_timed(name):
        part = getattr(rs, name)
        if not inspect.isclass(part):
            return name.startswith("plot_") or name in (*metrics.__all__, *bayes.__all__)
        works = any(
            callable(getattr(part, method, None)) for method in ("sample", "simulate", "delays", "fit")
        )
        return (works or name in models.__all__) and not (
            inspect.isabstract(part) or Protocol in part.__bases__
        )

    commands = [f"racesim {name}" for name in cli.main.list_commands(None)]
    jobs = " ".join(line.split("|")[1] for line in PAGE.read_text().splitlines() if line.startswith("| "))
    named = set(re.findall(r"`((?:racesim )?\w+)[^`]*`", jobs))
    return [name for name in [*filter(is_timed, rs.__all__), *METRIC_NAMES, *commands] if name not in named]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--thorough", action="store_true", help="give the slow peers more data sets")
    parser.add_argument("--print-only", action="store_true", help="leave the page as it is")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure, options)
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"There is no group {min(unknown)}. There are {', '.join(GROUPS)}.")
    faults = []
    for group in options.groups or GROUPS:
        if status := subprocess.run([sys.executable, __file__, *sys.argv[1:], "--measure", group]).returncode:
            faults.append(f"{group} {'misses a target' if status == MISSED else 'failed'}.")
    if missing := without_a_row():
        faults.append(f"No row times {', '.join(missing)}.")
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
