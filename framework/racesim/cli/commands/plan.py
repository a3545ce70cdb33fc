from pathlib import Path

import click

from racesim.cli.commands import _study_options as shared


@click.command("plan")
@click.argument("source", metavar="PLANNER")
@click.option(
    "--out", type=shared.PATH, metavar="DIR", help="The report's folder.  [default: runs/NAME-plan]"
)
@click.option(
    "--simulations", type=int, metavar="N", help="People to simulate, instead of the planner's number."
)
@shared.workers
@click.option("--seed", type=int, metavar="N", help="Instead of the planner's own seed.")
def command(source: str, out: Path | None, workers: int | None, **options: int | None) -> None:
    """Find how many trials, stop trials and people are enough.

    PLANNER is a Python file that defines `planner`, FILE.py:NAME, or the scenario plan_stop_trials.
    """
    from racesim.errors import InputError
    from racesim.parameters import with_changes
    from racesim.planning import Planner
    from racesim.report.page import PAGE
    from racesim.study.user_files import load_object, locate_study

    path, name = locate_study(source)
    name = name if source.endswith(f":{name}") else "planner"
    planner = load_object(f"{path}:{name}")
    if not isinstance(planner, Planner):
        raise InputError(f"`{name}` in {path} must be an rs.Planner, not a {type(planner).__name__}.")
    planner = with_changes(planner, shared.given(options))
    out = out or Path("runs", f"{path.stem}-plan")
    click.echo(planner.run(out, workers=workers))
    click.echo(f"Report: {out / PAGE}")
