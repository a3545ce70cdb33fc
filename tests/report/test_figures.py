from itertools import combinations

import attrs
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs
from racesim.report.figures.by_condition import views
from racesim.report.figures.intervals import _range_of_nominal
from racesim.report.labels import unit


def test_accuracy_shows_the_summary_with_the_baseline_among_the_levels(made_up):
    tables = made_up("strategies")
    before = dict(matplotlib.rcParams.copy())
    panel = rs.plot_accuracy(tables).axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["125", "500\nbaseline", "1000"]
    expected = rs.summarise(tables, metrics="accuracy").query("estimator == 'binned'").value.to_numpy()
    assert list(panel.containers[0][0].get_ydata()) == pytest.approx(expected[[1, 0, 2]])
    assert dict(matplotlib.rcParams.copy()) == before


def test_the_baseline_shows_no_value_of_a_path_that_a_manipulation_only_removes():
    conditions = {
        "manipulation": ["baseline", "shape"],
        "level": ["baseline", "gamma"],
        "generator.rt.mean": [0.9, ""],
        "generator.rt": ["Wald", "Gamma"],
    }
    (view,) = views(rs.StudyTables(estimates=pd.DataFrame(), conditions=pd.DataFrame(conditions)))
    assert list(view.levels) == ["baseline", "gamma"]


def test_the_nested_loop_shows_every_condition(made_up):
    tables = made_up("factorial")
    steps = rs.plot_nested_loop(tables, "rmse").axes[0].patches[0].get_data().values
    expected = rs.summarise(tables, metrics="rmse").query("estimator == 'integration'").value
    assert steps == pytest.approx(expected.to_numpy())


def test_the_confusion_matrix_has_generators_in_rows(made_up):
    tables = made_up("candidates")
    cells = rs.plot_confusion(tables, "waic").axes[0].collections[0].get_array()
    assert np.ravel(cells).tolist() == pytest.approx(rs.model_recovery(tables, "waic").value.tolist())


@pytest.mark.parametrize(
    "plot",
    [
        rs.plot_accuracy,
        rs.plot_model_selection,
        rs.plot_states,
        rs.plot_confusion,
        rs.plot_calibration,
        rs.plot_zip,
    ],
)
def test_a_figure_that_does_not_suit_the_study_is_refused(made_up, plot):
    with pytest.raises(rs.InputError):
        plot(made_up("factorial"))


def test_a_lognormals_parameters_are_not_labelled_as_seconds(made_up):
    tables = made_up("factorial")
    tables.conditions.columns = ["design.trials", "generator.stop.mu", "generator.lapse"]
    for runner, label in {"ExGaussian": "stop.mu (s)", "LogNormal": "stop.mu"}.items():
        described = attrs.evolve(tables, description={"generator": f"Race(stop={runner}())"})
        assert rs.plot_heat_map(described, x="generator.stop.mu").axes[0].get_xlabel() == label


def texts_that_touch(figure):
    """Pairs of visible labels that overlap, and labels that leave the figure."""
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for panel in figure.axes:
        texts += [panel.title, panel.xaxis.label, panel.yaxis.label]
        for axis in (panel.xaxis, panel.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_major_ticks(), axis.get_majorticklocs(), strict=False)
            texts += [
                tick.label1 for tick, at in ticks if low <= at <= high and not tick.label1.get_rotation()
            ]
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts if text.get_visible()]
    boxes = [(text, box) for text, box in boxes if text]
    found = [
        text for text, box in boxes if not all(figure.bbox.padded(1).contains(*at) for at in box.corners())
    ]
    return found + [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)]


@pytest.mark.parametrize("plot", [rs.plot_recovery, rs.plot_coverage, rs.plot_bias, rs.plot_zip])
def test_long_names_and_small_numbers_leave_every_label_clear(made_up, plot):
    tables = made_up("recovery")
    small = tables.estimates.assign(
        **{name: tables.estimates[name] / 400 for name in ("truth", "estimate", "lower", "upper")}
    )
    names = [f"the_effect_of_difficulty_on_{letter}_{{}}".format for letter in "abc"]
    long = pd.concat([small.assign(target=small.target.map(name)) for name in names])
    assert texts_that_touch(plot(attrs.evolve(tables, estimates=long))) == []


def test_a_runaway_fit_is_written_at_the_edge_and_flattens_nothing(made_up):
    tables = made_up("factorial")
    rows = tables.estimates.query("condition % 14 == 0").copy()
    rows.loc[rows.index[0], ["estimate", "status"]] = 3000.2, "ok"
    conditions = tables.conditions.loc[::14, ["design.trials"]]
    panel = rs.plot_bias(rs.StudyTables(estimates=rows, conditions=conditions), failures="include").axes[0]
    assert [text.get_text() for text in panel.texts] == ["100 →"]
    assert panel.get_ylim()[1] < 0.1


def test_recovery_counts_the_estimates_that_it_leaves_off_the_scale(made_up):
    tables = made_up("calibration")
    tables.estimates.loc[0, "estimate"] = 1e6
    panel = rs.plot_recovery(tables).axes[0]
    assert panel.get_title("right").endswith("off the scale: 1 of 300")
    assert panel.get_ylim()[1] < 20


@pytest.mark.parametrize("fits", [1, 10, 200, 3600])
def test_the_band_of_coverage_is_the_binomial_one(fits):
    assert fits * _range_of_nominal(fits) == pytest.approx(stats.binom.interval(0.95, fits, 0.95))


@pytest.mark.parametrize(
    ("model", "units"),
    [
        ("Race(go=LogNormal(mu=1), stop=ExGaussian(mu=1))", ["", " (s)"]),
        ("Race(go=Wald(), stop=LogNormal(mu=1))", [" (s)", ""]),
        (["go.mu", "go.t0", "stop.sigma", "stop.tau"], ["", " (s)"]),
        ("{'a': LogNormal(mu=1)}", ["", ""]),
    ],
)
def test_only_the_lognormal_runner_loses_its_unit(model, units):
    assert [unit("go.mu[match=True]", model), unit("mean(stop.sigma)", model)] == units
