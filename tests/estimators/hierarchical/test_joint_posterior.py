import numpy as np
import pytest

from racesim.estimators.hierarchical.joint_posterior import Approximation


@pytest.mark.parametrize(("stray", "gradient"), [(0, 0), (3, np.nan), (3, -np.inf), (1, 5e6), (3, 1e300)])
def test_a_quadratic_is_learnt_although_some_draws_have_a_wild_gradient(stray, gradient):
    curvature, linear = np.array([[4.0, 1.5], [1.5, 2.0]]), np.array([1.0, -2.0])
    linked = np.random.default_rng(1).standard_normal((1, 3000, 2))
    gradients = linear - linked @ curvature
    gradients[0, :stray, 1] = gradient
    found = Approximation(np.eye(2)[None], np.zeros((1, 2)), np.zeros((1, 2))).refitted(
        linked, gradients, np.eye(2)
    )
    assert found.curvatures[0] == pytest.approx(curvature, abs=0.03)
    assert found.linear[0] == pytest.approx(linear, abs=0.03)


def test_posterior_covariances_are_those_of_the_summed_precisions():
    root, curvature = np.array([[1.0, 0.0], [0.5, 0.2]]), np.array([[4.0, 1.5], [1.5, 2.0]])
    (found,) = Approximation(curvature[None], np.zeros((1, 2)), np.zeros((1, 2))).posterior_roots(root)
    assert found @ found.T == pytest.approx(np.linalg.inv(curvature + np.linalg.inv(root @ root.T)))


@pytest.mark.filterwarnings("error")
def test_a_curvature_that_rounding_has_left_indefinite_gives_no_negative_variance():
    curvature = 1e18 * np.ones((2, 2)) - 1024 * np.array([[1, -1], [-1, 1]])
    approximation = Approximation(curvature[None], np.zeros((1, 2)), np.array([[5.0, 1.0]]))
    bounds = np.array([[0, np.inf], [0, np.inf]])
    assert approximation.orders(np.eye(2), bounds, np.empty((2, 0))).tolist() == [[1, 0]]
