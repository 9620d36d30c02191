from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import expweights as ew

from .instances import BUILDERS, ROADS, best_of, in_hull, instance, is_listed, optimality_gap


def usages(every, rng):
    """Yield an inner point, points on faces, and a corner."""
    for count in (len(every), 4, 2, 1):
        yield rng.dirichlet(np.ones(count)) @ rng.permutation(every)[:count]


@pytest.mark.parametrize("name", BUILDERS)
class TestAgainstEnumeration:
    def test_best(self, name):
        concepts, every = instance(name)
        for losses in np.random.default_rng(0).integers(-3, 4, (30, concepts.dimension)):
            assert is_listed(every, concepts.best(losses))
            assert concepts.best(losses) @ losses == (every @ losses).min()

    def test_decompositions(self, name):
        concepts, every = instance(name)
        for usage in usages(every, np.random.default_rng(1)):
            weights, parts = concepts.decompose(usage)
            assert len(weights) <= len(concepts.free) + 1
            assert weights.min() > 0
            assert all(is_listed(every, part) for part in parts)
            np.testing.assert_allclose(weights @ parts, usage, 0, 1e-9)

    def test_samples_are_concepts_with_the_right_mean(self, name):
        concepts, every = instance(name)
        rng, count = np.random.default_rng(2), 1500
        for usage in list(usages(every, rng))[:2]:
            samples = np.array([concepts.sample(usage, rng) for _ in range(count)])
            assert all(is_listed(every, sample) for sample in np.unique(samples, axis=0))
            errors = np.sqrt(np.abs(usage * (1 - usage)) / count)
            assert (np.abs(samples.mean(axis=0) - usage) <= 4.5 * errors + 1e-9).all()

    def test_membership(self, name):
        concepts, every = instance(name)
        rng, verdicts = np.random.default_rng(3), set()
        for _ in range(60):  # These points obey the hull's equations, but not all its faces.
            weights = rng.dirichlet(np.ones(6)) * 1.3 - 0.05
            point = weights @ rng.permutation(every)[:6]
            assert (point in concepts) == in_hull(every, point)
            verdicts.add(point in concepts)
        assert verdicts == {True, False}

    def test_usages_rounded_by_the_user_still_decompose(self, name):
        concepts, every = instance(name)
        for usage in usages(every, np.random.default_rng(4)):
            weights, parts = concepts.decompose(usage.astype(np.float32))
            assert all(is_listed(every, part) for part in parts)
            np.testing.assert_allclose(weights @ parts, usage, 0, 1e-5)

    def test_choices_make_the_round_trip(self, name):
        concepts, every = instance(name)
        choice_of = concepts.edges_of if name == "paths" else concepts.decode
        for concept in every[:20]:
            np.testing.assert_array_equal(concepts.encode(choice_of(concept)), concept)


@pytest.mark.parametrize(
    ("concepts", "only"),
    [
        (ew.Subsets(3, 0), [0, 0, 0]),
        (ew.Subsets(3, 3), [1, 1, 1]),
        (ew.Permutations(1), [1]),
        (ew.Paths(["sa", "ax", "at"], "s", "t"), [1, 0, 1]),
        (ew.SpanningTrees(["ab", "bb", "bc"]), [1, 0, 1]),
        (ew.ConceptList([[1, 0], [1, 0]]), [1, 0]),
    ],
)
@pytest.mark.parametrize("make", [ew.ComponentHedge, ew.ComponentSquint])
def test_a_class_of_one_concept(concepts, only, make):
    learner = make(concepts)
    run = ew.play(learner, np.random.default_rng(0).random((20, len(only))))
    assert (run.actions == only).all()
    assert learner.sample(0).tolist() == learner.best().tolist() == only
    assert learner.decompose().concepts.tolist() == [only]
    assert run.regret(only) == run.bound(only) == 0


def test_networkx_graphs_keep_their_order_and_names():
    graph = nx.MultiDiGraph(ROADS)
    routes = ew.Paths(graph, "s", "t")
    assert routes.components == list(graph.edges)
    times = dict(zip(graph.edges, np.random.default_rng(0).random(len(ROADS)), strict=True))
    nx.set_edge_attributes(graph, times, "time")
    assert routes.decode(routes.best(times)) == nx.shortest_path(graph, "s", "t", "time")

    club = nx.karate_club_graph()
    trees = ew.SpanningTrees(club)
    weights = {(v, u): weight for u, v, weight in club.edges(data="weight")}
    tree = club.edge_subgraph(trees.decode(trees.best(weights)))
    assert nx.is_tree(tree)
    assert tree.size("weight") == nx.minimum_spanning_tree(club).size("weight")


