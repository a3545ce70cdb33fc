"""The page of a fit to real trials."""

from importlib.metadata import version

from racesim.contracts import OK
from racesim.report import fit_states
from racesim.report.fit_figures import plot_fit_estimates
from racesim.report.fit_tables import FitTables
from racesim.report.page import Page


def fit_page(fits: FitTables) -> Page:
    *others, last = fits.estimators
    page = Page(f"Fit of {', '.join(others)} and {last}" if others else f"Fit of {last}")
    for add_section in SECTIONS:
        add_section(page, fits)
    return page


def add_reading(page: Page, reading: str) -> None:
    """How the files were understood."""
    for lines in (reading.splitlines()[:2], reading.splitlines()[2:]):
        page.paragraph(" ".join(map(str.strip, lines)))


def _setting(page: Page, fits: FitTables) -> None:
    page.heading("Data and estimators")
    add_reading(page, fits.reading or f"{len(fits.trials):,} trials.")
    split = {"fitted apart by": ", ".join(fits.split)} if fits.split else {}
    described = {name: _described(estimator) for name, estimator in fits.estimators.items()}
    page.facts({**described, **split, "seed": fits.seed, "racesim": version("racesim")}, code=True)
    if any(hasattr(estimator, "model") for estimator in fits.estimators.values()):
        page.paragraph("A model gives the structure only: the values of its free parameters play no part.")


def _described(estimator: object) -> str:
    function = getattr(estimator, "function", None)
    return repr(estimator) if function is None else f"the function {getattr(function, '__name__', function)}"


def _failures(page: Page, fits: FitTables) -> None:
    page.heading("Failures and cautions")
    keys = ["estimator", *fits.groups]
    rows = fits.named_estimates[[*keys, "status", "notes"]].drop_duplicates()
    failed = rows[rows["status"] != OK].drop_duplicates(keys)
    if len(failed):
        page.paragraph(
            f"{len(failed):,} of {len(rows.drop_duplicates(keys)):,} fits lack a usable estimate.", alert=True
        )
    else:
        page.paragraph("Every fit is usable.")
    remarkable = rows[(rows["status"] != OK) | (rows["notes"] != "")]
    if len(remarkable):
        ordered = remarkable.sort_values("status", key=lambda status: status == OK, kind="stable")
        who = ordered["participant"].astype(object)
        ordered = ordered.assign(participant=who.where(who.notna(), "(population)"))
        page.table(ordered, "Fits that failed or carry a caution", rest="estimates.csv")


def _estimates(page: Page, fits: FitTables) -> None:
    page.heading("Estimates")
    population = fits.estimates[fits.estimates["participant"].isna()]
    if len(population):
        shown = population.drop(columns=["participant", "notes"])
        page.table(shown, "The population. Times are in seconds", rest="estimates.csv", open_rows=len(shown))
    summary = fits.summary()
    if summary["n"].any():
        summary = summary.rename(columns={"without": "without estimate"})
        page.table(summary, "Over the participants with a usable estimate. Times are in seconds")
        if fits.state_columns.keys() < fits.people.keys():
            caption = (
                "Each participant's usable estimates in rising order, with 95% intervals where there are any."
            )
            page.figure(plot_fit_estimates(fits), "estimates", caption)
    page.table(fits.estimates, "All estimates", rest="estimates.csv")


# Each is called with the page and the fits, and adds nothing where it has nothing to show.
SECTIONS = (_setting, _failures, fit_states.add_known_states, fit_states.add_states, _estimates)
