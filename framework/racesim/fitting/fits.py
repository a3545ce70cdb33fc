"""What came of fitting real trials, and the study that follows from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from racesim.display import Shown
from racesim.errors import unknown_name
from racesim.estimators.ssrt import IntegrationSSRT
from racesim.fitting.designs import infer_design
from racesim.fitting.folder import claim_folder, write_fits
from racesim.parameters import with_changes
from racesim.report.fit_tables import FitTables
from racesim.study import Study

if TYPE_CHECKING:
    from racesim.design import Design
    from racesim.models import Population


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Fits(FitTables, Shown):
    """From `fit_trials`: `estimates`, `trials` with their fitted states, and each `Fit` in `people`.

    `people` and `populations` are by estimator. The first has a fit for each row of `groups`, and the second
    a whole-sample estimator's fit of the population for each level of a split: `()` without one.
    `design`, `population` and `study` take the name of an estimator where several fitted a model.
    """

    def save(self, folder: str | Path) -> Path:
        """Write estimates.csv, trials.csv if there are states, and report.html, whose path is returned.

        The folder must be new or empty, or hold this same fit.
        """
        return write_fits(self, Path(folder), claim_folder(Path(folder), [self.trials, self.estimates]))

    def design(self, estimator: str | None = None) -> "Design":
        """The experiment's design, with the factors that the fitted model uses. See `infer_design`."""
        from racesim.fitting.populations import fitted_race

        race = fitted_race(self.estimators[self._modelled(estimator)])
        if race is None:
            return with_changes(
                infer_design(self.trials.drop(columns="ssd", errors="ignore")), {"factors": {}}
            )
        return infer_design(
            self.trials, [name for name in race.factors if name not in ("accumulator", "match")]
        )

    def population(self, estimator: str | None = None) -> "Population":
        """The participants with a usable fit, whose estimates become their true values."""
        from racesim.fitting.populations import fitted_population

        return fitted_population(self, self._modelled(estimator), self.design(estimator))

    def study(self, estimator: str | None = None, **options: Any) -> Study:
        """The recovery study of these participants in this design. `options` are those of `Study`.

        It has 20 replications and these fits' estimators; with stop trials, the integration method too.
        """
        name, design, population = (
            self._modelled(estimator),
            self.design(estimator),
            self.population(estimator),
        )
        estimators = dict(self.estimators)
        if design.stop_share and IntegrationSSRT() not in estimators.values():
            estimators.setdefault("ssrt-integration", IntegrationSSRT())
        people = len(self.groups if population.table is None else population.table)
        notes = (
            f"The design is that of the data. The true values are the estimates of {name} for {people} of "
            f"the {len(self.groups)} participants; any others lack a usable fit of that model. The data are "
            "simulated from the model alone, without outliers or anticipations."
        )
        defaults = {
            "title": "Recovery in your own experiment",
            "notes": notes,
            "replications": 20,
            "seed": self.seed,
        }
        return Study(
            **{"generator": population, "design": design, "estimators": estimators, **defaults, **options}
        )

    def _modelled(self, name: str | None) -> str:
        from racesim.fitting.populations import can_simulate, no_model

        if name is not None and name not in self.estimators:
            raise unknown_name("estimator", name, self.estimators)
        for candidate in self.estimators if name is None else [name]:
            if can_simulate(self.estimators[candidate]):
                return candidate
        raise no_model(name or " and ".join(self.estimators))

    def _parts(self) -> list[str | pd.DataFrame]:
        return [
            f"Fits of {', '.join(self.estimators)}, over the participants. See .estimates for each.",
            self.summary(),
        ]
