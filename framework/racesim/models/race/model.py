"""Go runners that race each other and a stop runner."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Simulation, Truth
from racesim.design import Design
from racesim.errors import InputError
from racesim.models.go_sides import is_go_side
from racesim.models.race.layout import RaceLayout
from racesim.models.race.likelihood.base import NO_CUT_OFFS
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.observations import RaceTrials, observe
from racesim.models.race.likelihood.wandering import WanderingLikelihood
from racesim.models.race.simulation import RaceInDesign, lay_out_in, run_session
from racesim.models.race.structure import RaceStructure
from racesim.parameters import model
from racesim.parameters.table import Entry


@model
class Race(RaceStructure):
    """A trial ends when the first runner finishes: in a response, or in none if it is the stop runner.

    go: a runner, of which each response gets a copy; a mapping from responses to runners; a `DDM`;
        a `Choice`; or any other `GoSide`.
    stop: the runner that the stop signal starts.
    trigger_failure: the probability that a stop signal does not start the stop runner.
    go_failure: the probability that the go side does not start.
    responses: their names or their number. By default they are the levels of the factor `stimulus`.
        Without that factor the first response is the right one, and the default is "correct" and
        "error" if the go side tells them apart, or else the single response "go".
    fast_guesses: an `Outliers`. slow_outliers: an `Outliers` or `Lapses`.
    contaminants: any other `Contaminant`, by name.
    wandering: a `Wandering`. slowing: a `Slowing`.
    kinds: a `TrialKind` for each kind of trial that the design has besides go and stop trials.
    correlation: between the normal scores of the go side's and the stop runner's times, from -1 to 1.
        It is simulated, and estimators leave it out.

        Race(
            go=Wald(drift=by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2),
            stop=ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
            trigger_failure=0.05,
        )
    """

    def check(self, design: Design) -> None:
        """Raise `InputError` unless the race can be run in the design."""
        self.in_design(design)
        if self.columns:
            self.simulate(design, 0)

    def layout_in(self, design: Design) -> RaceLayout:
        return lay_out_in(self, design)

    def observe(self, data: pd.DataFrame) -> RaceTrials:
        return observe(self, data)

    def bind(
        self, trials: RaceTrials, kind: str, cut_offs: tuple[float, float]
    ) -> RaceLikelihood | WanderingLikelihood:
        return (WanderingLikelihood if self.wandering else RaceLikelihood)(self, trials, kind, cut_offs)

    def entries(self, design: Design) -> list[Entry]:
        """The parameters in a design, cell by cell, and then the quantities derived from them."""
        layout = lay_out_in(self, design)
        return [*layout.table.named, *layout.quantities]

    def parameter_names(self, design: Design) -> list[str]:
        """The names of the parameters in a design, cell by cell."""
        return [entry.name for entry in lay_out_in(self, design).table.named]

    def parameters(self, design: Design) -> dict[str, float]:
        """The parameters' values in a design, and the quantities derived from them, by name.

        Where the stop runner changes from trial to trial, `ssrt` is that of one simulated session.
        """
        race = self.in_design(design)
        values = self.simulate(design, 0).truth.values if race.layout.stop_columns else race.truth.values
        return {name: values[name] for name in race.truth.values}

    def simulate(self, design: Design, rng: np.random.Generator | int | None = None) -> Simulation:
        """One person's session, and the parameters behind it. `rng` is a generator or a seed."""
        race = self.in_design(design)
        rng = np.random.default_rng(rng)
        schedule = design.schedule(rng)
        path = self.wandering.path(len(schedule), rng) if self.wandering else None
        draw = partial(race.draw, schedule, rng=rng, path=path)
        session = run_session(race, schedule, draw, "ssd" in self.columns, rng)
        values = race.true_values(schedule, session.ssd) | session.diagnostics
        return Simulation(trials=session.trials, truth=Truth(values=values, on_bound=race.truth.on_bound))

    def likelihood(
        self, data: pd.DataFrame, *, kind: str = "censored", cut_offs: tuple[float, float] = NO_CUT_OFFS
    ) -> RaceLikelihood | WanderingLikelihood:
        """The `Likelihood` of one person's trials, as a function of the free parameters.

        `kind` and the RT `cut_offs` are `Bayes`' likelihood, and its `min_rt` and `max_rt`.
        """
        return self.bind(self.observe(data), kind, cut_offs)

    def log_likelihood(self, data: pd.DataFrame, *, likelihood: str = "censored") -> Floats:
        """Each trial's log-likelihood at this race's values: with wandering, given the trials before it.

        With `likelihood="paper"` the deadline is ignored, as in Tanis et al.'s Equations 6 to 8.
        """
        if self.correlation:
            raise InputError("There is no likelihood for a race with correlation.")
        bound = self.likelihood(data, kind=likelihood)
        return bound.pointwise(bound.own_values())

    def in_design(self, design: Design, prefixes: tuple[str, str] = ("", "go.")) -> RaceInDesign:
        known = vars(self).get("_last_design")
        if known is None or known[0].design is not design or known[1] != prefixes:
            known = vars(self)["_last_design"] = RaceInDesign(self, design, prefixes), prefixes
        return known[0]


def as_generator(given: Any) -> Any:
    """A bare go side, such as a `DDM`, as a race without a stop runner. All else stays as it is."""
    return Race(go=given) if is_go_side(given) else given
