import numpy as np
import pandas as pd
import pytest

import expweights as ew
from expweights.experts.restarts import birth_mass, lives, slot_of
from tests.suite import Case, LearnerSuite, climb, interpreted

BALL = ew.Ball(2)


class InPython(ew.Squint):
    """Squint, which `Adaptive` must run by its methods."""

    def update(self, feedback):
        super().update(feedback)


class Leader:
    def __init__(self):
        self.totals = np.zeros(3)

    def predict(self):
        return np.eye(3)[self.totals.argmin()]

    def update(self, losses):
        self.totals += losses


def around_squint(k=3, **options):
    return ew.Adaptive(lambda: ew.Squint(k), **options)


def around_descent():
    return ew.Adaptive(lambda: ew.GradientDescent(BALL))


class TestAdaptive(LearnerSuite):
    @pytest.fixture(params=["squint", "descent"])
    def case(self, request):
        if request.param == "squint":
            make, comparators, low = around_squint, list(np.eye(3)), 0
        else:
            make, comparators, low = around_descent, [np.array([0.6, -0.8])], -1
        d = len(comparators[0])
        return Case(
            make,
            lambda rng, rounds: rng.uniform(low, 1, (rounds, d)),
            lambda rng: comparators,
            slow_from=250,
        )


def test_it_follows_a_best_expert_who_changes():
    rng = np.random.default_rng(0)
    best = np.eye(20)[np.repeat(rng.permutation(20)[:8], 1000)]
    losses = 0.7 * rng.random(best.shape) + 0.3 * (1 - best)
    plain, run = ew.play(ew.Squint(20), losses), ew.play(around_squint(20), losses)
    regret = ((run.actions - best) * losses).sum()
    assert ((plain.actions - best) * losses).sum() > 2000
    assert run.regret(best) == pytest.approx(regret)
    assert regret < 150
    assert regret < run.bound(best) < 1500


def ader(targets, longest_gradient):
    """Return the actions of improved Ader on the unit ball, under the loss ½‖w - target‖².

    Zhang, Lu and Zhou, "Adaptive online learning in dynamic environments".
    """
    rounds, diameter = len(targets), 2.0
    count = int(np.ceil(np.log2(1 + 4 * rounds / 7) / 2)) + 1
    i = np.arange(1, count + 1)
    steps = 2.0 ** (i - 1) * diameter / longest_gradient * np.sqrt(7 / (2 * rounds))
    rate = np.sqrt(2 / rounds) / (longest_gradient * diameter)
    weights, points, actions = (1 + 1 / count) / (i * (i + 1)), np.zeros((count, 2)), []
    for target in targets:
        actions.append(weights @ points)
        gradient = actions[-1] - target
        weights = weights * np.exp(-rate * points @ gradient)
        weights /= weights.sum()
        points = points - np.outer(steps, gradient)
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)
    return np.array(actions)


@pytest.mark.parametrize(("turns", "noise"), [(1, 0.0), (5, 0.3), (20, 0.1)])
def test_it_matches_ader_on_a_drifting_target(turns, noise):
    angles = np.linspace(0, 2 * np.pi * turns, 2000)
    path = 0.8 * np.column_stack([np.cos(angles), np.sin(angles)])
    targets = path + noise * np.random.default_rng(0).normal(size=path.shape)

    def regret(actions):
        return 0.5 * (((actions - targets) ** 2).sum() - ((path - targets) ** 2).sum())

    learner, actions = around_descent(), []
    for target in targets:
        actions.append(learner.predict())
        learner.update(actions[-1] - target)
    longest = 1 + np.linalg.norm(targets, axis=1).max()
    assert regret(np.array(actions)) <= regret(ader(targets, longest))
    if turns == 5:
        assert regret(np.array(actions)) <= learner.regret(path) <= learner.bound(path) < 1000


def test_a_run_on_a_loss_has_its_dynamic_regret_in_that_loss():
    rng = np.random.default_rng(0)
    path, X = np.repeat([[0.5, 0], [0, -0.5]], 20, axis=0), rng.normal(size=(40, 2))
    y = (X * path).sum(axis=1)
    run = ew.play(around_descent(), X, y)
    expected = np.cumsum((run.predictions - y) ** 2)
    np.testing.assert_allclose(run.regret_curve(path), expected)
    assert expected[-1] <= run.learner.regret(path) <= run.bound(path) * (1 + 1e-9) < np.inf


def test_every_interval_is_a_short_chain_of_copies_that_are_alive():
    for start in range(70):
        for stop in range(start + 1, 140):
            chain = lives(start, stop)
            assert [birth for birth, _ in chain] + [stop] == [start] + [end for _, end in chain]
            assert len(chain) <= np.log2(stop - start) + 1
            for birth, end in chain:
                assert slot_of(birth) not in map(slot_of, range(birth + 1, end))
    assert sum(map(birth_mass, range(10_000))) < 0.1


