"""The `racesim` command: finds the modules of `commands`, and turns errors into exit statuses."""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from racesim.cli import commands
from racesim.errors import InputError, unknown_name


class BadInput(click.ClickException):
    exit_code = 2


def _with_notes(error: Exception) -> str:
    return " ".join([str(error), *getattr(error, "__notes__", ())])


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return sorted(name for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            raise unknown_name("command", cmd_name, self.list_commands(ctx))
        return import_module(f"{commands.__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A pipe on Windows has an encoding that lacks most letters. Standard error does the same.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise BadInput(_with_notes(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except OSError as error:
            raise click.ClickException(_with_notes(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="racesim")
def main() -> None:
    """Fast simulation studies of response-time models.

    Exit status: 0 done, 2 bad input or usage, 1 anything else.
    """
