from pathlib import Path
from typing import Any

import click

from racesim.cli.commands._reading import read, reading_options


@click.command("convert")
@click.option("--out", type=Path, required=True, metavar="FILE.csv", help="A new file.")
@click.option(
    "--to",
    type=click.Choice(["racesim", "dmc", "emc2", "beests"], case_sensitive=False),
    default="racesim",
    show_default=True,
)
@reading_options
def command(out: Path, to: str, **reading: Any) -> None:
    """Write data files as one CSV file, in a layout of your choice."""
    from racesim.errors import InputError
    from racesim.files import replacing
    from racesim.io import convert_trials
    from racesim.report.text import write_csv

    if out.exists():
        raise InputError(f"{out} exists already. Give a new file.")
    if not out.name.lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"The file is written as CSV, so its name must end in .csv or .csv.gz; got {out}.")
    trials = read(reading)
    table = trials if to == "racesim" else convert_trials(trials, to)
    with replacing(out) as draft:
        packing = "gzip" if out.suffix.lower() == ".gz" else None
        write_csv(table, draft, compression=packing, na_rep="" if to == "racesim" else "NA")
    if to == "beests":
        click.echo(f"BEESTS has no go omissions: {len(trials) - len(table):,} are left out.")
        numbers = [
            f"{n} is {name}" for n, name in enumerate(trials["participant"].unique(), 1) if str(n) != name
        ]
        if numbers:
            click.echo(f"It numbers the participants in their order: {', '.join(numbers[:100])}.")
    click.echo(f"Wrote {len(table):,} trials to {out}")
