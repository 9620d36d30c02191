import copy
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog, minimize, nnls
from scipy.special import expit

import expweights as ew

T, D = 150, 11
_rng = np.random.default_rng(0)
X = _rng.normal(size=(T, D)) * (_rng.random((T, D)) < 0.4)
Y = X @ _rng.normal(size=D) + _rng.normal(size=T)
LABELS = np.sign(Y)
RELATIVES = np.exp(0.2 * _rng.normal(size=(T, 4)))

# Targets, value and slope.
LOSSES = {
    "square": (Y, lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y)),
    "absolute": (Y, lambda p, y: abs(p - y), lambda p, y: np.sign(p - y)),
    "logistic": (LABELS, lambda p, y: np.logaddexp(0, -y * p), lambda p, y: -y * expit(-y * p)),
    "hinge": (LABELS, lambda p, y: np.maximum(1 - y * p, 0), lambda p, y: -y * (y * p < 1)),
}


class Streaming:
    """A learner in plain Python."""

    def __init__(self, learner):
        self.learner = learner

    def predict(self):
        return self.learner.predict()

    def update(self, gradient):
        self.learner.update(gradient)


def stream(learner, y, slope):
    actions = []
    for x, target in zip(X, y, strict=True):
        actions.append(learner.predict())
        learner.update(slope(actions[-1] @ x, target) * x)
    return np.array(actions)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("make", [ew.GradientDescent, ew.OnlineNewtonStep])
def test_a_loss_feeds_its_gradient(make, loss):
    (y, value, slope), ball = LOSSES[loss], ew.Ball(D, 2.0)
    actions, run = stream(make(ball), y, slope), ew.play(make(ball), X, y, loss=loss)
    np.testing.assert_allclose(run.actions, actions, atol=1e-9)
    np.testing.assert_allclose(run.predictions, (actions * X).sum(axis=1), atol=1e-9)
    for u in (run.best_point(), np.zeros(D)):
        regret = value(run.predictions, y).sum() - value(X @ u, y).sum()
        assert run.regret(u) == pytest.approx(regret)
        assert regret <= run.bound(u) <= run.learner.bound(u) + 1e-9


@pytest.mark.parametrize("lazy", [True, False])
@pytest.mark.parametrize("start", [None, np.full(D, 0.1)])
@pytest.mark.parametrize(
    ("domain", "step"),
    [
        (ew.Ball(D, 0.4), None),
        (ew.Box(-0.2, np.full(D, 0.4)), ew.falling(0.3)),
        (ew.Reals(D), 0.02),
    ],
)
def test_sparse_dense_and_streamed_descent_agree(domain, step, start, lazy):
    streamed = ew.GradientDescent(domain, step, lazy, start)
    learners = [copy.deepcopy(streamed) for _ in range(2)]
    actions, u = stream(streamed, Y, LOSSES["square"][2]), domain.project(np.arange(D) - 5.0)
    for learner, rows in zip(learners, [X, sparse.csr_array(X)], strict=True):
        runs = [ew.play(learner, rows[part], Y[part]) for part in (slice(20), slice(20, T))]
        np.testing.assert_allclose(np.vstack([run.actions for run in runs]), actions, atol=1e-10)
        np.testing.assert_allclose(learner.predict(), streamed.predict(), atol=1e-10)
        assert learner.rounds == T
        assert learner.regret(u) == pytest.approx(streamed.regret(u))
        assert learner.bound(u) == pytest.approx(streamed.bound(u))


def test_replayed_descent_doubles_its_step_when_streamed_descent_does():
    streamed, u = ew.GradientDescent(ew.Reals(D)), np.arange(D) - 5.0
    actions = stream(streamed, 100 * Y, LOSSES["square"][2])
    run = ew.play(ew.GradientDescent(ew.Reals(D)), X, 100 * Y)
    assert np.linalg.norm(actions, axis=1).max() > 8  # The guessed radius has doubled twice.
    np.testing.assert_allclose(run.actions, actions, atol=1e-8)
    assert run.learner.bound(u) == pytest.approx(streamed.bound(u))


