"""rs.Bayes must pass calibration, and the same posteriors must fail it when made too wide or shifted.

Run: python validation/calibration.py [FOLDER]. It exits with 1 otherwise. With a folder, it can resume.
"""

import sys

import attrs
import numpy as np

import racesim as rs
from racesim.study import load_study

DISTORTIONS = {
    "20% too wide": lambda draws: draws.mean() + 1.2 * (draws - draws.mean()),
    "shifted by 0.2 SD": lambda draws: draws + 0.2 * draws.std(),
}
SOUND = "as sampled"


@attrs.frozen
class WithDistortions:
    """One fit, with each distortion of its draws as further targets, named KIND/TARGET."""

    bayes: rs.Bayes

    def fit(self, data, rng: np.random.Generator) -> rs.Fit:
        fit = self.bayes.fit(data, rng)
        sound = dict(fit.draws or {})
        distorted = {f"{kind}/{name}": f(x) for kind, f in DISTORTIONS.items() for name, x in sound.items()}
        return rs.Fit(estimates=fit.estimates, status=fit.status, notes=fit.notes, draws=sound | distorted)

    def data_truths(self, simulation: rs.Simulation) -> dict[str, float]:
        truths = {**simulation.truth.values, **self.bayes.data_truths(simulation)}
        return truths | {f"{kind}/{name}": value for kind in DISTORTIONS for name, value in truths.items()}


def main(folder: str | None = None) -> bool:
    study = load_study("rdex_calibration")
    models = {
        each.labels["model"]: {
            **each.changes,
            "estimators.bayes": WithDistortions(each.changes["estimators.bayes"]),
        }
        for each in study.sweep.variations
    }
    tables = study.replace(sweep=rs.grid({"model": models})).run(folder).tables
    names = tables.estimates["target"].astype(object).str.rpartition("/")
    estimates = tables.estimates.assign(estimator=names[0].fillna("").replace("", SOUND), target=names[2])
    verdicts = rs.calibration(attrs.evolve(tables, estimates=estimates))
    table = verdicts.groupby(["model", "estimator"], sort=False).agg(
        data_sets=("n", "max"),
        failed_fits=("failed", "max"),
        targets=("verdict", "size"),
        targets_that_fail=("verdict", lambda verdict: (verdict != "passes").sum()),
        family_wise_p=("p_family", "min"),
    )
    print(rs.to_markdown(table))
    return all((row.targets_that_fail == 0) == (row.Index[1] == SOUND) for row in table.itertuples())


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
