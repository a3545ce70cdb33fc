"""The sections that a fit's page gets where there are posterior draws of a race."""

from importlib.util import find_spec
from typing import Any

import pandas as pd

from racesim.contracts import fits_whole_sample
from racesim.diagnostics.comparison import compare_models
from racesim.diagnostics.mixing import convergence
from racesim.diagnostics.pooling import is_same_model, shrinkage, shrinkage_summary
from racesim.diagnostics.predictive import RESULT_COLUMNS, Predictive, posterior_predictive
from racesim.diagnostics.sampled_fits import sampled_fits
from racesim.errors import InputError
from racesim.estimators.comparison.scores import MARGINAL, NEEDS_ARVIZ
from racesim.fitted import Fitted
from racesim.report.figures.posteriors import plot_comparison, plot_convergence, plot_shrinkage
from racesim.report.figures.predictions import (
    is_outside,
    plot_predictive_cdfs,
    plot_predictive_inhibition,
    plot_predictive_people,
)
from racesim.report.page import Page

REPLICATES = 100
MOST_CELLS = 16
WORST_PEOPLE = 4
_LABELS = ("model", "scope")


def add_checks(page: Page, fits: Any, workers: int | None = None) -> None:
    """Convergence, comparison, posterior predictive checks and shrinkage, as far as they apply."""
    if not (models := sampled_fits(fits)):
        return
    _convergence(page, models)
    if len(models) > 1:
        _comparison(page, models, fits.seed, workers)
    _predictions(page, models, fits)
    _shrinkage(page, models, fits.seed)


def _convergence(page: Page, models: dict[str, Fitted]) -> None:
    page.heading("Convergence")
    page.table(
        _with_spaces(convergence(models)), "Participants' fits, and the worst diagnostics of any target"
    )
    for name, model in models.items():
        caption = f"{name}: all targets' diagnostics, and the chains with the fewest effective draws."
        page.figure(plot_convergence(model), f"convergence-{name}", caption)


def _comparison(page: Page, models: dict[str, Fitted], seed: int, workers: int | None) -> None:
    page.heading("Model comparison")
    try:
        comparison = compare_models(models, seed=seed, workers=workers)
    except InputError as error:
        page.paragraph(str(error), alert=True)
        return
    total = comparison.total
    page.paragraph(
        "DIC, WAIC and LOO are deviances, so lower is better. They say how well a model predicts further "
        "trials of the same people. “behind” is the distance from the best model, with its standard error "
        "over trials (se) and over people; mcse is the Monte Carlo error."
    )
    if MARGINAL in set(total["criterion"]):
        page.paragraph(
            "For the marginal likelihood higher is better, and “behind” is the log Bayes factor against the "
            "model. It depends on the priors."
        )
    if not find_spec("arviz"):
        page.paragraph(NEEDS_ARVIZ)
    if total[["left_out", "not_converged"]].any(axis=None):
        page.paragraph(
            "The sums leave out those whom some model could not score, and include fits that did not "
            "converge. The table counts both.",
            alert=True,
        )
    page.table(_with_spaces(total), "Summed over the participants")
    noted = comparison.people[comparison.people["notes"] != ""]
    if len(noted):
        kinds = noted["notes"].str.replace(r"(: \d+| of [\d.]+\d)(?=\.)", "", regex=True).rename("caution")
        counts = noted.groupby(["model", kinds], sort=False).size().reset_index(name="participants")
        page.table(counts, "Cautions", rest="comparison.csv")
    page.csv(comparison.people, "comparison.csv")
    caption = "Each participant's difference, with a 95% interval. comparison.csv has the figures."
    page.figure(plot_comparison(comparison), "comparison", caption)


def _predictions(page: Page, models: dict[str, Fitted], fits: Any) -> None:
    tables: list[pd.DataFrame] = []
    for name, model in models.items():
        page.heading(f"Posterior predictive checks of {name}")
        try:
            parts = _predictions_of(page, name, model, fits)
        except InputError as error:
            page.paragraph(str(error), alert=True)
        else:
            tables += [table.assign(model=name, scope=scope) for scope, table in parts.items()]
    if tables:
        every = pd.concat(tables, ignore_index=True)
        keys = every.columns.drop([*_LABELS, *RESULT_COLUMNS], errors="ignore")
        page.csv(every.filter([*_LABELS, *keys, *RESULT_COLUMNS]), "checks.csv")


def _predictions_of(page: Page, name: str, model: Fitted, fits: Any) -> dict[str, pd.DataFrame]:
    """Adds one model's checks. Gives their tables: over all trials, by cell and by participant."""
    check = posterior_predictive(model, draws=REPLICATES, seed=fits.seed)
    page.paragraph(
        f"Each participant's trials were simulated {REPLICATES} times from their posterior, with the "
        "observed cells. A staircase was run again, and other stop-signal delays were kept. Statistics are "
        "found for each person and then averaged. "
        "p is the share of simulations above the observed value. checks.csv has all the figures."
    )
    if check.left_out:
        page.paragraph(f"Left out for having no draws: {', '.join(check.left_out)}.", alert=True)
    taken = {*fits.split, *_LABELS, *RESULT_COLUMNS, "participant"}
    columns = model.estimator.model.cell_factors(list(check.people[0].trials), "the trials")
    factors = [column for column in columns if column not in taken and fits.trials[column].notna().any()]
    parts = {"all": _statistics(check, fits.split)}
    _over_all_trials(page, name, check, parts["all"], fits)
    if factors:
        parts["cell"] = _statistics(check, [*fits.split, *factors])
        _by_cell(page, name, check, _few_cells(fits.trials, [*fits.split, *factors]), fits.split)
    if len(check.people) > 1:
        parts["participant"] = _statistics(check, ["participant", *fits.split])
        _by_person(page, name, check, parts["participant"])
    return parts


