"""A Combiner that is saved and loaded goes on as if nothing had happened."""

import functools
import random
from collections import defaultdict, deque
from datetime import UTC, date, datetime, timedelta, timezone
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import expweights as ew
from tests.forecast.cases import POINT_RULES, class_table, quantile_table, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "live.state"


def stream(live, X, y, between=lambda live: live):
    """Two series, outcomes three rows late, and a forecaster who joins at row 25."""
    said = []
    for t, row in enumerate(X):
        names = range(X.shape[-1] - (t < 25 and live.prior is None))
        said.append(live.predict({f"m{-k}": row[..., k] for k in names}, key=t, series=t % 2))
        if t >= 3:
            live.update(y[t - 3], key=t - 3)
        if t % 13 == 0:
            live = between(live)
    return np.array(said), [live.regret("m0", 0), live.bound("m0", 0), len(live.pending)]


def assert_resumes(path, X, y, again=(), **options):
    def reloaded(live):
        live.save(path)
        return ew.Combiner.load(path, **{name: options[name] for name in again})

    unbroken, resumed = (stream(ew.Combiner(**options), X, y, *how) for how in ((), (reloaded,)))
    np.testing.assert_array_equal(resumed[0], unbroken[0])
    np.testing.assert_array_equal(resumed[1], unbroken[1])


@pytest.mark.parametrize("rule", POINT_RULES)
def test_every_rule_resumes_exactly(path, rule):
    assert_resumes(path, *table(60, gaps=0.1), rule=rule)


def test_quantiles_classes_and_priors_resume(path):
    levels = [0.1, 0.5, 0.9]
    assert_resumes(path, *quantile_table(levels), levels=levels)
    assert_resumes(path, *class_table(60), rule="bayes", loss="log", classes=list("HDA"))
    assert_resumes(path, *table(60, k=2), loss="pinball:0.9", prior={"m0": 7.0, "m-1": 0.3})


def test_blocks_confidence_and_arrays_resume(path):
    X, y = table(12, k=3)
    live = ew.Combiner("squint")
    live.predict([])
    live.save(path)
    live = ew.Combiner.load(path)
    live.update(1.0)
    live.predict(X[:5], confidence=np.full((5, 3), 0.5) * [1, 2, 0.1])
    live.predict(X[5])
    live.predict(X[6])
    live.save(path)
    loaded = ew.Combiner.load(path)
    for each in (live, loaded):
        for outcome in (y[:5], y[5], y[6]):
            each.update(outcome)
    assert loaded.predict(X[7]) == live.predict(X[7]) != X[7].mean()


KEYS = [
    "tuesday",
    "$date",
    2**70,
    np.int32(7),
    date(2024, 2, 29),
    datetime(2024, 2, 29, 12, 0, 0, 5),
    datetime(2024, 2, 29, 1, tzinfo=UTC),
    datetime(2024, 2, 29, 2, tzinfo=timezone(timedelta(hours=5, minutes=30))),
    datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    np.datetime64("2024-03"),
    np.datetime64("2024-03-02T00:00:00.000000001"),
    pd.Timestamp("2024-03-03 04:00"),
    pd.Timestamp("2024-03-03 04:00:00.000001002", tz="Europe/Paris"),
    ("store", 3, (date(2024, 1, 1),)),
]


def test_keys_series_and_names_come_back_equal(path):
    live = ew.Combiner("squint")
    for key in KEYS:
        live.predict({key: 1.0, "other": 2.0}, key=key, series=key)
    live.save(path)
    loaded = ew.Combiner.load(path)
    assert loaded.forecasters == live.forecasters
    assert [(row.key, row.series) for row in loaded.pending] == [(key, key) for key in KEYS]
    for key in KEYS:
        loaded.update(1.0, key=key, series=key)
    assert not loaded.pending


def test_a_key_that_cannot_be_kept_is_refused_and_the_old_file_stays(path):
    live = ew.Combiner("squint")
    live.save(path)
    before = path.read_bytes()
    live.predict({"a": 1.0}, key=frozenset([1]))
    with pytest.raises(ew.InputError, match=r"frozenset.*cannot be saved"):
        live.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


class Schedule:
    __slots__ = ("rounds",)

    def __init__(self):
        self.rounds = 0


