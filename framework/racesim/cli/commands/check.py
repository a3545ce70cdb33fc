import click


@click.command("check")
@click.argument("reference", metavar="FILE.py:OBJECT")
@click.option(
    "--study",
    metavar="STUDY",
    help="Check an estimator on this study's trials, if it needs more than the standard columns.",
)
def command(reference: str, study: str | None) -> None:
    """Check that your runner or estimator keeps its contract.

    Exits with 1 if a check fails, and says what to mend.
    """
    from racesim.study import load_study
    from racesim.study.user_files import load_object
    from racesim.testing import ContractError, check_estimator, check_runner

    candidate = load_object(reference)
    try:
        if hasattr(candidate, "logpdf") or hasattr(candidate, "sample"):
            checks = check_runner(candidate)
        elif study is None:
            checks = check_estimator(candidate)
        else:
            checks = check_estimator(candidate, load_study(study).simulate().trials)
    except ContractError as error:
        checks = error.checks
    click.echo(checks)
    raise SystemExit(int(not all(check.passed for check in checks)))
