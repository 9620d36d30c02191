"""What every rule must do, awkward input included."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import expweights as ew
from tests.forecast.cases import (
    CORRECTING,
    POINT_RULES,
    UNCERTIFIED,
    class_table,
    own_rule,
    quantile_table,
    table,
)
from tests.suite import read_only_pickle

LEVELS = [0.1, 0.4, 0.5, 0.9]


@pytest.fixture(params=[*POINT_RULES, own_rule])
def rule(request):
    return request.param


def predictions(X, y, rule, **options):
    return ew.replay(X, y, rule, **options).predictions


def named(row):
    return {f"m{i}": value for i, value in enumerate(row.tolist()) if value == value}


@pytest.mark.parametrize("delay", [0, 3])
def test_streaming_equals_replay(rule, delay):
    X, y = table(gaps=0.2)
    y[10] = np.nan
    live, streamed = ew.Combiner(rule), []
    for t, row in enumerate(X):
        streamed.append(live.predict(row))
        if t >= delay:
            live.update(y[t - delay])
    assert_array_equal(streamed, predictions(X, y, rule, delay=delay))


def test_blocks_stream_as_they_replay(rule):
    X, y = table(gaps=0.2)
    live = ew.Combiner(rule)
    streamed = [live.learn(X[t : t + 7], y[t : t + 7]) for t in range(0, len(y), 7)]
    assert_array_equal(np.concatenate(streamed), predictions(X, y, rule, block=7))


def test_resuming_with_outcomes_pending_changes_nothing(rule):
    X, y = table(gaps=0.2)
    live, streamed = ew.Combiner(rule), []
    for t, row in enumerate(X):
        streamed.append(live.predict(row, key=t))
        if t % 40 == 5:
            live = read_only_pickle(live)
        if t >= 2:
            live.update(y[t - 2], key=t - 2)
    assert_array_equal(streamed, predictions(X, y, rule, delay=2))


@pytest.mark.parametrize(("delay", "block", "first_changed"), [(0, 1, 51), (4, 1, 55), (1, 8, 64)])
def test_the_future_never_leaks(rule, delay, block, first_changed):
    X, y = table()
    other_X, other_y = X.copy(), y.copy()
    other_y[50:] += 3
    other_X[first_changed:] *= 2
    before, after = (
        predictions(*t, rule, delay=delay, block=block) for t in [(X, y), (other_X, other_y)]
    )
    assert_array_equal(before[:first_changed], after[:first_changed])
    taught = (
        predictions(X, other_y, rule, delay=delay, block=block)[first_changed]
        != before[first_changed]
    )
    assert taught == (rule not in ("mean", "median"))


def test_weights_and_offsets_reproduce_each_forecast(rule):
    X, y = table(gaps=0.3)
    run = ew.replay(X, y, rule, delay=1)
    assert_allclose(np.nansum(run.weights * X, axis=1) + run.offsets, run.predictions, rtol=1e-12)
    assert (run.weights[np.isnan(X)] == 0).all()
    if rule not in (*CORRECTING, "aggregating"):
        answered = ~np.isnan(run.predictions)
        assert (run.offsets[answered] == 0).all()
        assert_allclose(run.weights[answered].sum(axis=1), 1)
    assert_array_equal(predictions(X, y, rule, delay=1, keep_weights=False), run.predictions)


def test_a_unanimous_first_row_is_followed(rule):
    assert ew.Combiner(rule).predict({"a": 10, "b": 10, "c": 10}) == 10


@pytest.mark.parametrize("copies", [1, 3])
def test_one_forecaster_or_identical_ones_are_followed(rule, copies):
    X, y = table(k=1)
    combined = predictions(np.tile(X, copies), y, rule)
    if rule in CORRECTING:
        assert np.mean((combined - y) ** 2) < 1.2 * np.mean((X[:, 0] - y) ** 2)
    else:
        assert_array_equal(combined, X[:, 0])
    assert_array_equal(predictions(np.full((50, copies), 0.1), np.full(50, 0.1), rule), 0.1)


def test_weight_moves_to_one_who_is_always_right(rule):
    X, y = table(1500)
    X[:, 2] = y
    run, errors = ew.replay(X, y, rule), np.abs(X.mean(axis=1) - y)
    assert np.isfinite(run.weights).all()
    if rule not in ("mean", "median"):
        assert run.weights[-100:].mean(axis=0).argmax() == 2
        assert np.abs(run.predictions - y)[-100:].mean() < 0.7 * errors.mean()


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(rule, unit, loss):
    if rule in ("aggregating", "ridge") and loss != "square":
        pytest.skip("needs square loss")
    X, y = table(gaps=0.1)
    X[0] = [48, 49, 50, 51, 52]  # One forecaster is at the mean, with a regret of exactly 0.
    scaled = predictions(unit * X, unit * y, rule, loss=loss)
    assert_allclose(scaled / unit, predictions(X, y, rule, loss=loss), rtol=1e-7)


def test_a_latecomer_changes_no_earlier_forecast(rule):
    X, y = table(k=9)
    X[:60, [1, 8]] = np.nan
    replayed, live = predictions(X, y, rule), ew.Combiner(rule)
    assert_allclose(replayed[:60], predictions(np.delete(X, [1, 8], 1), y, rule)[:60], rtol=1e-10)
    assert_allclose(
        [live.learn(named(row), o) for row, o in zip(X, y, strict=True)], replayed, rtol=1e-9
    )


def test_the_order_of_the_forecasters_does_not_matter(rule):
    X, y = table(k=11, gaps=0.1)
    assert_allclose(predictions(X[:, ::-1], y, rule), predictions(X, y, rule), rtol=1e-9)


@pytest.mark.parametrize("rule", POINT_RULES)
def test_those_of_weight_zero_are_used_only_when_alone(rule):
    X, y = table(k=3)
    X[30, 0] = np.nan
    run = ew.replay(X, y, rule, prior=[1, 0, 0])
    assert np.nanmin(X[30]) - 5 <= run.predictions[30] <= np.nanmax(X[30]) + 5
    assert np.abs(np.delete(run.weights, 30, axis=0)[:, 1:]).max() < 1e-90


def test_confidence_zero_is_sleep(rule):
    X, y = table()
    trust = np.random.default_rng(0).integers(0, 2, X.shape)
    asleep = predictions(np.where(trust, X, np.nan), y, rule)
    assert_allclose(predictions(X, y, rule, confidence=trust), asleep, rtol=1e-12)


def test_an_empty_row_gives_nothing_and_teaches_nothing(rule):
    X, y = table()
    combined = predictions(np.insert(X, [0, 30], np.nan, axis=0), np.insert(y, [0, 30], 1e6), rule)
    assert np.isnan(combined[[0, 31]]).all()
    assert_array_equal(np.delete(combined, [0, 31]), predictions(X, y, rule))


def test_forecasts_stay_non_negative_and_probabilities_stay_probabilities(rule):
    rng = np.random.default_rng(0)
    X = rng.random((400, 4)) ** 2
    assert predictions(5 * X, np.maximum(5 * X[:, 0] - 3, 0), rule).min() >= 0
    chances = predictions(X, 1.0 * (X[:, 0] > 0.3), rule)
    assert 0 <= chances.min() <= chances.max() <= 1


@pytest.mark.parametrize("value", [np.inf, -1e200, "ten"])
def test_a_refused_call_changes_nothing(rule, value):
    X, y = table()
    live, streamed = ew.Combiner(rule), []
    for t, row in enumerate(map(named, X)):
        if t % 50 == 0:
            for name in ("m1", "new"):
                with pytest.raises(ew.InputError, match=name):
                    live.predict(row | {name: value})
        streamed.append(live.predict(row))
        if t % 50 == 0:
            with pytest.raises(ew.InputError, match="outcome"):
                live.update(value)
        live.update(y[t])
    assert_array_equal(streamed, predictions(X, y, rule))
    assert len(live.forecasters) == 5


@pytest.mark.parametrize("rule", POINT_RULES)
def test_a_long_run_leaves_a_live_learner(rule):
    X, y = table(150_000, k=3)
    X[:120_000, 2] += 30
    X[120_000:, :2] += 30
    combined = predictions(X, y, rule, keep_weights=False)
    assert np.isfinite(combined).all()
    if rule in ("auto", "fixed-share"):
        assert np.abs(combined - y)[-1000:].mean() < 5


@pytest.mark.parametrize("seed", range(12))
def test_the_certificate_holds_on_hostile_tables(rule, seed):
    rng = np.random.default_rng(seed)
    X, y = table(300, seed=seed, gaps=rng.choice([0, 0.4]))
    X[: rng.integers(100), 0] = np.nan
    X[150:, 0] += 10 * rng.normal()
    for array in (X.ravel(), y):
        array[rng.integers(len(array), size=seed % 3)] = rng.choice([-999, 1e10])
    loss = "square" if rule in ("aggregating", "ridge") else ["square", "absolute"][seed % 2]
    trust = rng.random(X.shape) if seed % 4 == 0 else np.ones(X.shape)
    timing = {"delay": int(rng.choice([0, 1, 25])), "block": int(rng.choice([1, 6]))}
    run = ew.replay(X, y, rule, loss, confidence=trust, **timing)
    power = 2 if loss == "square" else 1
    gained = np.abs(run.predictions - y)[:, None] ** power - np.abs(X - y[:, None]) ** power
    regrets, noise = (
        np.nansum(trust * gained, axis=0),
        1e-12 * np.nanmax(np.abs(X).T + np.abs(y)) ** power,
    )
    for u in [*np.eye(5), np.full(5, 0.2)]:
        assert run.regret(u) == pytest.approx(regrets @ u, rel=1e-6, abs=noise)
        assert regrets @ u <= run.bound(u) + noise
        assert np.isfinite(run.bound(u)) == (rule not in UNCERTIFIED)


@pytest.mark.parametrize("delay", [0, 50])
def test_the_certificate_holds_against_an_adversary_who_sees_our_forecast(rule, delay):
    live, outcomes = ew.Combiner(rule), []
    for t in range(1500):
        outcomes.append(float(live.predict({"low": 0.0, "high": 1.0}) < 0.5))
        if t >= delay:
            live.update(outcomes[t - delay])
    for name in ("low", "high"):
        assert live.regret(name) <= live.bound(name)
    if rule == "squint" and not delay:
        assert live.bound("low") < 0.3 * 1500


@pytest.mark.parametrize(
    "rule", [name for name in POINT_RULES if name not in ("aggregating", "ridge")]
)
def test_quantiles_never_cross_though_a_model_gives_only_some(rule):
    X, y = quantile_table(LEVELS)
    X[:, [0, 3], 0] = np.nan
    X[:, :, 0] += 6
    X[20, 1] = np.nan
    run = ew.replay(X, y, rule, levels=LEVELS, delay=1)
    assert np.isnan(run.predictions[20, 1])
    for row in run.predictions:
        assert (np.diff(row[~np.isnan(row)]) >= 0).all()
    assert_allclose(np.nansum(run.weights * X, axis=2) + run.offsets, run.predictions, rtol=1e-12)
    assert all(run.regret(u) <= run.bound(u) for u in np.eye(4))
    live = ew.Combiner(rule, levels=LEVELS)
    streamed = [live.learn(row, outcome) for row, outcome in zip(X, y, strict=True)]
    assert_array_equal(streamed, predictions(X, y, rule, levels=LEVELS))


@pytest.mark.parametrize("loss", ["brier", "log"])
@pytest.mark.parametrize("rule", [name for name in POINT_RULES if name != "ridge"])
def test_classes_stay_on_the_simplex_even_after_certainties_fail(rule, loss):
    X, y = class_table()
    X[5:8] = np.eye(3)[:, [0, 0, 0, 0]]
    X[30:, :, 3] = [0, 0, 1]
    y[5] = "A"
    run = ew.replay(X, y, rule, loss, classes="HDA")
    answered = ~np.isnan(X).all(axis=(1, 2))
    assert np.isfinite(run.weights).all()
    assert run.predictions[answered].min() >= 0
    assert_allclose(run.predictions[answered].sum(axis=1), 1)
    assert all(run.regret(u) <= run.bound(u) for u in np.eye(4))
