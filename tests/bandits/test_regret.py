"""The guarantees: regret, membership of the set, and long or wide runs."""

import numpy as np
import pytest

import expweights as ew
from tests.bandits.problems import PROBLEMS, Problem, finite


def regrets_and_bound(learner, problem, horizon, rows, seeds):
    best = problem.best(rows)
    bandits = [learner(problem.actions, horizon, seed) for seed in range(seeds)]
    runs = [ew.play(bandit, rows, keep_actions=False) for bandit in bandits]
    return np.array([run.regret(best) for run in runs]), runs[0].bound(best)


def assert_inside(problem, actions):
    domain = problem.actions
    if isinstance(domain, ew.Ball):
        assert np.linalg.norm(actions, axis=1).max() <= domain.radius * (1 + 1e-14)
    elif isinstance(domain, ew.Box):
        assert ((domain.low <= actions) & (actions <= domain.high)).all()
    elif isinstance(domain, ew.Polytope):
        assert (actions @ domain.C.T <= domain.b + 1e-14).all()
    elif isinstance(domain, ew.Simplex):
        assert actions.min() >= 0
        np.testing.assert_allclose(actions.sum(axis=1), 1, rtol=1e-14)
    else:
        listed = np.zeros(len(actions), dtype=bool)
        for corner in problem.corners:
            listed |= (actions == corner).all(axis=1)
        assert listed.all()


@pytest.mark.parametrize("kind", ["stochastic", "switching"])
def test_mean_regret_is_under_the_bound_and_grows_as_root_t(pairing, kind):
    learner, problem = pairing
    means = []
    for rounds in (2_000, 32_000):
        rows = getattr(problem, kind)(np.random.default_rng(0), rounds)
        regrets, bound = regrets_and_bound(learner, problem, rounds, rows, 3)
        assert 0 < regrets.mean() < bound < rounds
        means.append(regrets.mean())
    # Logarithms, on a body, make the slope a little more than a half.
    assert 0.4 < np.log(means[1] / means[0]) / np.log(16) < 0.7


@pytest.mark.parametrize("horizon", [None, 1000])
def test_a_falling_rate_keeps_the_bound_when_the_losses_reverse(pairing, horizon):
    learner, problem = pairing
    rows = problem.reversing(np.random.default_rng(0), 4000)
    regrets, bound = regrets_and_bound(learner, problem, horizon, rows, 6)
    assert regrets.mean() < bound < 4000


@pytest.mark.parametrize("name", ["finite", "ball", "cube"])
def test_the_bound_holds_against_an_adversary_who_watches_the_weights(name):
    problem, rounds = PROBLEMS[name], 3000
    bandit, rows, suffered = ew.LinearBandit(problem.actions, rounds, seed=0), [], 0.0
    for _ in range(rounds):
        rows.append(problem.fit(bandit.posterior_mean[None] + 1e-3)[0])
        loss = bandit.predict() @ rows[-1]
        bandit.update(loss)
        suffered += loss
    best = problem.best(np.array(rows))
    assert suffered - best @ np.sum(rows, axis=0) < bandit.bound(best) < rounds


def test_bounds_are_no_worse_than_the_published_ones():
    t, zeros = 100_000, np.zeros((100_000, 3))
    actions, log = PROBLEMS["finite"].actions, np.log(t)
    for bandit, published in [
        (ew.LinearBandit(actions, t), 1.01 * 2 * np.sqrt(np.e * 3 * t * np.log(11))),
        (ew.LinearBandit(ew.Ball(3), t), 2 * 3 * np.sqrt(np.e * t * log) + 2),
        (ew.Scrible(ew.Ball(3), t), 3 * np.sqrt(8 * t * log) + 2),
        (ew.Scrible(ew.Box([-1] * 3, 1), t), 3 * np.sqrt(8 * 3 * t * log) + 2),
    ]:
        assert 0.4 * published < ew.play(bandit, zeros).bound(np.zeros(3)) <= published


def test_tuning_that_breaks_the_theorem_leaves_only_the_trivial_bound():
    rows = np.zeros((5000, 3))
    for options, is_trivial in [
        ({"rate": 0.01, "exploration": 0.03}, False),
        ({"rate": 0.01, "exploration": 0.029}, True),
        ({"rate": 0.2}, True),
        ({"exploration": 0.01}, False),
        ({"rate": ew.falling(0.2)}, False),
    ]:
        run = ew.play(ew.LinearBandit(ew.Simplex(3), **options), rows)
        assert (run.bound([1, 0, 0]) == 10_000) == is_trivial


def test_regret_in_play_is_exact(pairing):
    learner, problem = pairing
    rows = problem.switching(np.random.default_rng(0), 500)
    run, best = ew.play(learner(problem.actions, seed=0), rows), problem.best(rows)
    assert run.regret(best) == pytest.approx(((run.actions - best) * rows).sum())
    assert run.regret(run.best_point()) == pytest.approx(run.regret(best))


@pytest.mark.parametrize("is_bold", [False, True])
def test_every_action_lies_in_the_set(pairing, is_bold):
    learner, problem = pairing
    bold = {"rate": 1e6, "exploration": 1e-9} if learner is ew.LinearBandit else {"rate": 0.16}
    rows = problem.reversing(np.random.default_rng(0), 10_000)
    run = ew.play(learner(problem.actions, seed=0, **(bold if is_bold else {})), rows)
    assert_inside(problem, run.actions)


@pytest.mark.parametrize(
    ("learner", "name", "options"),
    [(ew.LinearBandit, name, {}) for name in ["finite", "arms", "ball", "cube"]]
    + [(ew.LinearBandit, "polytope", {"samples": 8})]
    + [(ew.Scrible, name, {}) for name in ["ball", "cube", "polytope"]],
)
def test_a_million_rounds(learner, name, options):
    problem = PROBLEMS[name]
    rows = np.tile(problem.stochastic(np.random.default_rng(0), 1), (1_000_000, 1))
    run = ew.play(learner(problem.actions, seed=0, **options), rows)
    assert_inside(problem, run.actions[::7])
    assert 0 < run.regret(problem.best(rows)) < run.bound(problem.best(rows)) < 100_000


@pytest.mark.parametrize(
    ("learner", "problem", "rounds"),
    [
        (ew.LinearBandit, finite(np.random.default_rng(0).normal(size=(520, 500))), 5),
        (ew.LinearBandit, finite(np.eye(500)), 500),
        (ew.LinearBandit, Problem(ew.Ball(500)), 2000),
        (ew.LinearBandit, Problem(ew.Box(-np.ones(500), 1), np.ones((1, 500))), 2000),
        (ew.Scrible, Problem(ew.Ball(500)), 2000),
        (ew.Scrible, Problem(ew.Box(-np.ones(500), 1), np.ones((1, 500))), 2000),
    ],
)
def test_five_hundred_dimensions(learner, problem, rounds):
    rows = problem.fit(np.random.default_rng(0).random((rounds, 500)))
    run = ew.play(learner(problem.actions, seed=0), rows)
    assert_inside(problem, run.actions)
    assert np.isfinite(run.learner.estimate).all()
    assert np.isfinite(run.bound(problem.best(rows)))
