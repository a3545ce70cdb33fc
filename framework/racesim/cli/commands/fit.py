from pathlib import Path
from typing import Any

import click

from racesim.cli.commands._reading import estimator_options, names, pairs, read, reading_options

MOST_ROWS_PRINTED = 40


@click.command()
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    required=True,
    metavar="NAME",
    help="May be given several times.",
)
@click.option("--out", type=Path, metavar="DIR", help="A new or empty folder. [default: fits/NAME]")
@click.option(
    "--by", multiple=True, metavar="PARAMETER=FACTOR,...", help="Lets a model's parameter vary with factors."
)
@click.option("--split", multiple=True, metavar="COLUMN", help="Fit each level of this column apart.")
@click.option("--truth", metavar="COLUMN", help="Score the fitted states against these known conditions.")
@click.option("--hierarchical", is_flag=True, help="Fit all participants together.")
@click.option("--workers", type=int, help="Processes. [default: all cores]")
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--report/--no-report", default=True, help="Whether to write report.html beside the tables.")
@reading_options
def command(
    estimators: tuple[str, ...],
    out: Path | None,
    by: tuple[str, ...],
    split: tuple[str, ...],
    truth: str | None,
    hierarchical: bool,
    workers: int | None,
    seed: int,
    report: bool,
    **reading: Any,
) -> None:
    """Fit data files, participant by participant.

    DATA are files or folders. NAME is FILE.py:OBJECT or one of ssrt-integration, ssrt-mean, binned-hmm,
    ordinal-hmm, gaussian-hmm, hmm, rdex and beests.
    """
    from racesim.analysis import fit_trials
    from racesim.analysis.builtin import named_estimators
    from racesim.analysis.folder import claim_folder, free_path, write_fits
    from racesim.report.export import cell_text
    from racesim.report.text import file_name

    options = estimator_options(reading)
    if by:
        options["by"] = {parameter: tuple(factors) for parameter, factors in pairs(by, "--by").items()}
    if hierarchical:
        options["hierarchical"] = True
    chosen = named_estimators(estimators, options)
    trials = read(reading)
    out = out or free_path(Path("fits", file_name("-".join(chosen))))
    sources = [Path(name.rpartition(":")[0]).read_bytes() for name in estimators if ":" in name]
    request = claim_folder(out, [trials, list(chosen), sources, sorted(options.items()), split, truth, seed])
    fits = fit_trials(trials, chosen, split=names(split), truth=truth, seed=seed, workers=workers)
    path = write_fits(fits, out, request, report)

    summary = fits.summary()
    summary = summary[~summary["target"].astype(str).str.contains("[states=", regex=False)]
    tables = [summary.groupby("estimator").head(MOST_ROWS_PRINTED)]
    if truth and fits.state_columns:
        tables += [fits.mean_accuracy(), fits.paired_differences()]
    for table in tables:
        if len(table):
            click.echo(table.map(cell_text).to_string(index=False) + "\n")
    outcomes = fits.named_estimates[["estimator", *fits.groups, "status", "notes"]].drop_duplicates()
    for status, count in outcomes["status"][outcomes["status"] != "ok"].value_counts().head(5).items():
        click.echo(f"Not usable ({count:,}): {status}")
    if cautions := (outcomes["notes"] != "").sum():
        click.echo(f"With a caution in their notes: {cautions:,}")
    click.echo(f"Estimates: {out / 'estimates.csv'}" + f"\nReport: {path}" * report)
