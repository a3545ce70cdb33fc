"""What a planner found, and its report."""

from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from racesim.display import Shown
from racesim.metrics.jackknife import Z95
from racesim.parameters.printing import describe
from racesim.planning.goals import FALSE_POSITIVES, Goal
from racesim.report.export import cell_text, readable, with_error
from racesim.report.figures.plans import plot_plan
from racesim.report.page import PAGE, Page

FILES = (PAGE, "plan.csv", "failures.csv")


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Plan(Shown):
    """`table` has a row for each design, goal, group size and metric. Printing a plan gives its advice.

    A row is `enough` if it reaches its goal by two Monte Carlo errors. Its `design` is a position in
    `designs`, and `failures` counts each design's failed fits by message.
    """

    planner: Any  # the Planner that made it
    table: pd.DataFrame
    designs: list[Any]
    failures: pd.DataFrame

    @property
    def best(self) -> pd.Series | None:
        """The cheapest design that is enough for all goals, as the row of its most demanding goal."""
        needs = self._cheapest(["design", "goal"])
        needs = needs[needs.groupby("design")["goal"].transform("size") == len(self.planner.goals)]
        costliest = needs.groupby("design").tail(1)
        return costliest.iloc[0] if len(costliest) else None

    @property
    def design(self) -> Any:
        """The recommended `Design`, or None if none is enough."""
        return None if self.best is None else self.designs[self.best["design"]]

    @property
    def people(self) -> int | None:
        """The recommended number of people in each group, or None without a goal of power."""
        return None if self.best is None or pd.isna(self.best["people"]) else int(self.best["people"])

    @property
    def settings(self) -> list[str]:
        """The table's columns, besides the numbers of trials, that tell the designs apart."""
        between = self.table.loc[:, "stop_trials":"goal"].columns[1:-1]
        return [name for name in between if self.table[name].nunique() > 1]

    def advice(self) -> list[str]:
        """The recommendation, then what each goal needs on its own, in sentences."""
        best, lines = self.best, []
        if best is None:
            people = " or more people" * any(goal.groups for goal in self.planner.goals)
            lines.append(f"None of the designs tried is enough. Try more trials{people}.")
        else:
            lines.append(f"The cheapest design that is enough has {self._in_words(best)}.")
        for goal in self.planner.goals:
            name, row = goal.describe(), self.cheapest_for(goal)
            if row is not None:
                lines.append(f"For {name}: {self._in_words(row)}, giving {with_error(row.value, row.mcse)}.")
            else:
                row = self._nearest(goal)
                reached = with_error(row.value, row.mcse)
                reached += f" ({row.failed:,} of {row.n:,} people failed)" * bool(row.failed)
                lines.append(
                    f"For {name}: not safely reached. The best has {self._in_words(row)}, giving {reached}."
                )
        return lines + self.cautions()

    def cautions(self) -> list[str]:
        """The false-positive rates that are above their test's level in the recommended design."""
        lines = []
        for goal in (goal for goal in self.planner.goals if goal.groups):
            rows = self._recommended(goal)
            for _, row in rows[rows["metric"].str.startswith(FALSE_POSITIVES)].iterrows():
                if row.value - Z95 * row.mcse > 1.1 * goal.alpha:
                    cause = row.metric.removeprefix(f"{FALSE_POSITIVES}: ")
                    rate = with_error(row.value, row.mcse)
                    lines.append(
                        f"Caution ({cause}): the false-positive rate is {rate} with {self._in_words(row)}."
                    )
        return lines

    def report(self, folder: str | Path) -> Path:
        """Writes report.html, plan.csv and figures/ into `folder`, and returns the page's path."""
        planner, page, cautions = self.planner, Page(self.planner.title), self.cautions()
        page.csv(self.table, "plan.csv")
        page.heading("Recommendation")
        for line in self.advice():
            page.paragraph(line, alert=line in cautions)
        page.paragraph(
            f"The goals are about {planner.target}. A design is enough if it reaches a goal by two Monte "
            f"Carlo errors (the numbers after ±). A person costs {planner.minutes_per_person:g} minutes, "
            f"and a trial {planner.seconds_per_trial:g} seconds more."
        )
        for goal in planner.goals:
            page.heading(goal.describe()[0].upper() + goal.describe()[1:])
            caption = "Bands are 95% Monte Carlo intervals. The star is this goal's cheapest design."
            page.figure(plot_plan(self, goal), goal.describe(), caption)
            page.table(
                self._overview(goal),
                "Each design"
                + ", at the fewest people that are enough, or the most tried" * bool(goal.groups),
                rest="plan.csv",
            )
        page.heading("Failures")
        page.paragraph(
            f"{self.failures['count'].sum() if len(self.failures) else 0:,} fits failed. A person whose fit "
            "fails is lost to a test, which lowers its power. A design in which more than 5% fail is not "
            "enough for any other goal."
        )
        if len(self.failures):
            page.csv(self.failures, "failures.csv")
            page.table(self.failures.drop(columns="design"), "Failures by design", rest="failures.csv")
        page.heading("What was simulated")
        page.facts({"People in each design": f"{planner.simulations:,}", "Seed": planner.seed})
        parts = {"Generator": planner.generator, "Design": planner.design, "Estimator": planner.estimator}
        described = {name: describe(part) for name, part in parts.items()}
        page.facts(described | {"Goals": "\n".join(map(repr, planner.goals))}, code=True)
        return page.write(folder)

    def _parts(self) -> list[str]:
        return self.advice()

    def cheapest_for(self, goal: Goal) -> pd.Series | None:
        """The cheapest row that is enough for one goal."""
        rows = self._cheapest(["goal"])
        rows = rows[rows["goal"] == goal.describe()]
        return rows.iloc[0] if len(rows) else None

    def _cheapest(self, keys: list[str]) -> pd.DataFrame:
        """The cheapest row that is enough in each group of rows, in order of cost."""
        enough = self.table[self.table["enough"].fillna(False)]
        lower_is_better = enough["goal"].isin(
            [g.describe() for g in self.planner.goals if not g.higher_is_better]
        )
        ranked = enough.assign(worse=enough["value"].where(lower_is_better, -enough["value"]))
        return ranked.sort_values(["hours", "worse"]).groupby(keys).head(1).drop(columns="worse")

    def _nearest(self, goal: Goal) -> pd.Series:
        rows = self.table[(self.table["goal"] == goal.describe()) & (self.table["metric"] == goal.metric)]
        return rows.sort_values("value", ascending=not goal.higher_is_better).iloc[0]

    def _recommended(self, goal: Goal) -> pd.DataFrame:
        """The goal's rows in the recommended design, or else in the best one for the goal alone."""
        row = next(
            row for row in (self.best, self.cheapest_for(goal), self._nearest(goal)) if row is not None
        )
        rows = self.table[(self.table["goal"] == goal.describe()) & (self.table["design"] == row["design"])]
        return rows[rows["people"] == row["people"]]

    def _overview(self, goal: Goal) -> pd.DataFrame:
        rows = self.table[self.table["goal"] == goal.describe()]
        main = rows[rows["metric"] == goal.metric]
        if goal.groups:
            fewest = (
                main["people"]
                .where(main["enough"])
                .groupby(main["design"])
                .min()
                .fillna(main["people"].max())
            )
            rows = rows[rows["people"] == rows["design"].map(fewest)]
            main = rows[rows["metric"] == goal.metric]
        keys = ["design", "trials", "stop_trials", *self.settings, *["people"] * bool(goal.groups), "hours"]
        table = readable(rows[[*keys, "metric", "value", "mcse"]], "metric").drop(columns="design")
        return table.assign(
            enough=["yes" if enough else "no" for enough in main["enough"]], failed=main["failed"].to_numpy()
        )

    def _in_words(self, row: pd.Series) -> str:
        goal = next(goal for goal in self.planner.goals if goal.describe() == row["goal"])
        parts = [
            f"{row['trials']:,} trials" + f" ({row['stop_trials']:,} stop trials)" * bool(row["stop_trials"])
        ]
        parts += [f"{name} {cell_text(row[name])}" for name in self.settings if name != "stop_share"]
        if goal.groups:
            parts.append(f"{row['people']:,} people" + " in each group" * (goal.groups > 1))
        cost = (
            f"{row['hours']:,.1f} hours in all"
            if goal.groups
            else f"{60 * row['hours']:.0f} minutes a person"
        )
        return ", ".join([*parts, cost])
