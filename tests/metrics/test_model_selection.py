import numpy as np
import pytest

import racesim as rs


@pytest.mark.parametrize(
    ("criterion", "shares"), [("waic", [0.625, 0.375]), ("log_marginal_likelihood", [0.375, 0.625])]
)
def test_ties_are_shared_and_a_failed_candidate_leaves_no_winner(make_tables, criterion, shares):
    scores = {"a": [1, 1, 5, 2, np.nan], "b": [2, 2, 4, 2, 0]}
    tables = make_tables(np.nan, {k: np.reshape(v, (1, 5, 1)) for k, v in scores.items()}, target=criterion)
    wins = rs.model_recovery(tables)
    assert (wins.value.tolist(), wins.n.tolist(), wins.failed.tolist()) == (shares, [4, 4], [1, 1])
