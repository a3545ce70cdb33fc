from math import inf, nan

import numpy as np
import pandas as pd
import pytest

import racesim as rs

RACE = rs.Race(go=rs.Wald(drift=3, threshold=1.5))
MARKUP = "<b>$x$</b>"


class Backwards:
    def fit(self, data, rng):
        return rs.Fit(estimates={"x": rs.Estimate(0.2, 0.3, 0.1)})


@pytest.mark.parametrize(
    ("estimator", "status"),
    [
        (lambda data: {"x": -inf}, "the estimate of 'x' is infinite"),
        (lambda data: {"x": (0.2, 0.3, 0.1)}, "the interval of 'x' runs backwards"),
        (Backwards(), "the interval of 'x' runs backwards"),
        (lambda data: {"x": (0.2, -inf, inf)}, "ok"),
        (lambda data: {"x": (0.2, 0.2, nan)}, "ok"),
    ],
)
def test_an_unusable_estimate_is_never_ok(estimator, status, tmp_path):
    study = rs.Study(generator=RACE, design=rs.Design(trials=5), estimators={"e": estimator}, replications=1)
    exported = pd.read_csv(study.run(workers=1, progress=False).export(tmp_path / "estimates.csv"))
    fitted = rs.fit_trials(study.simulate().trials, estimator, workers=1, progress=False).estimates
    assert [text.partition(";")[0] for text in (*exported.status, *fitted.status)] == [status] * 2


def test_an_estimators_own_status_stands():
    assert rs.Fit(estimates={"x": rs.Estimate(inf)}, status="diverged").status == "diverged"


def test_a_fit_shows_its_status_and_the_columns_that_it_has():
    fit = rs.Fit(estimates={"ssrt": rs.Estimate(0.21234), "aic": rs.Estimate(12345.6)}, notes=("few stops",))
    assert repr(fit).split() == "Fit: ok Note: few stops target estimate ssrt 0.2123 aic 12346".split()  # noqa: SIM905


FIT = rs.Fit(estimates={MARKUP: rs.Estimate(1.0)}, status=MARKUP, notes=(MARKUP,), states=np.ones(9999, int))
PERSON = rs.Simulation(trials=pd.DataFrame({MARKUP: [MARKUP] * 9999}), truth=rs.Truth(values={MARKUP: 1.0}))


@pytest.mark.parametrize(
    "result",
    [
        FIT,
        rs.SampleFit(people=dict.fromkeys(range(999), FIT), population=FIT),
        PERSON,
        rs.SampleSimulation(people=dict.fromkeys(range(999), PERSON), truth=PERSON.truth),
    ],
    ids=lambda result: type(result).__name__,
)
def test_results_show_briefly_and_text_stays_text(result):
    assert MARKUP in repr(result)
    assert len(repr(result).splitlines()) < 12
    assert "&lt;b&gt;$x$" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
