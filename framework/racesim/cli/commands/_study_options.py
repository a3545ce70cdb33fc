"""What the commands on studies have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from racesim.study import Results, Study

PATH = click.Path(path_type=Path)
replications = click.option(
    "--replications", type=int, metavar="N", help="Instead of the study's own number."
)
seed = click.option("--seed", type=int, metavar="N", help="Instead of the study's own seed.")
workers = click.option("--workers", type=int, metavar="N", help="Processes to use.  [default: one a core]")
overwrite = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
failures = click.option(
    "--failures",
    type=click.Choice(["exclude", "include", "drop_replication"], case_sensitive=False),
    default="exclude",
    show_default=True,
    help="How the report treats failed fits.",
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def study_from(source: str, **options: int | None) -> "Study":
    from racesim.study import load_study

    return load_study(source).replace(**given(options))


def write_report(results: "Results", treatment: str, out: Path | None = None) -> None:
    page = results.report(out, failures=treatment)
    click.echo(f"Report: {page.relative_to(Path.cwd()) if page.is_relative_to(Path.cwd()) else page}")
