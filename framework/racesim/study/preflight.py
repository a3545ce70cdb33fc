"""Checks on a first data set, so that an estimator that could never fit it is refused before any work."""

import time

from racesim.errors import InputError
from racesim.execution.compiling import compiling_in_turn
from racesim.execution.sampling import as_sample, people_of
from racesim.execution.streams import global_state_kept
from racesim.study.conditions import in_words
from racesim.study.external import External
from racesim.study.jobs import Job
from racesim.study.plan import Plan
from racesim.study.replaying import sampler_of

# Past this, further designs go unchecked, and an estimator that cannot fit one has failed fits there.
MOST_SECONDS = 3


def check_estimators(plan: Plan, jobs: list[Job], run: str | None) -> None:
    checked, spent = set(), 0.0
    with global_state_kept(), compiling_in_turn(run) as compiling:
        for job in jobs:
            source = plan.sources[job.source]
            cells = [source.cells[key] for key in job.cells]
            data_kind = plan.prints(source.design), type(source.generator)
            kinds = {cell: (data_kind, plan.prints(cell.estimator)) for cell in cells}
            due = [cell for cell in cells if hasattr(cell.estimator, "check") and kinds[cell] not in checked]
            external = [cell for cell in cells if isinstance(cell.estimator, External)]
            if not external and (not due or spent - compiling.seconds > MOST_SECONDS):
                continue
            began = time.perf_counter()
            sampler = sampler_of(plan, source)
            simulation = sampler.simulate(int(job.replications[0]))
            for cell in (*due, *external):
                data = as_sample(simulation) if cell.whole_sample else people_of(simulation)[0][1]
                try:
                    if cell in external:
                        cell.estimator.check_complete(source.key, sampler, job.replications.tolist())
                    else:
                        cell.estimator.check(data.trials.copy())
                except InputError as error:
                    labels = plan.conditions[source.condition].labels
                    place = f" in the condition {in_words(labels)}" if labels else ""
                    raise InputError(f"The estimator {cell.name!r} cannot be used{place}: {error}") from None
                checked.add(kinds[cell])
            spent += time.perf_counter() - began
