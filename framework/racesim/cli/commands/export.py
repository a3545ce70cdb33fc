from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("export")
@click.argument("folder", metavar="DIR", type=shared.PATH)
@click.argument("file", metavar="FILE.csv", type=shared.PATH)
@shared.overwrite
def command(folder: Path, file: Path, overwrite: bool) -> None:
    """Write every current estimate of a study to a CSV file."""
    from racesim.study import Results

    results = Results(folder)
    results.export(file, overwrite)
    click.echo(f"Wrote {len(results.tables.estimates):,} rows to {file}")
