from pathlib import Path
from typing import Any

import click

from racesim.cli.commands._reading import names, read, reading_options

MOST_ROWS_PRINTED = 200


@click.command("describe")
@click.option("--split", multiple=True, metavar="COLUMN", help="A row for each level of this column.")
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    help="Also write the tables and a page with figures to this new folder.",
)
@reading_options
def command(split: tuple[str, ...], out: Path | None, **reading: Any) -> None:
    """Show how data files are read, and what each participant did."""
    from racesim.errors import InputError
    from racesim.fitting import describe_trials, inhibition_function
    from racesim.io.groups import factor_columns
    from racesim.report.fit_page import description_page, description_parts

    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds other files. Give a new or empty folder.")
    trials = read(reading)
    factors = [name for name in factor_columns(trials, names(split)) if name != "participant"]
    table = describe_trials(trials, factors)
    shown, stopping = table.head(MOST_ROWS_PRINTED), "ssd" in trials
    for title, part in description_parts(shown, factors).items():
        click.echo(f"{title}\n{part.to_string(index=False, na_rep='', float_format='{:.3f}'.format)}\n")
    if len(shown) < len(table):
        click.echo(f"These are the first {len(shown)} of {len(table):,} rows.")
    if out:
        inhibition = inhibition_function(trials, factors) if stopping else None
        click.echo(f"Report: {description_page(trials, table, inhibition, factors).write(out)}")
    else:
        click.echo("Give --out DIR for the full tables and the figures.")