def test_a_million_sparse_features_are_no_burden():
    rounds, d = 20_000, 1_000_000
    columns = np.random.default_rng(1).integers(50, size=rounds).astype(np.int32) * 20_000
    starts = np.arange(rounds + 1, dtype=np.int32)
    rows, y = sparse.csr_array((np.ones(rounds), columns, starts), (rounds, d)), columns / d
    learner = ew.GradientDescent(ew.Ball(d, 5.0))
    with pytest.raises(ew.InputError, match="keep_actions=False"):
        ew.play(learner, rows, y)
    assert ew.play(learner, rows, y, keep_actions=False).losses[-1000:].mean() < 1e-6


def test_any_learner_takes_sparse_rows_and_a_loss():
    dense = ew.play(ew.OnlineNewtonStep(ew.Ball(D)), X, LABELS, "logistic")
    plain = Streaming(ew.OnlineNewtonStep(ew.Ball(D)))
    run = ew.play(plain, sparse.coo_matrix(X), LABELS > 0, "logistic")
    np.testing.assert_allclose(run.predictions, dense.predictions, atol=1e-10)


class Square(NamedTuple):
    def value(self, prediction, y):
        return (prediction - y) ** 2

    def slope(self, prediction, y):
        return 2 * (prediction - y)


@pytest.mark.parametrize(
    "own", [LOSSES["square"][1], ew.ConvexLoss(*LOSSES["square"][1:]), Square()]
)
def test_a_users_loss(own):
    named, run = (ew.play(ew.GradientDescent(ew.Ball(D)), X, Y, loss) for loss in ("square", own))
    np.testing.assert_allclose(run.predictions, named.predictions, atol=1e-8)
    np.testing.assert_allclose(run.best_point(), named.best_point(), atol=1e-6)
    assert run.regret(np.zeros(D)) == pytest.approx(named.regret(np.zeros(D)))


@pytest.mark.parametrize(
    "own", [lambda w, x: -np.log(w @ x), lambda w, x: (-np.log(w @ x), -x / (w @ x))]
)
def test_a_portfolio_and_a_users_loss_of_the_whole_action(own):
    named, run = (
        ew.play(ew.ExponentiatedGradient(ew.Simplex(4), 0.5), RELATIVES[:40], loss=loss)
        for loss in ("log_wealth", own)
    )
    w, wealth = np.full(4, 0.25), [1.0]
    for x in RELATIVES[:40]:
        wealth.append(wealth[-1] * (w @ x))
        w = w * np.exp(0.5 * x / (w @ x))
        w /= w.sum()
    np.testing.assert_allclose(named.wealth, wealth[1:])
    np.testing.assert_allclose(run.actions, named.actions, atol=1e-9)
    best = named.best_point()
    np.testing.assert_allclose(run.best_point(), best, atol=1e-5)
    assert named.regret(best) == pytest.approx(np.log(np.prod(RELATIVES[:40] @ best) / wealth[-1]))
    assert (RELATIVES[:40].T @ (1 / (RELATIVES[:40] @ best))).max() <= 40 + 1e-6  # Kuhn-Tucker


@pytest.mark.parametrize("loss", LOSSES)
def test_the_best_point_equals_a_generic_solvers(loss):
    (y, value, slope), box = LOSSES[loss], ew.Box(-0.5, np.full(D, 0.8))
    best = ew.play(ew.GradientDescent(box, 0.1), X, y, loss).best_point()
    if loss in ("square", "logistic"):
        least = minimize(
            lambda w: (value(X @ w, y).sum(), slope(X @ w, y) @ X),
            np.zeros(D),
            jac=True,
            bounds=[(-0.5, 0.8)] * D,
            tol=1e-14,
        ).fun
    else:
        sides = [(X, y), (-X, -y)] if loss == "absolute" else [(-X * y[:, None], -np.ones(T))]
        least = linprog(
            np.append(np.zeros(D), np.ones(T)),
            np.vstack([np.hstack([rows, -np.eye(T)]) for rows, _ in sides]),
            np.concatenate([limits for _, limits in sides]),
            bounds=[(-0.5, 0.8)] * D + [(0, None)] * T,
        ).fun
    assert best in box
    assert value(X @ best, y).sum() == pytest.approx(least, rel=1e-7)


