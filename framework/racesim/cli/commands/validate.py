from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("validate")
@click.argument("reference", metavar="FILE.py:OBJECT")
@click.option("--battery", "kind", required=True, metavar="NAME", help="ssrt or strategies.")
@click.option(
    "--out", type=shared.PATH, metavar="DIR", help="The study's folder.  [default: runs/OBJECT-NAME]"
)
@shared.replications
@shared.workers
@shared.seed
@shared.failures
def command(
    reference: str, kind: str, out: Path | None, workers: int | None, failures: str, **options: int | None
) -> None:
    """Set your estimator beside the built-in ones.

    Runs a standard battery, says where it wins and where it breaks, and writes a report. A second run
    computes only what changed.
    """
    from racesim.report.sections.verdict import verdict_lines
    from racesim.study.user_files import load_object
    from racesim.testing import battery

    name, kind = reference.rpartition(":")[2], kind.lower()
    study = battery(kind, load_object(reference), name)
    study = study.replace(**shared.given(options))
    results = study.run(out or Path("runs", f"{name}-{kind}"), workers=workers)
    click.echo("\n".join(verdict_lines(results.tables, next(iter(study.estimators)), failures)))
    shared.write_report(results, failures)
