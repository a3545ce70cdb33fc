"""From a sample's draws to its fits."""

from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.contracts import Fit, SampleFit
from racesim.estimators.bayes.base import NO_ESTIMATE, likelihood_notes
from racesim.estimators.bayes.modes import listed, shape_notes
from racesim.estimators.bayes.result import BayesFit, sampling_status, summarised
from racesim.estimators.hierarchical.chains import Draws
from racesim.estimators.hierarchical.cohort import Cohort
from racesim.estimators.hierarchical.targets import Targets, averages
from racesim.inference.diagnostics import Diagnostics, diagnose
from racesim.inference.driver import StoppingRule

# An attempt is given up when it has this many times the expected number of draws and is still far off.
_PATIENCE = 6
# Beyond this many draws for each effective one that is asked for, every second draw is dropped.
_MOST_KEPT = 16
_LONGEST_RUN = 50
# The population's update diverges if any one person is in a tight corner, so it may do so more often.
_TOW_ALLOWANCE = 5


@attrs.frozen(kw_only=True, eq=False)
class SampleDraws:
    """`values` is targets by chains by draws: the population's, and then those of each person in turn."""

    population_names: list[str]
    person_names: list[str]
    values: Floats
    log_likelihoods: Floats
    diverged: Any
    diagnostics: Diagnostics
    converged: bool
    evaluations: int

    @property
    def spans(self) -> list[slice]:
        """Where in `values` each person's targets are, and last the population's."""
        first, size = len(self.population_names), len(self.person_names)
        return [*(slice(at, at + size) for at in range(first, len(self.values), size)), slice(first)]


def sample(chains: Any, targets: Targets, rule: StoppingRule) -> SampleDraws:
    """Where the chains diverge or crawl, they are tuned again and their draws so far are discarded.

    The rule's budget is for each person.
    """
    people = len(targets.population.weights)
    budget, expected = (
        rule.budget * chains.budget_factor * people,
        max(20, round(chains.draws_per_effective * rule.ess / chains.count)),
    )
    for attempt in range(chains.attempts):
        chains.tune(attempt)
        kept, wanted = (
            _Kept(targets, max(200, expected, round(_MOST_KEPT * rule.ess / chains.count))),
            expected,
        )
        while True:
            goal = kept.sweeps + wanted
            while kept.sweeps < goal and (chains.evaluations < budget or kept.sweeps < 20):
                kept.add(chains.run(_LONGEST_RUN))
            values, log_likelihoods, diverged = kept.arrays()
            diagnostics = diagnose(values)
            shortfall = rule.shortfall(diagnostics)
            is_smooth = max(diverged.mean(), diverged[-1].mean() / _TOW_ALLOWANCE) <= rule.divergent
            is_last = attempt == chains.attempts - 1 or chains.evaluations > budget / 3
            if (shortfall < 1 and (is_smooth or is_last)) or chains.evaluations >= budget:
                return SampleDraws(
                    population_names=kept.population_names,
                    person_names=kept.person_names,
                    values=values,
                    log_likelihoods=log_likelihoods,
                    diverged=diverged,
                    diagnostics=diagnostics,
                    converged=bool(shortfall < 1 and is_smooth),
                    evaluations=chains.evaluations // people,
                )
            is_crawling = kept.sweeps > _PATIENCE * expected * 2**attempt and shortfall > 3
            if not is_last and (is_crawling or not is_smooth):
                break
            wanted = round(kept.sweeps * np.clip(1.1 * shortfall - 1, 0.25, 1.0))
            ess, first = diagnostics.ess, len(kept.population_names)
            chains.favour(
                np.append(np.nanmin(ess[first:].reshape(people, -1), axis=1), np.nanmin(ess[:first]))
            )
            del values
    raise AssertionError("the last attempt always returns")


