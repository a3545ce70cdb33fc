"""One person's trials run again under draws from their posterior."""

from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Floats, Integers
from racesim.design.tracking import Tracking
from racesim.estimators.comparison.draws import free_draws
from racesim.fitted import Fitted
from racesim.models.race.kinds import NO_RESPONSE
from racesim.parameters.values import label
from racesim.trials import STOP

UNKNOWN_CHOICE = -2


@attrs.frozen(kw_only=True, eq=False)
class Replicates:
    """The trials that a fit used. In `rt` and `response`, row 0 is what was observed and the rest simulated.

    `response` and `right` are positions in `responses`, `right` being negative where none is right.
    `winners` has a bit for each response that an observed trial may have ended in. `ssd` is the observed one;
    `delays` has the stop trials' in every row, and they differ between rows if a staircase was run again.
    """

    person: Fitted
    trials: pd.DataFrame
    responses: list[str]
    has_stimulus: bool
    right: Integers
    winners: Integers
    ssd: Floats
    delays: Floats
    rt: NDArray[np.float32]
    response: NDArray[np.int8]


def replicate(
    estimator: Any, person: Fitted, count: int, tracking: Tracking | None, rng: np.random.Generator
) -> Replicates:
    """Of the go and the stop trials."""
    posterior = estimator.posterior(person.trials)
    likelihood = posterior.likelihood
    draws = free_draws(posterior, person.fit, rng).reshape(-1, len(posterior.names))
    chosen = draws[rng.choice(len(draws), count, replace=count > len(draws))]
    staircase = tracking.rerun(person.trials[likelihood.used]) if tracking else None
    rt, response, ssd = likelihood.replicate(chosen, rng, staircase)
    is_stop = likelihood.trials.kind == STOP
    usual = likelihood.trials.kind <= STOP
    seen = likelihood.trials.rows(usual)
    is_one = np.bitwise_count(seen.winners) == 1
    observed = np.where(is_one, np.log2(np.maximum(seen.winners, 1)), UNKNOWN_CHOICE)
    observed[seen.winners == 0] = NO_RESPONSE
    return Replicates(
        person=person,
        trials=person.trials[likelihood.used][usual],
        responses=[label(response) for response in seen.responses],
        has_stimulus="stimulus" in seen.cells[0],
        right=likelihood.right[usual],
        winners=seen.winners,
        ssd=seen.ssd,
        delays=np.vstack([likelihood.trials.ssd[is_stop], ssd[:, is_stop]]),
        rt=np.vstack([seen.rt, rt[:, usual]]).astype(np.float32),
        response=np.vstack([observed, response[:, usual]]).astype(np.int8),
    )