def test_an_order_lists_the_items_by_place():
    orders = ew.Permutations(["a", "b", "c"])
    assert orders.encode(["c", "a", "b"]).reshape(3, 3).tolist() == [
        [0, 1, 0],
        [0, 0, 1],
        [1, 0, 0],
    ]
    losses = pd.DataFrame(1 - np.eye(3), index=["b", "c", "a"])
    assert orders.decode(orders.best(losses)) == ["b", "c", "a"]


def test_a_frame_of_items_and_places_is_read_by_its_labels():
    orders, losses = ew.Permutations(["a", "b", "c"]), np.arange(9.0).reshape(3, 3)
    frame = pd.DataFrame(losses, index=["a", "b", "c"]).iloc[[1, 2, 0], [2, 0, 1]]
    by_item = pl.DataFrame({"c": losses[2], "a": losses[0], "b": losses[1]})
    for given in (frame, frame.T, frame.rename(columns=str), by_item, pd.DataFrame(losses)):
        assert orders.as_vector(given, "losses").tolist() == losses.ravel().tolist()
        assert orders.as_rows([given] * 2, "losses").tolist() == [losses.ravel().tolist()] * 2
    with pytest.raises(ew.InputError, match="no values for 'a'"):
        orders.best(frame.rename(index={"a": "z"}))


@pytest.mark.parametrize(
    ("items", "headers", "expected"),
    [
        ([10, 20, 30], ["30", "10", "20"], [2, 3, 1]),
        (3, ["2", "0", "1"], [2, 3, 1]),
        (["ash", "elm", "oak"], ["Oak", " ash", "ELM"], [2, 3, 1]),
        (["a", "A", "b"], ["b", "a", "A"], [2, 3, 1]),
        (3, ["1", "2", "3"], [1, 2, 3]),
        (["ash", "elm", "oak"], ["x", "y", "z"], [1, 2, 3]),
    ],
)
def test_headers_match_components_as_text(items, headers, expected):
    for frame in (pd.DataFrame, pl.DataFrame):
        rows = frame({header: [k + 1.0] for k, header in enumerate(headers)})
        assert ew.Subsets(items, 1).as_rows(rows, "losses").tolist() == [expected]


def test_no_constraints_leave_the_cube(capfd):
    cube = ew.constrained(A_ub=np.zeros((0, 15)), b_ub=[])
    np.testing.assert_allclose(cube.project(np.full(15, np.log(3))).usage, 0.75)
    assert capfd.readouterr() == ("", "")


def test_losses_by_name_in_any_order():
    concepts, names = ew.Subsets(["a", "b", "c"], 1), ["c", "a", "b"]
    losses = np.random.default_rng(0).random((5, 3))
    frame = pd.DataFrame(losses, columns=["a", "b", "c"])[names]
    expected = ew.play(ew.ComponentSquint(concepts), losses).actions
    for rows in (
        frame,
        pl.DataFrame(frame.to_dict("list")),
        frame.to_dict("records"),
        frame.to_dict("list"),
    ):
        np.testing.assert_array_equal(ew.play(ew.ComponentSquint(concepts), rows).actions, expected)
    learner = ew.ComponentSquint(concepts)
    learner.update(frame.iloc[0])
    assert learner.usage() == dict(zip("abc", expected[1], strict=True))


class TestTooManyToList:
    """Six items from each of two groups of 13; at most two of the first five; never the last."""

    @pytest.fixture(scope="class")
    @classmethod
    def quotas(cls):
        groups = np.kron(np.eye(2), np.ones(13))
        return ew.constrained([np.arange(26) < 5, np.arange(26) == 25], [2, 0], groups, [6, 6])

    @pytest.mark.parametrize("binary", [True, False])
    @pytest.mark.parametrize("scale", [1, 100])
    def test_projections_and_decompositions(self, quotas, binary, scale):
        assert len(quotas.free) == 25
        logits = scale * (np.random.default_rng(0).normal(size=26) + (np.arange(26) < 5))
        found = quotas.project(logits, binary)
        assert abs(optimality_gap(quotas, logits, found, binary, quotas.best)) < 1e-7 * scale
        second = ew.Subsets(12, 6).project(logits[13:25], binary)
        np.testing.assert_allclose(found.usage[13:25], second.usage, 0, 1e-8)
        weights, parts = quotas.decompose(found.usage)
        np.testing.assert_allclose(weights @ parts, found.usage, 0, 1e-7)
        assert (parts[:, :5].sum(axis=1) <= 2).all()
        assert (parts.reshape(-1, 2, 13).sum(axis=2) == 6).all()

    def test_learning(self, quotas):
        learner = ew.ComponentSquint(quotas)
        run = ew.play(learner, np.random.default_rng(1).random((20, 26)) * np.linspace(0, 1, 26))
        assert learner.sample(0) in quotas
        assert run.regret(learner.best()) <= run.bound(learner.best())


