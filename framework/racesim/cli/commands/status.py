from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("status")
@click.argument("folder", metavar="DIR", type=shared.PATH)
@click.option("--study", "source", metavar="STUDY", help="Compare with this study as it stands now.")
@shared.replications
@shared.seed
@click.option("--by-condition", is_flag=True, help="Add a row for each condition and estimator.")
def command(folder: Path, source: str | None, by_condition: bool, **options: int | None) -> None:
    """Say what is done, missing, stale and failed in a study.

    It goes by the study as it last ran there. To see what an edit has made stale since, give --study.
    """
    from racesim.errors import InputError
    from racesim.study import Results

    if source is None and shared.given(options):
        raise InputError("--replications and --seed change the study, so they need --study.")
    status = shared.study_from(source, **options).status(folder) if source else Results(folder).status()
    if by_condition:
        click.echo(status.table.to_string(index=False) + "\n")
    click.echo(status)
    if source is None:
        click.echo(
            "This is the study as it last ran. After an edit, add --study FILE.py to see what is stale."
        )