def _statistics(check: Predictive, by: list[str]) -> pd.DataFrame:
    parts = [check.distributions(by)]
    if check.has_stop_trials:
        parts.append(check.inhibition(by).assign(trial_type="stop").astype({"bin": "Int64"}))
    return pd.concat(parts, ignore_index=True).astype(dict.fromkeys(by, object))


def _few_cells(trials: pd.DataFrame, columns: list[str]) -> list[str]:
    """As many of the columns as give few enough cells, `stimulus` before the others."""
    kept: list[str] = []
    for name in sorted(columns, key=lambda name: name != "stimulus"):
        if len(trials[[*kept, name]].drop_duplicates()) <= MOST_CELLS:
            kept.append(name)
    return [name for name in columns if name in kept]


def _over_all_trials(page: Page, name: str, check: Predictive, table: pd.DataFrame, fits: Any) -> None:
    by = _few_cells(fits.trials, fits.split)
    caption = (
        "Defective distribution functions, marked at the 10th, 30th, 50th, 70th and 90th percentiles. "
        "The clouds are single simulations."
    )
    page.figure(plot_predictive_cdfs(check, by), f"cdfs-{name}", caption)
    if check.has_stop_trials:
        caption = (
            "The inhibition function and the median signal-respond RT, over fifths of each person's delays."
        )
        page.figure(plot_predictive_inhibition(check, by), f"inhibition-{name}", caption)
    misses = table[is_outside(table)]
    page.paragraph(
        f"{len(misses)} of these {table['observed'].count()} statistics lie outside the central 95% of the "
        "simulations. With many trials a small misfit does, so look at its size."
    )
    if len(misses):
        first = ["trial_type", "outcome", "bin"]
        shown = misses.drop(columns=["people", "ssd"], errors="ignore").dropna(axis=1, how="all")
        order = sorted(shown, key=lambda column: column not in [*fits.split, *first])
        page.table(
            _with_spaces(shown[order]), "Where the model misfits. Times are in seconds", rest="checks.csv"
        )


def _by_cell(page: Page, name: str, check: Predictive, by: list[str], split: list[str]) -> None:
    if not set(by) - set(split):
        return
    page.figure(plot_predictive_cdfs(check, by), f"cdfs-by-cell-{name}", f"By {', '.join(by)}.")
    conditions = [column for column in by if column != "stimulus"]
    if check.has_stop_trials and conditions and conditions != split:
        figure = plot_predictive_inhibition(check, conditions)
        page.figure(figure, f"inhibition-by-cell-{name}", f"By {', '.join(conditions)}.")


def _by_person(page: Page, name: str, check: Predictive, table: pd.DataFrame) -> None:
    caption = "Each participant's statistics. Bars hold the central 95% of the simulations."
    page.figure(plot_predictive_people(check), f"people-{name}", caption)
    misses: Any = is_outside(table).groupby(table["participant"], sort=False).sum()
    worst = check.of(misses.nlargest(WORST_PEOPLE).index)
    who = "The participants with the most statistics outside the central 95% of the simulations"
    page.figure(plot_predictive_cdfs(worst, "participant"), f"cdfs-worst-{name}", f"{who}.")
    if worst.has_stop_trials:
        figure = plot_predictive_inhibition(worst, "participant")
        page.figure(figure, f"inhibition-worst-{name}", "The same participants' stop trials.")


def _shrinkage(page: Page, models: dict[str, Fitted], seed: int) -> None:
    tables: list[pd.DataFrame] = []
    hierarchies = {name: model for name, model in models.items() if fits_whole_sample(model.estimator)}
    if hierarchies:
        page.heading("Shrinkage")
    for name, model in hierarchies.items():
        twins = [own for own in models if own not in hierarchies and is_same_model(model, models[own])]
        table = shrinkage(model, individual=models[twins[0]] if twins else None, seed=seed)
        tables.append(table.assign(model=name)[["model", *table]])
        if table["individual"].isna().all():
            page.paragraph(f"{name}: nobody could be fitted alone. shrinkage.csv says why.", alert=True)
            continue
        alone = f"those of {twins[0]}" if twins else "each person's posterior mode under the default priors"
        caption = f"{name}: hierarchical estimates against {alone}. A flatter cloud has shrunk more."
        page.figure(plot_shrinkage(table), f"shrinkage-{name}", caption)
        caption = f"{name}: the estimates' SD over people, and the median width of their 95% intervals"
        page.table(shrinkage_summary(table), caption, rest="shrinkage.csv")
    if tables:
        page.csv(pd.concat(tables, ignore_index=True), "shrinkage.csv")


def _with_spaces(table: pd.DataFrame) -> pd.DataFrame:
    """Headings that can break into lines."""
    return table.rename(columns=lambda name: name.replace("_", " "))