def test_the_certificate_holds_on_intervals_under_search():
    def share_of_bound(losses):
        learner = around_squint()
        regrets = (learner.advance(losses, True) * losses).sum(axis=1, keepdims=True) - losses
        totals = np.vstack([np.zeros(3), regrets.cumsum(axis=0)])
        gained = (totals[None] - totals[:, None]) * np.tri(len(totals)).T[..., None]
        start, stop, expert = map(int, np.unravel_index(gained.argmax(), gained.shape))
        assert learner.regret(np.eye(3)[expert], start, stop) == pytest.approx(gained.max())
        return gained.max() / learner.bound(np.eye(3)[expert], start, stop)

    def mutate(losses, rng):
        start = rng.integers(len(losses))
        losses[start : start + rng.integers(1, 60)] = rng.integers(0, 2, 3) * rng.choice([1, 1e-3])
        return losses

    start = np.random.default_rng(0).random((150, 3))
    assert share_of_bound(climb(start, mutate, share_of_bound, steps=25)) <= 1


def test_a_short_interval_after_a_long_run_has_a_small_certificate():
    rng = np.random.default_rng(0)
    losses = np.vstack([rng.integers(0, 2, (2**16, 3)), np.tile([1, 1, 0], (2000, 1))])
    learner = around_squint()
    learner.advance(losses, False)
    assert learner.regret([0, 0, 1], 2**16) <= learner.bound([0, 0, 1], 2**16) < 100


def test_copies_in_python_play_as_compiled_ones_do():
    losses = np.random.default_rng(0).random((40, 3))
    compiled, plain = (
        ew.play(around_squint(), losses),
        ew.play(ew.Adaptive(lambda: InPython(3)), losses),
    )
    np.testing.assert_allclose(plain.actions, compiled.actions, rtol=1e-12)
    for interval in [(), (5, 31)]:
        expected = compiled.learner.bound([1, 0, 0], *interval)
        assert plain.learner.bound([1, 0, 0], *interval) == pytest.approx(expected)


def test_a_plain_object_adapts_without_a_certificate():
    best = np.eye(3)[np.repeat([1, 2], 100)]
    run = ew.play(ew.Adaptive(Leader), 1 - best)
    assert run.regret(best) < 15
    assert run.bound(best) == np.inf


def test_units_do_not_matter_around_a_learner_that_is_free_of_them():
    gradients = np.random.default_rng(0).normal(size=(100, 2))
    small, large = (ew.play(around_descent(), unit * gradients) for unit in (1e-9, 1e9))
    np.testing.assert_allclose(small.actions, large.actions, atol=1e-7)


def test_the_posterior_is_over_the_copies_and_has_the_action_as_its_mean():
    learner = ew.play(around_squint(), np.random.default_rng(0).random((20, 3))).learner
    assert len(learner.posterior.masses) == 7
    np.testing.assert_allclose(learner.posterior.mean, learner.predict())


def test_without_history_only_the_whole_run_has_a_certificate():
    losses = np.random.default_rng(0).random((20, 3))
    kept, dropped = (ew.play(around_squint(history=h), losses).learner for h in (True, False))
    assert dropped.bound([1, 0, 0]) == kept.bound([1, 0, 0])
    with pytest.raises(ew.InputError, match="needs the history"):
        dropped.bound([1, 0, 0], 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ew.Adaptive(ew.Squint(3)), "takes a function"),
        (lambda: ew.Adaptive(ew.Squint), "no arguments"),
        (lambda: ew.Adaptive(list), "no learner"),
        (lambda: ew.Adaptive(lambda: ew.Scrible(BALL)), "losses or gradients"),
        (lambda: ew.Adaptive(lambda: ew.play(ew.Squint(3), np.eye(3)).learner), "new learner"),
        (lambda: around_squint().update([2, 0, 0]), "AnyRange"),
        (lambda: around_squint().bound([1, 0, 0], 0, 5), "stop is 5"),
        (lambda: ew.play(around_squint(), np.eye(3)).bound(np.eye(3)[:2]), "for each round"),
        (lambda: ew.play(around_squint(), np.eye(3)).bound(2 * np.eye(3)), "distribution"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ew.InputError, match=message):
        call()


def test_a_combinatorial_learner_still_reads_losses_by_name():
    concepts, losses = ew.Subsets(["a", "b", "c"], 1), np.random.default_rng(0).random((6, 3))
    frame = pd.DataFrame(losses, columns=["a", "b", "c"])[["c", "a", "b"]]
    with interpreted():
        plain, named, streamed = (
            ew.Adaptive(lambda: ew.ComponentHedge(concepts)) for _ in range(3)
        )
        expected, run = ew.play(plain, losses), ew.play(named, frame)
        for _, row in frame.iterrows():
            streamed.update(row)
        np.testing.assert_array_equal(run.actions, expected.actions)
        np.testing.assert_array_equal(streamed.predict(), plain.predict())
        by_name = pd.Series({"c": 1, "a": 0, "b": 0})
        assert run.regret(by_name) == expected.regret([0, 0, 1])
        assert run.bound(by_name) == expected.bound([0, 0, 1])
        with pytest.raises(ew.InputError, match="comparator"):
            run.regret(pd.DataFrame([by_name] * 6))
