import datetime
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import expweights as ew
from expweights.forecast.model import Model
from expweights.forecast.rounds import Rounds
from expweights.forecast.stream import combiner, stream
from tests.forecast.cases import class_table, own_rule, table

NAMES = list("abcde")


def taught(**options):
    live = ew.Combiner("squint", **options)
    for row, outcome in zip(*table(), strict=True):
        live.learn(dict(zip(NAMES, row, strict=True)), outcome)
    return live


def test_outcomes_may_come_late_and_in_any_order():
    X, y = table()
    known = np.arange(120) + np.random.default_rng(0).integers(1, 15, 120)
    live, streamed = ew.Combiner("squint"), []
    for t, row in enumerate(X):
        for earlier in np.flatnonzero(known == t):
            live.update(y[earlier], key=datetime.date.fromordinal(earlier + 1))
        streamed.append(live.predict(row, key=datetime.date.fromordinal(t + 1)))
    one_by_one = 1000 * known + np.arange(120) - 500
    rounds = Rounds.of(X[:, None], y, 1000 * np.arange(120), one_by_one, np.array([0, 120]))
    assert_array_equal(
        streamed, ew.Combiner("squint", prior=[1] * 5).model.run(rounds).predictions[:, 0]
    )


def test_series_are_learned_apart():
    tables, live = {name: table(30, seed=name) for name in range(9)}, ew.Combiner("squint")
    streamed = {name: [] for name in tables}
    for t in range(30):
        for name, (X, _) in tables.items():
            streamed[name].append(live.predict(X[t], series=name, key=t if t % 2 else None))
        for name, (_, y) in reversed(tables.items()):
            live.update(y[t], series=name, key=t if t % 2 else None)
    for name, (X, y) in tables.items():
        assert_array_equal(streamed[name], ew.replay(X, y, "squint").predictions)


def test_peek_changes_nothing():
    live, row = taught(), dict(zip(NAMES, [50, 51, 52, 53, 54.0], strict=True))
    pending = live.predict(row)
    assert live.peek(row) == pending
    assert live.peek(row, series="unseen") == 52
    assert live.peek(row | {"newcomer": 90}) > pending
    assert (live.forecasters, len(live.pending), live.series) == (NAMES, 1, [None])
    other = taught()
    other.learn(row, 51.0)
    live.update(51.0)
    assert live.weights() == other.weights()


def test_every_form_of_a_row_or_block_means_the_same():
    live, columns = taught(), {"e": [50.0, 51.0], "a": [52.0, None], "c": [49, 48]}
    rows = [{"a": 52.0, "c": 49, "e": 50.0}, {"e": 51.0, "c": 48}]
    expected = [live.peek(row) for row in rows]
    for block in (columns, rows, pd.DataFrame(columns), pl.DataFrame(columns)):
        assert_array_equal(live.peek(block), expected)
    assert live.peek(pd.Series(rows[1])) == live.peek(rows[1] | {"a": None}) == expected[1]
    assert live.peek(rows[0], confidence={"a": 0}) == live.peek({"c": 49, "e": 50})


def test_classes_may_be_given_by_name():
    X, y = class_table()
    live, streamed = ew.Combiner("bayes", "log", classes=list("HDA")), []
    for row, outcome in zip(X, y, strict=True):
        awake = [(k, p) for k, p in enumerate(row.T) if not np.isnan(p[0])]
        streamed.append(live.predict({k: dict(zip("HDA", p, strict=True)) for k, p in awake}))
        live.update(outcome)
    assert_allclose(streamed, ew.replay(X, y, "bayes", "log", classes="HDA").predictions)


def test_a_prior_by_name():
    live = ew.Combiner("squint", prior={"b": 0, "a": 3, "c": 1})
    assert live.peek({"b": 7}) == 7
    assert live.peek({"a": 0, "b": 100, "c": 4}) == 1
    with pytest.raises(ew.InputError, match="no mass for the forecaster 'd'"):
        live.predict({"d": 1})


