import numpy as np
import pytest
from scipy import stats

import racesim as rs
from racesim import fit_agreement, plot_repeated_fits


def repeats(shifts):
    rng = np.random.default_rng(1)
    return [
        rs.Fit(draws={"a[x=1]": rng.normal(shift, 2, (4, 2000)), "b": rng.random((4, 2000))})
        for shift in shifts
    ]


def test_agreement_sees_a_fit_that_is_off():
    table = fit_agreement(repeats([0, 0, 3])).set_index("target")
    np.testing.assert_allclose(table["range"], [1.5, 0], atol=0.06)
    assert table.rhat["a[x=1]"] > 1.1 and table.rhat["b"] < 1.01


def test_curves_are_the_densities_of_the_chosen_person():
    fits = [rs.SampleFit(people={7: fit}, population=rs.Fit()) for fit in repeats([5, 5])]
    (panel,) = plot_repeated_fits({"one": repeats([5]), "all": fits}, "a", participant="7").axes
    assert len(panel.lines) == 3
    for line in panel.lines:
        np.testing.assert_allclose(line.get_ydata(), stats.norm.pdf(line.get_xdata(), 5, 2), atol=0.015)
    with pytest.raises(rs.InputError, match="Fit 1 has no posterior draws"):
        plot_repeated_fits(fits)
