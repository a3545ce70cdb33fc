from pathlib import Path
from typing import Any

import click

from racesim.cli.commands._fitting import chosen_estimators, fitting_options, print_fits
from racesim.cli.commands._reading import names, pairs, read
from racesim.errors import InputError, unknown_name

SIMULATIONS = 500


@click.command("tailor")
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    help="Gets the folders fit, and recovery or plan.  [default: runs/NAME]",
)
@click.option(
    "--analysis", multiple=True, metavar="NAME", help="The estimator for new data.  [default: the fitted one]"
)
@click.option("--trials", multiple=True, metavar="N,...", help="Session lengths to try.")
@click.option(
    "--goal",
    multiple=True,
    metavar="GOAL=VALUE",
    help="Plan for rmse, interval_width, reliability, correlation or difference.",
)
@click.option(
    "--replications",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Of each participant [default: 20]; for a plan, people in all [default: {SIMULATIONS}].",
)
@fitting_options
def command(
    out: Path | None,
    analysis: tuple[str, ...],
    trials: tuple[str, ...],
    goal: tuple[str, ...],
    replications: int | None,
    workers: int | None,
    seed: int,
    **given: Any,
) -> None:
    """Fit data files, then simulate that experiment.

    The design comes from DATA and the true values from the fits of NAME, such as rdex or hmm. The result is a
    recovery study or, with --goal, a plan for the SSRT: how many trials and people are enough. For example:

    \b
        racesim tailor pilot/ --estimator rdex --analysis ssrt-integration --goal rmse=0.02
    """
    import racesim as rs
    from racesim.contracts import fits_whole_sample
    from racesim.files import free_path
    from racesim.fitting.builtin import named_estimators
    from racesim.fitting.folder import fit_folder, write_fits
    from racesim.fitting.populations import can_simulate, no_model
    from racesim.planning.plan import FILES
    from racesim.report.page import PAGE
    from racesim.report.text import file_name
    from racesim.storage.folders import OutputFolder
    from racesim.storage.store import Store

    first = given["estimators"][0]
    estimators, definition = chosen_estimators(given)
    if not any(map(can_simulate, estimators.values())):
        advice = f" To try {first} on such people, give --estimator rdex --analysis {first}."
        raise no_model(" and ".join(estimators), advice)
    if not all(count.isdecimal() and int(count) for count in names(trials)):
        raise InputError(f"--trials takes whole numbers, such as 200,400; got {','.join(trials)}.")
    lengths, goals, analyses = list(map(int, names(trials))), _goals(goal), named_estimators(analysis, {})
    if goals and fits_whole_sample(next(iter((analyses or estimators).values()))):
        raise InputError(
            "A plan fits one person at a time. Add --analysis rdex or --analysis ssrt-integration."
        )
    data = read(given)
    if goals and ("ssd" not in data or len(analyses) > 1):
        raise InputError("A plan is for one estimator of the SSRT, and needs data with stop trials.")
    out = out or free_path(Path("runs", file_name("-".join([*estimators, "tailored"]))))
    folder = fit_folder(out / "fit", [data, *definition, (), None, seed])
    if goals:
        OutputFolder(out / "plan").check(FILES)
    else:
        Store(out / "recovery").check()
    fits = rs.fit_trials(data, estimators, seed=seed, workers=workers)
    click.echo(f"Fit: {write_fits(fits, folder, workers=workers)}")
    print_fits(fits)
    study = fits.study(estimators=analyses) if analyses else fits.study()
    click.echo(f"{study.notes}\n{study.design}")
    if goals:
        estimator = next(iter(study.estimators.values()))
        sizes: dict[str, Any] = {"trials": lengths, "simulations": replications or SIMULATIONS}
        planner = rs.Planner(
            generator=study.generator,
            design=study.design,
            estimator=estimator,
            goals=tuple(goals),
            seed=seed,
            **sizes,
        )
        click.echo(f"{planner.run(out / 'plan', workers=workers)}\nReport: {out / 'plan' / PAGE}")
    else:
        sweep = rs.grid({"design.trials": lengths}) if lengths else None
        study = study.replace(sweep=sweep, replications=replications or study.replications)
        click.echo(f"Report: {study.run(out / 'recovery', workers=workers).report()}")


def _goals(entries: tuple[str, ...]) -> list[Any]:
    from racesim import planning

    makers: dict[str, Any] = {
        "rmse": planning.MaxRMSE,
        "interval_width": planning.MaxIntervalWidth,
        "reliability": planning.MinReliability,
        "correlation": planning.Correlation,
        "difference": lambda seconds: planning.GroupDifference({"stop.mu": seconds}),
    }
    goals: list[Any] = []
    for name, values in pairs(entries, "--goal").items():
        if name not in makers:
            raise unknown_name("goal", name, makers)
        try:
            numbers = list(map(float, values))
        except ValueError:
            numbers = [1]
        if not all(abs(number) < 1 for number in numbers):
            raise InputError(
                f"--goal {name} takes a number under 1, in seconds if it is a time; got {values[0]!r}."
            )
        goals += map(makers[name], numbers)
    return goals
