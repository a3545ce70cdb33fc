import pandas as pd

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
