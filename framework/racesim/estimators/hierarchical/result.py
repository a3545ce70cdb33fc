"""From a sample's draws to its fits."""

from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np

from racesim.contracts import Fit, SampleFit
from racesim.estimators.bayes.base import NO_ESTIMATE, likelihood_notes
from racesim.estimators.bayes.modes import listed, shape_notes
from racesim.estimators.bayes.result import BayesFit, sampling_status, summarised
from racesim.estimators.hierarchical.sample import Sample
from racesim.estimators.hierarchical.sampling import SampleDraws
from racesim.estimators.hierarchical.targets import Targets
from racesim.inference.diagnostics import Diagnostics
from racesim.inference.sampling import StoppingRule


def sample_fit(people: Sample, targets: Targets, draws: SampleDraws, rule: StoppingRule) -> SampleFit:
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


def _unknown(people: Sample, targets: Targets) -> list[str]:
    """The parameters that nobody's trials inform, and all that is derived from them."""
    unknown = set.intersection(*(set(posterior.uninformed()) for posterior in people.posteriors.values()))
    return [name for name, parameters in targets.sources().items() if unknown.intersection(parameters)]


def _subject(target: str) -> str:
    """`go.t0`, for `go.t0` itself and for `mean(go.t0 | group=old)`."""
    kind, _, rest = target.partition("(")
    is_of_population = kind in ("mean", "sd", "location", "scale", "shared", "slope", "population", "average")
    return rest[:-1].partition(" | ")[0] if is_of_population and rest else target