def test_a_list_of_all_subsets_is_the_class_of_subsets():
    every = np.array([np.isin(range(12), chosen) for chosen in combinations(range(12), 5)])
    logits = 2 * np.random.default_rng(0).normal(size=12)
    found = ew.ConceptList(every).project(logits)
    np.testing.assert_allclose(found.usage, ew.Subsets(12, 5).project(logits).usage, 0, 1e-9)
    assert optimality_gap(ew.Subsets(12, 5), logits, found, True, best_of(every)) < 1e-8


TRIANGLE = ew.SpanningTrees(["ab", "bc", "ca"])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ew.Paths(["sa", "ab", "bc", "ca", "ct"], "s", "t"), "cycle 'a', 'b', 'c', 'a'"),
        (lambda: ew.Paths(["st", "tt"], "s", "t"), "cycle 't', 't'"),
        (lambda: ew.Paths(["sa", "ta"], "s", "t"), "'t' is unreachable.*only 's', 'a'"),
        (lambda: ew.Paths(["sa"], "s", "z"), "sink 'z' is none"),
        (lambda: ew.Paths(["sa"], "s", "s"), "must differ"),
        (lambda: ew.Paths(nx.path_graph(3), 0, 2), "undirected"),
        (lambda: ew.Paths([("s", "t", 0.5)], "s", "t"), "not a pair"),
        (lambda: ew.SpanningTrees(["ab", "cd"]), "disconnected.*'a' to 'c', 'd'"),
        (lambda: ew.SpanningTrees(nx.Graph({0: [1], 7: []})), "disconnected.*0 to 7"),
        (lambda: ew.SpanningTrees([]), "number of edges"),
        (lambda: ew.Subsets(3, 4), "only 3 items"),
        (lambda: ew.Subsets(3, 1.5), "whole number"),
        (lambda: ew.Subsets(["a", "a"], 1), "distinct"),
        (lambda: ew.Subsets(10**9, 1), "limit"),
        (lambda: ew.Subsets(10**5, 1).decompose(np.full(10**5, 1e-5)), "too many to list"),
        (lambda: ew.Permutations(10**5), "limit"),
        (lambda: ew.ConceptList([[0, 0.5]]), r"concepts\[0, 1\] is 0.5"),
        (lambda: ew.constrained(A_eq=[[2, 2]], b_eq=[1]), "No 0/1 vector"),
        (lambda: ew.constrained(A_ub=[[1, 1]]), "go together"),
        (lambda: ew.constrained([np.arange(1, 31)], [100.5]), "corner where component"),
        (lambda: TRIANGLE.best({("a", "b"): 1, ("b", "c"): 1}), r"no value for \('c', 'a'\)"),
        (lambda: TRIANGLE.best({("a", "z"): 1}), "not a component"),
        (lambda: TRIANGLE.best({("a", "b"): 1, ("b", "a"): 2}), "two values"),
        (lambda: TRIANGLE.encode([("a", "b")]), "not one of the choices"),
        (lambda: TRIANGLE.encode(iter([("a", "b")])), r"\('a', 'b'\) is not one"),
        (lambda: ew.Subsets(["a", "b"], 1).best(pd.Series([1, 2, 3], list("aba"))), "twice"),
        (lambda: TRIANGLE.decode([1, 0.5, 0.5]), "not a mixture"),
        (lambda: TRIANGLE.sample([1, 1, 1]), "neither a concept nor a mixture"),
        (lambda: TRIANGLE.sample([1, 1, 0], "seed"), "Generator"),
        (lambda: TRIANGLE.project([0, np.nan, 0]), r"logits\[1\] is nan"),
        (lambda: instance("paths")[0].encode(list("sacdt")), "parallel"),
    ],
)
def test_refusals_name_the_cause(attempt, message):
    with pytest.raises(ew.InputError, match=message):
        attempt()
