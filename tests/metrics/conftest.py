import numpy as np
import pandas as pd
import pytest

import racesim as rs


def _tables(truth, estimates, *, half_width=np.nan, target="x", conditions=None):
    """Tables from arrays of conditions x replications x people."""
    parts = []
    for name, estimate in estimates.items():
        estimate = np.asarray(estimate, dtype=float)
        condition, replication, person = np.indices(estimate.shape).reshape(3, -1)
        columns = {
            "condition": condition,
            "replication": replication,
            "participant": person + 1,
            "estimator": name,
            "target": target,
            "truth": np.broadcast_to(truth, estimate.shape).ravel().astype(float),
            "estimate": estimate.ravel(),
            "lower": estimate.ravel() - half_width,
            "upper": estimate.ravel() + half_width,
            "on_bound": False,
            "rank": np.nan,
            "draws": 0,
            "status": "ok",
            "notes": "",
        }
        parts.append(pd.DataFrame(columns))
    if conditions is None:
        conditions = {"design.trials": range(len(estimate))}
    return rs.StudyTables(estimates=pd.concat(parts, ignore_index=True), conditions=pd.DataFrame(conditions))


@pytest.fixture
def make_tables():
    return _tables
