import numpy as np
import pytest
from scipy.special import expit, logit, rel_entr, softmax

import expweights as ew
from tests.suite import Case, LearnerSuite

from .instances import instance, is_listed, solver_projection


def any_range_squint(concepts):
    return ew.AnyRange(ew.ComponentSquint(concepts))


def any_range_hedge(concepts):
    return ew.AnyRange(ew.ComponentHedge(concepts, rate=ew.falling(1.0)))


# Each pair of a learner and a kind of hull compiles anew, so iProd meets only two kinds.
PAIRS = [
    *(
        (make, name)
        for make in (ew.ComponentHedge, ew.ComponentSquint)
        for name in ("subsets", "paths", "trees", "orders", "list")
    ),
    (ew.ComponentIProd, "subsets"),
    (ew.ComponentIProd, "trees"),
    (any_range_squint, "subsets"),
    (any_range_hedge, "subsets"),
]
# On these subsets, Component Squint takes some hundred rounds to leave its highest rate. A list's
# projection is too slow for long runs.
SLOW_FROM = {"subsets": 400, "list": None}
every_pair = pytest.mark.parametrize(("make", "name"), PAIRS)


class TestComponentLearners(LearnerSuite):
    @pytest.fixture(params=PAIRS, ids=lambda pair: f"{pair[0].__name__}-{pair[1]}")
    def case(self, request):
        make, name = request.param
        concepts, every = instance(name)
        return Case(
            lambda: make(concepts),
            lambda rng, rounds: rng.random((rounds, concepts.dimension)),
            lambda rng: [*every[:3], rng.dirichlet(np.ones(len(every))) @ every],
            rounds=20,
            slow_from=SLOW_FROM.get(name, 100),
        )


@pytest.mark.parametrize("name", ["subsets", "paths", "trees"])
@pytest.mark.parametrize("rate", [0.8, ew.falling(1.5)])
def test_component_hedge_follows_its_definition(name, rate):
    concepts, every = instance(name)
    free, v = concepts.free, every[1]
    learner, bound, earlier = ew.ComponentHedge(concepts, rate=rate), 0.0, np.inf
    usage = solver_projection(every, np.zeros(concepts.dimension), binary=False)
    for t, losses in enumerate(np.random.default_rng(0).random((4, concepts.dimension)), start=1):
        np.testing.assert_allclose(learner.predict(), usage, 0, 1e-6)
        learner.update(losses)
        eta = rate if rate == 0.8 else 1.5 / np.sqrt(t + 1)
        bound += (1 / eta - 1 / earlier) * (rel_entr(v, usage) - v + usage)[free].sum()
        bound += (usage * (np.expm1(-eta * losses) / eta + losses))[free].sum()
        assert learner.bound(v) == pytest.approx(bound, abs=1e-5)
        logs, earlier = np.log(np.maximum(usage, 1e-300)) - eta * losses, eta
        usage = solver_projection(every, logs, binary=False)


@pytest.mark.parametrize("name", ["subsets", "trees"])
@pytest.mark.parametrize(
    ("make", "h"), [(ew.ComponentSquint, lambda x: x - x * x), (ew.ComponentIProd, np.log1p)]
)
def test_second_order_learners_follow_their_definition(name, make, h):
    concepts, every = instance(name)
    rng, free, i = np.random.default_rng(0), concepts.free, np.arange(1, 31)
    rates, masses = 0.5**i, 1 / (i * (i + 1)) * 31 / 30
    prior = rng.uniform(0.1, 0.9, concepts.dimension)
    learner = make(concepts, prior=prior, rate_prior=ew.RateGrid.halving())
    v = rng.dirichlet(np.ones(3)) @ every[:3]
    first = concepts.project(logit(prior))
    logits, gains, variance, regret = np.tile(first.logits, (30, 1)), np.zeros(30), 0.0, 0.0
    for losses in rng.uniform(-1, 1, (12, concepts.dimension)):
        own = expit(logits)
        usage = softmax(np.log(masses * rates) + gains) @ own
        np.testing.assert_allclose(learner.predict(), usage, 0, 1e-10)
        learner.update(losses)
        using, without = (usage - 1) * losses, usage * losses
        h1, h0 = h(np.outer(rates, using)), h(np.outer(rates, without))
        gains += np.log(own * np.exp(h1) + (1 - own) * np.exp(h0))[:, free].mean(axis=1)
        logits = np.array([concepts.project(row).logits for row in logits + h1 - h0])
        variance += (v * using**2 + (1 - v) * without**2)[free].sum()
        regret += (usage - v) @ losses
        assert masses @ np.exp(gains) <= 1 + 1e-12
    divergence = (rel_entr(v, first.usage) + rel_entr(1 - v, 1 - first.usage))[free].sum()
    bound = (rates * variance + (divergence - len(free) * np.log(masses)) / rates).min()
    assert (learner.regret(v), learner.bound(v)) == pytest.approx((regret, bound))


