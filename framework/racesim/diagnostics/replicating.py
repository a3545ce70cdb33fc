"""One person's trials run again under draws from their posterior."""

from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.estimators.comparison.draws import free_draws
from racesim.fitted import Fitted
from racesim.models.finishes import draw_finishes
from racesim.models.race.layout import Layout, Placed
from racesim.models.race.likelihood import Likelihood
from racesim.parameters.values import label

NO_RESPONSE, UNKNOWN_CHOICE = -1, -2
_MOST_REDRAWS = 10_000


@attrs.frozen(kw_only=True, eq=False)
class Replicates:
    """The trials that a fit used. In `rt` and `response`, row 0 is what was observed and the rest simulated.

    `response` and `right` are positions in `responses`, `right` being negative where none is right.
    `winners` has a bit for each response that an observed trial may have ended in.
    """

    person: Fitted
    trials: pd.DataFrame
    responses: list[str]
    has_stimulus: bool
    right: Integers
    winners: Integers
    ssd: Floats
    rt: NDArray[np.float32]
    response: NDArray[np.int8]


def replicate(estimator: Any, person: Fitted, count: int, rng: np.random.Generator) -> Replicates:
    posterior = estimator.posterior(person.trials)
    likelihood, seen = posterior.likelihood, posterior.likelihood.trials
    draws = free_draws(posterior, person.fit, rng).reshape(-1, len(posterior.names))
    values = posterior.with_known(draws[rng.choice(len(draws), count, replace=count > len(draws))]).T
    rt, response = _within_cut_offs(likelihood, values, (estimator.min_rt, estimator.max_rt), rng)
    is_one = np.bitwise_count(seen.winners) == 1
    observed = np.where(is_one, np.log2(np.maximum(seen.winners, 1)), UNKNOWN_CHOICE)
    return Replicates(
        person=person,
        trials=person.trials[likelihood.used],
        responses=[label(response) for response in seen.responses],
        has_stimulus="stimulus" in seen.cells[0],
        right=likelihood.layout.right[seen.cell],
        winners=seen.winners,
        ssd=seen.ssd,
        rt=np.vstack([seen.rt, rt]).astype(np.float32),
        response=np.vstack([np.where(seen.winners == 0, NO_RESPONSE, observed), response]).astype(np.int8),
    )


def _within_cut_offs(
    likelihood: Likelihood, values: Floats, cut_offs: tuple[float, float], rng: np.random.Generator
) -> tuple[Floats, Integers]:
    """Draws by trials. A trial beyond the cut-offs is run again, as the truncated likelihood has it."""
    shape = len(values), len(likelihood.trials.rt)
    layout, flat = _side_by_side(likelihood.layout, len(values)), values.ravel()
    rt, response = np.empty(shape), np.empty(shape, dtype=np.intp)
    draw, trial = np.indices(shape).reshape(2, -1)
    for _ in range(_MOST_REDRAWS):
        cells = draw * len(likelihood.layout.cells) + likelihood.trials.cell[trial]
        times, response[draw, trial] = _run(likelihood, layout, flat, cells, trial, rng)
        rt[draw, trial] = times
        outside = (times < cut_offs[0]) | (times > cut_offs[1])
        if not outside.any():
            return rt, response
        draw, trial = draw[outside], trial[outside]
    raise InputError(f"The fitted model has next to no trials between the RT cut-offs {cut_offs}.")


def _run(
    likelihood: Likelihood, layout: Layout, values: Floats, cells: Any, trial: Any, rng: np.random.Generator
) -> tuple[Floats, Integers]:
    ssd = likelihood.trials.ssd[trial]
    rt, response, stop_time = draw_finishes(layout, values, cells, ssd < np.inf, rng)
    rt = np.where(rt < ssd + stop_time, rt, np.inf)
    if "anticipation" in layout.rates:
        guesses = np.flatnonzero(rng.random(len(rt)) < values[layout.rates["anticipation"][cells]])
        rt[guesses] = likelihood.guess_window * rng.random(len(guesses))
        response[guesses] = rng.integers(len(layout.responses), size=len(guesses))
    in_time = rt < likelihood.trials.deadline[trial]
    return np.where(in_time, rt, np.nan), np.where(in_time, response, NO_RESPONSE)


def _side_by_side(layout: Layout, count: int) -> Layout:
    """A layout with a copy of the cells for each of `count` sets of values, to run them all at once."""
    offsets = len(layout.table.entries) * np.arange(count)[:, None]

    def repeated(positions: Any) -> dict[str, Integers]:
        return {name: (offsets + where).ravel() for name, where in positions.items()}

    return attrs.evolve(
        layout,
        right=np.tile(layout.right, count),
        go=[Placed(placed.runner, repeated(placed.fields)) for placed in layout.go],
        stop=layout.stop and Placed(layout.stop.runner, repeated(layout.stop.fields)),
        rates=repeated(layout.rates),
    )
