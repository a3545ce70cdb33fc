from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("report")
@click.argument("folder", metavar="DIR", type=shared.PATH)
@click.option("--out", type=shared.PATH, metavar="DIR", help="Another folder for the report.")
@shared.failures
def command(folder: Path, out: Path | None, failures: str) -> None:
    """Write a study's report again, from its stored results alone."""
    from racesim.study import Results

    shared.write_report(Results(folder), failures, out)