def test_a_sleeping_rate_wakes_with_a_certificate_of_its_own():
    concepts, every = instance("subsets")
    i, size, h = np.arange(1, 31), 7, lambda x: x - x * x
    rates, masses = 0.5**i, 1 / (i * (i + 1)) * 31 / 30
    learner, first = ew.ComponentSquint(concepts), concepts.project(np.zeros(size))
    logits, gains, slacks = first.logits[None], np.zeros(1), np.zeros(1)
    squares, regrets = np.zeros((2, size)), np.zeros(len(every))

    def chances(logits):
        return expit([-logits, logits])

    def divergences(logits):
        return every @ np.logaddexp(0, -logits).T + (1 - every) @ np.logaddexp(0, logits).T

    for losses in np.random.default_rng(0).choice([-1.0, 1.0], (170, size)):
        awake, own = rates[: len(gains)], expit(logits)
        usage = softmax(np.log(masses[: len(gains)] * awake) + gains) @ own
        np.testing.assert_allclose(learner.predict(), usage, 0, 1e-10)
        learner.update(losses)
        regrets += (usage - every) @ losses
        squares += np.square([usage * losses, (usage - 1) * losses])
        h1, h0 = h(np.outer(awake, (usage - 1) * losses)), h(np.outer(awake, usage * losses))
        gains += np.log(own * np.exp(h1) + (1 - own) * np.exp(h0)).mean(axis=1)
        moved, rate = logits + h1 - h0, awake[-1]
        logits = np.array([concepts.project(row).logits for row in moved])
        carried = size * gains[-1] + slacks[-1]
        excess = carried + np.log((chances(logits[-1]) * np.exp(rate**2 * squares)).sum(0)).sum()
        if excess > size / 4 and rate**2 * squares.max(axis=0).sum() > size:
            odds = np.sqrt(chances(moved[-1]) * chances(first.logits))
            odds *= np.exp((rate / 2) ** 2 * squares)
            slacks = np.append(slacks, carried / 2 + np.log(odds.sum(axis=0)).sum())
            woken = concepts.project(np.log(odds[1] / odds[0])).logits
            logits, gains = np.vstack([logits, woken]), np.append(gains, 0.0)
        awake, variances = rates[: len(gains)], (1 - every) @ squares[0] + every @ squares[1]
        progress = divergences(first.logits[None]) - divergences(logits)
        gained = np.outer(regrets, awake) - np.outer(variances, awake**2)
        assert (gained <= progress + size * gains + slacks + 1e-9).all()
        assert masses[: len(gains)] @ np.expm1(gains) <= 1e-12
    prices = divergences(first.logits)[0] + slacks - size * np.log(masses[: len(gains)])
    assert len(gains) >= 3
    second_order = min(awake * variances[0] + prices / awake)
    first_order = (divergences(first.logits)[0] + max(excess, size / 4)) / awake[-1]
    assert learner.bound(every[0]) == pytest.approx(min(second_order, first_order))


@pytest.mark.parametrize("make", [ew.ComponentSquint, ew.ComponentIProd])
@pytest.mark.parametrize("name", ["subsets", "trees"])
def test_sleeping_rates_keep_the_guarantee_of_every_rate(make, name):
    concepts, every = instance(name)
    free, i = concepts.free, np.arange(1, 31)
    rates, log_masses = 0.5**i, np.log(1 / (i * (i + 1)) * 31 / 30)
    prior = np.random.default_rng(0).uniform(0.01, 0.99, concepts.dimension)
    first, v = concepts.project(logit(prior)).usage[free], every[:, free]
    divergences = (rel_entr(v, first) + rel_entr(1 - v, 1 - first)).sum(axis=1)
    prices = divergences[:, None] + len(free) * (1 - 2 * log_masses)
    for adversary in adversaries(concepts, -1, 600):
        learner, variances = make(concepts, prior), np.zeros(len(every))
        for t in range(600):
            usage = learner.predict()
            learner.update(losses := adversary(t, usage))
            variances += np.square((usage - every) * losses)[:, free].sum(axis=1)
            if t % 40 == 39:
                k = np.argmin(every @ learner.game.summed_feedback) if t % 80 > 40 else t % len(v)
                theorem = (rates * variances[k] + prices[k] / rates).min()
                assert learner.regret(every[k]) <= learner.bound(every[k]) <= theorem
                assert learner._kernel.awake() <= 1 + np.log(t + 2) / np.log(4)


