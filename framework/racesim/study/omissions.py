"""A fit that leaves out a target has failed for it, just as if it had given NaN."""

import numpy as np
import pandas as pd

from racesim.contracts import OK


def with_omitted_targets(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds an empty row for each target that only an estimator's other fits in that condition gave.

    A parameter's cells are exempt, since they may differ between people and with the number of states.
    """
    if rows.empty:
        return rows
    names, target = rows["target"].cat.categories, rows["target"].cat.codes.to_numpy()
    keys = [rows["condition"], rows["estimator"].cat.codes, rows["participant"].isna()]
    kind = np.ravel_multi_index(keys, [int(key.max()) + 1 for key in keys])
    # The rows of one fit are together.
    fits = (kind, rows["replication"].to_numpy(), pd.factorize(rows["participant"])[0])
    is_first = np.r_[True, np.any([key[1:] != key[:-1] for key in fits], axis=0)]
    first, fit = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    is_ok, kind = (rows["status"] == OK).to_numpy()[first], kind[first]
    lacking = {}
    for code in (code for code, name in enumerate(names) if "[" not in name):
        gave = np.zeros(len(first), bool)
        gave[fit[target == code]] = True
        if len(omitted := first[is_ok & ~gave & np.isin(kind, kind[gave])]):
            lacking[code] = omitted
    if not lacking:
        return rows
    places = np.concatenate(list(lacking.values()))
    codes = np.repeat(list(lacking), [len(omitted) for omitted in lacking.values()])
    added = rows.iloc[places].assign(target=pd.Categorical.from_codes(codes, names), on_bound=False, draws=0)
    added[["truth", "estimate", "lower", "upper", "rank", "sd"]] = np.nan
    # The row that stood for a fit without any target gives way.
    kept = rows.drop(index=places[target[places] < 0])
    return pd.concat([kept, added.astype(rows.dtypes)]).sort_index(kind="stable", ignore_index=True)
