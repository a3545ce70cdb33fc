"""Figures.

From results to a PNG file at 150 dots an inch. For a study's figures, sizes are replications of the made-up
study above, and for those of fits they are people. The floor is Matplotlib drawing and saving as many empty
panels on the same canvas.
"""

import inspect
import io

import numpy as np
from matplotlib.figure import Figure
from metrics import SIZES, made_up_tables
from models import GO, RACE, STOP, SWITCHING, planner, sample, stop_task
from timing import Floor, Timing, once

import racesim as rs

PEOPLE = (2, 5, 50)
FIGURES = [name for name in rs.__all__ if name.startswith("plot_")]
QUIET = {"workers": 1, "progress": False}
OPTIONS = {"plot_metric": {"metric": "rmse"}, "plot_differences": {"estimator": "first"}}
_floors = {}


def saved(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=150)
    return figure


def floor(figure):
    panels, size = sum(axes.get_visible() for axes in figure.axes), tuple(figure.get_size_inches())

    def empty():
        blank, columns = Figure(figsize=size, layout="constrained"), int(np.ceil(panels**0.5))
        for panel in range(panels):
            blank.add_subplot(-(-panels // columns), columns, panel + 1)
        saved(blank)

    if (panels, size) not in _floors:
        _floors[panels, size] = once(empty)[0]
    return Floor("empty panels", _floors[panels, size])


def of_fits(people):
    """What each figure of real data gets, by the name of its first parameter or by its own."""
    stopping = sample(RACE, stop_task(200), people).trials
    switching = sample(SWITCHING, rs.Design(trials=200), people)
    states = np.concatenate([person.truth.states for person in switching.people.values()])
    hidden = rs.fit_trials(switching.trials.assign(told=states), rs.GaussianHMM(), truth="told", **QUIET)
    short = {"chains": 2, "ess": 50, "rhat": 1.2}
    models = {"failures": rs.Bayes(RACE, **short), "none": rs.Bayes(rs.Race(go=GO, stop=STOP), **short)}
    fits = rs.fit_trials(stopping, models, **QUIET)
    alone = fits.estimates.query("estimator == 'failures'").rename(columns={"estimate": "individual"})
    shrunk = alone.eval(
        "hierarchical = (lower + upper) / 2\nhierarchical_lower = lower\nhierarchical_upper = upper"
    )
    return {
        "trials": (stopping,),
        "check": (rs.posterior_predictive(fits, "failures", draws=20),),
        "comparison": (rs.compare_models(fits, "dic", **QUIET),),
        "plot_fit_estimates": (fits,),
        "plot_convergence": (fits, "failures"),
        "plot_repeated_fits": (fits.people["failures"],),
        "plot_shrinkage": (shrunk,),
        "fits": (hidden,),
    }


def drawn(size, inputs):
    for name in FIGURES:
        function = getattr(rs, name)
        given = inputs.get(name, inputs.get(next(iter(inspect.signature(function).parameters))))
        if given:
            took, figure = once(lambda: saved(function(*given, **OPTIONS.get(name, {}))))  # noqa: B023
            yield Timing(f"`{name}`", size, took, floor(figure))


def timings(thorough):
    saved(rs.plot_bias(made_up_tables(5)))  # loads the fonts
    for size in SIZES:
        yield from drawn(size, {"results": (made_up_tables(size),), "plot_states": None})
    for trials in (100, 1000, 10_000):
        session = SWITCHING.simulate(rs.Design(trials=trials), np.random.default_rng(1))
        known = session.trials.assign(true_state=session.truth.states, fitted_state=session.truth.best_states)
        yield from drawn(trials, {"plot_states": (known,)})
    for people in PEOPLE:
        yield from drawn(people, of_fits(people))
    yield from drawn(100, {"plan": (planner(100).run(**QUIET),)})
