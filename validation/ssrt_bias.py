"""The scenario ssrt_bias beside an independent simulation of the same people.

    python validation/ssrt_bias.py [--workers N]

The exit status is 1 if a bias differs by more than 3.5 standard errors of the difference.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from racesim.study import load_study

KEYS = ["generator.go.tau", "generator.trigger_failure", "estimator"]
# Bias in ms, from 40,000 people in each cell and code that shares nothing with racesim.
REFERENCE_ERROR = 0.2
REFERENCE = {
    (0.05, 0.0): (5.1, -2.8),
    (0.05, 0.1): (17.4, 10.0),
    (0.05, 0.2): (34.3, 27.5),
    (0.2, 0.0): (55.5, -11.7),
    (0.2, 0.1): (78.1, 12.7),
    (0.2, 0.2): (105.7, 42.4),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int)
    summary = load_study("ssrt_bias").run(workers=parser.parse_args().workers).summary()
    bias = summary.query("target == 'ssrt' and metric == 'bias'").set_index(KEYS)
    cells = {
        (*cell, name): value
        for cell, pair in REFERENCE.items()
        for name, value in zip(("mean", "integration"), pair, strict=True)
    }
    table = pd.Series(cells, name="reference").rename_axis(KEYS).to_frame()
    table = table.join(1000 * bias[["value", "mcse"]].rename(columns={"value": "racesim"})).join(
        bias["failed"]
    )
    table["z"] = (table["racesim"] - table["reference"]) / np.hypot(table["mcse"], REFERENCE_ERROR)
    agree = (table["z"].abs() <= 3.5).all()
    print(f"Bias of SSRT in ms\n{table.round(2).to_string()}\n{'They agree.' if agree else 'They part.'}")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
