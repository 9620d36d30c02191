"""Rules against transcriptions and peers, and the options of `replay`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import expweights as ew
from expweights.forecast import model, replay
from expweights.forecast.rounds import Rounds
from tests.experts import plain
from tests.forecast.cases import class_table, table

SLOPES = {
    "square": lambda p, y: 2 * (p - y),
    "absolute": lambda p, y: np.sign(p - y),
    "percentage": lambda p, y: np.sign(p - y) / abs(y),
    "pinball:0.9": lambda p, y: (p > y) - 0.9,
}


@pytest.mark.parametrize("loss", SLOPES)
def test_squint_is_squint_plus_l_on_the_gradient_trick(loss):
    X, y = table(40)
    run = ew.replay(X, y, "squint", loss)
    linearised = SLOPES[loss](run.predictions, y)[:, None] * X
    assert_allclose(run.weights, plain.squint_plus_l(linearised)[0], atol=1e-9)


def test_a_block_is_one_round_with_its_regrets_summed():
    X, y = table(40)
    run = ew.replay(X, y, "squint", block=4)
    summed = (2 * (run.predictions - y)[:, None] * X).reshape(10, 4, 5).sum(axis=1)
    assert_allclose(run.weights[::4], plain.squint_plus_l(summed)[0], atol=1e-9)


def test_a_delay_plays_the_weights_of_an_earlier_round():
    X, y = table()
    assert_allclose(
        ew.replay(X, y, "squint", delay=3).weights[3:], ew.replay(X, y, "squint").weights[:-3]
    )


@pytest.mark.parametrize("name", ["opera_load", "solar_flares_c1_prob"])
def test_mlpol_and_boa_equal_opera(name, real_data):
    frame = pd.read_csv(real_data / "point" / f"{name}.csv")
    for rule, expected in pd.read_csv(real_data / "parity" / f"{name}.csv").items():
        combined = ew.replay(frame.drop(columns=["time", "y"]), frame["y"], rule).predictions
        assert_allclose(combined, expected, rtol=1e-8)


@pytest.mark.parametrize("k", [1, 2, 7, 30])
def test_mean_and_median_equal_numpys(k):
    X, y = table(k=k, gaps=0.3)
    X, X[:, 0] = X.round(), 50
    assert_allclose(ew.replay(X, y, "mean").predictions, np.nanmean(X, axis=1))
    assert_array_equal(ew.replay(X, y, "median").predictions, np.nanmedian(X, axis=1))
    counts = np.arange(k) + 1
    repeated = np.nanmedian(np.repeat(X, counts, axis=1), axis=1)
    assert_array_equal(ew.replay(X, y, "median", prior=counts).predictions, repeated)


def complete_classes():
    X, y = class_table()
    X = np.where(np.isnan(X), 1 / 3, X)
    return X, y, np.eye(3)[["HDA".index(outcome) for outcome in y]]


def test_bayes_is_the_posterior_mixture():
    X, y, hit = complete_classes()
    evidence = np.log((X * hit[..., None]).sum(axis=1))
    posterior = special.softmax(np.cumsum(evidence, axis=0) - evidence, axis=1)
    run = ew.replay(X, y, "bayes", "log", classes="HDA")
    assert_allclose(run.predictions, (X * posterior[:, None]).sum(axis=2))
    assert run.bound(np.eye(4)[0]) == pytest.approx(np.log(4))


def test_the_aggregating_algorithm_under_brier_loss():
    X, y, hit = complete_classes()
    losses = ((X[:, None] - np.eye(3)[..., None]) ** 2).sum(axis=2)
    suffered = (losses * hit[..., None]).sum(axis=1)
    weights = special.softmax(suffered - np.cumsum(suffered, axis=0), axis=1)
    mixed = -special.logsumexp(-losses, axis=2, b=weights[:, None])
    level = ((2 + np.cumsum(np.sort(mixed), axis=1)) / [1, 2, 3]).min(axis=1, keepdims=True)
    run = ew.replay(X, y, "aggregating", classes="HDA")
    assert_allclose(run.predictions, np.maximum(level - mixed, 0) / 2, atol=1e-12)
    assert run.bound(np.eye(4)[0]) == pytest.approx(np.log(4))


@pytest.mark.parametrize(("loss", "bound"), [("log", np.log(4)), ("brier", np.log(4) / 2)])
def test_one_probability_a_forecaster_is_enough_for_two_classes(loss, bound):
    X, y, _ = complete_classes()
    run = ew.replay(X[:, 0], y == "H", "aggregating", loss)
    both = np.stack([1 - X[:, 0], X[:, 0]], axis=1)
    expected = ew.replay(both, y == "H", "aggregating", loss, classes=[False, True]).predictions
    assert_allclose(run.predictions, expected[:, 1])
    assert run.bound(np.eye(4)[0]) == pytest.approx(bound)


def test_a_loss_of_ones_own_has_a_certificate_only_when_called_convex():
    X, y = table(gaps=0.2)
    expected = ew.replay(X, y, "squint", "pinball:0.8")

    def shortfall(forecast, outcome):
        return max(0.2 * (forecast - outcome), 0.8 * (outcome - forecast))

    vouched = ew.ConvexLoss(shortfall, lambda forecast, outcome: (forecast > outcome) - 0.8)
    for loss, bound in [(shortfall, np.inf), (vouched, expected.bound(np.eye(5)[0]))]:
        run = ew.replay(X, y, "squint", loss)
        assert_allclose(run.predictions, expected.predictions, rtol=1e-9)
        assert run.regret(np.eye(5)[0]) == pytest.approx(expected.regret(np.eye(5)[0]))
        assert run.bound(np.eye(5)[0]) == pytest.approx(bound)


def test_a_learner_of_ones_own_is_obeyed_from_the_first_row():
    class Last:
        def __init__(self, k):
            self.weights = np.eye(k)[-1]

        def predict(self):
            return self.weights

        def update(self, losses):
            assert 0 <= min(losses) <= max(losses) <= 1

    X, y = table()
    assert_array_equal(ew.replay(X, y, Last).predictions, X[:, -1])


@pytest.mark.parametrize("rule", ["squint", model.DEFAULT_RULE])
@pytest.mark.parametrize(("delay", "block"), [(0, 1), (5, 3), (40, 1), (0, 50), (10**9, 10**9)])
def test_windows_change_nothing(monkeypatch, rule, delay, block):
    X, y = table(gaps=0.1)
    whole = ew.replay(X, y, rule, delay=delay, block=block)
    monkeypatch.setattr(replay, "_WINDOW_ROWS", 16)
    parts = ew.replay(X, y, rule, delay=delay, block=block)
    assert_array_equal(parts.predictions, whole.predictions)
    assert parts.bound(np.eye(5)[0]) == whole.bound(np.eye(5)[0])


@pytest.mark.parametrize("rule", ["squint", model.DEFAULT_RULE])
def test_groups_run_side_by_side_as_they_would_alone(monkeypatch, rule):
    monkeypatch.setattr(model, "VALUES_PER_CALL", 16 * 40)
    tables = [table(rows, seed=rows) for rows in (3, 150, 0, 20, 21, 30, 200, 7)]
    X, y = map(np.concatenate, zip(*tables, strict=True))
    issued = np.concatenate([np.arange(len(part)) for _, part in tables])
    starts, done = np.cumsum([0, *(len(part) for _, part in tables)]), []
    learner = model.Model(rule, forecasters=5, groups=len(tables))
    played = learner.run(Rounds.of(X[:, None], y, issued, issued + 3, starts), progress=done.append)
    alone = [ew.replay(*each, rule, delay=2).predictions for each in tables]
    assert_array_equal(played.predictions[:, 0], np.concatenate(alone))
    assert sum(done) == len(y) > len(done) > 8


def test_pooling_does_not_depend_on_any_series_units():
    X, y = table(200)
    series, issued = np.arange(200) % 2, np.arange(200) // 2

    def pooled(units):
        learner = model.Model("squint", forecasters=5, series=2, pooled=True)
        forecasts = X[:, None] * units[:, None, None]
        rounds = Rounds.of(forecasts, y * units, issued, issued + 1, np.array([0, 200]), series)
        combined = learner.run(rounds).predictions[:, 0] / units
        assert (learner.regret() <= learner.bound()).all()
        return combined

    assert_allclose(pooled(np.where(series, 1e6, 1e-3)), pooled(np.ones(200)), rtol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, np.asfortranarray])
def test_memory_beyond_the_predictions_does_not_grow_with_the_rows(convert):
    def extra_bytes(rows):
        X, y = table(rows)
        X = convert(X)
        tracemalloc.start()
        ew.replay(X, y, "squint", keep_weights=False, delay=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - 8 * rows

    ew.replay(*table(), "squint")
    assert extra_bytes(1_200_000) < 1.1 * extra_bytes(200_000)


ROWS, OUTCOMES = np.array([[0.2, 0.4], [0.5, 0.7]]), np.array([1.0, 0.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[1, 2], [3, np.inf]]}, "Forecast 1 in row 1 is inf"),
        ({"X": [[1, 2], [3, "n/a"]]}, "n/a"),
        ({"X": [1, 2]}, "rows x forecasters"),
        ({"y": [1, -np.inf]}, "outcome in row 1 is -inf"),
        ({"y": [1, 2, 3]}, "each of 2 rows"),
        ({"loss": "pinball:90"}, "level 90"),
        ({"loss": "percentage"}, "row 1 is 0; percentage"),
        ({"loss": "huber"}, "Unknown loss"),
        ({"loss": "log", "X": ROWS * 2}, "1.4; a probability"),
        ({"loss": "log", "y": [0.5, 1]}, "0 or 1"),
        ({"loss": lambda p, y: np.nan}, "Your loss gave nan"),
        ({"rule": "best"}, "Unknown rule"),
        ({"rule": "bayes"}, "needs log loss"),
        ({"rule": "aggregating", "loss": "absolute"}, "needs square"),
        ({"rule": ew.Squint(2)}, "function from k"),
        ({"rule": ew.Squint, "prior": [1, 2]}, "its own prior"),
        ({"delay": -1}, "delay"),
        ({"block": 1.5}, "block"),
        ({"confidence": ROWS * 2}, r"confidence\[1, 1\]"),
        ({"X": ROWS[..., None], "levels": [0.1, 0.9], "loss": "square"}, "pinball"),
        ({"X": ROWS[..., None], "levels": [0.9, 0.1]}, "rising"),
        ({"X": ROWS[..., None], "classes": [0, 1]}, "sum to 0.6"),
        ({"X": ROWS[..., None], "classes": "ab"}, "none of the classes"),
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    with pytest.raises(ew.InputError, match=message):
        ew.replay(**{"X": ROWS, "y": OUTCOMES, "rule": "squint"} | options)


@pytest.mark.parametrize("name", ["opera_load", "epf_de", "solar_flares_c1_prob", "trump_approval"])
def test_squint_beats_the_plain_mean_on_real_tables(name, real_data):
    result = ew.combine(real_data / "point" / f"{name}.csv", rule="squint", delay=0)
    assert result.summary["verdict"]["relative_to_mean"] < 1
