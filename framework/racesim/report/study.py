"""A study's report."""

from pathlib import Path
from typing import Any

from racesim.metrics.summary import summarise
from racesim.metrics.tables import as_tables
from racesim.report.export import readable
from racesim.report.page import Page


def write_report(results: Any, folder: str | Path, failures: str = "exclude") -> Path:
    """Writes report.html, summary.csv and figures/ into `folder`, and returns the page's path."""
    tables = as_tables(results)
    page, summary = (
        Page(tables.description.get("title") or "Simulation study"),
        summarise(tables, (), failures),
    )
    page.csv(summary, "summary.csv")
    page.table(readable(summary), "Summary", rest="summary.csv")
    return page.write(folder)
