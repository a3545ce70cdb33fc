import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from racesim.cli.commands import _study_options as shared
from racesim.errors import InputError

SECONDS_TO_CONNECT = 10


@click.command("run")
@click.argument("source", metavar="STUDY")
@click.option("--out", type=shared.PATH, metavar="DIR", help="The study's folder.  [default: runs/NAME]")
@shared.replications
@shared.workers
@shared.seed
@click.option("--dry-run", is_flag=True, help="Time a few replications, and forecast time and disk.")
@click.option("--until", metavar="[TARGET:]METRIC=MCSE", help="Add replications until this precision.")
@click.option("--max-replications", type=int, metavar="N", help="The limit of --until.  [default: 100000]")
@click.option("--retry-failed", is_flag=True, help="Do the stored failures again, on the same data.")
@click.option("--keep-going", is_flag=True, help="Go on even if all the first fits fail.")
@click.option("--shard", metavar="I/N", help="Do one of N parts of the work, for `racesim merge`.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@shared.failures
@click.option("--quiet", is_flag=True, help="Show no progress.")
def command(
    source: str, out: Path | None, replications: int | None, seed: int | None, **options: Any
) -> None:
    """Run or resume a study, and write its report.

    STUDY is a Python file that defines `study`, or the name of a scenario (see `racesim list`). Only what
    the folder lacks is computed.
    """
    from racesim.storage.shards import as_shard
    from racesim.study import EverythingFailed
    from racesim.study.user_files import locate_study

    shard, until = as_shard(options["shard"]), _precision(options["until"], options["max_replications"])
    study = shared.study_from(source, replications=replications, seed=seed)
    file, name = locate_study(source)
    folder = "-".join(
        [file.stem, *[name] * (name != "study"), *(["shard", *map(str, shard)] if shard else [])]
    )
    out = out or Path("runs", folder)
    with ExitStack() as stack:
        executor = stack.enter_context(_client(options["scheduler"])) if options["scheduler"] else None
        where = {"workers": options["workers"], "executor": executor, "shard": shard}
        if options["dry_run"]:
            click.echo(study.dry_run(out, **where))
            return
        try:
            results = study.run(
                out,
                progress=not options["quiet"],
                until=until,
                retry_failed=options["retry_failed"],
                stop_early=not options["keep_going"],
                **where,
            )
        except EverythingFailed as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            raise click.ClickException(
                f"Interrupted. What is done is in {out}: run again to resume."
            ) from None
    if shard:
        click.echo(f"Shard {shard[0]}/{shard[1]} is done, in {out}. `racesim merge` gathers the shards.")
        return
    if not options["quiet"]:
        click.echo(results.status())
    shared.write_report(results, options["failures"])


def _precision(text: str | None, most: int | None) -> Any:
    from racesim.study import Precision

    if text is None:
        if most is not None:
            raise InputError("--max-replications is the limit of --until. Did you mean --replications?")
        return None
    found = re.fullmatch(r"\s*(?:(.+):)?\s*(\w+)\s*=\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*", text)
    if not found:
        raise InputError(
            f"--until takes METRIC=MCSE or TARGET:METRIC=MCSE, as ssrt:bias=0.001; got {text!r}."
        )
    limit: dict[str, Any] = {} if most is None else {"most": most}
    return Precision(found[2], float(found[3]), target=found[1], **limit)


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'racesim[dask]'") from None
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