def test_a_row_without_forecasts_still_takes_its_turn():
    live = ew.Combiner("squint")
    assert np.isnan(live.predict({}))
    assert live.predict({"a": 1, "b": 3}) == 2
    live.update(100)
    live.update(3)
    assert live.regret("b") == 1


def test_a_failure_in_ones_own_loss_is_rolled_back():
    def picky(forecast, outcome):
        if outcome == 13:
            raise KeyError(outcome)
        return abs(forecast - outcome)

    live = taught(loss=picky)
    before = live.weights(), live.regret("a")
    live.predict({"a": [1, 2], "b": [3, 4]})
    with pytest.raises(KeyError):
        live.update([2, 13])
    assert (live.weights(), live.regret("a"), len(live.pending)) == (*before, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda live: live.update(1.0, key="other"), "No forecast with the key 'other'"),
        (lambda live: live.update(1.0, series="other"), "No forecast is pending in the series"),
        (lambda live: live.update(1.0, key="day"), "pending in 2 series"),
        (lambda live: live.update([1.0, 2.0]), "as many outcomes"),
        (lambda live: live.predict([1, 3], key="day", series="x"), "already pending"),
        (lambda live: live.predict([[1, 2]], key="day", series="x"), "already pending"),
        (lambda live: live.predict([1, 2], key="day", series="x", confidence=[1, 0]), "already"),
        (lambda live: live.update(1.0, key=["day"]), "No forecast can have the key"),
        (lambda live: live.remove_series("z"), "Nothing has been forecast"),
        (lambda live: live.expire(60), "timedelta"),
        (lambda live: ew.Combiner("squint", pool="no"), "pool must be"),
        (lambda live: ew.Combiner("squint", max_pending=0), "max_pending"),
        (lambda live: ew.Combiner("aggregating", pool=True), "cannot pool"),
        (lambda live: live.predict([1, 2, 3]), "2 forecasters, but this row has 3"),
        (lambda live: live.predict({"a": 1}), "by position"),
        (lambda live: live.predict(np.ones((2, 2, 2))), "shape"),
        (lambda live: live.learn([1, 2], np.inf), "outcome is inf"),
        (lambda live: live.predict([1, 2], confidence=[1, 2]), "confidence"),
    ],
)
def test_misuse_is_refused_by_name(call, message):
    live = ew.Combiner("squint")
    for series in "xy":
        live.predict([1.0, 2.0], key="day", series=series)
    with pytest.raises(ew.InputError, match=message):
        call(live)
    assert [(each.key, each.series) for each in live.pending] == [("day", "x"), ("day", "y")]


def named(row):
    return dict(zip(NAMES, row.tolist(), strict=True))


