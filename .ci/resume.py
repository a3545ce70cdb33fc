"""A study that one platform begins and another resumes: `resume.py begin|resume FOLDER`."""

import sys

import attrs
import numpy as np
import pandas as pd
from scipy import stats

import racesim as rs

CUT_OFF = 0.3


def log_mean(data):
    return {"log_mean": np.log(data.query("rt > @CUT_OFF")["rt"]).mean()}


RACE = rs.Race(go=rs.DDM(drift=2, boundary=1.5, t0=0.25), stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05))
STUDY = rs.Study(
    generator=rs.Population(model=RACE, people=2, parameters={"stop.mu": stats.norm(0.2, 0.02)}),
    design=rs.Design(
        factors={"stimulus": ["left", "right"]}, trials=200, stop_share=0.25, ssd=rs.Staircase()
    ),
    estimators={"mode": rs.PosteriorMode(RACE), "integration": rs.IntegrationSSRT(), "τ-own": log_mean},
    sweep=rs.grid({"generator.go.drift": [1.5, 2.5]}),
    replications=2,
    seed=1,
)


def resume(folder):
    status = STUDY.status(folder)
    assert status.complete and not any(status.stale.values()), status
    begun = rs.Results(folder).diagnostics()
    longer = attrs.evolve(STUDY, replications=4)
    results = [longer.run(out, workers=1, progress=False) for out in (folder, None)]
    # The stored fits still have the seconds that they took, so none was done again.
    kept = results[0].diagnostics().query("replication <= 2")
    assert kept["seconds"].tolist() == begun["seconds"].tolist()
    resumed, fresh = (own.estimates() for own in results)
    numbers = ["truth", "estimate"]
    pd.testing.assert_frame_equal(resumed[numbers], fresh[numbers], rtol=1e-3, atol=1e-4)
    print(f"Resumed with nothing stale: {len(begun)} estimates kept, and all {len(fresh)} as in a fresh run.")


if __name__ == "__main__":
    step, folder = sys.argv[1:]
    if step == "begin":
        STUDY.run(folder, workers=2, progress=False)
    else:
        resume(folder)
