import numpy as np
import pytest

from racesim.estimators.hierarchical.joint_posterior import Approximation


@pytest.mark.parametrize("impossible", [0, 3])
def test_a_quadratic_is_learnt_although_some_draws_have_no_gradient(impossible):
    curvature, linear = np.array([[4.0, 1.5], [1.5, 2.0]]), np.array([1.0, -2.0])
    linked = np.random.default_rng(1).standard_normal((1, 3000, 2))
    gradients = linear - linked @ curvature
    gradients[0, :impossible] = np.nan
    found = Approximation(np.eye(2)[None], np.zeros((1, 2)), np.zeros((1, 2))).refitted(
        linked, gradients, np.eye(2)
    )
    assert found.curvatures[0] == pytest.approx(curvature, abs=0.03)
    assert found.linear[0] == pytest.approx(linear, abs=0.03)
