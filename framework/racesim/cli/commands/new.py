from pathlib import Path

import click

from racesim.errors import InputError, unknown_name
from racesim.scenario_files import scenario_files

TEMPLATE = Path(__file__).parents[1] / "new_study.py.txt"


@click.command("new")
@click.argument("file", metavar="FILE.py", type=click.Path(path_type=Path))
@click.option("--like", metavar="SCENARIO", help="Start from a copy of this scenario (see `racesim list`).")
def command(file: Path, like: str | None) -> None:
    """Write a commented study to start from."""
    scenarios = scenario_files()
    if like is not None and like not in scenarios:
        raise unknown_name("scenario", like, scenarios)
    if file.suffix != ".py":
        raise InputError(f"{file} must end in .py.")
    if file.exists():
        raise InputError(f"{file} exists already. Give another name.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as new:
        new.write((scenarios[like] if like else TEMPLATE).read_bytes())
    click.echo(f"Wrote {file}. Edit it, then: racesim run {file}")
