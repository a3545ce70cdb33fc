import ast

import click

from racesim.scenario_files import scenario_files


@click.command("list")
def command() -> None:
    """List the scenarios that ship with racesim."""
    files = scenario_files()
    for name, file in files.items():
        summary = (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n\n")[0]
        click.echo(f"{name:<{max(map(len, files))}}  {' '.join(summary.split())}")
    click.echo("\nRun one with `racesim run NAME`, or copy it with `racesim new FILE.py --like NAME`.")
