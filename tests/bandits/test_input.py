import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import expweights as ew
from expweights.core.kernels import state_of
from tests.bandits.problems import PROBLEMS, cube_by_inequalities

ACTIONS = PROBLEMS["finite"].actions


def state(bandit):
    return [piece.tolist() for _, piece in state_of(bandit.game)]


def test_an_update_needs_a_pending_action(pairing):
    learner, problem = pairing
    bandit = learner(problem.actions, seed=0)
    for spend in (lambda: bandit.update(0.5), lambda: ew.play(bandit, np.zeros((2, problem.d)))):
        before = state(bandit)
        with pytest.raises(ew.InputError, match="predict"):
            bandit.update(0.5)
        assert state(bandit) == before
        np.testing.assert_array_equal(bandit.predict(), bandit.predict())
        spend()
    with pytest.raises(ew.InputError, match="predict"):
        bandit.update(0.5)


def test_a_loss_out_of_range_changes_nothing(pairing):
    learner, problem = pairing
    bandit, rows = learner(problem.actions), problem.stochastic(np.random.default_rng(0), 9)
    rows[6] *= 1.01
    bandit.predict()
    before = state(bandit)
    for loss in (1.01, -2, np.float32(7)):
        with pytest.raises(ew.InputError, match=r"outside \[-1, 1\].*loss_range"):
            bandit.update(loss)
    with pytest.raises(ew.InputError, match=r"losses\[6\].*loss_range"):
        ew.play(bandit, rows)
    assert state(bandit) == before
    bandit.update(1 + 1e-12)
    assert bandit.rounds == 1


def test_play_is_undone_if_a_vertex_that_was_never_found_is_out_of_range():
    bandit = ew.Scrible(cube_by_inequalities(3), seed=0)
    bandit._actions.vertices = np.zeros((1, 3))
    before = state(bandit)
    with pytest.raises(ew.InputError, match="drawn"):
        ew.play(bandit, np.full((5000, 3), 0.5))
    assert state(bandit) == before


def test_a_pickle_keeps_the_pending_action():
    bandit = ew.LinearBandit(ew.Ball(3))
    action = bandit.predict()
    resumed = pickle.loads(pickle.dumps(bandit))
    for each in (bandit, resumed):
        each.update(action[0])
    np.testing.assert_array_equal(resumed.predict(), bandit.predict())


def test_threads_take_turns():
    shared, alone = (ew.LinearBandit(ew.Ball(3), seed=0) for _ in range(2))

    def work(bandit):
        for _ in range(500):
            with bandit.lock:
                bandit.update(0.5 * bandit.predict()[0])

    def watch():
        return max(np.linalg.norm(shared.predict()) for _ in range(2000))

    with ThreadPoolExecutor(4) as threads:
        longest = threads.submit(watch)
        list(threads.map(work, [shared] * 3))
    for _ in range(3):
        work(alone)
    assert longest.result() <= 1 + 1e-12
    assert state(shared) == state(alone)


@pytest.mark.parametrize("domain", [ew.Ball(2), ew.L1Ball(2), ew.Box([-1, -1], 1)])
def test_losses_of_one_sign_on_a_symmetric_set_imply_an_intercept(domain):
    implied, stated = (
        ew.LinearBandit(domain, seed=0, loss_range=(0, 1), intercept=given) for given in (0, 1)
    )
    for bandit in (implied, stated):
        for _ in range(3000):
            bandit.update(0.5 + 0.3 * bandit.predict()[0])
    assert implied.posterior_mean.tolist() == stated.posterior_mean.tolist()
    assert implied.posterior_mean[0] < -0.5


def test_averages_of_dependent_actions_are_comparators():
    rng = np.random.default_rng(0)
    for _ in range(10):
        actions = rng.integers(0, 2, (12, 4)) * np.array([1e-6, 1.0, 1.0, 1e6])
        bandit = ew.LinearBandit(np.vstack([actions, actions]))
        assert bandit.bound(rng.dirichlet(np.ones(3)) @ actions[:3]) == 0
        for outside in ([0, 1.001, 0, 0], [1e100, 0, 0, 0]):
            with pytest.raises(ew.InputError, match="average"):
                bandit.bound(outside)


def test_seeds():
    def first(seed):
        return tuple(ew.LinearBandit(ew.Ball(9), seed=seed, exploration=1e-9).predict())

    assert first(1) == first(1) == first(np.random.default_rng(1))
    assert len({first(1), first(2), first(None), first(None)}) == 4


