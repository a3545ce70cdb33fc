"""What the commands that fit data files have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from racesim.cli.commands._reading import estimator_options, pairs, reading_options, together
from racesim.cli.commands._study_options import workers

if TYPE_CHECKING:
    import pandas as pd

    from racesim.fitting import Fits

MOST_ROWS_PRINTED = 40
fitting_options = together(
    click.option(
        "--estimator",
        "estimators",
        multiple=True,
        required=True,
        metavar="NAME",
        help="May be given several times.",
    ),
    click.option(
        "--by",
        multiple=True,
        metavar="PARAMETER=FACTOR,...",
        help="Lets a model's parameter vary with factors.",
    ),
    click.option("--hierarchical", is_flag=True, help="Fit all participants together."),
    workers,
    click.option("--seed", type=int, default=1, show_default=True, metavar="N"),
    reading_options,
)


def chosen_estimators(given: dict[str, Any]) -> tuple[dict[str, Any], list[object]]:
    """Take the estimators out of a command's options. Gives them by name, and all that defines them."""
    from racesim.fitting.builtin import named_estimators

    names, options = given.pop("estimators"), estimator_options(given)
    if by := pairs(given.pop("by"), "--by"):
        options["by"] = {parameter: tuple(filter(None, factors)) for parameter, factors in by.items()}
    if given.pop("hierarchical"):
        options["hierarchical"] = True
    chosen = named_estimators(names, options)
    sources = [Path(name.rpartition(":")[0]).read_bytes() for name in names if ":" in name]
    return chosen, [list(chosen), sources, sorted(options.items())]


def print_fits(fits: "Fits", further: Sequence["pd.DataFrame"] = ()) -> None:
    from racesim.report.export import cell_text

    summary = fits.summary()
    summary = summary[~summary["target"].astype(str).str.contains("[states=", regex=False)]
    for table in [summary.groupby("estimator").head(MOST_ROWS_PRINTED), *further]:
        if len(table):
            click.echo(table.map(cell_text).to_string(index=False) + "\n")
    outcomes = fits.named_estimates[["estimator", *fits.groups, "status", "notes"]].drop_duplicates()
    for status, count in outcomes["status"][outcomes["status"] != "ok"].value_counts().head(5).items():
        click.echo(f"Not usable ({count:,}): {status}")
    if cautions := (outcomes["notes"] != "").sum():
        click.echo(f"With a caution in their notes: {cautions:,}")
