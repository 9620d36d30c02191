"""Gaussians with any covariance and curvature, users' own priors, and the Beta's theorem."""

import numpy as np
import pytest
from scipy import integrate

import expweights as ew
from tests.suite import interpreted

BALL = ew.Ball(3)
COVARIANCE = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, -0.3], [0.0, -0.3, 0.4]])
GRADIENTS = np.random.default_rng(0).normal(size=(30, 3)) + 0.7
U = np.array([0.6, 0.0, -0.8])


def as_matrix(given):
    return np.asarray(given) if np.ndim(given) == 2 else np.asarray(given) * np.eye(3)


@pytest.mark.parametrize("lazy", [True, False])
@pytest.mark.parametrize(
    ("variance", "alpha", "beta"),
    [
        (1.5, 0.2, 0.3),
        ([1, 2, 0.5], 0.2, 0.0),
        (1.5, [0.1, 0, 2], 0.0),
        (COVARIANCE, np.outer([1, 2, 0], [1, 2, 0]), 0.1),
    ],
)
def test_any_curvature_follows_the_formula(variance, alpha, beta, lazy):
    prior, surrogate = ew.Gaussian(variance=variance), ew.Quadratic(alpha, beta)
    learner = ew.ExponentialWeights(prior, BALL, surrogate, 0.7, lazy)
    A = first = np.linalg.inv(0.7 * as_matrix(variance))
    free, w, prices, curvature = np.zeros(3), np.zeros(3), 0.0, 0.0
    for g in GRADIENTS:
        np.testing.assert_allclose(learner.predict(), w, atol=1e-9)
        learner.update(g)
        M = as_matrix(alpha) + beta * np.outer(g, g)
        A, free = A + M, free if lazy else w
        free = free - np.linalg.solve(A, g + M @ (free - w))
        prices += g @ np.linalg.solve(A, g) / 2
        curvature += (U - w) @ M @ (U - w) / 2
        w = BALL.project(free, metric=A)
    assert learner.curvature(U) == pytest.approx(curvature)
    assert learner.regret(U) <= learner.bound(U)
    assert learner.bound(U) == pytest.approx(U @ first @ U / 2 + prices + curvature)
    np.testing.assert_allclose(learner.posterior.covariance, np.linalg.inv(0.7 * A), atol=1e-12)
    growth = np.log(np.linalg.det(A) / np.linalg.det(first))
    assert learner.total_gap == pytest.approx(prices - growth / 1.4)


@pytest.mark.parametrize("lazy", [True, False])
@interpreted()
def test_a_covariance_at_a_falling_rate_is_preconditioned_descent(lazy):
    prior = ew.Gaussian([0.1, 0, 0], COVARIANCE)
    run = ew.play(ew.ExponentialWeights(prior, BALL, None, ew.falling(0.5), lazy), GRADIENTS)
    w, summed = prior.mean, np.zeros(3)
    for t, g in enumerate(GRADIENTS, start=1):
        np.testing.assert_allclose(run.actions[t - 1], w, atol=1e-9)
        summed, step = summed + g, 0.5 / np.sqrt(t + 1) * COVARIANCE
        free = prior.mean - step @ summed if lazy else w - step @ g
        w = BALL.project(free, metric=np.linalg.inv(COVARIANCE))
    assert run.regret(run.best_point()) <= run.bound(run.best_point())


@pytest.mark.parametrize("variance", [[1, 1, 1], 4 * np.eye(3)])
def test_equal_variances_give_the_default_gradient_descent(variance):
    ours = ew.play(ew.ExponentialWeights(ew.Gaussian(variance=variance), BALL), GRADIENTS)
    plain = ew.play(ew.GradientDescent(BALL), GRADIENTS)
    np.testing.assert_allclose(ours.actions, plain.actions, atol=1e-9)
    assert ours.bound(U) == pytest.approx(plain.bound(U))


@interpreted()
def test_variances_that_match_a_box_make_it_a_cube():
    widths = np.array([100, 1, 0.01])
    prior = ew.Gaussian(variance=widths**2)
    ours = ew.play(ew.ExponentialWeights(prior, ew.Box(-widths, widths)), GRADIENTS / widths)
    plain = ew.play(ew.GradientDescent(ew.Box(-1, np.ones(3))), GRADIENTS)
    np.testing.assert_allclose(ours.actions / widths, plain.actions, atol=1e-8)


def coins(theta):
    return np.logaddexp(0, theta).sum(), np.exp(-np.logaddexp(0, -theta))


