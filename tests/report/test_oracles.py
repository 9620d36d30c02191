"""The oracles, against brute force and SciPy's general solvers."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import expweights as ew

LEVELS = [0.1, 0.5, 0.8]
LOSSES = {
    "square": lambda x, y: (x - y) ** 2,
    "absolute": lambda x, y: abs(x - y),
    "percentage": lambda x, y: abs(x - y) / abs(y),
    "pinball:0.9": lambda x, y: np.maximum(0.9 * (y - x), 0.1 * (x - y)),
}


def points(seed, rows=60, count=4, missing=0.0):
    rng = np.random.default_rng(seed)
    y = 20 + rng.normal(0, 3, rows)
    X = y[:, None] + rng.normal(rng.normal(0, 1, count), rng.uniform(0.5, 3, count), (rows, count))
    X[:, 1:][rng.random((rows, count - 1)) < missing] = np.nan
    return X, y


def filled(X):
    return np.where(np.isnan(X), np.nanmean(X, axis=-1, keepdims=True), X)


def by_linear_program(X, y, under, over, convex):
    rows, count = X.shape
    equations, sides = np.hstack([X, np.eye(rows), -np.eye(rows)]), y
    if convex:
        equations = np.vstack([equations, np.arange(count + 2 * rows) < count])
        sides = np.append(y, 1.0)
    costs = np.concatenate([np.zeros(count), under * np.ones(rows), over * np.ones(rows)])
    bounds = [(0 if convex else None, None)] * count + [(0, None)] * (2 * rows)
    return linprog(costs, A_eq=equations, b_eq=sides, bounds=bounds).fun / rows


def by_search(loss, count):
    whole = {"type": "eq", "fun": lambda w: w.sum() - 1}
    start, bounds = np.full(count, 1 / count), [(0, 1)] * count
    return minimize(loss, start, method="SLSQP", bounds=bounds, constraints=whole, tol=1e-13).fun


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_square_blends_match_general_solvers(seed, missing):
    X, y = points(seed, missing=missing)
    convex, linear = ew.best_convex_blend(X, y), ew.best_linear_blend(X, y)
    assert convex.loss == pytest.approx(by_search(lambda w: np.mean((filled(X) @ w - y) ** 2), 4))
    assert convex.weights.min() >= 0
    assert convex.weights.sum() == pytest.approx(1)
    assert linear.predictions == pytest.approx(filled(X) @ np.linalg.lstsq(filled(X), y)[0])
    plain = np.mean((np.nanmean(X, axis=1) - y) ** 2)
    assert convex.relative_to_mean == pytest.approx(convex.loss / plain)


@pytest.mark.parametrize("convex", [True, False])
@pytest.mark.parametrize("loss", ["absolute", "percentage", "pinball:0.9"])
@pytest.mark.parametrize("seed", range(3))
def test_kinked_blends_match_a_linear_program(seed, loss, convex):
    X, y = points(seed, missing=0.1 * seed)
    slopes = {"absolute": (1, 1), "percentage": (1 / y, 1 / y), "pinball:0.9": (0.9, 0.1)}[loss]
    oracle = (ew.best_convex_blend if convex else ew.best_linear_blend)(X, y, loss)
    assert oracle.loss == pytest.approx(by_linear_program(filled(X), y, *slopes, convex))
    assert oracle.loss == pytest.approx(LOSSES[loss](oracle.predictions, y).mean())


def test_quantiles_share_their_weights():
    X, y = points(5)
    X = X[:, None] + np.array([-2.0, 0.0, 1.0])[:, None] * [0.5, 1, 2, 3]
    levels = np.tile(LEVELS, len(y))
    expected = by_linear_program(X.reshape(-1, 4), np.repeat(y, 3), levels, 1 - levels, True)
    oracle = ew.best_convex_blend(X, y, levels=LEVELS)
    assert oracle.loss == pytest.approx(expected)
    assert oracle.predictions == pytest.approx(X @ oracle.weights)


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_blends_of_probabilities(loss):
    rng = np.random.default_rng(6)
    X, y = rng.dirichlet(np.ones(3), (80, 4)).transpose(0, 2, 1), rng.integers(0, 3, 80)
    X[:5, :, 0] = [1.0, 0.0, 0.0]

    def of_classes(w):
        chances = X @ w
        if loss == "log":
            return -np.log(chances[np.arange(80), y] + 1e-15).mean()
        return ((chances - np.eye(3)[y]) ** 2).sum(axis=1).mean()

    def of_event(w):
        right = np.where(y == 0, X[:, 0] @ w, 1 - X[:, 0] @ w)
        return np.mean(-np.log(np.abs(right) + 1e-15) if loss == "log" else (1 - right) ** 2)

    oracle = ew.best_convex_blend(X, np.array(list("abc"))[y], loss, classes=list("abc"))
    assert oracle.loss == pytest.approx(by_search(of_classes, 4))
    assert ew.best_convex_blend(X[:, 0], y == 0, loss).loss == pytest.approx(by_search(of_event, 4))
    with pytest.raises(ew.InputError, match="best_convex_blend"):
        ew.best_linear_blend(X[:, 0], y == 0, loss)


def test_your_own_loss_finds_what_the_named_one_does():
    X, y = points(7, missing=0.2)
    for oracle in (ew.best_forecaster, ew.best_convex_blend, ew.best_linear_blend):
        assert oracle(X, y, LOSSES["square"]).loss == pytest.approx(oracle(X, y).loss, rel=1e-5)


@pytest.mark.parametrize("loss", ["square", "pinball:0.9"])
@pytest.mark.parametrize("seed", range(6))
def test_sequences_match_brute_force(seed, loss):
    X, y = points(seed, rows=7, count=3, missing=0.3 * (seed % 2))
    losses = filled(LOSSES[loss](X, y[:, None]))
    paths = np.array(list(product(range(3), repeat=7)))
    averages = losses[np.arange(7), paths].mean(axis=1)
    for switches in (0, 1, 2, 3, 50):
        oracle = ew.best_sequence(X, y, switches, loss)
        allowed = np.count_nonzero(np.diff(paths), axis=1) <= switches
        assert oracle.loss == pytest.approx(averages[allowed].min())
        assert np.count_nonzero(np.diff(oracle.followed)) <= switches


def test_one_who_answered_three_times_is_not_the_best():
    X, y = points(8, rows=200)
    lucky = np.where(np.arange(200) < 3, y, np.nan)
    crowd = np.column_stack([X, lucky])
    best = np.mean((X - y[:, None]) ** 2, axis=0).argmin()
    assert ew.best_forecaster(crowd, y).weights[best] == 1
    assert ew.best_sequence(crowd, y, 0).weights[best] == 1
    assert ew.best_convex_blend(crowd, y).weights[-1] < 3 / 200


def test_sleeping_through_the_hard_rows_wins_nothing():
    _, y = points(9, rows=200)
    size = np.where(np.arange(200) < 120, 1.0, 30.0)
    noise = np.random.default_rng(9).normal(size=(200, 3)) * size[:, None]
    X = y[:, None] + noise * [1.0, 3.0, 2.0]
    X[120:, 2] = np.nan
    assert ew.best_forecaster(X, y).weights.tolist() == [1, 0, 0]


@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_awkward_tables(loss):
    X, y = points(10)
    for oracle in (ew.best_convex_blend, ew.best_linear_blend):
        clean = oracle(X, y, loss)
        assert oracle(np.hstack([X, X]), y, loss).loss == pytest.approx(clean.loss)
        assert oracle(np.column_stack([X, y]), y, loss).loss == pytest.approx(0, abs=1e-9)
        assert oracle(np.full((9, 3), 5.0), np.full(9, 5.0), loss).loss == pytest.approx(
            0, abs=1e-9
        )
        for factor in (1e-9, 1e9):
            scaled = oracle(factor * X, factor * y, loss)
            assert scaled.relative_to_mean == pytest.approx(clean.relative_to_mean)
        wild = np.column_stack([X, np.where(np.arange(60) == 3, 1e12, y + 50)])
        assert oracle(wild, y, loss).loss <= clean.loss * (1 + 1e-8)
    assert ew.best_convex_blend(X + 1e8, y + 1e8, loss).loss == pytest.approx(
        ew.best_convex_blend(X, y, loss).loss
    )


def test_an_absurd_forecast_does_not_hide_a_good_stretch():
    y = np.arange(20.0)
    X = np.column_stack([y + 1.0, np.where(y < 10, 1e30, y + 0.5)])
    assert ew.best_sequence(X, y, 1).loss == pytest.approx((10 * 1 + 10 * 0.25) / 20)
    X[15, 0] = X[5, 1] = y[15]
    assert ew.best_sequence(X, y, 1).followed.tolist() == [0] * 10 + [1] * 10


def test_rows_without_an_outcome_or_a_forecast_do_not_count():
    X, y = points(11)
    gappy_X, gappy_y = np.vstack([X, X[:1], [[np.nan] * 4]]), np.append(y, [np.nan, 3.0])
    for oracle in (ew.best_forecaster, ew.best_convex_blend, ew.best_linear_blend):
        assert oracle(gappy_X, gappy_y).loss == pytest.approx(oracle(X, y).loss)
        assert oracle(gappy_X, gappy_y).rows == 60


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1.0, np.inf]], [1.0], "not a finite number"),
        ([[1.0, 2.0]], [1.0, 2.0], "one outcome for each"),
        ([[1.0, 2.0]], [np.nan], "at least one row"),
    ],
)
def test_bad_input_is_refused(X, y, message):
    with pytest.raises(ew.InputError, match=message):
        ew.best_convex_blend(X, y)