@pytest.mark.parametrize("rule", ["auto", "squint", "ridge"])
def test_a_pool_that_series_join_is_the_models_pool(rule):
    X, y = table(200)
    series = np.random.default_rng(0).integers(0, 1 + np.arange(200) // 20)
    X, y = X * (1 + series[:, None]), y * (1 + series)
    live, streamed = ew.Combiner(rule, pool=True), []
    for t, row in enumerate(X):
        streamed.append(live.predict(row, key=t, series=f"s{series[t]}"))
        if t >= 2:
            live.update(y[t - 2], key=t - 2)
    y[-2:] = np.nan
    model = Model(rule, forecasters=5, series=10, pooled=True)
    rounds = Rounds.of(X[:, None], y, np.arange(200), np.arange(200) + 3, series=series)
    assert_allclose(streamed, model.run(rounds).predictions[:, 0], rtol=1e-9)
    assert_allclose([live.regret(0), live.regret(0, "s1")], model.regret()[0, 0], rtol=1e-9)
    assert live.regret(0) <= live.bound(0)
    assert_allclose(
        list(live.weights("s3").values()), model.next_weights([0], np.array([3]))[0, 0], atol=1e-9
    )


def test_a_repeated_predict_returns_the_forecast_that_was_issued():
    live, row = taught(), {"a": 50.0, "b": 60.0}
    first = live.predict(row, key="order")
    block = live.predict([row, row], key="block", confidence={"a": [1, 0.5]})
    live.learn(row | {"newcomer": 0.0}, 60.0)
    assert live.peek(row) != first
    assert live.predict({"b": 60, "c": None, "a": 50}, key="order") == first
    assert_array_equal(live.predict([row, row], key="block", confidence={"a": [1, 0.5]}), block)
    with pytest.raises(ew.InputError, match="other inputs"):
        live.predict(row | {"stranger": 1.0}, key="order")
    assert (len(live.pending), live.forecasters) == (2, [*NAMES, "newcomer"])


def test_each_series_keeps_its_latest_keys_and_every_unkeyed_forecast():
    live, row = ew.Combiner("squint", max_pending=3), np.array([1.0, 2.0])
    live.predict(row, key=0, series="slow")
    live.predict(row)
    for key in range(1, 10):
        live.predict(row, key=key)
    live.update(1.0, key=9)
    with pytest.raises(ew.InputError, match="expired"):
        live.update(1.0, key=6)
    assert [call.key for call in live.pending] == [0, None, 7, 8]


def test_keys_expire_by_age_across_a_restart(monkeypatch):
    live, row = ew.Combiner("squint"), np.array([1.0, 2.0])
    for day, key in enumerate(["first", None, "old", "new"]):
        for module in (combiner, stream):
            monkeypatch.setattr(module, "time", lambda day=day: 86400.0 * day)
        live.predict(row, key=key)
    live = ew.Combiner.from_bytes(live.to_bytes())
    assert [call.key for call in live.expire(datetime.timedelta(hours=12))] == ["first", "old"]
    assert [call.key for call in live.pending] == [None, "new"]


@pytest.mark.parametrize("rule", ["auto", own_rule])
def test_a_removed_series_starts_afresh_and_others_go_on(rule):
    (X, y), live = table(40), ew.Combiner(rule)
    streamed = {"kept": [], "removed": []}
    for t, row in enumerate(X):
        if t == 20:
            live.predict(row, key="lost", series="removed")
            live.remove_series("removed")
            assert (live.series, len(live.pending)) == (["kept"], 0)
        for series, forecasts in streamed.items():
            forecasts.append(live.learn(row, y[t], series=series))
    assert_allclose(streamed["kept"], ew.replay(X, y, rule).predictions, rtol=1e-9)
    assert_allclose(streamed["removed"][20:], ew.replay(X[20:], y[20:], rule).predictions, 1e-9)


@pytest.mark.parametrize("options", [{"rule": "auto", "pool": True}, {"rule": own_rule}])
def test_series_that_come_and_go_take_no_more_memory(options):
    live, sizes = ew.Combiner(**options), []
    for series in range(1000, 1060):
        live.learn([1.0, 2.0], 1.5, series=series)
        live.predict([1.0, 2.0], key=series, series=series)
        if series >= 1002:
            live.remove_series(series - 2)
        sizes.append(len(pickle.dumps(live)))
    assert sizes[-1] <= sizes[10]


def test_bounds_hold_on_every_path_as_in_replay():
    (X, y), bounds = table(gaps=0.1), (49, 53)
    live, streamed = ew.Combiner("squint", bounds=bounds), []
    for t, row in enumerate(X):
        peeked = live.peek(row.tolist())
        streamed.append(live.predict(row))
        assert peeked == streamed[-1]
        if t % 10 == 0:
            live = ew.Combiner.from_bytes(live.to_bytes())
        live.update(y[t])
    run, alone = ew.replay(X, y, "squint", bounds=bounds), np.eye(5)[0]
    assert_allclose(streamed, run.predictions, rtol=1e-12)
    assert (min(streamed), max(streamed)) == bounds
    assert_allclose([live.regret(0), live.bound(0)], [run.regret(alone), run.bound(alone)])


@pytest.fixture
def threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(5) as pool:
        yield pool
    sys.setswitchinterval(before)


@pytest.mark.parametrize("rule", ["auto", "squint"])
def test_threads_on_their_own_series_get_their_own_forecasts(rule, threads):
    live = ew.Combiner(rule)

    def work(number):
        X, y = (100**number * part for part in table(300, seed=number))
        streamed = []
        for t, row in enumerate(X):
            key = t if number % 2 else None
            streamed.append(live.predict(named(row), key=key, series=number))
            if t % 30 == 0:  # These grow the model, and reuse places in it.
                live.learn(named(row), y[t], series=(number, t))
                live.weights(number)
            if t % 60 == 0:
                live.remove_series((number, t))
            live.update(y[t], key=key, series=number)
        assert_allclose(streamed, ew.replay(X, y, rule).predictions, rtol=1e-9)

    list(threads.map(work, range(4)))
    assert not live.pending


def test_what_is_saved_while_threads_work_is_a_state_between_two_calls(threads, tmp_path):
    live, row = ew.Combiner("squint"), {"a": 1.0, "b": 3.0}

    def reloaded(combiner):
        combiner.save(tmp_path / "live")
        return ew.Combiner.load(tmp_path / "live")

    def work():
        for _ in range(500):
            live.learn(row, 1.5)

    live.learn(row, 1.5)
    jobs, copies = [threads.submit(work) for _ in range(4)], []
    for _ in range(10):
        copies += [pickle.loads(pickle.dumps(live)), reloaded(live)]
    assert [job.result() for job in jobs] == [None] * 4
    alone, states = ew.Combiner("squint"), [None]
    for _ in range(2001):
        alone.learn(row, 1.5)
        states.append((alone.peek(row), alone.regret("a")))
    for each in (*copies, live):
        assert (each.peek(row), each.regret("a")) == states[each.model.outcomes_learned()[0]]
    assert live.model.outcomes_learned()[0] == 2001


def test_threads_that_retry_one_key_make_one_forecast(threads):
    live, row = taught(), {"a": 50.0, "b": 60.0}

    def work(_):
        return [live.predict(row, key=key) for key in range(200)]

    assert len(set(np.ravel(list(threads.map(work, range(4)))))) == 1
    assert [call.key for call in live.pending] == list(range(200))


def test_a_class_may_be_missing_in_any_of_pandas_ways():
    X = np.full((3, 2, 2), 0.5)
    for missing in (pd.NA, None, np.float32("nan")):
        run = ew.replay(X, pd.Series(["H", missing, "A"], dtype=object), "mean", classes="HA")
        assert run.model.outcomes_learned() == [2]
    live = ew.Combiner("mean", classes=["H", "A"])
    live.predict(X[0])
    for outcome in ("nan", {"H": 1}):
        with pytest.raises(ew.InputError, match="none of the classes"):
            live.update(outcome)


def test_each_series_has_its_own_regret_bound_and_coverage():
    rng = np.random.default_rng(0)
    both, alone = (ew.Combiner("squint", intervals=80) for _ in range(2))
    for row in rng.normal(size=(30, 3)):
        both.learn(5 * row[:2], row[2], series="other")
        for live in (both, alone):
            live.learn(row[:2], row[2], series="ours")
    for read in (ew.Combiner.regret, ew.Combiner.bound):
        assert read(both, 1, "ours") == pytest.approx(read(alone, 1, "ours"))
        assert read(both, 1, "ours") != pytest.approx(read(both, 1, "other"))
    assert both.bound(1, "ours") == both.model.bound()[1, 1]
    assert both.coverage("ours") == alone.coverage("ours") != both.coverage("other")
