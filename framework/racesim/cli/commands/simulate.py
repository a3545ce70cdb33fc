from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("simulate")
@click.argument("source", metavar="STUDY")
@click.option("--out", type=shared.PATH, metavar="FILE.csv", required=True, help="The file to write.")
@shared.replications
@shared.seed
@click.option("--condition", type=int, multiple=True, metavar="K", help="Just this condition, from 0.")
@shared.overwrite
def command(
    source: str,
    out: Path,
    replications: int | None,
    seed: int | None,
    condition: tuple[int, ...],
    overwrite: bool,
) -> None:
    """Write a study's trials, to look at or to fit elsewhere.

    They are the data sets that `racesim run` fits, without their truths. Each simulated person has a
    `participant` of their own.
    """
    study = shared.study_from(source, replications=replications, seed=seed)
    count = study.export_trials(out, condition or None, overwrite)
    click.echo(f"Wrote {count:,} data set{'s' * (count > 1)} to {out}")
