import pandas as pd
import pytest

import racesim as rs

SUMMARY = pd.DataFrame(
    {
        "design.trials": [100, 100],
        "estimator": ["my_own", "a|b"],
        "value": [-0.012345, 93.26],
        "mcse": [0.00123, 1.1],
        "n": [9, 10],
    }
)


def test_markdown():
    assert rs.to_markdown(SUMMARY, columns="estimator").splitlines() == [
        r"| design.trials | my\_own | a\|b |",
        "| ---: | ---: | ---: |",
        "| 100 | -0.0123 ± 0.0012 | 93.3 ± 1.1 |",
    ]


def test_latex():
    lines = rs.to_latex(SUMMARY).splitlines()
    assert lines[0] == r"\begin{tabular}{rlrr}"
    assert lines[4] == r"100 & my\_own & $-$0.0123 $\pm$ 0.0012 & 9 \\"


@pytest.mark.parametrize("levels", [[0.50001, 0.50002], [123456.1, 123456.2], [1, "1"]])
def test_levels_that_are_nearly_alike_are_kept_apart(levels):
    table = pd.DataFrame({"stay": levels, "metric": "bias", "value": [1.0, 2.0], "mcse": 0.1})
    first, second = map(repr, levels)
    header, _, row = rs.to_markdown(table, columns="stay").splitlines()
    assert (header, row) == (f"| metric | {first} | {second} |", "| bias | 1.00 ± 0.10 | 2.00 ± 0.10 |")
    assert [line.split()[1] for line in rs.to_markdown(table).splitlines()[2:]] == [first, second]


def test_rows_that_would_share_a_cell_are_refused():
    with pytest.raises(rs.InputError, match="differ in nothing but their values"):
        rs.to_markdown(pd.DataFrame({"stay": [0.5, 0.5], "value": [1.0, 2.0]}), columns="stay")
