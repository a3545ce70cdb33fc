"""`racesim plan`."""

from pathlib import Path

import click


@click.command("plan")
@click.argument("source", metavar="PLANNER")
@click.option(
    "--out", type=click.Path(path_type=Path), help="The report's folder.  [default: runs/NAME-plan]"
)
@click.option("--simulations", type=int, help="People to simulate in each design, in place of the file's.")
@click.option("--workers", type=click.IntRange(min=1), help="Processes to use.  [default: all cores]")
@click.option("--seed", type=int, help="A seed in place of the file's.")
def command(source: str, out: Path | None, workers: int | None, **options: int | None) -> None:
    """Find how many trials, stop trials and people are enough.

    PLANNER is a Python file that defines `planner`, FILE.py:NAME, or the scenario plan_stop_trials.
    """
    from racesim.errors import InputError
    from racesim.parameters import with_changes
    from racesim.planning import Planner
    from racesim.report.page import PAGE
    from racesim.study.loading import load_object, locate_study

    path, name = locate_study(source)
    name = name if source.endswith(f":{name}") else "planner"
    planner = load_object(f"{path}:{name}")
    if not isinstance(planner, Planner):
        raise InputError(f"`{name}` in {path} must be an rs.Planner, not a {type(planner).__name__}.")
    planner = with_changes(planner, {key: value for key, value in options.items() if value is not None})
    out = out or Path("runs", f"{path.stem}-plan")
    click.echo(planner.run(out, workers=workers))
    click.echo(f"Report: {out / PAGE}")
