"""The scenario ssrt_consensus, at its full size, beside the consensus guide (eLife 8, e46323).

    python validation/ssrt_consensus.py [--workers N]

The guide's figures are for 100 trials, a go tau of 50 ms or less, and 10% omissions or more. The exit
status is 1 if one of the four is off by more than 2.5 ms.
"""

import argparse
import os
import sys
import time

import numpy as np
import pandas as pd

from racesim.study import load_study

GUIDE = {"replace omissions": -6.4, "drop omissions": -19.4, "adjust p(respond)": 12.5, "mean": -16.0}
CELLS = "`design.trials` == 100 and `generator.tau` <= 0.05 and `generator.omissions` >= 0.1"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int)
    study, load, began = load_study("ssrt_consensus"), os.getloadavg()[0], time.perf_counter()
    summary = study.run(workers=parser.parse_args().workers).summary()
    people = len(study.conditions) * study.replications
    print(f"{people:,} people in {time.perf_counter() - began:.0f} s; load average {load:.1f} at the start")
    cells = summary.query(f"target == 'ssrt' and metric == 'bias' and {CELLS}").groupby(
        "estimator", observed=True
    )
    table = pd.DataFrame(
        {
            "guide": GUIDE,
            "racesim": 1000 * cells["value"].mean(),
            "mcse": 1000 * cells["mcse"].agg(lambda errors: np.linalg.norm(errors) / len(errors)),
            "people": cells["n"].sum(),
            "excluded": cells["failed"].sum(),
        }
    ).loc[list(GUIDE)]
    agree = ((table["racesim"] - table["guide"]).abs() <= 2.5).all()
    print(f"Bias of SSRT in ms\n{table.round(2).to_string()}\n{'They agree.' if agree else 'They part.'}")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
