import numpy as np
import pandas as pd
import pytest

import expweights as ew

pytest.importorskip("sktime")
from sklearn.linear_model import LinearRegression
from sktime.datasets import load_airline
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.exp_smoothing import ExponentialSmoothing
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.stream import DontUpdate
from sktime.forecasting.trend import TrendForecaster
from sktime.transformations.series.boxcox import LogTransformer
from sktime.utils.estimator_checks import check_estimator

from expweights.integrations.sktime import OnlineEnsemble

pytestmark = pytest.mark.filterwarnings("ignore")

Y = load_airline()
MEMBERS = [("last", NaiveForecaster()), ("seasonal", NaiveForecaster(sp=12))]


def test_sktimes_own_checks():
    # The other setting differs only in its rule and in fitting less, and would double the time.
    forecaster = OnlineEnsemble(**OnlineEnsemble.get_test_params()[1])
    results = check_estimator(forecaster, raise_exceptions=True, verbose=False)
    assert set(results.values()) == {"PASSED"}


def replayed(first, step):
    """The members' forecasts by hand: the last value before each block, and a year before."""
    at = np.arange(first, len(Y))
    said = np.column_stack([Y.iloc[at - (at - first) % step - 1], Y.iloc[at - 12]])
    return ew.replay(said, Y.iloc[at], "squint", block=step)


@pytest.mark.parametrize("step", [1, 3])
def test_updates_forecast_as_replay_does_though_their_windows_overlap(step):
    ensemble, ours = OnlineEnsemble(MEMBERS, "squint").fit(Y.iloc[:132]), []
    for stop in range(132 + step, len(Y) + 1, step):
        ours += ensemble.predict(np.arange(step) + 1).tolist()
        ensemble.update(Y.iloc[stop - 5 : stop]).update(Y.iloc[stop - 2 : stop])
    assert ours == pytest.approx(replayed(132, step).predictions, rel=1e-12)


def test_a_backtest_learns_what_updates_would():
    ensemble = OnlineEnsemble(MEMBERS, "squint", backtest=6).fit(Y)
    assert list(ensemble.weights_.values()) == pytest.approx(replayed(138, 1).next_weights)
    with pytest.raises(ew.InputError, match="backtest"):
        OnlineEnsemble(MEMBERS, backtest=len(Y)).fit(Y)


def test_members_that_need_their_horizon_in_fit_are_scored_at_that_horizon():
    direct = make_reduction(LinearRegression(), "direct", window_length=13)
    ensemble = OnlineEnsemble([MEMBERS[0], ("direct", direct)], "squint").fit(Y[:120], fh=[1, 2])
    for start in range(120, 144, 4):
        ensemble.update(Y[start : start + 4])
    assert ensemble.combiner_.model.outcomes_learned()[0] == 12
    assert ensemble.weights_["direct"] > 0.5


@pytest.mark.parametrize(
    "member",
    [ExponentialSmoothing(), LogTransformer() * ExponentialSmoothing(), TrendForecaster()],
    ids=["statsmodels", "pipeline", "no-update"],
)
def test_a_member_that_ignores_updates_is_refitted(member):
    pytest.importorskip("statsmodels")
    fresh = [member.clone().fit(Y[:stop]).predict(1).item() for stop in range(140, 144)]
    run = ew.replay(np.column_stack([Y[139:143], fresh]), Y[140:], "squint")
    ensemble = OnlineEnsemble([MEMBERS[0], ("other", member)], "squint", backtest=2).fit(Y[:142])
    for at in (142, 143):
        assert ensemble.predict(1).item() == pytest.approx(run.predictions[at - 140])
        ensemble.update(Y[at - 2 : at + 1])


def test_a_member_is_not_refitted_against_the_users_wish():
    pytest.importorskip("statsmodels")
    members = [("free", ExponentialSmoothing()), ("held", DontUpdate(ExponentialSmoothing()))]
    ensemble = OnlineEnsemble(members, "squint").fit(Y[:140])
    free, held = (each for _, each in ensemble.forecasters_)
    assert ensemble.update(Y[140:142], update_params=False).forecasters_[0][1] is free
    assert ensemble.update(Y[142:]).forecasters_[1][1] is held
    whole = ExponentialSmoothing().fit(Y).predict(1).item()
    assert ensemble.forecasters_[0][1].predict(1).item() == pytest.approx(whole)


def test_intervals_cover_a_random_walk_and_widen_with_the_horizon():
    y = pd.Series(500 + np.random.default_rng(0).normal(size=100).cumsum())
    forecasters = [("last", NaiveForecaster()), ("drift", NaiveForecaster("drift"))]
    ensemble = OnlineEnsemble(forecasters, "squint", backtest=40).fit(y)
    low, high = ensemble.predict_interval([1, 4], coverage=0.8).to_numpy().T
    assert ((low < ensemble.predict([1, 4])) & (ensemble.predict([1, 4]) < high)).all()
    np.testing.assert_allclose(high - low, [2.56, 5.13], rtol=0.3)
    quantiles = ensemble.predict_quantiles([1, 4], alpha=[0.1, 0.5, 0.9]).to_numpy()
    np.testing.assert_allclose(quantiles[:, [0, 2]].T, [low, high])


def test_a_fixed_horizon_longer_than_the_updates_is_learned_when_its_outcomes_come():
    members = [
        MEMBERS[0],
        ("direct", make_reduction(LinearRegression(), "direct", window_length=13)),
    ]
    ensemble, said = OnlineEnsemble(members, "squint").fit(Y[:136], fh=[3]), []
    for at in range(136, 144):
        said.append([each.predict().item() for _, each in ensemble.forecasters_])
        ensemble.update(Y[at : at + 1])
    run = ew.replay(said[:6], Y[138:], "squint")
    assert ensemble.weights_["direct"] == pytest.approx(run.next_weights[1])
    assert run.next_weights[1] > 0.6


def test_errors_after_a_gap_count_at_their_own_horizon():
    y = pd.Series(500 + np.random.default_rng(0).normal(size=130).cumsum())
    forecasters = [("last", NaiveForecaster()), ("again", NaiveForecaster())]
    ensemble = OnlineEnsemble(forecasters, "squint").fit(y[:10])
    for at in range(13, 130, 4):
        ensemble.update(y[at : at + 1])
    low, high = ensemble.predict_interval([4], coverage=0.8).to_numpy()[0]
    assert high - low == pytest.approx(5.13, rel=0.35)