class _Kept:
    """The targets' draws, thinned as far as it takes to keep no more than `most` a chain."""

    def __init__(self, targets: Targets, most: int) -> None:
        self.targets, self.most, self.sweeps, self.every = targets, most, 0, 1
        self.parts: list[tuple[Any, ...]] = []

    def add(self, draws: Draws) -> None:
        chosen = np.s_[:, -self.sweeps % self.every :: self.every]
        self.sweeps += draws.hypers.shape[1]
        people = self.targets.of_people(draws.variables[chosen])
        population = self.targets.of_population(draws.hypers[chosen])
        population |= averages(people, self.targets.between, self.targets.groups)
        self.population_names, self.person_names = list(population), list(people)
        values = np.concatenate([[*population.values()], *np.moveaxis(np.array([*people.values()]), -1, 0)])
        self.parts.append((values, *(np.moveaxis(part[chosen], -1, 0) for part in draws[2:])))
        if self.sweeps > self.most * self.every + _LONGEST_RUN:
            self.parts, self.every = [tuple(part[..., ::2].copy() for part in self.arrays())], 2 * self.every

    def arrays(self) -> tuple[Any, ...]:
        """The targets, the people's log-likelihoods and the divergences, with chains and draws last."""
        self.parts = [tuple(np.concatenate(parts, axis=-1) for parts in zip(*self.parts, strict=True))]
        return self.parts[0]


def sample_fit(people: Cohort, targets: Targets, draws: SampleDraws, rule: StoppingRule) -> SampleFit:
    """The posterior is one, so all the fits have one status."""
    everyone = [f"{name} of participant {who}" for who in people.posteriors for name in draws.person_names]
    status, notes = sampling_status([*draws.population_names, *everyone], _as_one_run(draws), rule)
    unknown, entries = _unknown(people, targets), people.first.entries
    unknown_families = {e.family for e in entries} - {e.family for e in entries if e.name not in unknown}

    def fit(at: int, names: list[str], notes: list[str], **more: Any) -> BayesFit:
        span = draws.spans[at]
        values, diagnostics = draws.values[span], Diagnostics(*(part[span] for part in draws.diagnostics))
        left_out = [name for name in names if _subject(name) in unknown or _subject(name) in unknown_families]
        return BayesFit(
            estimates=summarised(names, values, diagnostics) | dict.fromkeys(left_out, NO_ESTIMATE),
            status=status,
            notes=tuple(notes),
            draws={name: own for name, own in zip(names, values, strict=True) if name not in left_out} | more,
            diverged=draws.diverged[at],
            gradients=draws.evaluations,
        )

    fits: dict[Hashable, Fit] = dict.fromkeys(
        people.everybody, Fit(estimates=dict.fromkeys(draws.person_names, NO_ESTIMATE), status="no responses")
    )
    for at, (participant, posterior) in enumerate(people.posteriors.items()):
        own = draws.values[draws.spans[at]][: len(posterior.names)]
        cautions = people.notes(participant, unknown) + likelihood_notes(
            posterior, np.median(own, axis=(1, 2))
        )
        cautions += shape_notes(posterior, dict(zip(posterior.names, own, strict=True)))
        if diverged := np.count_nonzero(draws.diverged[at]):
            cautions.append(f"{diverged} of {draws.diverged[at].size} draws diverged.")
        fits[participant] = fit(at, draws.person_names, cautions, log_likelihood=draws.log_likelihoods[at])
    notes += [*people.common_notes, *targets.between.notes()]
    if unknown:
        notes.append(f"Nobody's trials inform {listed(unknown)}, so there is no estimate.")
    if silent := [str(who) for who in people.everybody if who not in people.posteriors]:
        notes.append(f"Left out for having no responses: {', '.join(silent)}.")
    return SampleFit(people=fits, population=fit(-1, draws.population_names, notes))


def _as_one_run(draws: SampleDraws) -> Any:
    """What `sampling_status` reads, with the divergences of the population's updates."""
    parts = {name: getattr(draws, name) for name in ("diagnostics", "converged", "evaluations")}
    return SimpleNamespace(diverged=draws.diverged[-1], **parts)


def _unknown(people: Cohort, targets: Targets) -> list[str]:
    """The parameters that nobody's trials inform, and all that is derived from them."""
    unknown = set.intersection(*(set(own.likelihood.uninformed()) for own in people.posteriors.values()))
    return [name for name, parameters in targets.sources().items() if unknown.intersection(parameters)]


def _subject(target: str) -> str:
    """`go.t0`, for `go.t0` itself and for `mean(go.t0 | group=old)`."""
    kind, _, rest = target.partition("(")
    is_of_population = kind in ("mean", "sd", "location", "scale", "shared", "slope", "population", "average")
    return rest[:-1].partition(" | ")[0] if is_of_population and rest else target
