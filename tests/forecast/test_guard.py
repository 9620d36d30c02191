"""The certificate of `auto`, against a plain transcription of its theorem and against adversaries."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import expweights as ew
from expweights.forecast.model import Model
from expweights.forecast.rounds import Rounds
from expweights.forecast.rules.auto.guard import ALLOWANCE, CROWD


def lure(rounds):
    """Play outcomes that side with the guard. Return the table, and both candidates' forecasts."""
    rng, model = np.random.default_rng(0), Model(forecasters=3)
    X, y, candidates = rng.normal(size=(rounds, 3)), np.zeros(rounds), np.zeros((rounds, 2))
    for t in range(rounds):
        row = Rounds.of(X[t, None, None], y[t : t + 1])
        guard, stacked = candidates[t] = model.forecast(row).memos[0, :2]
        y[t] = guard + (np.sign(guard - stacked) or 1.0)
        model.run(row)
    return X, y, *candidates.T


def plain_guard(X, y):
    """Return the guard's forecasts and G + τ·ln K, for square loss with everyone awake."""
    count = X.shape[1]
    regrets, gaps, temperature, forecasts = np.zeros(count), 0.0, 1e-290, []

    def potential():
        peak = regrets.max()
        return peak + temperature * (logsumexp((regrets - peak) / temperature) - math.log(count))

    for row, outcome in zip(X, y, strict=True):
        weights = np.exp((regrets - regrets.max()) / temperature)
        forecasts.append(weights @ row / weights.sum())
        before = potential()
        regrets += (forecasts[-1] - outcome) ** 2 - (row - outcome) ** 2
        gaps += potential() - before
        temperature = max(temperature, gaps / math.log(1 + count))
    return np.array(forecasts), gaps + temperature * math.log(count)


def test_the_guard_and_its_certificate_are_those_of_the_theorem():
    X, y, guard, stacked = lure(800)
    expected, guard_bound = plain_guard(X, y)
    assert_allclose(guard, expected, atol=1e-9)

    run = ew.replay(X, y)
    excess = np.cumsum((run.predictions - y) ** 2 - (guard - y) ** 2)
    differences = (stacked - y) ** 2 - (guard - y) ** 2
    allowance = ALLOWANCE * np.sqrt(np.cumsum(differences**2))
    steps_in = np.r_[False, (excess > allowance)[:-1]]
    assert_array_equal(run.predictions, np.where(steps_in, guard, stacked))
    assert_array_equal(run.offsets[steps_in], 0)
    assert differences.sum() > 2 * (allowance[-1] + differences.max())
    for rival in np.eye(3):
        assert run.bound(rival) == pytest.approx(guard_bound + allowance[-1] + differences.max())


LOSSES = {
    "square": lambda forecast, y: (forecast - y) ** 2,
    "absolute": lambda forecast, y: np.abs(forecast - y),
    "pinball:0.9": lambda forecast, y: np.maximum(0.9 * (y - forecast), 0.1 * (forecast - y)),
    "log": lambda forecast, y: -np.log(np.where(y == 1, forecast, 1 - forecast) + 1e-15),
}


@pytest.mark.parametrize("seed", range(8))
def test_a_search_finds_no_table_that_breaks_the_certificate(seed):
    """Climb on regret less bound, with newcomers, gaps, a skewed prior, a pool and late outcomes."""
    rng, (name, loss) = np.random.default_rng(seed), list(LOSSES.items())[seed % 4]
    rows, delay, prior = 60, seed % 3, [1.0, 1e-3, 0.3] if seed > 3 else None
    time, series = np.divmod(np.arange(rows), 2)

    def slack(X, y):
        model = Model("auto", name, forecasters=3, pooled=True, series=2, prior=prior)
        rounds = Rounds.of(X[:, None], y, time, time + 1 + delay, series=series)
        ours = model.run(rounds).predictions
        regrets = np.nansum(loss(ours, y[:, None]) - loss(X, y[:, None]), axis=0)
        assert_allclose(model.regret()[0], regrets, atol=1e-9)
        bounds = model.bound()[0]
        assert np.isfinite(bounds).all()
        return ((bounds - regrets) / (1 + np.abs(regrets))).min()

    def values(*shape):
        return rng.choice([0.0, 1.0, 0.5, rng.random(), np.nan], shape, p=[0.3, 0.3, 0.1, 0.2, 0.1])

    X, y = values(rows, 3), rng.integers(2, size=rows).astype(float)
    X[:20, 2] = np.nan
    least = slack(X, y)
    for _ in range(150):
        other_X, other_y = X.copy(), y.copy()
        changed = slice(first := rng.integers(rows), first + rng.choice([1, 4, 20]))
        other_X[changed], other_y[changed] = values(3), rng.integers(2)
        if (found := slack(other_X, other_y)) <= least:
            X, y, least = other_X, other_y, found
    assert -1e-9 <= least < 1


@pytest.mark.parametrize("delay", [0, 5])
def test_the_certificate_grows_as_the_root_of_time_against_an_adversary(delay):
    live, outcomes, bounds = ew.Combiner(), [], {}
    for t in range(6400):
        outcomes.append(float(live.predict({"low": 0.0, "high": 1.0}) < 0.5))
        if t >= delay:
            live.update(outcomes[t - delay])
        if t + 1 in (400, 6400):
            bounds[t + 1] = live.bound("low")
            assert live.regret("low") <= bounds[t + 1]
    assert bounds[6400] < 6 * bounds[400]


@pytest.mark.parametrize(("gap", "height"), [(1000, 1e3), (50, 30), (300, -1e6)])
@pytest.mark.parametrize("typo", [False, True])
def test_one_who_alone_foresees_rare_spikes_soon_wins(gap, height, typo):
    rng, rows = np.random.default_rng(0), 64 * gap
    X, y = 50 + rng.normal(size=(rows, 5)), 50 + rng.normal(size=rows)
    spikes = np.arange(gap - 1, rows, gap)
    X[spikes, 3] += height
    y[spikes] += height
    if typo:
        X[spikes[5] + 7, 3] = 1e10
    errors = ew.replay(X, y, keep_weights=False).predictions - y
    assert np.quantile(np.abs(errors[spikes[10:]]), 0.95) < 0.25 * abs(height)
    assert np.sum(errors[spikes] ** 2) < 4 * height**2  # Ignoring them would cost 64.
    assert np.abs(np.delete(errors, spikes)).max() < 7


def test_in_a_crowd_the_certificate_holds_between_passes_and_for_newcomers():
    """Outcomes side with the first of the three who answer, who is the same in every other row."""
    rng, rows, count = np.random.default_rng(0), 901, 3 * CROWD
    X, live = np.full((rows, count), np.nan), ew.Combiner()
    y, streamed = np.zeros(rows), np.zeros(rows)
    for t in range(rows):
        who = np.append(t % 2, 2 + rng.choice(count - 2, 2, replace=False))
        X[t, who] = rng.normal(size=3)
        streamed[t], y[t] = live.predict({f"f{k}": X[t, k] for k in who}), X[t, who[0]]
        live.update(y[t])
    run = ew.replay(X, y)
    assert run.model.groups.members.rule.guards.members.totals.answers.item() > 0
    assert_allclose(streamed, run.predictions, atol=1e-9)
    regrets = np.nansum((run.predictions - y)[:, None] ** 2 - (X - y[:, None]) ** 2, axis=0)
    assert (regrets <= run.model.bound()[0]).all()
    assert live.bound("f0") == pytest.approx(run.model.bound()[0, 0])
