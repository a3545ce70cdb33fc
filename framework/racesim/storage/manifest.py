"""From a study's manifest, which says what is current, and its folder's parts to tidy tables."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.execution.extras import EXAMPLE, KINDS
from racesim.execution.records import SCHEMA
from racesim.metrics.tables import beside
from racesim.storage.store import TEXT_COLUMNS, Store

KEYS = ("cell", "replication", "fit", "fits")
Manifest = dict[str, Any]


def conditions_of(manifest: Manifest) -> pd.DataFrame:
    labels = [condition["labels"] for condition in manifest["conditions"]]
    return pd.DataFrame(labels, index=pd.RangeIndex(len(labels), name="condition"))


def cells_of(manifest: Manifest) -> pd.DataFrame:
    """A row for each condition and estimator, with its `cell` and its number of `replications`."""
    rows = [
        (number, name, cell, condition["replications"])
        for number, condition in enumerate(manifest["conditions"])
        for name, cell in condition["cells"].items()
    ]
    return pd.DataFrame(rows, columns=["condition", "estimator", "cell", "replications"])


def with_labels(manifest: Manifest, table: pd.DataFrame) -> pd.DataFrame:
    """A table with the swept values behind its `condition`."""
    labelled = beside(conditions_of(manifest), table)
    labelled.insert(0, "condition", table["condition"].to_numpy())
    return labelled


def index_of(manifest: Manifest) -> pd.DataFrame:
    """The cells beside their swept values, for other programs to join the estimates to."""
    return with_labels(manifest, cells_of(manifest))


def records_of(manifest: Manifest) -> pd.DataFrame:
    """Like `cells_of`, for the rows that describe the data sets themselves."""
    rows = [(n, one["record"], one["replications"]) for n, one in enumerate(manifest["conditions"])]
    return pd.DataFrame(rows, columns=["condition", "cell", "replications"])


def stored_rows(store: Store, columns: Iterable[str] = ()) -> pd.DataFrame:
    """All rows, stale ones too, in order of cell, replication and fit. A fit stored twice counts once."""
    names = list(dict.fromkeys([*KEYS, *columns]))
    tables = store.read_all(names)
    part = np.repeat(np.arange(len(tables), dtype=np.int32), list(map(len, tables)))
    table = (
        pa.concat_tables(tables, promote_options="default") if tables else SCHEMA.empty_table().select(names)
    )
    for name in set(names) - set(table.column_names):  # a column that came after these were stored
        table = table.append_column(name, pa.nulls(len(table), SCHEMA.field(name).type))
    del tables
    rows = table.to_pandas(categories=set(TEXT_COLUMNS) & set(names), use_threads=False, split_blocks=True)
    del table
    pa.default_memory_pool().release_unused()
    keys = [rows["cell"].cat.codes.to_numpy(), rows["replication"].to_numpy(), rows["fit"].to_numpy()]
    order = np.lexsort(keys[::-1])
    starts = np.ones(len(order), bool)
    starts[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    part = part[order]
    return rows.take(order[part == part[starts][np.cumsum(starts) - 1]]).reset_index(drop=True)


def current_rows(rows: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows of each of `cells` up to its number of replications, beside that table's other columns."""
    places, replication = rows.groupby("cell", observed=True).indices, rows["replication"].to_numpy()
    chosen = [
        (own := places.get(cell, np.empty(0, int)))[replication[own] <= most]
        for cell, most in zip(cells["cell"], cells["replications"], strict=True)
    ]
    owner = np.repeat(np.arange(len(cells)), list(map(len, chosen)))
    taken = np.concatenate([np.empty(0, int), *chosen])
    columns: dict[str, Any] = {"condition": cells["condition"].to_numpy()[owner]}
    if "estimator" in cells:
        codes, names = pd.factorize(cells["estimator"])
        columns["estimator"] = pd.Categorical.from_codes(codes[owner], names)
    for name in rows.columns.drop(["cell", "fits"]):
        column = rows[name].array[taken]
        columns[name] = _in_order_of_appearance(column) if name in TEXT_COLUMNS else column
    if "participant" in columns:
        columns["participant"] = participants(columns["participant"])
    return pd.DataFrame(columns, copy=False)


def participants(names: pd.Categorical) -> Any:
    """Whole numbers if that is what all names are, so that `007` stays text."""
    texts = list(names.categories)
    if not all(
        text.isascii() and text.isdigit() and len(text) < 19 and str(int(text)) == text for text in texts
    ):
        return names
    return pd.arrays.IntegerArray(np.array([*map(int, texts), 0])[names.codes], np.asarray(names.codes < 0))


def kept_rows(store: Store, kind: str, cells: pd.DataFrame) -> pd.DataFrame:
    """The trials, states or draws of some cells."""
    found = []
    for cell in cells.to_dict("records"):
        tables = [
            table for part in store.parts(kind, cell["cell"]) if (table := store.read(part)) is not None
        ]
        if tables:
            rows = pd.concat(
                [table.to_pandas().assign(_part=n) for n, table in enumerate(tables)], ignore_index=True
            )
            first = rows.groupby(["replication", "participant"], dropna=False)["_part"].transform("first")
            rows = rows[(rows.pop("_part") == first) & (rows["replication"] <= cell["replications"])]
            labels = {
                "study_condition": cell["condition"],
                **{k: cell[k] for k in cell.keys() & {"estimator"}},
            }
            found.append(rows.assign(**labels))
    if not found:
        return pd.DataFrame()
    rows = pd.concat(found, ignore_index=True)
    rows["participant"] = participants(pd.Categorical(rows["participant"]))
    keys = [name for name in ("study_condition", "estimator", "replication", "participant") if name in rows]
    return rows[[*keys, *rows.columns.drop(keys)]].sort_values(keys, kind="stable", ignore_index=True)


def lost_extras(store: Store, rows: pd.DataFrame, kinds: Iterable[str] = (*KINDS, EXAMPLE)) -> pd.DataFrame:
    """The rows whose trials, states, draws or example were stored, and are now missing or damaged."""

    def owners(table: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(
            [table["replication"], table["participant"].astype(object).fillna("")]
        )

    lost = [rows[:0]]
    for (cell, kept), own in rows.groupby(["cell", "kept"], observed=True):
        for kind in set(kinds) & set(kept.split()):
            tables = (store.read(part, ["replication", "participant"]) for part in store.parts(kind, cell))
            found = [table.to_pandas().drop_duplicates() for table in tables if table is not None]
            lost.append(own[~owners(own).isin(owners(pd.concat(found)))] if found else own)
    return pd.concat(lost)


def example_of(store: Store, manifest: Manifest) -> pd.DataFrame | None:
    """The first data set of the first condition, with each estimator's states."""
    cells = cells_of(manifest)
    rows = kept_rows(store, EXAMPLE, cells[cells["condition"] == 0])
    if rows.empty:
        return None
    paths = dict(list(rows.groupby("estimator")))
    names: Collection[str] = [name for name in manifest["conditions"][0]["cells"] if name in paths]
    trials = paths[next(iter(names))].drop(
        columns=["study_condition", "estimator", "replication", "fitted_state"]
    )
    fitted = {f"fitted_state[{name}]": paths[name]["fitted_state"].to_numpy() for name in names}
    return trials.reset_index(drop=True).assign(**fitted)


def _in_order_of_appearance(column: pd.Categorical) -> pd.Categorical:
    """The same values with categories that owe nothing to stale rows or to the order of the parts."""
    used = pd.unique(column.codes)
    return column.set_categories(column.categories[used[used >= 0]])
