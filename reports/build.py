"""Rebuild the gallery: run each scenario at full size, and keep its report.

    python reports/build.py [SCENARIO...] [--runs DIR] [--stored]

Runs resume, so only what is missing or stale is computed.
"""

import argparse
import ast
import subprocess
import sys
from pathlib import Path

from racesim.scenario_files import scenario_files

GALLERY = Path(__file__).parent
# The figure that stands for a scenario is the first whose name starts with one of these.
LEADING_FIGURES = ("confusion", "calibration", "accuracy", "heat", "recovery", "bias", "")
INTRODUCTION = """# Gallery

Scenarios at full size. Download a report to open it; it needs no other file. `racesim run NAME` repeats one,
`racesim new FILE.py --like NAME` copies it, and `python reports/build.py` rebuilds this folder.
"""


def racesim(*arguments):
    subprocess.run([sys.executable, "-m", "racesim", *map(str, arguments)], check=True)


def leading_figure(name):
    figures = sorted(path.name for path in (GALLERY / name / "figures").glob("*.png"))
    return next(figure for start in LEADING_FIGURES for figure in figures if figure.startswith(start))


def index():
    parts = [INTRODUCTION]
    for name, path in scenario_files().items():
        if (GALLERY / name).is_dir():
            about = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))).split("\n\n")[0]
            links = f"[Report]({name}/report.html) · [summary]({name}/summary.csv)"
            parts.append(f"## {name}\n\n{about}\n\n{links} · [source](../scenarios/{name}.py)\n")
            parts.append(f"![{name}]({name}/figures/{leading_figure(name)})\n")
    return "\n".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO")
    parser.add_argument(
        "--runs", type=Path, default=GALLERY.parent / "runs", help="where the studies are kept"
    )
    parser.add_argument("--stored", action="store_true", help="use the stored results as they are")
    options = parser.parse_args()
    for scenario in options.scenarios or scenario_files():
        if not options.stored:
            racesim("run", scenario, "--out", options.runs / scenario)
        racesim("report", options.runs / scenario, "--out", GALLERY / scenario)
    (GALLERY / "README.md").write_text(index(), encoding="utf-8")
