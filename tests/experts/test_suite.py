import numpy as np
import pytest

import expweights as ew
from tests.suite import Case, LearnerSuite

K = 11
PRIOR = np.arange(K) / np.arange(K).sum()  # The first expert is ruled out.


def one_over(t):
    return 1 / t


class OwnHedge:
    def __init__(self, k):
        self.totals = np.zeros(k)

    def predict(self):
        weights = np.exp(self.totals.min() - self.totals)
        return weights / weights.sum()

    def update(self, losses):
        assert 0 <= losses.min() <= losses.max() <= 1
        self.totals += losses


UNIT_LOSSES = {
    "squint": lambda: ew.Squint(K),
    "squint-prior": lambda: ew.Squint(K, prior=PRIOR),
    "squint-uniform": lambda: ew.Squint(K, rate_prior="uniform"),
    "squint-conjugate": lambda: ew.Squint(K, rate_prior=(3, 20)),
    "squint-cv": lambda: ew.Squint(K, rate_prior="cv"),
    "squint-grid": lambda: ew.Squint(K, rate_prior=ew.RateGrid.for_horizon(100)),
    "iprod": lambda: ew.IProd(K, prior=PRIOR),
    "iprod-exact": lambda: ew.IProd(K, rate_prior="improper"),
    "iprod-uniform": lambda: ew.IProd(K, prior=PRIOR, rate_prior="uniform"),
    "iprod-cv": lambda: ew.IProd(K, rate_prior="cv"),
    "coin-betting": lambda: ew.CoinBetting(K, prior=PRIOR),
    "coin-betting-horizon": lambda: ew.CoinBetting(K, horizon=40),
    "own-rates": lambda: ew.RateMixture(K, "coin", np.linspace(-0.9, 0.9, 19), own_rates=True),
}
ANY_LOSSES = {
    "hedge": lambda: ew.Hedge(K),
    "hedge-fixed": lambda: ew.Hedge(K, rate=0.7, prior=PRIOR),
    "hedge-greedy": lambda: ew.Hedge(K, rate=ew.falling(2.0), lazy=False),
    "hedge-function": lambda: ew.Hedge(K, rate=one_over),
    "adahedge": lambda: ew.AdaHedge(K),
    "fixed-share": lambda: ew.FixedShare(K),
    "fixed-share-tuned": lambda: ew.FixedShare(K, rate=2.0, share=0.05, prior=PRIOR),
    "mlpol": lambda: ew.MLPol(K),
    "boa": lambda: ew.BOA(K),
    "squint+l": lambda: ew.AnyRange(ew.Squint(K, prior=PRIOR)),
    "any-range-cv": lambda: ew.AnyRange(ew.Squint(K, rate_prior="cv")),
    "any-range-iprod": lambda: ew.AnyRange(ew.IProd(K)),
    "any-range-coin": lambda: ew.AnyRange(ew.CoinBetting(K)),
    "any-range-exact": lambda: ew.AnyRange(ew.IProd(K, rate_prior="improper")),
    "any-range-own": lambda: ew.AnyRange(OwnHedge(K)),
}
LEARNERS = UNIT_LOSSES | ANY_LOSSES


def comparators(rng):
    return [*np.eye(K)[[-1, 4, 0]], np.full(K, 1 / K), np.append(0, rng.dirichlet(np.ones(K - 1)))]


class TestExperts(LearnerSuite):
    @pytest.fixture(params=LEARNERS)
    def case(self, request):
        def losses(rng, rounds):
            return rng.random((rounds, K)) * np.linspace(1, 0.3, K)

        return Case(LEARNERS[request.param], losses, comparators, rounds=80)


ADVERSARIES = {
    "hit the leader": lambda w, t, rng: 1.0 * (w >= np.median(w)),
    "spare the least trusted": lambda w, t, rng: 1.0 * (np.arange(K) != 1 + w[1:].argmin()),
    "switch late": lambda w, t, rng: 1.0 * (np.arange(K) != (1 if t < 120 else 2)),
    "one is a little better": lambda w, t, rng: 1.0 * (rng.random(K) < 0.5 - 0.2 * np.eye(K)[3]),
}


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("name", LEARNERS)
def test_certificates_hold_against_adaptive_adversaries(name, adversary):
    learner, rng, scale = LEARNERS[name](), np.random.default_rng(0), 1.0
    for t in range(300):
        if name in ANY_LOSSES and rng.random() < 0.03:
            scale *= rng.choice([0.2, 1.5, 30])
        learner.update(scale * ADVERSARIES[adversary](learner.predict(), t, rng))
        if t in (0, 5, 119, 299):
            for u in [learner.best(0.05), learner.best(0.4), *comparators(rng)]:
                assert learner.regret(u) <= learner.bound(u) * (1 + 1e-9) + 1e-9
    has_certificate = name not in ("boa", "any-range-own")
    assert np.isfinite(learner.bound(learner.best(0.05))) == has_certificate


@pytest.mark.parametrize("name", UNIT_LOSSES)
def test_losses_out_of_range_are_refused(name):
    learner = LEARNERS[name]()
    with pytest.raises(ew.InputError, match=r"losses\[0\] is 1.5, outside \[0, 1\].*AnyRange"):
        learner.update(np.full(K, 1.5))
    with pytest.raises(ew.InputError, match=r"losses\[2, 0\] is -1,"):
        ew.play(learner, np.outer([0, 1, -1], np.ones(K)))
    assert learner.rounds == 0
