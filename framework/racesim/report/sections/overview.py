"""What was simulated, what failed, and how the design behaved."""

import re

import pandas as pd

from racesim.metrics.failures import NO_ESTIMATE, NO_INTERVAL, TREATMENTS, count_fits, count_messages
from racesim.metrics.summary import diagnostics_by_condition
from racesim.report.export import level_texts
from racesim.report.sections.draft import Draft

MOST_LEVELS_LISTED = 12
MOST_MESSAGES = 8
MOST_OPEN_CAUTIONS = 12
LONGEST_MESSAGE = 300
DIAGNOSTICS = {
    "design.ssd_at_lower": "SSD at lower bound",
    "design.ssd_at_upper": "SSD at upper bound",
    "design.p_respond": "p(respond | stop)",
}
PRESSED_SHARE = 0.1
_NUMBER = re.compile(r"(?<![\w=])(\d+(?:,\d{3})*(?:\.\d+)?)")


def study(draft: Draft) -> None:
    tables = draft.tables
    page = draft.page
    description = draft.tables.description
    page.heading("The study")
    replications = tables.estimates["replication"].groupby(tables.estimates["condition"]).nunique()
    replications = replications.reindex(tables.conditions.index, fill_value=0)
    done = " to ".join(dict.fromkeys(f"{count:,}" for count in (replications.min(), replications.max())))
    planned = description.get("replications")
    if isinstance(planned, int) and replications.min() < planned:
        page.paragraph(f"Unfinished: conditions have {done} of {planned:,} replications.", alert=True)
    versions = description.get("versions") or {}
    facts = {
        "Conditions": len(tables.conditions),
        "Replications": done,
        "People in a replication": tables.estimates["participant"].nunique() or None,
        "Seed": description.get("seed"),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()) or None,
    }
    page.facts({name: value for name, value in facts.items() if value is not None})
    parts = {name.capitalize(): description[name] for name in ("generator", "design") if name in description}
    parts |= {f"Estimator {name}": text for name, text in description.get("estimators", {}).items()}
    if tables.varied_paths:
        parts["Sweep"] = "\n".join(f"{path}: {_levels(draft, path)}" for path in tables.varied_paths)
    if parts:
        page.facts(parts, code=True, fold="The generator, design and estimators in full")


def _levels(draft: Draft, path: str) -> str:
    levels = list(dict.fromkeys(filter(None, level_texts(draft.tables.conditions[path]))))
    return ", ".join([*levels[:MOST_LEVELS_LISTED], "…"] if len(levels) > MOST_LEVELS_LISTED else levels)


def failures(draft: Draft) -> None:
    page = draft.page
    messages = count_messages(draft.tables)
    fits = count_fits(draft.tables).sum()
    page.heading("Failures")
    totals = messages.groupby("kind")["count"].sum()
    failed, empty, bare = totals.reindex(["failure", NO_ESTIMATE, NO_INTERVAL], fill_value=0)
    text = f"{failed:,} of {fits:,} fits failed with an error, a time-out or no convergence."
    if empty:
        text += f" The others gave no number for a target {empty:,} times, which counts as a failure there."
    if bare:
        text += f" An estimate lacks its interval {bare:,} times, which counts against its coverage."
    text += f" {TREATMENTS[draft.failures]} No data set is redrawn."
    page.paragraph(text, alert=bool(failed or empty or bare))
    if messages.empty:
        return
    page.csv(draft.tables.with_conditions(messages), "failures.csv")
    messages = _gathered(messages)
    noted = messages["kind"] == "note"
    draft.table(messages[~noted], "Failures by condition", rest="failures.csv")
    notes = messages[noted].drop(columns="kind")
    caption = "Cautions and warnings, which leave a fit in the results"
    draft.table(notes, caption, rest="failures.csv", open_rows=MOST_OPEN_CAUTIONS)


def _gathered(messages: pd.DataFrame) -> pd.DataFrame:
    """Messages that differ only in their numbers as one, and the rarest of each kind as one."""
    keys = ["condition", "estimator", "kind"]

    def merged(rows: pd.DataFrame, message: pd.Series) -> pd.DataFrame:
        groups = rows.assign(message=message).groupby([*keys, "message"], sort=False)
        rows = groups.agg({"count": "sum", "fits": "first"}).reset_index()
        return rows.sort_values([*keys[:2], "count"], ascending=[True, True, False], kind="stable")

    text = messages["message"].astype(str).str[:LONGEST_MESSAGE]
    pattern = text.str.replace(_NUMBER, "\N{OBJECT REPLACEMENT CHARACTER}", regex=True)
    varied = text.groupby(pattern).transform("nunique") > MOST_MESSAGES
    ranges = text[varied].groupby([*(messages[key] for key in keys), pattern]).transform(_ranges)
    messages = merged(messages, text.mask(varied, ranges))
    rare = messages.groupby(keys).cumcount() >= MOST_MESSAGES
    return merged(messages, messages["message"].mask(rare, "(other messages)"))


def _ranges(messages: pd.Series) -> str:
    """Messages that differ only in their numbers, with each number's range in its place."""
    parts = []
    for position, own in enumerate(zip(*map(_NUMBER.split, messages.unique()), strict=True)):
        if position % 2:
            rising = sorted(own, key=lambda number: float(number.replace(",", "")))
            own = ("\N{EN DASH}".join(dict.fromkeys([rising[0], rising[-1]])),)
        parts.append(own[0])
    return "".join(parts)


def design(draft: Draft) -> None:
    means = diagnostics_by_condition(draft.tables)
    if means.empty:
        return
    about_delays = means["target"].isin(list(DIAGNOSTICS)).all()
    draft.page.heading("Stop-signal delays" if about_delays else "The design")
    at_bound = means.loc[means["target"].astype(str).str.startswith("design.ssd_at_"), "value"]
    if len(at_bound):
        pressed = at_bound.max() > PRESSED_SHARE
        text = f"The staircase sat on a bound on at most {at_bound.max():.1%} of a condition's stop trials."
        if pressed:
            text += " A staircase that is pressed against a bound no longer tracks its target rate."
        draft.page.paragraph(text, alert=pressed)
    draft.page.csv(draft.tables.with_conditions(means), "design.csv")
    named = means.assign(target=means["target"].map(lambda name: DIAGNOSTICS.get(name, name)))
    draft.table(named, "Shares of stop trials, averaged over data sets", "target", "design.csv")
