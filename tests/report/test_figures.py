import attrs
import matplotlib
import numpy as np
import pytest

import racesim as rs


def test_accuracy_shows_the_summary_with_the_baseline_among_the_levels(made_up):
    tables = made_up("strategies")
    before = dict(matplotlib.rcParams.copy())
    panel = rs.plot_accuracy(tables).axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["125", "baseline", "1000"]
    expected = rs.summarise(tables, metrics="accuracy").query("estimator == 'binned'").value.to_numpy()
    assert list(panel.containers[0][0].get_ydata()) == pytest.approx(expected[[1, 0, 2]])
    assert dict(matplotlib.rcParams.copy()) == before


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
