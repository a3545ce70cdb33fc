"""What came of fitting real trials, and the study that follows from it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Fit, SampleFit
from racesim.display import Shown
from racesim.errors import InputError, unknown_name
from racesim.estimators.ssrt import IntegrationSSRT
from racesim.fitted import Fitted
from racesim.fitting.designs import infer_design
from racesim.fitting.folder import fit_folder, write_fits
from racesim.io.groups import Groups
from racesim.metrics.rivals import differences_by_condition
from racesim.metrics.states import state_score
from racesim.metrics.summary import by_condition
from racesim.metrics.tables import DATA_SET, STATE, STATE_COUNTS, StudyTables
from racesim.parameters import with_changes
from racesim.study import Study

if TYPE_CHECKING:
    from racesim.design import Design
    from racesim.models import Population

CRITERIA = {"states": "chosen", "states_bic": "BIC", "states_aic": "AIC"}


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Fits(Shown, Mapping[str, Fitted]):
    """From `fit_trials`: each estimator's `Fitted` by name, `estimates`, and `trials` with fitted states.

    `people` and `populations` are by estimator. The first has a `Fit` for each row of `groups`, and the
    second a whole-sample estimator's fit of the population for each level of a split: `()` without one.
    `truth` names the column of known conditions, and `true_states` gives each state's label there.
    `design`, `population` and `study` take the name of an estimator where several fitted a model.
    """

    trials: pd.DataFrame
    estimates: pd.DataFrame
    groups: pd.DataFrame
    estimators: Mapping[str, Any]
    people: Mapping[str, Sequence[Fit]]
    populations: Mapping[str, Mapping[tuple, Fit]]
    truth: str | None
    true_states: Mapping[int, str]
    seed: int
    reading: str

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Fitted:
        people: dict[tuple, dict[Any, Fit]] = {}
        for keys, fit in zip(self.groups.itertuples(index=False, name=None), self.people[name], strict=True):
            people.setdefault(keys[1:], {})[keys[0]] = fit
        populations = self.populations.get(name, dict.fromkeys(people, Fit()))
        samples = {key: SampleFit(people=own, population=populations[key]) for key, own in people.items()}
        return Fitted(self.estimators[name], self.trials, samples, split=self.split)

    def __contains__(self, name: object) -> bool:
        return name in self.estimators

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimators)

    def __len__(self) -> int:
        return len(self.estimators)

    @property
    def split(self) -> list[str]:
        return list(self.groups.columns[1:])

    @property
    def named_estimates(self) -> pd.DataFrame:
        """`estimates`, with the column `estimator` even if there is only one."""
        return self.estimates if len(self) > 1 else self.estimates.assign(estimator=next(iter(self)))

    @property
    def state_columns(self) -> dict[str, str]:
        """The column of `trials` that holds each estimator's states."""
        return {
            name: "fitted_state" if [name] == list(self) else f"fitted_state[{name}]"
            for name, fits in self.people.items()
            if any(fit.states is not None for fit in fits)
        }

    @cached_property
    def tables(self) -> StudyTables:
        """The scores of the fitted states, in the form that a study's metrics and figures take.

        `participant` is a row of `groups`, and each person counts as one replication.
        """
        groups = Groups(self.trials, self.split)
        true = groups.table["true_state"].where(groups.table["rt"].notna()) if self.truth else None
        true = np.zeros(len(self.trials), int) if true is None else true.fillna(0).to_numpy(int)
        person = pd.factorize(self.groups["participant"])[0]
        rows = []
        for name, fits in self.people.items():
            for number, (span, fit) in enumerate(zip(groups.spans(), fits, strict=True)):
                scores = {
                    key: fit.estimates[key] for key in STATE_COUNTS if key in fit.estimates and name in self
                }
                if fit.states is not None and (known := true[span] > 0).any():
                    scores[STATE] = state_score(np.asarray(fit.states)[known], true[span][known])
                rows += [
                    (0, person[number], number, name, fit.status, key, *scores[key][:3]) for key in scores
                ]
        columns = [*DATA_SET, "estimator", "status", "target", "estimate", "lower", "upper"]
        estimates = pd.DataFrame(rows, columns=columns).assign(on_bound=False, notes="")
        estimates["truth"] = np.where(estimates["target"] == STATE, np.nan, len(self.true_states) or np.nan)
        return StudyTables(estimates=estimates)

    def summary(self) -> pd.DataFrame:
        """Each target over the participants whose estimate is usable, with the number of the others."""
        estimates = self.named_estimates.dropna(subset=["participant", "target"])
        keys = ["estimator", *self.split, "target"]
        usable = estimates["estimate"].where(estimates["status"] == OK)
        by_target = usable.groupby([estimates[key] for key in keys], observed=True, sort=False)
        table = by_target.agg(n="count", mean="mean", sd="std", median="median", min="min", max="max")
        table = table.reset_index()
        people = len(self.groups)
        if self.split:
            people = table.join(
                self.groups.groupby(self.split, observed=True).count(), self.split
            ).participant
        table.insert(len(keys) + 1, "without", people - table["n"])
        return table

    def accuracy(self) -> pd.DataFrame:
        """Each participant's share of trials in the true state, in a column for each estimator.

        Trials without a response or a true state are not scored, and a failed fit has no score. Each person's
        states are matched to the true ones as well as possible. `chance` is the accuracy of the same states
        shifted in time, for the estimator whose chance is the highest.
        """
        if not (self.truth and self.state_columns):
            raise InputError("Accuracy needs fitted states, and `truth=COLUMN` to name the known conditions.")
        rows = self.tables.estimates.query("target == @STATE and status == @OK")
        scores = rows.pivot(index="participant", columns="estimator", values="estimate")
        scores = scores.reindex(columns=list(self.state_columns))
        chance = rows.pivot(index="participant", columns="estimator", values="lower")
        return self.groups.join(scores.assign(chance=chance[chance.mean().idxmax()] if len(rows) else np.nan))

    def mean_accuracy(self) -> pd.DataFrame:
        """`accuracy` over the participants, with its standard error, and the gain over its own chance."""
        scores = self.accuracy().drop(columns=list(self.groups))
        summary = by_condition(self.tables, "exclude", ["accuracy", "above_chance"], STATE).set_index(
            "estimator"
        )
        means, gains = (summary[summary["metric"] == name] for name in ("accuracy", "above_chance"))
        table = pd.DataFrame({"mean": means["value"], "se": means["mcse"]}).reindex(scores.columns)
        table.loc["chance"] = scores["chance"].mean(), scores["chance"].sem()
        table = table.assign(**_spread(scores), n=scores.count(), failed=scores.isna().sum())
        return table.assign(above_chance=gains["value"], above_se=gains["mcse"]).reset_index(
            names="estimator"
        )

    def paired_differences(self) -> pd.DataFrame:
        """For each pair of estimators, the first one's accuracy minus the second one's, person by person."""
        scores = self.accuracy()
        # One that chose its number of states is not set against one that was given the true number.
        pairs = [
            pair for pair in combinations(self.state_columns, 2) if (pair[0] in self) == (pair[1] in self)
        ]
        means = differences_by_condition(self.tables, pairs, "exclude", "accuracy", STATE)
        table = means[["estimator", "reference", "value", "mcse"]].set_axis(
            ["first", "second", "mean", "se"], axis=1
        )
        gaps = pd.DataFrame(scores[table["first"]].to_numpy() - scores[table["second"]].to_numpy())
        return table.assign(
            **_spread(gaps), better=gaps.gt(0).sum(), equal=gaps.eq(0).sum(), worse=gaps.lt(0).sum()
        )

    def model_selection(self) -> pd.DataFrame:
        """How many participants get each number of states, by estimator and criterion."""
        shares = by_condition(self.tables, "exclude")
        shares = shares[shares["metric"].astype(str).str.fullmatch(r"chose_\d+") & (shares["value"] > 0)]
        rows = [shares["estimator"], shares["target"].map(CRITERIA).rename("criterion")]
        states = shares["metric"].str.removeprefix("chose_").astype(int)
        table = pd.crosstab(rows, states, (shares["value"] * shares["n"]).round(), aggfunc="sum")
        return table.fillna(0).astype(int).rename_axis(columns=None).reset_index()

    def save(self, folder: str | Path) -> Path:
        """Write estimates.csv, trials.csv if there are states, and report.html, whose path is returned.

        The folder must be new or empty, or hold this same fit.
        """
        return write_fits(self, fit_folder(folder, [self.trials, self.estimates]))

    def design(self, estimator: str | None = None) -> "Design":
        """The experiment's design, with the factors that the fitted model uses. See `infer_design`."""
        from racesim.fitting.populations import fitted_race

        race = fitted_race(self.estimators[self._modelled(estimator)])
        if race is None:
            design = infer_design(self.trials.drop(columns="ssd", errors="ignore"))
            return with_changes(design, {"factors": {}})
        factors = [name for name in race.factors if name not in ("accumulator", "match")]
        return infer_design(self.trials, factors)

    def population(self, estimator: str | None = None) -> "Population":
        """The participants with a usable fit, whose estimates become their true values."""
        from racesim.fitting.populations import fitted_population

        name = self._modelled(estimator)
        return fitted_population(self[name], name, self.design(estimator))

    def study(self, estimator: str | None = None, **options: Any) -> Study:
        """The recovery study of these participants in this design. `options` are those of `Study`.

        It has 20 replications and these fits' estimators; with stop trials, the integration method too.
        """
        name = self._modelled(estimator)
        design = self.design(estimator)
        population = self.population(estimator)
        estimators = dict(self.estimators)
        if design.stop_share and IntegrationSSRT() not in estimators.values():
            estimators.setdefault("ssrt-integration", IntegrationSSRT())
        people = len(self.groups if population.table is None else population.table)
        notes = (
            f"The design is that of the data. The true values are the estimates of {name} for {people} of "
            f"the {len(self.groups)} participants; any others lack a usable fit of that model. The data are "
            "simulated from the model alone, without anticipations or lapses."
        )
        parts = {"generator": population, "design": design, "estimators": estimators, "seed": self.seed}
        defaults = {"title": "Recovery in your own experiment", "notes": notes, "replications": 20}
        return Study(**{**parts, **defaults, **options})

    def _modelled(self, name: str | None) -> str:
        from racesim.fitting.populations import can_simulate, no_model

        if name is not None and name not in self.estimators:
            raise unknown_name("estimator", name, self.estimators)
        for candidate in self.estimators if name is None else [name]:
            if can_simulate(self.estimators[candidate]):
                return candidate
        raise no_model(name or " and ".join(self.estimators))

    def _parts(self) -> list[str | pd.DataFrame]:
        return [f"Fits of {', '.join(self)}, over the participants. See .estimates for each.", self.summary()]


def _spread(scores: pd.DataFrame) -> dict[str, pd.Series]:
    return {"sd": scores.std(), "min": scores.min(), "max": scores.max()}
