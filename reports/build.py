"""Rebuild the gallery: run each scenario at full size, and keep its report.

    python reports/build.py [SCENARIO...] [--runs DIR] [--stored]

Runs resume, so only what is missing or stale is computed. A plan, and the analysis of one sample, are made
only if their folder is not among the runs.
"""

import argparse
import ast
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import racesim as rs
from racesim.report.canvas import with_palette
from racesim.scenario_files import scenario_files

GALLERY = Path(__file__).parent
MOST_BYTES = 10_000_000
RACESIM = ("-m", "racesim")
# What a scenario makes besides its study: a folder's name, and the Python arguments that come before it.
EXTRAS = {
    "plan_stop_trials": ("plan", [*RACESIM, "plan", "plan_stop_trials", "--out"]),
    "rdex_hierarchical": ("paper", [scenario_files()["rdex_hierarchical"]]),
}
# The figures that stand for a scenario in the index, with what they show.
SHOWN = {
    "strategy_sim1": {"figures/accuracy": "Trials given the right strategy, as one feature changes"},
    "strategy_sim2": {"figures/model-selection": "How often each number of states is chosen"},
    "strategy_sim3": {"figures/states": "One person's true and fitted strategies"},
    "strategy_lottery": {"figures/accuracy": "Accuracy when the number of states is given, and when chosen"},
    "strategy_estimators": {"figures/accuracy": "Accuracy of the model that each estimator chose"},
    "strategy_pooling": {"figures/accuracy": "Accuracy of separate and pooled fits"},
    "rdex_recovery": {"figures/recovery-bayes": "Mean estimates and their central 95%, against the truth"},
    "rdex_hierarchical": {
        "figures/rmse": "Errors of the people's parameters and contrasts",
        "paper/figure4": "One sample's observed and predicted RTs, as in the paper's Figure 4",
        "paper/figure5": "Its inhibition function and signal-respond RTs, as in Figure 5",
        "paper/figure8": "Repeated fits of one person, alone and within the hierarchy, as in Figure 8",
    },
    "rdex_real_people": {
        "figures/bias-go-drift": "Bias of the drift rates, by the paper's model and by the default"
    },
    "switching_lba": {"figures/recovery-bayes": "Posterior means against the truth"},
    "mind_wandering": {
        "figures/bias": "Bias of the integration method, and of fits with one state and with two"
    },
    "rdex_calibration": {"figures/calibration-bayes-model-rdex": "RDEX: a curve that leaves its band fails"},
    "stop_runner_recovery": {"figures/recovery-bayes": "A Wald stop runner with a free shift, `stop.t0`"},
    "model_recovery": {"figures/confusion": "Which model wins, by generator and criterion"},
    "ssrt_bias": {"figures/bias-ssrt": "Bias by trigger failures, under little and much skew"},
    "ssrt_consensus": {"figures/heat-map": "Error by skew and go omissions, averaged over numbers of trials"},
    "plan_stop_trials": {"plan/figures/rmse-at-most-0-02": "The star is the cheapest design that is enough"},
}
INTRODUCTION = """# Gallery

Every scenario at full size. Download a report to open it; it needs no other file. `racesim run NAME` repeats
one, `racesim new FILE.py --like NAME` copies it, and `python reports/build.py` rebuilds this folder. To keep
it small, numbers have six digits here and most figures stand in the reports only.

| scenario | about |
| --- | --- |"""


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True)


def build(name, runs, stored):
    if not stored:
        python(*RACESIM, "run", name, "--out", runs / name)
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, name)
        rs.Results(runs / name).report(made, formats="png")
        if name in EXTRAS:
            part, arguments = EXTRAS[name]
            if not (kept := runs / f"{name}-{part}").exists():
                python(*arguments, Path(scratch, part))
                shutil.move(Path(scratch, part), kept)
            shutil.copytree(kept, made / part)
        keep_shown_figures(made, name)
        shrink(made)
        shutil.rmtree(GALLERY / name, ignore_errors=True)
        shutil.copytree(made, GALLERY / name)


def keep_shown_figures(folder, name):
    """The report holds all its figures itself."""
    for path in folder.glob("figures/*.png"):
        if f"figures/{path.stem}" not in SHOWN.get(name, {}):
            path.unlink()
    page = folder / "report.html"
    text = re.sub(r' <a href="figures/[^"]*">PNG</a>', "", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def shrink(folder):
    for path in folder.rglob("*.csv"):
        text = path.read_text(encoding="utf-8")
        text = re.sub(r"\d+\.\d{7,}(e-?\d+)?", lambda number: f"{float(number[0]):.6g}", text)
        path.write_text(text, encoding="utf-8")
    for path in folder.rglob("*.png"):
        with Image.open(path) as picture:
            small = picture.copy() if picture.mode == "P" else with_palette(picture)
        small.save(path, optimize=True, dpi=picture.info["dpi"])


def index():
    rows, sections, files = [INTRODUCTION], [], scenario_files()
    for name in filter(lambda name: (GALLERY / name).is_dir(), {**SHOWN, **files}):
        about = ast.get_docstring(ast.parse(files[name].read_text(encoding="utf-8"))).split("\n\n")[0]
        rows.append(f"| [{name}](#{name}) | {about} |")
        targets = {"Report": "report.html", "summary": "summary.csv"}
        if name in EXTRAS:
            targets[EXTRAS[name][0]] = EXTRAS[name][0]
        links = [f"[{text}]({name}/{target})" for text, target in targets.items()]
        sections += [f"## {name}", about, " · ".join([*links, f"[source](../scenarios/{name}.py)"])]
        for figure, caption in SHOWN.get(name, {}).items():
            with Image.open(GALLERY / name / f"{figure}.png") as picture:
                width = round(100 * picture.width / picture.info["dpi"][0])
            sections += [f"{caption}:", f'<img src="{name}/{figure}.png" width="{width}" alt="{caption}">']
    return "\n\n".join(["\n".join(rows), *sections]) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO")
    parser.add_argument("--runs", type=Path, default=GALLERY.parent / "runs", help="where studies are kept")
    parser.add_argument("--stored", action="store_true", help="use the stored results as they are")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(scenario_files()):
        parser.error(f"there is no scenario {', '.join(unknown)}")
    for scenario in options.scenarios or scenario_files():
        build(scenario, options.runs, options.stored)
    (GALLERY / "README.md").write_text(index(), encoding="utf-8")
    size = sum(path.stat().st_size for path in GALLERY.rglob("*") if path.is_file())
    print(f"The gallery takes {size / 1e6:.1f} MB, and may take {MOST_BYTES / 1e6:.0f}.")
    sys.exit(size > MOST_BYTES)
