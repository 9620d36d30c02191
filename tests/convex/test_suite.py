import numpy as np
import pytest

import expweights as ew
from tests.suite import Case, LearnerSuite

D = 3
BALL, BOX, SIMPLEX, L1 = ew.Ball(D), ew.Box(0.1, [0.5, 1, 2]), ew.Simplex(D), ew.L1Ball(D)
WEDGE = ew.Polytope(np.vstack([-np.eye(D), [1, 2, 3], [1, -1, 0]]), [0, 0, 0, 2, 0.1])
CORNERS = 3 * np.vstack([np.eye(D), -np.eye(D), np.ones(D)])

LEARNERS = {
    "gd": lambda: ew.GradientDescent(BALL),
    "gd-lazy": lambda: ew.GradientDescent(BALL, lazy=True, start=[0.5, 0, 0]),
    "gd-falling": lambda: ew.GradientDescent(BOX, step=ew.falling(0.5)),
    "eg": lambda: ew.ExponentiatedGradient(SIMPLEX),
    "eg-greedy": lambda: ew.ExponentiatedGradient(SIMPLEX, lazy=False, start=[0.2, 0.3, 0.5]),
    "eg-plus-minus": lambda: ew.ExponentiatedGradient(L1),
    "eg-unnormalised": lambda: ew.ExponentiatedGradient(WEDGE, rate=0.5),
    "strongly-convex": lambda: ew.StronglyConvexGD(BALL, 0.5, lazy=True),
    "ons": lambda: ew.OnlineNewtonStep(BALL),
    "ons-lazy": lambda: ew.OnlineNewtonStep(BALL, beta=0.3, step=1.0, lazy=True),
    "ridge": lambda: ew.OnlineRidge(BALL, forgetting=0.1),
    "metagrad": lambda: ew.MetaGrad(BALL),
    "finite": lambda: ew.ExponentialWeights(ew.Finite(CORNERS), BOX, ew.Quadratic(0.2, 0.1), 0.3),
    "cumulant": lambda: ew.MirrorDescent(BOX, softplus, rate=0.5),
}


def softplus(theta):
    return 3 * np.logaddexp(0, theta).sum(), 3 / (1 + np.exp(-theta))


def small_comparators(domain, rng):
    return [domain.project(0.7 * rng.normal(size=D)) for _ in range(3)]


class TestConvex(LearnerSuite):
    @pytest.fixture(params=LEARNERS)
    def case(self, request):
        make = LEARNERS[request.param]
        domain = make().domain
        return Case(
            make,
            lambda rng, rounds: rng.normal(size=(rounds, D)) + np.array([0.3, -0.2, 0]),
            lambda rng: small_comparators(domain, rng),
            rounds=30,
        )


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("adversary", ["chases", "turns", "leaps"])
def test_certificates_hold_against_adversaries(name, adversary):
    learner, rng = LEARNERS[name](), np.random.default_rng(0)
    domain, summed = learner.domain, np.zeros(D)
    for t in range(120):
        away = learner.predict() - domain.centre + 1e-3 * rng.normal(size=D)
        gradient = {
            "chases": away / np.linalg.norm(away),
            "turns": np.array([1.0, -1, 0.5]) * (1 if t < 30 else -1),
            "leaps": rng.normal(size=D) * (0 if t < 2 else 1e-6 if t < 9 else 3 if t == 50 else 1),
        }[adversary]
        learner.update(gradient)
        summed += gradient
        assert learner.predict() in domain
        if t % 17 == 0:
            u = 0.99 * domain.minimiser(summed) + 0.01 * domain.centre
            assert learner.regret(u) <= learner.bound(u) + 1e-9 < 1e4
