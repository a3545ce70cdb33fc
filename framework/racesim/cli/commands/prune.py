from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("prune")
@click.argument("folder", metavar="DIR", type=shared.PATH)
def command(folder: Path) -> None:
    """Delete the stale results in a study's folder.

    They are those that the study, as it last ran there, no longer uses.
    """
    from racesim.study import Results

    click.echo(f"Deleted {Results(folder).delete_stale():,} stale fits.")