def test_a_bound_stays_true_when_the_loss_lacks_the_curvature():
    rows, y = np.ones((2000, 1)), np.append(np.full(200, -5.0), np.full(1800, 5.0))
    run = ew.play(ew.StronglyConvexGD(ew.Ball(1), alpha=50.0), rows, y, "absolute")
    assert run.learner.bound([1]) - run.learner.curvature([1]) < run.regret([1]) <= run.bound([1])


def spoiled(value):
    rows = X.copy()
    rows[100, 3] = value
    return rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(np.nan), Y), r"X\[100, 3\] is nan"),
        ((spoiled(1e150), Y), r"X\[100, 3\] is 1e\+150"),
        ((sparse.csr_array(spoiled(np.inf)), Y), "finite"),
        ((sparse.csr_array(spoiled(1e150)), Y), r"X.data\[\d+\] is 1e\+150"),
        ((X, Y[1:]), "length 150"),
        ((X[:, 1:], Y), "shape"),
        ((X, None, "square"), "needs targets"),
        ((X, Y, "hinge"), "-1 and 1"),
        ((X, Y, "huber"), "loss must be one of"),
        ((X, None, "log_wealth"), "add 1 to returns"),
        ((X**2, None, "log_wealth"), "sum to 1"),
        ((1e3 * X, Y), "diverges"),
    ],
)
def test_refused_rows_change_nothing(arguments, message):
    learner = ew.GradientDescent(ew.Reals(D), step=0.05)
    before = ew.play(learner, X[:5], Y[:5]).learner
    with pytest.raises(ew.InputError, match=message):
        ew.play(learner, *arguments)
    np.testing.assert_array_equal(ew.play(learner, X, Y).actions, ew.play(before, X, Y).actions)


def test_ruin_is_refused():
    with pytest.raises(ew.InputError, match="loses everything at row 1"):
        ew.play(ew.ExponentiatedGradient(ew.Simplex(2), 0.5), [[1, 1], [0, 0]], loss="log_wealth")


def test_a_run_notices_that_its_rows_were_overwritten():
    rows = X.copy()
    run = ew.play(ew.GradientDescent(ew.Ball(D)), rows, Y)
    rows *= 2
    with pytest.raises(ew.InputError, match="has changed"):
        run.regret(np.zeros(D))


def test_unnormalised_weights_compete_with_the_positive_part():
    run = ew.play(ew.ExponentiatedGradient(ew.Reals(D), form="unnormalised"), X, Y)
    best = run.best_point()
    np.testing.assert_allclose(best, nnls(X, Y)[0], atol=1e-4)
    assert run.regret(best) <= run.bound(best)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_run_notices_a_change_to_any_one_value(form):
    rng = np.random.default_rng(2)
    rows, y = form(rng.normal(size=(3000, D))), rng.normal(size=3000)
    run = ew.play(ew.GradientDescent(ew.Ball(D)), rows, y)
    regret = run.regret(np.zeros(D))
    for values in (rows.data if sparse.issparse(rows) else rows.reshape(-1), y):
        for at in (1, 1500, -1):
            values[at] *= -1
            with pytest.raises(ew.InputError, match="has changed"):
                run.regret(np.zeros(D))
            values[at] *= -1
    assert run.regret(np.zeros(D)) == regret


@pytest.mark.parametrize(("part", "value"), [("indices", -1), ("indices", D), ("indptr", 10**6)])
def test_a_sparse_matrix_with_a_wild_index_is_refused(part, value):
    rows = sparse.csr_array(X)
    getattr(rows, part)[5] = value
    with pytest.raises(ew.InputError, match="not a valid sparse matrix"):
        ew.play(ew.GradientDescent(ew.Reals(D), step=0.05), rows, Y)
