"""A point w is the projection if and only if it is feasible and minimises, over the set, the
linearisation of the distance at w. A linear programme, or a closed form, settles that."""

import numpy as np
import pytest
from scipy.optimize import minimize

import expweights as ew

D = 5
_rng = np.random.default_rng(0)
C = np.vstack([_rng.normal(size=(9, D)), np.eye(D), -np.eye(D)])
B = np.append(_rng.uniform(0.5, 1.5, 9), np.full(2 * D, 2.0))
CAPPED = np.vstack([np.eye(D), -np.eye(D), np.ones(D), -np.ones(D)]), [0.3] * D + [0] * D + [1, -1]
LOW, HIGH = np.linspace(-1, 0.3, D), np.linspace(0.2, 1, D)
SIGNS = np.array(np.meshgrid(*[[-1, 1]] * D)).reshape(D, -1).T

# Each domain, and the same set as values that must not be negative.
SETS = {
    "ball": (ew.Ball(D, 1.5), lambda w: 1.5**2 - w @ w),
    "box": (ew.Box(LOW, HIGH), lambda w: np.append(w - LOW, HIGH - w)),
    "orthant": (ew.Orthant(D), lambda w: w),
    "simplex": (ew.Simplex(D), lambda w: np.append(w, [w.sum() - 1, 1 - w.sum()])),
    "l1": (ew.L1Ball(D, 1.5), lambda w: 1.5 - SIGNS @ w),
    "polytope": (ew.Polytope(C, B), lambda w: B - C @ w),
    "flat": (ew.Polytope(*CAPPED), lambda w: CAPPED[1] - CAPPED[0] @ w),
}
BOUNDED = [name for name in SETS if name != "orthant"]


def solved(distance, slope, slacks, start, bounds=None):
    constraints = {"type": "ineq", "fun": slacks}
    options = {"ftol": 1e-14, "maxiter": 500}
    return minimize(
        distance, start, jac=slope, constraints=constraints, bounds=bounds, options=options
    ).x


def random_metric(rng, condition):
    axes = np.linalg.qr(rng.normal(size=(D, D)))[0]
    return (axes * np.geomspace(1, condition, D)) @ axes.T


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("euclidean", [True, False])
def test_quadratic_projections_equal_a_generic_solver(name, euclidean):
    (domain, slacks), rng = SETS[name], np.random.default_rng(1)
    for size in [0.1, 1, 1, 3]:
        y, A = size * rng.normal(size=D), np.eye(D) if euclidean else random_metric(rng, 30) / 30
        expected = solved(
            lambda w, y=y, A=A: (w - y) @ A @ (w - y) / 2,
            lambda w, y=y, A=A: A @ (w - y),
            slacks,
            domain.centre,
        )
        np.testing.assert_allclose(domain.project(y, None if euclidean else A), expected, atol=2e-6)


@pytest.mark.parametrize("name", SETS)
def test_entropic_projections_equal_a_generic_solver(name):
    (domain, slacks), rng = SETS[name], np.random.default_rng(2)
    for size in [0.1, 1, 1, 2]:
        y = size * np.exp(rng.normal(size=D))
        expected = solved(
            lambda w, y=y: w @ (np.log(w / y) - 1),
            lambda w, y=y: np.log(w / y),
            slacks,
            np.full(D, 0.2),
            [(1e-12, None)] * D,
        )
        np.testing.assert_allclose(domain.project_entropy(y), expected, atol=2e-6)


@pytest.mark.parametrize("name", BOUNDED)
def test_far_points_and_bad_metrics_are_still_projected_exactly(name):
    (domain, slacks), rng = SETS[name], np.random.default_rng(3)
    for _ in range(25):
        y, A = rng.normal(size=D) * 10 ** rng.uniform(0, 4), random_metric(rng, 1e6)
        w = domain.project(y, A * 10 ** rng.uniform(-9, 9))
        slope = A @ (w - y)
        assert np.min(slacks(w)) > -1e-7
        assert slope @ (w - domain.minimiser(slope)) <= 1e-6 * np.linalg.norm(slope)


@pytest.mark.parametrize("name", ["ball", "polytope", "flat"])
def test_entropic_projections_survive_extreme_logarithms(name):
    (domain, slacks), rng = SETS[name], np.random.default_rng(4)
    for _ in range(20):
        logs = rng.normal(size=D) * 30
        w = domain.project_entropy(np.exp(logs))
        assert np.min(slacks(w)) > -1e-9
        slope = np.log(w) - logs
        if name == "ball":
            lowest = domain.minimiser(np.minimum(slope, 0))
        else:
            lowest = domain.positive_part().minimiser(slope)
        assert slope @ (w - lowest) <= 1e-6


@pytest.mark.parametrize("name", BOUNDED)
def test_the_minimiser_diameter_and_reach_cover_the_set(name):
    (domain, _), rng = SETS[name], np.random.default_rng(5)
    points = np.array([domain.project(3 * rng.normal(size=D)) for _ in range(50)])
    assert domain.centre in domain
    assert all(point in domain for point in points)
    assert 5 * np.ones(D) not in domain
    for point in points[:5]:
        assert np.linalg.norm(points - point, axis=1).max() <= domain.reach(point) + 1e-9
        assert domain.minimiser(point) @ point <= (points @ point).min() + 1e-9
    assert np.linalg.norm(points[:, None] - points, axis=2).max() <= domain.diameter + 1e-9


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_polytope_finds_its_centre_in_any_units(unit):
    box = ew.Polytope(np.vstack([np.eye(2), -np.eye(2)]), unit * np.array([4, 1, 0, 1]))
    np.testing.assert_allclose(box.centre / unit, [2, 0], atol=1e-9)
    assert box.diameter == pytest.approx(unit * np.hypot(4, 2))
    np.testing.assert_allclose(box.project(unit * np.array([9, 0.5])) / unit, [4, 0.5])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ew.Polytope([[1], [-1]], [0, -1]), "empty"),
        (lambda: ew.Polytope([[1], [0]], [0, -1]), "empty"),
        (lambda: ew.Box([0, 2], [1, 1]), r"empty: low\[1\]"),
        (lambda: ew.Box([0, 0], [1, 1, 1]), "one length"),
        (lambda: ew.Ball(2, radius=-1), "positive"),
        (lambda: ew.Simplex(0), "whole number"),
        (lambda: ew.Ball(2).project([1, 1], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: ew.Ball(2).project_entropy([1, 0]), "positive"),
        (lambda: ew.Polytope([[1, 1]], [-1]).project_entropy([1, 1]), "all positive"),
        (lambda: ew.Reals(2).minimiser([1, 0]), "bounded"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ew.InputError, match=message):
        make()


@pytest.mark.parametrize("name", ["polytope", "flat"])
def test_a_point_too_far_to_see_the_polytope_still_reaches_it(name):
    rng = np.random.default_rng(6)
    for size in (1e15, 1e22, 1e90):
        assert SETS[name][0].project(size * rng.normal(size=D)) in SETS[name][0]