UNIT = ew.Box(0, [1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: ew.MirrorDescent(UNIT, coins),
        lambda: ew.MirrorDescent(UNIT, coins, ew.falling(1.0)),
        lambda: ew.ExponentialWeights(ew.Cumulant(coins), UNIT),
        lambda: ew.MirrorDescent(UNIT, "poisson"),
        lambda: ew.ExponentialWeights(ew.Gaussian(variance=[1]), ew.Ball(1)),
        lambda: ew.OnlineRidge(ew.Ball(1)),
    ],
)
def test_defaults_recover_from_a_lead_and_do_not_chase_noise(make):
    t = np.arange(1600)[:, None]
    for gradients in (np.where(t < 400, 1.0, -1.0), np.where(t % 2, 1.0, -1.0)):
        run = ew.play(make(), gradients)
        assert run.regret([1]) <= min(run.bound([1]), 2 * np.sqrt(1600))


class Uniform(ew.ExponentialFamily):
    """On [0, 1] along each axis."""

    def cumulant(self, theta):
        safe = np.where(theta == 0, 1.0, theta)
        return np.where(theta == 0, 0.0, np.log(np.expm1(safe) / safe)).sum()

    def draw(self, theta, rng, count):
        return np.log1p(rng.random((count, len(theta))) * np.expm1(theta)) / theta


def test_a_users_prior_is_weighted_as_integration_says():
    learner = ew.ExponentialWeights(Uniform(), ew.Box(0, [1, 2]), rate=0.5)
    np.testing.assert_allclose(learner.predict(), 0.5, atol=1e-7)  # Not the domain's centre.
    ew.play(learner, [[1, -2], [3, -1]])
    posterior, kl = learner.posterior, 0.0
    for tilt, mean in zip([-2.0, 1.5], posterior.mean, strict=True):
        mass, moment = (
            integrate.quad(lambda w, n=n, s=tilt: w**n * np.exp(s * w), 0, 1)[0] for n in (0, 1)
        )
        assert mean == pytest.approx(moment / mass, abs=1e-6)
        kl += tilt * moment / mass - np.log(mass)
    assert isinstance(posterior, Uniform)
    assert posterior.kl(learner.prior) == pytest.approx(kl, abs=1e-6)
    draws = posterior.sample(np.random.default_rng(0), 20_000)
    np.testing.assert_allclose(draws.mean(axis=0), posterior.mean, atol=0.01)
    assert learner.regret([0.1, 0.9]) <= learner.bound([0.1, 0.9]) < 10
    resumed = ew.ExponentialWeights(posterior, learner.domain)
    np.testing.assert_allclose(resumed.predict(), posterior.mean)


def test_the_beta_bound_is_a_theorem_that_no_outcomes_change():
    short = np.array(np.unravel_index(range(32), [2] * 5), float).T[..., None]
    for make, p in [
        (ew.KrichevskyTrofimov, 0.0),
        (lambda: ew.ExponentialWeights(ew.Beta(1, 1), ew.Box(0, 1)), 1.0),
        (lambda: ew.ExponentialWeights(ew.Beta(3, 0.2), ew.Box(0, 1)), 0.4),
    ]:
        runs = [ew.play(make(), outcomes) for outcomes in short]
        bounds = [run.bound([p]) for run in runs]
        assert max(run.regret([p]) for run in runs) <= bounds[0] + 1e-12
        np.testing.assert_allclose(bounds, bounds[0])
    assert ew.play(ew.KrichevskyTrofimov(), short[9]).bound([0.3]) == np.log(5) / 2 + np.log(2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ew.ExponentialWeights("gaussian", BALL, ew.Quadratic([1, -1, 1])), "semidefinite"),
        (lambda: ew.ExponentialWeights("gaussian", BALL, ew.Quadratic([1, 1])), "alpha must be"),
        (lambda: ew.ExponentialWeights("poisson", BALL, ew.Quadratic([1, 1, 1])), "ew.Finite"),
        (lambda: ew.ExponentialWeights("multinomial", BALL, ew.Quadratic([1, 1, 1])), "function"),
        (lambda: ew.ExponentialWeights(ew.ExponentialFamily(), BALL), "needs a method cumulant"),
        (lambda: Uniform().sample(np.random.default_rng(0), 1), "learner.prior"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ew.InputError, match=message):
        attempt()


@pytest.mark.parametrize(
    "prior", [ew.Gaussian(), ew.Poisson(), ew.Multinomial(), ew.Cumulant(np.sum)]
)
def test_a_prior_with_no_dimension_says_where_to_get_one(prior):
    for call in (lambda: prior.sample(0, 2), lambda: prior.kl(prior)):
        with pytest.raises(ew.InputError, match=r"learner\.prior"):
            call()


def test_masses_on_other_points_have_no_divergence():
    with pytest.raises(ew.InputError, match="same space"):
        ew.Finite([0.0, 1.0]).kl(ew.Finite([5.0, 6.0]))
