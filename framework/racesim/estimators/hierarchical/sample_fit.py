"""From a sample's draws to its fits."""

from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from racesim.contracts import Fit, SampleFit
from racesim.estimators.bayes.base import NO_ESTIMATE
from racesim.estimators.bayes.notes import likelihood_notes, listed, shape_notes
from racesim.estimators.bayes.result import BayesFit, divergence_notes, sampling_status, summarised
from racesim.estimators.hierarchical.cohort import Cohort
from racesim.estimators.hierarchical.targets import Targets
from racesim.inference.diagnostics import Diagnostics
from racesim.inference.driver import Samples, StoppingRule


def sample_fit(people: Cohort, targets: Targets, samples: Samples, rule: StoppingRule) -> SampleFit:
    """The posterior is one, so all the fits have one status."""
    # Each target's name, with the parameter or family that it is of.
    of_population = {str(name): name.subject for name in targets.population_names}
    of_person, spans = {name: name for name in targets.sources}, targets.spans
    everyone = [f"{name} of participant {who}" for who in people.posteriors for name in of_person]
    status, notes = sampling_status([*of_population, *everyone], samples, rule)
    unknown, entries = _unknown(people, targets), people.first.entries
    unknown_families = {e.family for e in entries} - {e.family for e in entries if e.name not in unknown}

    def fit(at: int, subjects: dict[str, str], notes: list[str], **more: Any) -> BayesFit:
        values = samples.quantities[spans[at]]
        diagnostics = Diagnostics(*(part[spans[at]] for part in samples.diagnostics))
        left_out = [
            name for name, subject in subjects.items() if subject in unknown or subject in unknown_families
        ]
        return BayesFit(
            estimates=summarised(list(subjects), values, diagnostics) | dict.fromkeys(left_out, NO_ESTIMATE),
            status=status,
            notes=tuple(notes),
            draws={name: own for name, own in zip(subjects, values, strict=True) if name not in left_out}
            | more,
            diverged=samples.diverged[..., at],
            gradients=samples.evaluations,
        )

    silent = Fit(estimates=dict.fromkeys(of_person, NO_ESTIMATE), status="no responses")
    fits: dict[Hashable, Fit] = dict.fromkeys(people.everybody, silent)
    for at, (participant, posterior) in enumerate(people.posteriors.items()):
        own = samples.quantities[spans[at]][: len(posterior.names)]
        cautions = people.notes(participant, unknown)
        cautions += likelihood_notes(posterior, np.median(own, axis=(1, 2)))
        cautions += shape_notes(posterior, dict(zip(posterior.names, own, strict=True)))
        cautions += divergence_notes(samples.diverged[..., at])
        found = fit(at, of_person, cautions, log_likelihood=samples.log_density[..., at])
        fits[participant] = attrs.evolve(found, **posterior.state_fields(own.reshape(len(own), -1).T))
    notes = [
        *divergence_notes(samples.diverged[..., -1]),
        *notes,
        *people.common_notes,
        *targets.between.notes(),
    ]
    if unknown:
        notes.append(f"Nobody's trials inform {listed(unknown)}, so there is no estimate.")
    if left_out := [str(who) for who in people.everybody if who not in people.posteriors]:
        notes.append(f"Left out for having no responses: {', '.join(left_out)}.")
    return SampleFit(people=fits, population=fit(-1, of_population, notes))


def _unknown(people: Cohort, targets: Targets) -> list[str]:
    """The parameters that nobody's trials inform, and all that is derived from them."""
    unknown = set.intersection(*(set(own.likelihood.uninformed()) for own in people.posteriors.values()))
    return [name for name, parameters in targets.sources.items() if unknown.intersection(parameters)]