def test_a_failing_schedule_changes_nothing():
    bandit = ew.LinearBandit(ew.Simplex(2), rate=lambda t: 0.1 if t < 2 else 0.2)
    action, chances = bandit.predict(), bandit.probabilities
    with pytest.raises(ew.InputError, match="rises"):
        bandit.update(1.0)
    assert bandit.rounds == 0
    np.testing.assert_array_equal([bandit.predict(), bandit.probabilities], [action, chances])


@pytest.mark.parametrize("actions", [[[0.0, 0.0]], [[0.0, 0.0]] * 3, [[0.3, 0.4]], [[1.0]]])
@pytest.mark.parametrize("horizon", [1, None])
def test_one_action_is_all_there_is_to_play(actions, horizon):
    run = ew.play(ew.LinearBandit(actions, horizon), np.ones((20, len(actions[0]))))
    np.testing.assert_array_equal(run.actions, [actions[0]] * 20)
    assert run.regret(actions[0]) == pytest.approx(0, abs=1e-12)
    assert 0 <= run.bound(actions[0]) <= 40


def test_the_learner_keeps_its_own_actions():
    actions = ACTIONS.copy()
    bandit = ew.LinearBandit(actions)
    actions[:] = 0
    np.testing.assert_array_equal(bandit.predict(), ACTIONS[bandit.choice])


def test_a_comparator_must_be_an_average_of_actions(pairing):
    learner, problem = pairing
    bandit, rows = learner(problem.actions), problem.stochastic(np.random.default_rng(0), 1)
    best, worst = problem.best(rows), problem.best(-rows)
    assert bandit.bound(0.3 * best + 0.7 * worst) == 0
    with pytest.raises(ew.InputError, match="comparator"):
        bandit.bound(1.01 * best - 0.01 * worst)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ew.LinearBandit([1, 2, 3]), "shape"),
        (lambda: ew.LinearBandit(np.empty((0, 3))), "number of actions"),
        (lambda: ew.LinearBandit([[1, np.nan]]), "finite"),
        (lambda: ew.LinearBandit(np.ones((2001, 2001))), "limit"),
        (lambda: ew.LinearBandit(ew.Reals(2)), "bounded"),
        (lambda: ew.LinearBandit(ew.Polytope([[1, 0]], [1])), "bounded"),
        (lambda: ew.LinearBandit(ew.Box([1, 2], [1, 2])), "single point"),
        (lambda: ew.LinearBandit(ew.Polytope([[1], [-1]], [1, -1])), "single point"),
        (lambda: ew.LinearBandit(ACTIONS, horizon=0), "horizon"),
        (lambda: ew.LinearBandit(ACTIONS, horizon=10, rate=0.1), "one or the other"),
        (lambda: ew.LinearBandit(ACTIONS, seed=-1), "seed"),
        (lambda: ew.LinearBandit(ACTIONS, seed="one"), "seed"),
        (lambda: ew.LinearBandit(ACTIONS, rate=-1), "rate"),
        (lambda: ew.LinearBandit(ACTIONS, exploration=1), "exploration"),
        (lambda: ew.LinearBandit(ACTIONS, loss_range=(1, 0)), "low < high"),
        (lambda: ew.LinearBandit(ACTIONS, loss_range=5), "loss_range"),
        (lambda: ew.LinearBandit(ACTIONS, samples=100), "Polytope"),
        (lambda: ew.LinearBandit(ew.Ball(2)).probabilities, "finitely many"),
        (lambda: ew.LinearBandit(ew.Ball(2)).choice, "finitely many"),
        (lambda: ew.play(ew.LinearBandit(ACTIONS), ACTIONS, ACTIONS[:, 0]), "gradients"),
        (
            lambda: ew.LinearBandit(ew.Ball(2)).prior.kl(ew.LinearBandit(ew.Ball(2, 5)).prior),
            "same actions",
        ),
        (lambda: ew.Scrible(ACTIONS), "LinearBandit"),
        (lambda: ew.Scrible(ew.L1Ball(2)), "LinearBandit"),
        (lambda: ew.Scrible(ew.Ball(4), rate=0.25), "at most 0.125"),
    ],
)
def test_refusals_name_the_cause(build, cause):
    with pytest.raises(ew.InputError, match=cause):
        build()
