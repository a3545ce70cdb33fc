from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("merge")
@click.argument("folders", metavar="SHARD...", type=shared.PATH, nargs=-1, required=True)
@click.option("--out", type=shared.PATH, metavar="DIR", required=True, help="The folder for the whole study.")
@click.option("--partial", is_flag=True, help="Merge even if shards are missing or unfinished.")
@shared.failures
def command(folders: tuple[Path, ...], out: Path, partial: bool, failures: str) -> None:
    """Gather the shards of one study, and write its report."""
    from racesim.study import merge

    results = merge(folders, out, partial)
    click.echo(results.status())
    shared.write_report(results, failures)
