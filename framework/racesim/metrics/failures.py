"""Which fits failed, and which estimates a summary therefore uses."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Integers
from racesim.contracts import OK
from racesim.errors import unknown_name
from racesim.metrics.jackknife import positions_by_group
from racesim.metrics.tables import DATA_SET, StudyTables, as_tables

TREATMENTS = {
    "exclude": "Failed fits are left out of the results of their own estimator.",
    "include": "Failed fits are kept in the results wherever they gave a number.",
    "drop_replication": "A data set on which any estimator failed is left out for all estimators.",
}
NO_ESTIMATE = "no estimate"
NO_INTERVAL = "no interval"
NOTE_SEPARATOR = "; "


class Selection(NamedTuple):
    """One estimator's usable rows for some targets, and the data sets on which it failed."""

    rows: pd.DataFrame
    failed: pd.DataFrame


class Selector:
    """Picks rows of a study's estimates under one treatment of failures, and of them only `columns`."""

    def __init__(self, tables: StudyTables, failures: str, columns: list[str] | None = None) -> None:
        if failures not in TREATMENTS:
            raise unknown_name("treatment of failures", failures, TREATMENTS)
        self.estimates = tables.estimates
        self.failures = failures
        self.source = self.estimates if columns is None else self.estimates[columns]
        self.not_ok = (self.estimates["status"] != OK).to_numpy()
        self.no_number = ~np.isfinite(self.estimates["estimate"].to_numpy(float))
        self.no_target = self.estimates["target"].isna().to_numpy()
        self.of_population = self.estimates["participant"].isna().to_numpy()
        # A summary makes hundreds of selections, so none of them passes over the whole table.
        self._suspects = np.flatnonzero(self.not_ok | self.no_number)
        self._data_sets = self.estimates[DATA_SET].iloc[self._suspects]
        self._positions: dict[str, dict[Any, Integers]] = {}

    def select(self, estimator: str, targets: list[str]) -> Selection:
        given = self._by_target(estimator)
        parts = [given[name] for name in given.keys() & targets]
        own = np.sort(np.concatenate([np.empty(0, np.intp), *parts]))
        usable = own[~(self.no_number[own] | (self.not_ok[own] & (self.failures != "include")))]
        rows = self.source if len(usable) == len(self.source) else self.source.iloc[usable]
        if not len(suspects := self._suspects):
            return Selection(rows, self._data_sets)
        wanted = self.estimates["target"].iloc[suspects].isin(targets).to_numpy()
        # A person's failed fit takes nothing from the population's targets, nor the other way round.
        same_level = self.of_population[suspects] == self.of_population[own].all()
        failed = wanted | (self.not_ok[suspects] & (same_level | self.no_target[suspects]))
        if self.failures == "drop_replication" and failed.any():
            rows = rows[~_among(rows, self._data_sets[failed].drop_duplicates())]
        failed = failed & (self.estimates["estimator"].iloc[suspects] == estimator).to_numpy()
        return Selection(rows, self._data_sets[failed].drop_duplicates())

    def given(self, estimator: str) -> set[str]:
        """The estimator's targets."""
        return set(self._by_target(estimator))

    def each(self, estimator: str, groups: dict[str, list[str]]) -> Iterator[tuple[str, Selection]]:
        """A selection for each named group of targets that the estimator gives."""
        given = self.given(estimator)
        for name, targets in groups.items():
            if given.intersection(targets):
                yield name, self.select(estimator, targets)

    def _by_target(self, estimator: str) -> dict[Any, Integers]:
        if estimator not in self._positions:
            own = np.flatnonzero((self.estimates["estimator"] == estimator).to_numpy() & ~self.no_target)
            codes, names = pd.factorize(self.estimates["target"].iloc[own])
            parts = positions_by_group(codes, len(names))
            self._positions[estimator] = {name: own[part] for name, part in zip(names, parts, strict=False)}
        return self._positions[estimator]


def _among(rows: pd.DataFrame, data_sets: pd.DataFrame) -> Booleans:
    def matches(keys: list[str], among: pd.DataFrame) -> Booleans:
        return pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(among[keys]))

    whole_sample = data_sets["participant"].isna()
    return matches(DATA_SET, data_sets[~whole_sample]) | matches(DATA_SET[:2], data_sets[whole_sample])


def count_fits(tables: StudyTables) -> pd.Series:
    """The number of fits, by condition and estimator. A whole sample's fit is one."""
    counts = {}
    for estimator in tables.estimators:
        own = tables.estimates.loc[tables.estimates["estimator"] == estimator, DATA_SET]
        own = own[DATA_SET[:2]] if own["participant"].isna().any() else own
        counts[estimator] = own.drop_duplicates().groupby("condition").size()
    return pd.concat(counts, names=["estimator"]).swaplevel().rename("fits")


def count_messages(tables: StudyTables) -> pd.DataFrame:
    """`failure_counts`, with conditions by number."""
    estimates = tables.estimates
    fit = [*DATA_SET, "estimator"]
    whole_sample = estimates["estimator"][estimates["participant"].isna()].unique()
    ok = estimates["status"] == OK
    noted = estimates["notes"].notna() & (estimates["notes"] != "")
    empty = ok & ~np.isfinite(estimates["estimate"])
    has_interval = estimates["lower"].notna() & estimates["upper"].notna()
    expected = has_interval.groupby([estimates["estimator"], estimates["target"]], observed=True).transform(
        "any"
    )
    found = [
        ("failure", estimates.loc[~ok, [*fit, "status"]]),
        (NO_ESTIMATE, estimates.loc[empty, [*fit, "target"]]),
        (NO_INTERVAL, estimates.loc[ok & ~empty & ~has_interval & expected.eq(True), [*fit, "target"]]),
        ("note", estimates.loc[noted, [*fit, "notes"]]),
    ]
    parts = []
    for kind, rows in found:
        rows = rows.set_axis([*fit, "message"], axis=1)
        rows = rows.assign(participant=rows["participant"].mask(rows["estimator"].isin(whole_sample)))
        rows = rows.drop_duplicates()
        rows = _note_by_note(rows) if kind == "note" and len(rows) else rows
        counts = rows.groupby(["condition", "estimator", "message"], observed=True, dropna=False).size()
        parts.append(counts.reset_index(name="count").astype({"message": object}).assign(kind=kind))
    table = pd.concat(parts, ignore_index=True).astype({"estimator": object})
    fits = count_fits(tables) if len(table) else pd.Series()
    table["fits"] = fits.reindex(list(zip(table["condition"], table["estimator"], strict=True))).to_numpy()
    return table[["condition", "estimator", "kind", "message", "count", "fits"]]


def _note_by_note(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each note of each fit. Several people of one sample may have the same."""
    codes, joined = pd.factorize(fits["message"])
    notes = pd.Series([text.split(NOTE_SEPARATOR) for text in joined], name="message").explode()
    fits = fits.drop(columns="message").assign(joined=codes).join(notes.astype("category"), on="joined")
    return fits.drop(columns="joined").drop_duplicates()


def failure_counts(results: Any) -> pd.DataFrame:
    """How many fits gave each message, by condition and estimator.

    `kind` is "failure" (an error, a time-out or no convergence: `message` is the status), "no estimate"
    (the fit gave NaN for the target in `message`), "no interval" (for a target that other fits give one
    for) or "note" (a caution or warning on a fit). `count` is out of `fits`.
    """
    tables = as_tables(results)
    return tables.with_conditions(count_messages(tables))