def test_few_rates_wake_on_easy_losses():
    concepts, rng = ew.Subsets(40, 8), np.random.default_rng(0)
    learner = ew.ComponentSquint(concepts)
    ew.play(learner, rng.random((20_000, 40)) < np.repeat([0.05, 0.9], [8, 32]))
    assert learner._kernel.awake() <= 2


def test_a_grid_that_was_built_directly_is_checked():
    unscaled = ew.RateGrid(np.array([0.5, 0.25]), np.ones(2))
    run = ew.play(ew.ComponentSquint(ew.Subsets(3, 1), rate_prior=unscaled), [[0, 1, 1]] * 50)
    assert 0 < run.regret([1, 0, 0]) <= run.bound([1, 0, 0])
    with pytest.raises(ew.InputError, match="rates"):
        ew.ComponentSquint(ew.Subsets(3, 1), rate_prior=ew.RateGrid(np.ones(1), np.zeros(1)))


def adversaries(concepts, low, rounds):
    """Each gives a round's losses, having seen the usage."""
    side = np.random.default_rng(0).random(concepts.dimension) < 0.5
    return [
        lambda t, usage: np.where(usage > np.median(usage[concepts.free]), 1.0, low),
        lambda t, usage: np.where(concepts.best(-usage) > 0, 1.0, low),
        lambda t, usage: np.where(side == (t < rounds // 3), 1.0, low),
        lambda t, usage: np.where(side == t % 2, 1.0, low),
    ]


@every_pair
def test_certificates_hold_against_adversaries(make, name):
    concepts, every = instance(name)
    rounds = 60 if name == "list" else 900
    for adversary in adversaries(concepts, max(make(concepts).feedback_range[0], -1), rounds):
        learner = make(concepts)
        for t in range(rounds):
            learner.update(adversary(t, learner.predict()))
            if t % (rounds // 6) == 0 or t == rounds - 1:
                for v in (learner.best(), every.mean(axis=0), every[t % len(every)]):
                    assert learner.regret(v) <= learner.bound(v)
        assert is_listed(every, learner.sample(np.random.default_rng(t)))


@pytest.mark.parametrize("name", ["subsets", "grid", "trees", "orders", "list"])
@pytest.mark.parametrize("rate", [0.01, 1.0, 50.0, 1e6])
def test_the_certificate_holds_at_any_rate_even_where_it_is_tight(name, rate):
    concepts, every = instance(name)
    learner = ew.ComponentHedge(concepts, rate=rate)
    for v in (every[0], every[-1]):
        ew.play(learner, np.tile(1 - v, (150, 1)))
        assert learner.regret(v) <= learner.bound(v) + 1e-9
        assert learner.predict() in concepts


def test_the_default_rate_recovers_when_the_leader_changes():
    rounds, concepts = 30_000, ew.Subsets(2, 1)
    losses = np.where(np.arange(rounds)[:, None] < rounds // 3, [0.0, 1.0], [1.0, 0.0])
    run = ew.play(ew.ComponentHedge(concepts), losses)
    radius, loss = np.log(2), np.vdot(run.actions, losses)
    assert run.regret([0, 1]) <= run.bound([0, 1]) <= radius + 2 * np.sqrt(radius * loss) + 1


@pytest.mark.parametrize("make", [ew.ComponentHedge, any_range_squint, any_range_hedge])
def test_the_unit_of_loss_changes_nothing(make):
    concepts, every = instance("subsets")
    rng = np.random.default_rng(0)
    losses = rng.normal(size=(60, 7)) * np.repeat([0, 1e-6, 1, 30], 15)[:, None]
    plain = ew.play(make(concepts), losses)
    assert all(plain.regret(v) <= plain.bound(v) for v in every)
    assert np.ptp(plain.actions[-1]) > 0.05
    for unit in (1e-9, 1e9):
        scaled = ew.play(make(concepts), unit * losses)
        np.testing.assert_allclose(scaled.actions, plain.actions, atol=1e-8)
        assert scaled.bound(every[0]) == pytest.approx(unit * plain.bound(every[0]))


def test_small_easy_losses_cost_little():
    rng, concepts = np.random.default_rng(0), ew.Subsets(40, 8)
    losses = 0.1 * rng.random((3000, 40)) * rng.random(40)
    hedge, squint = (
        ew.play(make(concepts), losses) for make in (ew.ComponentHedge, any_range_squint)
    )
    assert hedge.regret(hedge.best_point()) <= hedge.bound(hedge.best_point()) < 2
    assert squint.regret(squint.best_point()) < 6


def test_the_default_rate_follows_the_regularised_leader():
    concepts, every = instance("subsets")
    learner, summed, rate = ew.ComponentHedge(concepts), np.zeros(7), np.inf
    first = usage = np.full(7, 3 / 7)
    gaps, v = 0.0, every[3]

    def divergence(u):
        return (rel_entr(u, first) - u + first).sum()

    for losses in np.random.default_rng(0).normal(size=(12, 7)):
        before, rate = rate, min(rate, 8 / abs(losses).max(), divergence(v) / max(gaps, 1e-99))
        before = min(before, rate if before == np.inf else np.inf)
        moved = concepts.project(np.log(first) - rate * (summed + losses), binary=False).usage
        rise = (moved - usage) @ summed + (divergence(moved) - divergence(usage)) / before
        gaps += max((usage - moved) @ losses - rise, 0)
        usage, summed = moved, summed + losses
        learner.update(losses)
        np.testing.assert_allclose(learner.predict(), usage, atol=1e-10)
    assert learner.bound(v) == pytest.approx(divergence(v) / rate + gaps)


def test_any_range_leaves_its_learner_alone_and_keeps_its_methods():
    inner = ew.ComponentSquint(ew.Subsets(["ash", "elm"], 1))
    learner = ew.AnyRange(inner)
    ew.play(learner, [{"ash": 900, "elm": -400}] * 100)
    assert (learner.choose(0), inner.rounds, inner.feedback_range) == ({"elm"}, 0, (-1, 1))
    with pytest.raises(ew.InputError, match="already"):
        ew.AnyRange(learner)


def test_the_rate_for_a_horizon_keeps_its_promise():
    concepts, rounds = ew.Subsets(10, 3), 400
    learner, radius = ew.ComponentHedge.for_horizon(concepts, rounds), 3 * np.log(10 / 3)
    twin = ew.ComponentHedge(concepts, rate=np.log1p(np.sqrt(2 * radius / (3 * rounds))))
    for _ in range(rounds):
        losses = concepts.best(-learner.predict())
        learner.update(losses)
        twin.update(losses)
    np.testing.assert_allclose(learner.predict(), twin.predict())
    assert learner.regret(learner.best()) <= np.sqrt(2 * 3 * rounds * radius) + radius


@pytest.mark.parametrize("make", [ew.ComponentSquint, ew.ComponentIProd])
def test_regret_stops_growing_on_easy_losses(make):
    concepts, rounds = ew.Subsets(10, 3), 10_000
    losses = np.random.default_rng(0).random((rounds, 10)) < np.repeat([0.3, 0.6], [3, 7])
    learner, best = make(concepts), concepts.encode({0, 1, 2})
    early, late = (ew.play(learner, part) for part in np.split(losses, [1000]))
    assert late.bound(best) < early.bound(best) + 1
    tuned = ew.play(ew.ComponentHedge.for_horizon(concepts, rounds), losses)
    assert late.regret(best) < 0.5 * tuned.regret(best)


def test_a_shorter_grid_of_rates():
    learner = ew.ComponentSquint(ew.Subsets(2, 1), rate_prior=ew.RateGrid.of([0.5]))
    learner.update([0.0, 1.0])  # The second logit moves by h(-¼) - h(¼) = -½; each takes half.
    np.testing.assert_allclose(learner.predict(), expit([0.25, -0.25]))


PICKS = ew.Subsets(3, 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: ew.ComponentHedge(PICKS, 1.0).update([0, -0.5, 0]),
            r"losses\[1\] is -0.5, outside",
        ),
        (
            lambda: ew.ComponentSquint(PICKS).update([0, 0, 2]),
            r"losses\[2\] is 2, outside.*AnyRange",
        ),
        (lambda: ew.ComponentSquint(PICKS).bound([1, 1, 0]), "neither a concept nor a mixture"),
        (lambda: ew.ComponentSquint([[0, 1], [1, 0]]), "ConceptList"),
        (lambda: ew.ComponentSquint(PICKS, prior=[0.5, 0, 0.5]), r"prior\[1\] is 0"),
        (lambda: ew.ComponentSquint(PICKS, rate_prior="improper"), "RateGrid"),
        (lambda: ew.ComponentHedge(PICKS, rate=-1), "positive"),
        (lambda: ew.ComponentHedge(PICKS, rate=1e30), "limit"),
    ],
)
def test_refusals_name_the_cause(attempt, message):
    with pytest.raises(ew.InputError, match=message):
        attempt()


def test_a_run_knows_its_best_concept():
    learner = ew.ComponentHedge.for_horizon(ew.Subsets(3, 2), 1e3)
    assert ew.play(learner, [[0.2, 0.9, 0.1]]).best_point().tolist() == [1, 0, 1]
