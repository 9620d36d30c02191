import networkx as nx
import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.special import logit

import expweights as ew
from expweights.combinatorial.hulls import cones
from expweights.core.domains.nnls import nonnegative_fit

from .instances import (
    BUILDERS,
    all_paths,
    all_trees,
    best_of,
    grid,
    in_hull,
    instance,
    optimality_gap,
    solver_projection,
)

both_entropies = pytest.mark.parametrize("binary", [True, False], ids=["binary", "relative"])
every_class = pytest.mark.parametrize("name", BUILDERS)


@every_class
@both_entropies
def test_projections_agree_with_a_generic_solver(name, binary):
    concepts, every = instance(name)
    for logits in np.random.default_rng(0).normal(size=(3, concepts.dimension)) * [[0.5], [1], [2]]:
        expected = solver_projection(every, logits, binary)
        np.testing.assert_allclose(concepts.project(logits, binary).usage, expected, 0, 1e-7)


@every_class
@both_entropies
@pytest.mark.parametrize("scale", [10, 100, 10_000])
def test_distant_points_project_exactly(name, binary, scale):
    concepts, every = instance(name)
    for logits in scale * np.random.default_rng(1).normal(size=(5, concepts.dimension)):
        found = concepts.project(logits, binary)
        assert in_hull(every, found.usage)
        assert abs(optimality_gap(concepts, logits, found, binary, best_of(every))) < 1e-8 * scale


@every_class
@both_entropies
def test_logits_pushed_past_100_and_back_stay_exact(name, binary):
    concepts, every = instance(name)
    push = np.random.default_rng(2).uniform(-2, 2, concepts.dimension)
    logits, farthest = concepts.project(np.zeros(concepts.dimension), binary).logits, 0
    for sign in [1] * 200 + [-1] * 400:
        given = logits + sign * push
        found = concepts.project(given, binary)
        assert abs(optimality_gap(concepts, given, found, binary, best_of(every))) < 1e-7
        assert found.usage in concepts
        logits, farthest = found.logits, max(farthest, np.abs(found.logits[concepts.free]).max())
    assert farthest > 100


@pytest.mark.parametrize(
    ("name", "binary"),
    [("subsets", True), *((n, b) for n in ("paths", "grid", "orders") for b in (True, False))],
)
def test_a_hull_of_equations_returns_to_where_it_started(name, binary):
    concepts, _ = instance(name)
    push = np.random.default_rng(3).uniform(-5, 5, concepts.dimension)
    found = start = concepts.project(np.zeros(concepts.dimension), binary)
    for sign in [1] * 300 + [-1] * 300:
        found = concepts.project(found.logits + sign * push, binary)
    np.testing.assert_allclose(found.usage, start.usage, 0, 1e-9)


def test_saturated_logits_still_fix_the_shift():
    # By symmetry the answer is ±1000, though any shift within 900 gives the same usages.
    found = ew.Subsets(4, 2).project([2300, 2300, 300, 300])
    np.testing.assert_allclose(found.logits, [1000, 1000, -1000, -1000], 1e-12)


def test_projection_is_not_weight_pushing():
    routes, weights = ew.Paths(["st", "sa", "at"], "s", "t"), np.array([0.5, 0.25, 0.25])
    assert routes.project(np.log(weights), binary=False).usage[0] == pytest.approx(0.7035, abs=1e-4)
    assert routes.project(logit(weights)).usage[0] == pytest.approx(0.6753, abs=1e-4)


def test_relative_entropy_on_permutations_is_sinkhorn_scaling():
    logits = np.random.default_rng(4).normal(size=(20, 20))
    matrix = np.exp(logits)
    for _ in range(500):
        matrix /= matrix.sum(axis=0)
        matrix /= matrix.sum(axis=1, keepdims=True)
    found = ew.Permutations(20).project(logits, binary=False)
    np.testing.assert_allclose(found.usage, matrix.ravel(), 0, 1e-10)


@both_entropies
def test_random_multigraphs(binary):
    rng = np.random.default_rng(5)
    for scale in [1, 5, 50] * 8:
        edges = [(rng.integers(k), k) for k in range(1, 6)]
        edges += [tuple(sorted(rng.choice(6, 2, replace=False))) for _ in range(rng.integers(1, 6))]
        for concepts, every in [
            (ew.SpanningTrees(edges), all_trees(edges)),
            (ew.Paths(edges, 0, 5), all_paths(edges, 0, 5)),
        ]:
            logits = scale * rng.normal(size=len(edges))
            found = concepts.project(logits, binary)
            assert set(concepts.free) == set(np.flatnonzero(np.ptp(every, axis=0)))
            assert in_hull(every, found.usage)
            assert abs(optimality_gap(concepts, logits, found, binary, best_of(every))) < 1e-7


@both_entropies
@pytest.mark.parametrize(
    "build",
    [
        lambda: ew.Subsets(1000, 50),
        lambda: ew.Paths(grid(15), (0, 0), (14, 14)),
        lambda: ew.Permutations(30),
        lambda: ew.SpanningTrees(nx.karate_club_graph()),
        lambda: ew.SpanningTrees(grid(12)),
    ],
)
def test_classes_too_large_to_list(build, binary):
    concepts, rng = build(), np.random.default_rng(6)
    for scale in (1, 10, 300):
        logits = scale * rng.normal(size=concepts.dimension)
        found = concepts.project(logits, binary)
        assert abs(optimality_gap(concepts, logits, found, binary, concepts.best)) < 1e-7 * scale
        weights, parts = concepts.decompose(found.usage)
        np.testing.assert_allclose(weights @ parts, found.usage, 0, 1e-7)


def test_non_negative_least_squares_agrees_with_a_generic_solver():
    rng = np.random.default_rng(7)
    for count, length in rng.integers(1, 12, (60, 2)):
        vectors = rng.integers(-1, 2, (count, length)).astype(float)  # Many are dependent.
        target = rng.integers(-3, 4, length) * 10.0 ** rng.integers(-8, 8)
        unit = np.abs(target).max() or 1.0
        expected = lsq_linear(vectors.T, target / unit, (0, np.inf), "bvls", 1e-14).x @ vectors
        for guess in (None, unit * rng.random(count)):
            weights = nonnegative_fit(vectors, target, guess)
            assert weights.min() >= 0
            np.testing.assert_allclose(weights @ vectors / unit, expected, 0, 1e-9)


def test_failing_to_converge_is_an_error_that_changes_nothing(monkeypatch):
    concepts, _ = instance("list")
    learner, untouched = ew.ComponentHedge(concepts), ew.ComponentHedge(concepts)
    losses = np.linspace(0, 1, concepts.dimension)
    learner.predict()
    with monkeypatch.context() as patch:
        patch.setattr(cones, "TOLERANCE", -1.0)
        with pytest.raises(ew.ConvergenceError):
            learner.update(losses)
    for each in (learner, untouched):
        each.update(losses)
    np.testing.assert_array_equal(learner.predict(), untouched.predict())


def test_flows_that_cannot_balance_are_an_error():
    concepts = ew.Permutations(2)
    concepts._flows.supplies[:] *= 3  # More than two edges can carry.
    with pytest.raises(ew.ConvergenceError):
        concepts.project(np.zeros(4))