class Plain:
    """It keeps a little of everything, and two names for one array."""

    def __init__(self, k):
        self.sums = np.zeros(k)
        self.parts = {"sums": self.sums, 3: (1.5, "text")}
        self.recent, self.schedule = deque(maxlen=3), Schedule()
        self.rate, self.rng = lambda t: 3 / np.sqrt(t + 1), np.random.default_rng(0)
        self.inner = ew.Hedge(k, rate=2.0)

    def predict(self):
        logits = self.parts["sums"] + sum(self.recent) + getattr(self, "noise", 0)
        weights = np.exp(-self.rate(self.schedule.rounds) * logits) * self.inner.predict()
        return weights / weights.sum()

    def update(self, losses):
        self.sums += losses
        self.schedule.rounds += 1
        self.recent.append(losses)
        self.noise = self.rng.random(len(losses))
        self.inner.update(losses)


class Fading(ew.Hedge):
    def __init__(self, k):
        super().__init__(k, rate=2.0)
        self.factor = 1.0

    def update(self, losses):
        self.factor *= 0.9
        super().update(self.factor * losses)


OWN_RULES = {
    "plain": Plain,
    "library": lambda k: ew.Hedge(k, rate=2.0),
    "subclass": Fading,
    "growing": lambda k: ew.IProd(k, rate_prior="improper"),
    "wrapped": lambda k: ew.AnyRange(Plain(k)),
}


@pytest.mark.parametrize("name", OWN_RULES)
def test_your_own_rule_resumes_exactly(path, name):
    assert_resumes(path, *table(160, gaps=0.1), again=["rule"], rule=OWN_RULES[name])


def test_your_own_loss_resumes_exactly(path):
    def cubic(forecast, outcome):
        return abs(forecast - outcome) ** 3

    assert_resumes(path, *table(40), again=["loss"], rule="mlpol", loss=cubic)
    with pytest.raises(ew.InputError, match="your own loss"):
        ew.Combiner.load(path)
    with pytest.raises(ew.InputError, match="plain function"):
        ew.Combiner.load(path, loss=ew.ConvexLoss(cubic, cubic))


def having(**attributes):
    def make(k):
        learner = Plain(k)
        vars(learner).update({name: made(learner) for name, made in attributes.items()})
        return learner

    return make


class Switching(Plain):
    def __init__(self, k):
        super().__init__(k)
        self.pick = min

    def update(self, losses):
        self.pick = max


def closure(k):
    learner = Plain(k)
    return SimpleNamespace(predict=lambda: learner.predict(), update=lambda x: learner.update(x))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (having(counts=lambda _: defaultdict(int)), "learner.counts, which is a defaultdict"),
        (having(dice=lambda _: random.Random(0)), "learner.dice, which is a Random"),
        (having(ticks=lambda _: iter(range(9))), "learner.ticks"),
        (having(step=lambda _: functools.partial(max, 1)), "learner.step"),
        (having(head=lambda learner: learner.sums[:1]), "learner.head, which is a view"),
        (Switching, "learner.pick, which a new learner does not have"),
        (closure, "learner.predict, which is a closure"),
    ],
)
def test_what_cannot_be_kept_is_refused_when_saving(path, rule, cause):
    live = ew.Combiner(rule)
    for outcome in (1.0, 2.0, 1.0):
        live.learn({"a": 1.0, "b": 2.0}, outcome)
    with pytest.raises(ew.InputError, match=cause):
        live.save(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("saved", "given", "message"),
    [
        ("squint", {"rule": "mlpol"}, "rule 'squint', not 'mlpol'"),
        ("squint", {"rule": Plain}, "rule 'squint'"),
        ("squint", {"loss": "absolute"}, "loss 'square', not 'absolute'"),
        (Plain, {}, "your own rule"),
        (Plain, {"rule": OWN_RULES["library"]}, "differs from the saved one"),
        (OWN_RULES["library"], {"rule": OWN_RULES["growing"]}, "differs from the saved one"),
    ],
)
def test_another_rule_or_loss_is_refused(path, saved, given, message):
    live = ew.Combiner(saved)
    live.learn({"a": 1.0, "b": 2.0}, 1.0)
    live.save(path)
    with pytest.raises(ew.InputError, match=message):
        ew.Combiner.load(path, **given)
