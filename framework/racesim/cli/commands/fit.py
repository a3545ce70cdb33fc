from pathlib import Path
from typing import Any

import click

from racesim.cli.commands._fitting import chosen_estimators, fitting_options, print_fits
from racesim.cli.commands._reading import names, read


@click.command("fit")
@click.option("--out", type=Path, metavar="DIR", help="A new or empty folder.  [default: fits/NAME]")
@click.option("--split", multiple=True, metavar="COLUMN", help="Fit each level of this column apart.")
@click.option("--truth", metavar="COLUMN", help="Score the fitted states against these known conditions.")
@click.option("--report/--no-report", default=True, help="Whether to write report.html beside the tables.")
@fitting_options
def command(
    out: Path | None,
    split: tuple[str, ...],
    truth: str | None,
    report: bool,
    workers: int | None,
    seed: int,
    **given: Any,
) -> None:
    """Fit data files, participant by participant.

    DATA are files or folders. NAME is FILE.py:OBJECT or one of ssrt-integration, ssrt-mean, binned-hmm,
    ordinal-hmm, gaussian-hmm, hmm, rdex and beests.
    """
    from racesim.files import free_path
    from racesim.fitting import fit_trials
    from racesim.fitting.folder import fit_folder, write_fits
    from racesim.report.text import file_name

    estimators, definition = chosen_estimators(given)
    trials = read(given)
    out = out or free_path(Path("fits", file_name("-".join(estimators))))
    folder = fit_folder(out, [trials, *definition, split, truth, seed])
    fits = fit_trials(trials, estimators, split=names(split), truth=truth, seed=seed, workers=workers)
    path = write_fits(fits, folder, report, workers)
    print_fits(
        fits, [fits.mean_accuracy(), fits.paired_differences()] if truth and fits.state_columns else []
    )
    click.echo(f"Estimates: {out / 'estimates.csv'}" + f"\nReport: {path}" * report)
