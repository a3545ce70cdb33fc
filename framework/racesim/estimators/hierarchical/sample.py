"""A trial table as people whose likelihoods share one set of parameters."""

from collections.abc import Hashable

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.estimators.bayes.base import RaceEstimator
from racesim.estimators.bayes.modes import listed
from racesim.estimators.bayes.posterior import Posterior
from racesim.models.race.layout import lay_out
from racesim.models.race.likelihood import Likelihood
from racesim.models.race.likelihood.observations import observe
from racesim.trials import require_columns

MOST_PEOPLE = 2_000


@attrs.frozen(kw_only=True, eq=False)
class Sample:
    """`everybody` also has those who never responded, of whom the model can say nothing."""

    everybody: list[Hashable]
    trials: dict[Hashable, pd.DataFrame]
    posteriors: dict[Hashable, Posterior]
    common_notes: tuple[str, ...]

    @classmethod
    def of(cls, estimator: RaceEstimator, data: pd.DataFrame) -> "Sample":
        require_columns(data, ["participant"], "A hierarchical fit")
        observed = observe(estimator.model, data)
        codes, labels = pd.factorize(data["participant"])
        if codes.min() < 0:
            raise InputError(f"Column 'participant' is empty in row {np.argmin(codes) + 1}.")
        if len(labels) > MOST_PEOPLE:
            raise InputError(
                f"A hierarchical fit takes {MOST_PEOPLE:,} people; the data have {len(labels):,}."
            )
        layout, cut_offs = (
            lay_out(estimator.model, observed.cells, observed.responses),
            (estimator.min_rt, estimator.max_rt),
        )
        is_used = (observed.rt >= cut_offs[0]) & (observed.rt <= cut_offs[1])
        trials, posteriors = {}, {}
        rows_by_person = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for participant, rows in zip(labels.tolist(), rows_by_person, strict=True):
            if is_used[rows].any():
                own = attrs.evolve(observed.rows(rows), notes=())
                likelihood = Likelihood(layout, own, estimator.likelihood, cut_offs)
                trials[participant], posteriors[participant] = (
                    data.iloc[rows],
                    Posterior(likelihood, estimator.priors),
                )
        if posteriors and np.nanmin(observed.rt) == np.nanmax(observed.rt):
            raise InputError("A hierarchical fit needs RTs that vary, and these are all equal.")
        if len(posteriors) < 2:
            raise InputError(
                f"A hierarchical fit needs two people with responses; the data have {len(posteriors)}. "
                "Fit one person with Bayes."
            )
        return cls(
            everybody=labels.tolist(), trials=trials, posteriors=posteriors, common_notes=observed.notes
        )

    @property
    def first(self) -> Posterior:
        """Stands for all, as far as names and layout go."""
        return next(iter(self.posteriors.values()))

    def notes(self, participant: Hashable, unknown: list[str]) -> list[str]:
        names = [name for name in self.posteriors[participant].uninformed() if name not in unknown]
        return [f"No trial informs {listed(names)}: the estimates are the population's."] if names else []
